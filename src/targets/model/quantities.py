"""Numbers that may come with astropy's units."""

from typing import Any

from targets.errors import TargetsError


def in_unit(given: Any, unit: str | None) -> Any:
    """Plain numbers are taken to be in that unit already. Lists and tuples may mix both."""
    if isinstance(given, list | tuple):
        return tuple(in_unit(each, unit) for each in given)
    if getattr(given, "unit", None) is None:
        return given
    from astropy.units import Quantity

    try:
        return Quantity(given, dtype=float).to_value(unit or "")
    except (TypeError, ValueError):
        cure = f"give it in {unit}, or as plain numbers" if unit else "the axis has no unit, so give plain numbers"
        raise TargetsError(f"cannot convert a value in {given.unit}; {cure}") from None


def on_sky(given: Any, frame: str) -> Any:
    """A SkyCoord as its longitude and latitude in this frame, and anything else as it is."""
    if not hasattr(given, "transform_to"):
        return given
    from astropy.coordinates import SkyCoord

    place = SkyCoord(given).transform_to(frame).spherical
    return place.lon, place.lat
