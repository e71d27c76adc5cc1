"""What a view's axes and values are called, and which way its axes run."""

from targets.columns import Attribute
from targets.expressions.text import name_of, render
from targets.expressions.tree import Expr
from targets.model import longitudes
from targets.model.graph import describe
from targets.model.views import Axis
from targets.views.magnitudes import is_magnitude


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
