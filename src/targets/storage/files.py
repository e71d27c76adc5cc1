"""Mapping, syncing and locking files."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa


def mapped(path: Path) -> pa.Buffer:
    """The whole file. Unlike Python's mmap, Arrow's keeps no descriptor open."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock that ends with the process, however it dies. Without `wait`, raises BlockingIOError."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
