"""The operations that give null for any null argument: arithmetic, mathematics, bits and text."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import NULL, TEXT, Array, Column, Type
from targets.columns.literals import text_scalar
from targets.errors import TargetsError
from targets.expressions.placing import placed
from targets.expressions.signatures import BITWISE, PLACING
from targets.expressions.text import render
from targets.expressions.tree import Call, Literal
from targets.sky.regions import separation

_SMALLEST = np.iinfo(np.int64).min


def apply(call: Call, args: list[Column]) -> Column:
    type_ = call.type_for([arg.type for arg in args])
    if any(arg.type == NULL for arg in args):
        return Column.nulls(len(args[0]), type_)
    if type_ == TEXT:
        return Column(TEXT, _TEXT[call.op](*(arg.values for arg in args)))
    if call.op in PLACING:
        return placed(call, args)
    if call.op == "[]":
        vector, place = args[0], element_place(call, args[0].type.width)
        return Column(type_, vector.values[:, place], None if vector.valid is None else vector.valid[:, place])
    with np.errstate(all="ignore"):
        if not type_.is_float:
            return _integer_result(call, args, type_)
        if is_square(call):
            return Column(type_, np.square(args[0].cast(type_).values))
        values = [arg.cast(Type("float64", arg.type.width)).values for arg in args]
        return Column(type_, _FLOAT[call.op](*(_aligned(each, type_) for each in values)))


def is_square(call: Call) -> bool:
    """A product is rounded correctly, which a general power is not always, and takes a tenth of the time."""
    return call.op == "power" and call.args[1] in (Literal(2), Literal(2.0))


def element_place(call: Call, width: int | None) -> int:
    place = call.args[1]
    if not isinstance(place, Literal) or type(place.value) is not int:
        raise TargetsError(f"in {render(call)}: an element is picked by a whole number, as in flux[0]")
    if width is not None and not -width <= place.value < width:
        raise TargetsError(f"in {render(call)}: the vector has {width} elements, counted from 0 to {width - 1}")
    return place.value


def _aligned(values: Array, result: Type) -> Array:
    """A scalar beside a vector applies to each element."""
    return values[:, None] if result.width is not None and values.ndim == 1 else values


def _integer_result(call: Call, args: list[Column], type_: Type) -> Column:
    known = [_aligned(mask, type_) for arg in args if (mask := arg.known()) is not None]
    raw = [_aligned(arg.values, type_) for arg in args]
    values = np.broadcast_arrays(*(each.astype(type_.dtype, copy=False) for each in raw))
    overflow: Any = False
    if call.op not in BITWISE:
        for each in raw:
            if each.dtype.kind == "f" or each.dtype == np.uint64:
                overflow = overflow | (each >= 2**63) | (each < -(2**63))
    result = _INTEGER[call.op](*values)
    if call.op in _OVERFLOWS:
        overflow = overflow | _OVERFLOWS[call.op](result, *values)
    if call.op in _DOMAINS:
        known.append(_DOMAINS[call.op](*values))
    valid = reduce(np.logical_and, known) if known else None
    if np.any(overflow if valid is None else overflow & valid):
        raise TargetsError(f"integer overflow in {render(call)}; multiply by 1.0 first to work in floating point")
    return Column.of(result, valid)


def _null_where(undefined: Array, values: Array) -> Array:
    return np.where(undefined, np.nan, values) if undefined.any() else values


def _logarithm(log: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: _null_where(x == 0, log(x))


def _to_places(whole: Callable[[Array], Array]) -> Callable[..., Array]:
    def function(x: Array, places: Array | None = None) -> Array:
        if places is None:
            return whole(x)
        scale = np.minimum(10.0 ** np.abs(np.trunc(places)), np.finfo(float).max)
        result = np.where(places >= 0, whole(x * scale) / scale, whole(x / scale) * scale)
        # 0.29 has two places already, though 0.29 * 100 falls short of 29
        short_enough = (np.abs(x * scale) >= 2.0**53) | (np.rint(x * scale) / scale == x)
        return np.where((places >= 0) & short_enough, x, result)

    return function


def _round_half_away(x: Array) -> Array:
    return np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))


def _power(a: Array, b: Array) -> Array:
    undefined = np.isnan(b) | ((a == 0) & (b < 0))
    if (odd := ~(a > -np.inf)).any():  # NaN, or the one negative number that IEEE gives roots
        undefined = undefined | (odd & (np.isnan(a) | (b != np.trunc(b))))
    return _null_where(undefined, a**b)


def _is_shift(_: Array, bits: Array) -> Array:
    return (bits >= 0) & (bits < 64)


def _product_overflows(product: Array, a: Array, b: Array) -> Array:
    # A wrapped product is off by a multiple of 2**64, far more than the rounding of the float one
    overflows: Array = np.abs(a.astype(float) * b - product) > 2.0**62
    return overflows


_EITHER: dict[str, Callable[..., Array]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "neg": np.negative, "abs": np.abs, "sign": np.sign},
    "mod": np.fmod,
    "least": lambda *args: reduce(np.minimum, args),
    "greatest": lambda *args: reduce(np.maximum, args),
}
_FLOAT: dict[str, Callable[..., Array]] = {
    **_EITHER,
    **{name: getattr(np, name) for name in ("sqrt", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "atan2", "degrees", "radians", "floor")},
    **{name: _logarithm(getattr(np, name)) for name in ("log", "log2", "log10")},
    "ceiling": np.ceil,
    "/": lambda a, b: _null_where(b == 0, a / b),
    "cot": lambda x: _null_where(x == 0, 1 / np.tan(x)),
    # In IEEE arithmetic these two can turn a NaN into a number
    "power": _power,
    "hypot": lambda a, b: _null_where(np.isnan(a) | np.isnan(b), np.hypot(a, b)),
    "round": _to_places(_round_half_away),
    "truncate": _to_places(np.trunc),
    "distance": separation,
    "as double": np.positive,
}
_INTEGER: dict[str, Callable[..., Array]] = {
    **_EITHER,
    **dict.fromkeys(["floor", "ceiling", "round", "truncate", "as integer"], np.positive),
    **{"&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor, "~": np.invert},
    **{"<<": np.left_shift, ">>": np.right_shift},
}
_OVERFLOWS: dict[str, Callable[..., Array]] = {
    "+": lambda total, a, b: ((a ^ total) & (b ^ total)) < 0,
    "-": lambda difference, a, b: ((a ^ b) & (a ^ difference)) < 0,
    "*": _product_overflows,
    "<<": lambda shifted, a, bits: (shifted >> bits) != a,
    "neg": lambda _, a: a == _SMALLEST,
    "abs": lambda _, a: a == _SMALLEST,
}
_DOMAINS: dict[str, Callable[..., Array]] = {
    "mod": lambda _, divisor: divisor != 0,
    "<<": _is_shift,
    ">>": _is_shift,
}
_TEXT: dict[str, Callable[..., pa.Array]] = {
    "lower": pc.utf8_lower,
    "upper": pc.utf8_upper,
    "||": lambda a, b: pc.binary_join_element_wise(a, b, text_scalar("")),
}
