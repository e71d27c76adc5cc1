"""Read only the blocks whose statistics allow a passing row. Sky order makes that few for a region.

Before: filter cone(ra, dec, 10, 20, 1) <- catalog
After:  filter cone(ra, dec, 10, 20, 1) <- scan 7 of 12,208 blocks <- catalog
"""

from itertools import takewhile

import numpy as np

from targets.columns import Array, Column
from targets.expressions.pruning import Statistics, possible_blocks
from targets.expressions.tree import Call, Expr, Literal, Ref, refs
from targets.model.catalogs import Filter, Ingested, Select
from targets.model.graph import ancestry, relink
from targets.model.segments import Segment
from targets.planning.locating import located
from targets.planning.passes.context import Context
from targets.planning.transient import Blocks, Scan


def narrow_scan(root: Select, context: Context) -> Select:
    catalog, *steps = ancestry(root)
    if not isinstance(catalog, Ingested):
        return root
    criteria = [step.criterion for step in takewhile(lambda step: isinstance(step, Filter), steps)]
    return relink([_scan(catalog, criteria, context), *steps])


def _scan(catalog: Ingested, criteria: list[Expr], context: Context) -> Scan:
    criterion = Call("and", tuple(criteria)) if criteria else Literal(True)
    columns = [ref for ref in refs(criteria) if ref.owner == catalog]

    def blocks(segment: Segment) -> Blocks:
        def statistics(ref: Ref) -> Statistics | None:
            return context.segments.column(segment, ref.name).statistics(ref.type) if ref.owner == catalog else None

        size = context.segments.block_rows(segment)
        wanted = possible_blocks(criterion, statistics, -(-segment.rows // size))
        position = {segment.places[role]: role for role in ("ra", "dec") if role in catalog.roles}
        roles: dict[Ref, str] = {
            ref: position[place] for ref in columns if (place := segment.places[ref.name]) in position
        }
        if roles and 1 < np.count_nonzero(wanted) < len(wanted):
            wanted = _by_zones(criterion, roles, wanted, *context.segments.zones(segment))
        return Blocks(segment, size, located(criteria, wanted, segment, context.segments))

    return Scan(catalog, tuple(map(blocks, catalog.segments)))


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
