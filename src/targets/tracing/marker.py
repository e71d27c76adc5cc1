"""The marks on one catalog: on each value that can be read there, and on its rows being in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple, cast

from targets.expressions.crossing import BRANCH, LEFT, RIGHT, lowered
from targets.expressions.tree import Call, Expr, Literal, Name, Ref, conjuncts, substitute
from targets.memo import cached_property
from targets.model.calculations import Calculate, expand
from targets.model.catalogs import Filter, Ingested, Ordered
from targets.model.caveats import Caveat
from targets.model.combined import Combined, Matched, Nearby
from targets.model.definitions import Calculator, caveats_of
from targets.model.edits import Edited
from targets.model.graph import Catalog, Target, ancestry, dependencies_first
from targets.model.populations import MOTION, population
from targets.model.views import Aggregate
from targets.planning import builtins
from targets.planning.passes.split_criteria import runs_users_code
from targets.tracing.corrections import Corrections, unedited
from targets.tracing.groups import Grouping
from targets.tracing.lookout import Lookout
from targets.tracing.marks import (
    TRUE,
    Mark,
    Marked,
    Marks,
    Stated,
    any_of,
    both,
    carried,
    either,
    gated,
    is_costly,
    restricted,
    unconditional,
    union,
    unless,
)
from targets.tracing.pairing import Pairing
from targets.tracing.spreading import Spreader

LEAST_SIGNAL_TO_NOISE = 5
NOISY_PARALLAX = f"the parallax has a signal-to-noise below {LEAST_SIGNAL_TO_NOISE}, so its inverse is a poor distance"


class Presence(NamedTuple):
    doubts: Marks = ()  # on the rows that may not belong
    absent: tuple[Marked, ...] = ()  # rows that may belong, and are not there


def may_have_caveats(target: Target) -> bool:
    """From the graph alone, and quickly."""
    return any(
        isinstance(step, Caveat | Edited)
        or (isinstance(step, Calculate) and (getattr(step.definition, "raises", False) or _noisy(step)))
        for step in dependencies_first(target)
    )


class Marker:
    def __init__(
        self, catalog: Catalog, lookout: Lookout, given: Iterable[Stated] = (), focus: Sequence[Expr] = ()
    ) -> None:
        """`given` adds to the catalog's own caveats. Only the rows that pass the unmarked criteria `focus` matter."""
        self.catalog, self.lookout, self.population = catalog, lookout, population(catalog)
        self._steps = ancestry(catalog)[1:]
        self._given, self._focus = list(given), () if any(map(_is_limit, self._steps)) else focus
        self.of = Spreader(self._read).of

    @cached_property
    def stated(self) -> list[Stated]:
        found: list[Stated] = []
        criteria: list[Expr] = []
        limited: Catalog | None = None
        for step in self._steps:
            if isinstance(step, Filter):
                criteria.append(step.criterion)
            elif _is_limit(step):
                criteria, limited = [], step
            elif isinstance(step, Caveat):
                criteria, limited = [self.lookout.members(limited), *criteria] if limited else criteria, None
                found.append(Stated(step.subject, both(*criteria, step.criterion or TRUE), step.message))
        return [*found, *self._given]

    @cached_property
    def focus(self) -> list[Expr]:
        """Cheap criteria, free of caveats, that every row passes that is or could be in the catalog."""
        if not self.lookout.executor:
            return []
        plain = Marker(self.catalog, Lookout(), self._given)
        steps = takewhile(lambda step: not _is_limit(step), self._steps)
        parts = (part for step in steps if isinstance(step, Filter) for part in conjuncts(step.criterion))
        return [*self._focus, *(part for part in parts if not is_costly(part) and not plain.of(part))]

    @cached_property
    def everyone(self) -> "Marker":
        """With the same caveats, for all the sources of its population."""
        return self.on(self.population, self.stated) if self._steps or self._focus else self

    def on(self, catalog: Catalog, given: Iterable[Stated] = ()) -> "Marker":
        return Marker(catalog, self.lookout, given)

    @cached_property
    def sides(self) -> list["Marker"]:
        bottom, found = cast(Combined, self.population), []
        for place, side in enumerate(bottom.sides):
            op = (LEFT, RIGHT)[place] if isinstance(bottom, Matched) else None
            below = (
                (each.subject and lowered(each.subject, side=op, member=place, exact=False), each)
                for each in self.stated
            )
            given = [Stated(subject, TRUE, each.message, each) for subject, each in below if subject]
            # A match looks at all its right side, and if it is mutual or outer, at all its left too
            is_narrowed = not isinstance(bottom, Matched) or (op == LEFT and not self.pairing.has_rivals)
            focus = (lowered(part, side=op, member=place) for part in self.focus) if is_narrowed else ()
            found.append(Marker(side, self.lookout, given, list(filter(None, focus))))
        return found

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing(self)

    @cached_property
    def corrections(self) -> Corrections:
        return Corrections(self)

    @cached_property
    def grouping(self) -> Grouping | None:
        bottom = unedited(self.population) if isinstance(self.population, Ingested) else self.population
        aggregate = getattr(bottom, "origin", None) or bottom
        return Grouping(self, bottom, aggregate) if isinstance(aggregate, Aggregate) else None

    def focused(self, catalog: Catalog) -> Catalog:
        return restricted(catalog, self.focus)

    def from_side(self, place: int, marks: Marks, op: str | None = None) -> Marks:
        """A side's marks, on the rows of this combined catalog that stem from theirs."""
        bottom: Any = self.population

        def cross(expr: Expr) -> Expr:
            if isinstance(bottom, Matched) and op != BRANCH:
                return bottom.on((LEFT, RIGHT)[place], expr)
            return Call(BRANCH, tuple(expr if own == place else Literal(None) for own in range(len(bottom.sides))))

        return tuple(
            replace(each, gate=both(each.awaits.gate, each.gate), awaits=each.awaits.above) if each.awaits else each
            for each in carried(marks, cross)
        )

    def of_positions(self, moving: bool = False) -> Marks:
        """Of all that a search by position reads."""
        bottom = self.population
        if isinstance(bottom, Combined):  # a search reads the catalogs at the bottom, even for roles that others lack
            places = [0] if isinstance(bottom, Matched) and bottom.how != "outer" else range(len(bottom.sides))
            op = BRANCH if len(places) > 1 else None
            return union(*(self.from_side(at, self.sides[at].of_positions(moving), op) for at in places))
        names = [role for role in ("ra", "dec", *MOTION * moving) if role in bottom.roles]
        names += [epoch] if moving and isinstance(epoch := getattr(bottom, "epoch", None), str) else []
        return union(*(self.of(bottom.scope[name]) for name in names))

    @cached_property
    def order(self) -> Marks:
        """On the rows whose place in the order is in doubt."""
        return union(*(self.of(key) for step in self._steps if isinstance(step, Ordered) for key in step.expressions))

    @cached_property
    def presence(self) -> Presence:
        doubts, absent = self._of_population()
        whole = (Mark(each.gate, (each.message,), is_whole=True) for each in self.stated if each.subject is None)
        doubts = union(doubts, whole)
        below, parts = restricted(self.population, self._focus), list[Expr]()
        for step in [*self._steps, None]:
            if isinstance(step, Filter):
                parts += conjuncts(step.criterion)
            elif step is None or _is_limit(step):
                doubts = union(doubts, *(self.of(part, True) for part in parts))
                absent += (self._kept_out(below, parts, is_lazy=step is not None and not step.keys),)
                if step:
                    doubts, absent = self._cut(step, doubts, absent)
                    below, parts = step, []
        return Presence(doubts, tuple(each for each in absent if each.marks))

    def _of_population(self) -> Presence:
        if isinstance(self.population, Matched):
            return Presence(*self.pairing.presence())
        if isinstance(self.population, Combined):
            doubts = (self.from_side(place, side.presence.doubts) for place, side in enumerate(self.sides))
            return Presence(union(*doubts), tuple(each for side in self.sides for each in side.presence.absent))
        doubts_of_groups, absent_groups = self.grouping.presence() if self.grouping else Presence()
        survivors, dropped = self.corrections.presence() if isinstance(self.population, Edited) else Presence()
        return Presence(union(doubts_of_groups, survivors), absent_groups + dropped)

    def _kept_out(self, below: Catalog, parts: list[Expr], is_lazy: bool) -> Marked:
        """The rows that fail only where they are marked. If `is_lazy`, calculators have not seen them all."""
        cheap = [part for part in parts if not is_costly(part)]
        costly = sorted(filter(is_costly, parts), key=lambda part: runs_users_code(expand(part)))
        found = [gated(self.of(part, True), unless(part)) for part in cheap]
        for place, part in enumerate(costly):
            marks = self.of(part, True)
            if is_lazy:
                found.append(tuple(Mark(TRUE, m.messages) if is_costly(m.gate) else m for m in unconditional(marks)))
            else:
                found.append(gated(marks, *cheap, *costly[:place], unless(part)))
        possible = (either([part, any_of(own)]) if (own := self.of(part, True)) else part for part in cheap)
        return Marked(restricted(below, possible), unconditional(union(*found)))

    def _cut(self, step: Ordered, doubts: Marks, absent: tuple[Marked, ...]) -> Presence:
        """A row that might come before the limit could push out any of those that do; one that leaves makes room."""
        keys = union(*map(self.of, self._keys_below(step)))
        if keys:
            beyond = restricted(step.parent, [unless(self.lookout.members(step))])
            absent += (Marked(beyond, unconditional(keys)),)
        doubts = union(doubts, keys)
        return Presence(union(doubts, self.lookout.everywhere(*absent)), (*absent, Marked(step, unconditional(doubts))))

    @staticmethod
    def _keys_below(step: Ordered) -> list[Expr]:
        """An earlier order settles ties."""
        return [key for each in ancestry(step) if isinstance(each, Ordered) for key in each.expressions]

    def _read(self, expr: Expr, want: bool | None) -> Marks:
        if isinstance(expr, Ref):
            return union(self._stated_on(expr), self._made(expr, want))
        assert isinstance(expr, Call)
        if expr.op == BRANCH:
            sides = zip(self.sides, expr.args, strict=True)
            return union(*(self.from_side(at, side.of(arg, want), BRANCH) for at, (side, arg) in enumerate(sides)))
        own = self.from_side(place := int(expr.op == RIGHT), self.sides[place].of(expr.args[0], want))
        return union(own, self.pairing.partners) if place else own

    def _stated_on(self, ref: Ref) -> Marks:
        found = (each for name in _identities(ref) for each in self._by_subject.get(name, ())) if self.stated else ()
        return tuple(Mark(each.gate, (each.message,), awaits=each.above) for each in found)

    @cached_property
    def _by_subject(self) -> dict[str, list[Stated]]:
        found: dict[str, list[Stated]] = {}
        for each in self.stated:
            for name in _identities(each.subject) if isinstance(each.subject, Ref) else ():
                found.setdefault(name, []).append(each)
        return found

    def _made(self, ref: Ref, want: bool | None) -> Marks:
        if isinstance(owner := ref.owner, Calculate):
            if isinstance(owner.definition, Calculator):
                return union(_raised(owner.definition, ref), self._of_inputs(owner))
            noisy = _noisy(owner)
            return union(self.of(owner.as_written, want), [Mark(noisy, (NOISY_PARALLAX,))] if noisy else ())
        if isinstance(owner, Matched):
            return self.pairing.of(ref.name)
        edits = self.corrections.of(ref.name) if isinstance(owner, Edited) else ()
        return union(edits, self.grouping.of(ref.name) if self.grouping else ())

    def _of_inputs(self, calculation: Calculate) -> Marks:
        own = union(*[self.of(expr) for expr in calculation.inputs])
        if calculation.reach == "row":
            return own
        everyone, bottom, lookout = self.everyone, self.population, self.lookout
        marks = union(*map(everyone.of, calculation.inputs), everyone.presence.doubts)
        if calculation.reach == "catalog":
            return lookout.everywhere(Marked(bottom, marks), *everyone.presence.absent)
        rule, positions = Nearby(float(calculation.radius_arcsec)), Marked(bottom, everyone.of_positions())
        others = [Marked(bottom, marks), *everyone.presence.absent]
        return union(own, lookout.everywhere(positions), self.near(self.focused(bottom), others, rule, positions))

    def near(self, sources: Catalog, others: Iterable[Marked], rule: Any, links: Marked) -> Marks:
        """`links` has the marks on what the others pair up by. One that has any could be near every source."""
        bottom = population(links.catalog)
        kin = [bottom, unedited(bottom)] if isinstance(bottom, Edited) and isinstance(rule, Nearby) else [bottom]
        return union(
            *(
                self.lookout.near(sources, each, rule)
                if not links.marks and population(each.catalog) in kin
                else self.lookout.everywhere(each)
                for each in others
            )
        )


