"""The rows of a VOTable in the TABLEDATA encoding."""

from collections.abc import Iterator
from io import BufferedIOBase
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns.literals import text_array
from targets.errors import TargetsError
from targets.formats import limits, parts
from targets.formats.arrays import TEXT, is_null, list_lengths, null_if_empty, null_where, padded_elements
from targets.formats.votable_document import Document, Span
from targets.formats.votable_fields import VoColumn

_BATCH_CELLS = 1 << 18
_NULLS = text_array(["null", "nan", "none", "?", "-", "--", "---", "n/a"])


def tabledata_rows(
    stream: BufferedIOBase, document: Document, span: Span, columns: list[VoColumn]
) -> Iterator[list[pa.Array]]:
    texts: list[str | None] = []
    width, done, size = len(columns), 0, 0

    def arrays() -> list[pa.Array]:
        return [_column(each, pa.array(texts[place::width], TEXT), done) for place, each in enumerate(columns)]

    for rows, length in _rows(stream, document, span, columns):
        for row in rows:
            if len(row) != width:
                raise TargetsError(
                    f"row {done + len(texts) // width + 1} has {len(row)} cells where there are {width} FIELDs; "
                    "mend that row, or fetch the file again"
                )
            texts += [cell.text for cell in row]
        size += length
        if len(texts) >= _BATCH_CELLS or (texts and size >= parts.BATCH_BYTES):
            yield arrays()
            texts, done, size = [], done + len(texts) // width, 0
    if texts:
        yield arrays()


def _rows(
    stream: BufferedIOBase, document: Document, span: Span, columns: list[VoColumn]
) -> Iterator[tuple[list[Element], int]]:
    """The rows that each piece of the file completes, with its length."""
    builder = TreeBuilder()
    holder = builder.start("holder", {})
    parser = XMLParser(target=builder)
    parser.feed(document.opening())
    last, open_bytes = None, 0
    for chunk in span.chunks(stream):
        parser.feed(chunk)
        for root in holder:
            # A cell far past the limit is refused before it is all in memory. An escape takes several bytes.
            if len(root) and 0 < len(row := root[-1]) <= len(columns):
                last, open_bytes = row[-1], open_bytes + len(chunk) if row[-1] is last else 0
                if open_bytes > 8 * limits.MOST_CELL_BYTES:
                    limits.check_cell(columns[len(row) - 1].name, open_bytes)
            yield root[:-1], len(chunk)
            del root[:-1]
    parser.feed(b"</rows>")
    parser.close()
    yield list(holder[0]), 0


def _column(column: VoColumn, text: pa.Array, first_row: int) -> pa.Array:
    if column.element == TEXT and not column.is_text:
        return _text_lists(column, text)
    text = null_if_empty(pc.ascii_trim_whitespace(text))
    if column.is_scalar:
        return column.cells(text if column.is_text else _parsed(column, text), np.zeros(0, np.int64))
    if column.datatype == "bit":  # Bits need no spaces between them.
        text = pc.ascii_trim_whitespace(pc.replace_substring_regex(text, "[01]", r"\0 "))
    if pc.match_substring(text, ",").true_count:
        text = pc.replace_substring(text, ",", " ")
    if not column.is_variable and column.count > 1:
        text = _without_nulls(text)
    words = pc.ascii_split_whitespace(text)
    counts = list_lengths(words)
    column.check_counts(counts, first_row)
    values = words.flatten() if column.is_variable else padded_elements(words, column.count)
    return column.cells(_parsed(column, values), counts, is_null(text))


def _text_lists(column: VoColumn, text: pa.Array) -> pa.Array:
    """Several texts of one width, end to end in each cell."""
    width, cells = column.dimensions[0], [cell or "" for cell in text.to_pylist()]
    steps = [-(-len(cell) // column.count) if column.is_variable else 1 for cell in cells]
    counts = np.array(steps, np.int64) * column.count
    pieces = [
        cell[at : at + width].strip() or None
        for cell, n in zip(cells, counts, strict=True)
        for at in range(0, n, width)
    ]
    return column.cells(pa.array(pieces, TEXT), counts, is_null(text))


def _without_nulls(text: pa.Array) -> pa.Array:
    return null_where(text, pc.is_in(pc.ascii_lower(text), _NULLS))


def _parsed(column: VoColumn, text: pa.Array) -> pa.Array:
    try:
        return text.cast(column.element)
    except pa.ArrowInvalid:
        text = pc.ascii_ltrim(_without_nulls(text), "+")
    if column.null is not None:
        text = null_where(text, pc.equal(text, column.null))
    if column.element == pa.bool_():
        text = pc.replace_substring_regex(pc.replace_substring_regex(text, "^[Tt]$", "1"), "^[Ff]$", "0")
    elif pa.types.is_integer(column.element):
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0*$", r"\1")
    try:
        return text.cast(column.element)
    except pa.ArrowInvalid as error:
        value = str(error).partition(": ")[2].rpartition(" as a scalar")[0] or str(error)
        raise TargetsError(
            f"column {column.name!r} holds {value[:80]}, which is no {column.datatype}; "
            'mend that cell, or declare the column as datatype="char"'
        ) from None
