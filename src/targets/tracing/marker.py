"""The marks on one catalog: on each value that can be read there, and on its rows being in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, cast

from targets.expressions.crossing import BRANCH, LEFT, RIGHT, lowered
from targets.expressions.tree import Call, Expr, Literal, Ref, conjuncts
from targets.memo import cached_property
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Ingested, Ordered
from targets.model.caveats import Caveat, LeftOut
from targets.model.combined import Combined, Matched, Nearby
from targets.model.definitions import Calculator
from targets.model.edits import Edited
from targets.model.graph import Catalog, Target, ancestry, dependencies_first
from targets.model.populations import MOTION, population
from targets.model.views import Aggregate
from targets.tracing.attributes import built_in, identities, raised
from targets.tracing.corrections import Corrections, unedited
from targets.tracing.groups import Grouping
from targets.tracing.lookout import Lookout
from targets.tracing.marks import (
    TRUE,
    Mark,
    Marked,
    Marks,
    Stated,
    both,
    carried,
    is_costly,
    restricted,
    union,
)
from targets.tracing.pairing import Pairing
from targets.tracing.presence import Presence, is_limit, presence_in
from targets.tracing.spreading import Spreader


def may_have_caveats(target: Target) -> bool:
    """From the graph alone, and quickly."""
    return any(
        isinstance(step, Caveat | Edited)
        or (isinstance(step, Calculate) and (getattr(step.definition, "raises", False) or built_in(step)))
        for step in dependencies_first(target)
    )


class Marker:
    def __init__(
        self, catalog: Catalog, lookout: Lookout, given: Iterable[Stated] = (), focus: Sequence[Expr] = ()
    ) -> None:
        """`given` adds to the catalog's own caveats. Only the rows that pass the unmarked criteria `focus` matter."""
        self.catalog, self.lookout, self.population = catalog, lookout, population(catalog)
        self.steps = ancestry(catalog)[1:]
        self._given, self.given_focus = list(given), () if any(map(is_limit, self.steps)) else focus
        self.of = Spreader(self._read).of

    @cached_property
    def stated(self) -> list[Stated]:
        found: list[Stated] = []
        criteria: list[Expr] = []
        limited: Catalog | None = None
        for step in self.steps:
            if isinstance(step, Filter):
                criteria.append(step.criterion)
            elif is_limit(step):
                criteria, limited = [], step
            elif isinstance(step, Caveat) and not isinstance(step, LeftOut):
                criteria, limited = [self.lookout.members(limited), *criteria] if limited else criteria, None
                found.append(Stated(step.subject, both(*criteria, step.criterion or TRUE), step.message))
        return [*found, *self._given]

    @cached_property
    def focus(self) -> list[Expr]:
        """Cheap criteria, free of caveats, that every row passes that is or could be in the catalog."""
        if not self.lookout.executor:
            return []
        plain = Marker(self.catalog, Lookout(), self._given)
        steps = takewhile(lambda step: not is_limit(step), self.steps)
        parts = (part for step in steps if isinstance(step, Filter) for part in conjuncts(step.criterion))
        return [*self.given_focus, *(part for part in parts if not is_costly(part) and not plain.of(part))]

    @cached_property
    def everyone(self) -> "Marker":
        """With the same caveats, for all the sources of its population."""
        return self.on(self.population, self.stated) if self.steps or self.given_focus else self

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

    def crossed(self, place: int, expr: Expr, op: str | None = None) -> Expr:
        """An expression on one side of this combined catalog; null for the rows that do not stem from there."""
        if isinstance(bottom := cast(Combined, self.population), Matched) and op != BRANCH:
            return bottom.on((LEFT, RIGHT)[place], expr)
        return Call(BRANCH, tuple(expr if own == place else Literal(None) for own in range(len(bottom.sides))))

    def from_side(self, place: int, marks: Marks, op: str | None = None) -> Marks:
        """A side's marks, on the rows of this combined catalog that stem from theirs."""
        return tuple(
            replace(each, gate=both(each.awaits.gate, each.gate), awaits=each.awaits.above) if each.awaits else each
            for each in carried(marks, lambda expr: self.crossed(place, expr, op))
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
        return union(*(self.of(key) for step in self.steps if isinstance(step, Ordered) for key in step.expressions))

    @cached_property
    def presence(self) -> Presence:
        return presence_in(self)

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
        found = (each for name in identities(ref) for each in self._by_subject.get(name, ())) if self.stated else ()
        return tuple(Mark(each.gate, (each.message,), awaits=each.above) for each in found)

    @cached_property
    def _by_subject(self) -> dict[str, list[Stated]]:
        found: dict[str, list[Stated]] = {}
        for each in self.stated:
            for name in identities(each.subject) if isinstance(each.subject, Ref) else ():
                found.setdefault(name, []).append(each)
        return found

    def _made(self, ref: Ref, want: bool | None) -> Marks:
        if isinstance(owner := ref.owner, Calculate):
            if isinstance(owner.definition, Calculator):
                return union(raised(owner.definition, ref), self._of_inputs(owner))
            return union(self.of(owner.as_written, want), built_in(owner))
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
                if not (links.marks or each.is_anywhere) and population(each.catalog) in kin
                else self.lookout.everywhere(each)
                for each in others
            )
        )
