"""Leases: locked files that say what to clear away when their holder ends, however it ends.

A lease has a staging folder, and may cover segments that are on their way into or out of the database. No other
segment is ever deleted, so opening a folder with an older database costs no data.
"""

import os
import re
import shutil
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from targets.errors import TargetsError
from targets.storage.files import locked, sync

IsSaved = Callable[[str], bool]  # whether the database has the segment with this id
Holder = TypeVar("Holder")


@dataclass(frozen=True)
class Lease:
    path: Path

    @property
    def folder(self) -> Path:
        return self.path.with_suffix("")

    def cover(self, segment_ids: Iterable[str]) -> None:
        """They are deleted when the lease ends, unless the database has them then."""
        with self.path.open("a") as file:
            file.writelines(f"{each}\n" for each in segment_ids)
            file.flush()
            os.fsync(file.fileno())
        sync(self.path.parent)

    def covered(self) -> list[str]:
        return self.path.read_text(errors="replace").split()


class Hold:
    """Keeps a lock for as long as something refers to it."""

    def __init__(self, lock: AbstractContextManager[None]) -> None:
        (held := ExitStack()).enter_context(lock)
        weakref.finalize(self, held.close)

    def extend_to(self, holder: Holder) -> Holder:
        weakref.finalize(holder, lambda _: None, self)
        return holder


class Leases:
    def __init__(self, staging: Path, segments: Path) -> None:
        self._staging, self._segments = staging, segments
        self._blobs_hold: Callable[[], Hold | None] = lambda: None

    @contextmanager
    def take(self, is_saved: IsSaved) -> Iterator[Lease]:
        self.sweep(is_saved)
        lease = Lease(self._staging / f"{uuid.uuid4().hex}.lease")
        with ExitStack() as held:
            with self.turn():
                held.enter_context(locked(lease.path))
            try:
                lease.folder.mkdir()
                yield lease
            finally:
                with suppress(TargetsError, OSError):  # then a later sweep ends it
                    self._end(lease, is_saved)

    def turn(self) -> AbstractContextManager[None]:
        """Held while segments' folders and rows may disagree. It comes before the database's locks."""
        return self._lock("lock")

    def keeping_segments(self) -> AbstractContextManager[None]:
        """Meanwhile no segment's folder is deleted; a later sweep does that."""
        return self._lock("readers", shared=True)

    def deleting(self) -> AbstractContextManager[None]:
        """Raises BlockingIOError while segments are being kept."""
        return self._lock("readers", wait=False)

    def hold_blobs(self) -> Hold:
        """For those that no saved Target may name. Meanwhile none is deleted. All holders share one open file."""
        if (hold := self._blobs_hold()) is None:
            try:
                hold = Hold(self._lock("blobs", shared=True))
            except OSError:  # as in a store that may only be read; a write reports its own error
                return Hold(nullcontext())
            self._blobs_hold = weakref.ref(hold)
        return hold

    @contextmanager
    def deleting_blobs(self) -> Iterator[None]:
        """Raises BlockingIOError while they are held, or kept with the segments."""
        with self.deleting(), self._lock("blobs", wait=False):
            yield

    def sweep(self, is_saved: IsSaved) -> int:
        """Ends and counts the leases whose holders have died."""
        with self.turn():  # a new lease is locked within a turn
            paths = list(self._staging.glob("*.lease"))
        ended = 0
        for path in paths:
            with suppress(BlockingIOError, PermissionError, FileNotFoundError), locked(path, wait=False):
                self._end(Lease(path), is_saved)
                ended += 1
        return ended

    def _end(self, lease: Lease, is_saved: IsSaved) -> None:
        """Raises BlockingIOError, and leaves the lease, while its segments are being kept."""
        shutil.rmtree(lease.folder, ignore_errors=True)  # first: on a full disk the rest needs room
        for segment_id in lease.covered():
            with self.turn():
                home = segment_home(self._segments, segment_id)
                if home and home.exists() and not is_saved(segment_id):
                    with self.deleting():
                        home.rename(lease.folder)  # it goes whole, and is deleted outside the turn
            shutil.rmtree(lease.folder, ignore_errors=True)
        lease.path.unlink(missing_ok=True)

    def _lock(self, name: str, *, wait: bool = True, shared: bool = False) -> AbstractContextManager[None]:
        self._staging.mkdir(exist_ok=True)
        return locked(self._staging / name, wait=wait, shared=shared)


def segment_home(segments: Path, segment_id: str) -> Path | None:
    """None for what is not an id, and might name a path outside the folder."""
    return segments / segment_id if re.fullmatch("[0-9a-f]{64}", segment_id) else None
