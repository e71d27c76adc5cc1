"""Comparisons that are exact between any two numeric types. A comparison with a null does not hold."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Array, Column

OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NUMPY = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARROW = {"=": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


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
        flags = pc.call_function(_ARROW[op], [column.values, pa.scalar(literal, pa.large_string())])
        return holds(Column.from_arrow(flags))
    near = _nearest(literal, column.type.dtype)
    if near != literal and not (column.type.dtype == "float32" and abs(literal) <= _FLOAT32_MAX):
        # No value of the column's type lies between the two
        if op in ("=", "!="):
            return _known_only(np.full(len(column), op == "!="), op, column)
        op = ("<=" if near < literal else "<") if op[0] == "<" else (">" if near < literal else ">=")
    return _known_only(_NUMPY[op](column.values, near), op, column)


def members(literals: Sequence[Any], dtype: str) -> Array:
    """Those of an IN list that a column of this type can equal, sorted."""
    pairs = ((_nearest(each, dtype), each) for each in literals if each is not None)
    kept = [near for near, each in pairs if near == each or (dtype == "float32" and abs(each) <= _FLOAT32_MAX)]
    return np.unique(np.array(kept, dtype))


def is_member(column: Column, literals: Sequence[Any], want: bool) -> Array:
    if column.type.is_open or (not want and None in literals):
        return np.zeros(len(column), bool)
    if column.type.is_text:
        found = holds(Column.from_arrow(pc.is_in(column.values, pa.array(literals, pa.large_string()))))
    else:
        found = np.isin(column.values, members(literals, column.type.dtype))
    return _known_only(found if want else ~found, "!=", column)


def _nearest(literal: float, dtype: str) -> Any:
    """The literal's neighbour among the values of a type, as a Python number."""
    if dtype == "float32":
        return float(np.float32(literal if math.isinf(literal) else min(max(literal, -_FLOAT32_MAX), _FLOAT32_MAX)))
    if dtype == "float64":
        return float(literal)
    low, high = (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return math.floor(min(max(literal, low), high))


def _known_only(result: Array, op: str, *operands: Column) -> Array:
    for operand in operands:
        # NaN already fails every comparison but this one
        known = operand.known() if op == "!=" else operand.valid
        if known is not None:
            result = result & known
    return result
