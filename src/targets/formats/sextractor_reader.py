"""SExtractor's ASCII_HEAD catalogs, whose header numbers the columns."""

import re
from dataclasses import replace
from itertools import pairwise

from targets.errors import TargetsError
from targets.formats.arrays import described
from targets.formats.delimited import WHITESPACE
from targets.formats.limits import check_columns
from targets.formats.parts import Part
from targets.formats.text_files import TextFile, byte_length, is_comment
from targets.formats.text_tables import UNDECLARED, TextTable, with_vectors

_COLUMN = re.compile(r"\s*#\s*(\d+)\s+([^\W\d]\S*)\s*(.*?)\s*(?:\[([^\[\]]*)\])?\s*$")
_DIALECT = replace(WHITESPACE, aligned=True)


def is_sextractor(comments: list[str], rows: list[str]) -> bool:
    """Numbered comments may also stand above a table that has a line of names."""
    numbers = [int(entry[1]) for entry in _entries(comments)]
    if numbers[:1] != [1] or any(later <= number for number, later in pairwise(numbers)):
        return False
    if not rows:
        return True
    cells = _DIALECT.cells(rows[0])
    has_numbers = any(re.fullmatch(r"[+-]?[\d.]+([eE][+-]?\d+)?", cell) for cell in cells)
    named_in_comment = len(numbers) == 1 and not _entries(comments)[0][2].isupper()
    return has_numbers and not named_in_comment and not any(cell.endswith((",", ";", "|")) for cell in cells)


def read_sextractor(file: TextFile) -> Part:
    comments, rows = file.head(is_comment, 1)
    entries = _entries(comments)
    starts = [int(entry[1]) for entry in entries]
    # Only a row shows whether the last column is a vector.
    width = len(_DIALECT.cells(rows[0])) if rows else starts[-1]
    if width < starts[-1]:
        raise TargetsError(
            f"line {len(comments) + 1} has {width} cells where the header has {starts[-1]}; "
            "mend that line, or fetch the file again if it is truncated"
        )
    check_columns(width)
    sizes = [later - start for start, later in pairwise([*starts, width + 1])]
    fields = []
    for (_, name, words, unit), size in zip((entry.groups() for entry in entries), sizes, strict=True):
        fields += [described(name, UNDECLARED, unit=unit, description=words)] * size
    offset = byte_length(comments)
    table = TextTable(
        file, fields, lambda: file.blocks(offset, columns=width), lambda block: _DIALECT.split(block, width)
    )
    return with_vectors(table.part(), sizes)


def _entries(comments: list[str]) -> list[re.Match[str]]:
    return [entry for entry in map(_COLUMN.match, comments) if entry]
