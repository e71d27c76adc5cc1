"""Whether the sources that pass some criteria must pass others, judged from their form. "No" means "not known"."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from targets.columns import Type
from targets.expressions import geometry, membership
from targets.expressions.comparison import MIRRORED, OPPOSITE, interval
from targets.expressions.crossing import inside
from targets.expressions.signatures import COMPARISONS
from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.sky.regions import Cone, Polygon, separation

_MOST_STEPS, _MOST_OPTIONS = 2000, 200
_MARGIN = 1e-9  # degrees; more than rounding
# A calculator's type shows only when it runs, and decides how a literal is rounded
_POSSIBLE_TYPES = [Type(dtype) for dtype in ("float32", "float64", "int64", "uint64")]


class _TooLongError(Exception):
    pass


def implies(given: Sequence[Expr], wanted: Sequence[Expr]) -> bool:
    """A source fails a criterion if that is false or null."""
    return all(each in given or excludes(given, [failing(each)]) for each in wanted)


def excludes(first: Sequence[Expr], second: Sequence[Expr]) -> bool:
    """Whether no source can pass both."""
    with suppress(_TooLongError, RecursionError):
        return _Refutation().holds([], [_normal(each, True, True) for each in (*first, *second)])
    return False


def failing(criterion: Expr) -> Expr:
    """Passes the sources that the criterion does not."""
    return Call("not", (Call("coalesce", (criterion, Literal(False))),))


def _normal(expr: Expr, value: bool, has_it: bool) -> Expr:
    """That the expression has this truth value, or has not: as AND and OR of atoms, and of `fails(atom)`."""
    atom: Expr
    match expr:
        case Literal(constant):
            return Literal((constant is value) == has_it)
        case Call("not", (inner,)):
            return _normal(inner, not value, has_it)
        case Call("coalesce", (inner, Literal(False))):
            return _normal(inner, True, value == has_it)
        case Call("and" | "or" as op, parts):
            needs_all = ((op == "and") == value) == has_it
            return Call("and" if needs_all else "or", tuple(_normal(part, value, has_it) for part in parts))
        case Call("in", (subject, *options)) if len(options) <= _MOST_OPTIONS:
            return _normal(Call("or", tuple(Call("=", (subject, each)) for each in options)), value, has_it)
        case Call(op, (Literal() as literal, subject)) if op in COMPARISONS and not isinstance(subject, Literal):
            return _normal(Call(MIRRORED[op], (subject, literal)), value, has_it)
        case Call(op, args) if op in COMPARISONS and (op == "!=" or not value):
            equal = Call("=" if op in ("=", "!=") else OPPOSITE[op], args)
            is_denied = op in ("=", "!=") and (op == "!=") == value
            atom = Call("not", (equal,)) if is_denied else equal
        case Call("is null"):
            atom, has_it = expr, has_it == value
        case _:
            atom = expr if value else Call("not", (expr,))
    return atom if has_it else Call("fails", (atom,))


class _Refutation:
    """Tries every way in which the criteria could be passed, and looks for a contradiction in each."""

    def __init__(self) -> None:
        self._steps = 0

    def holds(self, facts: list[Expr], pending: list[Expr]) -> bool:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _TooLongError
        facts, choices = [*facts], list[Expr]()
        for each in (queue := [*pending]):
            if isinstance(each, Call) and each.op == "and":
                queue += each.args
            else:
                (choices if isinstance(each, Call) and each.op == "or" else facts).append(each)
        if _Facts(facts).contradict():
            return True
        if not choices:
            return False
        first, *rest = sorted(choices, key=lambda choice: len(choice.args))
        return all(self.holds(facts, [option, *rest]) for option in first.args)


class _Facts:
    """Atoms that are all true of one source."""

    def __init__(self, facts: list[Expr]) -> None:
        self._true = [each for each in facts if getattr(each, "op", "") != "fails"]
        self._failed = [each.args[0] for each in facts if getattr(each, "op", "") == "fails"]
        self._denied = [each.args[0] for each in self._true if getattr(each, "op", "") == "not"]
        self._tests: dict[Expr, list[tuple[str, Any]]] = {}  # of each subject, against literals
        self._regions: list[tuple[tuple[Expr, ...], Cone | Polygon]] = []
        self._known: set[Expr] = set()  # not null
        for each in (*self._true, *self._denied):
            if isinstance(each, Call) and each.op in (*COMPARISONS, "cone", "polygon", "like", "ilike"):
                self._known.update(each.args[:2])
        for each in self._true:
            if test := _test(each):
                self._tests.setdefault(each.args[0], []).append(test)
            elif isinstance(each, Call) and each.op in ("cone", "polygon"):
                self._regions.append((each.args[:2], region := geometry.region_of(each)))
                for subject, bounds in zip(each.args, _bounds(region, each.args[0]), strict=False):
                    self._tests.setdefault(subject, []).extend(bounds)
        self._known.update(each.args[0] for each in self._failed if getattr(each, "op", "") == "is null")

    def contradict(self) -> bool:
        return (
            any(map(self._is_impossible, self._true))
            or any(map(self._must_hold, self._denied))
            or any(map(self._must_hold, self._failed))
        )

    def _is_impossible(self, atom: Expr) -> bool:
        match atom:
            case Literal(value):
                return value is not True
            case Call("is null", (subject,)):
                return subject in self._known
            case Call(op, (_, Literal(None))) if op in COMPARISONS:
                return True
            case Call("cone" | "polygon", (x, y, *_)):
                own = geometry.region_of(atom)
                others = (region for position, region in self._regions if position == (x, y))
                return any(_are_apart(_cover(own), _cover(other)) for other in others) or any(
                    map(self._is_empty, (x, y))
                )
        return bool(_test(atom)) and self._is_empty(atom.args[0])

    def _must_hold(self, atom: Expr) -> bool:
        if atom in self._true:
            return True
        if test := _test(atom):
            subject, opposite = atom.args[0], ["<", ">"] if test[0] == "=" else [OPPOSITE[test[0]]]
            return subject in self._known and all(self._is_empty(subject, (op, test[1])) for op in opposite)
        match atom:
            case Call("not", (inner,)) if _test(inner):
                return inner.args[0] in self._known and self._is_empty(inner.args[0], ("=", inner.options[0]))  # type: ignore[attr-defined]
            case Call("not", (Call("cone" | "polygon", (x, y, *_)) as region,)):
                is_placed = any(position == (x, y) for position, _ in self._regions)
                return is_placed and _Facts([*self._true, region])._is_impossible(region)
            case Call("cone", (x, y, *_)):
                cone = geometry.region_of(atom)
                assert isinstance(cone, Cone)
                regions = (region for position, region in self._regions if position == (x, y))
                return any(_lies_in(region, cone) for region in regions) or self._box_lies_in(x, y, cone)
            case Call("sampled" | "in_moc" | "picked"):
                return any(_is_subset(each, atom) for each in self._true if getattr(each, "op", "") == atom.op)
        return False

    def _is_empty(self, subject: Expr, *more: tuple[str, Any]) -> bool:
        """Whether no value passes the subject's tests. Those that it is known to fail count too, if it has a value."""
        tests = [*self._tests.get(subject, ()), *more]
        for failed in self._failed if subject in self._known else ():
            if (test := _test(failed)) and failed.args[0] == subject and test[0] != "=":
                tests.append((OPPOSITE[test[0]], test[1]))
        if any(isinstance(value, str) for _, value in tests):
            equal = [value for op, value in tests if op == "=" and isinstance(value, str)]
            return bool(equal) and not all(_TEXT[op](equal[0], value) for op, value in tests if isinstance(value, str))
        return bool(tests) and all(low > high for low, high in _intervals(subject, tests))

    def _box_lies_in(self, x: Expr, y: Expr, cone: Cone) -> bool:
        if not (x.type.is_float and y.type.is_float and x in self._tests and y in self._tests):
            return False
        ((west, east),), ((south, north),) = (_intervals(each, self._tests[each]) for each in (x, y))
        if not (0 <= east - west < 180 and -90 <= south <= north <= 90):
            return False
        # With both sides within a quarter turn of the centre, the farthest point is a corner
        is_facing = all(math.cos(math.radians(side - cone.ra)) > 0 for side in (west, east))
        return is_facing and _holds_points(cone, [west, west, east, east], [south, north, south, north], _MARGIN)


