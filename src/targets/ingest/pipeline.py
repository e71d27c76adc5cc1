"""Writing a segment: one pass that sorts runs of the input, and one that merges them into columns."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from targets.columns import FLOAT, Array, Column
from targets.errors import TargetsError
from targets.formats import Reading
from targets.ingest.angles import limit_of
from targets.ingest.description import Description
from targets.ingest.feed import Feed
from targets.ingest.merging import Merge
from targets.ingest.positions import POSITION, Extent
from targets.ingest.runs import CELLS, Run, Scratch
from targets.ingest.sorting import sorted_run
from targets.model.segments import MOST_ROWS, Segment, StoredColumn
from targets.progress import Progress
from targets.sky import healpix
from targets.storage import layout
from targets.storage.folder import Storage
from targets.threads import core_count, ordered_map

Result = TypeVar("Result")
RUN_BYTES = 32 << 20
_SHORT_RUNS = 64  # Those sort more quickly. Later ones are twice as long, since a merge of many reads little at a time.
_MOST_THREADS = 4  # each holds a few runs in memory


@dataclass(frozen=True)
class _Spilled:
    run: Run
    converted: set[str]  # roles whose values had to be changed
    without_position: int
    extent: Extent


def write_segment(
    reading: Reading,
    description: Description,
    storage: Storage,
    first_row: int,
    accept: Callable[[Segment], Result],
    commit: Callable[[Result], None],
    feed: Feed,
) -> Result:
    """Nothing shows in the store until the segment is whole, `accept` has seen it, and `commit` has saved it."""
    threads = min(core_count(), _MOST_THREADS)
    with storage.segments.leases.take(storage.registry.holds_segment) as lease:
        scratch, written = Scratch(lease.folder), lease.folder / "segment"
        with closing(Progress("reading", reading.rows)) as progress:

            def spill(group: tuple[int, list[pa.RecordBatch]]) -> _Spilled:
                spilled = _spill(scratch, description, *group)
                feed.spilled(group[0], spilled.run)
                progress.advance(spilled.run[CELLS].rows)
                return spilled

            spills = list(ordered_map(spill, _groups(reading, feed), threads=threads))
        runs = [each.run for each in spills]
        rows = sum(run[CELLS].rows for run in runs)
        description.settle_extent(Extent.around([each.extent for each in spills]))
        planned, roles = description.plan(description.scaled_roles.union(*(each.converted for each in spills)))
        contents = Merge(scratch, runs, planned, description, first_row).write(written, threads, feed.check)
        columns = (
            StoredColumn(each.attribute, content, each.listed, each.original_name)
            for each, content in zip(planned, contents, strict=True)
        )
        segment = Segment(rows, tuple(columns), roles, sum(each.without_position for each in spills))
        result = accept(segment)
        arrays = {
            name: layout.array_name(place, planned[place].attribute.name) for name, place in segment.places.items()
        }
        layout.write_group(written, {"arrays": arrays})
        storage.segments.publish(segment, written, lease, lambda: commit(result))
    return result


def _groups(reading: Reading, feed: Feed) -> Iterator[tuple[int, list[pa.RecordBatch]]]:
    """Batches enough for a run, with the number of the first row."""
    group: list[pa.RecordBatch] = []
    start = rows = size = runs = 0
    for batch in filter(len, reading.batches):
        feed.add(start, batch)
        group.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes + 16 * len(batch)
        if max(rows, reading.rows or 0) > MOST_ROWS:
            raise TargetsError(f"one ingest takes {MOST_ROWS:,} rows at most; ingest the rest with append=True")
        if size >= RUN_BYTES * (1 if runs < _SHORT_RUNS else 2):
            yield start, group
            group, start, size, runs = [], rows, 0, runs + 1
    if group:
        yield start, group


def _spill(scratch: Scratch, description: Description, start: int, batches: list[pa.RecordBatch]) -> _Spilled:
    columns, assigned = description.columns(batches, start), description.roles.assigned
    rows = sum(map(len, batches))
    batches.clear()
    cells, converted, unplaced, extent = np.zeros(rows, np.int64), set(), 0, Extent()
    if "ra" in assigned:
        given = {role: columns[description.place_of(role)] for role in POSITION}
        position = {role: assigned[role].convert(role, column) for role, column in given.items()}
        converted = {role for role, column in position.items() if column is not given[role]}
        ra, dec = (_checked(role, column, assigned[role].column, start) for role, column in position.items())
        extent = Extent.of(given["ra"].cast(FLOAT).values, dec)
        cells = healpix.cells(ra, dec)
        unplaced = int(np.count_nonzero(cells == healpix.NO_CELL))
    run = sorted_run(scratch, list(columns.values()), cells, start)
    return _Spilled(run, converted, unplaced, extent)


def _checked(role: str, column: Column, name: str, first_row: int) -> Array:
    degrees = column.cast(FLOAT).frozen()
    limit = limit_of(role)
    if np.fmin.reduce(degrees, initial=0) < -limit or np.fmax.reduce(degrees, initial=0) > limit:
        row = int(np.flatnonzero(np.abs(degrees) > limit)[0])
        raise TargetsError(
            f"{name!r} has the role {role}, and row {first_row + row} (from 0) holds {degrees[row]} deg, outside "
            f"-{limit} to {limit}; declare it with nulls= if it stands for no value, or set units= or roles="
        )
    return degrees
