"""Tables from CDS, described by a ReadMe beside them, and the journals' machine-readable tables (MRT)."""

import glob
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from targets.errors import TargetsError
from targets.formats.arrays import TEXT
from targets.formats.cds_description import HEADING, RULE, Column, Description, descriptions, record_counts
from targets.formats.choosing import Listed, choose, only_table
from targets.formats.compression import PACKED, is_compressed, plain_suffix
from targets.formats.fixed_width import FixedWidth
from targets.formats.limits import check_columns
from targets.formats.parts import Part, blaming
from targets.formats.text_files import TextFile, byte_length
from targets.formats.text_tables import TextTable, noted, with_vectors

_README_NAMES = ("ReadMe", "ReadMe.txt", "README", "readme", "Readme", "README.txt")
_MOST_HEADER_LINES = 20_000
_PIECE = r"\.\d{1,4}$"  # Large tables come as table.dat.00, table.dat.01, ...


def read_described(file: TextFile, table: str | int | None) -> list[Part]:
    """A file that holds a description: of the rows below it, or of other files."""
    lines = list(islice(file.lines(), _MOST_HEADER_LINES))
    found = descriptions(lines)
    start = None if file.path.name in _README_NAMES else _data_start(lines, *found[-1].columns())
    if start is None:
        return _read_from_readme(file, lines, found, table)
    only_table(table)
    if len(found) > 1:
        raise TargetsError("there are several descriptions above one table; keep only that of its rows")
    return [_read(file, found[0].columns()[0], byte_length(lines[:start]))]


def read_beside_readme(file: TextFile, table: str | int | None) -> list[Part] | None:
    """None unless a ReadMe in the file's folder describes it."""
    readme = next(filter(Path.is_file, map(file.path.with_name, _README_NAMES)), None)
    if readme is None or b"-byte description" not in readme.read_bytes().lower():
        return None
    name = re.sub(PACKED, "", file.path.name)
    whole_name = re.sub(_PIECE, "", name)
    with blaming(readme.name):
        lines = list(TextFile(readme).lines())
    found = descriptions(lines)
    description = _description_of(name, found) or _description_of(whole_name, found)
    if description is None or (plain_suffix(file.path) in (".csv", ".tsv") and name not in description.patterns):
        return None
    only_table(table)
    with blaming(readme.name):
        columns, _ = description.columns()
    counts = record_counts(lines)
    return _counted([_read(file, columns, 0)], [file.path], counts.get(name) or counts.get(name.lower()))


def _description_of(name: str, found: list[Description]) -> Description | None:
    exact = (each for each in found if name in each.patterns)
    return next(exact, None) or next((each for each in found if each.describes(name)), None)


def _data_start(lines: list[str], columns: list[Column], description_end: int) -> int | None:
    """Notes, which may hold rules of their own, lie between a description and the rule above the rows."""
    filled = [number for number in range(description_end - 1, len(lines)) if lines[number].strip()]
    rules = [number for number in filled if RULE.fullmatch(lines[number])]
    if lines[filled[-1]].startswith("(End)"):
        return None
    # Rules may also part groups of rows.
    start = next((rule for rule in rules[:-1] if _has_its_numbers(lines[rule + 1], columns)), rules[-1])
    if start == filled[-1] and len(rules) > 1 and not _starts_notes(lines, rules[-2]):
        start = rules[-2]  # The last rule closes the rows.
    if _starts_notes(lines, start):
        if any(line.startswith("File Summary") for line in lines):
            return None
        raise TargetsError("the notes above the rows have no end, so the file is truncated; fetch it again")
    return start + 1


def _has_its_numbers(line: str, columns: list[Column]) -> bool:
    cells = [line[each.span.start : each.span.stop] for each in columns if each.span.field.type != TEXT]
    return bool(re.fullmatch(r"(?=.*\d)[-+\d.eEdD*\s]+", "".join(cells)))


