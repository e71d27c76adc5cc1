"""From a part of a picture back to the criterion that its sources pass, and from a point to its place there."""

import operator
from itertools import islice
from typing import Any, cast

import numpy as np

from targets.columns import Array
from targets.errors import TargetsError
from targets.expressions.tree import Call, Expr, conjunction
from targets.model.longitudes import TURN
from targets.model.quantities import in_unit, on_sky
from targets.model.views import Axis, Binned, Reducing, SkyMap
from targets.views import framing
from targets.views.cells import Cells, Pixels, SkyCells, cells_of
from targets.views.kernels import SPARE

MOST_CORNERS = 10_000


def criterion(view: Reducing, cells: Cells, pixel: Any, at: Any, polygon: Any) -> Expr:
    if sum(each is not None for each in (pixel, at, polygon)) > 1:
        raise TargetsError("give one of pixel, at and polygon")
    index = None if pixel is None else _index(pixel, cells.shape)
    point = None if at is None else _points(view, [at], "at is a point in the picture", at)[0]
    corners = None if polygon is None else _corners(view, polygon)
    if isinstance(view, SkyMap):
        assert isinstance(cells, SkyCells)
        return conjunction(_on_sky(view, cells, index, point, corners))
    assert isinstance(view, Binned)
    assert isinstance(cells, Pixels)
    return conjunction(_on_axes(view, cells, index, point, corners))


def projected(view: Reducing, given: tuple[Any, ...]) -> tuple[Array, ...]:
    """In the data coordinates of the axes that the view is drawn on."""
    try:
        own = np.broadcast_arrays(*_coordinates(view, given[0] if len(given) == 1 < len(view.keys) else given))
    except (TypeError, ValueError):
        raise TargetsError("project takes a number or an array for each axis, or a SkyCoord on a sky map") from None
    if isinstance(view, Binned):
        return tuple(_turned(axis, values) for axis, values in zip(view.axes, own, strict=True))
    from targets.views.projection import projection

    assert isinstance(view, SkyMap)
    return tuple(projection(cast(SkyCells, cells_of(view)), view.frame).wcs.world_to_pixel_values(*own))


def _turned(axis: Axis, values: Array) -> Array:
    if not (axis.range and axis.wraps):
        return values
    low, high = axis.range
    return np.where(
        (low <= values) & (values <= high), values, values + TURN * np.round(((low + high) / 2 - values) / TURN)
    )


def _turned_together(axis: Axis, corners: Array) -> Array:
    """Corners may be given as the catalog has its longitudes. Each side then goes the short way round."""
    if not (axis.range and axis.wraps) or corners.min() < 0 or corners.max() > TURN:
        return corners
    if (_turned(axis, corners) == corners).all():
        return corners
    joined = np.unwrap(corners, period=TURN)
    turned: Array = joined + TURN * np.round((np.mean(axis.range) - joined.mean()) / TURN)
    return turned


def _on_axes(view: Binned, pixels: Pixels, index: Any, point: Array | None, corners: Array | None) -> list[Expr]:
    if point is not None:
        point = np.array([_turned(axis, value) for axis, value in zip(view.axes, point, strict=True)])
        if not all(edges[0] <= value <= edges[-1] for value, edges in zip(point, pixels.edges, strict=True)):
            raise _outside(point)
        index = [np.searchsorted(edges[1:-1], v, "right") for v, edges in zip(point, pixels.edges, strict=True)][::-1]
    if index is not None:
        return [
            part
            for axis, edges, at in zip(view.axes, pixels.edges, index[::-1], strict=True)
            for part in framing.between(
                axis, axis.expression, edges[at], edges[at + 1], "<=" if at == len(edges) - 2 else "<"
            )
        ]
    sides = zip(view.axes, pixels.edges, strict=True)  # bounds that were chosen never wrap
    parts = [part for axis, edges in sides for part in framing.between(axis, axis.expression, edges[0], edges[-1])]
    if corners is None:
        return parts
    corners = np.stack([_turned_together(axis, own) for axis, own in zip(view.axes, corners.T, strict=True)], 1)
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


def _corners(view: Reducing, polygon: Any) -> Array:
    refusal = TargetsError(f"a polygon has 3 to {MOST_CORNERS:,} corners, on a picture with two axes")
    if len(view.keys) != 2:
        raise refusal
    corners = _points(view, polygon, "polygon is a list of corners, each (x, y)", polygon)
    if not 3 <= len(corners) <= MOST_CORNERS:
        raise refusal
    return corners


def _points(view: Reducing, points: Any, what: str, given: Any) -> Array:
    """A row for each, up to one more than a polygon may have."""
    try:
        numbers = np.array([_coordinates(view, each) for each in islice(_measured(points), MOST_CORNERS + 1)])
        if numbers.ndim == 2 and np.isfinite(numbers).all():
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise TargetsError(f"{what}, in finite numbers, not {given!r}")


def _coordinates(view: Reducing, point: Any) -> list[Array]:
    """In the units of the view's axes."""
    units = [axis.unit for axis in view.axes] if isinstance(view, Binned) else ["deg", "deg"]
    point = _measured(on_sky(point, view.frame) if isinstance(view, SkyMap) else point)
    parts = point if np.iterable(point) and not isinstance(point, str) else [point]
    return [np.asarray(in_unit(part, unit), float) for part, unit in zip(parts, units, strict=True)]


def _measured(given: Any) -> Any:
    """The elements of an astropy Column would lose its unit."""
    return given if getattr(given, "unit", None) is None else getattr(given, "quantity", given)


def _outside(point: Array) -> TargetsError:
    return TargetsError(f"({', '.join(f'{each:g}' for each in point)}) is outside the picture")
