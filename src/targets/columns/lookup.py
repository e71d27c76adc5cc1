"""Finding equal values by hashing, and text by a pattern. It loads Numba."""

import numpy as np

from targets.columns import kernels
from targets.columns.column import Array, Column, pooled
from targets.columns.literals import text_array
from targets.columns.stored_texts import StoredTexts
from targets.errors import TargetsError
from targets.memo import cached_property

_ALL_KNOWN = np.zeros(0, bool)


class Lookup:
    """A column's distinct values in the order of their first rows, and each row's place among them. Null is one."""

    def __init__(self, column: Column) -> None:
        if len(column) >= 2**31:
            raise TargetsError(f"{len(column):,} keys are too many to hold at once; select fewer sources")
        rows, words, known = len(column), _words(column), column.known()
        known, state = Column.of(_ALL_KNOWN if known is None else known).frozen(), np.array([0, 0, -1])
        self.places, firsts, distinct = pooled(rows, np.int32), np.empty(rows, np.int64), np.empty(rows, np.uint64)
        done, count = 0, 0
        while True:
            # A small table stays nearly empty. Where hardly any value has come twice, all may differ.
            small = min(max(min(32 * rows, 1 << 16), 16 * count, 64), kernels.CACHED_SLOTS)
            size = 1 << (max(small, 3 * (rows if count > 0.9 * done else 2 * count)) - 1).bit_length()
            self._slots, room = np.full(size, -1, np.int32), size // (8 if size < kernels.CACHED_SLOTS else 2)
            kernels.encode(words, known, _texts(column), self.places, firsts, distinct, self._slots, room, state)
            done, count, _ = state.tolist()
            if done == rows:
                break
        self.distinct = (column if count == rows else column.take(firsts[:count])).at_hand()
        self._words = distinct[:count]

    @cached_property
    def _sieve(self) -> Array:
        sieve = np.zeros(1 << max(2 * len(self._words), 8191).bit_length(), np.uint8)
        kernels.fill_sieve(self._words, sieve)
        return sieve

    def find(self, column: Column) -> Array:
        """The places of other values of the same type; -1 for null, and for those that are not there."""
        places, table = pooled(len(column), np.int32), (self._sieve, self._slots, self._words, _texts(self.distinct))
        kernels.find(_words(column), _texts(column), *table, places)
        return places if (known := column.known()) is None else np.where(known, places, np.int32(-1))


def matches(column: Column, parts: list[str]) -> Column:
    """Which texts are made of up to three parts, with anything between them."""
    first, *middle, last = parts if len(parts) > 1 else [*parts, ""]
    pattern = Column(column.type, text_array([first, "".join(middle), last]))
    kernels.match_texts(_texts(column), _texts(pattern), len(parts) == 1, flags := pooled(len(column), bool))
    return Column.of(flags, column.known())


def _words(column: Column) -> Array:
    """Equal for equal values. Only for text may they be equal otherwise."""
    if column.type.is_text:
        kernels.hash_texts(_texts(column), words := pooled(len(column), np.uint64))
    elif column.values.dtype.name in ("int64", "uint64"):
        words = column.values
    else:
        words = pooled(len(column), np.float64 if column.values.dtype.kind == "f" else np.int64)
        with np.errstate(invalid="ignore"):
            np.add(column.values, words.dtype.type(0), words)  # -0.0 becomes 0.0
    return Column.of(words.view(np.uint64)).frozen()


def _texts(column: Column) -> kernels.Texts:
    if not (column.type.is_text and len(column)):
        return kernels.Texts()
    if isinstance(column, StoredTexts) and column.starts.values.flags.c_contiguous:
        start = column.data.ctypes.data
        return kernels.Texts(column.starts.values.ctypes.data, start, start + len(column.data) + 16, 1)
    _, offsets, data = column.values.buffers()
    start, size = (data.address, data.size) if data else (0, 0)
    return kernels.Texts(offsets.address + 8 * column.values.offset, start, start + size)
