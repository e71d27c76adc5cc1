"""Opening a database, SQLite or PostgreSQL, and bringing it to the current schema."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, event, inspect, text

REVISION = "0004"  # the newest migration; known here so that opening a store need not import Alembic
_PATIENCE_SECONDS = 60


class UnknownRevisionError(Exception):
    """A newer release wrote this database."""


def sqlite_engine(path: Path, *, networked: bool = False) -> Engine:
    """A write-ahead log needs memory that all users share, so on a network file system it takes the slower journal."""
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # the driver's own transactions lose updates; `writing` begins ours
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain sync does not survive a power cut
        if networked:
            connection.execute("PRAGMA journal_mode = DELETE")
        logged = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        connection.execute(f"PRAGMA synchronous = {'NORMAL' if logged else 'FULL'}")

    return engine


def postgresql_engine(url: URL) -> Engine:
    options = {"connect_timeout": 5, "application_name": "targets", "keepalives_idle": 30}
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={name: value for name, value in options.items() if name not in url.query},
        isolation_level="AUTOCOMMIT",  # `writing` begins our transactions
        paramstyle="format",
        pool_size=3,
        max_overflow=-1,
    )


def revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def migrate(engine: Engine, *, to: str = "head", networked: bool = False) -> None:
    """Callers take turns: switching SQLite to its log fails when processes race."""
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", "dbschema:migrations")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if (found := revision(engine)) is not None and found not in known:
        raise UnknownRevisionError(found)
    with engine.connect() as connection:
        is_sqlite = engine.dialect.name == "sqlite"
        if is_sqlite and found is None and not networked:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else "BEGIN")
        config.attributes["connection"] = connection
        command.upgrade(config, to)
        connection.exec_driver_sql("COMMIT")
