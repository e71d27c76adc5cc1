"""Which viewer holds which Target as a table. It is in a file, since any of the user's programs may send one."""

import hashlib
import json
import math
import secrets
from contextlib import suppress
from typing import Any, NamedTuple

from samp_bridge.files import private_folder
from targets import Catalog, Target

_PREFIX = "targets:"


class Held(NamedTuple):
    viewer: str
    table_id: str
    target_id: str  # whose rows are the table's, in the same order

    def rows_in_place(self, catalog: Catalog) -> float:
        """How many of the catalog's rows the viewer has. None of them, if an attached table's have moved since."""
        if not self.table_id.startswith(_PREFIX) or not (marks := self.table_id.split(":")[3:]):
            return math.inf
        count, keys = int(marks[0]) if marks[0].isdecimal() else 0, catalog.row_keys()
        return count if keys is not None and _marks(keys[:count]) == marks else 0


def new_table_id(target: Target[Any]) -> str:
    """TOPCAT may refuse one that it has had before. It needs no record to be understood, so it outlasts the hub."""
    keys = target.row_keys() if isinstance(target, Catalog) else None
    return ":".join([_PREFIX + target.id, secrets.token_hex(4), *([] if keys is None else _marks(keys))])


def _marks(keys: Any) -> list[str]:
    return [str(len(keys)), hashlib.sha256(keys.tobytes()).hexdigest()[:12]]


class Tables:
    def __init__(self, hub_key: str) -> None:
        self._name = f"{hub_key}.tables"

    def add(self, held: Held, url: str = "") -> None:
        with (private_folder() / self._name).open("a") as file:
            file.write(json.dumps([*held, url]) + "\n")

    def latest_first(self) -> list[Held]:
        return list(dict.fromkeys(held for held, _ in self._records()))

    def meant_by(self, viewer: str, table_id: str, url: str) -> Held | None:
        """An id decides, since TOPCAT rewrites URLs. Two viewers may give different tables one id of their own."""
        if table_id.startswith(_PREFIX):
            return Held(viewer, table_id, table_id.split(":")[1])
        for held, its_url in self._records():
            if held.viewer == viewer and (held.table_id == table_id if table_id else url and url == its_url):
                return held
        return None

    def forget(self) -> None:
        (private_folder() / self._name).unlink(missing_ok=True)

    def _records(self) -> list[tuple[Held, str]]:
        found = []
        with suppress(FileNotFoundError):
            for line in reversed((private_folder() / self._name).read_text().splitlines()):
                with suppress(ValueError, TypeError):  # still being written, or by another version
                    *held, url = json.loads(line)
                    found.append((Held(*held), url))
        return found
