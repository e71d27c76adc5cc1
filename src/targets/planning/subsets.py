"""Requests for some of a catalog's sources that no written criterion describes."""

from collections.abc import Mapping
from itertools import accumulate
from numbers import Real
from typing import Any, cast

import numpy as np

from targets.columns import Array, Rows
from targets.errors import TargetsError
from targets.expressions import membership
from targets.expressions.crossing import BRANCH, LEFT, RIGHT
from targets.expressions.tree import Call, Expr, Literal, Name, Ref, conjunction, walk
from targets.model.calculations import Calculate, criteria_of
from targets.model.catalogs import Filter, Ingested, Select
from targets.model.combined import RANK, Combined, Concatenated, Matched
from targets.model.graph import Catalog, ancestry, dependencies_first, owners
from targets.model.parameters import Required, same
from targets.model.populations import Population, population
from targets.model.segments import INPUT_ROW
from targets.model.views import Aggregate
from targets.planning.discovery import Discovery
from targets.planning.implication import failing
from targets.planning.requests import Answer, document
from targets.sky.coverage import Coverage

Sources = Mapping[int, Array]  # the ascending numbers in some parts of a population
_LARGE_PRIME = 2**46 - 21


def of_sources(catalog: Catalog) -> Population:
    if isinstance(bottom := population(catalog), Aggregate):
        raise TargetsError("the rows of an aggregate are groups, not sources; select them with pull(where=...)")
    return bottom


def among(bottom: Population, sources: Sources) -> Expr:
    """The criterion that holds these sources."""
    if isinstance(bottom, Ingested):
        stops = list(accumulate(segment.rows for segment in bottom.segments))
        spans = [range(stop - segment.rows, stop) for segment, stop in zip(bottom.segments, stops, strict=True)]
        picks = ((spans[place], Rows(numbers).bitmap()) for place, numbers in sorted(sources.items()))
        return membership.picked(bottom.scope[INPUT_ROW], picks)
    assert isinstance(bottom, Combined)
    shares, first = [], 0
    for below in map(population, bottom.sides):
        own = range(first, first + len(below.parts))
        shares.append((below, {place - first: numbers for place, numbers in sources.items() if place in own}))
        first = own.stop
    if isinstance(bottom, Concatenated):
        return Call(BRANCH, tuple(among(*share) for share in shares))
    assert isinstance(bottom, Matched)
    (left, pairs), bits = shares[0], bottom.rank_bits

    def of_left(chosen: Sources) -> Expr:
        return among(left, {place: np.unique(numbers >> bits) for place, numbers in chosen.items()})

    anchors = (
        Call(BRANCH, (of_left(pairs), among(*shares[1]))) if bottom.how == "outer" else Call(LEFT, (of_left(pairs),))
    )
    ranks = {place: numbers % (1 << bits) for place, numbers in pairs.items()}
    if not (bits and ranks):
        return anchors
    options: list[Expr] = [Call("is null", (Ref(bottom, RANK),))]
    for rank in np.unique(np.concatenate(list(ranks.values()))).tolist():
        chosen = of_left({place: numbers[ranks[place] == rank] for place, numbers in pairs.items()})
        options.append(conjunction([Call("=", (Ref(bottom, RANK), Literal(rank + 1))), Call(LEFT, (chosen,))]))
    return conjunction([anchors, Call("or", tuple(options))])


def lifted(criterion: Expr, below: Population, bottom: Population) -> Expr | None:
    """A criterion on a catalog, as one on a catalog that is made of it; None if it is not."""
    if bottom == below:
        return criterion
    if not isinstance(bottom, Combined):
        return None
    found = [lifted(criterion, below, population(side)) for side in bottom.sides]
    if isinstance(bottom, Matched):
        return next((bottom.on(side, each) for side, each in zip((LEFT, RIGHT), found, strict=True) if each), None)
    return Call(BRANCH, tuple(each or Literal(False) for each in found)) if any(found) else None


