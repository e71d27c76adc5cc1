"""Writing a segment: one pass that sorts runs of the input, and one that merges them into columns."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa

from targets.columns import FLOAT, Array, Column
from targets.errors import TargetsError
from targets.expressions.selection import GROUP_ROWS
from targets.formats import Reading
from targets.ingest.angles import limit_of
from targets.ingest.description import Description, Planned
from targets.ingest.feed import Feed
from targets.ingest.positions import POSITION, Extent
from targets.ingest.runs import SortedRun, pooled
from targets.ingest.sorting import Stretch, stretches, write_sorted
from targets.ingest.zones import zones
from targets.model.segments import INPUT_ROW, MOST_ROWS, Segment, StoredColumn
from targets.progress import Progress
from targets.sky import healpix
from targets.storage import layout
from targets.storage.column_writer import ColumnWriter
from targets.storage.files import syncing
from targets.storage.folder import Storage
from targets.storage.records import write_records
from targets.threads import core_count, ordered_map

Result = TypeVar("Result")
RUN_BYTES = 64 << 20
STRETCH_ROWS = 1 << 22
_STRETCH_BYTES = 32 << 20  # of its widest column
_MOST_THREADS = 4  # each holds a few runs in memory


@dataclass(frozen=True)
class _Spilled:
    run: SortedRun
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
        staging = lease.folder
        with closing(Progress("reading", reading.rows)) as progress:

            def spill(group: tuple[int, list[pa.RecordBatch]]) -> _Spilled:
                spilled = _spill(staging, description, *group)
                feed.spilled(group[0], spilled.run)
                progress.advance(spilled.run.rows)
                return spilled

            spills = list(ordered_map(spill, _groups(reading, feed), threads=threads))
        runs, written = [each.run for each in spills], staging / "segment"
        rows = sum(run.rows for run in runs)
        description.check_extent(Extent.around([each.extent for each in spills]))
        planned, roles = description.plan(description.scaled_roles.union(*(each.converted for each in spills)))
        contents = _merge(runs, planned, description, written, threads, first_row, feed)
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
        with ThreadPoolExecutor(1) as cleaner:  # freeing the runs takes about as long as the last sync
            cleaner.map(os.remove, [run.path for run in runs])
            storage.segments.publish(segment, written, lease, lambda: commit(result))
    return result


def _groups(reading: Reading, feed: Feed) -> Iterator[tuple[int, list[pa.RecordBatch]]]:
    """Batches enough for a run, with the number of the first row."""
    group: list[pa.RecordBatch] = []
    start = rows = size = 0
    for batch in filter(len, reading.batches):
        feed.add(start, batch)
        group.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes + 16 * len(batch)
        if max(rows, reading.rows or 0) > MOST_ROWS:
            raise TargetsError(f"one ingest takes {MOST_ROWS:,} rows at most; ingest the rest with append=True")
        if size >= RUN_BYTES:
            yield start, group
            group, start, size = [], rows, 0
    if group:
        yield start, group


def _spill(folder: Path, description: Description, start: int, batches: list[pa.RecordBatch]) -> _Spilled:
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
    run = write_sorted(folder / f"{start}.run", list(columns.values()), cells, start)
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


def _merge(
    runs: list[SortedRun],
    planned: list[Planned],
    description: Description,
    to: Path,
    threads: int,
    first_row: int,
    feed: Feed,
) -> list[str]:
    """Gives each column's hash."""
    rows = sum(run.rows for run in runs)
    block_rows = max(min(layout.BLOCK_ROWS, rows), 1)
    position = [_place_of(role, planned, description) for role in POSITION if role in description.roles.assigned]
    ungrouped = (
        range(len(planned))
        if rows < layout.GROUPED_FROM_ROWS or block_rows % GROUP_ROWS
        else [*position, len(planned) - 1]
    )
    writers = [
        ColumnWriter(
            to,
            place,
            len(planned),
            each.attribute,
            any(run.columns[each.place].valid is not None for run in runs),
            place not in ungrouped,
            block_rows,
        )
        for place, each in enumerate(planned)
    ]
    widest = max(sum(run.columns[each.place].bytes for run in runs) for each in planned) or 1
    stretch_rows = max(min(STRETCH_ROWS, _STRETCH_BYTES * rows // widest), 1)
    boxes, done = [np.zeros(0, layout.ZONE)], 0
    with closing(Progress("sorting", rows)) as progress, syncing(to):
        for stretch in ordered_map(Stretch.merge, stretches(runs, stretch_rows), threads=2):

            def append(place: int, stretch: Stretch = stretch) -> Column | None:
                column, role = stretch.column(planned[place].place), planned[place].role
                if role:
                    column = description.roles.assigned[role].convert(role, column).cast(FLOAT)
                elif planned[place].attribute.name == INPUT_ROW:
                    column = Column.of(np.add(column.values, np.int64(first_row), pooled(len(column), "int64")))
                writers[place].append(column)
                return column if place in position else None

            feed.check()
            kept = {}
            order = sorted(range(len(planned)), key=lambda place: place not in position)
            for place, column in zip(
                order, ordered_map(append, order, threads=threads + 1, ahead=len(order)), strict=True
            ):
                kept[place] = column
                if len(kept) == len(position):  # while the other columns are written
                    boxes.append(
                        zones(cast(Column, kept[position[0]]), cast(Column, kept[position[1]]), done, block_rows)
                    )
            progress.advance(len(stretch.order))
            done += len(stretch.order)
    write_records(layout.zones_path(to, len(planned)), np.concatenate(boxes))
    return [writer.finish() for writer in writers]


def _place_of(role: str, planned: list[Planned], description: Description) -> int:
    """Of the column that holds a role's values."""
    source = description.place_of(role)
    holders = [(each.role, each.place) for each in planned]
    return holders.index((role, source) if (role, source) in holders else (None, source))
