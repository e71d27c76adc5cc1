"""Distinct integers in a narrow range, such as running numbers, are found by a bit for each, with no hashing."""

import numpy as np

from targets.columns import INTEGER, Array, Column, pooled
from targets.columns.intrinsics import bit_count
from targets.compiling import kernel

_SPARSEST = 64  # numbers in the range for each key
_BATCH = 512  # rows


class SerialKeys:
    def __init__(self, keys: Column, low: int, words: Array) -> None:
        self.distinct, self._low, self._words = keys, low, words

    @staticmethod
    def of(keys: Column) -> "SerialKeys | None":
        """For keys without nulls."""
        if keys.type != INTEGER or not len(keys):
            return None
        if (span := int(keys.values.max()) - (low := int(keys.values.min()))) >= _SPARSEST * len(keys):
            return None
        words = np.zeros((span // 64 + 2, 2), np.uint64)  # the last is for all numbers outside
        return SerialKeys(keys, low, words) if _mark(keys.frozen(), low, words) == len(keys) else None

    def among(self, column: Column) -> tuple[Array, Array]:
        """The rows that have one of the keys, and its rank."""
        rows, ranks = pooled(len(column), np.int64), pooled(len(column), np.int64)
        count = _find(column.frozen(), self._low, self._words, rows, ranks)
        rows, ranks = rows[:count], ranks[:count]
        return (rows, ranks) if column.valid is None else (rows[kept := column.valid[rows]], ranks[kept])


@kernel()
def _mark(keys: Array, low: int, words: Array) -> int:
    """Each word of bits gets the number of those before it. Gives their total."""
    for key in keys:
        offset = np.uint64(key - low)
        words[offset >> np.uint64(6), 0] |= np.uint64(1) << (offset & np.uint64(63))
    total = np.uint64(0)
    for place in range(len(words)):
        words[place, 1], total = total, total + bit_count(words[place, 0])
    return int(total)


@kernel()
def _find(values: Array, low: int, words: Array, rows: Array, ranks: Array) -> int:
    count, last, one = np.uint64(0), np.uint64(len(words) - 1), np.uint64(1)
    is_there = np.empty(_BATCH, np.uint64)
    for first in range(0, len(values), _BATCH):  # in loops apart, so that no read waits for the one before
        batch, earlier = values[first : first + _BATCH], count
        for row in range(len(batch)):
            offset = np.uint64(batch[row]) - np.uint64(low)
            is_there[row] = words[min(offset >> np.uint64(6), last), 0] >> (offset & np.uint64(63)) & one
        for row in range(len(batch)):
            rows[count] = first + row
            count += is_there[row]
        for found in range(earlier, count):
            offset = np.uint64(values[np.uint64(rows[found])]) - np.uint64(low)
            place, below = offset >> np.uint64(6), (one << (offset & np.uint64(63))) - one
            ranks[found] = words[place, 1] + bit_count(words[place, 0] & below)
    return int(count)
