"""The rows of a running ingest, for those who watch it: from memory while they are there, and then from its runs."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pyarrow as pa

from targets.columns import Column
from targets.expressions.tree import Ref
from targets.ingest.description import Description
from targets.ingest.runs import CELLS, Run, read_column
from targets.model.catalogs import Ingested
from targets.model.segments import Segment, StoredColumn

Part = tuple[int, Callable[[Ref], Column]]


@dataclass
class _Group:
    start: int
    batches: list[pa.RecordBatch] | None = field(default_factory=list)  # None once it is a run
    run: Run | None = None


class Feed:
    def __init__(self) -> None:
        self.total: int | None = None
        self.rows = 0
        self.draft: Ingested | None = None  # has the attributes that the catalog will have, and no rows
        self.begun, self.ended, self.cancelled = threading.Event(), threading.Event(), threading.Event()
        self._groups: list[_Group] = []
        self._lock = threading.Lock()

    def begin(self, description: Description, total: int | None) -> None:
        self._description, self.total = description, total
        self._planned, roles = description.plan(description.scaled_roles)
        columns = tuple(StoredColumn(each.attribute, "", each.listed, each.original_name) for each in self._planned)
        self.draft = Ingested((Segment(0, columns, roles),))
        self.begun.set()

    def check(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

    def add(self, group_start: int, batch: pa.RecordBatch) -> None:
        self.check()
        with self._lock:
            if not self._groups or self._groups[-1].start != group_start:
                self._groups.append(_Group(group_start))
            batches = self._groups[-1].batches
            assert batches is not None
            batches.append(batch)
            self.rows += len(batch)

    def spilled(self, group_start: int, run: Run) -> None:
        with self._lock:
            group = next(each for each in reversed(self._groups) if each.start == group_start)
            group.run, group.batches = run, None

    def end(self) -> None:
        self.ended.set()
        self.begun.set()
        for group in self._groups:
            group.run = None  # it may be in memory

    def parts(self) -> Iterator[Part | None]:
        """None while the next is not there. It ends when the ingest does."""
        place = 0
        while not self.ended.is_set():
            if place == len(self._groups):
                yield None
                continue
            with self._lock:
                group, batches = self._groups[place], self._groups[place].batches
            if batches is not None:
                yield from self._from_memory(group, batches)
            elif run := group.run:
                rows = run[CELLS].rows
                yield rows, self._reader(partial(read_column, [(run, 0, rows)]))
            place += 1

    def _from_memory(self, group: _Group, batches: list[pa.RecordBatch]) -> Iterator[Part | None]:
        """It holds on to the batches: their run has another order."""
        taken, start = 0, group.start
        while not self.ended.is_set():
            is_whole = group.run is not None or group is not self._groups[-1]
            if taken < len(batches):
                rows = len(batches[taken])
                columns = [*self._description.columns([batches[taken]]).values(), Column.of(np.arange(rows) + start)]
                yield rows, self._reader(columns.__getitem__)
                taken, start = taken + 1, start + rows
            elif is_whole:
                return
            else:
                yield None

    def _reader(self, read: Callable[[int], Column]) -> Callable[[Ref], Column]:
        @cache
        def attribute(ref: Ref) -> Column:
            assert self.draft
            column = read(self._planned[self.draft.places[ref.name]].place)
            role = self._description.roles.assigned.get(ref.name)
            return role.convert(ref.name, column) if role else column.cast(ref.type)

        return attribute
