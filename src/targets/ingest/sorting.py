"""Sorting rows by cell, out of core: sorted runs go to disk, and are merged one stretch of the sky at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numba import njit

from targets.columns import Array, Column
from targets.storage.files import mapped

_SAMPLES_PER_STRETCH = 4096


@dataclass(frozen=True)
class SortedRun:
    """An Arrow file whose last column holds the cells."""

    path: Path
    rows: int
    column_bytes: list[int]
    nullable: list[bool]

    @staticmethod
    def write(path: Path, columns: list[Column], cells: Array) -> "SortedRun":
        order = stable_order(cells)
        arrays = [column.take(order).to_arrow(keep_nan=True) for column in [*columns, Column.of(cells)]]
        batch = pa.RecordBatch.from_arrays(arrays, [str(place) for place in range(len(arrays))])
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, batch.schema) as writer:
            writer.write_batch(batch)
        nullable = [not column.type.is_float and column.known() is not None for column in columns]
        return SortedRun(path, len(cells), [array.nbytes for array in arrays], nullable)

    def open(self) -> pa.RecordBatch:
        """Mapped anew for each use, so that the pages read do not pile up in the process."""
        return pa.ipc.open_stream(mapped(self.path)).read_next_batch()

    def cells(self) -> Array:
        cells: Array = Column.from_arrow(self.open().column(len(self.nullable))).values
        return cells


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of the result: a slice of each run, and the order that merges them."""

    slices: list[pa.RecordBatch]
    order: Array

    @staticmethod
    def merge(slices: list[tuple[SortedRun, int, int]]) -> "Stretch":
        batches = [run.open().slice(start, stop - start) for run, start, stop in slices]
        return Stretch(batches, stable_order(_joined(batches, batches[0].num_columns - 1).values))

    def column(self, place: int) -> Column:
        return _joined(self.slices, place).take(self.order)


def stretches(runs: list[SortedRun], rows: int) -> Iterator[list[tuple[SortedRun, int, int]]]:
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
        before, after = (np.searchsorted(run.cells(), cell[chosen], side) for side in ("left", "right"))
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
    packed: Array = _pack(cells, low, dropped, place_bits)
    packed.sort()
    _unpack(packed, cells, place_bits)
    return packed


@njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def _pack(cells: Array, low: int, dropped: int, place_bits: int) -> Array:
    packed = np.empty(len(cells), np.int64)
    for place in range(len(cells)):
        packed[place] = (((cells[place] - low) >> dropped) << place_bits) | place
    return packed


@njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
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


def _joined(batches: list[pa.RecordBatch], place: int) -> Column:
    return Column.from_arrow(pa.concat_arrays([batch.column(place) for batch in batches]))
