"""Finding the sources of a selection that lie near some rows of a segment, reading only the blocks around those."""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from targets.columns import Array, Column, Rows
from targets.execution.chunks import scan_tasks
from targets.execution.matching import astrometry
from targets.execution.matching.astrometry import Placed
from targets.execution.matching.pairs import Lists, Pairs, require_room, stems
from targets.execution.shelving import Growth
from targets.execution.spaces import Selection
from targets.memo import cached_property
from targets.model.attached import Held
from targets.model.combined import Nearby
from targets.model.identity import digest
from targets.model.populations import Part
from targets.planning.transient import Blocks
from targets.sky import healpix, trees
from targets.sky.regions import angles
from targets.sky.trees import COLLECT, COUNT, NEAREST, Among, Results

ASKING, AMONG = "asking", "among"
_BATCH_ROWS = 1 << 20
_SHORT_RUN = 1 << 16
_FIRST_ARCSEC, _WIDENING = 600.0, 8  # a wide search for the nearest starts small
_CURE = "use a smaller radius"
_NO_INTEGERS, _NO_FLOATS = np.zeros(0, np.int64), np.zeros(0)


class _Batch(NamedTuple):
    placed: Placed
    keys: Array
    identities: Array


class _Asking(NamedTuple):
    part: Part
    placed: Placed
    own: Array  # their identities, if they are among the searched and must not find themselves

    def take(self, places: Array) -> "_Asking":
        return _Asking(self.part, self.placed.take(places), self.own[places] if len(self.own) else self.own)


