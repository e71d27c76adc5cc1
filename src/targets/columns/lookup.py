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
        sieve = np.zeros(1 << max(len(self._words) // 4, 1023).bit_length(), np.uint64)
        kernels.fill_sieve(self._words, sieve)
        return sieve

    def among(self, column: Column) -> tuple[Array, Array]:
        """Which rows of another column of the same type have one of the values, and its place. Null equals nothing."""
        rows, places = pooled(len(column), np.int64), pooled(len(column), np.int32)
        table = self._sieve, self._slots, self._words, _texts(self.distinct)
        count = kernels.find(_words(column), _texts(column), *table, rows, places)
        rows, places = rows[:count], places[:count]
        return (rows, places) if (known := column.known()) is None else (rows[kept := known[rows]], places[kept])

    def find(self, column: Column) -> Array:
        """As `among`, with a place for every row: -1 for none."""
        (rows, found), places = self.among(column), pooled(len(column), np.int32)
        places.fill(-1)
        places[rows] = found
        return places


class ShortTexts:
    """Codes for a few distinct texts, which are found quicker than by a Lookup. Long ones are left out."""

    def __init__(self, texts: Column, codes: Array) -> None:
        self._table = np.full((1 << max(8 * len(texts), 1023).bit_length(), 5), -1).view(np.uint64)
        kernels.number_short_texts(_texts(texts), self._table, True, codes.astype(np.int32))

    def codes(self, column: Column) -> Array:
        """-1 for other texts; anything for null."""
        kernels.number_short_texts(_texts(column), self._table, False, codes := pooled(len(column), np.int32))
        return codes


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
