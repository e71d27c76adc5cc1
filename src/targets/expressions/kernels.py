"""Arithmetic, and testing intervals, at the speed of memory, with one bit to a row."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, njit, types
from numba.extending import intrinsic

from targets.columns import Array
from targets.columns.intrinsics import bit_count, prefetch, trailing_zeros
from targets.compiling import kernel
from targets.expressions.membership import STEP, scrambled

_STEP_ROWS = 64  # so few that the next are read from memory meanwhile
_AHEAD = 2048  # bytes
_GROUP = 1024  # words whose set bits are listed together
INPUT, CONSTANT, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _NEGATE, _ABSOLUTE, _ROOT, _FLOOR = range(10)
CODES = dict(zip(("+", "-", "*", "/", "neg", "abs", "sqrt", "floor"), range(_ADD, _FLOOR + 1), strict=True))


@kernel()
def keep_between(values: Array, low: float, high: float, words: Array, fresh: bool) -> int:
    """Clear the bits of the rows outside, and count those that remain. `fresh` words count as all set."""
    ends = values.dtype.type(low), values.dtype.type(high)
    return int(_keep(values, *ends, np.intp(words.ctypes.data), fresh, _AHEAD))


@kernel(error_model="numpy")
def run_formula(
    steps: Array,
    constants: Array,
    inputs: Array,
    rows: int,
    found: Array,
    low: float,
    high: float,
    words: Array,
    fresh: bool,
) -> int:
    """Each input is the address and the item size of floats.

    The values go to `found`, and those that are not NaN are counted; or else they go to `keep_between`.
    """
    held, kept = np.empty((len(steps), _STEP_ROWS)), 0
    for start in range(0, rows, _STEP_ROWS):
        count = min(_STEP_ROWS, rows - start)
        for step in range(len(steps)):
            code, first, second = steps[step, 0], steps[step, 1], steps[step, 2]
            if code == INPUT:
                size = inputs[first, 1]
                address = inputs[first, 0] + start * size
                for line in range(0, count * size, 64):
                    prefetch(address + _AHEAD + line)
                if size == 4:
                    _copy(carray(_pointer(address), count, np.float32), _row(held, step, count))
                else:
                    _copy(carray(_pointer(address), count, np.float64), _row(held, step, count))
            elif code != CONSTANT:
                _operate(code, _row(held, first, count), _row(held, second, count), _row(held, step, count), count)
            elif start == 0:
                for row in range(count):
                    held[step, row] = constants[first]
        result = _row(held, len(steps) - 1, count)
        if len(found):
            _copy(result, carray(_pointer(np.intp(found.ctypes.data) + 8 * start), count, np.float64))
            for row in range(count):
                kept += result[row] == result[row]
        else:
            kept += _keep(result, low, high, np.intp(words.ctypes.data) + start // 8, fresh, 0)
    return kept


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _row(held: Array, place: int, count: int) -> Any:
    """Unlike a slice, it counts no references, which would take longer than the arithmetic."""
    return carray(_pointer(np.intp(held.ctypes.data) + place * held.strides[0]), count, np.float64)


@njit(forceinline=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _operate(code: int, a: Array, b: Array, result: Array, count: int) -> None:
    if code == _ADD:
        for row in range(count):
            result[row] = a[row] + b[row]
    elif code == _SUBTRACT:
        for row in range(count):
            result[row] = a[row] - b[row]
    elif code == _MULTIPLY:
        for row in range(count):
            result[row] = a[row] * b[row]
    elif code == _DIVIDE:
        for row in range(count):
            result[row] = a[row] / (b[row] if b[row] != 0 else np.nan)
    elif code == _NEGATE:
        for row in range(count):
            result[row] = -a[row]
    elif code == _ABSOLUTE:
        for row in range(count):
            result[row] = abs(a[row])
    elif code == _ROOT:
        for row in range(count):
            result[row] = np.sqrt(a[row])
    else:
        for row in range(count):
            result[row] = np.floor(a[row])


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _copy(values: Array, into: Array) -> None:
    for row in range(len(values)):
        into[row] = values[row]


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _keep(values: Array, low: float, high: float, words: int, fresh: bool, ahead: int) -> int:
    """`words` is the address of the values' own. The memory `ahead` of them is asked for on the way."""
    own, whole, kept = carray(_pointer(words), (len(values) + 31) // 32, np.uint32), len(values) // 32, 0
    for word in range(len(own)):
        address, bits = np.intp(values.ctypes.data) + 32 * values.itemsize * word, 0
        for line in range(0, 32 * values.itemsize if ahead else 0, 64):
            prefetch(address + ahead + line)
        if word < whole:
            bits = _between(address, low, high)
        else:
            for row in range(32 * word, len(values)):
                bits |= ((values[row] >= low) & (values[row] <= high)) << (row & 31)
        own[word] = bits = bits if fresh else bits & own[word]
        kept += bit_count(bits)
    return kept


@intrinsic  # type: ignore[untyped-decorator]
def _between(_: Any, address: Any = None, low: Any = None, high: Any = None) -> Any:
    """A bit for each of the 32 values at the address, which have the type of the bounds."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector, zeros = ir.VectorType(arguments[1].type, 32), ir.VectorType(ir.IntType(32), 32)(None)
        values = builder.load(builder.inttoptr(arguments[0], vector.as_pointer()), align=1)
        ends = (builder.insert_element(vector(None), each, ir.IntType(32)(0)) for each in arguments[1:])
        least, most = (builder.shuffle_vector(each, each, zeros) for each in ends)
        is_float = isinstance(low, types.Float)
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed if low.signed else builder.icmp_unsigned
        inside = builder.and_(compare(">=", values, least), compare("<=", values, most))
        return builder.zext(builder.bitcast(inside, ir.IntType(32)), ir.IntType(64))

    return types.int64(types.intp, low, low), emit


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_: Any, address: Any = None) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), emit


_scrambled = njit(scrambled)  # it is part of the stored format, so Numba's cache will miss no change


@kernel()
def draw(places: Array, start: np.uint64, limit: np.uint64, flags: Array) -> None:
    for row in range(len(places)):
        flags[row] = _scrambled(places[row] * STEP + start) < limit


@kernel()
def list_positions(words: Array, start: int, positions: Array) -> None:
    """Words are first sifted without a branch, since sparse ones would mislead the processor's guesses."""
    filled, busy = 0, np.empty(_GROUP + 1, np.int64)
    for group in range(0, len(words), _GROUP):
        count = 0
        for word in range(group, min(group + _GROUP, len(words))):
            busy[count] = word
            count += words[word] != 0
        for word in busy[:count]:
            bits = np.int64(words[word])
            while bits:
                positions[filled] = start + word * 32 + trailing_zeros(bits)
                filled, bits = filled + 1, bits & (bits - 1)


@kernel()
def search_groups(values: Array, low: float, high: float, groups: Array, start: int, positions: Array) -> int:
    """List the rows within the interval in these groups of 16, and count them."""
    filled = 0
    for place in range(len(groups)):
        ahead = np.intp(values.ctypes.data) + groups[min(place + 24, len(groups) - 1)] * 16 * values.itemsize
        prefetch(ahead)
        prefetch(ahead + 16 * values.itemsize - 1)
        first = groups[place] * 16
        piece, bits = values[first : first + 16], np.int32(0)
        for row in range(len(piece)):
            bits = np.int32(bits | np.int32((piece[row] >= low) & (piece[row] <= high)) << np.int32(row))
        while bits:
            positions[filled] = start + first + trailing_zeros(bits)
            filled, bits = filled + 1, np.int32(bits & (bits - 1))
    return filled