class Searcher:
    def __init__(self, among: Selection, rule: Nearby, mover: str | None = None) -> None:
        """The `mover`, ASKING or AMONG, is moved to the other's epoch."""
        self._among, self._rule, self._mover = among, rule, mover
        self._folder, self._parts = among.space.host.storage.segments, among.space.population.parts
        self._segments = {part.segment.id: place for place, part in enumerate(self._parts)}

    def nearest(self, part: Part, rows: Rows) -> Pairs:
        if self._has_own_epochs(part):
            return self.lists(part, rows).nth(np.arange(len(rows)), 0)
        asking, radius = self._asking(part, rows), self._rule.radius_arcsec
        best = self._best(asking, reach := min(radius, _FIRST_ARCSEC))
        while reach < min(radius, 648000) and len(lonely := np.flatnonzero(best.found < 0)):
            wider = self._best(asking.take(lonely), reach := min(reach * _WIDENING, radius))
            best.found[lonely], best.squared[lonely] = wider.found, wider.squared
        return Pairs(best.found, trees.arcseconds(best.squared, radius))

    def counts(self, part: Part, rows: Rows) -> Array:
        if self._has_own_epochs(part):
            return self.lists(part, rows).counts
        results = Results(np.zeros(len(rows), np.int64), _NO_INTEGERS, _NO_FLOATS)
        self._search(COUNT, self._asking(part, rows), self._rule.radius_arcsec, results)
        return results.tally

    def lists(self, part: Part, rows: Rows) -> Lists:
        asking, radius = self._asking(part, rows), self._rule.radius_arcsec
        found, total = [(_NO_INTEGERS, _NO_INTEGERS, _NO_FLOATS)], 0
        for batch in self._batches(asking, radius):
            found.append((self._timed_pairs if self._has_own_epochs(part) else _pairs)(asking, batch, radius))
            require_room(total := total + len(found[-1][0]), len(rows), _CURE)
        owners, keys, squared = found[1] if len(found) == 2 else map(np.concatenate, zip(*found, strict=True))
        if len(found) > 2:
            order = np.argsort(owners, kind="stable")
            keys, squared = keys[order], squared[order]
        starts = np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=len(rows)))])
        trees.sort_lists(starts, keys, squared)
        return Lists(starts, Pairs(keys, trees.arcseconds(squared, radius)))

    def reachable(self, parts: Sequence[Part], blocks: Sequence[Blocks]) -> list[Blocks]:
        """Those of the asking side's blocks that may hold a source with a partner. It reads all the searched rows."""
        tasks = scan_tasks(self._among.blocks, _BATCH_ROWS)
        points = [astrometry.placed(self._folder, self._parts[task.part], task.runs).points for task in tasks]
        both = [*parts, *self._parts]
        slack = astrometry.farthest_move(self._folder, both, []) if self._mover else 0.0
        tree = trees.tree(np.concatenate([np.zeros((3, 0)), *points], axis=1))
        return self._near(tree, trees.squared_chord(self._rule.radius_arcsec + slack), blocks)

    def growth(self, part: Part) -> Growth:
        """Of an ingested catalog, for the sources of a part."""

        def last_near(rows: Rows) -> Array:
            last = np.zeros(len(rows), np.int64)
            if len(self._parts) > 1:
                boxes, numbers, firsts = self._folder.derived(astrometry.footprints, *(p.segment for p in self._parts))
                later = slice(np.searchsorted(numbers, firsts[1]), None)
                boxes, labels = boxes[later], np.searchsorted(firsts, numbers[later], "right") - 1
                limit = trees.squared_chord(self._rule.radius_arcsec + self._slack(part))
                trees.touch(trees.tree(self._asking(part, rows).placed.points), boxes, limit, labels, last)
            return last

        return Growth(self._prefixes, last_near).through(lambda rows: stems(rows, part.bits))

    @cached_property
    def _prefixes(self) -> list[str]:
        return list(accumulate((part.segment.id[:32] for part in self._parts), lambda a, b: digest(a + b)[:32]))

    def _best(self, asking: _Asking, radius: float) -> Results:
        self._search(NEAREST, asking, radius, results := _no_nearest_yet(asking.placed.points.shape[1]))
        return results

    def _search(self, mode: int, asking: _Asking, radius: float, results: Results) -> None:
        for batch in self._batches(asking, radius):
            among = Among(trees.tree(batch.placed.points), batch.keys, batch.identities)
            trees.search(mode, asking.placed.points, asking.own, among, trees.squared_chord(radius), results)

    def _timed_pairs(self, asking: _Asking, batch: _Batch, radius: float) -> tuple[Array, Array, Array]:
        """Where each source has an epoch of its own: candidates at the middle one, and then each pair at its own."""
        moving, fixed = (asking.placed, batch.placed) if self._mover == ASKING else (batch.placed, asking.placed)
        assert fixed.epochs is not None and moving.epochs is not None and moving.velocities is not None
        known = fixed.epochs[np.isfinite(fixed.epochs)]
        middle, years = ((known.min() + known.max()) / 2, np.ptp(known) / 2) if len(known) else (np.nan, 0.0)
        if len(known) < len(fixed.epochs):  # those are compared with the movers where they were
            years = np.fmax(years, np.abs(middle - np.where(np.isfinite(moving.epochs), moving.epochs, middle)))
        slack = np.degrees(np.max(np.linalg.norm(moving.velocities, axis=0) * years, initial=0)) * 3600 + 1e-6
        rough = batch._replace(placed=Placed(batch.placed.at(middle)), keys=np.arange(len(batch.keys)))
        owners, places, _ = _pairs(asking._replace(placed=Placed(asking.placed.at(middle))), rough, radius + slack)
        ours, theirs = asking.placed.take(owners), batch.placed.take(places)
        x, y, z = theirs.at(ours.epochs) - ours.at(theirs.epochs)  # type: ignore[arg-type]
        keep = (squared := x * x + y * y + z * z) <= trees.squared_chord(radius)
        return owners[keep], batch.keys[places[keep]], squared[keep]

    def _asking(self, part: Part, rows: Rows) -> _Asking:
        meets_itself = part.segment.id in self._segments and not self._rule.include_self
        own = rows.positions() + (self._segments[part.segment.id] << 32) if meets_itself else _NO_INTEGERS
        return _Asking(part, self._placed(ASKING, part, [rows], part), own)

    def _placed(self, side: str, part: Part, runs: list[Rows], asking: Part) -> Placed:
        is_timed = self._has_own_epochs(asking)
        found = astrometry.placed(self._folder, part, runs, timed=is_timed, moving=side == self._mover)
        if is_timed or side != self._mover:
            return found
        return Placed(found.at((self._parts[0] if side == ASKING else asking).base.epoch))  # type: ignore[arg-type]

    def _has_own_epochs(self, asking: Part) -> bool:
        """Whether the side that stays has more than one epoch."""
        if not self._mover:
            return False
        epochs = {part.base.epoch for part in (self._parts if self._mover == ASKING else [asking])}
        return len(epochs) > 1 or isinstance(epochs.pop(), str)

    def _slack(self, asking: Part) -> float:
        """How far the asking points and the stored positions may be from where they are compared."""
        if self._mover == AMONG:
            return astrometry.farthest_move(self._folder, self._parts, [asking])
        return astrometry.farthest_move(self._folder, [asking], self._parts) if self._has_own_epochs(asking) else 0.0

    def _batches(self, asking: _Asking, radius: float) -> Iterator[_Batch]:
        points, limit = asking.placed.points, trees.squared_chord(radius + self._slack(asking.part))
        tree = trees.tree(points if _is_sorted(asking.part) else points.take(_sky_order(points), -1))
        held: list[_Batch] = []
        for task in scan_tasks(self._near(tree, limit, self._among.blocks), _BATCH_ROWS, cores=1):
            if self._among.space.host.job.stop.done():
                raise CancelledError
            reader, runs = self._among.space.reader(task.part), task.runs
            if self._among.is_costly:  # so that its calculators see only sources that could be partners
                runs = [self._within(tree, limit, reader.part, Rows.join(runs))]
            rows = self._among.admit(reader, runs)
            positions, spread = stems(rows, reader.part.bits)
            is_whole = spread is None and len(rows) == sum(map(len, runs))  # runs are read without gathering
            placed = self._placed(AMONG, reader.part, runs if is_whole else [positions], asking.part)
            identities = _NO_INTEGERS
            if len(asking.own):
                identities = (rows.positions() >> reader.part.bits) + (self._segments[reader.part.segment.id] << 32)
            batch = _Batch(placed if spread is None else placed.take(spread), reader.chunk(rows).keys(), identities)
            held.append(batch if _is_sorted(reader.part) else _sorted(batch))
            if len(rows) > _SHORT_RUN:
                yield held.pop()
            elif sum(len(each.keys) for each in held) > _BATCH_ROWS:
                yield _merged(held)
                held = []
        if held:
            yield _merged(held)

    def _near(self, tree: trees.Tree, limit: float, blocks: Sequence[Blocks]) -> list[Blocks]:
        """The wanted blocks that may hold a source near the tree's points."""
        boxes, numbers, firsts = self._folder.derived(astrometry.footprints, *(each.segment for each in blocks))
        touched = np.zeros(firsts[-1], bool)
        touched[numbers[trees.touch(tree, boxes, limit, _NO_INTEGERS, _NO_INTEGERS)]] = True
        spans = zip(blocks, pairwise(firsts.tolist()), strict=True)
        return [Blocks(own.segment, own.size, own.wanted & touched[first:stop]) for own, (first, stop) in spans]

    def _within(self, tree: trees.Tree, limit: float, part: Part, rows: Rows) -> Rows:
        points = astrometry.placed(self._folder, part, [rows]).points
        results = _no_nearest_yet(len(rows))
        trees.search(
            NEAREST, points, _NO_INTEGERS, Among(tree, np.arange(tree.points.shape[1]), _NO_INTEGERS), limit, results
        )
        return rows.where(results.found >= 0)


