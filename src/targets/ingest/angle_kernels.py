"""The loop that reads angles from text."""

import numpy as np
from numba import njit

from targets.columns import Array
from targets.compiling import kernel
from targets.ingest.sexagesimal import DEGREES, HOURS, NUMBER, UNMARKED, UNREADABLE

_SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _COLON = b" +,-.09:"
_D, _E, _H, _M, _S, _QUOTE, _QUOTES = b"dehms'\""
_LOWER_CASE = 32


@kernel()
def read_cells(data: Array, ends: Array) -> tuple[Array, Array]:
    values, kinds = np.full(len(ends) - 1, np.nan), np.zeros(len(ends) - 1, np.uint8)
    for row in range(len(values)):
        value, kind = _cell(data, ends[row], ends[row + 1])
        if kind != UNREADABLE:
            values[row], kinds[row] = value, kind
            continue
        for at in range(ends[row], ends[row + 1]):
            if _ZERO <= data[at] <= _NINE:
                kinds[row] = UNREADABLE
    return values, kinds


@njit(inline="always")  # type: ignore[untyped-decorator]
def _byte(data: Array, at: int, end: int) -> int:
    return np.int64(data[at]) if at < end else -1  # type: ignore[return-value]


@njit(inline="always")  # type: ignore[untyped-decorator]
def _past_spaces(data: Array, at: int, end: int) -> int:
    while at < end and data[at] <= _SPACE:
        at += 1
    return at


@njit(inline="always")  # type: ignore[untyped-decorator]
def _digits(data: Array, at: int, end: int, number: float) -> tuple[float, float, int]:
    """`number` with the digits here after it, the power of ten that they shift it by, and where they end."""
    shift = 1.0
    while _ZERO <= _byte(data, at, end) <= _NINE:
        number, shift, at = number * 10 + (data[at] - _ZERO), shift * 10, at + 1
    return number, shift, at


@kernel(error_model="numpy")
def _cell(data: Array, at: int, end: int) -> tuple[float, int]:
    at = _past_spaces(data, at, end)
    sign = -1.0 if _byte(data, at, end) == _MINUS else 1.0
    if sign < 0 or _byte(data, at, end) == _PLUS:
        at = _past_spaces(data, at + 1, end)
    total, kind = 0.0, NUMBER
    for place in range(3):
        number, whole, at = _digits(data, at, end, 0.0)
        shift, pointed = 1.0, _byte(data, at, end) in (_POINT, _COMMA)
        if pointed:
            number, shift, at = _digits(data, at + 1, end, number)
        if whole * shift == 1 or (whole == 1 and place > 0):
            break
        if place == 0 and _byte(data, at, end) | _LOWER_CASE == _E:
            falls = _byte(data, at + 1, end) == _MINUS
            power, length, at = _digits(data, at + 1 + (falls or _byte(data, at + 1, end) == _PLUS), end, 0.0)
            if length == 1:
                break
            shift, pointed = shift * 10 ** (power if falls else -power), True
        at = _past_spaces(data, at, end)
        mark, unit_at = _byte(data, at, end), at
        letter = mark | _LOWER_CASE
        if place == 0 and letter in (_H, _D):
            kind, at = HOURS if letter == _H else DEGREES, at + 1
        elif place == 2 and mark == _QUOTE == _byte(data, at + 1, end):
            at += 2
        elif (place == 1 and (letter == _M or mark == _QUOTE)) or (place == 2 and (letter == _S or mark == _QUOTES)):
            at += 1
        if at > unit_at and not pointed and _byte(data, at, end) == _POINT:  # the unit stands over the point
            number, shift, at = _digits(data, at + 1, end, number)
            pointed = True
        if place > 0 and number > 60 * shift:  # 60.0 itself comes of careless rounding, and is common
            break
        total += number / shift / (1, 60, 3600)[place]
        at = _past_spaces(data, at + (_byte(data, at, end) == _COLON), end)
        if at == end:
            return sign * total, kind
        if pointed:
            break
        kind = max(kind, UNMARKED)
    return np.nan, UNREADABLE
