"""A view while it is being made."""

import threading
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, cast

if TYPE_CHECKING:
    from targets.api.views import View
    from targets.views.frame import Frame


class Frames:
    """Work is done only while a frame is awaited, so leaving the loop cancels the rest. What was computed stays.

    `update` and `cancel` may be called inside the loop, or from another thread.
    """

    def __init__(self, view: "View", first_seconds: float) -> None:
        self.view, self._first_seconds = view, first_seconds
        self._running: Generator[Frame, None, None] | None = None
        self._stop: Future[None] = Future()
        self._is_cancelled = False
        self._working, self._changing = threading.Lock(), threading.Lock()

    def update(self, parameters: Mapping[str, Any] | None = None, **frame: Any) -> "View":
        """Go on with other parameters, or another frame as `View.zoom` takes it. Gives the view that is now shown."""
        with self._changing:
            view = self.view.zoom(**frame) if frame else self.view
            self.view, self._is_cancelled = view.with_parameters(**parameters) if parameters else view, False
            self._interrupt()
            return self.view

    def cancel(self) -> None:
        """The loop ends with no further frame."""
        with self._changing:
            self._is_cancelled = True
            self._interrupt()

    def __iter__(self) -> Iterator["Frame"]:
        try:
            while frame := next(self, None):
                yield frame
        finally:
            with self._changing:
                self._interrupt()

    def __next__(self) -> "Frame":
        with self._working:
            while True:
                with self._changing:
                    if self._stop.done():
                        self._close()
                    if self._is_cancelled:
                        raise StopIteration
                    if self._running is None:
                        self._stop = Future()
                        self._running = cast(Any, self.view._frames(self._stop, self._first_seconds))
                    running, stop, view = self._running, self._stop, self.view
                try:
                    frame = next(running, None)
                except CancelledError:
                    if not stop.done():
                        raise
                if not stop.done():
                    if frame is None:
                        raise StopIteration
                    view._shown = frame.summary.cells
                    return frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def _interrupt(self) -> None:
        with suppress(InvalidStateError):
            self._stop.set_result(None)
        if self._working.acquire(blocking=False):  # else the thread that is at work closes it
            try:
                self._close()
            finally:
                self._working.release()

    def _close(self) -> None:
        if self._running:
            self._running.close()
        self._running = None
