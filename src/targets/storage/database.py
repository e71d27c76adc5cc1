"""The store's connection to its database, which it keeps through a restart of the server."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from sqlalchemy import ClauseElement, Engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from dbschema import engines, statements
from dbschema.statements import Link
from targets.errors import TargetsError
from targets.extras import importing_extra
from targets.passwords import without_password
from targets.storage.files import is_networked

Result = TypeVar("Result")
OUTAGE_SECONDS = 30  # how long a server that was reached may be away


class MissingRowError(TargetsError):
    """A write refers to something that has been removed."""


class Database:
    def __init__(self, place: Path | str) -> None:
        """A SQLite file, or a PostgreSQL URL."""
        self._place, self._process, self._reached = place, os.getpid(), False
        self.label = without_password(str(place))
        self._networked = isinstance(place, Path) and is_networked(place.parent)
        self._engine = (
            engines.sqlite_engine(place, networked=self._networked) if isinstance(place, Path) else _server(place)
        )
        self.kind = self._engine.dialect.name
        self._driver = self._engine.dialect.loaded_dbapi
        if self.kind == "sqlite":
            _in_files.add(self)

    def revision(self) -> str | None:
        return self._patiently(lambda: engines.revision(self._engine))

    def migrate(self) -> None:
        try:
            self._patiently(lambda: engines.migrate(self._engine, networked=self._networked))
        except engines.UnknownRevisionError as error:
            raise TargetsError(f"{self.label} has format {error}, from a newer Targets; upgrade to open it") from None

    def rows(self, query: ClauseElement, **values: Any) -> Sequence[Any]:
        def attempt() -> Sequence[Any]:
            with statements.reading(self._own_engine()) as link:
                return link.rows(query, **values)

        return self._patiently(attempt)

    def value(self, query: ClauseElement, **values: Any) -> Any:
        return next((row[0] for row in self.rows(query, **values)), None)

    def write(self, steps: Callable[[Link], Result], *, durable: bool = False, lock: str | None = None) -> Result:
        """In one transaction; see `statements.writing`. After an outage the steps run again, and must bear that."""

        def attempt() -> Result:
            with statements.writing(self._own_engine(), durable=durable, lock=lock) as link:
                return steps(link)

        return self._patiently(attempt)

    @contextmanager
    def snapshot(self) -> Iterator[Link]:
        try:
            with statements.reading(self._own_engine(), snapshot=True) as link:
                yield link
        except (DBAPIError, self._driver.Error) as error:
            raise self._failure(error) from None

    def close(self) -> None:
        self._own_engine().dispose()

    def _own_engine(self) -> Engine:
        if self._process != os.getpid():  # connections do not survive a fork
            self._process = os.getpid()
            self._engine.dispose(close=False)
        return self._engine

    def _patiently(self, attempt: Callable[[], Result]) -> Result:
        give_up = None
        while True:
            try:
                result, self._reached = attempt(), True
                return result
            except (DBAPIError, self._driver.Error) as error:
                cause = getattr(error, "orig", error)
                # No code: the connection broke. 57P: the server is stopping or starting. 40: a deadlock.
                passing = (getattr(cause, "sqlstate", None) or "57P").startswith(("57P", "40", "08"))
                passing &= self.kind == "postgresql" and isinstance(cause, self._driver.OperationalError)
                give_up = give_up or time.monotonic() + OUTAGE_SECONDS
                if not (passing and self._reached and time.monotonic() < give_up):
                    raise self._failure(error) from None
            self._own_engine().dispose()
            time.sleep(0.2)

    def _failure(self, error: Exception) -> TargetsError:
        cause = getattr(error, "orig", error)
        if isinstance(cause, self._driver.IntegrityError):
            return MissingRowError("a Target that this rests on has been removed from the store; ingest it again")
        text = without_password(" ".join(str(cause).split()), of=str(self._place))
        cure = "; a store must be writable, so work on a copy" if "readonly" in text else ""
        return TargetsError(f"cannot use the store's database {self.label}: {text}{cure}")


def _before_fork() -> None:
    """A child would inherit SQLite's record of its file locks, and not the locks."""
    for database in list(_in_files):
        database.close()


_in_files: WeakSet[Database] = WeakSet()
os.register_at_fork(before=_before_fork)


def _server(text: str) -> Engine:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres") or "@" in (url.host or ""):
        raise TargetsError("the database is a URL such as postgresql://user@host/name; write @ in a password as %40")
    try:
        with importing_extra("teams", "a store on PostgreSQL"):
            return engines.postgresql_engine(url)
    except ArgumentError as error:
        raise TargetsError(f"cannot read the database's URL: {without_password(str(error), of=text)}") from None
