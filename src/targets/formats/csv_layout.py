"""Where the header of a plain table is, and what separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from targets.errors import TargetsError
from targets.formats.compression import plain_suffix
from targets.formats.delimited import RULER, WHITESPACE, Dialect
from targets.formats.limits import check_columns
from targets.formats.text_files import TextFile, byte_length, is_comment
from targets.formats.text_types import NULL_WORDS

# In order of preference, since a column's name is likelier to hold a comma than a tab.
_DELIMITERS = "\t;,|"
_SAMPLE_LINES = 200
# Loose enough for decimal commas, sexagesimal angles and dates: none of them is likely to name a column.
_NUMBER = re.compile(r"[+\N{MINUS SIGN}-]?\.?\d[\d.,: -]*([eEdD][+-]?\d+)?")
_UNIT = re.compile(
    r"deg(rees?)?|rad|hours?|hms|dms|arc(min|sec)|[mu]as|[mA]?B?mag|[kMG]?pc|[kcnu]m|[munMk]?Jy|[kMG]?Hz|[kMG]?eV|erg"
    r"|[MG]?yr|days?|sec|min|pix(els?)?|[MLR]_?sun|sol(Mass|Lum|Rad)|AU|dex|Angstrom|AA|micron|ct|counts|sr",
    re.IGNORECASE,
)
_EQUINOX = re.compile(r"(?i)\W*equinox\W*([BJ]?\d{4}(\.\d*)?)\W*")
_TYPE = re.compile(r"(#@)?(string|int|integer|long|float|double|boolean|date|datetime|ustring|ra|dec)")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    units: list[str]
    equinox: str | None
    data_offset: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Row:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def where(self) -> str:
        return f"line {self.first_line}"


def find_layout(file: TextFile) -> Layout:
    comments, sample = file.head(is_comment, _SAMPLE_LINES)
    head = [*comments, *sample]
    content = ["\n" if is_comment(line) else line for line in head]
    named_csv = plain_suffix(file.path) in (".csv", ".tsv")
    dialect = _dialect(head, content, named_csv)
    rows = list(_rows(content, dialect))
    if not rows:
        raise TargetsError("there are only comments and blank lines; a table needs a line of column names")
    rulers = {row.first_line for row in rows if _is_ruler(head[row.first_line - 1], row, dialect)}
    rows = [row for row in rows if row.first_line not in rulers] or rows
    width = _usual_width([row.cells for row in rows])
    check_columns(width)
    start = next((place for place in range(len(rows)) if not _is_title(rows[place:], width)), 0)
    notes = [f"{row.where} ({row.cells[0][:40]!r}) is taken for a title, and skipped" for row in rows[:start]]
    first = rows[start]
    commented = _commented_rows(head[: first.first_line - 1], len(first.cells), dialect)
    header = _header(rows[start:], commented, dialect, notes)
    below = [row for row in (*reversed(commented), *rows[start:]) if row.first_line > header.last_line]
    if not (below or named_csv) and (dialect is WHITESPACE or width == 1):
        words = " ".join(header.cells)[:60]
        raise TargetsError(f"there is only a line of words ({words!r}), and no table; fetch or write the file again")
    types = _types_row(head, header, dialect)
    if types:
        notes.append(f"{types.where} is taken for the columns' types, and skipped")
        below = [row for row in below if row.first_line > types.last_line]
    units = _units_row(header, below, bool(below) and below[0].last_line + 1 in rulers, dialect)
    if units:
        notes.append(f"{units.where} is taken for the columns' units")
    end = max((units or types or header).last_line, first.first_line - 1)
    given = list(map(_unit, units.cells)) if units else [""] * len(header.cells)
    equinox = next((found[1] for line in head[: header.first_line - 1] if (found := _EQUINOX.fullmatch(line))), None)
    return Layout(dialect, header.cells, given, equinox, byte_length(head[: end + (end + 1 in rulers)]), tuple(notes))


def _is_ruler(line: str, row: _Row, dialect: Dialect) -> bool:
    """A line of dashes that cannot be a row of nulls."""
    if dialect.delimiter == "\t" and len(row.cells) > 1 and all(re.fullmatch(r"\d*[NS]", cell) for cell in row.cells):
        return row.first_line > 1  # An RDB table has its types there.
    return bool(RULER.fullmatch(line)) and (dialect.delimiter == "|" or not set(row.cells) <= {"", *NULL_WORDS})


def _dialect(head: list[str], content: list[str], named_csv: bool) -> Dialect:
    """Sniffed on the first line whose delimiter goes on: in data, decimal commas and free text would mislead."""
    marks = {
        number: set(bare) & set(_DELIMITERS)
        for number, line in enumerate(content)
        if (bare := re.sub(r'"[^"]*"', "x", line)).strip()
    }
    words = {number: WHITESPACE.cells(content[number][:100_000]) for number in marks}
    for number, following in pairwise([*marks, max(marks, default=0)]):
        below = [each for later, each in marks.items() if later >= number]
        shared = {mark for mark in marks[number] & marks[following] if 2 * sum(mark in e for e in below) > len(below)}
        if shared:
            dialect = _sniffed(content[number], shared)
            spaced = _heads_words(head, number, words) or _aligned_by_tabs(content[number:], dialect)
            return WHITESPACE if spaced else dialect
    rows = list(words.values())
    if rows and (width := _usual_width(rows)) > 1:
        # In a file named so, these may be the words of a single column.
        numbers = [bool(_NUMBER.fullmatch(word)) for word in rows[-1]]
        if not named_csv or (any(numbers) and min(map(len, rows)) > 1) or (all(numbers) and len(rows[0]) == width):
            return WHITESPACE
    return next((_sniffed(content[number], each) for number, each in marks.items() if each), Dialect(","))


def _sniffed(line: str, candidates: set[str]) -> Dialect:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    return Dialect(sniffer.sniff(re.sub(r"""".*?"|['"]""", "", line), "".join(candidates)).delimiter)


def _heads_words(head: list[str], number: int, words: dict[int, list[str]]) -> bool:
    """Whether the first line with a delimiter is only a row of a whitespace table, whose names are above it."""
    above = next((line for line in reversed(head[:number]) if line.strip()), "")
    rows = [cells for later, cells in words.items() if later >= number]
    return (
        not set(above) & set(_DELIMITERS)
        and {len(row) for row in rows} == {len(WHITESPACE.cells(above.lstrip("# ")))} != {1}
        and any(map(_NUMBER.fullmatch, rows[0]))
        and not any(word[-1:] in tuple(_DELIMITERS) for word in rows[0])
        and "\t" not in head[number]
    )


def _aligned_by_tabs(content: list[str], dialect: Dialect) -> bool:
    """Typed tables take as many tabs as it needs to line their columns up."""
    if dialect.delimiter != "\t":
        return False
    by_tabs, by_blanks = ({len(row.cells) for row in _rows(content, each)} for each in (dialect, WHITESPACE))
    return len(by_tabs) > 1 and len(by_blanks) == 1


def _rows(content: list[str], dialect: Dialect) -> Iterator[_Row]:
    if dialect is WHITESPACE:
        content = [dialect.tidied(line.encode()).decode() for line in content]
    reader, first_line = csv.reader(content, delimiter=dialect.delimiter, skipinitialspace=dialect is not WHITESPACE), 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield _Row(first_line, reader.line_num, cells)
            first_line = reader.line_num + 1
    except csv.Error as error:
        if not any(map(str.strip, content[: first_line - 1])):  # Further down, a very long cell only ends the sample.
            raise TargetsError(f"line {first_line} is not CSV ({error}); look for a quote that is not closed") from None


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda each: (widths[each] * (each > 1), each))


