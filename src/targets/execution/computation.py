"""One calculation within one request: running it on missing rows, in batches, and filing what finishes."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from typing import Any

import numpy as np
from pyroaring import BitMap

from targets.columns import Array, Column, Rows, assemble
from targets.errors import CalculatorError, TargetsError
from targets.execution.invocation import Job, Outputs
from targets.execution.lanes import Lanes
from targets.execution.pace import BATCH_SECONDS, Pace
from targets.execution.probe import probe
from targets.execution.worker import BatchError
from targets.model.segments import INPUT_ROW, Segment
from targets.planning.transient import Partial
from targets.progress import Progress
from targets.storage.cache import Part
from targets.storage.folder import Storage

_WORTH_SENDING = 0.01  # seconds for a batch
_SENDING_PER_VALUE = 2e-8  # seconds


class Computation:
    def __init__(self, partial: Partial, storage: Storage, lanes: Lanes, pace: Pace, cancelled: Future[None]) -> None:
        calculation = partial.stored.calculation
        self.job = Job(
            partial.stored.key, storage.blobs, partial.calculator, calculation.parameters, calculation.software
        )
        self.entry = storage.cache.entry(self.job.key)
        self.progress = Progress(partial.calculator.title)
        self.lock = threading.RLock()
        self.needed: dict[Segment, BitMap] = {}
        self.computed: dict[Segment, BitMap] = {}
        self._storage, self._lanes, self._pace, self._cancelled = storage, lanes, pace, cancelled
        self._target_id = calculation.id
        self._refusal: CalculatorError | None = None
        self._tallying = threading.Lock()

    def tally(self, counts: dict[Segment, BitMap], segment: Segment, sources: BitMap) -> None:
        with self._tallying:
            counts.setdefault(segment, BitMap()).update(sources)

    def row_by_row(self, segment: Segment, rows: Rows, inputs: list[Column]) -> Outputs:
        pending: dict[Future[tuple[Outputs, float]], Array] = {}
        finished: list[Part] = []
        filed, start, seconds, filed_at = 0, 0, 0.0, time.monotonic()

        def file() -> None:
            nonlocal filed, seconds, filed_at
            parts, filed = finished[filed:], len(finished)
            self._probe_and_file(segment, rows, inputs, parts, seconds)
            seconds, filed_at = 0.0, time.monotonic()

        self.progress.advance(expect=len(rows))
        try:
            while start < len(rows) or pending:
                while start < len(rows) and len(pending) < self._lanes.width(self.job):
                    places = np.arange(start, start + self._batch_rows(len(rows) - start, len(rows), inputs))
                    expected = len(places) * self._pace.seconds_per_row
                    if not self.entry.probed and time.monotonic() - filed_at + expected > BATCH_SECONDS / 2:
                        file()  # the probe should not have to queue behind a long batch
                    pending[self._submit([column.take(places) for column in inputs], expected)] = places
                    start += len(places)
                for future in sorted(self._wait(*pending), key=lambda each: each.exception() is not None):
                    places = pending.pop(future)
                    outputs, taken = self._result(future, self._namer(segment, rows), places)
                    finished.append((places, outputs))
                    seconds += taken
                    self._pace.record(len(places), taken)
                    self.progress.advance(len(places))
                if time.monotonic() - filed_at > BATCH_SECONDS:
                    file()
        except BaseException as error:
            if self.entry.probed or isinstance(error, CalculatorError):
                with suppress(TargetsError, CancelledError):
                    file()
            raise
        file()
        return self.assembled(len(rows), finished)

    def all_at_once(self, inputs: list[Column]) -> tuple[Outputs, float]:
        future = self._submit(inputs, 0)
        while not self._wait(future):
            self.progress.advance()
        return self._result(future, lambda _: f"the whole catalog of {len(inputs[0]):,} rows", np.arange(0))

    def file(self, segment: Segment, rows: Rows, outputs: Outputs, seconds: float, probed: bool = True) -> None:
        try:
            self.entry = self._storage.cache.add(self.job.key, self._target_id, segment, rows, outputs, seconds, probed)
        except OSError as error:
            raise TargetsError(f"cannot write to the store {self._storage.folder}: {error.strerror}") from error
        self.tally(self.computed, segment, rows.bitmap())

    def assembled(self, count: int, parts: list[Part]) -> Outputs:
        """In the types that the calculation has shown so far, so that they do not depend on the request."""
        outputs = {}
        for name in (attribute.name for attribute in self.job.calculator.provides):
            shown = [(np.arange(0), Column.nulls(0, self.entry.types[name]))] if self.entry.types else []
            own = [(places, columns[name]) for places, columns in parts]
            if len(own) == 1 and own[0][1].type == self.entry.types.get(name):
                shown = []
            try:
                outputs[name] = assemble(count, [*own, *shown])
            except TargetsError as error:
                raise CalculatorError(f"the calculator {self.job.calculator.name!r} changes type: {error}") from None
        return outputs

    def _batch_rows(self, left: int, total: int, inputs: list[Column]) -> int:
        per_row, values = self._pace.seconds_per_row, 1 + sum(column.type.width or 1 for column in inputs)
        if per_row > values * _SENDING_PER_VALUE:
            self._lanes.enlist(self.job, self._pace.workload(left))
        share = -(-total // self._lanes.width(self.job)) if total * per_row > 4 * _WORTH_SENDING else total
        return min(self._pace.rows, share, left)

    def _submit(self, inputs: list[Column], expected: float) -> Future[tuple[Outputs, float]]:
        return self._lanes.submit(self.job, inputs, self._cancelled.done, here=expected < _WORTH_SENDING)

    def _wait(self, *futures: Future[Any]) -> set[Future[Any]]:
        done = wait([*futures, self._cancelled], BATCH_SECONDS, FIRST_COMPLETED).done - {self._cancelled}
        if self._cancelled.done() and not done:
            raise CancelledError
        return done

    def _result(
        self, future: Future[tuple[Outputs, float]], name_rows: Callable[[Array], str], places: Array
    ) -> tuple[Outputs, float]:
        try:
            return future.result()
        except BatchError as error:
            failure = CalculatorError(f"the calculator {self.job.calculator.name!r}, on {name_rows(places)}, {error}")
            for note in getattr(error, "__notes__", ()):
                failure.add_note(note)
            raise failure from error.__cause__

    def _probe_and_file(
        self, segment: Segment, rows: Rows, inputs: list[Column], parts: list[Part], seconds: float
    ) -> None:
        if not parts:
            return
        places = np.concatenate(sorted((each for each, _ in parts), key=lambda each: each[0]))
        outputs = self.assembled(len(places), [(np.searchsorted(places, p[0]) + p - p[0], o) for p, o in parts])
        rows = rows.take(places)
        with self.lock:
            if self._refusal:
                raise self._refusal
            probed = self.entry.probed
            try:
                if not probed and not self.job.calculator.is_builtin:
                    sample = [column.take(places) for column in inputs]
                    probed = probe(self.job.calculator, sample, outputs, self._rerun, self._namer(segment, rows))
            except CalculatorError as refusal:
                self._refusal = refusal
                self._storage.cache.forget(self.job.key)  # filed from rows too few to tell
                raise
            self.file(segment, rows, outputs, seconds, probed or self.job.calculator.is_builtin)

    def _rerun(self, inputs: list[Column]) -> Outputs:
        future = self._submit(inputs, 0)
        while not self._wait(future):
            pass
        outputs, seconds = future.result()
        self._pace.quickest_call = min(self._pace.quickest_call, seconds)
        return outputs

    def _namer(self, segment: Segment, rows: Rows) -> Callable[[Array], str]:
        def name_rows(places: Array) -> str:
            numbers = self._storage.segments.column(segment, INPUT_ROW).read(rows.take(places[:5])).values.tolist()
            listed = f"{INPUT_ROW} {', '.join(map(str, numbers))}{', ...' * (len(places) > 5)}"
            return f"{len(places):,} rows ({listed})" if len(places) > 1 else f"the row with {listed}"

        return name_rows
