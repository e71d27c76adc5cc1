"""One registration with the hub."""

import http.client
import secrets
import threading
import xmlrpc.client
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

from pyvo import samp
from pyvo.samp.utils import ServerProxyPool, get_safe_parser

from samp_bridge.hub import LOOPBACK, harden, key_of, offline
from samp_bridge.messages import Message, error_response, spelled
from targets import TargetsError

_PING = "samp.app.ping"
_OURS = "targets.version"  # in the metadata of our own members, which are not viewers
_HUB_SECONDS = 30
_FAILURES = (OSError, xmlrpc.client.Error, http.client.HTTPException, samp.SAMPHubError, samp.SAMPClientError)


class HubError(TargetsError):
    """The hub is away, or could not reach a peer."""


@dataclass(frozen=True)
class Peer:
    id: str
    name: str
    subscriptions: frozenset[str]

    def is_called(self, name: str) -> bool:
        return self.name.casefold() == name.casefold()

    def takes(self, *mtypes: str) -> bool:
        """Any of them."""
        patterns = (pattern for mtype in mtypes for pattern in samp.SAMPHubServer.get_mtype_subtypes(mtype))
        return not self.subscriptions.isdisjoint(patterns)


class Member:
    """`receive` gets calls and notifications alike, each on a thread of its own, and must answer the calls."""

    def __init__(
        self,
        name: str,
        description: str,
        mtypes: Iterable[str] = (),
        receive: Callable[["Member", Message], None] = lambda *_: None,
    ) -> None:
        self._receive = receive
        self._awaited: dict[str, Future[dict[str, Any]]] = {}
        self._hub = _found_hub()
        self.hub_key = key_of(self._hub.lockfile)
        with offline():
            self._client = samp.SAMPClient(
                self._hub, name, description, {_OURS: version("astro-targets")}, addr=LOOPBACK
            )
        self._client.unbind_receive_call("client.env.get", declare=False)  # it would hand out passwords
        self._server = server = self._client.client
        harden(server)
        # In place of pyvo's own, which raise on a malformed message, so that the hub delivers it again and again
        server.register_function(self._on_notification, "samp.client.receiveNotification")
        server.register_function(self._on_call, "samp.client.receiveCall")
        server.register_function(self._on_response, "samp.client.receiveResponse")
        self._key = None
        threading.Thread(target=server.serve_forever, args=[0.05], name="samp-member", daemon=True).start()
        try:
            self._client.register()
            self._key, self.id = self._client.get_private_key(), self._client.get_public_id()
            self._client.declare_subscriptions({mtype: {} for mtype in mtypes})
        except _FAILURES as error:
            self.close()
            raise HubError(f"the SAMP hub did not let us in: {_cause(error)}") from None

    def is_registered(self) -> bool:
        try:
            self._ask("get_metadata", self.id)
        except HubError:
            return False
        return True

    def viewers(self) -> list[Peer]:
        return [peer for each in self._ask("get_registered_clients") if (peer := self.viewer(each))]

    def subscribers(self, mtype: str) -> list[Peer]:
        return [peer for each in self._ask("get_subscribed_clients", mtype) if (peer := self.viewer(each))]

    def viewer(self, peer_id: str) -> Peer | None:
        """None for one that has left, and for our own."""
        try:
            metadata, subscriptions = (self._ask(what, peer_id) for what in ("get_metadata", "get_subscriptions"))
        except HubError:
            return None
        name = str(metadata.get("samp.name", peer_id))
        return None if _OURS in metadata else Peer(peer_id, name, frozenset(subscriptions))

    def notify(self, peer_id: str, mtype: str, params: Mapping[str, Any]) -> None:
        self._ask("notify", peer_id, {"samp.mtype": mtype, "samp.params": spelled(params)})

    def call(self, peer_id: str, mtype: str, params: Mapping[str, Any]) -> Future[dict[str, Any]]:
        """The response, which may never come. Cancel it to stop waiting."""
        tag = secrets.token_hex(8)
        response = self._awaited[tag] = Future()
        response.add_done_callback(lambda _: self._awaited.pop(tag, None))
        try:
            self._ask("call", peer_id, tag, {"samp.mtype": mtype, "samp.params": spelled(params)})
        except HubError:
            response.cancel()
            raise
        return response

    def reply(self, message: Message, result: Mapping[str, Any]) -> None:
        self._respond(message, {"samp.status": "samp.ok", "samp.result": result})

    def refuse(self, message: Message, cause: str) -> None:
        self._respond(message, error_response(cause))

    def close(self) -> None:
        if self._key:
            with suppress(HubError):
                self._ask("unregister")
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _respond(self, message: Message, response: Mapping[str, Any]) -> None:
        if message.call_id is not None:
            with suppress(HubError):  # the caller has left
                self._ask("reply", message.call_id, spelled(response))

    def _ask(self, method: str, *arguments: Any, tries: int = 3) -> Any:
        try:
            return getattr(self._hub, method)(self._key, *arguments)
        except _FAILURES as error:
            # pyvo's hub trips over its own lists when it is busy, before it has passed anything on
            if tries > 1 and any(sign in str(error) for sign in ("list.remove(x)", "changed size during iteration")):
                return self._ask(method, *arguments, tries=tries - 1)
            raise HubError(f"the SAMP hub failed: {_cause(error)}") from None

    def _on_notification(self, key: str, sender: str, content: Any) -> str:
        return self._on_call(key, sender, None, content)

    def _on_call(self, key: str, sender: str, call_id: str | None, content: Any) -> str:
        if self._is_from_hub(key) and isinstance(content, dict):
            message = Message(sender, str(content.get("samp.mtype")), content.get("samp.params"), call_id)
            if message.mtype == _PING:
                self.reply(message, {})
            else:
                self._receive(self, message)
        return ""

    def _on_response(self, key: str, _: str, tag: str, response: Any) -> str:
        awaited = self._awaited.pop(tag, None) if self._is_from_hub(key) else None
        if awaited and awaited.set_running_or_notify_cancel():
            awaited.set_result(response if isinstance(response, dict) else {})
        return ""

    def _is_from_hub(self, key: str) -> bool:
        """Any user of this machine can reach the port, but only the hub knows the key."""
        return self._key is not None and secrets.compare_digest(str(key).encode(), self._key.encode())


class _Transport(xmlrpc.client.Transport):
    """pyvo's waits for ever on a hub that hangs."""

    def make_connection(self, host: Any) -> http.client.HTTPConnection:
        connection = super().make_connection(host)
        connection.timeout = _HUB_SECONDS
        return connection

    def getparser(self) -> Any:
        return get_safe_parser()

    def request(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().request(*arguments, **options)
        finally:
            self.close()


def _found_hub() -> Any:
    hub = samp.SAMPHubProxy()
    try:
        hub.connect(pool_size=1)
        url = hub.lockfile["samp.hub.xmlrpc.url"].replace("\\", "")
        _ = hub.lockfile["samp.secret"]
    except (*_FAILURES, KeyError, ValueError):  # the last two for a lock file that is half written
        raise HubError("no SAMP hub is running; start TOPCAT, Aladin or `targets samp` first") from None
    hub.proxy = ServerProxyPool(32, lambda: xmlrpc.client.ServerProxy(url, _Transport()))
    return hub


def _cause(error: Exception) -> str:
    return error.faultString if isinstance(error, xmlrpc.client.Fault) else str(error)
