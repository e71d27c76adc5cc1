"""Sizing the steps of a progressive view, so that frames come steadily whatever a row costs."""

import math
import time

FRAME_SECONDS = 0.1  # the least between frames; a step aims at a little more
_GROWTH = 8


class Tempo:
    def __init__(self, rows: int, first_seconds: float = FRAME_SECONDS) -> None:
        self.rows = rows  # for the next step
        self._first_seconds = first_seconds
        self._started, self._frames = time.monotonic(), 0
        self._drawing = 0.0  # seconds that the last frame took to put together
        self._computing: list[float] = []  # seconds of the two quickest steps that ran a calculator
        self._late_since = 0  # the rows of the first of the latest steps that all took too long
        self._latency = 0.0  # seconds that steps have lately taken however few their rows

    @property
    def deadline(self) -> float:
        """For a step that starts now."""
        return time.monotonic() + 1.3 * self._aim if self.rows > 1 else math.inf

    def record(self, rows: int, seconds: float, *, computed: bool) -> None:
        if computed:
            self._computing = sorted([*self._computing, seconds])[:2]
        self._late_since = (self._late_since or rows) if seconds > self._aim else 0
        self._latency = min(self._latency, seconds)
        if 4 * rows <= self._late_since:  # fewer rows did not help, as when workers are busy
            self._latency, self._late_since = seconds, 0
        if 2 * rows >= self.rows or seconds > self._aim:  # a leftover says little about a full step
            self.rows = max(min(math.ceil(rows * self._aim / max(seconds, 1e-6)), rows * _GROWTH), 1)

    def overran(self, computed_rows: int) -> None:
        """The rows that were computed are stored, so a step of as many will be quick."""
        self.rows = max(min(self.rows // 4, computed_rows), 1)

    def is_due(self, if_first: bool) -> bool:
        wait = FRAME_SECONDS if self._frames else self._first_seconds
        return time.monotonic() - self._started + self._drawing >= wait or (if_first and not self._frames)

    def pause(self, drawing: float) -> None:
        self._drawing, self._frames = drawing, self._frames + 1

    def resume(self) -> None:
        self._started = time.monotonic()

    @property
    def _aim(self) -> float:
        # Where a step is slow however few its rows, or a frame slow to make, shorter steps would only waste time
        overhead = max(self._computing[0] if len(self._computing) == 2 else 0, self._latency)
        return max(
            1.1 * FRAME_SECONDS if self._frames else 0.7 * self._first_seconds, 1.5 * overhead, 2 * self._drawing
        )
