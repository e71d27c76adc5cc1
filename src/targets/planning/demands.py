"""Which sources and attributes of attached tables a request can reach."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from targets.expressions.crossing import LEFT, lowered
from targets.expressions.tree import Call, Expr, Literal, conjunction, conjuncts, refs
from targets.model.attached import Attached
from targets.model.calculations import Calculate, expand
from targets.model.catalogs import Filter, Ordered, Select
from targets.model.combined import Concatenated, Matched, Nearby
from targets.model.graph import Catalog, ancestry
from targets.model.populations import MOTION, Population, population
from targets.planning.passes.split_criteria import runs_users_code
from targets.planning.relations import by_role


@dataclass(frozen=True)
class Partnered:
    """Only the partners of another catalog's sources matter: those within a radius, or with an equal key."""

    others: Select  # with their keys; or their positions, and proper motions if those count
    own: tuple[Expr, ...]  # the key or the position here
    radius_arcsec: float | None
    years: float = 0.0  # over which one of the sides moves


@dataclass(frozen=True)
class Way:
    """The sources that one path through the graph leads to."""

    criteria: tuple[Expr, ...]
    partnered: Partnered | None = None
    is_searched: bool = False  # it only supplies partners by position, so its own order never shows


@dataclass
class Demand:
    ways: list[Way] = field(default_factory=list)
    names: dict[str, None] = field(default_factory=dict)


def unlimited(catalog: Catalog) -> list[Catalog]:
    """Its steps from the bottom up to the first limit."""
    return list(takewhile(lambda step: not (isinstance(step, Ordered) and step.limit is not None), ancestry(catalog)))


def parts_in(steps: Iterable[Catalog]) -> list[Expr]:
    return [part for step in steps if isinstance(step, Filter) for part in conjuncts(expand(step.criterion))]


def demands(request: Select) -> dict[Attached, Demand]:
    finder = _Finder()
    finder.read(request.expressions)
    finder.visit(request.parent, Way(()))
    finder.add_surroundings()
    return dict(finder.found)


def names_read(sources: Catalog, exprs: Iterable[Expr]) -> dict[str, None]:
    """Of the one table that a selection stands on, by its steps and by these expressions on it."""
    finder, (table, *steps) = _Finder(), ancestry(sources)
    finder.read([*exprs, *_evaluated(steps)])
    return finder.found[table].names


def _evaluated(steps: Iterable[Catalog]) -> list[Expr]:
    return [expr for step in steps if isinstance(step, Filter | Ordered) for expr in step.expressions]


class _Finder:
    def __init__(self) -> None:
        self.found: defaultdict[Attached, Demand] = defaultdict(Demand)
        self._calculations: list[Calculate] = []

    def visit(self, catalog: Catalog, above: Way) -> None:
        bottom, *steps = ancestry(catalog)
        if not bottom.attached:
            return
        self.read(_evaluated(steps))
        open_steps = unlimited(catalog)
        above = above if len(open_steps) > len(steps) else Way(())  # nothing moves below a limit
        criteria = (*parts_in(open_steps), *above.criteria)
        if isinstance(bottom, Attached):
            self.found[bottom].ways.append(Way(criteria, above.partnered, above.is_searched))
        elif isinstance(bottom, Concatenated):
            for place, member in enumerate(bottom.members):
                self.visit(member, Way(_known(lowered(part, member=place) for part in criteria)))
        elif isinstance(bottom, Matched):
            self._visit_match(bottom, criteria)

    def read(self, exprs: Iterable[Expr]) -> None:
        for ref in refs(map(expand, exprs)):
            if isinstance(owner := ref.owner, Attached):
                self.found[owner].names[ref.name] = None
            elif isinstance(owner, Calculate) and owner.parent.attached and owner not in self._calculations:
                self._calculations.append(owner)
                self.read(owner.inputs)

    def add_surroundings(self) -> None:
        """For the calculators that read other rows than their own."""
        margins: defaultdict[Attached, float] = defaultdict(float)
        for each in self._calculations:  # a visit may add more
            if each.reach == "neighbours":
                self._place(each.parent, moves=False)
            if each.reach == "neighbours" and isinstance(each.parent, Attached):
                margins[each.parent] += each.radius_arcsec / 3600
            elif each.reach != "row":
                self.visit(each.parent, Way(()))
        for table, margin in margins.items():
            self.found[table].ways = [_around(way, table, margin) for way in self.found[table].ways]

    def _visit_match(self, match: Matched, criteria: tuple[Expr, ...]) -> None:
        """Criteria go to the left as in `open_combined`, unless the match looks back at all of it."""
        self.read(match.expressions)
        for side in match.sides if isinstance(match.rule, Nearby) else ():
            self._place(population(side), moves=match.mover is not None)
        if match.how == "outer":
            for side in match.sides:
                self.visit(side, Way(()))
            return
        lefts = _known(lowered(part, side=LEFT, member=0) for part in criteria)
        quick = [part for part in lefts if not runs_users_code(part)]
        wanted = Filter(match.left, conjunction(quick)) if quick else match.left
        by_right = match.how == "inner" and not population(match.right).attached
        self.visit(
            match.left,
            Way(() if match.find == "mutual" else lefts, _partnered(match, match.right, 0) if by_right else None),
        )
        self.visit(match.right, Way((), _partnered(match, wanted, 1), isinstance(match.rule, Nearby)))

    def _place(self, bottom: Population, moves: bool) -> None:
        for table in bottom.attached:
            names = ["ra", "dec", *([*MOTION, table.epoch] if moves else ())]
            self.found[table].names.update((name, None) for name in names if name in table.scope)


def _partnered(match: Matched, others: Catalog, place: int) -> Partnered | None:
    """For the side in this place."""
    if not isinstance(match.rule, Nearby):
        return Partnered(Select(others, (("key", match.expressions[1 - place]),)), (match.expressions[place],), None)
    epochs = [part.base.epoch for side in match.sides for part in population(side).parts] if match.mover else [0.0]
    if len(years := [each for each in epochs if isinstance(each, float)]) < len(epochs):
        return None
    theirs, ours = population(others), population(match.sides[place])
    roles = ["ra", "dec", *(role for role in MOTION if match.mover and role in theirs.roles)]
    places = Select(others, tuple((role, theirs.role(role)) for role in roles))
    return Partnered(places, (ours.role("ra"), ours.role("dec")), match.rule.radius_arcsec, max(years) - min(years))


def _around(way: Way, table: Attached, margin: float) -> Way:
    """Of its criteria, only cones tell where the neighbours are."""
    cones: list[Expr] = []
    for part in way.criteria:
        match by_role(part):
            case Call("cone", (ra, dec, *centre, Literal(float() | int() as radius))):
                if (ra, dec) == (table.role("ra"), table.role("dec")):
                    cones.append(Call("cone", (ra, dec, *centre, Literal(min(radius + margin + 1e-9, 180.0)))))
    return Way(tuple(cones))


def _known(parts: Iterable[Expr | None]) -> tuple[Expr, ...]:
    return tuple(part for part in parts if part is not None)
