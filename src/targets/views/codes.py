"""Numbers for the distinct values of a key, null included, shared by threads."""

import threading
from typing import NamedTuple

import numpy as np

from targets.columns import Array, Column, concatenate, pooled
from targets.columns.lookup import Lookup
from targets.errors import TargetsError
from targets.views import kernels

_FEW_ROWS, _SAMPLED = 1 << 13, 16  # with fewer rows, a table does not pay; it starts from one row in so many
_WIDEST = 1 << 20
_ALL_VALID = Column.of(np.zeros(0, bool)).frozen()


class _Table(NamedTuple):
    """Most keys are whole numbers in a narrow range, and need no hashing."""

    values: Column
    low: float
    codes: Array  # as `kernels.look_up` takes them

    @staticmethod
    def of(values: Column, first: int) -> "_Table | None":
        known = np.flatnonzero(~(is_null := values.null_rows()))
        numbers = values.values[known].astype(float) if len(known) else np.zeros(0)
        low, high = (numbers.min(), numbers.max()) if len(known) else (0.0, 0.0)
        if not (max(-low, high) < 2**52 and high - low < _WIDEST and (numbers == np.rint(numbers)).all()):
            return None
        codes = np.full(int(high - low) + 3, -1, np.int32)
        codes[(numbers - low).astype(np.int64) + 2] = known + first
        codes[0] = is_null.argmax() + first if is_null.any() else -1
        return _Table(values, low, codes)


class Codes:
    def __init__(self, most: int, refusal: str, first: int = 0) -> None:
        """The codes count from `first`."""
        self.values = Column.nulls(0)
        self._most, self._refusal, self._first, self._lock = most, refusal, first, threading.Lock()
        self._table: _Table | None = _Table.of(self.values, first)

    def of(self, column: Column) -> Array:
        if column.type.width is not None:
            raise TargetsError("cannot group by a vector; pick an element, such as flux[0]")
        if len(column) < _FEW_ROWS or column.type.is_text or column.type.is_open or not self._table:
            return self._hashed(column)
        if not len(self.values) or column.type != self.values.type:  # a calculator's type may widen
            self._hashed(column.take(slice(None, None, _SAMPLED)))
        table: _Table | None = self._table
        if table and table.values is not (values := self.values):
            table = self._table = _Table.of(values, self._first)
        if not table:
            return self._hashed(column)
        valid = _ALL_VALID if column.valid is None else Column.of(column.valid).frozen()
        if kernels.look_up(column.frozen(), valid, table.low, table.codes, codes := pooled(len(column), np.int32)):
            missing = np.flatnonzero(codes < 0)
            codes[missing] = self._hashed(column.take(missing))
        return codes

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
