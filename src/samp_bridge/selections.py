"""Rows that a viewer picks become sources, and are picked in the catalog's other tables too."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from samp_bridge import delivery, linking
from samp_bridge.desk import Desk, Handler
from samp_bridge.echoes import Echoes
from samp_bridge.member import Member
from samp_bridge.messages import Message
from samp_bridge.tables import Tables
from targets import Catalog, TargetsError

NAMES = {linking.SELECT: "samp_selection", linking.POINT_OUT: "samp_source"}


class Selections:
    def __init__(self, desk: Desk, echoes: Echoes) -> None:
        self._desk, self._echoes = desk, echoes
        self._naming, self._named_at = threading.Lock(), dict.fromkeys(NAMES, -np.inf)

    def handlers(self) -> dict[str, Handler]:
        return dict.fromkeys(NAMES, self._picked)

    def _picked(self, member: Member, message: Message) -> None:
        rows = message.rows("row-list") if message.mtype == linking.SELECT else np.array([message.whole("row")])
        tables, table_id, url = Tables(member.hub_key), message.text("table-id", ""), message.text("url", "")
        if (table := tables.meant_by(message.sender, table_id, url)) is None or table.target_id not in self._desk.store:
            # Most are broadcasts about other programs' tables, and no failure to report
            cause = f"the table {table_id or url!r:.80} is not from this store; send it to the bridge first"
            member.refuse(message, cause)
            return
        # Aladin sends no rows whenever a click drops its selection, which must not undo the saved one
        if not len(rows) or self._echoes.has_rows(message, table, rows):
            member.reply(message, {})
            return
        sources = (catalog := self._desk.catalog(table.target_id)).take(rows)
        if rows.max() >= table.rows_in_place(catalog):
            raise TargetsError("rows of the attached table have moved or gone since it was sent; send it again")
        self._name(message, sources, len(np.unique(rows)))
        if table not in tables.latest_first():  # it was sent through an earlier hub
            tables.add(table)
        member.reply(message, {"id": sources.id})

        def relay(_: Callable[[], bool]) -> None:
            delivery.announce(member, sources)
            viewers, find = member.subscribers(message.mtype), self._desk.store.__getitem__
            linking.mark(member, find, sources, message.mtype, viewers, table, partial(self._echoes.expect, message))

        self._desk.later(member, message, message.mtype, relay, sources.id)

    def _name(self, message: Message, sources: Catalog, count: int) -> None:
        name = NAMES[message.mtype]
        with self._naming:
            if message.arrived > self._named_at[message.mtype]:
                self._named_at[message.mtype] = message.arrived
                self._desk.store[name] = sources
        self._desk.log(f"saved {count:,} source{'s' * (count != 1)} as {name} ({sources.id[:12]})")
