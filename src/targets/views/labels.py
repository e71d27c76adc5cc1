"""What a view's axes and values are called, and which way its axes run."""

import re

from targets.columns import Attribute
from targets.expressions.text import render
from targets.expressions.tree import Expr, Ref
from targets.model.graph import describe
from targets.model.views import Axis

_MAGNITUDE = re.compile(r"(?!e_|.*(err|sig|diff))(\w*mag|(\w+_)?mag_\w+)", re.IGNORECASE)
_LONGITUDES = ("pos.eq.ra", "pos.galactic.lon", "pos.gal.lon", "pos.ecliptic.lon")


def attribute_of(expr: Expr) -> Attribute:
    return describe(expr.name if isinstance(expr, Ref) else render(expr), expr)


def titled(attribute: Attribute) -> str:
    name = attribute.name if len(attribute.name) <= 60 else attribute.name[:57] + "..."
    return name + (f" [{attribute.unit}]" if attribute.unit else "")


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
    attribute = attribute_of(axis.expression)
    is_named_so = isinstance(axis.expression, Ref) and not attribute.unit and _MAGNITUDE.fullmatch(attribute.name)
    return attribute.unit == "mag" or bool(is_named_so) or ucd.startswith(("phot.mag", "phys.magabs"))
