"""Numbers for the distinct values of a key, null included, shared by threads."""

import threading
from collections.abc import Callable

import numpy as np

from targets.columns import Array, Column, concatenate, pooled
from targets.columns.lookup import Lookup, ShortTexts
from targets.errors import TargetsError
from targets.views import kernels

_Table = Callable[[Column], Array]  # gives codes, and -1 for the values that it lacks
_FEW_ROWS, _SAMPLED_ROWS = 1 << 13, 1 << 12  # with fewer, a table does not pay; it starts from so many
_WIDEST, _MOST_TEXTS = 1 << 20, 1 << 11
_ALL_VALID = Column.of(np.zeros(0, bool)).frozen()


class Codes:
    """Most keys are whole numbers in a narrow range, or a few short texts. A table then spares most of the work."""

    def __init__(self, most: int, refusal: str, first: int = 0) -> None:
        """The codes count from `first`."""
        self.values = Column.nulls(0)
        self._most, self._refusal, self._first, self._lock = most, refusal, first, threading.Lock()
        self._table: tuple[Column, _Table | None] | None = None  # with the values that it was made from

    def of(self, column: Column) -> Array:
        if column.type.width is not None:
            raise TargetsError("cannot group by a vector; pick an element, such as flux[0]")
        if len(column) < _FEW_ROWS or not (table := self._table_for(column)):
            return self._hashed(column)
        if (codes := table(column)).min() < 0:
            if len(missing := np.flatnonzero(codes < 0)) * 2 > len(column):
                return self._hashed(column)
            codes[missing] = self._hashed(column.take(missing))
        return codes

    def _table_for(self, column: Column) -> _Table | None:
        if column.type.is_open or (self._table and not self._table[1]):
            return None
        if not self._table or column.type != self.values.type:  # a calculator's type may widen
            self._hashed(column.take(np.arange(0, len(column), len(column) // _SAMPLED_ROWS + 1)))
        if not (made := self._table) or made[0] is not self.values:
            is_null = (values := self.values).null_rows()
            known, null = np.flatnonzero(~is_null), int(is_null.argmax()) + self._first if is_null.any() else -1
            make = _text_table if values.type.is_text else _number_table
            made = self._table = values, make(values.take(known), known + self._first, null)
        return made[1]

    def _hashed(self, column: Column) -> Array:
        # Floats go by their bits at first, which spares a search for NaN and -0.0 in all rows
        own = Lookup(Column.of(column.values.view(f"i{column.values.itemsize}")) if column.type.is_float else column)
        distinct = own.distinct
        if column.type.is_float:
            distinct = Column(column.type, distinct.values.view(column.values.dtype) + 0.0)
        with self._lock:
            known, both = len(self.values), concatenate([self.values, distinct])
            merged = Lookup(both)
            if len(merged.distinct) > self._most:
                raise TargetsError(self._refusal)
            self.values = merged.distinct
        kernels.renumber(own.places, merged.places[known:] + self._first)
        return own.places


def _number_table(values: Column, codes: Array, null: int) -> _Table | None:
    numbers = values.values.astype(float)
    low, high = (numbers.min(), numbers.max()) if len(numbers) else (0.0, 0.0)
    if not (max(-low, high) < 2**52 and high - low < _WIDEST and (numbers == np.rint(numbers)).all()):
        return None
    table = np.full(int(high - low) + 3, -1, np.int32)
    table[0], table[(numbers - low).astype(np.int64) + 2] = null, codes

    def look_up(column: Column) -> Array:
        valid = _ALL_VALID if column.valid is None else Column.of(column.valid).frozen()
        kernels.look_up(column.frozen(), valid, low, table, found := pooled(len(column), np.int32))
        return found

    return look_up


def _text_table(values: Column, codes: Array, null: int) -> _Table | None:
    if len(values) > _MOST_TEXTS:
        return None
    table = ShortTexts(values, codes)

    def look_up(column: Column) -> Array:
        found = table.codes(column)
        return found if (known := column.known()) is None else np.where(known, found, np.int32(null))

    return look_up
