"""Progress bars that appear only when work turns out to be long."""

import os
import sys
import threading
import time
from typing import Any

_PATIENCE_SECONDS = 0.5


class Progress:
    def __init__(self, label: str, total: int | None = 0) -> None:
        self._label, self._total, self._done = label, total, 0
        self._started, self._lock = time.monotonic(), threading.Lock()
        self._bar: Any = None

    def advance(self, rows: int = 0, *, expect: int = 0) -> None:
        with self._lock:
            self._done += rows
            self._total = None if self._total is None else self._total + expect
            if self._bar is not None:
                self._bar.total = self._total
                self._bar.update(rows)
            elif time.monotonic() - self._started > _PATIENCE_SECONDS and _someone_watches():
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
