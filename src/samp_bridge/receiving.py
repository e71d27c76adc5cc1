"""Tables that are sent to the bridge are ingested, and those that are broadcast are not.

SAMP does not tell a receiver which of the two a message was. So a second member, the witness, subscribes to tables as
well: what reaches both was a broadcast.
"""

import itertools
import re
import threading
from collections import deque
from typing import Any

from samp_bridge.desk import Desk, Handler
from samp_bridge.fetching import fetched
from samp_bridge.member import Member
from samp_bridge.messages import Message
from samp_bridge.packing import FITS, TABLES
from samp_bridge.tables import Held, Tables
from targets import Catalog

_WITNESS_SECONDS = 2.0  # that the witness may lag behind the bridge
_TWINS_SECONDS = 10.0  # and the bridge behind the witness


class Receiving:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._witnessed: deque[Message] = deque(maxlen=256)
        self._changed, self._naming = threading.Condition(), threading.Lock()

    def handlers(self) -> dict[str, Handler]:
        return dict.fromkeys(TABLES, self._table)

    def witness(self, member: Member, message: Message) -> None:
        with self._changed:
            self._witnessed.append(message)
            self._changed.notify_all()
        member.reply(message, {})

    def _table(self, member: Member, message: Message) -> None:
        url = message.text("url")
        if self._was_broadcast(message):
            self._desk.log("a table was broadcast, and not ingested; to ingest one, send it to `targets` alone")
            member.reply(message, {})
            return
        is_fits = message.mtype == FITS
        with fetched(url, self._desk.files, "fits" if is_fits else "votable") as path:
            catalog = self._desk.store.ingest(path)
        name = self._named(catalog, message.text("name", ""))
        self._desk.log(f"ingested {catalog.report.rows:,} rows as {name} ({catalog.id[:12]})")
        # The store has them in sky order, and the viewer will go on counting rows in its own
        held = Held(message.sender, message.text("table-id", "") or url, catalog.pull(order_by="input_row").id)
        Tables(member.hub_key).add(held, url)
        self._desk.look_at(member, catalog)
        member.reply(message, {"id": catalog.id, "name": name})

    def _was_broadcast(self, message: Message) -> bool:
        def twin() -> Message | None:
            recent = (each for each in self._witnessed if message.arrived - each.arrived < _TWINS_SECONDS)
            return next((each for each in recent if _identity(each) == _identity(message)), None)

        with self._changed:
            if found := self._changed.wait_for(twin, _WITNESS_SECONDS):
                self._witnessed.remove(found)
        return found is not None

    def _named(self, catalog: Catalog, wish: str) -> str:
        """No name that is in use is moved."""
        stem = re.sub(r"\W+", "_", re.sub(r"\.(fits?|vot|xml|csv)$", "", wish.rpartition("/")[2])).strip("_")[:60]
        stem, store = stem or "samp_table", self._desk.store
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        with self._naming:
            name = next(each for each in names if each not in store or store[each] == catalog)
            store[name] = catalog
        return name


def _identity(message: Message) -> tuple[Any, ...]:
    """TOPCAT broadcasts by sending to each in turn, with a URL for each."""
    params = message.params if isinstance(message.params, dict) else {}
    return message.sender, params.get("table-id") or params.get("name") or params.get("url")
