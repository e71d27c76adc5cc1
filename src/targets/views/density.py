"""The grid of a density map. Its ranges are a criterion, so only the rows in view are processed."""

import threading
from dataclasses import dataclass

import numpy as np

from targets.columns import FLOAT, Array, Column
from targets.errors import TargetsError
from targets.execution.executor import Executor
from targets.execution.run import Piece
from targets.expressions.tree import Call, Expr, Literal, conjunction
from targets.model.catalogs import Filter, Select
from targets.model.views import Density


@dataclass(frozen=True)
class Grid:
    counts: Array  # [y, x]
    x_edges: Array
    y_edges: Array


def rows_in_view(view: Density) -> Select:
    bounds: list[Expr] = []
    for axis in (view.x, view.y):
        if axis.range:
            pairs = zip((">=", "<="), axis.range, strict=True)
            bounds += [Call(op, (axis.expression, Literal(edge))) for op, edge in pairs]
    sources = Filter(view.parent, conjunction(bounds)) if bounds else view.parent
    return Select(sources, (("x", view.x.expression), ("y", view.y.expression)))


def density_grid(view: Density, executor: Executor) -> Grid:
    from targets.views.kernels import count_points

    request = rows_in_view(view)
    extents = np.empty(0)
    if not (view.x.range and view.y.range):
        extents = np.array(list(executor.run(request, keep_order=False).results(_extent)))
    x_edges = np.linspace(*(view.x.range or _spanning(extents[:, 0])), view.x.bins + 1)
    y_edges = np.linspace(*(view.y.range or _spanning(extents[:, 1])), view.y.bins + 1)
    grids: dict[int, Array] = {}

    def count(piece: Piece) -> None:
        if (thread := threading.get_ident()) not in grids:
            grids[thread] = np.zeros(view.x.bins * view.y.bins, np.int64)
        count_points(*map(_numbers, piece.columns), x_edges, y_edges, grids[thread])

    list(executor.run(request, keep_order=False).results(count))
    total, *others = grids.values()
    for other in others:
        total += other
    return Grid(total.reshape(view.y.bins, view.x.bins), x_edges, y_edges)


def _numbers(column: Column) -> Array:
    if column.type.is_text or column.type.width is not None:
        raise TargetsError(f"an axis needs one number for each source, and not {column.type}")
    return (column if column.type.is_float else column.cast(FLOAT)).frozen()


def _extent(piece: Piece) -> list[tuple[float, float]]:
    """Of the points that can be drawn."""
    x, y = map(_numbers, piece.columns)
    if not (drawn := np.isfinite(x) & np.isfinite(y)).all():
        x, y = x[drawn], y[drawn]
    return [(values.min(initial=np.inf), values.max(initial=-np.inf)) for values in (x, y)]


def _spanning(extents: Array) -> tuple[float, float]:
    low, high = float(extents[:, 0].min()), float(extents[:, 1].max())
    if low > high:
        return 0.0, 1.0
    if not np.isfinite(high - low):
        raise TargetsError(f"the values run from {low} to {high}, which no picture can span; give the range")
    margin = max(0.5, abs(low) * 1e-9) if low == high else 0
    return low - margin, high + margin
