"""Read only the blocks whose statistics allow a passing row. Sky order makes that few for a region.

Before: filter cone(ra, dec, 10, 20, 1) <- catalog
After:  filter cone(ra, dec, 10, 20, 1) <- scan 7 of 12,208 blocks <- catalog
"""

import numpy as np

from targets.columns import Array, Column, Rows, concatenate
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

_SMALL_ROWS, _MANY_SMALL = 1 << 14, 8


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

    small = _small(catalog)
    settled = _with_passing_rows(small, criteria, catalog, context.segments) if len(small) >= _MANY_SMALL else {}

    def blocks(segment: Segment) -> Blocks:
        size = context.segments.block_rows(segment)
        count = -(-segment.rows // size)
        if isinstance(segment, Held):  # finding its statistics would take longer than reading it
            return Blocks(segment, size, np.ones(count, bool))
        if segment in settled:
            return Blocks(segment, size, np.full(count, settled[segment]))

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

    return Scan(catalog, tuple(blocks(part.segment) for part in catalog.parts))


def _small(catalog: Ingested) -> tuple[Segment, ...]:
    return tuple(part.segment for part in catalog.parts if part.segment.rows <= _SMALL_ROWS)


def _with_passing_rows(
    small: tuple[Segment, ...], criteria: list[Expr], catalog: Ingested, folder: SegmentFolder
) -> dict[Segment, bool]:
    """Many small appends each cover much sky, so the tests that cannot fail are tried on all their rows at once."""
    parts = (part for criterion in criteria for part in conjuncts(criterion))
    safe = [part for part in parts if is_plain_test(part) or _is_plain_region(part)]
    if not safe:
        return dict.fromkeys(small, True)
    evaluator = Evaluator(lambda ref, rows: folder.derived(_joined, catalog, ref.name).take(rows.index))
    stops = np.cumsum([segment.rows for segment in small])
    passing = np.flatnonzero(evaluator.where(conjunction(safe), Rows.between(0, int(stops[-1]))))
    return dict(zip(small, (np.diff(np.searchsorted(passing, stops), prepend=0) > 0).tolist(), strict=True))


def _is_plain_region(part: Expr) -> bool:
    return isinstance(part, Call) and part.op in ("cone", "polygon") and all(map(is_plain_test, part.args))


def _joined(folder: SegmentFolder, catalog: Ingested, name: str) -> Column:
    columns = (folder.column(segment, name).read(Rows.between(0, segment.rows)) for segment in _small(catalog))
    return concatenate([column.cast(catalog.attribute(name).type) for column in columns])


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
