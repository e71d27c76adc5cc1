"""Stopping, from one thread, the requests that another is processing."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Self

_innermost: ContextVar[tuple["Cancellation", ...]] = ContextVar("cancellations", default=())


class Cancellation:
    """After `cancel`, what is processed inside its `with` block raises a TargetsError. Finished rows stay stored."""

    def __init__(self) -> None:
        self._stops: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self.is_cancelled = False

    def cancel(self) -> None:
        """From any thread."""
        with self._lock:
            self.is_cancelled, stops, self._stops = True, self._stops, []
        for stop in stops:
            stop()

    def __enter__(self) -> Self:
        _innermost.set((*_innermost.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _innermost.set(_innermost.get()[:-1])


def when_cancelled(stop: Callable[[], None]) -> None:
    """By any of this thread's cancellations."""
    for each in _innermost.get():
        with each._lock:
            each._stops.append(stop)
        if each.is_cancelled:
            each.cancel()
