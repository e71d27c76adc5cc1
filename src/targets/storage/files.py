"""Mapping, syncing and locking files."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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


class PagedFile:
    """Grows in whole huge pages, which the system can then map as such: scattered reads are a third quicker."""

    def __init__(self, path: Path) -> None:
        self._path, self._held = path, bytearray()

    def append(self, data: memoryview) -> None:
        head = -len(self._held) % _HUGE_PAGE
        self._held += data[:head]
        if len(data) >= head:
            tail = len(data) - (len(data) - head) % _HUGE_PAGE
            if self._held or tail:
                self._write(data[head:tail])
            self._held = bytearray(data[tail:])

    def finish(self, data: bytes) -> None:
        """A large file goes to the disk now, while other threads work, so that the final sync finds little to do."""
        if self._write(data) > _LARGE_BYTES:
            sync(self._path, through=False)

    def _write(self, data: bytes | memoryview) -> int:
        with self._path.open("ab") as file:
            file.write(self._held)
            file.write(data)
            return file.tell()


def mapped(path: Path) -> pa.Buffer:
    """The whole file. Unlike Python's mmap, Arrow's keeps no descriptor open."""
    with pa.memory_map(str(path)) as file:
        first = file.read_buffer(1)  # Arrow has the system fetch all that is read, though little may be used
        return pa.foreign_buffer(first.address, file.size(), first) if len(first) else first


def fetch_ahead(path: Path, spans: Iterable[tuple[int, int]]) -> None:
    """Have the disk read just these bytes, all at once. A mapping would read much around each, one after another."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            starts, stops = map(set, zip(*spans, strict=True))
            for start, stop in zip(sorted(starts - stops), sorted(stops - starts), strict=True):  # neighbours as one
                os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_WILLNEED)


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
    paths = list(folder.rglob("*"))

    def sync_share(first: int) -> None:
        for path in paths[first::_SYNCS_AT_ONCE]:
            sync(path, through=False)

    list(ordered_map(sync_share, range(_SYNCS_AT_ONCE), threads=_SYNCS_AT_ONCE))
    sync(folder)


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[None]:
    """Hold a lock that ends with the process, however it dies. Without `wait`, raises BlockingIOError."""
    with path.open("a+b") as file:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
