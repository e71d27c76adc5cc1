"""A part of the sky as ranges of nested HEALPix cells: what a MOC describes."""

import base64
from dataclasses import dataclass

import numpy as np

from targets.sky.regions import Array

ORDER = 29  # as in `healpix`, which would load Numba
CELLS = 12 << (2 * ORDER)
_MOST_ORDER_IN_32_BITS = 14


@dataclass(frozen=True, eq=False)
class Coverage:
    edges: Array  # ascending cells of order 29: a range's first, one past its last, the next range's first, ...

    @staticmethod
    def of(starts: Array, stops: Array) -> "Coverage":
        """From ranges in any order, which may overlap. Equal areas give equal edges."""
        starts, stops = (np.sort(ends[starts < stops]) for ends in (starts, stops))
        gaps = np.flatnonzero(starts[1:] > stops[:-1])
        return Coverage(np.sort(np.concatenate([starts[:1], stops[gaps], starts[gaps + 1], stops[-1:]])))

    @staticmethod
    def unpacked(order: int, text: str) -> "Coverage":
        return Coverage(np.frombuffer(base64.b64decode(text), _dtype(order)).astype(np.int64) << 2 * (ORDER - order))

    def packed(self) -> tuple[int, str]:
        """The lowest order that holds the edges, and the edges at that order. Both are in the stored format."""
        bits = int(np.bitwise_or.reduce(self.edges, initial=1 << 2 * ORDER))
        order = ORDER - ((bits & -bits).bit_length() - 1) // 2
        return order, base64.b64encode((self.edges >> 2 * (ORDER - order)).astype(_dtype(order)).tobytes()).decode()

    @property
    def square_degrees(self) -> float:
        return int((self.edges[1::2] - self.edges[::2]).sum()) / CELLS * 360**2 / np.pi

    def holds(self, cells: Array) -> Array:
        """Cells in sky order lie close together, so most of the edges need no search."""
        first, last = np.searchsorted(self.edges, [cells.min(initial=CELLS), cells.max(initial=0)], "right")
        if first >= last:
            return np.full(len(cells), first % 2 == 1)
        odd: Array = np.searchsorted(self.edges[first:last], cells, "right") & 1 != first & 1
        return odd

    def meets(self, lows: Array, highs: Array) -> tuple[Array, Array]:
        """For stretches of cells, ends included: whether it holds any of each, and whether it holds all."""
        first, last = np.searchsorted(self.edges, lows, "right"), np.searchsorted(self.edges, highs, "right")
        starts_inside = first % 2 == 1
        return starts_inside | (first < last), starts_inside & (first == last)


def _dtype(order: int) -> str:
    return "<u4" if order <= _MOST_ORDER_IN_32_BITS else "<u8"