_TEXT = {"=": str.__eq__, "<": str.__lt__, "<=": str.__le__, ">": str.__gt__, ">=": str.__ge__}


def _test(atom: Expr) -> tuple[str, Any] | None:
    match atom:
        case Call(op, (_, Literal(int() | float() | str() as value))) if op in COMPARISONS and value == value:
            return op, value
    return None


def _intervals(subject: Expr, tests: list[tuple[str, Any]]) -> Iterator[tuple[Any, Any]]:
    """The least and greatest value that pass, in each type that the subject may have."""
    for type_ in _POSSIBLE_TYPES if subject.type.is_open else [subject.type]:
        type_ = Type("int8") if type_.dtype == "bool" else type_
        ends = [each for op, value in tests if (each := interval(op, value, type_))]
        yield (
            max((low.item() for low, _ in ends), default=-math.inf),
            min((high.item() for _, high in ends), default=math.inf),
        )


def _bounds(region: Cone | Polygon, longitude: Expr) -> tuple[list[tuple[str, Any]], list[tuple[str, Any]]]:
    """Tests that its positions pass. Only the role is known to lie between 0 and 360."""
    south, north, west, east = _cover(region).box
    is_role = (
        isinstance(source := inside(longitude), Ref)
        and source.name == "ra"
        and "ra" in getattr(source.owner, "roles", ())
    )
    if not is_role:
        return [], []
    sides = [(">=", float(west)), ("<=", float(east))] if west is not None and west <= east else []
    return sides, [(">=", float(south)), ("<=", float(north))]


