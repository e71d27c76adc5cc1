"""What a view's axes and values are called, and which way its axes run."""

from targets.columns import Attribute
from targets.expressions.text import render
from targets.expressions.tree import Expr, Ref
from targets.model.graph import describe
from targets.model.views import Axis

_LONGITUDES = ("pos.eq.ra", "pos.galactic.lon", "pos.gal.lon", "pos.ecliptic.lon")


def attribute_of(expr: Expr) -> Attribute:
    return describe(expr.name if isinstance(expr, Ref) else render(expr), expr)


def titled(attribute: Attribute) -> str:
    return attribute.name + (f" [{attribute.unit}]" if attribute.unit else "")


def ucd_of(expr: Expr) -> str:
    return (attribute_of(expr).ucd or "").lower().replace("_", ".")


def is_reversed(axis: Axis, *, vertical: bool) -> bool:
    """Longitudes grow leftward, as the sky is seen, and magnitudes are bright at the top."""
    if axis.reversed is not None:
        return axis.reversed
    ucd = ucd_of(axis.expression)
    if not vertical:
        return ucd.startswith(_LONGITUDES)
    if ucd.startswith(("phot.color", "phot.ci", "stat.error", "error", "phot.mag.distmod", "phys.absorption")):
        return False
    return attribute_of(axis.expression).unit == "mag" or ucd.startswith(("phot.mag", "phys.magabs"))
