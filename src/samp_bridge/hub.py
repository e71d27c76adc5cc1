"""A hub of our own, for a desktop that has none, and the settings that keep pyvo on this machine."""

import hashlib
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from xmlrpc.server import SimpleXMLRPCRequestHandler

from astropy import log
from pyvo import samp
from pyvo.samp.standard_profile import SAMPSimpleXMLRPCRequestHandler

from samp_bridge.messages import error_response

LOOPBACK = "127.0.0.1"
_BACKLOG = 128  # with Python's 5, a burst of messages waits a second for TCP to try again
_configuring = threading.Lock()


@contextmanager
def offline() -> Iterator[None]:
    """Else pyvo probes the internet whenever it makes a hub or a client."""
    with _configuring, samp.conf.set_temp("use_internet", False):
        yield


class _RequestHandler(SAMPSimpleXMLRPCRequestHandler):  # type: ignore[misc]
    # pyvo's own spins for ever, filling the memory, on a message whose sender died half-way
    do_POST = SimpleXMLRPCRequestHandler.do_POST


def harden(server: Any) -> None:
    """For the XML-RPC server of a hub or a client."""
    server.RequestHandlerClass, server.daemon_threads = _RequestHandler, True
    server.socket.listen(_BACKLOG)


def key_of(lock_file: Mapping[str, str]) -> str:
    """Tells one run of a hub from the next, in which peers have other ids."""
    return hashlib.sha256(lock_file["samp.secret"].encode()).hexdigest()[:16]


class Hub(samp.SAMPHubServer):  # type: ignore[misc]
    def __init__(self) -> None:
        self._launching, self._is_stopping = threading.Lock(), False
        with offline():
            # pyvo's own secret is made of the time and the network card's address
            super().__init__(secret=secrets.token_hex(16), addr=LOOPBACK, web_profile=False, label="targets samp")

    def start(self) -> bool:
        """False if it could not have the lock file, as when another hub came first."""
        with _quiet():
            super().start()
        if not self._lockfile:
            self.stop()
        return bool(self.is_running)

    def stop(self) -> None:
        self._is_stopping = True
        with _quiet():
            super().stop()

    def _start_standard_server(self) -> None:
        super()._start_standard_server()
        harden(self._server)

    def _get_new_ids(self) -> tuple[str, str]:
        return secrets.token_hex(16), super()._get_new_ids()[1]  # a private key that cannot be guessed

    def _public_id_to_private_key(self, public_id: str) -> str | None:
        """On a copy: with pyvo's own, a client that joins meanwhile makes a message get lost."""
        return next((key for key, (each, _) in self._private_keys.copy().items() if each == public_id), None)

    def _retry_method(self, key: str, public_id: str, method: str, arguments: tuple[Any, ...]) -> None:
        """pyvo keeps a client that was killed, and whoever calls it waits in vain."""
        try:
            super()._retry_method(key, public_id, method, arguments)
        except ConnectionRefusedError:
            with suppress(KeyError):  # another message found it first
                if method == "receiveCall":
                    self._reply_(key, arguments[1], error_response("it is no longer running"))
                if not self._is_stopping:
                    self._unregister(key)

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
