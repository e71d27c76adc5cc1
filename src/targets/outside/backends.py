"""Finding the backend for a URL, and keeping what is secret in that URL out of the store."""

import os
import threading
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from targets.errors import TargetsError, user_path
from targets.model.attached import Attached
from targets.outside.protocol import Address, Backend
from targets.storage import trust

_SQLITE, _SQLITE_SUFFIXES = "sqlite:///", (".sqlite", ".sqlite3", ".db")
_given: dict[tuple[str, str | None], Address] = {}  # to `attach` in this process, with their secrets


def located(place: Any) -> str:
    """A URL, or a path that does not depend on the current folder."""
    if isinstance(place, str) and "://" in place and not place.startswith((_SQLITE, "file:///")):
        return place.strip()
    is_database = isinstance(place, str) and place.startswith(_SQLITE)
    text = place.removeprefix(_SQLITE).removeprefix("file://") if isinstance(place, str) else place
    path = Path(os.path.abspath(user_path(text, "attach takes a URL as text, a folder or a file")))
    if not path.exists():
        raise TargetsError(f"no file or folder {str(path)!r} to attach; check the path")
    return _SQLITE * (is_database or (path.suffix.lower() in _SQLITE_SUFFIXES and path.is_file())) + str(path)


def public(url: str) -> str:
    """Without its password, or the tokens that a web address may carry."""
    scheme, found, rest = url.partition("://")
    if not found or url.startswith(_SQLITE):
        return url
    login, at, rest = rest.rpartition("@") if ":" in rest.rpartition("@")[0] or scheme != "https" else ("", "", rest)
    rest, _, query = rest.partition("?")
    is_web = scheme.startswith("http")
    options = [] if is_web else [(name, value) for name, value in parse_qsl(query) if "password" not in name.lower()]
    user = "" if is_web else login.partition(":")[0] + at
    return f"{scheme}://{user}{rest}" + (f"?{urlencode(options)}" if options else "")


def backend_for(address: Address) -> Backend:
    scheme = urlsplit(public(address.url)).scheme.lower() if "://" in address.url else "folder"
    known = entry_points(group="targets.backends")
    for found in known.select(name=scheme):
        backend: Backend = found.load()(address)
        return backend
    schemes = ", ".join(sorted(f"{name}://" for name in known.names - {"folder"}))
    raise TargetsError(f"cannot attach a {scheme}:// URL; give a folder, or one that starts with {schemes}")


class Backends:
    """Those that a store has open."""

    def __init__(self, store_id: str) -> None:
        self._store_id, self._lock = store_id, threading.Lock()
        self._open: dict[str, Backend] = {}

    def adopt(self, attached: Attached, backend: Backend) -> None:
        """The one that this user's `attach` has just used."""
        address = backend.address
        _given[attached.url, attached.table] = replace(address, table=attached.table)
        with self._lock:
            earlier, self._open[attached.origin_id] = self._open.get(attached.origin_id), backend
        if earlier:
            earlier.close()

    def of(self, attached: Attached) -> Backend:
        with self._lock:
            if attached.origin_id not in self._open:
                self._open[attached.origin_id] = backend_for(self._address(attached))
            return self._open[attached.origin_id]

    def close(self) -> None:
        for backend in list(self._open.values()):
            backend.close()

    def _address(self, attached: Attached) -> Address:
        if given := _given.get((attached.url, attached.table)):
            return replace(given, hints=attached.hints)
        if not trust.is_trusted(self._store_id):  # a stranger's store could name a server that collects passwords
            raise TargetsError(
                f"this store would reach {attached.url} with your passwords and rights, and you have not trusted it; "
                "allow that with `targets trust` or store.trust()"
            )
        return Address(attached.url, attached.table, hints=attached.hints)