def _pairs(asking: _Asking, batch: _Batch, radius: float) -> tuple[Array, Array, Array]:
    """The asking point of each, in order; its partner's key; and their squared chord."""
    among, limit = Among(trees.tree(batch.placed.points), batch.keys, batch.identities), trees.squared_chord(radius)
    counts = np.zeros(asking.placed.points.shape[1], np.int64)
    trees.search(COUNT, asking.placed.points, asking.own, among, limit, Results(counts, _NO_INTEGERS, _NO_FLOATS))
    require_room(total := int(counts.sum()), len(counts), _CURE)
    results = Results(np.cumsum(counts) - counts, np.empty(total, np.int64), np.empty(total))
    trees.search(COLLECT, asking.placed.points, asking.own, among, limit, results)
    return np.repeat(np.arange(len(counts)), counts), results.found, results.squared


def _no_nearest_yet(count: int) -> Results:
    return Results(_NO_INTEGERS, np.full(count, -1), np.full(count, np.inf))


def _merged(batches: list[_Batch]) -> _Batch:
    """In sky order, since small segments may each cover the whole sky."""
    if len(batches) == 1:
        return batches[0]
    placed, keys, identities = zip(*batches, strict=True)
    return _sorted(_Batch(Placed.join(placed), np.concatenate(keys), np.concatenate(identities)))


def _sorted(batch: _Batch) -> _Batch:
    order, known = _sky_order(batch.placed.points), batch.identities
    return _Batch(batch.placed.take(order), batch.keys[order], known[order] if len(known) else known)


def _sky_order(points: Array) -> Array:
    return np.argsort(healpix.cells(*map(_frozen, angles(points))), kind="stable")


def _is_sorted(part: Part) -> bool:
    """A tree of points is quick only if they are in sky order."""
    return not isinstance(part.segment, Held) or part.segment.is_in_sky_order


def _frozen(values: Array) -> Array:
    return Column.of(values).frozen()
