"""The bridge's life: it joins the hub or starts one, answers messages, and joins again when the hub comes back."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from samp_bridge import files, linking, receiving
from samp_bridge.desk import Desk
from samp_bridge.echoes import Echoes
from samp_bridge.following import MOC, Follow, Following
from samp_bridge.hub import Hub, key_of
from samp_bridge.limits import MAX_ROWS
from samp_bridge.member import HubError, Member
from samp_bridge.messages import Message
from samp_bridge.packing import TABLES
from samp_bridge.requests import Requests
from samp_bridge.selections import Selections
from samp_bridge.tables import Tables
from targets import Store, TargetsError

NAME, WITNESS_NAME = "targets", "targets-ignore"
RESTART_SECONDS = 5.0  # that a hub gets to come back, before ours takes its place
_CHECK_SECONDS, _SWEEP_SECONDS = 0.25, 60.0
# These read a file or find rows, and JSAMP's hub would keep their sender waiting meanwhile
_SLOW = (*TABLES, linking.SELECT, linking.POINT_OUT, MOC)


class Bridge:
    def __init__(
        self,
        store: Store,
        follow: Follow | None = None,
        *,
        to: str | None = None,
        max_rows: int = MAX_ROWS,
        may_start_hub: bool = True,
        log: Callable[[str], None] = print,
    ) -> None:
        self._desk = desk = Desk(store, to, max_rows, log)
        self._may_start_hub, self._receiving, echoes = may_start_hub, receiving.Receiving(desk), Echoes()
        parts = Requests(desk), Following(desk, follow, echoes), Selections(desk, echoes), self._receiving
        self._handlers = {mtype: handler for part in parts for mtype, handler in part.handlers().items()}

    def run(self, stop: threading.Event) -> None:
        with ExitStack() as stack:
            stack.callback(self._desk.close)
            own_hub_at, is_waiting = time.monotonic(), False
            while not stop.is_set():
                try:
                    self._serve(stop)
                    own_hub_at, is_waiting = time.monotonic() + RESTART_SECONDS, False
                except HubError:
                    if self._may_start_hub and time.monotonic() >= own_hub_at:
                        self._start_hub(stack)
                        own_hub_at = time.monotonic() + RESTART_SECONDS
                        continue
                    if not is_waiting:
                        self._desk.log("waiting for a SAMP hub")
                    is_waiting = True
                    stop.wait(_CHECK_SECONDS)

    def _serve(self, stop: threading.Event) -> None:
        """Until the hub goes away."""
        about = f"Pulls from the store {self._desk.store.folder}"
        ignores = "Drops tables. It lets `targets` tell a broadcast from a table that is meant for it."
        with (
            Member(WITNESS_NAME, ignores, TABLES, self._receiving.witness),
            Member(NAME, about, self._handlers, self._receive) as member,
        ):
            self._desk.log(f"joined the SAMP hub as {NAME}")
            swept = time.monotonic()
            while not stop.wait(_CHECK_SECONDS):
                if not member.is_registered():
                    self._desk.log("the SAMP hub has gone")
                    Tables(member.hub_key).forget()
                    return
                if time.monotonic() - swept > _SWEEP_SECONDS:
                    swept = time.monotonic()
                    with suppress(TargetsError):
                        files.sweep()

    def _start_hub(self, stack: ExitStack) -> None:
        hub = Hub()
        try:
            if not hub.start():
                return
        except (OSError, ValueError) as error:
            raise TargetsError(f"cannot start a SAMP hub: {error}; check SAMP_HUB and ~/.samp") from None
        stack.callback(hub.stop)
        stack.callback(Tables(key_of(hub.params)).forget)
        self._desk.log("started a SAMP hub")

    def _receive(self, member: Member, message: Message) -> None:
        if (handler := self._handlers.get(message.mtype)) is None:
            member.refuse(message, f"the bridge does not take {message.mtype}")
        elif message.mtype in _SLOW:
            threading.Thread(target=self._desk.answering, args=[handler, member, message], daemon=True).start()
        else:
            self._desk.answering(handler, member, message)
