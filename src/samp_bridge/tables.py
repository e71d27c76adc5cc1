"""Which viewer holds which Target as a table. It is in a file, since any of the user's programs may send one."""

import json
import secrets
from contextlib import suppress
from typing import NamedTuple

from samp_bridge.files import private_folder

_PREFIX = "targets:"


class Held(NamedTuple):
    viewer: str
    table_id: str
    target_id: str  # whose rows are the table's, in the same order


def new_table_id(target_id: str) -> str:
    """TOPCAT may refuse one that it has had before. It needs no record to be understood, so it outlasts the hub."""
    return f"{_PREFIX}{target_id}:{secrets.token_hex(4)}"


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
