"""The three ways to put sources in cells: pixels along axes, HEALPix cells, and groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from targets.columns import FLOAT, Array, Column, pooled
from targets.errors import TargetsError
from targets.memo import cached_property
from targets.model.views import Axis, Binned, Reducing, SkyMap
from targets.sky import healpix
from targets.views import kernels
from targets.views.codes import Codes
from targets.views.kernels import SPARE

MOST_GROUPS = 10_000_000
_STRIDE = 16


class Cells(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def locate(self, keys: Sequence[Column], rows: int) -> Array:
        """Each row's cell, numbered as the kernels expect."""


@dataclass(frozen=True)
class Pixels:
    axes: tuple[Axis, ...]  # with ranges

    @cached_property
    def edges(self) -> tuple[Array, ...]:
        ranges = cast(list[tuple[float, float]], [axis.range for axis in self.axes])
        return tuple(
            (np.geomspace if a.log else np.linspace)(*own, a.bins + 1) for a, own in zip(self.axes, ranges, strict=True)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.bins for axis in reversed(self.axes))

    def locate(self, keys: Sequence[Column], rows: int) -> Array:
        return self.count(keys, np.zeros(0, np.uint32), locate=True)

    def count(self, keys: Sequence[Column], counts: Array, *, locate: bool) -> Array:
        """Counts and locates in one pass."""
        cells = pooled(len(keys[0]) * locate, np.int32)
        x, y_edges = numbers(keys[0]), self.edges[1] if len(self.axes) == 2 else np.empty(0)
        y = numbers(keys[1]) if len(y_edges) else x
        kernels.count_pixels(x, self.edges[0], self.axes[0].log, y, y_edges, self.axes[-1].log, counts, cells)
        return cells


@dataclass(frozen=True)
class SkyCells:
    order: int
    disc: tuple[float, float, float] | None
    in_order: bool  # whether the rows come sorted by cell

    @cached_property
    def numbers(self) -> Array:
        return healpix.cells_within(self.order, *self.disc) if self.disc else np.arange(12 * 4**self.order)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.numbers) if self.disc else 12 * 4**self.order,)

    def locate(self, keys: Sequence[Column], rows: int) -> Array:
        longitude, latitude = (key.values for key in keys)
        whole = (rows - 1) // _STRIDE * _STRIDE
        if not self.in_order or whole <= 0:
            return self.places(longitude, latitude)
        # Where two rows share a cell, so do those between them
        marks = self._cell_numbers(longitude[: whole + 1 : _STRIDE], latitude[: whole + 1 : _STRIDE])
        mixed = np.flatnonzero(marks[1:] != marks[:-1])
        if len(mixed) * 2 > len(marks):
            return self.places(longitude, latitude)
        cells = np.empty(rows, np.int32)
        groups = cells[:whole].reshape(-1, _STRIDE)
        groups[:] = self.numbered(marks[:-1])[:, None]
        rest = (each[:whole].reshape(-1, _STRIDE).take(mixed, axis=0).ravel() for each in (longitude, latitude))
        groups[mixed] = self.places(*rest).reshape(-1, _STRIDE)
        cells[whole:] = self.places(longitude[whole:], latitude[whole:])
        return cells

    def places(self, longitude: Array, latitude: Array) -> Array:
        return self.numbered(self._cell_numbers(longitude, latitude))

    def _cell_numbers(self, longitude: Array, latitude: Array) -> Array:
        position = (Column.of(each).cast(FLOAT).frozen() for each in (longitude, latitude))
        found: Array = healpix.cells(*position) >> 2 * (healpix.ORDER - self.order)
        return found

    def numbered(self, found: Array) -> Array:
        """From HEALPix's numbers to those that the kernels expect."""
        places, known = found, found < 12 * 4**self.order
        if self.disc:
            places = np.searchsorted(self.numbers, found)
            known = self.numbers.take(places, mode="clip") == found
        return np.where(known, places + SPARE, 0).astype(np.int32)


class Groups:
    """A cell for each distinct set of keys. They grow in number as rows come."""

    def __init__(self, keys: int) -> None:
        refusal = f"there are over {MOST_GROUPS:,} groups; group by a coarser expression, or select fewer sources"
        # The first key's; then for each further key its own, and those of its pairs with all before it
        self._codes = [Codes(MOST_GROUPS, refusal, SPARE * (at == 2 * keys - 2)) for at in range(2 * keys - 1)]
        self._only = np.zeros(0, np.int32)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self._codes[-1].values) if self._codes else 1,)

    def locate(self, keys: Sequence[Column], rows: int) -> Array:
        if not keys:
            if len(cells := self._only) < rows:
                (cells := pooled(rows, np.int32)).fill(SPARE)
                self._only = cells
            return cells[:rows]
        cells = self._codes[0].of(keys[0])
        for codes, pairs, key in zip(self._codes[1::2], self._codes[2::2], keys[1:], strict=True):
            kernels.pair(cells, codes.of(key), both := pooled(rows, np.int64))
            cells = pairs.of(Column.of(both))
        return cells

    def keys(self) -> list[Column]:
        """Of each cell."""
        cells, found = np.arange(self.shape[0]), list[Column]()
        for codes, pairs in zip(self._codes[-2::-2], self._codes[:0:-2], strict=True):
            cells, own = _unpaired(pairs.values.values.astype(np.int64)[cells])
            found.insert(0, codes.values.take(own))
        return [codes.values.take(cells) for codes in self._codes[:1]] + found


def _unpaired(pairs: Array) -> tuple[Array, Array]:
    """The way back from `kernels.pair`."""
    greater = np.sqrt(pairs).astype(np.int64)
    rest = pairs - greater**2
    return np.minimum(rest, greater), np.where(rest < greater, greater, rest - greater)


def cells_of(view: Reducing) -> Cells:
    """For a view whose axes, if it has any, have ranges."""
    if isinstance(view, SkyMap):
        return SkyCells(view.order, view.disc, in_order=view.frame == "icrs")
    return Pixels(view.axes) if isinstance(view, Binned) else Groups(len(view.keys))


def numbers(column: Column) -> Array:
    """As the kernels take them, with NaN for null."""
    if column.type.is_text or column.type.width is not None:
        raise TargetsError(f"an axis needs one number for each source, and not {column.type}")
    return (column if column.type.is_float else column.cast(FLOAT)).frozen()
