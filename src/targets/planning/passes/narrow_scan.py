"""Read only the blocks whose statistics allow a passing row. Sky order makes that few for a region.

Before: filter cone(ra, dec, 10, 20, 1) <- catalog
After:  filter cone(ra, dec, 10, 20, 1) <- scan 7 of 12,208 blocks <- catalog
"""

from itertools import takewhile

from targets.expressions.pruning import Statistics, possible_blocks
from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.model.catalogs import Filter, Ingested, Select
from targets.model.graph import ancestry, relink
from targets.model.segments import Segment
from targets.planning.passes.context import Context
from targets.planning.transient import Blocks, Scan


def narrow_scan(root: Select, context: Context) -> Select:
    catalog, *steps = ancestry(root)
    criteria = [step.criterion for step in takewhile(lambda step: isinstance(step, Filter), steps)]
    return relink([scan(catalog, criteria, context), *steps])


def scan(catalog: Ingested, criteria: list[Expr], context: Context) -> Scan:
    criterion = Call("and", tuple(criteria)) if criteria else Literal(True)

    def blocks(segment: Segment) -> Blocks:
        def statistics(ref: Ref) -> Statistics | None:
            return context.segments.column(segment, ref.name).statistics(ref.type) if ref.owner == catalog else None

        size = context.segments.block_rows(segment)
        return Blocks(segment, size, possible_blocks(criterion, statistics, -(-segment.rows // size)))

    return Scan(catalog, tuple(map(blocks, catalog.segments)))
