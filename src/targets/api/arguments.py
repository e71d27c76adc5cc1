"""Users' arguments in the forms that requests take."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from targets.errors import TargetsError


def texts(given: Any, what: str) -> tuple[str, ...]:
    found = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(text, str) for text in found):
        raise TargetsError(f"{what} is a list of names or expressions, as text, not {given!r}")
    return tuple(map(str, found))


def whole(number: Any) -> Any:
    """NumPy's integers as Python's. Anything else is left for the Target to refuse."""
    is_integer = getattr(number, "shape", None) == () and number.dtype.kind in "iu"
    return operator.index(number) if is_integer else number


def pair(given: Any, what: str = "a range is two numbers, such as (0, 360)") -> tuple[float, float]:
    try:
        first, second = map(float, () if isinstance(given, str) else given)
    except (TypeError, ValueError, OverflowError):
        raise TargetsError(f"{what}, not {given!r}") from None
    return first, second


def ends(given: Any) -> tuple[float, float] | None:
    return None if given is None else pair(given)


def disc(center: Any, radius_deg: Any) -> tuple[float, float, float] | None:
    if center is None and radius_deg is None:
        return None
    if center is None or radius_deg is None:
        raise TargetsError("a zoomed sky map needs both center and radius_deg")
    try:
        radius = float(radius_deg)
    except (TypeError, ValueError, OverflowError):
        raise TargetsError(f"radius_deg is a plain number, not {radius_deg!r}") from None
    return *pair(center, "center is a longitude and a latitude, in degrees"), radius


def reductions(given: Any) -> tuple[tuple[str, str], ...]:
    """Each with its name, which is its text unless a dict gives one."""
    if not isinstance(given, Mapping):
        return tuple((text, text) for text in texts(given, "a reduction"))
    if not all(isinstance(name, str) and name.strip() for name in given):
        raise TargetsError(f"reductions are named by text, as in {{'n': 'count(*)'}}, not {list(given)!r}")
    return tuple(zip(given, texts(given.values(), "a reduction"), strict=True))
