"""Whose step is next. Each step uses all cores, so they take turns, and the panel under the hand comes first."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from targets import Cancellation

_PATIENCE_SECONDS = 0.3  # a step that takes longer holds up no one
_HEAD_START_SECONDS = 0.04  # for the page to draw an urgent request's first answer


class Task:
    def __init__(self, is_urgent: bool) -> None:
        self.is_urgent, self.has_answered, self.cancellation = is_urgent, False, Cancellation()

    @property
    def rank(self) -> int:
        """First answers come before any refinement."""
        return 2 if self.has_answered else int(not self.is_urgent)


class Turns:
    def __init__(self) -> None:
        self._changed, self._tickets = threading.Condition(), itertools.count()
        self._waiting: dict[Task, tuple[int, int]] = {}
        self._holding: dict[Task, float] = {}  # until when each running step holds the others up
        self._rest_until = 0.0

    def line_up(self, task: Task) -> None:
        with self._changed:
            self._waiting.setdefault(task, (task.rank, next(self._tickets)))

    def cancel(self, task: Task) -> None:
        task.cancellation.cancel()
        with self._changed:
            self._waiting.pop(task, None)
            self._holding.pop(task, None)
            self._changed.notify_all()

    @contextmanager
    def step(self, task: Task) -> Iterator[None]:
        """Waits for the task's turn, or until it is cancelled."""
        with self._changed:
            self.line_up(task)
            while not task.cancellation.is_cancelled and (seconds := self._wait_of(task)) > 0:
                self._changed.wait(min(seconds, _PATIENCE_SECONDS))
            self._waiting.pop(task, None)
            self._holding[task] = time.monotonic() + _PATIENCE_SECONDS
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                if self._holding.pop(task, None) and task.rank == 0:
                    self._rest_until = time.monotonic() + _HEAD_START_SECONDS
                task.has_answered = True
                self._changed.notify_all()

    def _wait_of(self, task: Task) -> float:
        if task.rank == 0:
            return 0
        if self._waiting[task] > min(self._waiting.values()):
            return math.inf
        return max([self._rest_until, *self._holding.values()]) - time.monotonic()
