"""Connections to PostgreSQL, and its errors as ours, without passwords."""

import os
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeAlias

from sqlalchemy import Engine, create_engine, event, make_url
from sqlalchemy.exc import DisconnectionError, SQLAlchemyError

from targets.errors import TargetsError
from targets.extras import importing_extra
from targets.outside.databases.statements import UnreachableError
from targets.passwords import without_password

with importing_extra("postgresql", "a table in PostgreSQL"):
    import psycopg

__all__ = ["Connection", "Server", "psycopg"]

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
_OPTIONS = {"connect_timeout": 5, "application_name": "targets", "keepalives_idle": 30}
# Compiling a criterion of some hundred cones takes far longer than running it
_SETTINGS = "SET DateStyle = ISO; SET TimeZone = UTC; SET jit = off; SET default_transaction_read_only = {}"
_inherited: list[Engine] = []  # a parent's connections, which a forked process must neither use nor close


class Server:
    def __init__(self, url: str, *, read_only: bool = True) -> None:
        self._given, self._read_only = url, read_only
        self._engines: dict[int, Engine] = {}  # by process
        try:
            self._url = make_url(url).set(drivername="postgresql+psycopg")
            if "@" in f"{self._url.host}{self._url.database}":
                raise ValueError
        except (SQLAlchemyError, ValueError):
            raise TargetsError(
                "cannot read that URL; write postgresql://user@host:port/database, with the password in PGPASSWORD or "
                "~/.pgpass, or with %40 for an @ in it"
            ) from None
        self.name = f"the database {self._url.database or '(default)'} on {self._url.host or 'this machine'}"
        weakref.finalize(self, _dispose, self._engines)

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        try:
            pooled = self._engine().raw_connection()
        except (psycopg.Error, SQLAlchemyError) as error:
            cure = "check the URL, that the server runs, and the password in PGPASSWORD or ~/.pgpass"
            raise UnreachableError(f"cannot reach {self.name} ({self._said(error)}); {cure}") from None
        with closing(pooled):
            connection: Any = pooled.driver_connection
            try:
                yield connection
            except psycopg.Error as error:
                lost = "; ask again when the server is back" * connection.broken
                raise TargetsError(f"{self.name} says: {self._said(error)}{lost}") from None
            finally:
                if connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                    pooled.invalidate()

    def close(self) -> None:
        _dispose(self._engines)

    def _engine(self) -> Engine:
        if os.getpid() not in self._engines:
            options = {name: value for name, value in _OPTIONS.items() if name not in self._url.query}
            engine = create_engine(
                self._url,
                connect_args={**options, "client_encoding": "utf8"},
                isolation_level="AUTOCOMMIT",
                use_native_hstore=False,
                pool_reset_on_return=None,
                pool_size=3,
                max_overflow=-1,
            )
            settings = _SETTINGS.format(self._read_only)
            event.listen(engine, "connect", lambda connection, _: connection.execute(settings))
            event.listen(engine, "checkout", _require_open)
            self._engines.setdefault(os.getpid(), engine)
        return self._engines[os.getpid()]

    def _said(self, error: Exception) -> str:
        error = getattr(error, "orig", error)
        message = (isinstance(error, psycopg.Error) and error.diag.message_primary) or str(error).partition("\n")[0]
        return without_password(message, of=self._given)


def _require_open(connection: Connection, *_: object) -> None:
    """Without a round trip: a server that stops says so, and then hangs up. The pool makes a new one."""
    try:
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.Error:
        raise DisconnectionError from None


def _dispose(engines: dict[int, Engine]) -> None:
    _inherited.extend(engines.pop(process) for process in list(engines) if process != os.getpid())
    for engine in engines.values():
        engine.dispose()
