"""A request's standing among all who use the store, from the moment that it has rows to compute."""

import math
import threading
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from typing import NamedTuple

from pyroaring import BitMap

from targets.errors import TargetsError
from targets.execution.cancellation import when_cancelled
from targets.planning.transient import Stored
from targets.storage import jobs
from targets.storage.cache import Shelf
from targets.storage.folder import Storage

_RENEWAL_SECONDS = 1.0


class Claim(NamedTuple):
    task: str
    sources: BitMap


class Job:
    is_counted = True  # in the totals of rows computed and reused

    def __init__(self, storage: Storage, title: str) -> None:
        self.stop: Future[None] = Future()
        self.id: str | None = None
        self.rows_done = self.rows_total = 0
        self.deadline = math.inf  # on the monotonic clock; after it, no more rows are started
        self.has_run = False  # on a worker, so that an outage now is worth waiting out
        self.was_cancelled = False  # by someone else
        self._storage, self._title = storage, title
        self._starting, self._ended = threading.Lock(), threading.Event()
        when_cancelled(self._give_up)

    def claim(self, stored: Stored, shelf: Shelf, wanted: BitMap, state: str, most: int | None = None) -> Claim | None:
        """Up to `most` of the wanted sources that no one has stored or is computing."""
        span = wanted.min(), wanted.max() + 1
        return self._claim(stored, shelf, wanted, state, most, span)

    def claim_whole(self, stored: Stored, state: str) -> Claim | None:
        """The first source stands for all of a whole-catalog calculation."""
        return self._claim(stored, Shelf(stored.calculation.parent.parts[0].segment), BitMap([0]), state, None, (0, 0))

    def release(self, *claims: Claim) -> None:
        self._storage.jobs.release([claim.task for claim in claims])

    def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            self.stop.result(seconds)
            raise CancelledError

    def renew(self) -> None:
        if self.id and not self._storage.jobs.renew(self.id, self.rows_done, self.rows_total):
            self._give_up()

    def _give_up(self) -> None:
        self.was_cancelled = not self._ended.is_set()
        self.cancel()

    def cancel(self) -> None:
        with suppress(InvalidStateError):
            self.stop.set_result(None)

    def end(self, error: BaseException | None) -> None:
        self._ended.set()
        self.cancel()
        if self.id:
            has_failed = isinstance(error, Exception) and not isinstance(error, CancelledError)
            state = jobs.DONE if error is None else jobs.FAILED if has_failed else jobs.CANCELLED
            message = str(error) if state == jobs.FAILED else None
            with suppress(TargetsError):  # its lease then runs out
                self._storage.jobs.end(self.id, state, message, rows_done=self.rows_done, rows_total=self.rows_total)

    def _claim(
        self, stored: Stored, shelf: Shelf, wanted: BitMap, state: str, most: int | None, span: tuple[int, int]
    ) -> Claim | None:
        with self._starting:
            if self.id is None:
                self.id = self._storage.jobs.start(self._title)
                threading.Thread(target=self._keep_lease, name="targets-lease", daemon=True).start()
        task = {
            "key": stored.key,
            "target_id": stored.calculation.id,
            "segment_id": shelf.segment.id,
            "shelf": shelf.name,
            "state": state,
        }
        cache = self._storage.cache
        found = self._storage.jobs.claim(
            self.id, task, wanted, most, lambda link: cache.stored(link, stored.key, shelf, span)
        )
        return found and Claim(*found)

    def _keep_lease(self) -> None:
        while not self._ended.wait(_RENEWAL_SECONDS):
            with suppress(TargetsError):  # the request's own next query reports it
                self.renew()


class SilentJob(Job):
    """Claims nothing and counts nothing: on a worker, the client's job has done both."""

    is_counted = False

    def _claim(
        self, stored: Stored, shelf: Shelf, wanted: BitMap, state: str, most: int | None, span: tuple[int, int]
    ) -> Claim:
        return Claim("", wanted)

    def release(self, *claims: Claim) -> None:
        pass