def described(catalog: Catalog, user: Catalog) -> Expr | None:
    """The criterion that holds its sources. None if a limit does, or if it would bring the user other parameters."""
    if (criteria := criteria_of(catalog)) is None:
        return None
    for step in (
        each for owner in owners(criteria) for each in dependencies_first(owner) if isinstance(each, Calculate)
    ):
        defaults = dict(step.definition.defaults) | user.parameter_values
        if any(isinstance(usual := defaults[name], Required) or not same(usual, own) for name, own in step.parameters):
            return None
    return conjunction(criteria or [Literal(True)])


def within(catalog: Catalog, criterion: Expr, kind: str) -> Answer:
    return Answer(Filter(catalog, criterion), document(catalog, {}, {kind: {}}))


def without(catalog: Catalog, criterion: Expr) -> Answer:
    return within(catalog, failing(criterion), "Difference")


def united(catalog: Catalog, bottom: Population, criteria: tuple[Expr, Expr]) -> Answer:
    """With the catalog's attributes, in sky order."""
    options = (part for each in criteria for part in (each.args if getattr(each, "op", None) == "or" else [each]))
    union = Select(Filter(bottom, Call("or", tuple(options))), tuple(catalog.outputs.items()))
    return Answer(union, document(catalog, {}, {"Union": {}}))


def sampled(catalog: Catalog, fraction: Any, seed: Any) -> Answer:
    if isinstance(fraction, bool) or not (isinstance(fraction, Real) and 0 <= cast(float, fraction) <= 1):
        raise TargetsError(f"fraction is a number from 0 to 1, not {fraction!r}")
    if type(seed) is not int or not 0 <= seed < 2**64:
        raise TargetsError(f"seed is a whole number from 0 to 2**64 - 1, not {seed!r}")
    # A sample of a sample draws anew: the same numbers would let all its sources through again
    criterion = membership.sampled(lot(of_sources(catalog)), abs(float(fraction)), seed, _samples_in(catalog))
    return within(catalog, criterion, "Sample")


def _samples_in(catalog: Catalog) -> int:
    bottom, *steps = ancestry(catalog)
    parts = walk(step.criterion for step in steps if isinstance(step, Filter))
    rounds = [cast(Literal, each.args[3]).value for each in parts if isinstance(each, Call) and each.op == "sampled"]
    return max([*(cast(int, each) + 1 for each in rounds), *map(_samples_in, getattr(bottom, "sides", ())), 0])


def lot(bottom: Population) -> Expr:
    """A number that no other of its sources has, or in an attached table hardly any."""

    def spaced(number: Expr, step: int, offset: Expr) -> Expr:
        if bottom.attached:  # keys take all 64 bits
            number = Call("mod", (number, Literal(_LARGE_PRIME)))
        return Call("+", (Call("*", (number, Literal(step))), offset))

    if not isinstance(bottom, Combined):
        return bottom.scope[INPUT_ROW]
    lots = [lot(population(side)) for side in bottom.sides]
    if not isinstance(bottom, Matched):
        return Call(BRANCH, tuple(spaced(own, len(lots), Literal(place)) for place, own in enumerate(lots)))
    own: Expr = Call(LEFT, (lots[0],))
    if bottom.rank_bits:
        own = spaced(own, 1 << bottom.rank_bits, Call("coalesce", (Ref(bottom, RANK), Literal(1))))
    return Call("coalesce", (own, Call("~", (bottom.on(RIGHT, lots[1]),)))) if bottom.how == "outer" else own


def covered(catalog: Catalog, coverage: Coverage) -> Answer:
    discovery = Discovery(of_sources(catalog), {}, {})
    ra, dec = (discovery.resolve(Name(role, "role")) for role in ("ra", "dec"))
    return within(catalog, membership.in_moc(ra, dec, coverage), "Within")