def _is_limit(step: Target) -> bool:
    return isinstance(step, Ordered) and step.limit is not None


def _raised(calculator: Calculator, ref: Ref) -> Marks:
    if not calculator.raises:
        return ()
    key, message = Ref(ref.owner, caveats_of(ref.name)), f"the calculator {calculator.name} may raise caveats"
    return (Mark(Call("not", (Call("is null", (key,)),)), (message,), key),)


def _noisy(calculation: Calculate) -> Expr | None:
    """For the built-in distance, where the parallax is too uncertain."""
    bottom = calculation.parent
    if "parallax_error" not in bottom.roles or calculation.definition != builtins.definition("distance", "parallax"):
        return None
    zero_point: Any = dict(calculation.parameters)["parallax_zero_point_mas"]
    signal = Call("-", (calculation.inputs[0], Literal(zero_point)))
    return Call("<", (Call("/", (signal, bottom.role("parallax_error"))), Literal(LEAST_SIGNAL_TO_NOISE)))


def _identities(ref: Ref) -> list[str]:
    """Attributes that share one share their caveats: a role and its columns, or one definition under any parameters."""
    if isinstance(owner := ref.owner, Calculate):
        return [_lineage(owner) + ref.name]
    roles = owner.segments[0].roles if isinstance(owner, Ingested) else ()
    if not (own := [role for role in roles if role.attribute.name == ref.name]):
        return [ref.name]
    own = [role for role in roles if role.frame] if own[0].frame else own
    return [name for role in own for name in [role.source, *dict(role.parts)]]


def _lineage(calculation: Calculate) -> str:
    if "_lineage" not in vars(calculation):
        named = Call("", calculation.inputs)
        inputs = substitute(named, lambda leaf: Name(str(_identities(leaf))) if isinstance(leaf, Ref) else leaf)
        vars(calculation)["_lineage"] = calculation.definition.id + inputs.digest.hex()
    return str(vars(calculation)["_lineage"])
