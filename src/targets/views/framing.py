"""A view's frame, and parts of it, as criteria."""

import math
from collections.abc import Sequence

import numpy as np

from targets.columns import Array
from targets.expressions.tree import Call, Expr, Literal, conjunction
from targets.model.catalogs import Filter, Select
from targets.model.longitudes import TURN
from targets.model.populations import population
from targets.model.views import Axis, Binned, Reducing, SkyMap
from targets.sky import healpix
from targets.sky.frames import galactic_to_icrs
from targets.sky.regions import Polygon


def rows_in_view(view: Reducing) -> Select:
    """What a view reads. Its ranges are a criterion like any other, so the planner spares the rows outside."""
    parts: list[Expr] = []
    if isinstance(view, Binned):
        parts = in_ranges(view.axes, view.keys)
    elif isinstance(view, SkyMap) and view.disc:
        parts = [around_disc(view)]
        if any(each.expression and each.expression.costly for each in view.reductions):
            parts.append(in_disc(view))
    columns = [(f"value {place + 1}", expr) for place, expr in enumerate(view.expressions)]
    return Select(Filter(view.sources, conjunction(parts)) if parts else view.sources, tuple(columns))


def in_ranges(axes: Sequence[Axis], keys: Sequence[Expr]) -> list[Expr]:
    named = zip(axes, keys, strict=False)
    return [part for axis, key in named if axis.range for part in between(axis, key, *axis.range)]


def between(axis: Axis, key: Expr, low: float, high: float, upper: str = "<=") -> list[Expr]:
    parts = _within(axis.along(key), low, high, upper)
    if not axis.wraps or high - low >= TURN:
        return parts
    # The same of the stored longitude, for the planner to prune by, and a little wider for rounding
    turns = range(math.ceil(low / TURN) - 1, math.floor(high / TURN) + 2)
    strips = [conjunction(_within(key, low - n * TURN - 1e-9, high - n * TURN + 1e-9)) for n in turns]
    return [Call("or", tuple(strips)), *parts]


def _within(key: Expr, low: float, high: float, upper: str = "<=") -> list[Expr]:
    return [compared(key, ">=", float(low)), compared(key, upper, float(high))]


def in_outline(view: Binned, corners: Array) -> list[Expr]:
    """Its sides are straight in the picture, so on a log axis they are straight in the logarithm."""
    sides = zip(view.axes, corners.min(axis=0), corners.max(axis=0), strict=True)
    box = [part for axis, low, high in sides for part in between(axis, axis.expression, low, high)]
    places = [axis.along(axis.expression) for axis in view.axes]
    point = [Call("log10", (place,)) if axis.log else place for axis, place in zip(view.axes, places, strict=True)]
    scaled = np.stack([np.log10(own) if axis.log else own for axis, own in zip(view.axes, corners.T, strict=True)], 1)
    return [*box, Call("outline", (*point, *map(Literal, scaled.ravel().tolist())))]


def near(view: SkyMap, longitude: float, latitude: float, radius: float) -> Expr:
    """In ICRS, which the sky index knows."""
    centre = _in_icrs(view, np.array([[longitude, latitude]]))
    return Call("cone", (*position(view), *map(Literal, centre), Literal(float(radius))))


def around_disc(view: SkyMap) -> Expr:
    """Holds all its cells. The one under the disc's centre may have its own centre outside a small disc."""
    assert view.disc
    reach = healpix.reach(view.order)
    return near(view, *view.disc[:2], max(view.disc[2], reach) + reach)


def in_disc(view: SkyMap) -> Expr:
    """The cell's centre decides, so that no cell is part full."""
    assert view.disc
    return Call("healpix_within", (Literal(view.order), *view.position, *map(Literal, view.disc)))


def in_cell(view: SkyMap, cell: int) -> list[Expr]:
    longitude, latitude = healpix.centres(view.order, np.array([cell]))
    number = Call("healpix_index", (Literal(view.order), *view.position))
    return [near(view, longitude[0], latitude[0], healpix.reach(view.order)), Call("=", (number, Literal(cell)))]


def in_polygon(view: SkyMap, corners: Array) -> Expr:
    Polygon(tuple(corners.ravel().tolist()))  # refuses a bad one in the user's own numbers
    return Call("polygon", (*position(view), *map(Literal, _in_icrs(view, corners))))


def position(view: SkyMap) -> tuple[Expr, Expr]:
    return population(view).role("ra"), population(view).role("dec")


def _in_icrs(view: SkyMap, points: Array) -> list[float]:
    numbers: list[float] = (
        (np.stack(galactic_to_icrs(*points.T), 1) if view.frame == "galactic" else points).ravel().tolist()
    )
    return numbers


def compared(key: Expr, op: str, edge: float) -> Expr:
    """As a view compares: in float64, where a criterion would round the edge to a float32 attribute's type."""
    if key.type.dtype == "float32" and abs(edge) < 1e38:
        rounded, upward = np.float32(edge), op != "<="
        if float(rounded) != edge and (float(rounded) > edge) != upward:
            rounded = np.nextafter(rounded, np.float32(math.inf if upward else -math.inf))
        short = float(str(rounded))
        edge = short if np.float32(short) == rounded else float(rounded)
    elif not (key.type.dtype == "float64" or (key.type.is_integer and abs(edge) < 2**53)):
        key = Call("as double", (key,))
    return Call(op, (key, Literal(edge)))
