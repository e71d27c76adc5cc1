"""CSV and ECSV."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Column
from targets.columns.literals import text_array, text_scalar
from targets.formats.arrays import TEXT, element_type, elements, holds, text_bytes, vector_size
from targets.formats.headers import yaml_header
from targets.formats.parts import row_ranges
from targets.threads import ordered_map

_FORMULA = r"^\s*[=+\-@]"
# A sign alone or before a number or an angle: there is nothing in these for a spreadsheet to call.
_HARMLESS = r"""^\s*([+-]+|[+-][\d.][\d.:\s°'"dhms]*([eE][+-]?\d+)?)$"""


def write_csv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write UTF-8 CSV, with a column `name[i]` for each element of a vector."""
    stream.write(_lines([_spreadsheet_cells(text_array([field.name])) for field in scalar_fields(schema)]))
    _write_batches(stream, batches, lambda array: [_spreadsheet_cells(each) for each in scalars(array)])


def write_ecsv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    header = ["%ECSV 1.0", "---", *yaml_header(schema, delimiter=",").splitlines()]
    stream.write("".join(f"# {line}\n" for line in header).encode())
    stream.write(_lines([_cells(text_array([name])) for name in schema.names]))
    _write_batches(stream, batches, lambda array: [_json_cells(array) if vector_size(array.type) else _cells(array)])


def _write_batches(
    stream: BinaryIO, batches: Iterable[pa.RecordBatch], cells: Callable[[pa.Array], list[pa.Array]]
) -> None:
    slices = (
        batch.slice(start, length)
        for batch in batches
        # Text takes some times the room of numbers, and several slices are in hand at once.
        for start, length in row_ranges(batch.num_rows, 16 * batch.nbytes / max(batch.num_rows, 1))
    )
    for lines in ordered_map(lambda rows: _lines([each for array in rows.columns for each in cells(array)]), slices):
        stream.write(lines)


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    rows = joined(*columns, separator=",")
    if all(column.null_count for column in columns):  # A row of nulls must not look like a blank line.
        rows = changed(rows, pc.match_substring_regex(rows, "^,*$"), lambda blank: joined('""', blank))
    return text_bytes(joined(rows, "\n"))


def scalar_fields(schema: pa.Schema) -> list[pa.Field]:
    """With a field `name[i]` for each element of a vector."""
    fields = []
    for field in schema:
        size = vector_size(field.type)
        names = [f"{field.name}[{index}]" for index in range(size)] if size else [field.name]
        fields += [pa.field(name, element_type(field.type), metadata=field.metadata) for name in names]
    return fields


def scalars(array: pa.Array) -> list[pa.Array]:
    size, values = vector_size(array.type), elements(array)
    if not size:
        return [array]
    return [values.take(Column.of(np.arange(index, len(values), size)).to_arrow()) for index in range(size)]


def _cells(array: pa.Array) -> pa.Array:
    if array.type == TEXT:
        if not holds(array, '",\r\n# \t\f'):
            return array
        special = pc.match_substring_regex(array, r'[",\r\n]|^[#\s]|\s$')
        return changed(array, special, lambda text: joined('"', pc.replace_substring(text, '"', '""'), '"'))
    return pc.ascii_capitalize(array.cast(TEXT)) if array.type == pa.bool_() else number_cells(array)


def number_cells(array: pa.Array) -> pa.Array:
    """With the fewest digits that give the value back."""
    text = array.cast(TEXT)
    # Arrow writes 1.0 as 1, which would come back as an integer.
    if pa.types.is_floating(array.type) and pc.equal(pc.floor(array), array).true_count:
        return changed(text, pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), lambda whole: joined(whole, ".0"))
    return text


def _spreadsheet_cells(array: pa.Array) -> pa.Array:
    if array.type == TEXT and holds(array, "=+-@"):
        formula = pc.and_not(pc.match_substring_regex(array, _FORMULA), pc.match_substring_regex(array, _HARMLESS))
        array = changed(array, formula, lambda text: joined("'", text))
    return _cells(array)


def _json_cells(vectors: pa.Array) -> pa.Array:
    items = []
    for array in scalars(vectors):
        text = array.cast(TEXT) if array.type == pa.bool_() else _cells(array)
        if pa.types.is_floating(array.type):
            text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
        items.append(text.fill_null(text_scalar("null")))
    return joined('"[', joined(*items, separator=","), ']"')


def joined(*pieces: pa.Array | str, separator: str = "") -> pa.Array:
    typed = [text_scalar(each) if isinstance(each, str) else each for each in (*pieces, separator)]
    return pc.binary_join_element_wise(*typed, null_handling="replace")


def changed(text: pa.Array, where: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.if_else(where, change(text), text) if where.true_count else text
