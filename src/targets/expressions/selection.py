"""The rows of a range that pass a criterion on stored columns: the inner loop of every scan."""

from functools import lru_cache
from typing import Any

import numpy as np

from targets.columns import Column, Rows
from targets.expressions.comparison import interval
from targets.expressions.evaluation import Evaluator
from targets.expressions.tree import Call, Expr, Literal, Ref, conjunction, conjuncts

PIECE_ROWS = 1 << 17  # NumPy's intermediate arrays then stay in the processor's cache
# Loading Numba takes half a second, so a process does without it until it has scanned this many rows.
ROWS_BEFORE_KERNELS = 60_000_000
_scanned = 0


def passing(criterion: Expr, rows: Rows, evaluator: Evaluator) -> Rows:
    global _scanned
    _scanned += len(rows)
    if _scanned > ROWS_BEFORE_KERNELS and isinstance(rows.index, slice):
        intervals, rest = _split(criterion)
        if intervals:
            rows = _within(intervals, rows, evaluator)
            return rows if rest is None else _in_pieces(rest, rows, evaluator)
    return _in_pieces(criterion, rows, evaluator)


def _in_pieces(criterion: Expr, rows: Rows, evaluator: Evaluator) -> Rows:
    if len(rows) <= PIECE_ROWS:
        return rows.where(evaluator.where(criterion, rows))
    pieces = (rows.part(start, start + PIECE_ROWS) for start in range(0, len(rows), PIECE_ROWS))
    return rows.where(np.concatenate([evaluator.where(criterion, piece) for piece in pieces]))


@lru_cache(maxsize=64)
def _split(criterion: Expr) -> tuple[dict[Ref, tuple[Any, Any]], Expr | None]:
    """The closed interval that it allows each column, and what else it asks."""
    intervals: dict[Ref, tuple[Any, Any]] = {}
    rest = []
    for part in conjuncts(criterion):
        match part:
            case Call(op, (Ref() as ref, Literal(value))) if allowed := interval(op, value, ref.type):
                low, high = intervals.get(ref, allowed)
                intervals[ref] = max(low, allowed[0]), min(high, allowed[1])
            case _:
                rest.append(part)
    return intervals, conjunction(rest) if rest else None


def _within(intervals: dict[Ref, tuple[Any, Any]], rows: Rows, evaluator: Evaluator) -> Rows:
    from targets.expressions.kernels import keep_between, list_positions

    words, kept = np.empty(-(-len(rows) // 32), np.uint32), len(rows)
    for place, (ref, (low, high)) in enumerate(intervals.items()):
        column = evaluator.values(ref, rows)
        kept = keep_between(column.frozen(), low, high, words, place == 0)
        if column.valid is not None:
            kept = keep_between(Column.of(column.valid.view(np.uint8)).frozen(), np.uint8(1), np.uint8(1), words, False)
    if kept == len(rows):
        return rows
    positions = np.empty(kept, np.int64)
    list_positions(words, rows.span[0], positions)
    return Rows(positions)
