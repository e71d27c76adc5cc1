"""Mapping, syncing and locking files."""

import fcntl
import mmap
import os
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pyarrow as pa

from targets.threads import ordered_map

_NETWORKED = re.compile(
    r"nfs|cifs|smb|af[ps]|lustre|gp?fs|ceph|beegfs|gluster|panfs|weka|9p|virtiofs|webdav|ocfs|.*fuse\b"
)
_SYNCS_AT_ONCE = 16  # they wait for the disk, which takes several in one go
_LARGE_BYTES = 1 << 24
_HUGE_PAGE = 1 << 21
_MOST_HELD = 1 << 28  # by all the files that grow together


class PagedFile:
    """Grows in whole huge pages, which the system can then map as such: scattered reads are a third quicker."""

    def __init__(self, path: Path, siblings: int) -> None:
        self._path, self._held = path, bytearray()
        self._page = _HUGE_PAGE if siblings * _HUGE_PAGE <= _MOST_HELD else mmap.PAGESIZE

    def append(self, data: memoryview) -> None:
        head = -len(self._held) % self._page
        self._held += data[:head]
        if len(data) >= head:
            tail = len(data) - (len(data) - head) % self._page
            self.finish(data[head:tail])
            self._held = bytearray(data[tail:])

    def finish(self, data: bytes | memoryview) -> None:
        with self._path.open("ab") as file:  # not kept open: a catalog may have thousands of columns
            file.write(self._held)
            file.write(data)


def mapped(path: Path) -> pa.Buffer:
    """The whole file. Unlike Python's mmap, Arrow's keeps no descriptor open."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # others may be at work in it
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def is_networked(folder: Path) -> bool:
    real = Path(os.path.realpath(folder))
    mounts = [each for each in psutil.disk_partitions(all=True) if real.is_relative_to(each.mountpoint)]
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and bool(_NETWORKED.match(nearest.fstype.lower()))


def sync(path: Path, *, through: bool = True) -> None:
    """On macOS fsync only hands the data to the drive. `through` has the drive write all that it holds."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if through and hasattr(fcntl, "F_FULLFSYNC"):
            with suppress(OSError):  # network file systems lack it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    list(ordered_map(partial(sync, through=False), list(folder.rglob("*")), threads=_SYNCS_AT_ONCE, ahead=4))
    sync(folder)


@contextmanager
def syncing(folder: Path) -> Iterator[None]:
    """Have the disk take a folder's large files while they grow, so that the final sync finds little to do."""
    done = threading.Event()

    def keep_up() -> None:
        while not done.wait(0.3):
            for path in folder.rglob("*"):
                if not done.is_set() and path.stat().st_size > _LARGE_BYTES:
                    sync(path, through=False)

    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(keep_up)
        try:
            yield
        finally:
            done.set()
    background.result()  # the system reports a failed write only once


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[None]:
    """Hold a lock that ends with the process, however it dies. Without `wait`, raises BlockingIOError."""
    with path.open("a+b") as file:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
