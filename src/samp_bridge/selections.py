"""Rows that a viewer picks become sources, and are picked in the catalog's other tables too."""

import hashlib
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from samp_bridge import delivery, linking
from samp_bridge.desk import Desk, Handler
from samp_bridge.member import Member
from samp_bridge.messages import Message
from samp_bridge.tables import Held, Tables
from targets import Catalog

NAMES = {linking.SELECT: "samp_selection", linking.POINT_OUT: "samp_source"}
_ECHO_SECONDS = 2.0


class Echoes:
    """A row that we highlight in TOPCAT fires its activation actions, which may send it straight back."""

    def __init__(self) -> None:
        self._sent: dict[tuple[str, ...], float] = {}
        self._lock = threading.Lock()

    def expect(self, mtype: str, table: Held, rows: Any) -> None:
        with self._lock:
            now = time.monotonic()
            self._sent = {key: then for key, then in self._sent.items() if now - then < _ECHO_SECONDS}
            self._sent[table.viewer, mtype] = self._sent[table.viewer, mtype, table.table_id, _digest(rows)] = now

    def repeats(self, message: Message, table: Held, rows: Any) -> bool:
        return self._is_recent(message, message.mtype, table.table_id, _digest(rows))

    def follows_highlight(self, message: Message) -> bool:
        return self._is_recent(message, linking.POINT_OUT)

    def _is_recent(self, message: Message, *what: str) -> bool:
        return message.arrived - self._sent.get((message.sender, *what), -np.inf) < _ECHO_SECONDS


def _digest(rows: Any) -> str:
    return hashlib.sha256(np.sort(np.asarray(rows, np.int64)).tobytes()).hexdigest()


class Selections:
    def __init__(self, desk: Desk, echoes: Echoes) -> None:
        self._desk, self._echoes = desk, echoes
        self._naming, self._named_at = threading.Lock(), dict.fromkeys(NAMES, -np.inf)

    def handlers(self) -> dict[str, Handler]:
        return dict.fromkeys(NAMES, self._picked)

    def _picked(self, member: Member, message: Message) -> None:
        rows = message.rows("row-list") if message.mtype == linking.SELECT else np.array([message.whole("row")])
        tables, table_id = Tables(member.hub_key), message.text("table-id", "")
        if (target_id := tables.target_id(table_id)) is None or target_id not in self._desk.store:
            # Most are broadcasts about other programs' tables, and no failure to report
            member.refuse(message, f"the table {table_id!r:.80} is not from this store; send it to the bridge first")
            return
        table = Held(message.sender, table_id, target_id)
        if self._echoes.repeats(message, table, rows):
            member.reply(message, {})
            return
        sources = self._desk.catalog(target_id).take(rows)
        self._name(message, sources, len(np.unique(rows)))
        if table not in tables.latest_first():  # it was sent through an earlier hub
            tables.add(table)
        member.reply(message, {"id": sources.id})

        def relay(_: Callable[[], bool]) -> None:
            delivery.announce(member, sources)
            viewers, mtype = member.subscribers(message.mtype), message.mtype
            find = self._desk.store.__getitem__
            linking.mark(member, find, sources, mtype, viewers, table, lambda *sent: self._echoes.expect(mtype, *sent))

        self._desk.later(member, message, message.mtype, relay, sources.id)

    def _name(self, message: Message, sources: Catalog, count: int) -> None:
        name = NAMES[message.mtype]
        with self._naming:
            if message.arrived > self._named_at[message.mtype]:
                self._named_at[message.mtype] = message.arrived
                self._desk.store[name] = sources
        self._desk.log(f"saved {count:,} source{'s' * (count != 1)} as {name} ({sources.id[:12]})")