def _is_title(rows: list[_Row], width: int) -> bool:
    """Whether the first is far narrower than the table, is one cell padded by a spreadsheet, or precedes names."""
    cells = rows[0].cells
    if width > 1 and (2 * len(cells) <= width or not any(cells[1:])):
        return True
    fitting = [row for row in rows if len(row.cells) == width]
    if len(cells) == width or len(fitting) < 2:
        return False
    above_numbers = _above_numbers(fitting[0], fitting[1])
    return bool(above_numbers) and not any(_NUMBER.fullmatch(cell) or cell in NULL_WORDS for cell in above_numbers)


def _header(rows: list[_Row], commented: list[_Row], dialect: Dialect, notes: list[str]) -> _Row:
    """The row of names: the first row, or a comment above it if the first row is data."""
    first, *body = rows
    if first.last_line > first.first_line and not body:
        raise TargetsError(f"{first.where} opens a quote that is not closed; close or remove it")
    below = next((row for row in body if _has_numbers(row)), first)
    telling = [cell for cell in _above_numbers(first, below) if cell not in NULL_WORDS]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in telling)
    names = next((row for row in commented if not _are_units(row.cells)), None)
    adjacent = names and names.last_line + 1 == first.first_line
    bracketed = _are_units(first.cells) and all(cell[:1] in "[(" for cell in first.cells)
    under_names = adjacent and (bracketed or (not telling and dialect is WHITESPACE))
    if names and (2 * numbers > len(telling) or under_names):
        if not (adjacent and telling) or sum(not _are_units(row.cells) for row in commented) > 1:
            notes.append(f"the comment on {names.where} is taken for the column names")
        return names
    if telling and numbers == len(telling):  # A few names such as 3.6 do not make a row data.
        raise TargetsError(
            f"{first.where} holds numbers where the column names should be; put a line of {len(first.cells)} names "
            "above the data or, for a table from CDS, its ReadMe beside the file"
        )
    if adjacent and not telling and len(first.cells) > 1:
        notes.append(f"{first.where} is taken for the column names; if they are in the comment above, remove its '#'")
    return first


