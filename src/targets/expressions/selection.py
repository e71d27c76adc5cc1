"""The rows of a range that pass a criterion on stored columns: the inner loop of every scan."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

import numpy as np

from targets.columns import Column, Rows
from targets.expressions.comparison import interval
from targets.expressions.evaluation import Evaluator
from targets.expressions.tree import Call, Expr, Literal, Ref, conjunction, conjuncts

PIECE_ROWS = 1 << 17  # NumPy's intermediate arrays then stay in the processor's cache
# Loading Numba takes half a second, so a process does without it until it has scanned this many rows.
ROWS_BEFORE_KERNELS = 60_000_000
_scanned = 0
GROUP_ROWS = 16  # a line of the processor's cache, in float32
_SPARSE = 4  # with under one group in this many to look at, that is quicker than reading all

Extremes = Callable[[Ref, Rows], tuple[Column, Column] | None]


def passing(criterion: Expr, rows: Rows, evaluator: Evaluator, extremes: Extremes) -> Rows:
    global _scanned
    _scanned += len(rows)
    if _scanned > ROWS_BEFORE_KERNELS and isinstance(rows.index, slice):
        intervals, rest = _split(criterion)
        for ref, allowed in intervals.items():
            if (found := _by_groups(ref, allowed, rows, evaluator, extremes)) is not None:
                return found if len(intervals) == 1 and rest is None else _in_pieces(criterion, found, evaluator)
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


def _by_groups(ref: Ref, allowed: tuple[Any, Any], rows: Rows, evaluator: Evaluator, extremes: Extremes) -> Rows | None:
    """The rows within one interval, if the groups' extremes rule out most of them."""
    from targets.expressions.kernels import search_groups

    if (bounds := extremes(ref, rows)) is None or (column := evaluator.values(ref, rows)).valid is not None:
        return None
    (lows, highs), (low, high) = bounds, allowed
    least, most = interval(">=", -math.inf, ref.type) or allowed
    sides = [(lows, least, high)] * bool(high < most or low <= least) + [(highs, low, most)] * bool(low > least)
    if (groups := _between(sides, Rows.between(0, len(lows)), len(lows) // _SPARSE)) is None:
        return None
    positions = np.empty(len(groups) * GROUP_ROWS + 1, np.int64)
    found = search_groups(column.frozen(), low, high, groups.positions(), rows.span[0], positions)
    return Rows(positions[:found])


def _within(intervals: dict[Ref, tuple[Any, Any]], rows: Rows, evaluator: Evaluator) -> Rows:
    tests = []
    for ref, (low, high) in intervals.items():
        tests.append((column := evaluator.values(ref, rows), low, high))
        if column.valid is not None:
            tests.append((Column.of(column.valid.view(np.uint8)), np.uint8(1), np.uint8(1)))
    return cast(Rows, _between(tests, rows, len(rows)))


def _between(tests: list[tuple[Column, Any, Any]], rows: Rows, most: int) -> Rows | None:
    """The rows for which each column lies between its two bounds; None if they are more than `most`."""
    from targets.expressions.kernels import keep_between, list_positions

    words, kept = np.empty(-(-len(rows) // 32), np.uint32), len(rows)
    for place, (column, low, high) in enumerate(tests):
        kept = keep_between(column.frozen(), low, high, words, place == 0)
    if kept > most:
        return None
    if kept == len(rows):
        return rows
    positions = np.empty(kept, np.int64)
    list_positions(words, rows.span[0], positions)
    return Rows(positions)
