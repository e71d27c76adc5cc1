"""Marking sources in the tables that viewers hold."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

from samp_bridge.member import HubError, Member, Peer
from samp_bridge.tables import Held, Tables
from targets import Catalog, TargetsError

SELECT, POINT_OUT = "table.select.rowList", "table.highlight.row"
_LATEST_TABLES = 16  # of each viewer: a day's clicks leave hundreds, most of them long closed


def mark(
    member: Member,
    find: Callable[[str], Any],
    sources: Catalog,
    mtype: str,
    viewers: list[Peer],
    origin: Held | None = None,
    sending: Callable[[Held, Any], None] = lambda *_: None,
) -> list[Peer]:
    """Select or highlight them in their catalog's tables. Gives those who were told.

    The table that they came from is left out in every viewer: a broadcast has reached it there already.
    """
    told: list[Peer] = []
    everything = Tables(member.hub_key).latest_first()
    rows_in = cache(lambda table: table.rows_of(sources))  # several viewers may hold one table

    def sent(held: Held, table: Catalog) -> Any:
        rows = rows_in(table)
        return rows[rows < held.rows_in_place(table)] if len(rows) else rows

    for viewer in viewers:
        own = [held for held in everything if held.viewer == viewer.id]
        others = [held for held in own if not origin or held.table_id != origin.table_id]
        marks_one = viewer.is_called("Aladin")  # each message undoes the last, and the user's own selection
        if marks_one and others != own:
            continue
        tables = ((held, table) for held in others if (table := _related(find, held, sources)))
        found = ((held, rows) for held, table in islice(tables, _LATEST_TABLES) if len(rows := sent(held, table)))
        for held, rows in islice(found, 1 if marks_one else None):
            sending(held, rows)
            with suppress(HubError):
                place = {"row-list": rows} if mtype == SELECT else {"row": rows[0]}
                member.notify(viewer.id, mtype, {"table-id": held.table_id, **place})
                told.append(viewer)
    return list(dict.fromkeys(told))


def _related(find: Callable[[str], Any], held: Held, sources: Catalog) -> Catalog | None:
    try:
        table = find(held.target_id)
    except TargetsError:  # of another store, or removed
        return None
    return table if isinstance(table, Catalog) and table.shares_sources_with(sources) else None