def _cover(region: Cone | Polygon) -> Cone:
    return region if isinstance(region, Cone) else region.cover


def _distance(first: Cone, second: Cone) -> float:
    return float(separation(*np.array([[first.ra], [first.dec], [second.ra], [second.dec]]))[0])


def _are_apart(first: Cone, second: Cone) -> bool:
    return _distance(first, second) > first.radius + second.radius + _MARGIN


def _lies_in(region: Cone | Polygon, cone: Cone) -> bool:
    if isinstance(region, Polygon):  # a cone within a hemisphere is convex
        return cone.radius < 90 and _holds_points(cone, region.vertices[::2], region.vertices[1::2], _MARGIN)
    if (region.ra, region.dec) == (cone.ra, cone.dec):
        return region.radius <= cone.radius
    return cone.radius >= 180 or _holds_points(cone, [region.ra], [region.dec], region.radius + _MARGIN)


def _holds_points(cone: Cone, ra: Sequence[float], dec: Sequence[float], margin: float) -> bool:
    distances = separation(np.array(ra), np.array(dec), np.array([cone.ra]), np.array([cone.dec]))
    return bool((distances + margin <= cone.radius).all())


def _is_subset(inner: Any, outer: Any) -> bool:
    """Of two memberships of one kind."""
    if inner.args[0] != outer.args[0]:
        return False
    if inner.op == "sampled":
        return bool(inner.options[1:] == outer.options[1:] and inner.options[0] <= outer.options[0])
    if inner.op == "picked":
        picks = membership.picks(inner)
        return all(np.isin(positions, dict(membership.picks(outer)).get(rows, [])).all() for rows, positions in picks)
    edges = membership.coverage_of(inner).edges
    return inner.args[1] == outer.args[1] and bool(
        membership.coverage_of(outer).meets(edges[::2], edges[1::2] - 1)[1].all()
    )
