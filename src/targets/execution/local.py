"""Computing missing rows on this machine, in batches, and filing what finishes."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from typing import Any

import numpy as np
from pyroaring import BitMap

from targets.columns import Array, Column, Rows, concatenate
from targets.errors import CalculatorError, TargetsError
from targets.execution.child import BatchError
from targets.execution.computation import Computation, Need, OutOfTimeError
from targets.execution.invocation import Outputs, Routine
from targets.execution.job import Job
from targets.execution.lanes import Lanes
from targets.execution.pace import BATCH_SECONDS, Pace
from targets.execution.probe import probe
from targets.execution.shelving import Shelved
from targets.model.segments import INPUT_ROW
from targets.planning.transient import Partial
from targets.storage import foreign, jobs, trust
from targets.storage.cache import Part, Shelf
from targets.storage.folder import Storage

_WORTH_SENDING = 0.01  # seconds for a batch
_SENDING_PER_VALUE = 2e-8  # seconds
_CLAIM_SECONDS = 10.0  # of work that is claimed at a time, and so the longest that another request waits for its rows
_POLL_SECONDS = 0.02


class LocalComputation(Computation):
    def __init__(
        self, partial: Partial, storage: Storage, job: Job, lanes: Lanes, pace: Pace, seconds: float | None = None
    ) -> None:
        """With `seconds`, it starts no batch after that time."""
        super().__init__(partial, storage, job)
        calculation = partial.stored.calculation
        self._routine = Routine(
            self.stored.key, storage.blobs, self.calculator, calculation.parameters, calculation.software
        )
        self._lanes, self._pace, self._seconds = lanes, pace, seconds
        self._refusal: CalculatorError | None = None
        self._whole: dict[Shelf, list[tuple[Rows, Outputs]]] | None = None

    def compute_rows(self, need: Need) -> None:
        self._require_trust()
        missing = need.rows if len(need.lacking) == len(need.rows) else Rows.from_bitmap(need.lacking)
        inputs = need.inputs(missing)
        while need.lacking:
            per_row = self._pace.seconds_per_row / self._lanes.width(self._routine)
            most = int(_CLAIM_SECONDS / per_row) + 1 if per_row else None
            if not (claim := self.job.claim(need.stored, need.shelf, need.lacking, jobs.HERE, most)):
                self.advance(len(self._await(need)))
                self.mind_deadline(need)
                continue
            try:
                if not self.entry.probed and (
                    need.by_inputs or not need.shelf.is_passing
                ):  # another may have done that
                    self.entry = self.storage.cache.entry(self.stored.key)
                rows, own = missing, inputs
                if len(claim.sources) < len(missing):
                    rows = Rows.from_bitmap(claim.sources)
                    own = [column.take(missing.places_of(rows)) for column in inputs]
                allowed = min(self._seconds or _CLAIM_SECONDS * 1.5, self.job.deadline - time.monotonic())
                done, outputs = self._in_batches(need, rows, own, allowed)
            finally:
                self.job.release(claim)
            need.parts.append((need.rows.ranks_of(rows.part(0, done)), outputs))
            need.lacking = need.lacking - (claim.sources if done == len(rows) else claim.sources[:done])
            if need.lacking and self._seconds:
                raise OutOfTimeError
            self.mind_deadline(need)

    def compute_whole(self, need: Need) -> None:
        while need.lacking and self._whole is None:
            self._require_trust()
            if not (claim := self.job.claim_whole(self.stored, jobs.HERE)):
                self._await(need)
                continue
            try:
                self.read(need)  # another request may just have finished
                if need.lacking:
                    self._all_at_once(list(need.all_inputs()))
            finally:
                self.job.release(claim)
        for rows, outputs in (self._whole or {}).get(need.shelf, ()) if need.lacking else ():
            if rows.span[0] < need.rows.span[1] and (found := need.lacking & rows.bitmap()):
                places = rows.places_of(wanted := Rows.from_bitmap(found))
                need.parts.append((need.rows.ranks_of(wanted), {name: c.take(places) for name, c in outputs.items()}))
                need.lacking = need.lacking - found
        assert not need.lacking

    def _await(self, need: Need) -> BitMap:
        """For rows that another request is computing."""
        if not (found := self.read(need)):
            self.job.pause(_POLL_SECONDS)
        return found

    def _require_trust(self) -> None:
        if not trust.may_run(self.storage.id, self.stored.calculation.snapshots):
            store, name = f"targets --store {self.storage.folder}", self.stored.calculation.id[:12]
            raise TargetsError(
                f"{self.calculator.title!r} has rows to compute, and its code is in a store that you have not trusted; "
                f"read it with `{store} show {name}`, and allow it with `{store} trust` or store.trust()"
            )
        calculation = self.stored.calculation
        if foreign.holds_any(self.storage.database, foreign.keys_of([calculation.definition], calculation.parameters)):
            store, name = f"targets --store {self.storage.folder}", calculation.id[:12]
            raise TargetsError(
                f"{self.calculator.title!r} has rows to compute, and its code or files came in a recipe that you have "
                f"not trusted; read it with `{store} show {name}`, and allow it with `{store} trust {name}` or "
                "store.trust_code(target)"
            )

    def _in_batches(self, need: Need, rows: Rows, inputs: list[Column], allowed: float) -> tuple[int, Outputs]:
        """The first rows, as many as the allowed seconds suffice for: their number and their outputs."""
        pending: dict[Future[tuple[Outputs, float]], Rows] = {}
        finished: list[Part] = []
        filed, start, stop, seconds, filed_at = 0, 0, len(rows), 0.0, time.monotonic()
        deadline = filed_at + allowed

        def file() -> None:
            nonlocal filed, seconds, filed_at
            parts, filed = finished[filed:], len(finished)
            self._probe_and_file(need, rows, inputs, parts, seconds)
            seconds, filed_at = 0.0, time.monotonic()

        try:
            while start < stop or pending:
                while start < stop and len(pending) < self._lanes.width(self._routine):
                    places = Rows.between(start, start + self._batch_rows(stop - start, len(rows), inputs))
                    expected = len(places) * self._pace.seconds_per_row
                    if not self.entry.probed and time.monotonic() - filed_at + expected > BATCH_SECONDS / 2:
                        file()  # the probe should not have to queue behind a long batch
                    copied = places.positions()  # a slice would let the calculator change the inputs
                    pending[self._submit([column.take(copied) for column in inputs], expected)] = places
                    start += len(places)
                for future in sorted(self._wait(*pending), key=lambda each: each.exception() is not None):
                    places = pending.pop(future)
                    outputs, taken = self._result(future, _namer(need, rows), places)
                    finished.append((places, outputs))
                    seconds += taken
                    self._pace.record(len(places), taken)
                    self.advance(len(places))
                if time.monotonic() - filed_at > BATCH_SECONDS:
                    file()
                stop = start if time.monotonic() > deadline else stop
        except BaseException as error:
            if self.entry.probed or isinstance(error, CalculatorError):
                with suppress(TargetsError, CancelledError):
                    file()
            raise
        file()
        return stop, self.assembled(stop, finished)

    def _all_at_once(self, pieces: list[tuple[list[Shelved], list[Column]]]) -> None:
        inputs = [concatenate(parts) for parts in zip(*(columns for _, columns in pieces), strict=True)]
        shelves, total, start = [(own, len(columns[0])) for own, columns in pieces], len(inputs[0]), 0
        pieces.clear()
        self.advance(expect=total)
        future = self._submit([column.take(np.arange(total)) for column in inputs], 0)  # copies, for it to change
        while not self._wait(future):
            self.advance()
        outputs, seconds = self._result(future, lambda _: f"the whole catalog of {total:,} rows", Rows.between(0, 0))
        self.advance(total)
        whole = defaultdict(list)
        for piece, length in shelves:
            for shelf, rows, places, *_ in piece:
                index = slice(start + places.start, start + places.stop)
                whole[shelf].append((rows, own := {name: column.take(index) for name, column in outputs.items()}))
                # Reading finds damaged fragments now, while their values are at hand
                if len(
                    missing := Rows.from_bitmap(self.storage.cache.read(self.stored.key, shelf, rows, rows.bitmap())[1])
                ):
                    part = {name: column.take(rows.places_of(missing)) for name, column in own.items()}
                    self._file(shelf, missing, part, seconds * len(missing) / total, probed=True)
            start += length
        self._whole = whole

    def _file(self, shelf: Shelf, rows: Rows, outputs: Outputs, seconds: float, probed: bool) -> None:
        self.entry = self.storage.cache.add(
            self.stored.key, self.stored.calculation.id, shelf, rows, outputs, seconds, probed
        )
        self.ledger.computed(shelf, rows.bitmap())

    def _batch_rows(self, left: int, total: int, inputs: list[Column]) -> int:
        per_row, values = self._pace.seconds_per_row, 1 + sum(column.type.width or 1 for column in inputs)
        if per_row > values * _SENDING_PER_VALUE:
            self._lanes.enlist(self._routine, self._pace.workload(left))
        share = -(-total // self._lanes.width(self._routine)) if total * per_row > 4 * _WORTH_SENDING else total
        if per_row and self.job.deadline < math.inf:
            seconds = max(self.job.deadline - time.monotonic(), BATCH_SECONDS / 8, 4 * self._pace.quickest_call)
            share = min(share, int(seconds / per_row) + 1)
        return min(self._pace.rows, share, left)

    def _submit(self, inputs: list[Column], expected: float) -> Future[tuple[Outputs, float]]:
        return self._lanes.submit(self._routine, inputs, self.job.stop.done, here=expected < _WORTH_SENDING)

    def _wait(self, *futures: Future[Any]) -> set[Future[Any]]:
        done = wait([*futures, self.job.stop], BATCH_SECONDS, FIRST_COMPLETED).done - {self.job.stop}
        if self.job.stop.done() and not done:
            raise CancelledError
        return done

    def _result(
        self, future: Future[tuple[Outputs, float]], name_rows: Callable[[Array], str], places: Rows
    ) -> tuple[Outputs, float]:
        try:
            return future.result()
        except BatchError as error:
            failure = CalculatorError(
                f"the calculator {self.calculator.name!r}, on {name_rows(places.positions())}, {error}"
            )
            for note in getattr(error, "__notes__", ()):
                failure.add_note(note)
            raise failure from error.__cause__

    def _probe_and_file(self, need: Need, rows: Rows, inputs: list[Column], parts: list[Part], seconds: float) -> None:
        if not parts:
            return
        places = Rows.join(sorted((each for each, _ in parts), key=lambda each: each.span))
        outputs = self.assembled(len(places), [(places.ranks_of(own), columns) for own, columns in parts])
        rows = rows.part(*places.span) if isinstance(places.index, slice) else rows.take(places.index)
        with self.lock:
            if self._refusal:
                raise self._refusal
            probed = self.entry.probed
            try:
                if not probed and not self.calculator.is_builtin:
                    sample = [column.take(places.positions()) for column in inputs]
                    probed = probe(self.calculator, sample, outputs, self._rerun, _namer(need, rows))
            except CalculatorError as refusal:
                self._refusal = refusal
                self.storage.cache.forget(self.stored.key)  # filed from rows too few to tell
                raise
            probed |= self.calculator.is_builtin
            if need.by_inputs:
                self.entry = need.by_inputs.add(need.rows.places_of(rows), outputs, seconds, probed)
                self.ledger.computed(need.shelf, rows.bitmap())
            else:
                self._file(need.shelf, rows, outputs, seconds, probed)

    def _rerun(self, inputs: list[Column]) -> Outputs:
        future = self._submit(inputs, 0)
        while not self._wait(future):
            pass
        outputs, seconds = future.result()
        self._pace.quickest_call = min(self._pace.quickest_call, seconds)
        return outputs


def _namer(need: Need, rows: Rows) -> Callable[[Array], str]:
    def name_rows(places: Array) -> str:
        numbers = need.input_rows(rows.take(places[:5]))
        listed = f"{INPUT_ROW} {', '.join(map(str, numbers))}{', ...' * (len(places) > 5)}"
        return f"{len(places):,} rows ({listed})" if len(places) > 1 else f"the row with {listed}"

    return name_rows
