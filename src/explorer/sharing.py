"""The ways in which a selection leaves the page: under a name, as a file, and to a viewer."""

import re
import secrets
import tempfile
from pathlib import Path

from explorer.selections import Selection
from explorer.wire import Answer
from targets import Store, TargetsError

MOST_DOWNLOADED_ROWS = 20_000_000
_MOST_WAITING = 4


def save(store: Store, selection: Selection, name: str) -> Answer:
    """It never moves a name."""
    name = name.strip()
    if not name:
        raise TargetsError("give the selection a name")
    if name in store and store[name] != selection.pull():
        raise TargetsError(f"the name {name!r} is in use; choose another")
    store[name] = selection.pull(save=True)
    return {"name": name}


def send(selection: Selection) -> Answer:
    return {"viewers": selection.pull(save=True).send(name=_title(selection))}


class Downloads:
    """Files that wait to be fetched, once each. They are written first, so that a failure is shown on the page."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="targets-explorer-", ignore_cleanup_errors=True)
        self._waiting: dict[str, tuple[Path, str]] = {}

    def prepare(self, selection: Selection, format: str) -> Answer:
        pulled, ticket = selection.pull(), secrets.token_hex(16)
        if (rows := pulled.count()) > MOST_DOWNLOADED_ROWS:
            raise TargetsError(
                f"a download may have {MOST_DOWNLOADED_ROWS:,} rows, and this has {rows:,}; "
                "select fewer, or save it and write it with `targets pull NAME -o FILE`"
            )
        pulled.write(path := Path(self._folder.name, f"{ticket}.{format}"))
        self._waiting[ticket] = path, f"{_title(selection)}.{format}"
        for forgotten in list(self._waiting)[:-_MOST_WAITING]:
            if found := self.take(forgotten):
                found[0].unlink()
        return {"ticket": ticket, "rows": rows}

    def take(self, ticket: str) -> tuple[Path, str] | None:
        """The file, which is now the caller's to delete, and what to call it."""
        return self._waiting.pop(ticket, None)

    def close(self) -> None:
        self._folder.cleanup()


def _title(selection: Selection) -> str:
    return re.sub(r"[^\w.-]+", "_", selection.choice.catalog)[:80] + "_selection" * bool(selection.where)
