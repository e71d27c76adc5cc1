"""Opening the page without showing its token to the machine's other users, who can read a command line."""

import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path


@contextmanager
def open_page(url: str) -> Iterator[None]:
    """The browser is given a file that only this user can read, and that leads on to the page."""
    with tempfile.TemporaryDirectory(prefix="targets-explorer-") as folder:
        file = Path(folder, "explorer.html")
        file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={escape(url)}">', encoding="utf-8")
        threading.Thread(target=_open, args=[file.as_uri()], daemon=True).start()  # some return only when they close
        yield


def _open(address: str) -> None:
    with suppress(webbrowser.Error):
        webbrowser.open(address)
