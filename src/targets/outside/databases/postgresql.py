"""A table or view in PostgreSQL."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from targets.columns import Type
from targets.errors import TargetsError
from targets.expressions.tree import Expr, Ref
from targets.formats.arrays import DECLARATIONS, described
from targets.formats.limits import check_cell
from targets.formats.normalising import PADDED
from targets.outside.databases.postgresql_columns import COLUMNS, Declared, facts_in
from targets.outside.databases.postgresql_copy import TooLongError, copied, wire_type
from targets.outside.databases.postgresql_server import Connection, Server, psycopg
from targets.outside.databases.statements import Reading, SqlBackend, TableDialect, changed, chosen, quoted
from targets.outside.protocol import Address, Outline
from targets.outside.translation import SQL
from targets.sky.regions import Cone

_TABLES = """
SELECT format('%I.%I', nspname, relname), nspname, relname, pg_table_is_visible(c.oid), relispartition
    OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 1
"""
_KEYS = """
SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
WHERE indrelid = to_regclass(%s) AND indisunique AND indisvalid AND indnkeyatts = 1 AND indpred IS NULL AND attnotnull
ORDER BY indisprimary DESC, attnum
"""
_ALL_COLUMNS = COLUMNS.format(
    "col_description(a.attrelid, a.attnum)", "has_column_privilege(a.attrelid, a.attnum, 'SELECT')"
)
_PLAIN_COLUMNS = COLUMNS.format("NULL", "TRUE")
# Any change to a column or an index rewrites its row, and so its xmin. This is several times quicker than the columns.
_STAMP = """to_regclass({0})::oid || ARRAY(SELECT xmin::text FROM pg_attribute WHERE attrelid = to_regclass({0})
    UNION ALL SELECT xmin::text FROM pg_index WHERE indrelid = to_regclass({0}))::text"""
_GUARD = "SELECT CAST(CASE WHEN {} = {} THEN '1' ELSE 'the table has changed, so Targets plans again' END AS integer)"
_WIDEST_Q3C_JOIN = 1.0  # degrees. It plans far quicker than q3c_radial_query, whose hundred ranges pay for wide cones


class _Seen(NamedTuple):
    guard: str
    declared: dict[str, Declared]
    is_unicode: bool

    def readings(self, columns: Mapping[str, Type]) -> dict[str, Reading]:
        """Of those that are there, in these types."""
        found = ((name, self.declared[name].reading(type_)) for name, type_ in columns.items() if name in self.declared)
        return {name: reading for name, reading in found if reading}


class _Dialect(TableDialect):
    spellings = SQL | {
        "widen": "({0})::bigint",
        "as double": "({0})::float8",
        "^": "({0} # {1})",
        "is number": "{0} <> 'NaN'",
        "without nan": "NULLIF({0}, 'NaN')",
        "in order": '({0} COLLATE "C")',
        "not ascii": "octet_length({0}) <> length({0})",
        "lower": 'lower({0} COLLATE "C")',
        "upper": 'upper({0} COLLATE "C")',
    }
    checks_range = True
    guard: str | None = None  # for one that presumes: a statement that fails if the table has changed

    def __init__(
        self,
        table: str,
        declared: Mapping[str, Declared],
        readings: Mapping[str, Reading],
        is_unicode: bool,
    ) -> None:
        super().__init__(table, readings, is_unicode)
        self._declared = declared

    def element(self, vector: Ref, place: int) -> str | None:
        name = quoted(vector.name)
        flat, plain = f"(ARRAY(SELECT unnest({name})))[{place + 1}]", f"{name}[array_lower({name}, 1) + {place}]"
        text = f"(CASE WHEN array_ndims({name}) > 1 THEN {flat} ELSE {plain} END)"
        return self._declared[vector.name].number(text, vector.type.dtype)

    def literal(self, value: Any, dtype: str) -> str | None:
        if isinstance(value, str):
            return None if "\0" in value else psycopg.sql.quote(value).strip()
        if dtype == "bool":
            return "TRUE" if value else "FALSE"
        if not dtype.startswith("float"):
            return str(value)
        digits, kind = (str(np.float32(value)), "real") if dtype == "float32" else (repr(float(value)), "float8")
        return f"{digits}::{kind}" if math.isfinite(value) else f"'{digits}inity'::{kind}"

    def like(self, subject: str, pattern: str) -> str | None:
        spelled = self.literal(pattern.replace("\\", "\\\\"), "text")
        return spelled and f"{subject} LIKE {spelled}"

    def cone(self, x: Expr, y: Expr, cone: Cone) -> str | None:
        if not (
            isinstance(x, Ref) and isinstance(y, Ref) and x.type == y.type and x.type.is_float and cone.radius < 90
        ):
            return None
        first, second = self._declared[x.name], self._declared[y.name]
        if f"q3c_ang2ipix({first.identifier}, {second.identifier})" not in first.indexed:
            return None
        ra, dec, radius = (self.literal(number, "float64") for number in (cone.ra, cone.dec, cone.radius))
        if cone.radius <= _WIDEST_Q3C_JOIN:
            return f"q3c_join({ra}, {dec}, {quoted(x.name)}, {quoted(y.name)}, {radius})"
        return f"q3c_radial_query({quoted(x.name)}, {quoted(y.name)}, {ra}, {dec}, {radius})"

    def output(self, text: str, type_: Type) -> str:
        """The cast fixes the bytes that come, whatever happens to the table meanwhile."""
        return f"CAST({text} AS {wire_type(type_)})"


class PostgreSQL(SqlBackend):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._server, self._table = Server(address.url), ""
        self._seen: _Seen | None = None

    def outline(self) -> Outline:
        with self._server.connected() as connection:
            table = self._find(connection)
            declared = [Declared(*row) for row in connection.execute(_ALL_COLUMNS, {"table": table})]
            keys = [name for (name,) in connection.execute(_KEYS, [table])]
            extents = _extents(connection, table, declared)
        fields, notes = [], []
        for column in declared:
            field, note = _field(column, extents)
            fields += [field] if field else []
            notes += [f"column {column.name!r} {note}"] if note else []
        if not fields:
            raise TargetsError(f"{table} has no column of a type that a catalog holds; attach a view that casts some")
        schema = pa.schema(fields)
        return Outline(schema, table, next((name for name in keys if name in schema.names), None), tuple(notes))

    def size(self) -> int | None:
        with self._server.connected() as connection:
            try:
                ((plans,),) = connection.execute(
                    f"EXPLAIN (FORMAT JSON) SELECT FROM {self._table or self._find(connection)}"
                )
            except psycopg.errors.UndefinedTable:
                self._find(connection)  # it says which there are
                raise
        return int(plans[0]["Plan"]["Plan Rows"])

    def close(self) -> None:
        self._server.close()

    def _find(self, connection: Connection) -> str:
        """The table's name, as the server quotes it."""
        given = self._table or self.address.table
        tables = {
            full: [f"{schema}.{name}", *[name, quoted(name)] * is_visible, f"{quoted(schema)}.{quoted(name)}", name]
            for full, schema, name, is_visible, is_minor in connection.execute(_TABLES)
            if given is not None or not is_minor
        }
        self._table = chosen(given, tables, self._server.name)
        return self._table

    def _dialect(self, columns: Mapping[str, Type]) -> TableDialect:
        with self._server.connected() as connection:
            table = self._table or self._find(connection)
            stamp = _STAMP.format(psycopg.sql.quote(table))
            ((now,),) = connection.execute(f"SELECT {stamp}")
            guard = _GUARD.format(stamp, psycopg.sql.quote(now))
            if not (seen := self._seen) or seen.guard != guard:
                declared = {row[0]: Declared(*row) for row in connection.execute(_PLAIN_COLUMNS, {"table": table})}
                self._seen = seen = _Seen(
                    guard, declared, connection.info.parameter_status("server_encoding") == "UTF8"
                )
            readings = seen.readings(columns)
            for name in (name for name in columns if name not in readings):
                now = seen.declared[name].spelled if name in seen.declared else None
                raise changed(self._find(connection), name, columns[name], now)
        return _Dialect(table, seen.declared, readings, seen.is_unicode)

    def _presumed_dialect(self, columns: Mapping[str, Type]) -> TableDialect | None:
        if not (seen := self._seen) or len(readings := seen.readings(columns)) < len(columns):
            return None
        dialect = _Dialect(self._table, seen.declared, readings, seen.is_unicode)
        dialect.guard = seen.guard
        return dialect

    def _batches(
        self, statement: str, dialect: TableDialect, columns: Sequence[tuple[str, Type]], stop: Future[None]
    ) -> Iterator[pa.RecordBatch]:
        names, types = [name for name, _ in columns], [type_ for _, type_ in columns]
        guard = cast(_Dialect, dialect).guard
        with (
            self._server.connected() as connection,
            closing(copied(connection, statement, types, stop, guard)) as parts,
        ):
            try:
                yield from (pa.record_batch(arrays, names) for arrays in parts)
            except TooLongError as error:
                name, type_ = columns[error.args[0]]
                raise changed(dialect.table, name, type_, "a longer array") from None
            except (pa.ArrowInvalid, psycopg.errors.InvalidTextRepresentation) as error:
                reason = str(error).partition("\n")[0]
                raise TargetsError(f"a value of {dialect.table} no longer fits ({reason}); attach it again") from None


