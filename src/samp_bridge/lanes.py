"""Work in the background, in which a newer request overtakes an older one."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

Work = Callable[[Callable[[], bool]], None]  # it can ask whether it is still the newest


class Manner(NamedTuple):
    abreast: int  # what is overtaken runs to its end, and beyond this many the newest must wait for one of them
    settle_seconds: float = 0  # one that comes this soon after the last waits as long itself, for more may follow


REQUESTS = Manner(abreast=8)


@dataclass
class _Lane:
    newest: float
    waiting: Work | None = None
    starts: float = 0
    threads: int = 0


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
            lane.newest, lane.waiting = arrived, work
            if lane.threads < manner.abreast:
                lane.threads += 1
                threading.Thread(target=self._drive, args=[lane], name="samp-lane", daemon=True).start()

    def close(self, seconds: float) -> None:
        """Drop what waits, and give what runs this long to end."""
        with self._changed:
            self._is_open = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: not any(lane.threads for lane in self._lanes.values()), seconds)

    def _drive(self, lane: _Lane) -> None:
        while turn := self._next(lane):
            turn()

    def _next(self, lane: _Lane) -> Callable[[], None] | None:
        with self._changed:
            while self._is_open and lane.waiting and (left := lane.starts - time.monotonic()) > 0:
                self._changed.wait(left)
            work, arrived, lane.waiting = lane.waiting, lane.newest, None
            if work is None or not self._is_open:
                lane.threads -= 1
                self._changed.notify_all()
                return None
        return lambda: work(lambda: self._is_open and lane.newest == arrived)
