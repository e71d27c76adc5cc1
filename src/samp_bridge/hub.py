"""A hub of our own, for a desktop that has none, and the settings that keep pyvo on this machine."""

import hashlib
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from astropy import log
from pyvo import samp

LOOPBACK = "127.0.0.1"
BACKLOG = 128  # with Python's 5, a burst of messages waits a second for TCP to try again
_configuring = threading.Lock()


@contextmanager
def offline() -> Iterator[None]:
    """Else pyvo probes the internet whenever it makes a hub or a client."""
    with _configuring, samp.conf.set_temp("use_internet", False):
        yield


def key_of(lock_file: Mapping[str, str]) -> str:
    """Tells one run of a hub from the next, in which peers have other ids."""
    return hashlib.sha256(lock_file["samp.secret"].encode()).hexdigest()[:16]


class Hub(samp.SAMPHubServer):  # type: ignore[misc]
    def __init__(self) -> None:
        self._launching = threading.Lock()
        with offline():
            # pyvo's own secret is made of the time and the network card's address
            super().__init__(secret=secrets.token_hex(16), addr=LOOPBACK, web_profile=False, label="targets samp")

    def start(self) -> None:
        with _quiet():
            super().start()
        self._server.socket.listen(BACKLOG)

    def stop(self) -> None:
        with _quiet():
            super().stop()

    def _launch_thread(self, *arguments: Any, **options: Any) -> None:
        with self._launching:  # two messages at once would both prune pyvo's list of threads, and one would fail
            super()._launch_thread(*arguments, **options)


@contextmanager
def _quiet() -> Iterator[None]:
    """pyvo reports on standard output, which is for results."""
    level = log.level
    log.setLevel("WARNING")
    try:
        yield
    finally:
        log.setLevel(level)
