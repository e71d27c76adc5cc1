"""Read only the blocks whose statistics allow a passing row. Sky order makes that few for a region.

Before: filter cone(ra, dec, 10, 20, 1) <- catalog
After:  filter cone(ra, dec, 10, 20, 1) <- scan 7 of 12,208 blocks <- catalog
"""

import numpy as np

from targets.columns import Array, Column, Rows
from targets.expressions.evaluation import Evaluator, is_plain_test
from targets.expressions.pruning import Statistics, possible_blocks
from targets.expressions.tree import Call, Expr, Literal, Ref, conjunction, conjuncts, refs
from targets.model.attached import Held
from targets.model.catalogs import Ingested, Select
from targets.model.graph import ancestry, relink
from targets.model.segments import Segment
from targets.planning.locating import located
from targets.planning.passes.context import Context
from targets.planning.passes.split_criteria import leading_filters
from targets.planning.transient import Blocks, Scan
from targets.storage.segments import SegmentFolder


def narrow_scan(root: Select, context: Context) -> Select:
    catalog, *steps = ancestry(root)
    if not isinstance(catalog, Ingested):
        return root
    assert not catalog.attached, "its rows are fetched before planning"
    criteria = [step.criterion for step in leading_filters(steps)]
    return relink([_scan(catalog, criteria, context), *steps])


def _scan(catalog: Ingested, criteria: list[Expr], context: Context) -> Scan:
    criterion = Call("and", tuple(criteria)) if criteria else Literal(True)
    columns = [ref for ref in refs(criteria) if ref.owner == catalog]

    settled: dict[int, bool] = {}
    safe = [part for each in criteria for part in conjuncts(each) if is_quick(part)] if catalog.bundles else []
    for bundle in catalog.bundles:
        settled.update(zip(bundle, _with_passing_rows(bundle, safe, catalog, context.segments), strict=True))

    def blocks(place: int, segment: Segment) -> Blocks:
        size = context.segments.block_rows(segment)
        count = -(-segment.rows // size)
        if isinstance(segment, Held):  # finding its statistics would take longer than reading it
            return Blocks(segment, size, np.ones(count, bool))
        if place in settled:
            return Blocks(segment, size, np.full(count, settled[place]))

        def statistics(ref: Ref) -> Statistics | None:
            return context.segments.column(segment, ref.name).statistics(ref.type) if ref.owner == catalog else None

        wanted = possible_blocks(criterion, statistics, count)
        position = {segment.places[role]: role for role in ("ra", "dec") if role in catalog.roles}
        roles: dict[Ref, str] = {
            ref: position[place] for ref in columns if (place := segment.places.get(ref.name, -1)) in position
        }
        if roles and 1 < np.count_nonzero(wanted) < len(wanted):
            wanted = _by_zones(criterion, roles, wanted, *context.segments.zones(segment))
        return Blocks(segment, size, located(criteria, wanted, segment, context.segments))

    return Scan(catalog, tuple(blocks(place, part.segment) for place, part in enumerate(catalog.parts)))


def _with_passing_rows(bundle: range, safe: list[Expr], catalog: Ingested, folder: SegmentFolder) -> list[bool]:
    """Small appends each cover much sky, so the tests that cannot fail are tried on all their rows at once."""
    if not safe:
        return [True] * len(bundle)
    evaluator = Evaluator(lambda ref, rows: folder.bundled(catalog, bundle, ref.name).take(rows.index))
    edges = catalog.first_keys[bundle.start : bundle.stop + 1] - catalog.first_keys[bundle.start]
    passing = np.flatnonzero(evaluator.where(conjunction(safe), Rows.between(0, int(edges[-1]))))
    return list((np.diff(np.searchsorted(passing, edges)) > 0).tolist())


def is_quick(part: Expr) -> bool:
    """Whether it is a plain test, or a region on stored positions."""
    is_region = isinstance(part, Call) and part.op in ("cone", "polygon")
    return all(map(is_plain_test, part.args if is_region else [part]))


def _by_zones(criterion: Expr, roles: dict[Ref, str], wanted: Array, zone_blocks: Array, records: Array) -> Array:
    """Those of the wanted blocks that are still possible, given the tighter boxes around their positions."""
    zones = records.take(np.flatnonzero(wanted.take(zone_blocks)))
    maybe = np.ones(len(zones), bool)

    def statistics(ref: Ref) -> Statistics | None:
        if ref not in roles or not ref.type.is_float:
            return None
        low, high = (Column.of(zones[f"{roles[ref]}_{end}"].astype(ref.type.dtype)) for end in ("min", "max"))
        return Statistics(maybe, maybe, (low, high))

    narrowed = np.zeros(len(wanted), bool)
    narrowed[zones["block"][possible_blocks(criterion, statistics, len(zones))]] = True
    return narrowed
