"""Where batches run: here, or in worker processes once the work is long enough to pay for them.

A process runs one batch of a calculator at a time, so calculators need not be thread-safe, nor release the GIL.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial

from targets.columns import Column
from targets.execution.child import BatchError, Child, run_batch
from targets.execution.invocation import Outputs, Routine
from targets.threads import in_background

_WORTH_WORKERS, _LONG = 0.5, 6.0  # seconds of work
_changed = threading.Condition()
_running_here: set[object] = set()  # across stores, since they share what `setup` built


def _after_fork() -> None:
    """The threads that were running batches are not in the child."""
    global _changed
    _changed = threading.Condition()
    _running_here.clear()


os.register_at_fork(after_in_child=_after_fork)


class Lanes:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._process = os.getpid()
        self._workers: list[Child] = []
        self._busy: set[Child] = set()
        self._enlisted: Counter[Routine] = Counter()  # how many of the workers

    def width(self, routine: Routine) -> int:
        """How many batches can run at once."""
        return self._cores if self._enlisted[routine] else 1

    def enlist(self, routine: Routine, seconds: float) -> None:
        """Get workers ready, in the background, for this much work. Until then batches go on running here.

        This process computes too, unless the work is long: then it had better stay free to feed the workers.
        """
        cores = self._cores
        wanted = 0 if cores == 1 or seconds < _WORTH_WORKERS else cores - (seconds < _LONG)
        with _changed, suppress(OSError):  # no room for processes: slower, and still right
            self._forget_the_dead()
            while self._enlisted[routine] < wanted:
                if len(self._workers) <= self._enlisted[routine]:
                    self._workers.append(Child())
                in_background(
                    "targets-calculator", partial(self._prepare, self._workers[self._enlisted[routine]], routine)
                )
                self._enlisted[routine] += 1

    def submit(
        self, routine: Routine, inputs: list[Column], cancelled: Callable[[], bool], *, here: bool
    ) -> Future[tuple[Outputs, float]]:
        """`here` is for batches that are not worth sending."""

        def run() -> tuple[Outputs, float]:
            worker = self._acquire(routine, cancelled, here)
            try:
                return worker.run(routine, inputs, cancelled) if worker else run_batch(routine, inputs)
            finally:
                self._release(worker, routine)

        return in_background("targets-calculator", run)

    def close(self) -> None:
        with _changed:
            self._forget_the_dead()
            for worker in self._workers:
                worker.stop()

    def _acquire(self, routine: Routine, cancelled: Callable[[], bool], here: bool) -> Child | None:
        with _changed:
            while not cancelled():
                self._forget_the_dead()
                ready = [worker for worker in self._workers if routine in worker.ready_for]
                idle = next((worker for worker in ready if worker not in self._busy), None)
                if _state(routine) not in _running_here and (here or (not idle and len(ready) < self._cores)):
                    _running_here.add(_state(routine))
                    return None
                if idle and routine.calculator.scope != "catalog":
                    self._busy.add(idle)
                    return idle
                _changed.wait(0.1)
        raise CancelledError

    def _release(self, worker: Child | None, routine: Routine) -> None:
        with _changed:
            if worker:
                self._busy.discard(worker)
            else:
                _running_here.discard(_state(routine))
            _changed.notify_all()

    def _prepare(self, worker: Child, routine: Routine) -> None:
        with _changed:
            _changed.wait_for(lambda: worker not in self._busy)
            self._busy.add(worker)
        try:
            with suppress(BatchError):  # the routine then runs here, where its error can be reported
                worker.run(routine, None, lambda: False)
                worker.ready_for.add(routine)
        finally:
            self._release(worker, routine)

    def _forget_the_dead(self) -> None:
        forked = self._process != os.getpid()
        if forked or not all(worker.alive for worker in self._workers):
            self._process, self._workers = os.getpid(), [] if forked else [w for w in self._workers if w.alive]
            self._enlisted.clear()


def _state(routine: Routine) -> object:
    """Stands for what its batches share in a process."""
    return routine.calculator.setup.code if routine.calculator.setup else routine
