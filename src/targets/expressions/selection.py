"""The rows of a range that pass a criterion on stored columns: the inner loop of every scan."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from targets.columns import FLOAT, Array, Column, Rows, kernels_pay, pooled, stretches
from targets.expressions.comparison import interval
from targets.expressions.evaluation import Evaluator, is_plain_test
from targets.expressions.membership import picked_within
from targets.expressions.tree import Call, Expr, Literal, Ref, conjunction, conjuncts
from targets.memo import cached_property

PIECE_ROWS = 1 << 17  # NumPy's intermediate arrays then stay in the processor's cache
GROUP_ROWS = 16  # a line of the processor's cache, in float32
_SPARSE = 4  # with under one group in this many to look at, that is quicker than reading all
_MANY_RUNS, _SHORT_GAP = 32, 1 << 18  # testing the rows of such a gap takes less time than starting on a run
_ONE = np.uint8(1)

Extremes = Callable[[Ref, Rows], tuple[Column, Column] | None]


class _Cuts(NamedTuple):
    """A criterion's parts, all of which must hold."""

    intervals: dict[Expr, tuple[Any, Any]]  # closed ones: for a column, some of its bits, or a formula of columns
    choices: list[list["_Cuts"]]  # of each list, one must hold
    excluded: list["_Cuts"]  # none of these may hold
    rest: Expr | None  # what kernels cannot test


class _Flagged(Rows):
    """With a bit for each row from the start. They are listed on use, which a count never makes."""

    def __init__(self, words: Array, count: int, start: int) -> None:
        self._words, self._count, self._start = words, count, start

    def __len__(self) -> int:
        return self._count

    @cached_property
    def index(self) -> Array:  # type: ignore[override]
        from targets.expressions.kernels import list_positions

        list_positions(self._words, self._start, positions := pooled(self._count, np.int64))
        return positions


def passing(criterion: Expr, runs: list[Rows], evaluator: Evaluator, extremes: Extremes) -> Rows:
    first, *others = conjuncts(criterion)
    if isinstance(first, Call) and first.op == "picked" and all(isinstance(r.index, slice) and len(r) for r in runs):
        rows = Rows.join([picked_within(first, run, evaluator.values) for run in runs])
        return _in_pieces(conjunction(others), rows, evaluator) if others else rows
    if len(runs) < _MANY_RUNS or not is_plain_test(criterion) or not all(isinstance(r.index, slice) for r in runs):
        return Rows.join([_passing(criterion, run, evaluator, extremes) for run in runs])
    spans = np.array([run.span for run in runs])
    groups = np.split(spans, np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > _SHORT_GAP) + 1)
    found = []
    for own in groups:
        positions = _passing(criterion, Rows.between(int(own[0, 0]), int(own[-1, 1])), evaluator, extremes).positions()
        firsts, stops = np.searchsorted(positions, own).T
        found.append(
            Rows(
                positions if (stops - firsts).sum() == len(positions) else positions[stretches(firsts, stops - firsts)]
            )
        )
    return Rows.join(found)


def _passing(criterion: Expr, rows: Rows, evaluator: Evaluator, extremes: Extremes) -> Rows:
    if kernels_pay(len(rows)) and isinstance(rows.index, slice) and len(rows):
        intervals, choices, excluded, rest = cuts = _split(criterion)
        for ref, allowed in intervals.items():
            if isinstance(ref, Ref) and (found := _by_groups(ref, allowed, rows, evaluator, extremes)) is not None:
                if len(intervals) > 1 or choices or excluded:
                    return _in_pieces(criterion, found, evaluator)
                return found if rest is None else _in_pieces(rest, found, evaluator)
        if intervals or choices or excluded:
            rows = _listed(*_bits(cuts, lambda expr: evaluator.values(expr, rows), len(rows)), rows)
            return rows if rest is None else _in_pieces(rest, rows, evaluator)
    return _in_pieces(criterion, rows, evaluator)


def _in_pieces(criterion: Expr, rows: Rows, evaluator: Evaluator) -> Rows:
    if len(rows) <= PIECE_ROWS:
        return rows.where(evaluator.where(criterion, rows))
    pieces = (rows.part(start, start + PIECE_ROWS) for start in range(0, len(rows), PIECE_ROWS))
    return Rows.join([piece.where(evaluator.where(criterion, piece)) for piece in pieces])


