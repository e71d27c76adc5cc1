"""Which viewer holds which Target as a table. It is in a file, since any of the user's programs may send one."""

import json
from contextlib import suppress
from typing import NamedTuple

from samp_bridge.files import private_folder

_PREFIX = "targets:"


class Held(NamedTuple):
    viewer: str
    table_id: str
    target_id: str  # whose rows are the table's, in the same order


def table_id_of(target_id: str) -> str:
    """It needs no record to be understood, so it outlasts the hub and the bridge."""
    return _PREFIX + target_id


class Tables:
    def __init__(self, hub_key: str) -> None:
        self._name = f"{hub_key}.tables"

    def add(self, held: Held) -> None:
        with (private_folder() / self._name).open("a") as file:
            file.write(json.dumps(held) + "\n")

    def latest_first(self) -> list[Held]:
        found: list[Held] = []
        with suppress(FileNotFoundError):
            for line in reversed((private_folder() / self._name).read_text().splitlines()):
                with suppress(ValueError):  # still being written
                    found.append(Held(*json.loads(line)))
        return list(dict.fromkeys(found))

    def target_id(self, table_id: str) -> str | None:
        if table_id.startswith(_PREFIX):
            return table_id.removeprefix(_PREFIX)
        return next((each.target_id for each in self.latest_first() if each.table_id == table_id), None)

    def forget(self) -> None:
        (private_folder() / self._name).unlink(missing_ok=True)
