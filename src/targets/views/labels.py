"""What a view's axes and values are called, and which way its axes run."""

from typing import NamedTuple

from targets.columns import Attribute
from targets.expressions.text import name_of, render
from targets.expressions.tree import Expr
from targets.model import longitudes
from targets.model.graph import describe
from targets.model.views import Axis, Binned, Reducing, SkyMap
from targets.views.magnitudes import is_magnitude


class ShownAxis(NamedTuple):
    name: str
    unit: str | None
    range: tuple[float, float] | None  # None where it is automatic
    log: bool
    reversed: bool
    wraps: bool  # it is a longitude whose range crosses 0


class ShownSky(NamedTuple):
    order: int
    frame: str
    center: tuple[float, float] | None  # None for the whole sky
    radius_deg: float | None


class ShownReduction(NamedTuple):
    name: str
    function: str
    of: str | None  # None for the rows themselves


def shown_sky(view: Reducing) -> ShownSky | None:
    if not isinstance(view, SkyMap):
        return None
    return ShownSky(view.order, view.frame, view.disc and view.disc[:2], view.disc and view.disc[2])


def shown_reductions(view: Reducing) -> tuple[ShownReduction, ...]:
    return tuple(
        ShownReduction(each.name, each.function, _text(each.expression) if each.expression else None)
        for each in view.reductions
    )


def _text(expr: Expr) -> str:
    return name_of(expr) or render(expr, whole=True)


def shown_axes(view: Reducing) -> tuple[ShownAxis, ...]:
    return tuple(
        ShownAxis(
            _text(axis.expression),
            axis.unit,
            axis.range,
            axis.log,
            is_reversed(axis, vertical=place == 1),
            axis.wraps,
        )
        for place, axis in enumerate(view.axes if isinstance(view, Binned) else ())
    )


def attribute_of(expr: Expr) -> Attribute:
    return describe(name_of(expr) or render(expr), expr)


def titled(attribute: Attribute) -> str:
    name = attribute.name if len(attribute.name) <= 60 else attribute.name[:57] + "..."
    return name + (f" [{attribute.unit}]" if attribute.unit else "")


def is_reversed(axis: Axis, *, vertical: bool) -> bool:
    """Longitudes grow leftward, as the sky is seen, and magnitudes are bright at the top."""
    if axis.reversed is not None:
        return axis.reversed
    if vertical:
        return is_magnitude(axis.expression)
    return longitudes.ucd_of(axis.expression).startswith(longitudes.UCDS) or longitudes.is_longitude(axis.expression)
