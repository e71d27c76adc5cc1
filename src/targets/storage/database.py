"""The store's connection to its database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, Executable, Row
from sqlalchemy.exc import DatabaseError

from dbschema import engines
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

    def rows(self, query: Executable, **values: Any) -> list[Row[Any]]:
        with self._reporting(), self._own_engine().connect() as connection:
            return list(connection.execute(query, values))

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Connection]:
        with self._reporting(), engines.writing(self._own_engine(), durable=durable) as connection:
            yield connection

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
        except DatabaseError as error:
            raise TargetsError(f"cannot use the store's database {self._path}: {error.orig}") from error
