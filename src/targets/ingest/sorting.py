"""Sorting rows by cell, out of core: sorted runs go to disk, and are merged one stretch of the sky at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from targets.columns import Array, Column
from targets.compiling import kernel
from targets.ingest.runs import CELLS, Slice, SortedRun, read_column

_SAMPLES_PER_STRETCH = 4096


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of the result: a slice of each run, and the order that merges them."""

    slices: list[Slice]
    order: Array

    @staticmethod
    def merge(slices: list[Slice]) -> "Stretch":
        return Stretch(slices, stable_order(read_column(slices, CELLS).values))

    def column(self, place: int) -> Column:
        return read_column(self.slices, place).take(self.order)


def write_sorted(path: Path, columns: list[Column], cells: Array) -> SortedRun:
    order = stable_order(cells)
    return SortedRun.write(path, (column.take(order) for column in [*columns, Column.of(cells)]))


def stretches(runs: list[SortedRun], rows: int) -> Iterator[list[Slice]]:
    """Slices of the runs, about `rows` at a time however crowded the sky, since even equal cells can be parted."""
    if not runs:
        return
    step = max(rows // _SAMPLES_PER_STRETCH, 1)
    samples = [run.cells()[step - 1 :: step].copy() for run in runs]
    cell = np.concatenate(samples)
    owner = np.repeat(np.arange(len(runs)), [len(each) for each in samples])
    place = np.concatenate([np.arange(1, len(each) + 1) * step for each in samples])
    every = max(rows // step, 1)
    chosen = np.argsort(cell, kind="stable")[every - 1 :: every]
    cuts = []
    for number, run in enumerate(runs):
        # Among equal cells, earlier runs come first
        cells = run.cells()
        before, after = np.searchsorted(cells, cell[chosen], "left"), np.searchsorted(cells, cell[chosen], "right")
        inner = np.select([owner[chosen] > number, owner[chosen] < number], [after, before], place[chosen])
        cuts.append([0, *inner.tolist(), run.rows])
    for starts, stops in itertools.pairwise(zip(*cuts, strict=True)):
        if slices := [each for each in zip(runs, starts, stops, strict=True) if each[1] < each[2]]:
            yield slices


def stable_order(cells: Array) -> Array:
    """As a stable argsort, several times quicker: NumPy's vectorised sort orders the cells' leading bits."""
    place_bits = max(len(cells) - 1, 1).bit_length()
    low = int(cells.min())
    dropped = max((int(cells.max()) - low).bit_length() + place_bits - 63, 0)
    packed: Array = _pack(cells, low, dropped, place_bits, np.empty_like(cells))
    packed.sort()
    _unpack(packed, cells, place_bits)
    return packed


@kernel()
def _pack(cells: Array, low: int, dropped: int, place_bits: int, packed: Array) -> Array:
    for place in range(len(cells)):
        packed[place] = (((cells[place] - low) >> dropped) << place_bits) | place
    return packed


@kernel()
def _unpack(packed: Array, cells: Array, place_bits: int) -> None:
    """Leave only the places, settling by the whole cell those whose leading bits are equal."""
    start = 0
    while start < len(packed):
        leading, stop = packed[start] >> place_bits, start
        while stop < len(packed) and packed[stop] >> place_bits == leading:
            packed[stop] &= (1 << place_bits) - 1
            stop += 1
        if stop - start > 1:
            tied = packed[start:stop].copy()
            packed[start:stop] = tied[np.argsort(cells[tied], kind="mergesort")]
        start = stop
