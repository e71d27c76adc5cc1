"""Running SQLAlchemy's statements straight on the driver, compiled once.

A small request makes half a dozen queries, and SQLAlchemy's own execution would be a quarter of its time.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

from sqlalchemy import ClauseElement, Dialect, Engine, Float, PoolProxiedConnection, Table
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


@dataclass(frozen=True)
class InsertNew:
    """An INSERT that leaves existing rows as they are."""

    table: Table


class Now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, which all machines then share."""

    type = Float()
    inherit_cache = True


@compiles(Now)
def _now(_: Now, compiler: Any, **__: Any) -> str:
    if compiler.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400.0)"
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"


class Link:
    """A connection. Statements should be module constants, with `bindparam` for their values."""

    def __init__(self, connection: PoolProxiedConnection, dialect: Dialect) -> None:
        self._cursor, self._dialect = connection.cursor(), dialect

    def rows(self, query: ClauseElement, **values: Any) -> Sequence[Any]:
        text, names, constants = _compiled(query, self._dialect, None)
        self._cursor.execute(text, [values[name] if name in values else constants[name] for name in names])
        return self._cursor.fetchall()

    def value(self, query: ClauseElement, **values: Any) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.rows(query, **values)), None)

    def change(self, statement: ClauseElement | InsertNew, *rows: Mapping[str, Any]) -> int:
        """Once for each row of values, of which those named after a column are set. Counts the rows changed."""
        if not rows:
            return 0
        text, names, constants = _compiled(statement, self._dialect, tuple(rows[0]))
        values = [[row[name] if name in row else constants[name] for name in names] for row in rows]
        if len(values) == 1:
            self._cursor.execute(text, values[0])
        else:
            self._cursor.executemany(text, values)
        return self._cursor.rowcount

    def command(self, text: str) -> None:
        self._cursor.execute(text)


@contextmanager
def reading(engine: Engine, *, snapshot: bool = False) -> Iterator[Link]:
    """With `snapshot`, all queries see the database as it was at the first."""
    with _connection(engine) as connection:
        link = Link(connection, engine.dialect)
        if snapshot:
            link.command("BEGIN" if engine.dialect.name == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        yield link


@contextmanager
def writing(engine: Engine, *, durable: bool = False, lock: str | None = None) -> Iterator[Link]:
    """One transaction. A durable one survives a power cut at once.

    Those with the same `lock` take turns, as all do on SQLite. Any that reads before it writes needs one.
    """
    with _connection(engine) as connection:
        link = Link(connection, engine.dialect)
        if engine.dialect.name == "sqlite":
            if durable:
                link.command("PRAGMA synchronous = FULL")
                connection.detach()  # the setting must not return to the pool
            link.command("BEGIN IMMEDIATE")
        else:
            steps = ["BEGIN", *["SET LOCAL synchronous_commit = off"] * (not durable)]
            turn = [f"SELECT pg_advisory_xact_lock({zlib.crc32(lock.encode())})"] if lock else []
            link.command("; ".join(steps + turn))
        yield link
        link.command("COMMIT")


@contextmanager
def _connection(engine: Engine) -> Iterator[PoolProxiedConnection]:
    connection = engine.raw_connection()
    try:
        yield connection
    except BaseException:
        if engine.dialect.name == "sqlite":
            connection.rollback()  # closing would not, while a cursor is alive
        else:
            connection.invalidate()  # it may be broken, or in the middle of a query
        raise
    finally:
        connection.close()


@lru_cache(maxsize=512)
def _compiled(statement: Any, dialect: Dialect, columns: tuple[str, ...] | None) -> tuple[str, list[str], Any]:
    if isinstance(statement, InsertNew):
        insert = import_module(f"sqlalchemy.dialects.{dialect.name}").insert
        statement = insert(statement.table).on_conflict_do_nothing().inline()
    compiled = statement.compile(dialect=dialect, column_keys=columns)
    return str(compiled), compiled.positiontup, {name: bind.value for bind, name in compiled.bind_names.items()}
