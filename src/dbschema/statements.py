"""Running SQLAlchemy's statements straight on the driver, compiled once.

A small request makes half a dozen queries, and SQLAlchemy's own execution would be a quarter of its time.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

from sqlalchemy import ClauseElement, Dialect, Engine, PoolProxiedConnection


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

    def change(self, statement: ClauseElement, *rows: Mapping[str, Any]) -> None:
        """Once for each row of values."""
        if rows:
            text, names, constants = _compiled(statement, self._dialect, tuple(rows[0]))
            self._cursor.executemany(text, [[row[n] if n in row else constants[n] for n in names] for row in rows])

    def command(self, text: str) -> None:
        self._cursor.execute(text)


@contextmanager
def reading(engine: Engine) -> Iterator[Link]:
    with closing(engine.raw_connection()) as connection:
        yield Link(connection, engine.dialect)


@contextmanager
def writing(engine: Engine, *, durable: bool = False) -> Iterator[Link]:
    """One transaction, holding the write lock from its start. A durable one survives a power cut at once."""
    with closing(engine.raw_connection()) as connection:  # the pool rolls back what is not committed
        link = Link(connection, engine.dialect)
        if durable:
            link.command("PRAGMA synchronous = FULL")
            connection.detach()  # the setting must not return to the pool
        link.command("BEGIN IMMEDIATE")
        yield link
        connection.commit()


@lru_cache(maxsize=256)
def _compiled(statement: Any, dialect: Dialect, columns: tuple[str, ...] | None) -> tuple[str, list[str], Any]:
    compiled = statement.compile(dialect=dialect, column_keys=columns)
    return str(compiled), compiled.positiontup, {name: bind.value for bind, name in compiled.bind_names.items()}
