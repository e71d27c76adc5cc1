"""Work in the background, in which a newer request overtakes an older one."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from targets import Cancellation

Work = Callable[[Callable[[], bool]], None]  # it can ask whether it is still the newest


class Manner(NamedTuple):
    abreast: int  # what is overtaken is cancelled but may be slow to end; beyond this many, the newest waits for one
    settle_seconds: float = 0  # one that comes this soon after the last waits as long itself, for more may follow


REQUESTS = Manner(abreast=8)


@dataclass
class _Lane:
    newest: float
    waiting: Work | None = None
    starts: float = 0
    threads: int = 0
    running: Cancellation = field(default_factory=Cancellation)


class Lanes:
    """In each lane at most one request waits: the one that arrived last."""

    def __init__(self) -> None:
        self._lanes: dict[Hashable, _Lane] = {}
        self._changed = threading.Condition()
        self._is_open = True

    def submit(self, key: Hashable, arrived: float, work: Work, manner: Manner) -> None:
        with self._changed:
            if (lane := self._lanes.get(key)) is None:
                lane = self._lanes[key] = _Lane(-float("inf"))
            if arrived < lane.newest:  # it took longer to plan than its successor
                return
            lane.starts = arrived + manner.settle_seconds * (arrived - lane.newest < manner.settle_seconds)
            lane.running.cancel()
            lane.newest, lane.waiting, lane.running = arrived, work, Cancellation()
            if lane.threads < manner.abreast:
                lane.threads += 1
                threading.Thread(target=self._drive, args=[lane], name="samp-lane", daemon=True).start()

    def close(self, seconds: float) -> None:
        """Drop what waits, cancel what runs, and give that this long to end."""
        with self._changed:
            self._is_open = False
            for lane in self._lanes.values():
                lane.running.cancel()
            self._changed.notify_all()
            self._changed.wait_for(lambda: not any(lane.threads for lane in self._lanes.values()), seconds)

    def _drive(self, lane: _Lane) -> None:
        while turn := self._next(lane):
            turn()

    def _next(self, lane: _Lane) -> Callable[[], None] | None:
        with self._changed:
            while self._is_open and lane.waiting and (left := lane.starts - time.monotonic()) > 0:
                self._changed.wait(left)
            work, cancellation, lane.waiting = lane.waiting, lane.running, None
            if work is None or not self._is_open:
                lane.threads -= 1
                self._changed.notify_all()
                return None

        def turn() -> None:
            with cancellation:
                work(lambda: not cancellation.is_cancelled)

        return turn
