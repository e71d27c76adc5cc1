"""A row that we highlight in TOPCAT fires its activation actions, which may send it or its place straight back."""

import hashlib
import math
import threading
import time
from collections.abc import Hashable
from typing import Any

import numpy as np

from samp_bridge.linking import POINT_OUT
from samp_bridge.messages import Message
from samp_bridge.tables import Held

_ECHO_SECONDS = 2.0


class Echoes:
    def __init__(self) -> None:
        self._times: dict[Hashable, float] = {}
        self._lock = threading.RLock()

    def expect(self, cause: Message, table: Held, rows: Any) -> None:
        """These rows are about to be marked in a viewer's table."""
        self._note((table.viewer, cause.mtype, table.table_id, _digest(rows)))
        if table.viewer != cause.sender:  # the user is at work in another window
            self._note((table.viewer, cause.mtype))

    def has_rows(self, message: Message, table: Held, rows: Any) -> bool:
        return self._is_recent(message, (message.sender, message.mtype, table.table_id, _digest(rows)))

    def has_click(self, message: Message, place: tuple[float, float]) -> bool:
        """A row that the user clicks gives its place once more for each table in which we highlight it."""
        with self._lock:
            if any(self._is_recent(message, (message.sender, each)) for each in (POINT_OUT, place)):
                return True
            self._note((message.sender, place))
        return False

    def _note(self, what: Hashable) -> None:
        with self._lock:
            now = time.monotonic()
            self._times = {key: then for key, then in self._times.items() if now - then < _ECHO_SECONDS} | {what: now}

    def _is_recent(self, message: Message, what: Hashable) -> bool:
        return message.arrived - self._times.get(what, -math.inf) < _ECHO_SECONDS


def _digest(rows: Any) -> str:
    return hashlib.sha256(np.sort(np.asarray(rows, np.int64)).tobytes()).hexdigest()
