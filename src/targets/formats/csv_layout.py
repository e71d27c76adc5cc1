"""Where a CSV file's header is, and what separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import islice
from pathlib import Path

from targets.errors import TargetsError
from targets.formats.compression import open_bytes, plain_suffix
from targets.formats.text_types import NULL_WORDS

# In order of preference, since a column's name is likelier to hold a comma than a tab.
_DELIMITERS = "\t;,|"
_SAMPLE_LINES = 200
# Loose enough for decimal commas, sexagesimal angles and dates: none of them is likely to name a column.
_NUMBER = re.compile(r"[+-]?\.?\d[\d.,: -]*([eE][+-]?\d+)?")
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    data_offset: int  # in bytes, after unpacking
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Row:
    first_line: int
    last_line: int
    cells: list[str]


def lines(path: Path) -> Iterator[str]:
    """The file's lines with their ends, checked to be UTF-8."""
    with TextIOWrapper(open_bytes(path), "utf-8", "surrogateescape", newline="") as stream:  # type: ignore[type-var]
        for number, line in enumerate(stream, 1):
            if _UNDECODED.search(line):
                raise TargetsError(f"line {number} is not UTF-8 text; save the file as CSV in UTF-8")
            yield line


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def find_layout(path: Path) -> Layout:
    raw = _head(path)
    head = [line.removeprefix("\ufeff") for line in raw]
    content = ["\n" if is_comment(line) else line for line in head]
    delimiter = _delimiter(content)
    rows = list(_rows(content, delimiter))
    if not rows:
        raise TargetsError("there are only comments and blank lines; a table needs a line of column names")
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda each: (widths[each] * (each > 1), each))
    start = next((place for place, row in enumerate(rows) if not _is_title(row.cells, width)), 0)
    header, body = rows[start], rows[start + 1 :]
    notes = [f"line {row.first_line} ({row.cells[0][:40]!r}) is taken for a title, and skipped" for row in rows[:start]]
    if width == 1:
        _check_single_column(path, rows)
    header = _checked_header(header, body, _commented_header(head, header, delimiter), notes)
    offset = sum(len(line.encode()) for line in raw[: header.last_line])
    return Layout(delimiter, header.cells, offset, tuple(notes))


def _head(path: Path) -> list[str]:
    """All the leading comments, however many, and a sample of what follows."""
    source, head = lines(path), []
    for line in source:
        head.append(line)
        if line.strip() and not is_comment(line.removeprefix("\ufeff")):
            break
    return [*head, *islice(source, _SAMPLE_LINES)]


def _delimiter(content: list[str]) -> str:
    """Sniffed on the first line that has any: in data, decimal commas and free text would mislead."""
    unquoted = (re.sub(r'"[^"]*"|\'', "", line) for line in content)
    sample = next((line for line in unquoted if set(line) & set(_DELIMITERS) and line.strip()), ",")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    return sniffer.sniff(sample.replace('"', ""), _DELIMITERS).delimiter


def _rows(content: list[str], delimiter: str) -> Iterator[_Row]:
    reader, first_line = csv.reader(content, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield _Row(first_line, reader.line_num, cells)
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise TargetsError(f"line {first_line} is not CSV ({error}); look for a quote that is not closed") from None


def _is_title(cells: list[str], width: int) -> bool:
    """Far narrower than the table, or one cell that a spreadsheet has padded to the table's width."""
    return width > 1 and (2 * len(cells) <= width or not any(cells[1:]))


def _checked_header(first: _Row, body: list[_Row], commented: _Row | None, notes: list[str]) -> _Row:
    """The row of names: the first row, or the comment above it if the first row is data."""
    where = f"line {first.first_line}"
    if first.last_line > first.first_line and not body:
        raise TargetsError(f"{where} opens a quote that is not closed; close or remove it")
    above_numbers = _above_numbers(first, body[0] if body else first)
    # A few names such as 3.6 do not make a row data.
    if above_numbers and all(map(_NUMBER.fullmatch, above_numbers)):
        if commented:
            return commented
        raise TargetsError(
            f"{where} holds numbers where the column names should be; "
            f"put a line of {len(first.cells)} names above the data"
        )
    if commented and not above_numbers and len(first.cells) > 1:
        notes.append(f"{where} is taken for the column names; if they are in the comment above, remove its '#'")
    if len(body) > 1 and _is_second_header(*body[:2]):
        raise TargetsError(
            f"line {body[0].first_line} looks like units or a second header ({', '.join(body[0].cells)[:60]}); "
            "remove it, and give any units with `units`"
        )
    return first


def _above_numbers(row: _Row, below: _Row) -> list[str]:
    return [cell for cell, under in zip(row.cells, below.cells, strict=False) if cell and _NUMBER.fullmatch(under)]


def _is_second_header(row: _Row, below: _Row) -> bool:
    """Whether the row has no number, and several words above numbers."""
    words = [word for word in _above_numbers(row, below) if word not in NULL_WORDS and re.search("[a-zA-Z]", word)]
    return len(words) > 1 and not any(map(_NUMBER.fullmatch, row.cells))


def _commented_header(head: list[str], first: _Row, delimiter: str) -> _Row | None:
    """A comment just above `first` with as many cells, which is how numpy.savetxt writes the names."""
    number = first.first_line - 1
    if number and is_comment(head[number - 1]):
        for row in _rows([head[number - 1].lstrip().removeprefix("#")], delimiter):
            if len(row.cells) == len(first.cells):
                return _Row(number, number, row.cells)
    return None


def _check_single_column(path: Path, rows: list[_Row]) -> None:
    words = [row.cells[0].split() for row in rows]
    spaced = all(len(each) > 1 for each in words) and any(_NUMBER.fullmatch(word) for word in words[-1])
    if spaced or plain_suffix(path) not in (".csv", ".tsv"):
        raise TargetsError(
            "no comma, semicolon, tab or bar separates the columns; read the file with astropy (Table.read) "
            "and pass the table"
        )