def _extents(connection: Connection, table: str, declared: list[Declared]) -> dict[str, Any]:
    """What only the values can tell, in one pass: the lengths of arrays, and the ranges of numerics."""
    questions = {}
    for column in declared:
        name, facts = quoted(column.name), facts_in(column.comment)
        if column.is_vector and column.dtypes:
            questions[f"lengths {column.name}"] = f"ARRAY[min(cardinality({name})), max(cardinality({name}))]"
        if len(column.dtypes) > 1 and facts.get("type") != "uint64":
            measures = [("min", "{0}"), ("max", "NULLIF({0}, 'NaN')"), ("max", "abs(NULLIF({0} - trunc({0}), 'NaN'))")]
            of = "{0}((SELECT {0}({1}) FROM unnest({2}) AS element))" if column.is_array else "{0}({1})"
            subject = "element" if column.is_array else name
            answers = (of.format(function, form.format(subject), name) for function, form in measures)
            questions[f"range {column.name}"] = f"ARRAY[{', '.join(answers)}]"
    if not questions:
        return {}
    (answers_,) = connection.execute(f"SELECT {', '.join(questions.values())} FROM {table}")
    return dict(zip(questions, answers_, strict=True))


def _field(column: Declared, extents: Mapping[str, Any]) -> tuple[pa.Field | None, str | None]:
    """As a file's column of the same kind would be read, with a note."""
    if not column.dtypes:
        return None, f"is of type {column.spelled}, and is left out; attach a view that casts it, if you need it"
    facts, dtype, width, note = facts_in(column.comment), column.dtypes[0], None, None
    if len(column.dtypes) > 1:
        least, most, fraction = extents.get(f"range {column.name}", (0, 2**63, 0))
        if most is None:
            dtype = "int64" if column.digits else "float64"
        elif fraction or math.isinf(least) or math.isinf(most):
            dtype = "float64"
        elif least < -(2**63) or most >= 2**63:
            dtype = "uint64" if least >= 0 and most < 2**64 else column.dtypes[-1]
            note = f"holds integers that no numeric type holds exactly, and is read as {dtype}" * (dtype != "uint64")
    elif column.kind == "numeric" and dtype == "float64" and column.digits and column.digits[0] > 15:
        note = f"holds decimals of up to {column.digits[0]} digits, and is read as float64, which keeps about 16"
    if column.is_vector:
        shortest, longest = extents[f"lengths {column.name}"]
        if not (width := longest or (type(facts.get("elements")) is int and max(facts["elements"], 0))):
            return None, "holds only empty arrays, and is left out"
        check_cell(column.name, 8 * width)
        note = PADDED if shortest != longest else note
    elif column.is_array:
        note = 'holds lists of text, and is read as text such as ["a","b"]'
    known = {"unit": "us" if column.kind == "interval" else None} | {
        key: facts[key] for key in DECLARATIONS if key in facts
    }
    return described(column.name, Type(dtype, width).to_arrow(), **known), note
