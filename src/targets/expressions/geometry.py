"""ADQL's geometry, reduced to calls on plain numbers: cone(x, y, ra, dec, radius), polygon(x, y, ...) and box."""

import math
from functools import lru_cache

from targets.errors import TargetsError
from targets.expressions.signatures import REGIONS
from targets.expressions.tree import Call, Expr, Literal, Name, constants
from targets.sky.regions import Cone, Polygon

SHAPES = ("POINT", "CIRCLE", "POLYGON")
_POSITION = (Name("ra", "role"), Name("dec", "role"))


def function(name: str, args: tuple[Expr, ...]) -> Expr | None:
    """The call for a geometric function; None for any other."""
    if name in ("cone", "box"):
        return Call(name, (*_POSITION, *args))
    if name.upper() in SHAPES:
        return Call(name.upper(), args)
    if name == "distance":
        return Call(name, _numbers(Call("DISTANCE", args), 4))
    if name != "contains":
        return None
    if {_frame(arg) for arg in args} - {"", _frame(args[0]) or _frame(args[1])}:
        raise TargetsError("the point and the region must be in one coordinate system; none is converted")
    match args:
        case (Call("POINT") as point, Call("CIRCLE") as circle):
            return Call("cone", _numbers(point, 2) + _numbers(circle, 3))
        case (Call("POINT") as point, Call("POLYGON") as polygon):
            return Call("polygon", _numbers(point, 2) + _numbers(polygon))
    raise TargetsError("CONTAINS takes a POINT and then a CIRCLE or a POLYGON; box(...) is a criterion by itself")


def compared_with_flag(op: str, left: Expr, right: Expr) -> Expr | None:
    """`CONTAINS(...) = 1` as the region itself, which the planner can use."""
    for region, flag in ((left, right), (right, left)):
        match op, region, flag:
            case ("=" | "!=", Call(shape), Literal(0 | 1 as value)) if shape in REGIONS:
                return region if (op == "=") == bool(value) else Call("not", (region,))
    return None


def region_of(call: Call) -> Cone | Polygon:
    return _region(call.op, *_fixed(call))


@lru_cache(maxsize=1024)
def _region(op: str, *numbers: float) -> Cone | Polygon:
    return Cone(*numbers) if op == "cone" else Polygon(numbers)


def simplify(call: Call) -> Expr:
    """Check a bound region. A box becomes comparisons, and a cone that moves with the row a distance."""
    x, y, *rest = call.args
    if call.op == "box":
        return _box(x, y, *_fixed(call))
    if call.op == "cone":
        if constants([x, y]) and not constants(rest[:2]):  # the ADQL idiom with the catalog's position as centre
            call = Call("cone", (*rest[:2], x, y, rest[2]))
        if not constants(call.args[2:]):
            return Call("<=", (Call("distance", call.args[:4]), rest[2]))
    region_of(call)
    return call


def _box(ra: Expr, dec: Expr, west: float, east: float, south: float, north: float) -> Expr:
    if not south <= north:
        raise TargetsError(f"box(ra_min, ra_max, dec_min, dec_max) has dec_min {south} above dec_max {north}")
    if not (east - west >= 360 or math.isfinite(east - west)):
        raise TargetsError(f"a box cannot run from RA {west} to {east}; give finite numbers, in degrees")
    west, east = (0.0, 360.0) if east - west >= 360 else (west % 360, east % 360)  # a source at 360 is stored at 0
    sides = (Call(">=", (ra, Literal(west))), Call("<=", (ra, Literal(east))))
    band = (Call(">=", (dec, Literal(south))), Call("<=", (dec, Literal(north))))
    return Call("and", (*band, *sides) if west <= east else (*band, Call("or", sides)))


def _fixed(call: Call) -> list[float]:
    numbers = constants(call.args[2:])
    if numbers is None or None in numbers:
        raise TargetsError(f"a {call.op} is given by fixed numbers, in degrees")
    return [float(number) for number in numbers]


def _frame(shape: Expr) -> str:
    match shape.args[:1]:
        case (Literal(str() as frame),):
            return frame.upper().partition(" ")[0].replace("J2000", "ICRS")
    return ""


def _numbers(shape: Call, count: int | None = None) -> tuple[Expr, ...]:
    """A shape's arguments without the coordinate system, and with its points spelled out."""
    numbers: list[Expr] = []
    for place, arg in enumerate(shape.args):
        if isinstance(arg, Call) and arg.op == "POINT" and shape.op != "POINT":
            numbers += _numbers(arg, 2)
        elif not (place == 0 and isinstance(arg, Literal) and isinstance(arg.value, str | None)):
            numbers.append(arg)
    if count not in (None, len(numbers)):
        raise TargetsError(f"{shape.op} takes {count} numbers, not {len(numbers)}")
    return tuple(numbers)
