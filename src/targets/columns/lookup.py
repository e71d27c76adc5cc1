"""Finding equal values by hashing, and text by a pattern. It loads Numba."""

import numpy as np
import pyarrow as pa

from targets.columns import kernels
from targets.columns.column import Array, Column, pooled
from targets.errors import TargetsError

_ALL_KNOWN = np.zeros(0, bool)


class Lookup:
    """A column's distinct values in the order of their first rows, and each row's place among them. Null is one."""

    def __init__(self, column: Column) -> None:
        if len(column) >= 2**31:
            raise TargetsError(f"{len(column):,} keys are too many to hold at once; select fewer sources")
        known, self.places = column.known(), pooled(len(column), np.int32)
        firsts, words = np.empty(len(column), np.int64), np.empty(len(column), np.uint64)
        known = Column.of(_ALL_KNOWN if known is None else known).frozen()
        count, self._slots = kernels.encode(_words(column), known, _texts(column), self.places, firsts, words)
        self.distinct, self._words = column if count == len(column) else column.take(firsts[:count]), words[:count]

    def find(self, column: Column) -> Array:
        """The places of other values of the same type; -1 for null, and for those that are not there."""
        places = pooled(len(column), np.int32)
        kernels.find(_words(column), _texts(column), self._slots, self._words, _texts(self.distinct), places)
        return places if (known := column.known()) is None else np.where(known, places, np.int32(-1))


def matches(column: Column, parts: list[str]) -> Column:
    """Which texts are made of up to three parts, with anything between them."""
    first, *middle, last = parts if len(parts) > 1 else [*parts, ""]
    pattern = Column(column.type, pa.array([first, "".join(middle), last], pa.large_string()))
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
    _, offsets, data = column.values.buffers()
    start, size = (data.address, data.size) if data else (0, 0)
    return kernels.Texts(offsets.address + 8 * column.values.offset, start, start + size)