def _starts_notes(lines: list[str], rule: int) -> bool:
    following = next((line for line in lines[rule + 1 :] if line.strip()), "")
    return bool(re.match(r"\s*(Notes?\b|References?\b|Acknowledg|History\b|See also)[^:]*:", following))


def _read_from_readme(
    readme: TextFile, lines: list[str], found: list[Description], table: str | int | None
) -> list[Part]:
    counts, folder = record_counts(lines), readme.path.parent
    named = [*counts, *(pattern for each in found for pattern in each.patterns if glob.escape(pattern) == pattern)]
    present = [re.sub(_PIECE, "", re.sub(PACKED, "", path.name)) for path in sorted(folder.iterdir())]
    names = [name for name in dict.fromkeys(named + present) if _description_of(name, found)]
    listed = [Listed(place, name, counts.get(name), (Path(name).stem,)) for place, name in enumerate(names, 1)]
    if not listed:
        raise TargetsError("this ReadMe describes no file in its folder; download the tables to that folder")
    name = names[choose(listed, table)]
    description, paths = _description_of(name, found), _files(folder / name)
    assert description
    if not paths:
        raise TargetsError(f"this ReadMe describes {name}, which is not beside it; download it to the same folder")
    parts, (columns, _) = [], description.columns()
    for path in paths:
        with blaming(path.name):
            parts.append(_read(TextFile(path), columns, 0))
    return _counted(parts, paths, counts.get(name))


def _files(wanted: Path) -> list[Path]:
    """The file itself, packed or not, or else its pieces."""
    by_name = {
        re.sub(PACKED, "", path.name): path
        for path in sorted(wanted.parent.glob(glob.escape(wanted.name) + "*"), reverse=True)
    }
    if wanted.name in by_name:
        return [by_name[wanted.name]]
    pieces = {
        int(name.rpartition(".")[2]): path for name, path in by_name.items() if re.sub(_PIECE, "", name) == wanted.name
    }
    if missing := set(range(1, max(pieces, default=0))) - set(pieces):
        raise TargetsError(f"piece {min(missing)} of {wanted.name} is missing; download it to the same folder")
    return [pieces[number] for number in sorted(pieces)]


def _counted(parts: list[Part], paths: list[Path], declared: int | None) -> list[Part]:
    rows = sum(part.rows or 0 for part in parts)
    if declared in (None, rows):
        return parts
    difference = f"there are {rows:,} rows where the ReadMe lists {declared:,}"
    # Unpacking has shown that a compressed file is as long as when it was made.
    if declared and rows < declared and not (len(paths) == 1 and is_compressed(paths[0])):
        raise TargetsError(
            f"{difference}, so the table seems truncated; fetch it again or, if rows were left out on purpose, "
            "correct the count in the ReadMe's File Summary"
        )
    return [noted(parts[0], difference), *parts[1:]]


def _read(file: TextFile, columns: list[Column], offset: int) -> Part:
    check_columns(sum(column.repeat for column in columns))
    spans = []
    for column in columns:
        start, step = column.span.start, (column.span.stop - column.span.start) // column.repeat
        spans += [replace(column.span, start=at, stop=at + step) for at in range(start, column.span.stop, step)]
    # A digit just outside a number, in a place that no column has, shows that the row has shifted.
    starts, stops = {span.start for span in spans}, {span.stop for span in spans}
    numeric = [span for span in spans if span.field.type != TEXT]
    edges = {span.start for span in numeric} - stops | {span.stop for span in numeric} - starts
    # Columns may overlap, as when a name's number is described too.
    borders = [edge for edge in sorted(edges) if not any(span.start < edge < span.stop for span in spans)]
    layout = FixedWidth(spans, r"^\s*$|^(-{20,}|={20,})\s*$", borders, r"^.\d\d|^ -\d")
    fields = [span.field for span in spans]
    part = TextTable(file, fields, lambda: file.blocks(offset, columns=len(spans)), layout.split).part()
    return with_vectors(part, [column.repeat for column in columns])


def has_description(lines: list[str]) -> bool:
    return any(map(HEADING.match, lines))
