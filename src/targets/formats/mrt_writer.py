"""Machine-readable tables, as journals and CDS take them: a byte-by-byte description, then fixed-width ASCII."""

import re
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import null_if_empty, properties, target_id, text_bytes
from targets.formats.headers import printable, recipe_lines, spelled_unit
from targets.formats.printing import Printed, rewritten, rows_as_cells
from targets.formats.spelling import joined
from targets.formats.spooling import Spool

_RULE = "-" * 80
_NO_VALUE = "---"


def write_mrt(stream: BinaryIO, schema: pa.Schema, spool: Spool) -> None:
    columns, batches = rows_as_cells(schema, spool, _in_ascii)
    # Readers skip a blank line, so where a row may be all nulls, one column spells them out.
    marked = min(columns, key=lambda each: each.is_text) if all(each.has_nulls for each in columns) else None
    widths = [max(each.width, len(_NO_VALUE) if each is marked else 0) for each in columns]
    stream.write("".join(f"{line.rstrip()}\n" for line in _header(schema, columns, widths, marked)).encode())
    for cells in batches:
        padded = [
            (pc.ascii_rpad if column.is_text else pc.ascii_lpad)(own.fill_null(_NO_VALUE * (column is marked)), width)
            for column, own, width in zip(columns, cells, widths, strict=True)
        ]
        stream.write(text_bytes(joined(joined(*padded, separator=" "), "\n")))


def _in_ascii(text: pa.Array) -> pa.Array:
    return null_if_empty(pc.ascii_trim_whitespace(rewritten(text, "[^ -~]", printable)))


def _header(schema: pa.Schema, columns: list[Printed], widths: list[int], marked: Printed | None) -> list[str]:
    labels, rows, start = _labels(columns), [("Bytes", "Format", "Units", "Label", "Explanations")], 1
    digits = max(len(str(sum(widths) + len(widths))), 3)
    for column, label, width in zip(columns, labels, widths, strict=True):
        known = properties(column.field)
        unit = re.sub(r"\s+", "", printable(spelled_unit(known["unit"], "cds"))) if "unit" in known else _NO_VALUE
        nulls = f"?={_NO_VALUE} " if column is marked else "? " * column.has_nulls
        words = printable(" ".join(known.get("description", "").split()))
        place = f"{start:>{digits + 1}}-{start + width - 1:>{digits}}"
        rows.append((place, _format(column, width), unit, label, nulls + words))
        start += width + 1
    sizes = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    heading, *entries = (
        f"{place:>{sizes[0]}} {form:<{sizes[1]}} {unit:<{sizes[2]}} {label:<{sizes[3]}} {words}"
        for place, form, unit, label, words in rows
    )
    ucds = {label: properties(column.field).get("ucd") for label, column in zip(labels, columns, strict=True)}
    notes = _note("UCDs", [f"{label}: {ucd}" for label, ucd in ucds.items() if ucd])
    notes += _note("Recipe", recipe_lines(schema))
    title = ["Title:", "Authors:", f"Table: Target {target_id(schema)}" if target_id(schema) else "Table:", "=" * 80]
    description = ["Byte-by-byte Description of file: table.dat", _RULE, heading, _RULE, *entries, _RULE]
    return [*title, *description, *notes, *[_RULE] * bool(notes)]


def _labels(columns: list[Printed]) -> list[str]:
    """One word each."""
    labels: dict[str, None] = {}
    for column in columns:
        label = printable(re.sub(r"\s+", "_", column.field.name))
        while label in labels:
            label += "_"
        labels[label] = None
    return list(labels)


def _format(column: Printed, width: int) -> str:
    if not column.is_float:
        return f"{'A' if column.is_text else 'I'}{width}"
    return f"E{width}.{max(width - 7, 1)}" if column.has_exponents else f"F{width}.{column.decimals}"


def _note(title: str, lines: list[str]) -> list[str]:
    return [f"Note ({title}):", *(f"    {printable(line)}" for line in lines)] if lines else []
