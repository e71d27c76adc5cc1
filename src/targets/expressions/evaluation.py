"""Evaluating an expression on some rows, reading each attribute only for the rows that still depend on it."""

from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns import FLOAT, TEXT, Array, Column, Rows, assemble, kernels_pay
from targets.columns.literals import text_scalar
from targets.expressions import comparison, functions, geometry, membership
from targets.expressions.signatures import COMPARISONS, CROSSINGS, MEMBERSHIPS, PREDICATES
from targets.expressions.tree import Call, Expr, Literal
from targets.sky.regions import Cone, Polygon

_REMEMBERED = 12  # results; enough for shared subexpressions, and bounded for a sum of a hundred columns
_FEW = 16  # with under one row in this many undecided, picking them out is cheaper than testing all


class Evaluator:
    def __init__(self, read: Callable[[Any, Rows], Column]) -> None:
        """`read` gets the attributes, and the calls that cross into another catalog."""
        self._read = read
        self._recent: OrderedDict[tuple[Expr, Rows], Column] = OrderedDict()

    def values(self, expr: Expr, rows: Rows) -> Column:
        if isinstance(expr, Literal):
            return _repeat(expr, len(rows))
        if (column := self._recent.pop((expr, rows), None)) is None:
            is_read = not isinstance(expr, Call) or expr.op in CROSSINGS
            column = self._read(expr, rows) if is_read else self._call(expr, rows)
        self._recent[expr, rows] = column
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        return column

    def where(self, expr: Expr, rows: Rows, want: bool = True) -> Array:
        """Which rows make a condition `want`. Those that make it null are in neither answer."""
        match expr:
            case Call("coalesce", (Call(op) as inner, Literal(False))) if op in PREDICATES:
                return self.where(inner, rows) if want else ~self.where(inner, rows)
        if not (isinstance(expr, Call) and expr.op in PREDICATES):
            flags = self.values(expr, rows)
            Call("not", (expr,)).type_for([flags.type])
            return comparison.holds(flags, want)
        if expr.op == "not":
            return self.where(expr.args[0], rows, not want)
        if expr.op in ("and", "or"):
            return self._combine(expr.args, rows, want, every=(expr.op == "and") == want)
        if expr.op in COMPARISONS:
            return self._compare(expr, rows, want)
        if expr.op in ("cone", "polygon"):
            return self._in_region(expr, rows, want)
        if expr.op in MEMBERSHIPS:
            return membership.where(expr, rows, want, self.values)
        (subject,), literals = self._operands(expr, 1, rows), expr.options or ()
        if expr.op == "in":
            return comparison.is_member(subject, literals, want)
        if expr.op == "is null":
            return subject.null_rows() if want else ~subject.null_rows()
        if subject.type.is_open or literals[0] is None:
            return np.zeros(len(rows), bool)
        return comparison.holds(comparison.is_like(subject, literals[0], expr.op == "ilike"), want)

    def _call(self, call: Expr, rows: Rows) -> Column:
        assert isinstance(call, Call)
        if call.op in PREDICATES:
            for arg in call.args[:2] if call.op not in ("and", "or", "not") else ():
                if isinstance(arg, Call) and arg.op in PREDICATES:
                    self.values(arg, rows)  # remembered; from here, nesting takes a third of the stack
            true = self.where(call, rows)
            return Column.of(true, true | self.where(call, rows, False))
        if call.op in ("case", "coalesce"):
            return self._choose(call, rows)
        if kernels_pay(len(rows) // 8):
            from targets.expressions.formulas import formula_of

            if formula := formula_of(call):
                return formula.values(lambda expr: self.values(expr, rows), len(rows))
        return functions.apply(call, [self.values(arg, rows) for arg in call.args])

    def _operands(self, call: Call, count: int, rows: Rows) -> list[Column]:
        """The first arguments' values, with the type check that had to wait for a calculator."""
        columns = [self.values(call.args[0], rows)]
        if count == 2:
            columns.append(self.values(call.args[1], rows))
        if call.costly:
            call.type_for([column.type for column in columns] + [arg.type for arg in call.args[count:]])
        return columns

    def _compare(self, call: Call, rows: Rows, want: bool) -> Array:
        left, right = call.args
        if isinstance(left, Literal) and not isinstance(right, Literal):
            return self._compare(Call(comparison.MIRRORED[call.op], (right, left)), rows, want)
        op = call.op if want else comparison.OPPOSITE[call.op]
        if isinstance(right, Literal):
            return comparison.compare_with_literal(op, self._operands(call, 1, rows)[0], right.value)
        return comparison.compare(op, *self._operands(call, 2, rows))

    def _in_region(self, call: Call, rows: Rows, want: bool) -> Array:
        region, (ra, dec) = geometry.region_of(call), self._operands(call, 2, rows)
        if not kernels_pay(8 * len(rows)):
            return _placed_within(region, ra, dec, want)
        from targets.expressions.region_kernels import UNDECIDED, verdicts

        found = verdicts(region, ra, dec)
        flags: Array = found == int(want)
        if found.max(initial=0) == UNDECIDED:
            near = np.flatnonzero(found == UNDECIDED)
            flags[near] = _placed_within(region, ra.take(near), dec.take(near), want)
        return flags

    def _combine(self, parts: tuple[Expr, ...], rows: Rows, want: bool, every: bool) -> Array:
        """Where every part, or any part, is `want`. Calculators come last, and see only undecided rows."""
        first, *rest = sorted(parts, key=lambda part: part.costly)
        result = self.where(first, rows, want)
        for part in rest:
            undecided = result if every else ~result
            if is_plain_test(part) and np.count_nonzero(undecided) * _FEW > len(rows):
                found = self.where(part, rows, want)
                result = result & found if every else result | found
            elif len(places := np.flatnonzero(undecided)):
                result = result.copy()
                result[places] = self.where(part, rows.take(places), want)
        return result

    def _choose(self, call: Call, rows: Rows) -> Column:
        """CASE and COALESCE: a branch is evaluated only for the rows that take it."""
        places, parts = np.arange(len(rows)), []
        if call.op == "case":
            for condition, branch in zip(call.args[:-1:2], call.args[1::2], strict=True):
                taken = self.where(condition, rows.take(places))
                parts.append((places[taken], self.values(branch, rows.take(places[taken]))))
                places = places[~taken]
        else:
            for option in call.args[:-1]:
                column = self.values(option, rows.take(places))
                null = column.null_rows()
                parts.append((places[~null], column.take(np.flatnonzero(~null))))
                places = places[null]
        parts.append((places, self.values(call.args[-1], rows.take(places))))
        Call("coalesce", call.args).type_for([column.type for _, column in parts])
        return assemble(len(rows), parts)


@lru_cache(maxsize=256)
def is_plain_test(expr: Expr) -> bool:
    """Whether it only compares stored numbers: quick, and unable to fail."""
    if isinstance(expr, Call):
        return expr.op in (*COMPARISONS, "and", "or", "not", "is null") and all(map(is_plain_test, expr.args))
    return not expr.costly and expr.type != TEXT


def _placed_within(region: Cone | Polygon, x: Column, y: Column, want: bool) -> Array:
    ra, dec = (each.values if each.type.is_float else each.cast(FLOAT).values for each in (x, y))
    with np.errstate(invalid="ignore"):
        inside = region.contains(ra, dec)
    placed: Array = np.isfinite(ra) & np.isfinite(dec)
    return placed & (inside if want else ~inside)


def _repeat(literal: Literal, count: int) -> Column:
    type_ = literal.type
    if literal.value is None:
        return Column.nulls(count)
    if type_.is_text:
        return Column(TEXT, pa.repeat(text_scalar(str(literal.value)), count))
    value = np.array(literal.value, type_.dtype)
    return Column(type_, np.broadcast_to(value, (count, *value.shape)))