def _types_row(head: list[str], header: _Row, dialect: Dialect) -> _Row | None:
    """MAST puts one right below the names."""
    number = header.last_line + 1
    cells = dialect.cells(head[number - 1][:100_000]) if number <= len(head) else []
    fits = len(cells) == len(header.cells) and all(map(_TYPE.fullmatch, cells))
    return _Row(number, number, cells) if fits and set(cells) - {"ra", "dec"} and cells != header.cells else None


def _units_row(header: _Row, below: list[_Row], underlined: bool, dialect: Dialect) -> _Row | None:
    """The first row below the header, if it holds units. Other words there are refused."""
    if not below or len(below[0].cells) != len(header.cells) or _has_numbers(below[0]):
        return None
    above_numbers = _above_numbers(*below[:2]) if len(below) > 1 else []
    words = [word for word in above_numbers if word not in NULL_WORDS and re.search("[a-zA-Z]", word)]
    only_dashes = "-" in above_numbers and set(below[0].cells) <= {"", "-"}
    if only_dashes or (_are_units(below[0].cells) and (underlined or words)):
        return below[0]
    if len(words) > (dialect is not WHITESPACE) and below[0].cells != header.cells:
        raise TargetsError(
            f"{below[0].where} looks like units or a second header ({', '.join(below[0].cells)[:60]}); "
            "keep one line of names, and give any units with `units`"
        )
    return None


def _has_numbers(row: _Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _above_numbers(row: _Row, below: _Row) -> list[str]:
    return [cell for cell, under in zip(row.cells, below.cells, strict=False) if cell and _NUMBER.fullmatch(under)]


def _unit(cell: str) -> str:
    return re.sub(r"^[\[(](.*)[\])]$", r"\1", cell).strip("-")


def _are_units(cells: list[str]) -> bool:
    """Some unit that names no column, and nothing but units. A letter alone, such as K, may be either."""
    words = [word for cell in cells for word in re.findall(r"[^\W\d_]+", cell)]
    return any(map(_UNIT.fullmatch, words)) and all(len(word) == 1 or _UNIT.fullmatch(word) for word in words)


def _commented_rows(comments: list[str], width: int, dialect: Dialect) -> list[_Row]:
    """Those that have a cell for each column, the last first. TOPCAT and numpy.savetxt put the names in one."""
    worded = [
        (number, line) for number, line in enumerate(comments, 1) if is_comment(line) and re.search(r"[^\W\d]", line)
    ]
    found = []
    for number, line in reversed(dict.fromkeys(worded[:1] + worded[-2:])):  # Units or a remark may follow the names.
        text = line.lstrip().removeprefix("#")
        splits = (row.cells for each in (dialect, Dialect(","), WHITESPACE) for row in _rows([text], each))
        found += [_Row(number, number, cells) for cells in splits if len(cells) == width][:1]
    return found
