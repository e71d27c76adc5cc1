"""Longitudes on an axis whose range crosses 0."""

from targets.expressions.crossing import inside
from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.model.calculations import expand
from targets.model.catalogs import Ingested
from targets.model.graph import describe

TURN = 360.0
UCDS = ("pos.eq.ra", "pos.galactic.lon", "pos.gal.lon", "pos.ecliptic.lon")


def ucd_of(expr: Expr) -> str:
    return (describe("", expr).ucd or "").lower().replace("_", ".")


def is_longitude(expr: Expr) -> bool:
    """In degrees: the ra role, its column, or an attribute whose UCD says so."""
    for each in map(inside, (expr, expand(expr))):
        if isinstance(each, Ref):
            unit = (describe("", each).unit or "").lower()
            is_ra = isinstance(each.owner, Ingested) and each.owner.roles.get("ra") == each.name
            if (is_ra or ucd_of(each).startswith(UCDS)) and (unit.startswith("deg") or (is_ra and not unit)):
                return True
    return False


def wrapped(longitude: Expr, low: float) -> Expr:
    """Moved by whole turns into the one that starts at `low`. A stand-in such as -9999 becomes null."""
    start, turn = Literal(low), Literal(TURN)
    turns = Call("ceiling", (Call("/", (Call("-", (start, longitude)), turn)),))
    moved = Call("greatest", (Call("+", (longitude, Call("*", (turn, turns)))), start))  # lest rounding lose one
    return Call("case", (Call("<=", (Call("abs", (longitude,)), turn)), moved, Literal(None)))
