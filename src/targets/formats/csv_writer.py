"""CSV, in which no text is a formula to a spreadsheet."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from targets.columns.literals import text_array
from targets.formats.arrays import TEXT, holds, text_bytes
from targets.formats.parts import row_ranges
from targets.formats.spelling import changed, joined, number_cells, scalar_fields, scalars
from targets.threads import ordered_map

_FORMULA = r"^\s*[=+\-@]"
# A sign alone or before a number or an angle: there is nothing in these for a spreadsheet to call.
_HARMLESS = r"""^\s*([+-]+|[+-][\d.][\d.:\s°'"dhms]*([eE][+-]?\d+)?)$"""


def write_csv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write UTF-8 CSV, with a column `name[i]` for each element of a vector."""
    stream.write(lines_of([_spreadsheet_cells(text_array([field.name])) for field in scalar_fields(schema)]))
    write_rows(stream, batches, lambda array: [_spreadsheet_cells(each) for each in scalars(array)])


def write_rows(
    stream: BinaryIO, batches: Iterable[pa.RecordBatch], cells: Callable[[pa.Array], list[pa.Array]]
) -> None:
    slices = (
        batch.slice(start, length)
        for batch in batches
        # Text takes some times the room of numbers, and several slices are in hand at once.
        for start, length in row_ranges(batch.num_rows, 16 * batch.nbytes / max(batch.num_rows, 1))
    )
    for lines in ordered_map(lambda rows: lines_of([each for array in rows.columns for each in cells(array)]), slices):
        stream.write(lines)


def lines_of(columns: list[pa.Array]) -> pa.Buffer:
    rows = joined(*columns[:-1], joined(columns[-1], "\n"), separator=",")
    if all(column.null_count for column in columns):  # A row of nulls must not look like a blank line.
        rows = changed(rows, pc.match_substring_regex(rows, "^,*\n$"), lambda blank: joined('""', blank))
    return text_bytes(rows)


def csv_cells(array: pa.Array) -> pa.Array:
    if array.type == TEXT:
        if not holds(array, '",\r\n# \t\f'):
            return array
        special = pc.match_substring_regex(array, r'[",\r\n]|^[#\s]|\s$')
        return changed(array, special, lambda text: joined('"', pc.replace_substring(text, '"', '""'), '"'))
    return pc.ascii_capitalize(array.cast(TEXT)) if array.type == pa.bool_() else number_cells(array)


def _spreadsheet_cells(array: pa.Array) -> pa.Array:
    if array.type == TEXT and holds(array, "=+-@"):
        formula = pc.and_not(pc.match_substring_regex(array, _FORMULA), pc.match_substring_regex(array, _HARMLESS))
        array = changed(array, formula, lambda text: joined("'", text))
    return csv_cells(array)
