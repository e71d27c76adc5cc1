"""The inner loops of `lookup`, which hash, match and compare values. Text is passed as `Texts`."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from targets.columns.column import Array
from targets.columns.intrinsics import load, load_byte, load_length, places_of, prefetch, swapped, trailing_zeros
from targets.compiling import kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 16  # rows
_BATCH = 512  # rows whose memory is asked for together
CACHED_SLOTS = 1 << 19  # so many fit in the processor's cache
_FRONT = 24  # bytes of a text that are read whatever its size, since a branch on that would often be mispredicted
_FRONT_MASKS = (255 * np.tri(_FRONT + 1, _FRONT, -1, np.uint8)).view(np.uint64)


class Texts(NamedTuple):
    """The addresses of an Arrow array's offsets, of its bytes, and of their end. All 0 for numbers."""

    offsets: int = 0
    data: int = 0
    end: int = 0
    is_stored: int = 0  # then each offset is a start alone, and the text follows its length


@kernel()
def hash_texts(texts: Texts, words: Array) -> None:
    for row in range(len(words)):
        start, size = _item(texts, row)
        word, done = _folded(_front(start, size, texts.end), size), _FRONT
        while done < size:
            word, done = _mixed(word ^ load(start + min(done, size - 8))), done + 8
        words[row] = word


