"""Tasks that have been sent and have not ended. Whatever is lost on the way, the client sends again."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from pyroaring import BitMap

from targets.errors import CalculatorError, DamagedStoreError, TargetsError
from targets.execution.computation import Computation
from targets.execution.invocation import versions
from targets.execution.job import Claim
from targets.storage import jobs
from workers.broker import Broker, BrokerDownError

MOST_ATTEMPTS = 3
FIRST_PATIENCE, LATER_PATIENCE = 3.0, 20.0  # seconds without a worker or broker: at a job's start, and once it runs
_RESEND_SECONDS = 3.0
_ERRORS = {error.__name__: error for error in (CalculatorError, DamagedStoreError)}


@dataclass
class _Sent:
    claim: Claim
    priority: int
    seconds: float
    again_at: float = 0.0
    times: int = 0


class Flight:
    def __init__(self, computation: Computation, broker: Callable[[], Broker]) -> None:
        self._computation, self._job, self._jobs = computation, computation.job, computation.storage.jobs
        self._broker, self._sent = broker, dict[str, _Sent]()
        self._slots, self._looked_at, self._delay, self._refusals = 0, float("-inf"), 0.001, 0
        self._last_good = dict.fromkeys(("broker", "workers", "start"), time.monotonic())

    def __len__(self) -> int:
        return len(self._sent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """After a failure, the job's other chunks must not wait for these rows."""
        with suppress(TargetsError):
            self._job.release(*(each.claim for each in self._sent.values()))

    def sources(self) -> BitMap:
        return BitMap.union(BitMap(), *(each.claim.sources for each in self._sent.values()))

    def slots(self) -> int:
        """How many tasks the workers can run at once."""
        if time.monotonic() - self._looked_at > 0.5:
            self._slots, self._looked_at = sum(self._jobs.workers().values()), time.monotonic()
        return max(self._slots, 1)

    def launch(self, claim: Claim, priority: int, seconds: float) -> None:
        if not self._sent:
            self._last_good = dict.fromkeys(self._last_good, time.monotonic())
        self._sent[claim.task] = _Sent(claim, priority, seconds)
        self._send(self._sent[claim.task])

    def wait(self) -> Iterator[tuple[Claim, dict[str, Any]]]:
        """After a short pause, the tasks that are done, each with what its worker said."""
        self._job.pause(self._delay)
        self._delay = min(self._delay * 1.2, 0.03)
        states = self._jobs.tasks(self._job.id) if self._sent and self._job.id else {}
        for task_id, sent in list(self._sent.items()):
            if (task := states.get(task_id)) is None:
                self._job.renew()  # it learns that it has been cancelled
                del self._sent[task_id]
            elif task.state == jobs.DONE:
                self._refusals, self._job.has_run = 0, True
                yield self._sent.pop(task_id).claim, json.loads(task.outcome or "")
                self._job.release(sent.claim)
            elif task.state == jobs.FAILED:
                raise _failure(task)
            elif task.state == jobs.REFUSED or (task.state == jobs.RUNNING and task.expired):
                self._retry(task, sent)
            elif task.state == jobs.QUEUED and time.monotonic() > sent.again_at:
                self._send(sent)
            self._job.has_run |= bool(task and task.attempts)
        if self._sent:
            self._check_workers(any(task.state != jobs.QUEUED for task in states.values()))

    def _retry(self, task: jobs.TaskState, sent: _Sent) -> None:
        title = self._computation.calculator.title
        if task.state == jobs.REFUSED:  # another worker may have the right libraries
            self._refusals += 1
            if self._refusals > 8 * self.slots() + len(self._sent):
                ours, theirs = versions(self._computation.stored.calculation.software), json.loads(task.outcome or "")
                differences = [f"{n} {theirs.get(n)} (here {ours[n]})" for n in ours if theirs.get(n) != ours[n]]
                differing = ", ".join(sorted(differences)) or "another release of Targets"
                raise TargetsError(f"the worker {task.worker} cannot compute {title!r}: it has {differing}")
        elif task.attempts >= MOST_ATTEMPTS:
            raise CalculatorError(
                f"the calculator {self._computation.calculator.name!r} ended its worker's process "
                f"{task.attempts} times, last on {task.worker}; it may crash, or use too much memory"
            )
        self._jobs.queue_again(task)
        sent.times = 0
        self._send(sent)

    def _send(self, sent: _Sent) -> None:
        try:
            self._broker().send(sent.claim.task, sent.priority, sent.seconds)
        except BrokerDownError:
            if not self._job.has_run or self._overdue("broker", good=False):
                raise
            sent.again_at = time.monotonic() + 0.5
            return
        self._overdue("broker", good=True)
        sent.again_at, sent.times = time.monotonic() + _RESEND_SECONDS * min(2**sent.times, 4), sent.times + 1

    def _check_workers(self, any_started: bool) -> None:
        looked_at = self._looked_at
        self.slots()
        if looked_at == self._looked_at:
            return
        if self._overdue("workers", good=self._slots > 0):
            raise TargetsError("no worker is up; start one with `targets worker`, or open the store with broker=''")
        if self._overdue("start", good=any_started or not self._slots or self._jobs.busy_workers() > 0, times=4):
            self._broker().check()
            raise TargetsError("workers are up and idle, but get no tasks; check that they use the same broker")

    def _overdue(self, what: str, *, good: bool, times: int = 1) -> bool:
        if good:
            self._last_good[what] = time.monotonic()
        patience = max(FIRST_PATIENCE * times, LATER_PATIENCE * self._job.has_run)
        return time.monotonic() - self._last_good[what] > patience


def _failure(task: jobs.TaskState) -> TargetsError:
    outcome = json.loads(task.outcome or "")
    error = _ERRORS.get(outcome["kind"], TargetsError)(outcome["error"])
    error.add_note(f"On the worker {task.worker}:\n{outcome['traceback']}")
    return error
