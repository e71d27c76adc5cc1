"""CSV files, read twice: once to find the types that hold every value, and once to convert."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, null_if_empty
from targets.formats.compression import is_gzipped
from targets.formats.csv_layout import Layout, find_layout, is_comment, lines
from targets.formats.parts import Part
from targets.formats.text_types import Evidence, parsed

# Arrow reads some tens of blocks ahead, and no row may be longer than a block.
_BLOCK_BYTES = 2 << 20


def read_csv(path: Path) -> Part:
    layout = find_layout(path)
    evidence = [Evidence() for _ in layout.names]
    rows = hashed = 0
    for columns in _cells(path, layout):
        rows += len(columns[0])
        hashed += pc.starts_with(columns[0], "#").true_count
        for each, column in zip(evidence, columns, strict=True):
            each.add(column)
            if each.word:
                _check_quotes(path, layout, column)
    decimal_comma = _has_decimal_commas(path, layout, evidence)
    notes = [*layout.notes, *["commas in numbers are read as decimal marks"] * decimal_comma]
    if hashed:
        notes.append(f"rows that start with '#' and have every cell are read as data, not as comments ({hashed} here)")
    fields = {}
    for index, (name, each) in enumerate(zip(layout.names, evidence, strict=True)):
        kind, note = each.verdict(decimal_comma)
        if name or each.cells:  # A delimiter at the end of each line makes no column.
            fields[index] = pa.field(name, kind)
        if note:
            notes.append(f"column {name!r} {note}")
    schema = pa.schema(fields.values())

    def batches() -> Iterator[pa.RecordBatch]:
        for columns in _cells(path, layout):
            arrays = [parsed(columns[index], field.type, decimal_comma) for index, field in fields.items()]
            yield pa.record_batch(arrays, schema=schema)

    return Part(str(path), schema, rows, batches, tuple(notes))


def _cells(path: Path, layout: Layout) -> Iterator[list[pa.Array]]:
    """Columns of trimmed text, block by block, null where empty."""
    names = [str(index) for index in range(len(layout.names))]
    misfits: list[csv.InvalidRow] = []

    def on_misfit(row: csv.InvalidRow) -> str:
        if is_comment(row.text) or not row.text.replace(layout.delimiter, "").strip():
            return "skip"
        misfits.append(row)
        return "error"

    reading = csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False)
    parsing = csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=on_misfit)
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(names, TEXT),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    with pa.input_stream(str(path), compression="gzip" if is_gzipped(path) else None) as stream:
        stream.read(layout.data_offset)
        try:
            for batch in csv.open_csv(stream, reading, parsing, converting):
                yield _without_blank_rows(batch, [_trimmed(column) for column in batch.columns])
        except pa.ArrowInvalid as error:
            if "Empty CSV file" not in str(error):
                raise _fault(path, misfits, error) from None


def _trimmed(column: pa.Array) -> pa.Array:
    if pc.starts_with(column, ' "').true_count:  # Arrow sees quotes only right after the delimiter.
        column = pc.replace_substring_regex(column, r'^ "(.*)" *$', r"\1")
    return null_if_empty(pc.utf8_trim_whitespace(column))


def _without_blank_rows(raw: pa.RecordBatch, columns: list[pa.Array]) -> list[pa.Array]:
    if not all(column.null_count for column in columns):
        return columns
    # A row that starts with "" is meant: that is how a row of nulls is written.
    meant = pc.equal(raw.column(0), "").fill_null(False)
    keep = reduce(pc.or_, (column.is_valid() for column in columns), meant)
    return [column.filter(keep) for column in columns]


def _fault(path: Path, misfits: list[csv.InvalidRow], error: Exception) -> TargetsError:
    if misfits:
        row = misfits[0]
        return TargetsError(
            f"{_line_with(path, row.text, whole=True)} has {row.actual_columns} cells where the header has "
            f"{row.expected_columns} ({row.text[:60]!r}); mend that line, start any title above the header with '#', "
            "or fetch the file again if it was cut short"
        )
    for _ in lines(path):  # Raises at the line that is not UTF-8, if that is the fault.
        pass
    return TargetsError(f"this is not valid CSV ({error}); look for a quote that is not closed, or a row over 2 MB")


def _line_with(path: Path, text: str, whole: bool = False) -> str:
    """Arrow counts rows, not lines, so a faulty line is found again by its text."""
    start = (text.splitlines() or [""])[0]
    for number, line in enumerate(lines(path), 1):
        if line.rstrip("\r\n") == start if whole else start in line:
            return f"line {number}"
    return "a line"


def _check_quotes(path: Path, layout: Layout, column: pa.Array) -> None:
    """Refuse a cell that holds what looks like further rows: its quote was not closed, and would hide them."""
    broken = column.filter(pc.match_substring(column, "\n"))
    for cell in broken.to_pylist():
        first, *others = filter(None, cell.splitlines())
        if len(layout.names) > 1 and all(line.count(layout.delimiter) >= len(layout.names) - 1 for line in others):
            where = _line_with(path, '"' + first)
            raise TargetsError(f"{where} opens a quote that runs on over the rows below; close or remove it")


def _has_decimal_commas(path: Path, layout: Layout, evidence: list[Evidence]) -> bool:
    """Only a file without decimal points can have them: elsewhere "1,2" is likelier a list of references."""
    numeric = [each for each in evidence if not each.word]
    example = next((each.comma for each in numeric if each.comma), None)
    if example is None or layout.delimiter == "," or any(each.point_is_decimal for each in numeric):
        return False
    if any(each.has_floats for each in numeric) or not any(each.comma_is_decimal for each in numeric):
        raise TargetsError(
            f"commas and points may mark decimals or thousands here ({example!r} on {_line_with(path, example)}); "
            "save the file with decimal points and no thousands separators"
        )
    return True