@kernel()
def match_texts(texts: Texts, pattern: Texts, is_whole: bool, flags: Array) -> None:
    """The pattern's three items are what a text starts with, holds after that, and ends in."""
    (first, first_size), (middle, middle_size), (last, last_size) = (
        _item(pattern, 0),
        _item(pattern, 1),
        _item(pattern, 2),
    )
    least, head = first_size + middle_size + last_size, _head(first, first_size, pattern.end)
    most = least if is_whole else 1 << 62
    for batch in range(0, len(flags), _BATCH):
        rows = range(batch, min(batch + _BATCH, len(flags)))
        for row in rows:
            start, size = _item(texts, row)
            flags[np.uint64(row)] = (size >= least) & (size <= most) & (_head(start, first_size, texts.end) == head)
        if least == min(first_size, 8):
            continue
        for row in rows:
            if flags[np.uint64(row)]:
                start, size = _item(texts, row)
                flags[np.uint64(row)] = (
                    (
                        not middle_size
                        or _holds(start + first_size, size - least + 1, texts, middle, middle_size, pattern)
                    )
                    and _same(start, first, first_size, texts.end, pattern.end)
                    and _same(start + size - last_size, last, last_size, texts.end, pattern.end)
                )


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _holds(start: int, places: int, texts: Texts, sought: int, size: int, pattern: Texts) -> bool:
    """Whether the sought bytes begin at one of so many places. Three of them are looked for at 32 places at once."""
    for at in range(start, start + places, 32):
        likely = (1 << min(start + places - at, 32)) - 1
        if at + size + 32 <= texts.end:
            for place in (0, size // 2, size - 1):
                likely &= places_of(load_byte(sought + place), at + place)
        while likely:
            if _same(at + trailing_zeros(likely), sought, size, texts.end, pattern.end):
                return True
            likely &= likely - 1
    return False


@kernel()
def text_keys(texts: Texts, rows: Array, skipped: int, keys: Array) -> None:
    """They sort as the texts do after so many bytes: seven bytes, and then the number that are left, up to eight."""
    for place in range(len(keys)):
        start, size = _item(texts, rows[place])
        keys[place] = _key(start + skipped, size - skipped, texts.end)


@kernel()
def compare_texts(texts: Texts, other: Texts, signs: Array) -> None:
    """Each with the first of the others: -1, 0 or 1."""
    first, length = _item(other, 0)
    keys = np.array([_key(first + done, length - done, other.end) for done in range(0, length + 1, 7)])
    for row in range(len(signs)):
        (start, size), turn = _item(texts, row), np.uint64(0)
        key = _key(start, size, texts.end)
        while key == keys[turn] and size > 7:
            start, size, turn = start + 7, size - 7, turn + np.uint64(1)
            key = _key(start, size, texts.end)
        signs[row] = np.int8(key > keys[turn]) - np.int8(key < keys[turn])


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _key(start: int, size: int, end: int) -> Any:
    return swapped(_head(start, min(size, 7), end)) | np.uint64(min(size, 8))


@kernel()
def fill_slots(distinct: Array, null: int, slots: Array) -> None:
    """Enters numbered words, but for that of null, in an empty table."""
    mask = np.uint64(len(slots) - 1)
    for code in range(len(distinct)):
        prefetch(np.intp(slots.ctypes.data) + 4 * np.intp(_slot(distinct[min(code + _AHEAD, len(distinct) - 1)], mask)))
        slot = _slot(distinct[code], mask)
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = -1 if code == null else code


@kernel()
def encode(
    words: Array,
    known: Array,
    texts: Texts,
    codes: Array,
    firsts: Array,
    distinct: Array,
    earlier: Texts,
    slots: Array,
    room: int,
    state: Array,
) -> None:
    """Numbers the distinct values as they come, and notes the first row and the word of each, until `room` are known.

    `known` may be empty. `state` is the next row, the count so far, the number of null, and how many are `earlier`.
    """
    row, count, null, old, mask = state[0], state[1], state[2], state[3], np.uint64(len(slots) - 1)

    def holds(code: int, row: int) -> Any:
        if distinct[np.uint32(code)] != words[np.uint64(row)]:
            return False
        return _equal(texts, row, earlier, code) if code < old else _equal(texts, row, texts, firsts[code - old])

    is_small = len(slots) <= CACHED_SLOTS
    while row < len(words) and count < room:
        while is_small and not len(known) and row < len(words) - 1:  # the usual case, in a loop of its own
            seen = slots[_slot(words[np.uint64(row)], mask)]
            if seen < 0 or not holds(seen, row):
                break
            codes[np.uint64(row)] = seen
            row += 1
        word = words[np.uint64(row)]
        if not is_small:
            prefetch(np.intp(slots.ctypes.data) + 4 * np.intp(_slot(words[min(row + _AHEAD, len(words) - 1)], mask)))
        if len(known) and not known[np.uint64(row)]:
            code = null = count if null < 0 else null
        else:
            slot = _slot(word, mask)
            code = int(slots[slot])
            while code >= 0:
                if holds(code, row):
                    break
                slot = (slot + np.uint64(1)) & mask
                code = int(slots[slot])
            if code < 0:
                code, slots[slot] = count, count
        if code == count:
            firsts[count - old], distinct[count] = row, word
            count += 1
        codes[np.uint64(row)] = code
        row += 1
    state[0], state[1], state[2] = row, count, null


@kernel()
def number_short_texts(texts: Texts, table: Array, enters: bool, codes: Array) -> None:
    """By a table that holds them whole, and gives -1 for others. With `enters`, they go into it under their codes.

    A slot has a text's front, its size and its code, and is all -1 while it is empty.
    """
    mask = np.uint64(len(table) - 1)
    for row in range(len(codes)):
        start, size = _item(texts, row)
        first, second, third = front = _front(start, size, texts.end)
        slot = _folded(front, size) >> np.uint64(48) & mask
        while (
            (table[slot, 0] ^ first)
            | (table[slot, 1] ^ second)
            | (table[slot, 2] ^ third)
            | (table[slot, 3] ^ np.uint64(size))
        ):
            if np.int64(table[slot, 4]) < 0:
                break
            slot = (slot + np.uint64(1)) & mask
        if enters and size <= _FRONT:
            table[slot, 0], table[slot, 1], table[slot, 2] = front
            table[slot, 3], table[slot, 4] = size, codes[row]
        codes[row] = table[slot, 4]


@kernel()
def fill_sieve(distinct: Array, sieve: Array) -> None:
    """Three bits for each word. Small enough for the processor's cache, it spares most searches that would fail."""
    for code in range(len(distinct)):
        later = _sieved(distinct[min(code + 2 * _AHEAD, len(distinct) - 1)], len(sieve))[0]
        prefetch(np.intp(sieve.ctypes.data) + 8 * np.intp(later))
        place, bits = _sieved(distinct[code], len(sieve))
        sieve[place] |= bits


@kernel()
def find(
    words: Array, texts: Texts, sieve: Array, slots: Array, distinct: Array, others: Texts, rows: Array, codes: Array
) -> int:
    """Lists the rows whose values are in a table from `encode`, and their numbers there. Gives how many they are."""
    mask, likely, found = np.uint64(len(slots) - 1), np.empty(_BATCH + 1, np.uint64), np.uint64(0)
    places, bits = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint64)
    for first in range(0, len(words), _BATCH):
        batch, count = words[first : first + _BATCH], np.uint64(0)
        for row in range(len(batch)):
            places[row], bits[row] = _sieved(batch[row], len(sieve))
        for row in range(len(batch)):
            bits[row] &= ~sieve[places[row]]
        for row in range(len(batch)):
            likely[count] = first + row
            count += np.uint64(bits[row] == 0)
        for place in range(count):
            prefetch(np.intp(slots.ctypes.data) + 4 * np.intp(_slot(words[likely[place]], mask)))
        for place in range(count):
            prefetch(np.intp(distinct.ctypes.data) + 8 * slots[_slot(words[likely[place]], mask)])
        for place in range(count):
            at = likely[place]
            slot = _slot(words[at], mask)
            while slots[slot] >= 0:
                code = slots[slot]
                if distinct[np.uint32(code)] == words[at] and _equal(texts, np.int64(at), others, code):
                    rows[found], codes[found], found = at, code, found + np.uint64(1)
                    break
                slot = (slot + np.uint64(1)) & mask
    return int(found)


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _folded(front: tuple[Any, Any, Any], size: int) -> Any:
    return _mixed(_mixed(_mixed(front[0] + np.uint64(size)) ^ front[1]) ^ front[2])


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _mixed(word: np.uint64) -> np.uint64:
    product = word * _MIX
    return product ^ (product >> np.uint64(32))


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _sieved(word: np.uint64, size: int) -> tuple[np.uint64, np.uint64]:
    """Its place in a sieve, and its bits there."""
    mixed, one, low = _mixed(_mixed(word ^ (word >> np.uint64(32)))), np.uint64(1), np.uint64(63)
    bits = (
        one << (mixed >> np.uint64(58)) | one << (mixed >> np.uint64(52) & low) | one << (mixed >> np.uint64(46) & low)
    )
    return mixed & np.uint64(size - 1), bits


