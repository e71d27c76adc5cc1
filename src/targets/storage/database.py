"""The store's connection to its database."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import ClauseElement, Engine

from dbschema import engines, statements
from targets.errors import TargetsError


class Database:
    def __init__(self, path: Path) -> None:
        self._path, self._engine, self._process = path, engines.sqlite_engine(path), os.getpid()

    def is_current(self) -> bool:
        with self._reporting():
            return engines.revision(self._engine) == engines.REVISION

    def migrate(self) -> None:
        try:
            with self._reporting():
                engines.migrate(self._engine)
        except engines.UnknownRevisionError as error:
            raise TargetsError(f"{self._path} has format {error}, from a newer Targets; upgrade to open it") from None

    def rows(self, query: ClauseElement, **values: Any) -> Sequence[Any]:
        with self._reporting(), statements.reading(self._own_engine()) as link:
            return link.rows(query, **values)

    def value(self, query: ClauseElement, **values: Any) -> Any:
        with self._reporting(), statements.reading(self._own_engine()) as link:
            return link.value(query, **values)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[statements.Link]:
        with self._reporting(), statements.writing(self._own_engine(), durable=durable) as link:
            yield link

    def close(self) -> None:
        self._own_engine().dispose()

    def _own_engine(self) -> Engine:
        if self._process != os.getpid():  # connections do not survive a fork
            self._process = os.getpid()
            self._engine.dispose(close=False)
        return self._engine

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except engines.ERRORS as error:
            cause = getattr(error, "orig", error)
            cure = "; a store must be writable, so work on a copy" if "readonly" in str(cause) else ""
            raise TargetsError(f"cannot use the store's database {self._path}: {cause}{cure}") from error
