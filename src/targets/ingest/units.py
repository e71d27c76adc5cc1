"""Units as files spell them, and the factor to a role's unit."""

import re

from targets.columns import Attribute
from targets.errors import TargetsError

HMS, DMS = "h:m:s", "d:m:s"
_SPELLINGS = {
    "": r"-|---|none",
    "deg": r"(decimal)?degrees?|°",
    "rad": r"radians?",
    "h": r"(decimal)?(hrs?|hours?)|hourangle",
    "mas/yr": r"mas\.?yr(\*\*)?-1|mas/year",
    HMS: r"h+[:_]?m+(\.m+|[:_]?s+(\.s+)?)?",
    DMS: r"[±+s]?d+(:m+(\.m+)?|[:_]?m+[:_]?s+(\.s+)?)",
}


def plain_unit(unit: str | None) -> str:
    """In lower case, and without VizieR's quotes or the words that early Gaia files put around it: Angle[deg]."""
    plain = re.sub(r"^[a-z]+\[(.*)\]$", r"\1", (unit or "").replace(" ", "").lower().strip("'\""))
    return next((usual for usual, pattern in _SPELLINGS.items() if re.fullmatch(pattern, plain)), plain)


def factor(unit: str | None, wanted: str) -> float | None:
    """None if it does not convert. A column without a unit is in the wanted one."""
    plain = plain_unit(unit)
    if plain in ("", wanted.replace(" ", "")):
        return 1
    from astropy import units

    for spelling, dialect in ((unit, "generic"), (unit, "cds"), (plain, "generic")):
        parsed = units.Unit(spelling, format=dialect, parse_strict="silent")
        if parsed.is_equivalent(wanted):
            return float(parsed.to(wanted))
    return None


def refusal(attribute: Attribute, role: str, cause: str) -> TargetsError:
    return TargetsError(f"{attribute.name!r} cannot have the role {role}: {cause}")


def role_factor(attribute: Attribute, role: str, wanted: str) -> float:
    """For a column of one number a row."""
    if attribute.type.width is not None or not (attribute.type.is_float or attribute.type.is_integer):
        raise refusal(attribute, role, f"it holds {attribute.type}, and not one number a row")
    known = {("ra", "h"): 15, ("redshift", "redshift"): 1}.get((role, plain_unit(attribute.unit)))
    if (found := known or factor(attribute.unit, wanted)) is None:
        cause = f"its unit {attribute.unit!r} does not convert to {wanted or 'a number'}; see units="
        raise refusal(attribute, role, cause)
    return found
