"""Tables in real databases, and asking their backends directly."""

import sqlite3
from concurrent.futures import Future
from contextlib import closing

import psycopg
import pyarrow as pa

from targets.expressions.binding import bind
from targets.expressions.parser import parse
from targets.outside.databases import postgresql_writer
from targets.outside.protocol import Query


def execute(url, script):
    """Gives the rows of a single SELECT."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            return (
                connection.execute(script).fetchall()
                if script.startswith(("SELECT", "EXPLAIN"))
                else connection.executescript(script)
            )
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(script)
        return cursor.fetchall() if cursor.description else None


def put(url, name, table):
    """The first column is the key. SQLite gets no vectors."""
    table = table.cast(pa.schema(x.with_type(pa.large_string()) if x.type == pa.string() else x for x in table.schema))
    if not url.startswith("sqlite"):
        return postgresql_writer.write(url, name, table.schema, table.to_batches(), table.column_names[:1], False)
    table = table.select([field.name for field in table.schema if not pa.types.is_nested(field.type)])
    kinds = {"do": "REAL", "fl": "REAL", "in": "INT", "ui": "INT", "bo": "BOOLEAN", "la": "TEXT"}
    columns = ['"{}" {}'.format(field.name.replace('"', '""'), kinds[str(field.type)[:2]]) for field in table.schema]
    rows = [[min(x, 2**63 - 1) if type(x) is int else x for x in row.values()] for row in table.to_pylist()]
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection, connection:
        connection.execute(f"CREATE TABLE {name} ({', '.join(columns)}, PRIMARY KEY ({table.column_names[0]}))")
        connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)
    return None


def bound(outline, text):
    names = {name.lower(): name for name in outline.schema.names}
    return bind(parse(text), lambda name: outline.column(names[name.text.lower()]))


def fetched(fetch):
    batches = list(fetch.batches(Future()))
    return pa.Table.from_batches(batches) if batches else None


def everything(backend, outline):
    return fetched(backend.plan(Query(tuple((name, outline.column(name)) for name in outline.schema.names))))
