"""Columns that are not simply a segment's files: rows held in memory, and stored ones with corrections laid over."""

from typing import Protocol

import numpy as np
import pyarrow.compute as pc

from targets.columns import FLOAT, Array, Column, Rows, Type
from targets.expressions.pruning import Statistics
from targets.storage.layout import BLOCK_ROWS, ZONE


class ColumnSource(Protocol):
    block_rows: int

    def statistics(self, type_: Type) -> Statistics: ...

    def read(self, rows: Rows) -> Column: ...

    def extremes(self, rows: Rows, type_: Type) -> tuple[Column, Column] | None: ...


class HeldColumn:
    block_rows = BLOCK_ROWS

    def __init__(self, column: Column) -> None:
        self._column = column

    def statistics(self, type_: Type) -> Statistics:
        return _summarised(self._column, np.arange(0, len(self._column), self.block_rows))

    def read(self, rows: Rows) -> Column:
        return self._column.take(rows.index)

    def extremes(self, rows: Rows, type_: Type) -> None:
        return None


class Unmarked:
    """Zero for every row."""

    def __init__(self, block_rows: int, rows: int, type_: Type) -> None:
        self.block_rows, self._blocks, self._dtype = block_rows, -(-rows // block_rows), type_.dtype

    def statistics(self, type_: Type) -> Statistics:
        zeros = Column.of(np.zeros(self._blocks, self._dtype))
        return Statistics(np.zeros(self._blocks, bool), np.ones(self._blocks, bool), (zeros, zeros))

    def read(self, rows: Rows) -> Column:
        return Column.of(np.zeros(len(rows), self._dtype))

    def extremes(self, rows: Rows, type_: Type) -> None:
        return None


class PatchedColumn:
    def __init__(self, below: ColumnSource, positions: Array, values: Column) -> None:
        """The positions ascend, and the values' type holds those below."""
        self._below, self.positions, self.values = below, positions, values
        self.block_rows = below.block_rows
        self._statistics: Statistics | None = None

    def statistics(self, type_: Type) -> Statistics:
        """Wide enough for the old values and the new."""
        if self._statistics is None:
            blocks, starts = np.unique(self.positions // self.block_rows, return_index=True)
            old, new = self._below.statistics(type_), _summarised(self.values, starts)
            has_nulls, has_values = old.has_nulls.copy(), old.has_values.copy()
            has_nulls[blocks] |= new.has_nulls
            has_values[blocks] |= new.has_values
            bounds = old.bounds and _widened(old.bounds, blocks, new, ~old.has_values[blocks])
            self._statistics = Statistics(has_nulls, has_values, bounds)
        return self._statistics

    def read(self, rows: Rows) -> Column:
        column, (places, own) = self._below.read(rows), self.among(rows)
        return overlaid(column.cast(self.values.type), places, self.values.take(own)) if len(places) else column

    def among(self, rows: Rows) -> tuple[Array, Array]:
        """The places of the patched ones among these rows, and among the patched."""
        first, last = np.searchsorted(self.positions, rows.span)
        near = self.positions[first:last]
        if isinstance(rows.index, slice):
            return near - rows.index.start, np.arange(first, last)
        places = np.searchsorted(rows.index, near)
        found = np.flatnonzero(rows.index[places] == near)
        return places[found], found + first

    def extremes(self, rows: Rows, type_: Type) -> None:
        return None


def overlaid(column: Column, places: Array, new: Column) -> Column:
    """A copy, with new values of its type in these ascending places."""
    if column.type.is_text:
        is_new = np.zeros(len(column), bool)
        is_new[places] = True
        return Column(column.type, pc.replace_with_mask(column.values, Column.of(is_new).to_arrow(), new.values))
    values, valid = column.values.copy(), None
    values[places] = new.values
    if column.valid is not None or new.valid is not None:
        valid = np.ones(values.shape, bool) if column.valid is None else column.valid.copy()
        valid[places] = True if new.valid is None else new.valid
    return Column(column.type, values, valid, column.complete and new.known() is None)


def zones_around(ra: Column, dec: Column, blocks: Array, starts: Array) -> Array:
    """A box for each of these blocks, around its run of the positions."""
    zones: Array = np.zeros(len(blocks), ZONE)
    zones["block"], placed = blocks, np.ones(len(blocks), bool)
    for role, column in (("ra", ra), ("dec", dec)):
        known = _summarised(column.cast(FLOAT), starts)
        assert known.bounds
        zones[f"{role}_min"], zones[f"{role}_max"] = (each.values for each in known.bounds)
        placed &= known.has_values
    return zones[placed]


def _summarised(column: Column, starts: Array) -> Statistics:
    """Of the runs of rows from these starts."""
    null = column.null_rows()
    has_nulls, has_values = np.logical_or.reduceat(null, starts), np.logical_or.reduceat(~null, starts)
    if column.type.is_text or column.type.width is not None:
        return Statistics(has_nulls, has_values, None)
    values = column.values
    lows = highs = values
    if column.valid is not None and len(values):
        lows, highs = np.where(null, values.max(), values), np.where(null, values.min(), values)
    bounds = Column.of(np.fmin.reduceat(lows, starts)), Column.of(np.fmax.reduceat(highs, starts))
    return Statistics(has_nulls, has_values, bounds)


def _widened(old: tuple[Column, Column], places: Array, new: Statistics, was_empty: Array) -> tuple[Column, Column]:
    assert new.bounds
    ends = []
    for before, added, wider in zip(old, new.bounds, (np.fmin, np.fmax), strict=True):
        values = before.values.copy()
        both = np.where(was_empty, added.values, wider(values[places], added.values))
        values[places[new.has_values]] = both[new.has_values]
        ends.append(Column.of(values))
    return ends[0], ends[1]
