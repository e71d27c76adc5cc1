"""Testing intervals at the speed of memory, with one bit to a row."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from targets.columns import Array
from targets.columns.prefetch import prefetch
from targets.compiling import kernel

_PIECE = 256  # rows tested together, in a loop that vectorises
_BYTES_TO_BITS = np.uint64(0x0102040810204080)  # a product with it gathers eight flags in the top byte
_AHEAD = 2048  # bytes
_GROUP = 1024  # words whose set bits are listed together


@kernel()
def keep_between(values: Array, low: float, high: float, words: Array, fresh: bool) -> int:
    """Clear the bits of the rows outside, and count those that remain. `fresh` words count as all set."""
    flags, octets = np.zeros(_PIECE, np.uint8), words.view(np.uint8)
    eights, kept = flags.view(np.uint64), 0
    for start in range(0, len(values), _PIECE):
        piece, bits = values[start : start + _PIECE], octets[start // 8 : (start + _PIECE) // 8]
        for line in range(0, _PIECE * values.itemsize, 64):
            prefetch(np.intp(piece.ctypes.data) + _AHEAD + line)
        for row in range(len(piece)):
            flags[row] = (piece[row] >= low) & (piece[row] <= high)
        flags[len(piece) :] = 0
        for octet in range(len(bits)):
            bits[octet] = (255 if fresh else bits[octet]) & np.uint8((eights[octet] * _BYTES_TO_BITS) >> np.uint64(56))
        for word in words[start // 32 : (start + _PIECE) // 32]:  # now, while the next values are on their way
            kept += _bit_count(word)
    return kept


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


@njit(inline="always")  # type: ignore[untyped-decorator]
def _bit_count(word: int) -> int:
    word = word - ((word >> 1) & 0x55555555)
    word = (word & 0x33333333) + ((word >> 2) & 0x33333333)
    return ((((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24) & 0xFF
