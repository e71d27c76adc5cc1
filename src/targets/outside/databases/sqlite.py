"""A table or view in a SQLite file, where any column may hold any type."""

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import NullPool, create_engine

from targets.columns import BOOL, FLOAT, INTEGER, TEXT, Type
from targets.errors import TargetsError
from targets.outside.databases.statements import (
    Reading,
    SqlBackend,
    TableDialect,
    UnreachableError,
    changed,
    chosen,
    quoted,
)
from targets.outside.protocol import ROW_NUMBER, Address, Outline
from targets.outside.translation import SQL

_BATCH_ROWS = 1 << 15
_STEPS_BETWEEN_CHECKS = 100_000
_PATIENCE_SECONDS = 30  # for a writer's lock
_GLOB = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
_AFFINITIES = {"INT": "integer", "CHAR|CLOB|TEXT": "text", "BLOB": "any", "REAL|FLOA|DOUB": "real"}
# The most general kind of value in a column. Empty text is what `.import` makes of a missing number.
_RANK = """max(CASE typeof({0})
    WHEN 'integer' THEN 1 WHEN 'real' THEN 2 WHEN 'text' THEN 3 * ({0} <> '') WHEN 'blob' THEN 4 END)"""


def _parses(text: str) -> str:
    """What SQLite has against an expression, if anything."""
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute(f"SELECT {text}")
        except sqlite3.Error as error:
            return str(error)
    return ""


def _spellings() -> dict[str, str]:
    own = SQL | {
        "widen": "{0}",
        "as double": "CAST({0} AS REAL)",
        "floor": "(- CEILING(- {0}))",  # SQLAlchemy replaces FLOOR by Python's, which fails for nulls and infinities
        "fmod": "MOD({0}, {1})",
        "^": "(({0} | {1}) & ~({0} & {1}))",
        "is number": "typeof({0}) IN ('integer', 'real')",
        "in order": "{0}",
        "not ascii": "length(CAST({0} AS BLOB)) <> length({0})",
        "lower": "lower({0})",
        "upper": "upper({0})",
    }
    # Its mathematical functions are an option of the build
    return {op: text for op, text in own.items() if "no such function" not in _parses(text.format("1.0", "1.0"))}


class _Dialect(TableDialect):
    spellings = _spellings()
    holds_nan = False

    def __init__(self, table: str, readings: Mapping[str, Reading], is_unicode: bool) -> None:
        super().__init__(table, readings, is_unicode)
        self.values: dict[str, Any] = {}

    def literal(self, value: Any, dtype: str) -> str | None:
        """Floats are bound too, since SQLite does not always read the nearest."""
        if isinstance(value, int):
            return str(value) if value < 2**63 else None
        if isinstance(value, str) and "\0" in value:
            return None
        self.values[name := f"v{len(self.values) + 1}"] = value
        return f":{name}"

    def like(self, subject: str, pattern: str) -> str | None:
        """Its LIKE ignores case."""
        spelled = self.literal("".join(_GLOB.get(each, each) for each in pattern), "text")
        return spelled and f"{subject} GLOB {spelled}"

    def accepts(self, text: str) -> bool:
        """Its parser's limits depend on the build; the brackets stand for the statement around the text."""
        return len(text) < 100 or not re.search(
            "stack overflow|too large|too many|too deep|Recursion", _parses(f"{'(' * 12}{text}{')' * 12}")
        )

    def shown(self, statement: str) -> str:
        used = dict.fromkeys(name for name in re.findall(r":(v\d+)", statement) if name in self.values)
        return statement + " -- " * bool(used) + ", ".join(f"{name} = {self.values[name]!r}" for name in used)


