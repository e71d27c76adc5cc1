"""The blocks that hold picked sources or a MOC's cells. Their places say more than any statistics."""

from collections.abc import Iterable

import numpy as np

from targets.columns import Array, Rows
from targets.expressions import membership
from targets.expressions.tree import Call, Expr, conjuncts
from targets.model.edits import Patched
from targets.model.segments import INPUT_ROW, Segment
from targets.sky.coverage import CELLS, Coverage
from targets.storage.segments import SegmentFolder


def located(criteria: Iterable[Expr], wanted: Array, segment: Segment, folder: SegmentFolder) -> Array:
    """Those of the wanted blocks that these criteria leave possible."""
    for part in (part for criterion in criteria for part in conjuncts(criterion)):
        match part:
            case Call("picked") if wanted.any():
                wanted = wanted & _holding_picks(part, len(wanted), segment, folder)
            case Call("in_moc") if wanted.any():
                wanted = wanted & _meeting(membership.coverage_of(part), len(wanted), segment, folder)
    return wanted


def _holding_picks(picked: Call, count: int, segment: Segment, folder: SegmentFolder) -> Array:
    input_row = int(folder.column(segment, INPUT_ROW).read(Rows.between(0, 1)).values[0])
    found = np.zeros(count, bool)
    found[membership.picked_positions(picked, input_row) // folder.block_rows(segment)] = True
    return found


def _meeting(coverage: Coverage, count: int, segment: Segment, folder: SegmentFolder) -> Array:
    """Rows are in the order of their cells, so halving runs of blocks finds the ranges with few reads."""
    if isinstance(segment, Patched):
        found = _meeting(coverage, count, segment.stored, folder)
        found[folder.edited.moved(segment) // folder.block_rows(segment)] = True
        return found
    found, first_cells = np.zeros(count, bool), np.zeros(count + 1, np.int64)
    first_cells[count] = CELLS
    starts, stops = np.array([0]), np.array([count])
    while len(starts):
        some, whole = coverage.meets(first_cells[starts], first_cells[stops])
        settled = some & (whole | (stops - starts == 1))
        for start, stop in zip(starts[settled].tolist(), stops[settled].tolist(), strict=True):
            found[start:stop] = True
        starts, stops = starts[some & ~settled], stops[some & ~settled]
        middles = (starts + stops) // 2
        rows = Rows(middles * folder.block_rows(segment))
        first_cells[middles] = membership.cells_of(*(folder.column(segment, role).read(rows) for role in ("ra", "dec")))
        starts, stops = np.stack([starts, middles], axis=1).ravel(), np.stack([middles, stops], axis=1).ravel()
    return found
