"""Sets of sources within one segment."""

import array

import numpy as np
from pyroaring import AbstractBitMap, BitMap

from targets.columns.column import Array, Column, pooled, span_of
from targets.columns.loading import kernels_pay
from targets.memo import cached_property

_MANY = 1 << 14


class Rows:
    """Ascending positions in a segment: a range, which reads without a copy, or an array. It never changes."""

    def __init__(self, index: slice | Array) -> None:
        self.index = index

    @staticmethod
    def between(start: int, stop: int) -> "Rows":
        return Rows(slice(start, stop))

    @staticmethod
    def from_bitmap(bitmap: AbstractBitMap) -> "Rows":
        if bitmap and bitmap.max() - bitmap.min() + 1 == len(bitmap):
            return Rows.between(bitmap.min(), bitmap.max() + 1)
        return Rows(np.frombuffer(bitmap.to_array(), np.uint32).astype(np.int64))

    @staticmethod
    def join(parts: list["Rows"]) -> "Rows":
        """Of sets that follow each other."""
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) > 1 and parts[-1].span[1] - parts[0].span[0] == sum(map(len, parts)):
            return Rows.between(parts[0].span[0], parts[-1].span[1])
        return parts[0] if len(parts) == 1 else Rows(np.concatenate([part.positions() for part in parts]))

    def __len__(self) -> int:
        return int(self.index.stop - self.index.start) if isinstance(self.index, slice) else len(self.index)

    @property
    def span(self) -> tuple[int, int]:
        """The first position, and one past the last."""
        return span_of(self.index)

    def positions(self) -> Array:
        return np.arange(self.index.start, self.index.stop) if isinstance(self.index, slice) else self.index

    @cached_property
    def _blocks(self) -> dict[int, list[int]]:
        return {}

    def blocks(self, size: int) -> list[int]:
        """The blocks of this size that hold any of the rows."""
        if size not in self._blocks:
            if isinstance(self.index, slice):
                self._blocks[size] = list(range(self.index.start // size, (self.index.stop - 1) // size + 1))
            elif len(self) > 8 * len(spanned := range(self.span[0] // size, (self.span[1] - 1) // size + 2)):
                edges = np.searchsorted(self.index, np.arange(spanned.start, spanned.stop) * size)
                self._blocks[size] = (np.flatnonzero(np.diff(edges)) + spanned.start).tolist()
            else:
                each = self.index // size
                self._blocks[size] = [int(each[0]), *each[1:][each[1:] != each[:-1]].tolist()]
        return self._blocks[size]

    def bitmap(self) -> BitMap:
        return self._bitmap.copy()

    @cached_property
    def _bitmap(self) -> BitMap:
        if isinstance(self.index, slice):
            return BitMap(range(*self.span))
        return BitMap(array.array("I", self.index.astype(np.uint32).tobytes()))

    def part(self, start: int, stop: int) -> "Rows":
        """The rows from one place up to another."""
        if isinstance(self.index, slice):
            return Rows.between(self.index.start + start, min(self.index.start + stop, self.index.stop))
        return Rows(self.index[start:stop])

    def take(self, places: Array) -> "Rows":
        """The rows at these ascending places."""
        if len(places) == len(self):
            return self
        return Rows(places + self.index.start if isinstance(self.index, slice) else self.index[places])

    def where(self, keep: Array) -> "Rows":
        if len(self) < _MANY or keep.dtype != bool or not kernels_pay(len(self) // 4):
            return self.take(np.flatnonzero(keep))
        if (count := int(np.count_nonzero(keep))) == len(self):
            return self
        from targets.columns.row_kernels import list_true

        is_range = isinstance(self.index, slice)
        list_true(Column.of(keep.view(np.uint8)).frozen(), self.span[0] * is_range, found := pooled(count, np.int64))
        return Rows(found) if is_range else self.take(found)

    def find(self, other: "Rows") -> Array | None:
        """As `places_of`; None if the others are not all here."""
        if len(other) > len(self):
            return None
        places = self.places_of(other)
        is_subset = np.array_equal(self.positions().take(places, mode="clip"), other.positions())
        return places if is_subset else None

    def ranks_of(self, subset: "Rows") -> "Rows":
        """As `places_of`, but a range where that is plain."""
        if len(subset) == len(self):
            return Rows.between(0, len(self))
        start, stop = subset.span
        if isinstance(self.index, slice):
            first, last = start - self.index.start, stop - self.index.start
        else:
            first, last = np.searchsorted(self.index, [start, stop]).tolist()
        return Rows.between(first, last) if last - first == len(subset) else Rows(self.places_of(subset))

    def places_of(self, subset: "Rows") -> Array:
        """Where the rows of a subset stand among these."""
        if isinstance(self.index, slice):
            places: Array = subset.positions() - self.index.start
            return places
        positions = subset.positions()
        breaks = np.flatnonzero(positions[1:] - positions[:-1] != 1) + 1
        if len(breaks) * 4 >= len(positions):
            return np.searchsorted(self.index, positions)
        # A region's rows come in long runs, and only the first of each needs a search
        starts = np.concatenate([[0], breaks])
        shifts = np.searchsorted(self.index, positions[starts]) - positions[starts]
        return np.asarray(positions + np.repeat(shifts, np.diff(starts, append=len(positions))))


def stretches(firsts: Array, counts: Array) -> Array:
    """From each first number, that many in a row."""
    ends = np.cumsum(counts)
    numbers: Array = np.arange(ends[-1] if len(ends) else 0) + np.repeat(firsts - (ends - counts), counts)
    return numbers
