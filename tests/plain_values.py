"""What expressions mean, written again on Python scalars, row by row. Shares no code with the product."""

import math
import operator
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np
import plain_sky

OVERFLOW = object()  # stands in a row whose integer does not fit, and in all that depends on it
INT64 = range(-(2**63), 2**63)
UINT64 = range(2**64)
COMPARISONS = {
    **{"=": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}


@dataclass
class Values:
    """One value to a source: None is null, and a list is a vector."""

    dtype: str  # NumPy's name, "text" or "null"
    rows: list
    is_literal: bool = False


def literal(value, count):
    value = without_nan(value)
    dtype = {type(None): "null", bool: "bool", int: "int64", float: "float64", str: "text"}[type(value)]
    return Values("uint64" if dtype == "int64" and value not in INT64 else dtype, [value] * count, True)


def from_arrow(column):
    element = getattr(column.type, "value_type", column.type)
    dtype = "text" if "string" in str(element) else np.dtype(element.to_pandas_dtype()).name
    return Values(dtype, [without_nan(value) for value in column.to_pylist()])


def without_nan(value):
    if isinstance(value, list):
        return [without_nan(element) for element in value]
    return None if value != value else value


def is_null(value):
    return value is None or (isinstance(value, list) and all(element is None for element in value))


def operate(op, *args):
    if op in COMPARISONS:
        return _each("bool", COMPARISONS[op], _as_compared(*args), _as_compared(*args[::-1]))
    if op in ("and", "or"):
        return Values("bool", [_logic(op == "or", row) for row in _by_row(args)])
    if op == "in":
        return operate("or", *(operate("=", args[0], option) for option in args[1:]))
    if op == "is null":
        return Values("bool", [value if value is OVERFLOW else is_null(value) for value in args[0].rows])
    if op in ("case", "coalesce"):
        dtype = _common_type(args if op == "coalesce" else [*args[1::2], args[-1]])
        return Values(dtype, [_fitted((_case if op == "case" else _coalesce)(row), dtype) for row in _by_row(args)])
    if op in _CONDITIONS:
        return _each("bool", _CONDITIONS[op], *args)
    if op in _TEXT:
        return _each("text", _TEXT[op], *args)
    if any(arg.dtype == "null" for arg in args):
        return Values("null", [None] * len(args[0].rows))
    if op == "[]":
        return Values(args[0].dtype, [v if v in (None, OVERFLOW) else v[place] for v, place in _by_row(args)])
    if op in _BITS:
        unsigned = any(arg.dtype == "uint64" for arg in (args[:1] if op in ("<<", ">>") else args))
        return _each("uint64" if unsigned else "int64", lambda *row: _bits(op, unsigned, *row), *args)
    if op == "as integer":
        return _each("int64", lambda x: OVERFLOW if math.isinf(x) else _fitted(int(x), "int64"), *args)
    whole = not any("float" in arg.dtype for arg in args) and (op not in ("round", "truncate") or len(args) == 1)
    if whole and op in _INTEGER:
        return _each("int64", lambda *row: _integer(op, *map(int, row)), *args)
    return _each("float64", lambda *row: _float(op, *map(float, row)), *args)


def _by_row(args):
    return zip(*(arg.rows for arg in args), strict=True)


def _each(dtype, function, *args):
    """Null for any null argument, and element by element on vectors."""

    def call(row):
        if any(value is OVERFLOW for value in row):
            return OVERFLOW
        if width := max((len(value) for value in row if isinstance(value, list)), default=0):
            elements = [call([v[place] if isinstance(v, list) else v for v in row]) for place in range(width)]
            return OVERFLOW if OVERFLOW in elements else elements
        return None if None in row else without_nan(function(*row))

    return Values(dtype, [call(row) for row in _by_row(args)])


def _as_compared(side, other):
    if not (side.is_literal and other.dtype == "float32") or side.dtype == "null":
        return side
    with np.errstate(over="ignore"):
        rounded = float(np.float32(float(side.rows[0])))
    return side if math.isinf(rounded) else literal(rounded, len(side.rows))


def _logic(decisive, row):
    return next((value for value in (decisive, OVERFLOW, None) if any(each is value for each in row)), not decisive)


def _case(row):
    for condition, branch in zip(row[:-1:2], row[1::2], strict=True):
        if condition:
            return OVERFLOW if condition is OVERFLOW else branch
    return row[-1]


def _coalesce(row):
    return next((value for value in row if not is_null(value)), row[-1])


def _common_type(args):
    dtypes = {arg.dtype for arg in args} - {"null"}
    if len(dtypes) < 2:
        return dtypes.pop() if dtypes else "null"
    if "uint64" in dtypes and not any("float" in dtype for dtype in dtypes):
        return "uint64"
    return np.result_type(*dtypes).name


def _fitted(value, dtype):
    if isinstance(value, list):
        return [_fitted(element, dtype) for element in value]
    if value is None or value is OVERFLOW or dtype in ("text", "bool"):
        return value
    if "float" in dtype:
        return float(value)
    return int(value) if int(value) in (UINT64 if dtype == "uint64" else INT64) else OVERFLOW


def _bits(op, unsigned, *row):
    if op in ("<<", ">>"):
        return _fitted(_BITS[op](*row), "uint64" if unsigned else "int64") if 0 <= row[1] < 64 else None
    return _BITS[op](*row) % 2**64 if unsigned else _BITS[op](*row)


def _integer(op, *row):
    if op == "mod" and row[1] == 0:
        return None
    return _fitted(_INTEGER[op](*row), "int64") if all(value in INT64 for value in row) else OVERFLOW


def _float(op, *row):
    try:
        return (_FLOAT.get(op) or getattr(math, op))(*row)
    except (ValueError, ZeroDivisionError):
        return None
    except OverflowError:
        negative = row[0] < 0 and (op == "sinh" or (op == "power" and row[1] % 2 == 1))
        return -math.inf if negative else math.inf


def _to_whole(function):
    def rounded(x, places=0.0):
        scale = Fraction(10) ** int(places)
        return x if math.isinf(x) else math.copysign(function(Fraction(x) * scale) / scale, x)

    return rounded


def _like(flags):
    def matches(text, pattern):
        regex = "".join({"%": ".*", "_": "."}.get(character) or re.escape(character) for character in pattern)
        return bool(re.fullmatch(regex, text, re.DOTALL | flags))

    return matches


_CONDITIONS = {
    **{"not": operator.not_, "like": _like(re.NOFLAG), "ilike": _like(re.IGNORECASE)},
    **{"cone": plain_sky.in_cone, "box": plain_sky.in_box, "polygon": plain_sky.in_polygon},
}
_TEXT = {"||": operator.add, "lower": str.lower, "upper": str.upper}
_BITS = {
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor, "~": operator.invert},
    **{"<<": operator.lshift, ">>": operator.rshift},
}
_EITHER = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "neg": operator.neg, "abs": abs},
    "least": lambda *row: reduce(min, row),
    "greatest": lambda *row: reduce(max, row),
}
_INTEGER = {
    **_EITHER,
    **dict.fromkeys(["floor", "ceiling", "round", "truncate"], int),
    "sign": lambda x: (x > 0) - (x < 0),
    "mod": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
}
_FLOAT = {  # and, under their own names, those of the math module
    **_EITHER,
    **{"/": operator.truediv, "mod": math.fmod, "as double": float, "distance": plain_sky.separation},
    **{"floor": _to_whole(math.floor), "ceiling": _to_whole(math.ceil), "truncate": _to_whole(math.trunc)},
    "round": _to_whole(lambda x: math.floor(abs(x) + Fraction(1, 2))),
    "sign": lambda x: float((x > 0) - (x < 0)),
    "cot": lambda x: 1 / math.tan(x),
    "power": lambda a, b: None if (a == 0 and b < 0) or (a < 0 and math.isfinite(b) and b % 1) else math.pow(a, b),
}


def agree(got, expected, tolerance=0.0):
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(agree(a, b, tolerance) for a, b in zip(got, expected, strict=True))
    if is_null(got) or is_null(expected):
        return is_null(got) and is_null(expected)
    if isinstance(expected, float) and isinstance(got, float):
        return math.isclose(got, expected, rel_tol=tolerance, abs_tol=tolerance * 1e-300)
    return got == expected and isinstance(got, bool) == isinstance(expected, bool)