@njit  # type: ignore[untyped-decorator]
def _slot(word: np.uint64, mask: np.uint64) -> np.uint64:
    """Folded first, since floats and HEALPix numbers differ in their high bits alone."""
    mixed = (word ^ (word >> np.uint64(32))) * _MIX
    return (mixed >> np.uint64(32)) & mask


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _equal(texts: Texts, row: int, others: Texts, other_row: int) -> bool:
    """Given that their words are."""
    if not texts.offsets:
        return True
    (start, size), (other, other_size) = _item(texts, row), _item(others, other_row)
    if size != other_size or _front(start, size, texts.end) != _front(other, size, others.end):
        return False
    return bool(size <= _FRONT or _same(start, other, size, texts.end, others.end))


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _front(start: int, size: int, end: int) -> tuple[Any, Any, Any]:
    """A text's first three words, filled up with zeros."""
    if start + _FRONT > end:
        return (
            _head(start, size, end),
            _head(start + 8, max(size - 8, 0), end),
            _head(start + 16, max(size - 16, 0), end),
        )
    kept = np.uint64(min(size, _FRONT))
    return (
        load(start) & _FRONT_MASKS[kept, 0],
        load(start + 8) & _FRONT_MASKS[kept, 1],
        load(start + 16) & _FRONT_MASKS[kept, 2],
    )


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _same(start: int, other: int, size: int, end: int, other_end: int) -> bool:
    for done in range(8, size - 8, 8):
        if load(start + done) != load(other + done):
            return False
    last = max(size - 8, 0)
    return bool(
        (_head(start, size, end) == _head(other, size, other_end))
        & (_head(start + last, size, end) == _head(other + last, size, other_end))
    )


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _item(texts: Texts, row: int) -> tuple[Any, Any]:
    """Its address and size."""
    start = np.int64(load(texts.offsets + 8 * row))
    if texts.is_stored:
        prefetch(texts.offsets + 8 * row + 1024)
        prefetch(texts.data + start + 2048)
        return texts.data + start, np.int64(load_length(texts.data + start - 4))
    return texts.data + start, np.int64(load(texts.offsets + 8 * row + 8)) - start


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _head(address: int, size: int, end: int) -> Any:
    """Up to eight bytes, with none read at `end` or beyond."""
    word = np.uint64(0)
    if address + 8 <= end:
        word = load(address)
    else:
        for place in range(end - address):
            word |= np.uint64(load_byte(address + place)) << np.uint64(8 * place)
    half = np.uint64(4 * min(size, 8))  # a shift by 64 is undefined
    return word & ~(~np.uint64(0) << half << half)
