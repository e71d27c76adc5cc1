"""Users' arguments in the forms that requests take."""

import math
import operator
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from targets.errors import TargetsError
from targets.model.quantities import in_unit, on_sky
from targets.model.views import FRAMES


def texts(given: Any, what: str) -> tuple[str, ...]:
    found = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(text, str) for text in found):
        raise TargetsError(f"{what} is a list of names or expressions, as text, not {given!r}")
    return tuple(map(str, found))


def whole(number: Any) -> Any:
    """NumPy's integers as Python's. Anything else is left for the Target to refuse."""
    is_integer = getattr(number, "shape", None) == () and number.dtype.kind in "iu"
    return operator.index(number) if is_integer else number


def pair(given: Any, unit: str | None, what: str = "a range is two numbers, such as (0, 360)") -> tuple[float, float]:
    try:
        first, second = map(float, () if isinstance(given, str) else in_unit(given, unit))
    except (TypeError, ValueError, OverflowError):
        raise TargetsError(f"{what}, not {given!r}") from None
    return first, second


def ends(given: Any) -> tuple[tuple[float, float] | None, tuple[str, ...]]:
    """A range, and the units of its ends if it has any. The axis's own unit is not known yet."""
    if given is None:
        return None, ()
    if not isinstance(given, list | tuple):
        unit = _unit_of(given)
        return pair(given, unit), (unit, unit) if unit else ()
    units = tuple(map(_unit_of, given))
    return pair(tuple(map(in_unit, given, units)), None), units if any(units) else ()


def _unit_of(given: Any) -> str:
    return "" if getattr(given, "unit", None) is None else str(given.unit)


def disc(center: Any, radius_deg: Any, frame: str) -> tuple[float, float, float] | None:
    if center is None and radius_deg is None:
        return None
    if center is None or radius_deg is None:
        raise TargetsError("a zoomed sky map needs both center and radius_deg")
    try:
        radius = float(in_unit(radius_deg, "deg"))
    except (TypeError, ValueError, OverflowError):
        raise TargetsError(f"radius_deg is one number, not {radius_deg!r}") from None
    centre = on_sky(center, frame) if frame in FRAMES else (0, 0)  # the map refuses another frame
    return *pair(centre, "deg", "center is a longitude and a latitude, in degrees"), radius


def reductions(given: Any) -> tuple[tuple[str, str], ...]:
    """Each with its name, which is its text unless a dict gives one."""
    if not isinstance(given, Mapping):
        return tuple((text, text) for text in texts(given, "a reduction"))
    if not all(isinstance(name, str) and name.strip() for name in given):
        raise TargetsError(f"reductions are named by text, as in {{'n': 'count(*)'}}, not {list(given)!r}")
    return tuple(zip(given, texts(given.values(), "a reduction"), strict=True))


def arcseconds(radius: Any, name: str = "radius_arcsec") -> float:
    """A number, or an astropy angle."""
    try:
        number = radius.to_value("arcsec") if hasattr(radius, "to_value") else radius
    except ValueError:
        number = None
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 <= float(number) < math.inf:
        raise TargetsError(f"{name} is a finite number, 0 or more, or an angle, not {radius!r}")
    return abs(float(number))
