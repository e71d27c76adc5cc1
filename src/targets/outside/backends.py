"""Finding the backend for a URL, and keeping what is secret in that URL out of the store."""

import os
import re
import threading
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from targets.errors import TargetsError, user_path
from targets.model.attached import Attached
from targets.model.identity import canonical, digest
from targets.outside.protocol import Address, Backend
from targets.storage import trust

_SQLITE, _SQLITE_SUFFIXES = "sqlite:///", (".sqlite", ".sqlite3", ".db")
_LOGIN = re.compile(r"^([^:/]*):[^@]*@(?:[^?]*@)?")
_SECRET_OPTION = re.compile(r"(password|pwd|secret|token)\w*\s*=", re.IGNORECASE)
_TOKEN = re.compile(r"pass|pwd|secret|token|key|sig|auth|cred|expire|policy|^x-|^s[a-z]$", re.IGNORECASE)
_given: dict[tuple[str, str | None, str], Address] = {}  # to `attach` in this process, with their secrets


def located(place: Any) -> str:
    """A URL, or a path that does not depend on the current folder."""
    if isinstance(place, str) and "://" in place and not place.startswith((_SQLITE, "file:///")):
        return place.strip()
    is_database = isinstance(place, str) and place.startswith(_SQLITE)
    text = place.removeprefix(_SQLITE) if isinstance(place, str) else place
    if isinstance(text, str) and text.startswith("file:///"):
        text = unquote(text.removeprefix("file://"))
    path = Path(os.path.abspath(user_path(text, "attach takes a URL as text, a folder or a file")))
    if not path.exists() and (_SECRET_OPTION.search(str(path)) or re.search(":.*@", str(path))):
        raise TargetsError("that is neither a file nor a URL; for a database, write postgresql://user@host/database")
    if not path.exists():
        raise TargetsError(f"no file or folder {str(path)!r} to attach; check the path")
    return _SQLITE * (is_database or (path.suffix.lower() in _SQLITE_SUFFIXES and path.is_file())) + str(path)


def public(url: str) -> str:
    """Without its password, or the tokens that a web address may carry."""
    scheme, found, rest = url.partition("://")
    if not found or url.startswith(_SQLITE):
        return url
    if _is_web(url):
        return f"{scheme}://{re.split('[?#]', re.sub('^[^/?#]*@', '', rest))[0]}"
    # An object store's key is of no use without its secret. A database's password may hold any character.
    rest = re.sub("^[^/]*:[^/]*@", "", rest) if scheme in ("s3", "gs") else _LOGIN.sub(r"\1@", rest)
    rest, _, query = rest.partition("?")
    options = "&".join(each for each in query.split("&") if not _SECRET_OPTION.search(unquote(each)))
    return f"{scheme}://{rest}" + f"?{options}" * bool(options)


def choice(url: str) -> str:
    """A digest of the part of a web address's query that is no token, and so may choose among tables."""
    options = parse_qsl(urlsplit(url).query, keep_blank_values=True) if _is_web(url) else []
    chosen = sorted(each for each in options if not _TOKEN.search(each[0]))
    return digest(canonical(chosen)) if chosen else ""


def edition(url: str) -> str:
    """A digest that changes when local files are written again."""
    if "://" in (place := url.removeprefix(_SQLITE)):
        return ""
    stats = ((str(each), each.stat()) for each in (Path(place), *Path(place).rglob("*")) if each.is_file())
    return digest(canonical(sorted([name, stat.st_size, stat.st_mtime_ns] for name, stat in stats)))


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def backend_for(address: Address) -> Backend:
    scheme = address.url.partition(":")[0].lower() if "://" in address.url else "folder"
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
        _given[attached.url, attached.table, attached.choice] = replace(address, table=attached.table)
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
        if given := _given.get((attached.url, attached.table, attached.choice)):
            return replace(given, hints=attached.hints)
        if not trust.is_trusted(self._store_id):  # a stranger's store could name a server that collects passwords
            raise TargetsError(
                f"this store would reach {attached.url} with your passwords and rights, and you have not trusted it; "
                "allow that with `targets trust` or store.trust()"
            )
        if attached.choice:
            raise TargetsError(
                f"{attached.url} was attached with a query after '?', which is not saved since it may be secret; "
                "attach the whole address again in this program"
            )
        return Address(attached.url, attached.table, hints=attached.hints)
