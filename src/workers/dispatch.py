"""Handing a calculation's missing rows to workers, in tasks sized by their measured cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from targets.columns import Rows
from targets.errors import TargetsError
from targets.execution.computation import Computation, Need
from targets.execution.job import Job
from targets.planning.transient import Partial
from targets.storage import jobs
from targets.storage.folder import Storage
from workers.broker import BATCH, INTERACTIVE, Broker
from workers.flight import Flight

_SHORTEST, _LONGEST = 0.1, 1.0  # seconds for a task
_FIRST_SECONDS, _FIRST_ROWS = 0.3, 1 << 17  # for the task that measures the cost
_INTERACTIVE_SECONDS = 3.0  # of work; a request with more gives way to others
_MOST_FRUITLESS, _MOST_WHOLE_RUNS = 5, 2


@dataclass
class Cost:
    seconds_per_row: float = 0.0


class RemoteComputation(Computation):
    def __init__(self, partial: Partial, storage: Storage, job: Job, broker: Callable[[], Broker], cost: Cost) -> None:
        super().__init__(partial, storage, job)
        self._broker, self._cost = broker, cost
        self._has_costly_input = any(expr.costly for expr in partial.inputs)
        self._whole_runs = 0
        self._seconds = 0.0  # that workers have spent on it

    def compute_rows(self, need: Need) -> None:
        if self._has_costly_input:  # so that each task is one calculator's, and finds its inputs stored
            need.inputs(Rows.from_bitmap(need.lacking))
        with Flight(self, self._broker) as flight:
            if not self._is_measured():
                with self.lock:  # one task measures and probes, for all chunks
                    self._dispatch(need, flight, enough=self._is_measured)
            lacking = len(need.lacking)  # some rows are always done, however late it is
            self._dispatch(need, flight, enough=lambda: self.is_late() and len(need.lacking) < lacking)
        self.mind_deadline(need)

    def compute_whole(self, need: Need) -> None:
        if need.lacking and self._has_costly_input:
            for _ in need.all_inputs():
                pass
        with Flight(self, self._broker) as flight:
            self._dispatch_whole(need, flight)

    def _dispatch_whole(self, need: Need, flight: Flight) -> None:
        while need.lacking:
            if not flight and self._whole_runs >= _MOST_WHOLE_RUNS:
                raise self._fruitless()
            if not flight and (claim := self.job.claim_whole(self.stored, jobs.QUEUED)):
                flight.launch(claim, BATCH, _LONGEST)
            for _, outcome in flight.wait():
                self._whole_runs += 1
                self.ledger.all_at_once = max(self.ledger.all_at_once, outcome["rows"])
            if not flight:
                self.entry = self.storage.cache.entry(self.stored.key)
                self.read(need)

    def _dispatch(self, need: Need, flight: Flight, enough: Callable[[], bool]) -> None:
        fruitless, all_claimed = 0, False
        while flight or (need.lacking and not enough()):
            while not (all_claimed or enough()) and len(flight) < self._window(flight):
                free = need.lacking - flight.sources()
                rows, seconds, priority = self._size(len(free), flight.slots())
                claim = self.job.claim(need.stored, need.shelf, free, jobs.QUEUED, rows) if free else None
                if claim:
                    flight.launch(claim, priority, seconds)
                all_claimed = not claim
            if not flight:  # the rest is another request's, or was stored meanwhile
                self.advance(len(self.read(need)))
                all_claimed = False
            for claim, outcome in flight.wait() if need.lacking else ():
                found = self.read(need, claim.sources)
                if (fruitless := 0 if found else fruitless + 1) > _MOST_FRUITLESS:
                    raise self._fruitless()
                self.ledger.computed(need.shelf, found)
                self.advance(len(found))
                self._seconds += outcome["seconds"]
                self._cost.seconds_per_row = outcome["seconds"] / max(len(found), 1)
                if not self.entry.probed:
                    self.entry = self.storage.cache.entry(self.stored.key)
                all_claimed = False

    def _is_measured(self) -> bool:
        return self.entry.probed and self._cost.seconds_per_row > 0

    def _window(self, flight: Flight) -> int:
        """One task more than the workers can run, so that none waits for the client."""
        return flight.slots() + 1 if self._is_measured() else 1

    def _size(self, rows: int, slots: int) -> tuple[int, float, int]:
        """A task's rows, the seconds that it may take, and its priority. Toward the end, tasks shorten."""
        per_row = self._cost.seconds_per_row
        priority = INTERACTIVE if self._seconds + rows * per_row < _INTERACTIVE_SECONDS else BATCH
        if not per_row:
            return _FIRST_ROWS, _FIRST_SECONDS, priority
        seconds = min(max(rows * per_row / (2 * slots), _SHORTEST), _LONGEST)
        if self.job.deadline < math.inf:  # a frame is waiting: one short task for each slot
            seconds = min(max(rows * per_row / slots, _SHORTEST / 3), _SHORTEST)
        return int(seconds / per_row) + 1, 2 * _LONGEST, priority

    def _fruitless(self) -> TargetsError:
        return TargetsError(
            f"workers compute {self.calculator.title!r}, and its values are not there to read; "
            "check that they share the store's folder, and that the cache's budget has room (`targets gc --budget`)"
        )
