"""ECSV, read in one pass, since its header declares every type."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, described, holds, list_lengths, null_if_empty, null_where, offsets_of, scalar
from targets.formats.astropy_header import HEADER_KEY
from targets.formats.delimited import LINE_COMMENT, Dialect
from targets.formats.ecsv_header import DELIMITERS, EcsvColumn, EcsvHeader, parse_header
from targets.formats.parts import Part
from targets.formats.text_files import Block, TextFile, byte_length, is_comment
from targets.formats.text_tables import not_as_declared, parsing_threads
from targets.formats.text_types import as_numbers, parsed
from targets.threads import ordered_map

_SAMPLE_ROWS = 200


def ecsv_start(lines: list[str]) -> int | None:
    """How many lines, such as a title, stand above the signature."""
    return next((number for number, line in enumerate(lines[:10]) if re.match(r"\s*#\s*%ECSV", line)), None)


def read_ecsv(file: TextFile, start: int) -> Part:
    above = list(islice(file.lines(), start))
    comments, rows = file.head(lambda line: is_comment(line) or line in above, _SAMPLE_ROWS)
    file.encoding = file.encoding or "utf_8"  # Notes are given before the rows are read, so no guess may follow.
    if not rows:
        raise TargetsError("the line of column names is missing, so the file is truncated; fetch or write it again")
    header = parse_header([""] * start + comments[start:])
    dialect, columns = _arrangement(header, rows[0], len(comments) + 1)
    if _writes_null(rows[1:], dialect, columns):
        dialect = replace(dialect, nulls=("", "null"))
    fields = (described(column.name, column.type, **column.declarations) for column in columns)
    schema, offset = pa.schema(fields, {HEADER_KEY: header.text}), byte_length([*comments, rows[0]])

    def batch(block: Block) -> pa.RecordBatch:
        cells = dialect.split(block, len(columns))
        return pa.record_batch([_checked(block, *each) for each in zip(columns, cells, strict=True)], schema=schema)

    def batches() -> Iterator[pa.RecordBatch]:
        blocks = file.blocks(offset, row_end=dialect.row_end, columns=len(columns))
        return ordered_map(batch, blocks, threads=parsing_threads())

    return Part(str(file.path), schema, None, batches, file.notes)


def _arrangement(header: EcsvHeader, line: str, number: int) -> tuple[Dialect, list[EcsvColumn]]:
    """By the line of names, since a spreadsheet may have changed the delimiter or the order and left the header."""
    by_name = {column.name.strip(): column for column in header.columns}
    for delimiter in (header.delimiter, *DELIMITERS):
        # astropy writes text that starts with "#" as it is.
        dialect = Dialect(delimiter, comment=LINE_COMMENT + rb"(?![^\s#])", exact=True)
        names = [name.strip() for name in dialect.cells(line)]
        if len(names) == len(header.columns) and sorted(names) == sorted(by_name):
            return dialect, [by_name[name] for name in names]
    raise TargetsError(
        f"line {number} does not hold the header's {len(header.columns)} column names; "
        "make them agree, or fetch the file again if it is truncated"
    )


def _writes_null(rows: list[str], dialect: Dialect, columns: list[EcsvColumn]) -> bool:
    """Gaia's bulk files have the word for every missing cell. Elsewhere it may be a text."""
    for row in islice((row for row in rows if "null" in row), 20):
        cells = dialect.cells(re.sub(r'"[^"]*"', '""', row))
        if any(cell == "null" and column.type != TEXT for cell, column in zip(cells, columns, strict=False)):
            return True
    return False


def _checked(block: Block, column: EcsvColumn, cells: pa.Array) -> pa.Array:
    try:
        return _values(cells, column.type)
    except pa.ArrowInvalid:
        row = 0
    while len(cells) > 1:  # Halving finds the first cell at fault.
        half = cells[: len(cells) // 2]
        try:
            _values(half, column.type)
            cells, row = cells[len(half) :], row + len(half)
        except pa.ArrowInvalid:
            cells = half
    raise not_as_declared(block, row, column.name, cells[0].as_py(), column.declared)


def _values(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == TEXT:
        return cells
    if pa.types.is_nested(kind):
        return _arrays(null_where(cells, pc.equal(cells, scalar("null"))), kind)
    return as_numbers(cells).cast(kind) if kind == pa.bool_() else parsed(cells, kind)


def _arrays(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Each cell is JSON, but with NaN and Infinity, which Arrow's JSON reader refuses."""
    for mark in ' "':  # Gaia's archive writes booleans in quotes.
        cells = pc.replace_substring(cells, mark, "") if holds(cells, mark) else cells
    if pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]")).false_count:
        raise pa.ArrowInvalid
    inside, depth = pc.binary_slice(cells.view(pa.large_binary()), 1, -1).view(TEXT), _depth(kind.value_type)
    if depth:  # Only the commas between the outermost arrays separate this list's elements.
        inside = pc.replace_substring(inside, "]" * depth + "," + "[" * depth, "]" * depth + ";" + "[" * depth)
    pieces = pc.split_pattern(null_if_empty(inside), ";" if depth else ",")
    offsets = offsets_of(list_lengths(pieces))
    values = _values(pieces.flatten(), kind.value_type)
    return pa.LargeListArray.from_arrays(offsets, values, mask=cells.is_null()).cast(kind)


def _depth(kind: pa.DataType) -> int:
    return 1 + _depth(kind.value_type) if pa.types.is_nested(kind) else 0
