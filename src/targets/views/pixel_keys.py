"""Expressions by which an outside table can group its rows into an axis's pixels, with our rule for edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from targets.columns import FLOAT, Array, Column, Rows
from targets.expressions.evaluation import Evaluator
from targets.expressions.tree import Call, Expr, Literal, Name
from targets.model.longitudes import TURN
from targets.model.views import Axis
from targets.views.framing import compared

_MOST_COMPARED = 4096  # pixels
_FEW_VALUES = 4  # to a pixel


@dataclass(frozen=True)
class PixelKey:
    """For the rows within the axis's range."""

    expression: Callable[[], Expr]  # a long one takes time to make
    pixels: Callable[[Column], Array]  # from its values


def place_along(axis: Axis) -> Expr:
    """As `Axis.along` within the range, but for rounding at its start. That would be too long in SQL."""
    if not (axis.range and axis.wraps):
        return axis.expression
    low, value = axis.range[0], _double(axis.expression)
    behind, most = Call("-", (Literal(low), value)), math.ceil(low / TURN) + 1
    moved = [Call("+", (value, Literal(TURN * (most - fewer)))) for fewer in range(3)]
    tests = [Call(">", (behind, Literal(TURN * (most - fewer)))) for fewer in (1, 2)]
    return Call("case", (tests[0], moved[0], tests[1], moved[1], moved[2]))


def pixel_keys(value: Expr, edges: Array, log: bool) -> list[PixelKey]:
    """The plainest first. A source may lack the logarithms, or the arithmetic, or CASE."""
    last = len(edges) - 2

    def numbered(key: Column) -> Array:
        return np.asarray(key.values.clip(0, last).astype(np.int64))

    def searched(key: Column) -> Array:
        return np.asarray((np.searchsorted(edges, key.cast(FLOAT).values, "right") - 1).clip(0, last))

    keys = []
    if not value.type.is_float and edges[-1] - edges[0] <= max(_FEW_VALUES * len(edges), 256):
        keys.append(PixelKey(lambda: value, searched))
    if _is_right(_calculated(Name("x"), edges, log), edges):
        keys.append(PixelKey(lambda: _calculated(_double(value), edges, log), numbered))
    if last < _MOST_COMPARED:
        keys.append(PixelKey(cache(lambda: _bisected(value, edges.tolist(), 0, last)), numbered))
    return keys


def _double(value: Expr) -> Expr:
    return value if value.type == FLOAT else Call("as double", (value,))


def _calculated(value: Expr, edges: Array, log: bool) -> Expr:
    """The nearest edge is found roughly, and then worked out as NumPy does, to tell on which side the value lies."""
    low, high = (np.log10(edges[[0, -1]]) if log else edges[[0, -1]]).tolist()
    start, step = Literal(low), Literal((high - low) / (len(edges) - 1))
    place = Call("/", (Call("-", (Call("log10", (value,)) if log else value, start)), step))
    nearest = Call("floor", (Call("+", (place, Literal(0.5))),))
    edge = Call("+", (Call("*", (nearest, step)), start))
    is_below = Call("<", (value, Call("power", (Literal(10.0), edge)) if log else edge))
    return Call("-", (nearest, Call("as double", (is_below,))))


def _is_right(key: Expr, edges: Array) -> bool:
    """On each edge, just below it, and between them. It is not where pixels are nearly as fine as a double."""
    values = np.concatenate([edges, np.nextafter(edges[1:], -np.inf), edges[:-1] + np.diff(edges) / 2])
    found = Evaluator(lambda _, rows: Column.of(values[rows.index])).values(key, Rows.between(0, len(values))).values
    last = len(edges) - 2
    is_coarse = np.diff(edges) > 1e-12 * np.abs(edges[1:])
    wanted = (np.searchsorted(edges, values, "right") - 1).clip(0, last)
    return bool(is_coarse.all() and np.array_equal(found.clip(0, last), wanted))


def _bisected(value: Expr, edges: list[float], first: int, last: int) -> Expr:
    """With comparisons alone."""
    if first == last:
        return Literal(first)
    middle = (first + last + 1) // 2
    above, below = _bisected(value, edges, middle, last), _bisected(value, edges, first, middle - 1)
    return Call("case", (compared(value, ">=", edges[middle]), above, below))
