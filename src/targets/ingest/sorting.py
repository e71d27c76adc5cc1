"""Sorting rows by cell, out of core: sorted runs go to disk, and are merged one stretch of the sky at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from targets.columns import Array, Column
from targets.compiling import kernel
from targets.ingest.runs import CELLS, Slice, SortedRun, pooled, read_column

_SAMPLES_PER_STRETCH = 4096
_MOST_BUCKETS = 4096  # their ends stay in the processor's cache
_FEW = 24  # rows of a bucket that is not dealt again


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of the result: a slice of each run, and the order that merges them."""

    slices: list[Slice]
    order: Array

    @staticmethod
    def merge(slices: list[Slice]) -> "Stretch":
        return Stretch(slices, stably_sorted(read_column(slices, CELLS).values)[1])

    def column(self, place: int) -> Column:
        return read_column(self.slices, place).take(self.order)


def write_sorted(path: Path, columns: list[Column], cells: Array, first_row: int) -> SortedRun:
    """After the columns come each row's number in the input, and its cell."""
    ordered, order = stably_sorted(cells)
    added = Column.of(order + np.uint32(first_row)), Column.of(ordered)
    return SortedRun.write(path, itertools.chain((column.take(order) for column in columns), added))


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


def stably_sorted(cells: Array) -> tuple[Array, Array]:
    """The cells in order, and the place that each had."""
    ordered, places = pooled(len(cells), "int64"), pooled(len(cells), "uint32")
    _radix_sort(cells, ordered, places)
    return ordered, places


@kernel()
def _radix_sort(cells: Array, ordered: Array, places: Array) -> None:
    """Deal the rows into buckets by their leading bits, and each large bucket again by the bits that differ in it."""
    pending = [(0, len(cells))]
    while pending:
        start, stop = pending.pop()
        is_all, into_keys, into_places = stop - start == len(cells), ordered[start:stop], places[start:stop]
        keys = cells if is_all else into_keys.copy()
        origins = np.arange(len(cells), dtype=np.uint32) if is_all else into_places.copy()
        low = high = keys[0]
        for row in range(len(keys)):
            low, high = min(low, keys[row]), max(high, keys[row])
        shift = 0
        while (high - low) >> shift >= min(4 * len(keys), _MOST_BUCKETS):
            shift += 1
        ends = np.zeros(((high - low) >> shift) + 1, np.uint32)
        for key in keys:
            ends[np.uint64((key - low) >> shift)] += 1
        total = 0
        for bucket in range(len(ends)):
            count, ends[bucket] = ends[bucket], total
            if count > _FEW and shift:
                pending.append((start + total, start + total + count))
            total += count
        for row in range(len(keys)):
            own = np.uint64((keys[row] - low) >> shift)
            place = ends[own]
            into_keys[place], into_places[place], ends[own] = keys[row], origins[row], place + 1
    for row in range(1, len(cells)):  # within the small buckets, by insertion
        key, origin, to = ordered[row], places[row], row
        while to > 0 and ordered[to - 1] > key:
            ordered[to], places[to] = ordered[to - 1], places[to - 1]
            to -= 1
        ordered[to], places[to] = key, origin
