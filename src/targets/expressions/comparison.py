"""Comparisons that are exact between any two numeric types. A comparison with a null does not hold."""

import math
import operator
from functools import cache, lru_cache, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from targets.columns import TEXT, Array, Column, Type, kernels_pay
from targets.columns.literals import text_array, text_scalar

if TYPE_CHECKING:
    from targets.columns.lookup import Lookup

OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NUMPY = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARROW = {"=": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_SHORT_LIST = 12
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # all below rounds to a finite float32, as the printed maximum does


def holds(flags: Column, want: bool = True) -> Array:
    """Where a boolean column is `want`, and not null."""
    if flags.type.is_open:
        return np.zeros(len(flags), bool)
    matches: Array = flags.values if want else ~flags.values
    return matches if flags.valid is None else matches & flags.valid


def compare(op: str, left: Column, right: Column) -> Array:
    if left.type.is_open or right.type.is_open:
        return np.zeros(len(left), bool)
    if left.type.is_text:
        return holds(Column.from_arrow(pc.call_function(_ARROW[op], [left.values, right.values])))
    if left.type.is_float and right.type.is_integer:
        return compare(MIRRORED[op], right, left)
    result: Array = _NUMPY[op](left.values, right.values)
    if left.type.dtype in ("int64", "uint64") and right.type.is_float:
        # NumPy rounded the integers: settle the ties exactly
        ties = np.flatnonzero((left.values == right.values) & (np.abs(right.values) >= 2.0**53))
        result[ties] = _NUMPY[op](left.values[ties].astype(object), right.values[ties].astype(object))
    return _known_only(result, op, left, right)


def compare_with_literal(op: str, column: Column, literal: Any) -> Array:
    if column.type.is_open or literal is None:
        return np.zeros(len(column), bool)
    if column.type.is_text:
        if op in ("=", "!=") and (found := _matching(column, [literal])) is not None:
            return holds(found, op == "=")
        if kernels_pay(4 * len(column)):
            from targets.columns.lookup import compared

            return compare_with_literal(op, compared(column, literal), 0)
        flags = pc.call_function(_ARROW[op], [column.values, text_scalar(literal)])
        return holds(Column.from_arrow(flags))
    exact_op, near = in_type(op, literal, column.type.dtype)
    if exact_op is None:
        return _known_only(np.full(len(column), op == "!="), op, column)
    return _known_only(_NUMPY[exact_op](column.values, near), op, column)


def interval(op: str, literal: Any, type_: Type) -> tuple[Any, Any] | None:
    """The lowest and highest values of a numeric type that pass, where the comparison comes to that."""
    if op not in MIRRORED or op == "!=" or literal is None or not (type_.is_float or type_.is_integer):
        return None
    exact_op, near = in_type(op, literal, type_.dtype)
    scalar = np.dtype(type_.dtype).type
    least, most = (-math.inf, math.inf) if type_.is_float else (np.iinfo(scalar).min, np.iinfo(scalar).max)
    if exact_op is None or (exact_op, near) in (("<", least), (">", most)):
        return scalar(1), scalar(0)
    if exact_op in ("<", ">"):
        toward = least if exact_op == "<" else most
        with np.errstate(over="ignore"):
            near = np.nextafter(scalar(near), scalar(toward)) if type_.is_float else near + (1 if toward > near else -1)
    return scalar(least if exact_op[0] == "<" else near), scalar(most if exact_op[0] == ">" else near)


@lru_cache(maxsize=16)
def members(literals: tuple[Any, ...], dtype: str) -> Array:
    """Those of an IN list that a column of this type can equal, sorted."""
    pairs = (in_type("=", each, dtype) for each in literals if each is not None)
    return np.unique(np.array([near for op, near in pairs if op], dtype))


def is_member(column: Column, literals: tuple[Any, ...], want: bool) -> Array:
    if column.type.is_open or (not want and None in literals):
        return np.zeros(len(column), bool)
    if column.type.is_text:
        found = _among(column, _listed(literals, "text"))
    elif len(options := members(literals, column.type.dtype)) <= _SHORT_LIST:
        found = reduce(operator.ior, (column.values == each for each in options), np.zeros(column.values.shape, bool))
    else:
        found = _among(Column.of(column.values.reshape(-1)), _listed(literals, column.type.dtype)).reshape(
            column.values.shape
        )
    return _known_only(found if want else ~found, "!=", column)


def _among(column: Column, options: Column) -> Array:
    if kernels_pay(8 * len(column)):
        found: Array = _lookup(options).find(column) >= 0
        return found
    if column.type.is_float:  # this turns -0.0 into 0.0, which Arrow would tell apart
        column, options = (Column.of(each.values + 0.0) for each in (column, options))
    return holds(Column.from_arrow(pc.is_in(column.to_arrow(), options.to_arrow())))


@lru_cache(maxsize=16)
def _lookup(options: Column) -> "Lookup":
    from targets.columns.lookup import Lookup

    return Lookup(options)


@lru_cache(maxsize=16)
def _listed(literals: tuple[Any, ...], dtype: str) -> Column:
    return Column(TEXT, text_array(set(literals) - {None})) if dtype == "text" else Column.of(members(literals, dtype))


def is_like(column: Column, pattern: str, ignore_case: bool) -> Column:
    if not (ignore_case or "_" in pattern) and (found := _matching(column, pattern.split("%"))) is not None:
        return found
    if "\\" not in pattern:
        return Column.from_arrow(pc.match_like(column.values, pattern, ignore_case=ignore_case))
    # ADQL has no escape character, and Arrow's short cuts misread a doubled one
    regex = "".join({"%": ".*", "_": "."}.get(each) or f"\\x{{{ord(each):x}}}" for each in pattern)
    return Column.from_arrow(pc.match_substring_regex(column.values, f"(?s)^{regex}$", ignore_case=ignore_case))


def _matching(column: Column, parts: list[str]) -> Column | None:
    """None where Arrow is to do it."""
    if len(parts) > 3 or not kernels_pay(4 * len(column)):
        return None
    from targets.columns.lookup import matches

    return matches(column, parts)


def in_type(op: str, literal: float, dtype: str) -> tuple[str | None, Any]:
    """The same comparison with a value of the column's type. The operator is None where no value equals the literal."""
    near = _nearest(literal, dtype)
    if near == literal or (dtype == "float32" and abs(literal) < _FLOAT32_OVERFLOW):
        return op, near
    if op in ("=", "!="):
        return None, near
    return ("<=" if near < literal else "<") if op[0] == "<" else (">" if near < literal else ">="), near


def _nearest(literal: float, dtype: str) -> Any:
    """The literal's neighbour among the values of a type, as a Python number."""
    if dtype == "float32":
        return float(np.float32(literal if math.isinf(literal) else min(max(literal, -_FLOAT32_MAX), _FLOAT32_MAX)))
    if dtype == "float64":
        return float(literal)
    low, high = _limits(dtype)
    return math.floor(min(max(literal, low), high))


@cache
def _limits(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _known_only(result: Array, op: str, *operands: Column) -> Array:
    for operand in operands:
        # NaN already fails every comparison but this one
        known = operand.known() if op == "!=" else operand.valid
        if known is not None:
            result = result & known
    return result
