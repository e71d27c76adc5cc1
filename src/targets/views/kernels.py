"""Counting points in pixels, by NumPy's rule: a pixel holds its lower edges, and the last one its upper edge too."""

import numpy as np
from numba import njit

from targets.columns import Array

_PIECE = 1024  # rows whose pixels are worked out together, in a loop that vectorises
_DOUBTFUL, _OUTSIDE = -2, -1


@njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def count_points(x: Array, y: Array, x_edges: Array, y_edges: Array, grid: Array) -> None:
    """Adds to a flat grid."""
    width = len(x_edges) - 1
    columns, rows = np.empty(_PIECE, np.int32), np.empty(_PIECE, np.int32)
    for start in range(0, len(x), _PIECE):
        xs, ys = x[start : start + _PIECE], y[start : start + _PIECE]
        _bins(xs, x_edges, columns)
        _bins(ys, y_edges, rows)
        for place in range(len(xs)):
            column, row = columns[place], rows[place]
            if (column | row) < 0:
                column = _exact_bin(xs[place], x_edges) if column == _DOUBTFUL else column
                row = _exact_bin(ys[place], y_edges) if row == _DOUBTFUL else row
                if (column | row) < 0:
                    continue
            grid[np.uint32(row * width + column)] += 1


@njit(inline="always")  # type: ignore[untyped-decorator]
def _bins(values: Array, edges: Array, bins: Array) -> None:
    low, high = edges[0], edges[-1]
    scale = (len(edges) - 1) / (high - low)
    doubt = 2e-15 * max(abs(low), abs(high)) * scale  # how far rounding can move a value or an edge, in pixels
    for place in range(len(values)):
        value = np.float64(values[place])
        inside = (value >= low) & (value <= high)
        position = (value - low) * scale if inside else 0.5
        whole = np.int32(position)
        clear = abs(position - whole - 0.5) < 0.5 - doubt
        bins[place] = (whole if clear else _DOUBTFUL) if inside else _OUTSIDE


@njit(inline="always")  # type: ignore[untyped-decorator]
def _exact_bin(value: float, edges: Array) -> np.int32:
    return np.int32(np.searchsorted(edges[1:-1], np.float64(value), "right"))