class SQLite(SqlBackend):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if not address.url.startswith("sqlite:///"):
            raise TargetsError("a SQLite URL is sqlite:///relative/path or sqlite:////absolute/path")
        self._path, self._table = Path(os.path.abspath(address.url.removeprefix("sqlite:///"))), ""
        uri = f"{self._path.as_uri()}?mode=ro"
        self._engine = create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(uri, _PATIENCE_SECONDS, uri=True, check_same_thread=False),
            poolclass=NullPool,  # a kept connection would go on reading a file that has been replaced
        )

    def outline(self) -> Outline:
        with self._connected() as connection:
            declared, table = self._declared(connection), quoted(self._table)
            ranks = connection.execute(f"SELECT {', '.join(_RANK.format(quoted(x)) for x in declared)} FROM {table}")
            fields, notes = [], []
            for (name, kind), rank in zip(declared.items(), ranks.fetchone(), strict=True):
                if rank == 4:
                    notes.append(f"column {name!r} holds BLOBs, and is left out")
                    continue
                fields.append(pa.field(name, _type(kind, rank or 0).to_arrow()))
                if rank == 3 and _affinity(kind) in ("integer", "real"):
                    notes.append(f"column {name!r} is declared {kind} but holds text, and is read as text")
            primary = connection.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [self._table]).fetchall()
            usable = [field.name for field in fields if field.type in (pa.int64(), pa.large_string())]
            key = primary[0][0] if len(primary) == 1 and primary[0][0] in usable else None
            key = key or (ROW_NUMBER if self._row_id(connection, declared) else None)
        return Outline(pa.schema(fields), self._table, key, tuple(notes))

    def size(self) -> int | None:
        with self._connected() as connection:
            if not (row_id := self._row_id(connection, self._declared(connection))):
                return None
            table = quoted(self._table)
            ends = f"SELECT (SELECT max({row_id}) FROM {table}) - (SELECT min({row_id}) FROM {table}) + 1"
            span = connection.execute(ends).fetchone()[0] or 0
            is_dense = span < self._path.stat().st_size / 8  # a key such as Gaia's says nothing of the number of rows
            return int(span if is_dense else connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

    def _dialect(self, columns: Mapping[str, Type]) -> TableDialect:
        with self._connected() as connection:
            declared, readings = self._declared(connection), {}
            for name, type_ in columns.items():
                if name == ROW_NUMBER and (row_id := self._row_id(connection, declared)):
                    readings[name] = Reading(row_id)
                elif name in declared and (type_ == TEXT or _affinity(declared[name]) != "text"):
                    readings[name] = _reading(quoted(name), _affinity(declared[name]), type_)
                else:
                    raise changed(self._table, name, type_, declared.get(name))
            is_unicode = connection.execute("PRAGMA encoding").fetchone()[0] == "UTF-8"
        return _Dialect(quoted(self._table), readings, is_unicode)

    def _batches(
        self, statement: str, dialect: TableDialect, columns: Sequence[tuple[str, Type]], stop: Future[None]
    ) -> Iterator[pa.RecordBatch]:
        assert isinstance(dialect, _Dialect)
        with self._connected(stop) as connection, closing(connection.execute(statement, dialect.values)) as cursor:
            while rows := cursor.fetchmany(_BATCH_ROWS):
                arrays = [
                    self._array(values, *column)
                    for values, column in zip(zip(*rows, strict=True), columns, strict=True)
                ]
                yield pa.record_batch(arrays, [name for name, _ in columns])
                if stop.done():
                    raise CancelledError

    def _array(self, values: Sequence[Any], name: str, type_: Type) -> pa.Array:
        """Told the type, Arrow would cut 1.5 to 1."""
        kind = str if type_.is_text else float if type_.is_float else int
        if not set(map(type, values)) <= {kind, type(None)}:
            odd = next(value for value in values if not isinstance(value, kind | None))
            raise changed(self._table, name, type_, repr(odd)[:40])
        return pa.array(values, pa.int64() if kind is int else type_.to_arrow()).cast(type_.to_arrow())

    def _declared(self, connection: sqlite3.Connection) -> dict[str, str]:
        """Each column's declared type."""
        columns = "SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden <> 1"
        if not (self._table and (found := dict(connection.execute(columns, [self._table])))):
            names = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
            tables = {name: [name] for (name,) in names if not name.startswith("sqlite_")}
            self._table = chosen(self._table or self.address.table, tables, str(self._path))
            found = dict(connection.execute(columns, [self._table]))
        return found

    def _row_id(self, connection: sqlite3.Connection, declared: Mapping[str, str]) -> str | None:
        is_table = connection.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", [self._table])
        free = [name for name in ("rowid", "_rowid_", "oid") if name not in map(str.lower, declared)]
        if is_table.fetchone() and free:
            with suppress(sqlite3.OperationalError):  # WITHOUT ROWID
                connection.execute(f"SELECT {free[0]} FROM {quoted(self._table)} LIMIT 0")
                return free[0]
        return None

    @contextmanager
    def _connected(self, stop: Future[None] | None = None) -> Iterator[sqlite3.Connection]:
        if not self._path.is_file():
            raise UnreachableError(
                f"there is no file {str(self._path)!r}; check the path, or attach it where it is now"
            )
        try:
            with closing(self._engine.raw_connection()) as pooled:
                connection: Any = pooled.driver_connection
                connection.set_progress_handler(stop and stop.done, _STEPS_BETWEEN_CHECKS)
                yield connection
        except sqlite3.Error as error:
            if stop and stop.done():
                raise CancelledError from None
            raise TargetsError(f"SQLite cannot read {self._path}: {error}") from None


def _affinity(declared: str) -> str:
    return next((name for words, name in _AFFINITIES.items() if re.search(words, declared)), "any")


def _type(declared: str, rank: int) -> Type:
    affinity = _affinity(declared)
    if rank == 3 or affinity == "text" or (not rank and re.search("DATE|TIME", declared)):
        return TEXT
    if rank == 2 or affinity == "real" or (not rank and affinity == "any" and "BOOL" not in declared):
        return FLOAT
    return BOOL if "BOOL" in declared else INTEGER


def _reading(name: str, affinity: str, type_: Type) -> Reading:
    if type_.is_text:
        return Reading(f"{name if affinity == 'text' else f'CAST({name} AS TEXT)'} COLLATE BINARY")
    number = f"NULLIF({name}, '')"
    if type_ == BOOL:
        return Reading(f"CASE WHEN typeof({name}) = 'integer' THEN {name} <> 0 ELSE {number} END")
    if type_.is_float and affinity != "real":
        return Reading(f"CASE WHEN typeof({name}) = 'integer' THEN {name} * 1.0 ELSE {number} END")
    return Reading(number, name)
