"""Opening a database, and bringing it to the current schema."""

import sqlite3
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Engine, Insert, Table, create_engine, event, inspect, text
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DatabaseError

REVISION = "0001"  # the newest migration; known here so that opening a store need not import Alembic
ERRORS = (DatabaseError, sqlite3.DatabaseError)
_PATIENCE_SECONDS = 60


class UnknownRevisionError(Exception):
    """A newer release wrote this database."""


def sqlite_engine(path: Path) -> Engine:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # the driver's own transactions lose updates; `writing` begins ours
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = NORMAL")

    return engine


@cache
def insert_new(table: Table) -> Insert:
    """An INSERT that leaves existing rows as they are."""
    return sqlite.insert(table).on_conflict_do_nothing()


def revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def migrate(engine: Engine) -> None:
    """Callers take turns: switching to WAL fails when processes race."""
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", "dbschema:migrations")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if (found := revision(engine)) is not None and found not in known:
        raise UnknownRevisionError(found)
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        connection.commit()
