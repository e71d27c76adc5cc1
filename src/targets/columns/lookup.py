"""Finding equal values by hashing, and text by a pattern or by its order. It loads Numba."""

import numpy as np

from targets.columns import kernels
from targets.columns.column import Array, Column, concatenate, pooled
from targets.columns.literals import text_array
from targets.columns.stored_texts import StoredTexts
from targets.errors import TargetsError
from targets.memo import cached_property

_ALL_KNOWN = np.zeros(0, bool)


class Lookup:
    """A column's distinct values in the order of their first rows, and each row's place among them. Null is one."""

    def __init__(self, column: Column) -> None:
        self.distinct, self._null = Column.nulls(0, column.type), -1
        self._words, self._slots = np.empty(0, np.uint64), np.empty(0, np.int32)
        self.places = self.add(column)

    def add(self, column: Column) -> Array:
        """Gives the places of more rows of the same type. Their new values come after the others."""
        rows, old, words, known = len(column), len(self.distinct), _words(column), column.known()
        if old + rows >= 2**31:
            raise TargetsError(f"{old + rows:,} keys are too many to hold at once; select fewer sources")
        if len(self._words) < old + rows:
            self._words, before = np.empty(2 * old + rows, np.uint64), self._words
            self._words[:old] = before[:old]
        known, state = Column.of(_ALL_KNOWN if known is None else known).frozen(), np.array([0, old, self._null, old])
        places, firsts, done, count = pooled(rows, np.int32), np.empty(rows, np.int64), 0, old
        while done < rows or not len(self._slots):
            if count >= self._room:
                # A small table stays nearly empty. Where hardly any value has come twice, all may differ.
                small = min(max(min(32 * rows, 1 << 16), 16 * count, 64), kernels.CACHED_SLOTS)
                expected = max(old + rows, count) if count - old > 0.9 * done else 2 * count
                self._slots = np.full(1 << (max(small, 3 * expected) - 1).bit_length(), -1, np.int32)
                kernels.fill_slots(self._words[:count], self._null, self._slots)
            table = self._words, _texts(self.distinct), self._slots, self._room
            kernels.encode(words, known, _texts(column), places, firsts, *table, state)
            done, count, self._null, _ = state.tolist()
        if count > old:
            new = (column if count - old == rows else column.take(firsts[: count - old])).at_hand()
            self.distinct = concatenate([self.distinct, new]) if old else new
            vars(self).pop("_sieve", None)
        return places

    @property
    def _room(self) -> int:
        return len(self._slots) // (8 if len(self._slots) < kernels.CACHED_SLOTS else 2)

    @cached_property
    def _sieve(self) -> Array:
        sieve = np.zeros(1 << max(len(self.distinct) // 4, 1023).bit_length(), np.uint64)
        kernels.fill_sieve(self._words[: len(self.distinct)], sieve)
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


def compared(column: Column, text: str) -> Column:
    """-1, 0 or 1 for each text that comes before this one, equals it, or comes after it."""
    other = Column(column.type, text_array([text]))
    kernels.compare_texts(_texts(column), _texts(other), signs := pooled(len(column), np.int8))
    return Column.of(signs, column.known())


def sort_keys(column: Column, rows: Array, skipped: int) -> Array:
    """Numbers that sort as the next seven bytes of these rows' texts do. Their last byte is 8 where more follow."""
    kernels.text_keys(_texts(column), rows, skipped, keys := pooled(len(rows), np.uint64))
    return keys


def _words(column: Column) -> Array:
    """Equal for equal values. Only for text may they be equal otherwise."""
    if column.type.is_text:
        kernels.hash_texts(_texts(column), words := pooled(len(column), np.uint64))
    elif column.type.dtype in ("int64", "uint64"):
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
