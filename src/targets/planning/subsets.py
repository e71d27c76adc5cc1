"""Requests for some of a catalog's sources that no written criterion describes."""

from collections.abc import Mapping
from itertools import accumulate
from numbers import Real
from typing import Any, cast

from pyroaring import BitMap

from targets.errors import TargetsError
from targets.expressions import membership
from targets.expressions.tree import Call, Expr, Name
from targets.model.catalogs import Filter, Ingested, population
from targets.model.graph import Catalog, ancestry
from targets.model.segments import INPUT_ROW, Segment
from targets.planning.discovery import Discovery
from targets.planning.requests import Answer, document
from targets.sky.coverage import Coverage


def ingested(catalog: Catalog) -> Ingested:
    if not isinstance(bottom := population(catalog), Ingested):
        raise TargetsError("the rows of an aggregate are groups, not sources; select them with pull(where=...)")
    return bottom


def picked(catalog: Catalog, sources: Mapping[Segment, BitMap]) -> Answer:
    bottom = ingested(catalog)
    stops = accumulate(segment.rows for segment in bottom.segments)
    segments = (
        (range(stop - segment.rows, stop), sources.get(segment, BitMap()))
        for segment, stop in zip(bottom.segments, stops, strict=True)
    )
    return _answer(catalog, membership.picked(bottom.scope[INPUT_ROW], segments), "Pick")


def sampled(catalog: Catalog, fraction: Any, seed: Any) -> Answer:
    if isinstance(fraction, bool) or not (isinstance(fraction, Real) and 0 <= cast(float, fraction) <= 1):
        raise TargetsError(f"fraction is a number from 0 to 1, not {fraction!r}")
    if type(seed) is not int or not 0 <= seed < 2**64:
        raise TargetsError(f"seed is a whole number from 0 to 2**64 - 1, not {seed!r}")
    # A sample of a sample draws anew: the same numbers would let all its sources through again
    criteria = (step.criterion for step in ancestry(catalog) if isinstance(step, Filter))
    earlier = sum(isinstance(each, Call) and each.op == "sampled" for each in criteria)
    input_row = ingested(catalog).scope[INPUT_ROW]
    return _answer(catalog, membership.sampled(input_row, abs(float(fraction)), seed, earlier), "Sample")


def covered(catalog: Catalog, coverage: Coverage) -> Answer:
    discovery = Discovery(ingested(catalog), {}, {})
    ra, dec = (discovery.resolve(Name(role, "role")) for role in ("ra", "dec"))
    return _answer(catalog, membership.in_moc(ra, dec, coverage), "Within")


def _answer(catalog: Catalog, criterion: Expr, kind: str) -> Answer:
    return Answer(Filter(catalog, criterion), document(catalog, {}, {kind: {}}))
