"""The rows of a match or a join: each stems from a left source, or in an outer one from an unmatched right source."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from targets.columns import Array, Column, Rows, stretches
from targets.errors import TargetsError
from targets.execution.chunks import Candidates
from targets.execution.matching.joining import KeyPartners
from targets.execution.matching.nearby import NearbyPartners
from targets.execution.matching.pairs import Lists, Pairs, Partners, refuse_absurd, stems
from targets.execution.shelving import Growth
from targets.execution.spaces import Host, Reader, Scattered, Space
from targets.expressions.crossing import BRANCH, LEFT, RIGHT
from targets.expressions.tree import Call, Expr, Ref
from targets.memo import cached_property
from targets.model.combined import COUNT, MOST_PARTNERS, RANK, Matched, Nearby
from targets.planning.transient import Matching
from targets.threads import core_count

_TASK_ROWS = 1 << 19
_SAMPLE, _MOST_EACH, _LOPSIDED = 256, 100, 64


class MatchSpace(Space):
    population: Matched

    def __init__(self, host: Host, plan: Matching) -> None:
        super().__init__(host)
        self.population, self._plan = plan.population, plan
        self.left, self.right = host.select(plan.left.parent), host.select(plan.right.parent)
        self.rivals, self.unmatched = (each and host.select(each.parent) for each in (plan.rivals, plan.unmatched))
        self.forward, self._left_blocks = self._partners(LEFT), self.left.blocks
        is_short_list = self.right.rows <= min(self.left.rows // _LOPSIDED, _TASK_ROWS) and self.left.rows > _TASK_ROWS
        if is_short_list and self.population.how == "inner" and isinstance(self.forward, NearbyPartners):
            self._left_blocks = self.forward.searcher.reachable(self.left.space.population.parts, self.left.blocks)
        self.blocks = [*self._left_blocks, *(self.unmatched.blocks if self.unmatched else ())]
        self.backward = self._partners(RIGHT) if self.rivals else self.forward

    def reader(self, part: int) -> Reader:
        return (_PairReader if part < len(self.left.blocks) else _UnmatchedReader)(self, part)

    def most_rows(self, most: int) -> int:
        all_left = sum(each.segment.rows for each in self.left.blocks)
        if self.right.rows > max(_LOPSIDED * all_left, _TASK_ROWS):  # the work is in reading the right, and is shared
            most = min(most, max(all_left // (2 * core_count()), 64))
        most = self.left.space.most_rows(max(int(min(most, _TASK_ROWS) / self._partners_each), 1))
        return min(most, self.unmatched.space.most_rows(most)) if self.unmatched else most

    def chosen(self, reader: Reader, rows: Rows) -> Pairs:
        """The one partner of each of these left sources."""
        pairs = self.forward.nearest(reader, rows)
        if self.population.find != "mutual":
            return pairs
        theirs = Scattered(self.right.space, pairs.keys).gathered(
            lambda *at: Column.of(self.backward.nearest(*at).keys)
        )
        return pairs.where((pairs.keys >= 0) & (theirs.values == reader.chunk(rows).keys()))

    @cached_property
    def _partners_each(self) -> float:
        """Where all are kept; from a sample of the wanted sources. It refuses what is absurd."""
        if not self.population.rank_bits:
            return 1.0
        candidates = Candidates.of_blocks(self._left_blocks)
        if len(candidates) * self.right.rows <= _TASK_ROWS:
            return 1.0
        self.left.space.most_rows(1)  # a match beneath refuses first
        sample, counts = np.unique(np.linspace(0, len(candidates) - 1, _SAMPLE).astype(np.int64)), [np.zeros(0)]
        for task in candidates.tasks_at(sample, _SAMPLE):
            reader = self.left.space.reader(task.part)
            counts.append(self.forward.counts(reader, self.left.admit(reader, task.runs), keep=False))
        each = float(found.mean()) if len(found := np.concatenate(counts)) else 0.0
        refuse_absurd(len(candidates) * len(found) / len(sample), each, _MOST_EACH, self.cure)
        return max(each, 1.0)

    @property
    def cure(self) -> str:
        if isinstance(self.population.rule, Nearby):
            return "use a smaller radius or find='nearest', or count them with n_matches"
        return "join on a key that fewer sources share"

    def _partners(self, side: str) -> Partners:
        plan = self._plan
        own, other = (plan.left, plan.right) if side == LEFT else (plan.unmatched or plan.right, plan.rivals)
        assert other
        if isinstance(self.population.rule, Nearby):
            return NearbyPartners(self.population, side, self.host.select(other.parent))
        return KeyPartners(self.host, own, other)


class _PairReader(Reader):
    space: MatchSpace

    def __init__(self, space: MatchSpace, part: int) -> None:
        super().__init__(space, part)
        self._left, self._bits = space.left.space.reader(part), space.population.rank_bits
        self._known: tuple[Rows, Pairs] | None = None
        self._stems: tuple[Rows, Rows, Array | None] | None = None
        self._partners: tuple[Rows, Scattered] | None = None

    def admit(self, runs: list[Rows], criteria: Sequence[Expr]) -> Rows:
        rows, how = self.space.left.admit(self._left, runs), self.space.population.how
        if self._bits:
            rows = self._all_pairs(rows, keeps_unmatched=how != "inner")
        elif how in ("inner", "anti"):
            pairs = self.space.chosen(self._left, rows)
            places = np.flatnonzero(pairs.keys >= 0 if how == "inner" else pairs.keys < 0)
            self._known = (rows := rows.take(places)), pairs.take(places if len(places) < len(pairs.keys) else None)
        return self.passing(rows, criteria)

    def read(self, expr: Expr, rows: Rows) -> Column:
        match expr:
            case Call("right", (inner, _)):
                if not self._partners or self._partners[0] is not rows:
                    self._partners = rows, Scattered(self.space.right.space, self._pairs(rows).keys)
                return self._partners[1].values(inner)
            case Ref(name=name) if name == RANK:
                return Column.of(rows.positions() % (1 << self._bits) + 1, self._pairs(rows).keys >= 0)
            case Ref(name=name) if name != COUNT:
                return Column.of(self._pairs(rows).separations)
        lefts, spread = self._lefts(rows)
        if isinstance(expr, Ref):
            column = Column.of(self._counts(lefts))
        else:
            column = self._left.evaluator.values(expr.args[0], lefts)
        return column if spread is None else column.take(spread)

    def growths(self) -> list[Growth]:
        lefts = [growth.through(partial(stems, bits=self._bits)) for growth in self._left.growths()]
        return lefts + self.space.forward.growths(self.part)

    def _counts(self, lefts: Rows) -> Array:
        forward = self.space.forward
        return self._lists(lefts).counts if self._bits else forward.counts(self._left, lefts)

    def _lists(self, lefts: Rows) -> Lists:
        matched, lists = self.space.forward.lists(self._left, lefts)
        return lists.for_all(matched, len(lefts))

    def _all_pairs(self, lefts: Rows, keeps_unmatched: bool) -> Rows:
        matched, lists = self.space.forward.lists(self._left, lefts)
        if (most := (counts := lists.counts).max(initial=0)) >= MOST_PARTNERS:
            raise TargetsError(f"a source has {most:,} partners, and may have {MOST_PARTNERS - 1:,}; {self.space.cure}")
        if keeps_unmatched:
            lists = lists.for_all(matched, len(lefts))
            rows = Rows(stretches(lefts.positions() << self._bits, counts := np.maximum(lists.counts, 1)))
            self._known = rows, lists.nth(np.repeat(np.arange(len(lefts)), counts), rows.positions() % MOST_PARTNERS)
        else:
            rows = Rows((stemming := lefts.take(matched)).positions() << self._bits)
            if most > 1:
                rows = Rows(stretches(rows.positions(), counts))
            else:
                self._stems = rows, stemming, None
            self._known = rows, lists.pairs
        return self._known[0]

    def _lefts(self, rows: Rows) -> tuple[Rows, Array | None]:
        if not self._stems or self._stems[0] is not rows:
            self._stems = rows, *stems(rows, self._bits)
        return self._stems[1:]

    def _pairs(self, rows: Rows) -> Pairs:
        if self._known and self._known[0] is rows:
            return self._known[1]
        if self._known and (places := self._known[0].find(rows)) is not None:
            return self._known[1].take(places)
        lefts, spread = self._lefts(rows)
        if self._bits:
            places = np.arange(len(rows)) if spread is None else spread
            self._known = rows, self._lists(lefts).nth(places, rows.positions() % MOST_PARTNERS)
        else:
            self._known = rows, self.space.chosen(self._left, lefts)
        return self._known[1]


class _UnmatchedReader(Reader):
    space: MatchSpace

    def __init__(self, space: MatchSpace, part: int) -> None:
        super().__init__(space, part)
        assert space.unmatched
        self._selection = space.unmatched
        self._right = space.unmatched.space.reader(part - len(space.left.blocks))

    def admit(self, runs: list[Rows], criteria: Sequence[Expr]) -> Rows:
        rows = self._selection.admit(self._right, runs)
        return self.passing(rows.where(~self._is_matched(rows)), criteria)

    def read(self, expr: Expr, rows: Rows) -> Column:
        if isinstance(expr, Ref) or getattr(expr, "op", None) == LEFT:
            return Column.nulls(len(rows))
        return self._right.evaluator.values(expr.args[getattr(expr, "op", None) == BRANCH], rows)

    def growths(self) -> list[Growth]:
        return self._right.growths()

    def _is_matched(self, rows: Rows) -> Array:
        space, own = self.space, self._right.chunk(rows).keys()
        assert space.rivals
        if space.population.find == "nearest":  # any left source within the radius may have chosen it
            matched, lists = space.backward.lists(self._right, rows)
            suitors, owners = lists.pairs.keys, np.repeat(matched, lists.counts)
        else:
            suitors, owners = space.backward.nearest(self._right, rows).keys, np.arange(len(rows))
            if space.population.find == "all":
                return suitors >= 0
        chosen = Scattered(space.rivals.space, suitors).gathered(lambda *at: Column.of(space.forward.nearest(*at).keys))
        return np.bincount(owners[(suitors >= 0) & (chosen.values == own[owners])], minlength=len(rows)) > 0
