"""CSV and ECSV."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import TEXT, elements, text_bytes, vector_size
from targets.formats.astropy_header import astropy_header
from targets.formats.parts import row_ranges

_FORMULA = r"^\s*[=+\-@]"
# A sign alone or before a number or an angle: there is nothing in these for a spreadsheet to call.
_HARMLESS = r"""^\s*([+-]+|[+-][\d.][\d.:\s°'"dhms]*([eE][+-]?\d+)?)$"""


def write_csv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write UTF-8 CSV, with a column `name[i]` for each element of a vector."""
    names = []
    for field in schema:
        size = vector_size(field.type)
        names += [f"{field.name}[{index}]" for index in range(size)] if size else [field.name]
    _write_rows(stream, [_spreadsheet_cells(pa.array([name], TEXT)) for name in names])
    _write_batches(stream, batches, lambda array: [_spreadsheet_cells(each) for each in _scalars(array)])


def write_ecsv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    header = ["%ECSV 1.0", "---", *astropy_header(schema, delimiter=",").splitlines()]
    stream.write("".join(f"# {line}\n" for line in header).encode())
    _write_rows(stream, [_cells(pa.array([name], TEXT)) for name in schema.names])
    _write_batches(stream, batches, lambda array: [_json_cells(array) if vector_size(array.type) else _cells(array)])


def _write_batches(
    stream: BinaryIO, batches: Iterable[pa.RecordBatch], cells: Callable[[pa.Array], list[pa.Array]]
) -> None:
    for batch in batches:
        # Text takes some times the room of numbers.
        for start, length in row_ranges(batch.num_rows, 4 * batch.nbytes / max(batch.num_rows, 1)):
            _write_rows(stream, [each for array in batch.slice(start, length).columns for each in cells(array)])


def _write_rows(stream: BinaryIO, columns: list[pa.Array]) -> None:
    rows = _joined(*columns, separator=",")
    if all(column.null_count for column in columns):  # A row of nulls must not look like a blank line.
        rows = _changed(rows, pc.match_substring_regex(rows, "^,*$"), lambda blank: _joined('""', blank))
    stream.write(text_bytes(_joined(rows, "\n")))


def _scalars(array: pa.Array) -> list[pa.Array]:
    size, values = vector_size(array.type), elements(array)
    return [values.take(np.arange(index, len(values), size)) for index in range(size)] if size else [array]


def _cells(array: pa.Array) -> pa.Array:
    if array.type == TEXT:
        special = pc.match_substring_regex(array, r'[",\r\n]|^[#\s]|\s$')
        return _changed(array, special, lambda text: _joined('"', pc.replace_substring(text, '"', '""'), '"'))
    text = array.cast(TEXT)
    if array.type == pa.bool_():
        return pc.ascii_capitalize(text)
    if pa.types.is_floating(array.type):  # Arrow writes 1.0 as 1, which would come back as an integer.
        return _changed(text, pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), lambda whole: _joined(whole, ".0"))
    return text


def _spreadsheet_cells(array: pa.Array) -> pa.Array:
    if array.type == TEXT:
        formula = pc.and_not(pc.match_substring_regex(array, _FORMULA), pc.match_substring_regex(array, _HARMLESS))
        array = _changed(array, formula, lambda text: _joined("'", text))
    return _cells(array)


def _json_cells(vectors: pa.Array) -> pa.Array:
    items = []
    for array in _scalars(vectors):
        text = array.cast(TEXT) if array.type == pa.bool_() else _cells(array)
        if pa.types.is_floating(array.type):
            text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
        items.append(text.fill_null("null"))
    return _joined('"[', _joined(*items, separator=","), ']"')


def _joined(*pieces: pa.Array | str, separator: str = "") -> pa.Array:
    typed = [pa.scalar(each, TEXT) if isinstance(each, str) else each for each in (*pieces, separator)]
    return pc.binary_join_element_wise(*typed, null_handling="replace")


def _changed(text: pa.Array, where: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.if_else(where, change(text), text) if where.true_count else text
