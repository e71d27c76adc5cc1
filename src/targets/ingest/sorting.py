"""Sorting rows by cell, out of core: sorted runs are put aside, and merged one stretch of the sky at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Column, pooled
from targets.compiling import deferred_kernel
from targets.ingest.runs import CELLS, Piece, Run, Scratch, Slice, read_column

_ORDER = -2  # its place in the scratch
_SAMPLES_PER_STRETCH = 4096
_MOST_BUCKETS = 4096  # their ends stay in the processor's cache
_FEW = 24  # rows of a bucket that is not dealt again


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of the result: a slice of each run, and the order that merges them."""

    slices: list[Slice]
    rows: int
    order: Piece | None  # None if they are in order as they stand

    @staticmethod
    def merge(slices: list[Slice], scratch: Scratch) -> "Stretch":
        cells = read_column(slices, CELLS).values
        order = None if _ascend(cells) else scratch.put(_ORDER, Column.of(stably_sorted(cells)[1]))
        return Stretch(slices, len(cells), order)

    def column(self, place: int) -> Column:
        column = read_column(self.slices, place)
        return column.take(read_column([([self.order], 0, self.rows)], 0).values) if self.order else column


def sorted_run(scratch: Scratch, columns: list[Column], cells: Array, first_row: int) -> Run:
    """After the columns come each row's number in the input, and its cell."""
    if _ascend(cells):
        order = np.arange(len(cells), dtype=np.uint32)
        run = list(itertools.starmap(scratch.put, enumerate(columns)))
    else:
        cells, order = stably_sorted(cells)
        run = [scratch.put(place, column.take(order)) for place, column in enumerate(columns)]
    order += np.uint32(first_row)
    return [*run, scratch.put(len(run), Column.of(order)), scratch.put(CELLS, Column.of(cells))]


def _ascend(cells: Array) -> bool:
    return all((each[:-1] <= each[1:]).all() for each in (cells[::256], cells))


def stretches(runs: list[Run], rows: int) -> Iterator[list[Slice]]:
    """Slices of the runs, about `rows` at a time however crowded the sky, since even equal cells can be parted."""
    if not runs:
        return
    step = max(rows // _SAMPLES_PER_STRETCH, 1)
    samples = [run[CELLS].searchable()[step - 1 :: step].copy() for run in runs]
    cell = np.concatenate(samples)
    owner = np.repeat(np.arange(len(runs)), [len(each) for each in samples])
    place = np.concatenate([np.arange(1, len(each) + 1) * step for each in samples])
    every = max(rows // step, 1)
    chosen = np.argsort(cell, kind="stable")[every - 1 :: every]
    cuts = []
    for number, run in enumerate(runs):
        # Among equal cells, earlier runs come first
        cells = run[CELLS].searchable()
        before, after = np.searchsorted(cells, cell[chosen], "left"), np.searchsorted(cells, cell[chosen], "right")
        inner = np.select([owner[chosen] > number, owner[chosen] < number], [after, before], place[chosen])
        cuts.append([0, *inner.tolist(), len(cells)])
    for starts, stops in itertools.pairwise(zip(*cuts, strict=True)):
        if slices := [each for each in zip(runs, starts, stops, strict=True) if each[1] < each[2]]:
            yield slices


def stably_sorted(cells: Array) -> tuple[Array, Array]:
    """The cells in order, and the place that each had."""
    ordered, places = pooled(len(cells), "int64"), pooled(len(cells), "uint32")
    _radix_sort(cells, ordered, places)
    return ordered, places


@deferred_kernel()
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
