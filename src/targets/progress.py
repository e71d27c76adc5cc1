"""Progress bars that appear only when work turns out to be long."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_PATIENCE_SECONDS = 0.5
_is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Requests made in this block show no progress bars."""
    before = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(before)


class Progress:
    def __init__(self, label: str, total: int | None = 0) -> None:
        self._label, self._total, self._done = label, total, 0
        self._started, self._lock = time.monotonic(), threading.Lock()
        self._bar: Any = None
        self._is_quiet = _is_quiet.get()

    def advance(self, rows: int = 0, *, expect: int = 0) -> None:
        with self._lock:
            self._done += rows
            self._total = None if self._total is None else self._total + expect
            if self._bar is not None:
                self._bar.total = self._total
                self._bar.update(rows)
            elif not self._is_quiet and time.monotonic() - self._started > _PATIENCE_SECONDS and _someone_watches():
                from tqdm import tqdm

                self._bar = tqdm(
                    desc=self._label, total=self._total, initial=self._done, unit=" rows", unit_scale=True, leave=False
                )

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()


def _someone_watches() -> bool:
    if setting := os.environ.get("TARGETS_PROGRESS"):
        return setting != "0"
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
