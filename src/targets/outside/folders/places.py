"""Where files are: on a disk here, or in an object store. `web` adds web servers."""

import os
import stat
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.downloads import shown

Stop: TypeAlias = Future[None]  # work ends when it is done
COARSEST_TICK = 2.0  # seconds; of the clocks that date files


def check(stop: Stop) -> None:
    if stop.done():
        raise CancelledError


def end(stop: Stop) -> None:
    with suppress(InvalidStateError):
        stop.set_result(None)


@dataclass(frozen=True)
class Stamp:
    """Tells one version of a file from another."""

    size: int
    version: object
    # A file that was written in the present tick of its clock could be written again, and keep its stamp.
    is_settled: bool = field(compare=False)

    def vouches_for(self, later: "Stamp") -> bool:
        return self is later or (self.is_settled and self == later)


class Place:
    """A folder or a file. Names are relative to it, with slashes, and the empty one is itself."""

    is_near = False  # whether looking at every file is quick

    def label(self, name: str) -> str:
        raise NotImplementedError

    def stamp(self, name: str, stop: Stop) -> Stamp | None:
        """None unless it is a file."""
        raise NotImplementedError

    def children(self, name: str, stop: Stop) -> list[str] | None:
        """Those that are folders end in a slash, as the name does. None if there is no such list."""
        raise NotImplementedError

    def opened(self, name: str, stamp: Stamp, stop: Stop) -> AbstractContextManager[Any]:
        """A file for Arrow to read. It is an error if that is not the version with this stamp."""
        raise NotImplementedError

    def content(self, name: str, stop: Stop) -> bytes | None:
        if (stamp := self.stamp(name, stop)) is None:
            return None
        with self.opened(name, stamp, stop) as file:
            return bytes(file.read())

    def close(self) -> None:
        pass


def changed() -> TargetsError:
    return TargetsError("the file changed while it was being read; ask again when it has been written")


class Disk(Place):
    is_near = True

    def __init__(self, path: str) -> None:
        self._path = path

    def label(self, name: str) -> str:
        return os.path.join(self._path, name) if name else self._path

    def stamp(self, name: str, stop: Stop) -> Stamp | None:
        try:
            status = os.stat(self.label(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _stamp(status) if stat.S_ISREG(status.st_mode) else None

    def children(self, name: str, stop: Stop) -> list[str] | None:
        try:
            with os.scandir(self.label(name)) as entries:
                return [entry.name + "/" * entry.is_dir() for entry in entries]
        except (FileNotFoundError, NotADirectoryError):
            return None

    @contextmanager
    def opened(self, name: str, stamp: Stamp, stop: Stop) -> Iterator[Any]:
        # Not mapped: a file that is cut short meanwhile would end the process.
        with pa.OSFile(self.label(name)) as file:
            try:
                yield file
            finally:
                if _stamp(os.fstat(file.fileno()), stamp.version) != stamp:
                    raise changed()


def _stamp(status: os.stat_result, earlier: object = None) -> Stamp:
    # The time of the last change of status shows even a copy that kept the old file's date.
    version = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    if not status.st_nlink and isinstance(earlier, tuple) and earlier[:2] == version[:2]:
        version = earlier  # removed or replaced since it was opened, which leaves it whole
    tick = 0.02 if status.st_ctime_ns % 10**9 else COARSEST_TICK
    return Stamp(status.st_size, version, time.time() - status.st_ctime > tick)


class Bucket(Place):
    """Arrow finds the credentials, and retries."""

    def __init__(self, url: str) -> None:
        from pyarrow import fs

        self._shown, self._fs = shown(url).rstrip("/"), fs
        try:
            self._system, path = fs.FileSystem.from_uri(url)
        except (OSError, pa.ArrowException):  # The message may quote a key.
            raise TargetsError(f"{self._shown} cannot be opened; check the URL and the network") from None
        self._path = path.rstrip("/")

    def label(self, name: str) -> str:
        return f"{self._shown}/{name}" if name else self._shown

    def _within(self, name: str) -> str:
        return f"{self._path}/{name}".rstrip("/")

    @contextmanager
    def _asking(self, stop: Stop) -> Iterator[None]:
        check(stop)
        try:
            yield
        except OSError as error:
            raise TargetsError(f"the store cannot be read ({error}); check the URL and your credentials") from None

    def stamp(self, name: str, stop: Stop) -> Stamp | None:
        with self._asking(stop):
            info = self._system.get_file_info(self._within(name))
        if not info.is_file:
            return None
        return Stamp(info.size, info.mtime_ns, time.time() - (info.mtime_ns or 1e30) / 1e9 > COARSEST_TICK)

    def children(self, name: str, stop: Stop) -> list[str] | None:
        with self._asking(stop):
            found = self._system.get_file_info(self._fs.FileSelector(self._within(name), allow_not_found=True))
        return [each.base_name + "/" * (not each.is_file) for each in found] or None

    @contextmanager
    def opened(self, name: str, stamp: Stamp, stop: Stop) -> Iterator[Any]:
        with self._system.open_input_file(self._within(name)) as file:
            yield file
        if self.stamp(name, stop) != stamp:
            raise changed()
