"""The inner loops for listing, gathering and sorting rows."""

import numpy as np

from targets.columns.column import Array
from targets.columns.intrinsics import load, load_length, places_of, prefetch, store, trailing_zeros
from targets.compiling import kernel

_AHEAD = 64  # rows
_DIGIT_BITS = 11


@kernel()
def gather(values: Array, index: Array, gathered: Array) -> None:
    base, last = np.intp(values.ctypes.data), np.uint64(len(index) - 1)
    for row in range(np.uint64(len(index))):
        prefetch(base + values.itemsize * index[min(row + np.uint64(_AHEAD), last)])
        gathered[row] = values[np.uint64(index[row])]


@kernel()
def list_true(flags: Array, start: int, places: Array) -> None:
    filled, whole = np.uint64(0), len(flags) - len(flags) % 64
    for first in range(0, whole, 64):
        address = np.intp(flags.ctypes.data) + first
        zeros = np.uint64(places_of(np.uint8(0), address)), np.uint64(places_of(np.uint8(0), address + 32))
        bits = ~(zeros[0] | zeros[1] << np.uint64(32))
        while bits:
            places[filled] = start + first + np.int64(trailing_zeros(bits))
            filled, bits = filled + np.uint64(1), bits & (bits - np.uint64(1))
    for row in range(whole, len(flags)):
        if flags[row]:
            places[filled], filled = start + row, filled + np.uint64(1)


@kernel()
def gather_texts(data: Array, starts: Array, offsets: Array, gathered: Array, first: int) -> int:
    """Of stored texts, from the first until `gathered` is full; gives the next. It reads 16 bytes beyond `data`."""
    base, filled = np.intp(data.ctypes.data), offsets[first]
    for row in range(first, len(starts)):
        prefetch(base + starts[np.uint64(min(row + _AHEAD, len(starts) - 1))])
        source, target = base + starts[np.uint64(row)], np.intp(gathered.ctypes.data) + filled
        size = np.int64(load_length(source - 4))
        if filled + size + 16 > len(gathered):
            return row
        end, filled = target + size, filled + size
        offsets[np.uint64(row + 1)] = filled
        while True:
            store(target, load(source))
            store(target + 8, load(source + 8))
            source, target = source + 16, target + 16
            if target >= end:
                break
    return len(starts)


@kernel()
def sort_by_bits(keys: Array, shift: int, bits: int, words: Array, spare: Array) -> Array:
    """The stable order of so many of the keys' bits from `shift` up: a radix sort, with each row's place below them."""
    passes, below = -(-bits // _DIGIT_BITS), np.uint64(64 - bits)
    width = -(-bits // max(passes, 1))
    nexts, mask = np.zeros((passes, 1 << width), np.uint32), np.uint64((1 << width) - 1)
    for row in range(len(keys)):
        words[row] = (keys[row] >> np.uint64(shift) << below) | np.uint64(row)
    for turn in range(passes):
        own, low, total = nexts[turn], below + np.uint64(turn * width), 0
        for word in words:
            own[(word >> low) & mask] += 1
        for digit in range(len(own)):
            own[digit], total = total, total + own[digit]
        for word in words:
            place = own[(word >> low) & mask]
            prefetch(np.intp(spare.ctypes.data) + 8 * np.intp(place) + 64)
            spare[place], own[(word >> low) & mask] = word, place + 1
        words, spare = spare, words
    return words
