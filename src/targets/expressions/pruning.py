"""Which blocks may hold a row that passes a criterion, judged from their statistics alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from targets.columns import Array, Column
from targets.expressions import geometry
from targets.expressions.comparison import MIRRORED, OPPOSITE, compare_with_literal, members
from targets.expressions.signatures import COMPARISONS, PREDICATES
from targets.expressions.tree import Call, Expr, Literal, Ref, constants
from targets.memo import cached_property
from targets.sky.regions import Cone, Polygon


@dataclass(frozen=True)
class Statistics:
    """Of one column, block by block."""

    has_nulls: Array
    has_values: Array
    bounds: tuple[Column, Column] | None  # minimum and maximum; None for text and vectors

    @cached_property
    def beyond_a_turn(self) -> Array:
        """Where a longitude that is not a role leaves 0 to 360."""
        assert self.bounds
        beyond: Array = (self.bounds[0].values < 0) | (self.bounds[1].values > 360)
        return beyond


def possible_blocks(criterion: Expr, statistics: Callable[[Ref], Statistics | None], count: int) -> Array:
    """Never leaves out a block that holds a passing row."""
    unknown = np.ones(count, bool)
    judged: dict[tuple[bool, Expr], Array] = {}

    def of(expr: Expr) -> Statistics | None:
        return statistics(expr) if isinstance(expr, Ref) else None

    def touching(region: Cone | Polygon, x: Expr, y: Expr) -> Array:
        ra, dec = of(x), of(y)
        if not (ra and ra.bounds and dec and dec.bounds):
            return unknown
        return region.may_touch(*(bound.values for bound in (*ra.bounds, *dec.bounds))) | ra.beyond_a_turn

    def may_be(want: bool, expr: Expr) -> Array:
        if (want, expr) not in judged:
            judged[want, expr] = judge(want, expr)
        return judged[want, expr]

    def judge(want: bool, expr: Expr) -> Array:
        match expr:
            case Literal(value):
                return np.full(count, value is want)
            case Ref():
                return may_be(True, Call("=", (expr, Literal(want))))
            case Call("not", (inner,)):
                return may_be(not want, inner)
            case Call("and" | "or" as op, parts):
                combine = np.logical_and if (op == "and") == want else np.logical_or
                return reduce(combine, (may_be(want, part) for part in parts))
            case Call("cone" | "polygon", (x, y, *_)) if want:
                return touching(geometry.region_of(expr), x, y)
            case Call("<" | "<=", (Call("distance", (a, b, c, d)), Literal(float() | int() as radius))) if want:
                for position, centre in (((a, b), constants([c, d])), ((c, d), constants([a, b]))):
                    if centre and None not in centre and abs(centre[1]) <= 90 and np.isfinite(centre[0]):
                        return touching(Cone(centre[0], centre[1], max(radius, 0)), *position)
            case Call(op, (Literal() as literal, Ref() as ref)) if op in COMPARISONS:
                return may_be(want, Call(MIRRORED[op], (ref, literal)))
            case Call(op, (Ref() as ref, *_)) if op in PREDICATES:  # CASE and COALESCE can make a null true
                if (known := of(ref)) and (literals := expr.options) is not None:
                    return _test(op, want, known, literals)
        return unknown

    return may_be(True, criterion)


def _test(op: str, want: bool, column: Statistics, literals: tuple[object, ...]) -> Array:
    if op == "is null":
        return column.has_nulls if want else column.has_values
    if column.bounds is None:
        return column.has_values
    low, high = column.bounds
    found: Array = column.has_values
    if op == "in" and want:
        options = members(literals, low.type.dtype)
        found = np.searchsorted(options, low.values, "left") < np.searchsorted(options, high.values, "right")
    elif op in COMPARISONS:
        op, (literal,) = op if want else OPPOSITE[op], literals
        if op == "=":
            found = compare_with_literal("<=", low, literal) & compare_with_literal(">=", high, literal)
        elif op == "!=":
            found = compare_with_literal(op, low, literal) | compare_with_literal(op, high, literal)
        else:
            found = compare_with_literal(op, low if op[0] == "<" else high, literal)
    return found & column.has_values
