"""What a TAP service says of one of its tables. Its whole list of columns, which may be vast, is never fetched."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from targets.errors import TargetsError, suggestion
from targets.formats.arrays import PROPERTIES, TEXT, declarations, with_declarations
from targets.outside.adql_names import bare, column_name, delimited, table_name, text_literal
from targets.outside.protocol import Outline
from targets.outside.tap_service import Reply, Service

_Row = dict[str, Any]
_ROW_COUNTS = ("nrows", "irsa_nrows", "size")  # the standard has none; the last is Gaia's
_PLAIN_TEXT = re.compile(r"(?i)(adql:|votable:)?(unicode|var|n|nvar)?char(\(.*\))?")


@dataclass(frozen=True)
class Layout:
    """What writing a query takes, beyond the names and types of columns. It is saved as the outline's hints."""

    spellings: dict[str, str] = field(default_factory=dict)  # where `column_name` would give another
    opaque: Sequence[str] = ()  # columns that arrive as text, and are something else there, such as times or shapes
    indexed: Sequence[str] = ()
    pager: str | None = None  # the column to split a long result by
    rows: int | None = None

    def spelled(self, name: str) -> str:
        return self.spellings.get(name) or column_name(name)


def listing(service: Service, wanted: str | None) -> _Row:
    """The table's row in TAP_SCHEMA.tables."""

    def rows_for(*names: str) -> list[_Row]:
        options = ", ".join(map(text_literal, dict.fromkeys(names)))
        return _rows(service.run(f"SELECT * FROM TAP_SCHEMA.tables WHERE table_name IN ({options})"))

    # Some parsers take a backslash for an escape.
    if wanted and wanted.isprintable() and "\\" not in wanted:
        name = bare(wanted)
        if found := rows_for(wanted, name, delimited(name), f"'{name}'"):
            return found[0]
    names = [row["table_name"] for row in _rows(service.run("SELECT table_name FROM TAP_SCHEMA.tables"))]
    shown = sorted(map(bare, filter(None, names)), key=lambda name: (name.lower().startswith("tap_schema."), name))
    if not wanted:
        raise TargetsError(f"name one of this TAP service's {len(shown):,} tables with `table`{suggestion('', shown)}")
    folded = bare(wanted).casefold()
    alike = [name for name in names if name and folded in (whole := bare(name).casefold(), whole.partition(".")[2])]
    if len(alike) == 1 and (found := rows_for(alike[0])):
        return found[0]
    raise TargetsError(f"the service has no table {wanted!r}{suggestion('' if alike else wanted, alike or shown)}")


def row_count(listed: _Row) -> int | None:
    counts = (str(listed.get(name)) for name in _ROW_COUNTS)
    return next((int(count) for count in counts if count.isdecimal() and int(count)), None)


def describe(service: Service, wanted: str | None) -> Outline:
    listed = listing(service, wanted)
    table = table_name(listed["table_name"])
    columns = _columns(service, listed["table_name"])
    left_out = [name for name, row in columns.items() if not _is_usable(row)]
    columns = {name: row for name, row in columns.items() if name not in left_out}
    if not columns:
        raise TargetsError(f"the service lists no usable columns of {table}; check that you may read it")
    alike = Counter(map(str.lower, columns))  # such as VizieR's b and B
    spellings = {
        name: delimited(name) if alike[name.lower()] > 1 else column_name(row["column_name"])
        for name, row in columns.items()
    }
    # The types are those that rows arrive in, which TAP_SCHEMA does not always tell.
    sample = service.run(f"SELECT TOP 1 {', '.join(spellings.values())} FROM {table}")
    if len(sample.table.schema) != len(columns):
        raise TargetsError(f"the service sends other columns of {table} than it lists; tell its operators")
    fields = []
    for (name, row), sent in zip(columns.items(), sample.table.schema, strict=True):
        if sent.name in sample.ragged:
            left_out.append(name)
        else:
            fields.append(with_declarations(sent.with_name(name), **{each: row.get(each) for each in PROPERTIES}))
    schema = pa.schema(fields)
    opaque = [each.name for each in schema if each.type == TEXT and not _is_plain_text(columns[each.name])]
    indexed = [name for name in schema.names if str(columns[name].get("indexed")).lower() in ("1", "true")]
    usable = [each for each in schema if (pa.types.is_integer(each.type) or each.type == TEXT)]
    usable = [each for each in usable if each.name not in opaque]
    key, pager = _key_and_pager(usable, _primary(service, listed["table_name"]), indexed)
    odd = {name: spelled for name, spelled in spellings.items() if spelled != column_name(name)}
    layout = Layout(odd, opaque, indexed, pager, row_count(listed))
    notes = tuple(
        f"column {name!r} is left out: its cells are arrays of any length, or no real numbers" for name in left_out
    )
    return Outline(schema, table, key, notes, hints=json.dumps(asdict(layout)))


def _columns(service: Service, table: str) -> dict[str, _Row]:
    source = f"FROM TAP_SCHEMA.columns WHERE table_name = {text_literal(table)}"
    found = _rows(reply := service.run(f"SELECT * {source}"))
    if reply.may_be_cut and _rows(service.run(f"SELECT COUNT(*) AS n {source}")) != [{"n": len(found)}]:
        raise TargetsError(f"the service lists only {len(found)} of the columns of {table}; tell its operators")
    found.sort(key=lambda row: row.get("column_index") or 0)
    return {bare(row["column_name"]): row for row in found}


def _rows(reply: Reply) -> list[_Row]:
    table = reply.table
    rows: list[_Row] = table.rename_columns([bare(name).lower() for name in table.column_names]).to_pylist()
    return rows


def _is_usable(column: _Row) -> bool:
    return not re.search(r"(?i)complex|blob|binary", column.get("datatype") or "")


def _is_plain_text(column: _Row) -> bool:
    return not column.get("xtype") and _PLAIN_TEXT.fullmatch(column.get("datatype") or "") is not None


def _primary(service: Service, table: str) -> str | None:
    """Several are parts of a key, or are what some services mean by the flag: the columns to show first."""
    described = service.described(table)
    names = [bare(each.name) for each in (described.columns if described else ()) if "primary" in each.flags]
    return names[0] if len(names) == 1 else None


def _key_and_pager(columns: list[pa.Field], primary: str | None, indexed: list[str]) -> tuple[str | None, str | None]:
    """An integer is preferred to text, since the service sorts it as we do."""
    ucds = {each.name: declarations(each).get("ucd", "").lower().replace(" ", "") for each in columns}
    integers = [each.name for each in columns if each.type != TEXT]
    mains = [name for name, ucd in ucds.items() if ucd == "meta.id;meta.main"]
    keys = [name for name in ucds if name == primary] + [name for name in mains if name in integers]
    keys += [name for name in integers if ucds[name] == "meta.record"]  # VizieR's recno
    numbers = [name for name in integers if ucds[name] == "meta.id" and name in indexed]  # Gaia's source_id
    keys += numbers * (len(numbers) == 1 and bool(mains)) + mains

    def fitness(column: pa.Field) -> tuple[bool, ...]:
        name = column.name
        return ucds[name].startswith("meta.id"), name in indexed, name in integers, column.type == pa.int64()

    return (keys[0], keys[0]) if keys else (None, max(columns, key=fitness).name if columns else None)
