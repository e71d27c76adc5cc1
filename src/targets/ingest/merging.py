"""From sorted runs to a segment's columns, one after another, so that each one's scratch file can go at once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import closing
from pathlib import Path

import numpy as np

from targets.columns import FLOAT, Column, pooled
from targets.expressions.selection import GROUP_ROWS
from targets.ingest.description import Description, Planned
from targets.ingest.positions import POSITION
from targets.ingest.runs import CELLS, Run, Scratch
from targets.ingest.sorting import Stretch, stretches
from targets.ingest.zones import zones
from targets.model.segments import INPUT_ROW
from targets.progress import Progress
from targets.storage import layout
from targets.storage.column_writer import ColumnWriter
from targets.storage.records import write_records
from targets.threads import ordered_map

# A stretch stays in the processor's cache, unless there are so many runs that it would read little from each.
STRETCH_ROWS = 1 << 20
_RUNS_TO_A_STRETCH = 64
_STRETCH_BYTES = 32 << 20  # of its widest column
_FEW_BYTES = 1 << 18  # Threads that wrote smaller columns would only wait for each other.


class Merge:
    def __init__(
        self, scratch: Scratch, runs: list[Run], planned: list[Planned], description: Description, first_row: int
    ) -> None:
        self._scratch, self._runs, self._planned, self._first_row = scratch, runs, planned, first_row
        self._roles, self._rows = description.roles.assigned, sum(run[CELLS].rows for run in runs)
        self._wraps_ra = description.wraps_ra
        holders = [(each.role, each.place) for each in planned]
        sources = [(role, description.place_of(role)) for role in POSITION if role in self._roles]
        self._position = [holders.index(own if own in holders else (None, own[1])) for own in sources]
        self._zones = [np.zeros(0, layout.ZONE)]

    def write(self, to: Path, threads: int, check: Callable[[], None]) -> list[str]:
        """Gives each column's hash. `check` raises if the work is to stop."""
        rows, tasks, failed = self._rows, self._tasks(), threading.Event()
        widest = max(self._bytes(each.place) for each in self._planned) or 1
        wanted = STRETCH_ROWS * max(len(self._runs) // _RUNS_TO_A_STRETCH, 1)
        parts = stretches(self._runs, max(min(wanted, _STRETCH_BYTES * rows // widest), 1))
        with closing(Progress("sorting", rows)) as progress:

            def advance(stretch: Stretch) -> Stretch:
                check()
                if failed.is_set():
                    raise CancelledError
                progress.advance(stretch.rows // (len(tasks) + 1))
                return stretch

            merged = list(ordered_map(lambda each: advance(Stretch.merge(each, self._scratch)), parts, threads=threads))
            self._scratch.release(CELLS)
            written = ordered_map(
                lambda places: self._write(places, map(advance, merged), to),
                tasks,
                threads=threads + 1 if widest > _FEW_BYTES else 1,  # one may be waiting for the disk
                ahead=len(tasks),
                cancel=failed.set,
            )
            hashes = {place: content for each in written for place, content in each.items()}
        write_records(layout.zones_path(to, len(self._planned)), np.concatenate(self._zones))
        return [hashes[place] for place in range(len(self._planned))]

    def _bytes(self, source: int) -> int:
        return sum(run[source].bytes for run in self._runs)

    def _tasks(self) -> list[list[int]]:
        """Columns go together if they have one source, or are the position. The largest come first."""
        position, tasks = {self._planned[place].place for place in self._position}, defaultdict(list)
        for place, each in enumerate(self._planned):
            tasks[None if each.place in position else each.place].append(place)
        return sorted(tasks.values(), key=lambda places: -sum(self._bytes(self._planned[i].place) for i in places))

    def _write(self, places: list[int], merged: Iterable[Stretch], to: Path) -> dict[int, str]:
        rows, position = self._rows, self._position
        block_rows = max(min(layout.BLOCK_ROWS, rows), 1)
        has_groups = rows >= layout.GROUPED_FROM_ROWS and not block_rows % GROUP_ROWS
        planned, writers = {place: self._planned[place] for place in places}, {}
        for place, each in planned.items():
            nullable = any(run[each.place].valid is not None for run in self._runs)
            grouped = has_groups and place not in position and each.attribute.name != INPUT_ROW
            writers[place] = ColumnWriter(to, place, each.attribute, nullable, grouped, block_rows)
        sources, done = {each.place for each in planned.values()}, 0
        for stretch in merged:
            read = {source: stretch.column(source) for source in sources}
            columns = {place: self._converted(each, read[each.place]) for place, each in planned.items()}
            for place, column in columns.items():
                writers[place].append(column)
            if position and position[0] in columns:
                self._zones.append(zones(columns[position[0]], columns[position[1]], done, block_rows))
            done += stretch.rows
        for source in sources:
            self._scratch.release(source)
        return {place: writer.finish() for place, writer in writers.items()}

    def _converted(self, planned: Planned, column: Column) -> Column:
        if planned.role:
            column = self._roles[planned.role].convert(planned.role, column).cast(FLOAT)
            # Wrapping turns -0 into 0, and an id must not depend on which stretches needed it.
            return Column.of(column.values + 0.0) if planned.role == "ra" and self._wraps_ra else column
        if planned.attribute.name == INPUT_ROW:
            return Column.of(np.add(column.values, np.int64(self._first_row), pooled(len(column), np.int64)))
        return column