@lru_cache(maxsize=64)
def _split(criterion: Expr) -> _Cuts:
    intervals: dict[Expr, tuple[Any, Any]] = {}
    choices, excluded, rest = [], [], []
    for part in conjuncts(criterion):
        match part:
            case Call("not", (Call("is null", (subject,)),)) if allowed := _interval(subject, ">=", -math.inf):
                pass
            case Call(op, (subject, Literal(value))) if allowed := _interval(subject, op, value):
                pass
            case Call("or", options) if not part.is_tangled and all(_split(each).rest is None for each in options):
                choices.append(list(map(_split, options)))
                continue
            case Call("not", (Call("coalesce", (inner, Literal(False))),)) if _split(inner).rest is None:
                excluded.append(_split(inner))
                continue
            case _:
                rest.append(part)
                continue
        low, high = intervals.get(subject, allowed)
        intervals[subject] = max(low, allowed[0]), min(high, allowed[1])
    return _Cuts(intervals, choices, excluded, conjunction(rest) if rest else None)


def _interval(subject: Expr, op: str, value: Any) -> tuple[Any, Any] | None:
    """Only for subjects that are quick for every row, and cannot fail."""
    from targets.expressions.formulas import formula_of

    if subject.type.width is not None:
        return None
    match subject:
        case Ref():
            return interval(op, value, subject.type)
        case Call("&", (Ref() as ref, Literal(int(mask)))) if ref.type.is_integer:
            return interval(op, value, ref.type) if 0 <= mask <= np.iinfo(ref.type.dtype).max else None
    formula = formula_of(subject)
    is_quick = formula and all(isinstance(each, Ref) and each.type.is_float for each in formula.inputs)
    return interval(op, value, FLOAT) if is_quick else None


def _by_groups(ref: Ref, allowed: tuple[Any, Any], rows: Rows, evaluator: Evaluator, extremes: Extremes) -> Rows | None:
    """The rows within one interval, if the groups' extremes rule out most of them."""
    from targets.expressions.kernels import keep_between, search_groups

    if (bounds := extremes(ref, rows)) is None or (column := evaluator.values(ref, rows)).valid is not None:
        return None
    (lows, highs), (low, high) = bounds, allowed
    least, most = interval(">=", -math.inf, ref.type) or allowed
    sides = [(lows, least, high)] * bool(high < most or low <= least) + [(highs, low, most)] * bool(low > least)
    words = _words(len(lows))
    for place, (ends, *between) in enumerate(sides):
        kept = keep_between(ends.frozen(), *between, words, place == 0)
    if kept > len(lows) // _SPARSE:
        return None
    groups = _listed(words, kept, Rows.between(0, len(lows)))
    positions = pooled(len(groups) * GROUP_ROWS + 1, np.int64)
    found = search_groups(column.frozen(), low, high, groups.positions(), rows.span[0], positions)
    return Rows(positions[:found])


def _bits(cuts: _Cuts, read: Callable[[Expr], Column], rows: int) -> tuple[Array, int]:
    """One for each row that passes, and their number."""
    from targets.expressions.formulas import formula_of
    from targets.expressions.kernels import keep_between

    words, fresh = _words(rows), True
    for subject, (low, high) in cuts.intervals.items():
        if formula := formula_of(subject):
            kept = formula.keep_between(read, low, high, words, fresh)
        else:
            column = read(subject if isinstance(subject, Ref) else subject.args[0])
            if isinstance(subject, Call) and subject.options:
                masked = pooled(rows, column.values.dtype)
                column = replace(column, values=np.bitwise_and(column.values, subject.options[0], masked))
            kept = keep_between(column.frozen(), low, high, words, fresh)
            if column.valid is not None:
                kept = keep_between(Column.of(column.valid.view(np.uint8)).frozen(), _ONE, _ONE, words, False)
        fresh = False
    for options in cuts.choices:
        either = reduce(operator.ior, (_bits(each, read, rows)[0] for each in options))
        words, fresh = either if fresh else words & either, False
        kept = int(np.bitwise_count(words).sum())
    for each in cuts.excluded:
        words = (_all_set(rows) if fresh else words) & ~_bits(each, read, rows)[0]
        kept, fresh = int(np.bitwise_count(words).sum()), False
    return words, kept


def _all_set(rows: int) -> Array:
    (words := _words(rows)).fill(2**32 - 1)
    words[-1] >>= -rows % 32
    return words


def _words(rows: int) -> Array:
    return pooled(-(-rows // 32), np.uint32)


def _listed(words: Array, kept: int, rows: Rows) -> Rows:
    return rows if kept == len(rows) else _Flagged(words, kept, rows.span[0])
