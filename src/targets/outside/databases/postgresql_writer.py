"""Rows into a new PostgreSQL table, which appears whole or not at all."""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from targets.columns import Type
from targets.errors import TargetsError
from targets.formats.arrays import TEXT, elements, holds, shaped, vector_size
from targets.outside.databases.postgresql_columns import comment_for
from targets.outside.databases.postgresql_server import Connection, Server, psycopg
from targets.outside.databases.statements import quoted

_TYPES = {
    **dict.fromkeys(["int8", "uint8", "int16"], "smallint"),
    **dict.fromkeys(["uint16", "int32"], "integer"),
    **dict.fromkeys(["uint32", "int64"], "bigint"),
    **{"uint64": "numeric(20)", "float32": "real", "float64": "double precision", "bool": "boolean", "text": "text"},
}
_MOST_NAME_BYTES, _MOST_COLUMNS = 63, 1599
_RESERVED = ("tableoid", "xmin", "xmax", "cmin", "cmax", "ctid")
_PART = r'"(?:[^"]|"")+"|[^."][^.]*'
_BATCH_ROWS = 1 << 16


def check_destination(url: str, table: str | None, overwrite: bool) -> None:
    """Raise what `write` would for this table, before any work is spent on the rows."""
    parts = _parts(table)
    with closing(Server(url)) as server, server.connected() as connection:
        _require_free(connection, parts, overwrite)


def write(
    url: str, table: str | None, schema: pa.Schema, batches: Iterable[pa.RecordBatch], keys: list[str], overwrite: bool
) -> None:
    """Its primary key is the first of `keys` that is unique and complete, or else a new column of row numbers."""
    parts = _parts(table)
    _check(schema)
    # The old table stays readable until the end, since the rows may come from it
    name, draft = _spelled(parts), _spelled([*parts[:-1], f"targets_{secrets.token_hex(8)}"])
    columns = ", ".join(f"{quoted(field.name)} {_column_type(field.type)}" for field in schema)
    with closing(Server(url, read_only=False)) as server, server.connected() as connection, connection.transaction():
        _require_free(connection, parts, overwrite)
        connection.execute(f"CREATE TABLE {draft} ({columns})")
        with connection.cursor().copy(f"COPY {draft} FROM STDIN (FORMAT csv)") as copy:
            for batch in batches:
                for start in range(0, len(batch), _BATCH_ROWS):
                    copy.write(memoryview(_as_csv(batch.slice(start, _BATCH_ROWS))))
        ((home,),) = connection.execute(
            "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = %s::regclass", [draft]
        )
        name = f"{home}.{quoted(parts[-1])}"
        if overwrite:
            connection.execute(f"DROP TABLE IF EXISTS {name}")
        connection.execute(f"ALTER TABLE {draft} RENAME TO {quoted(parts[-1])}")
        _add_key(connection, name, schema, keys)
        comments = {f"COLUMN {name}.{quoted(field.name)}": comment_for(field) for field in schema}
        origin = {key.decode(): value.decode() for key, value in (schema.metadata or {}).items()}
        comments[f"TABLE {name}"] = json.dumps(origin, ensure_ascii=False) if origin else None
        said = [f"COMMENT ON {what} IS {psycopg.sql.quote(text)}" for what, text in comments.items() if text]
        connection.execute("; ".join([*said, f"ANALYZE {name}"]))


def _parts(table: str | None) -> list[str]:
    if not isinstance(table, str) or not (found := re.fullmatch(f"(?:({_PART})\\.)?({_PART})", table)):
        raise TargetsError('name the table to write with table= (--table), as in stars or my_schema."stars.v2"')
    parts = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in found.groups() if part]
    for part in parts:
        _check_name(part, "choose another")
    return parts


def _spelled(parts: list[str]) -> str:
    return ".".join(map(quoted, parts))


def _check_name(name: str, cure: str) -> None:
    if len(name.encode()) > _MOST_NAME_BYTES or "\0" in name:
        raise TargetsError(
            f"a name in PostgreSQL has up to {_MOST_NAME_BYTES} bytes and no NUL, unlike {name!r}; {cure}"
        )


def _check(schema: pa.Schema) -> None:
    if not 0 < len(schema) <= _MOST_COLUMNS:
        raise TargetsError(f"a table in PostgreSQL takes 1 to {_MOST_COLUMNS:,} attributes, not {len(schema):,}")
    for name in schema.names:
        _check_name(name, "rename it with AS")
        if name in _RESERVED:
            raise TargetsError(f"PostgreSQL keeps the name {name!r} for itself; rename the attribute with AS")


def _require_free(connection: Connection, parts: list[str], overwrite: bool) -> None:
    ((found,),) = connection.execute(
        "SELECT to_regclass(quote_ident(COALESCE(%s, current_schema())) || '.' || quote_ident(%s))::text",
        [None, *parts][-2:],
    )
    if found and not overwrite:
        raise TargetsError(f"the table {found} exists; choose another name, or ask to overwrite it")


def _column_type(kind: pa.DataType) -> str:
    type_ = Type.from_arrow(kind)
    return _TYPES[type_.dtype] + (f"[{type_.width}]" if type_.width else "")


def _as_csv(batch: pa.RecordBatch) -> pa.Buffer:
    """Arrow quotes all text, so that empty text is not null, and prints the shortest digits that give a float back."""
    columns = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.type == TEXT and holds(column, "\0"):
            raise TargetsError(f"{name!r} holds text with a NUL character, which PostgreSQL cannot; leave it out")
        if size := vector_size(column.type):
            cells = shaped(elements(column).cast(pa.string()).fill_null("NULL"), size).cast(pa.list_(pa.string()))
            column = pc.binary_join_element_wise("{", pc.binary_join(cells, ","), "}", "")
        columns.append(column)
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.record_batch(columns, batch.schema.names), sink, csv.WriteOptions(include_header=False))
    return sink.getvalue()


def _add_key(connection: Connection, table: str, schema: pa.Schema, keys: list[str]) -> None:
    for key in keys:
        with suppress(psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded), connection.transaction():
            connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({quoted(key)})")
            return
    names = (f"row_number{f'_{number}' * (number > 1)}" for number in count(1))
    name = next(each for each in names if each not in map(str.lower, schema.names))
    connection.execute(f"ALTER TABLE {table} ADD {name} bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
