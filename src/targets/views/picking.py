"""From a part of a picture back to the criterion that its sources pass."""

import operator
from typing import Any

import numpy as np

from targets.columns import Array
from targets.errors import TargetsError
from targets.expressions.tree import Call, Expr, conjunction
from targets.model.views import Binned, Reducing, SkyMap
from targets.views import framing
from targets.views.cells import Cells, Pixels, SkyCells
from targets.views.kernels import SPARE

MOST_CORNERS = 10_000


def criterion(view: Reducing, cells: Cells, pixel: Any, at: Any, polygon: Any) -> Expr:
    if sum(each is not None for each in (pixel, at, polygon)) > 1:
        raise TargetsError("give one of pixel, at and polygon")
    index = None if pixel is None else _index(pixel, cells.shape)
    point = None if at is None else _numbers(at, (len(view.keys),), "at is a point in the picture").reshape(-1)
    corners = None if polygon is None else _numbers(polygon, (-1, 2), "polygon is a list of corners, each (x, y)")
    if corners is not None and not (3 <= len(corners) <= MOST_CORNERS and len(view.keys) == 2):
        raise TargetsError(f"a polygon has 3 to {MOST_CORNERS:,} corners, on a picture with two axes")
    if isinstance(view, SkyMap):
        assert isinstance(cells, SkyCells)
        return conjunction(_on_sky(view, cells, index, point, corners))
    assert isinstance(view, Binned)
    assert isinstance(cells, Pixels)
    return conjunction(_on_axes(view, cells, index, point, corners))


def _on_axes(view: Binned, pixels: Pixels, index: Any, point: Array | None, corners: Array | None) -> list[Expr]:
    if point is not None:
        if not all(edges[0] <= value <= edges[-1] for value, edges in zip(point, pixels.edges, strict=True)):
            raise _outside(point)
        index = [np.searchsorted(edges[1:-1], v, "right") for v, edges in zip(point, pixels.edges, strict=True)][::-1]
    if index is not None:
        return [
            part
            for key, edges, place in zip(view.keys, pixels.edges, index[::-1], strict=True)
            for part in framing.between(key, edges[place], edges[place + 1], "<=" if place == len(edges) - 2 else "<")
        ]
    parts = framing.in_ranges(pixels.axes, view.keys)
    if corners is None:
        return parts
    if any(axis.log and own.min() <= 0 for axis, own in zip(view.axes, corners.T, strict=True)):
        raise TargetsError("on a log axis, a polygon's corners lie above 0")
    return parts + framing.in_outline(view, corners)


def _on_sky(view: SkyMap, cells: SkyCells, index: Any, point: Array | None, corners: Array | None) -> list[Expr]:
    if point is not None and (index := cells.places(point[:1] % 360, point[1:]) - SPARE)[0] < 0:
        raise _outside(point)
    if index is not None:
        return framing.in_cell(view, int(cells.numbers[index[0]] if view.disc else index[0]))
    parts = [] if corners is None else [framing.in_polygon(view, corners)]
    if view.disc:
        return [*parts, framing.around_disc(view), framing.in_disc(view)]
    return parts or [Call("not", (Call("is null", (key,)),)) for key in framing.position(view)]


def _index(pixel: Any, shape: tuple[int, ...]) -> list[int]:
    try:
        return [range(size)[operator.index(at)] for at, size in zip(np.ravel(pixel), shape, strict=True)]
    except (TypeError, ValueError, IndexError):
        raise TargetsError(f"pixel indexes the grid, whose shape is {shape}; {pixel!r} does not") from None


def _numbers(given: Any, shape: tuple[int, ...], what: str) -> Array:
    try:
        numbers = np.atleast_1d(np.asarray(given, float))
        if np.isfinite(numbers).all() and numbers.reshape(shape).shape == numbers.shape:
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise TargetsError(f"{what}, in finite numbers, not {given!r}")


def _outside(point: Array) -> TargetsError:
    return TargetsError(f"({', '.join(f'{each:g}' for each in point)}) is outside the picture")
