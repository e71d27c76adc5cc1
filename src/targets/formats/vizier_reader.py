"""VizieR's separated text: for each table, comments that describe it, then names, units, dashes and rows."""

import re
from dataclasses import dataclass, field

import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, described
from targets.formats.cds_description import EPOCH, epoch_in
from targets.formats.choosing import Listed, choose
from targets.formats.delimited import LINE_COMMENT, Dialect
from targets.formats.frames import declared_frame
from targets.formats.parts import Part
from targets.formats.text_files import TextFile
from targets.formats.text_tables import UNDECLARED, TextTable, noted

_DASHES = re.compile(r"-+(?:([\t;,|])-+(?:\1-+)*)?")
_COLUMN = re.compile(r"#Column\s+(\S+)\s+\(\d*([A-Za-z])[^)]*\)\s*(.*?)\s*(?:\[ucd=([^\]]*)\])?\s*$")
_TYPES = {"A": TEXT, "I": pa.int64(), "F": pa.float64(), "E": pa.float64(), "D": pa.float64()}
_MOST_HEADER_LINES = 3
_NO_DASHES = "a table lacks the row of dashes below its names, so the file seems truncated; fetch it again"


@dataclass
class _Section:
    systems: list[str]  # the #Coosys lines in force
    comments: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)  # names, perhaps units, and dashes
    start: int | None = None
    stop: int | None = None
    rows: int = 0
    is_closed: bool = False  # by a blank line or a comment

    def listed(self, number: int) -> Listed:
        names = [found[1] for line in self.comments if (found := re.match(r"#(?:Name:|Table)\s+([^\s:]+)", line))]
        name = names[-1] if names else ""
        return Listed(number, name, self.rows, (*names, name.rpartition("/")[2]))


def is_vizier(comments: list[str]) -> bool:
    return any(re.match(r"#RESOURCE=|#Column\t|#\s+VizieR Astronomical Server", line) for line in comments)


def read_vizier(file: TextFile, table: str | int | None) -> Part | None:
    """None if the rows of dashes are gone: what is left is a plain table."""
    sections, remarks = _sections(file)
    if errors := [found[1] for line in remarks if (found := re.match(r"#INFO\s+Error=(.*\S)", line))]:
        raise TargetsError(f"VizieR answered with an error ({errors[0][:200]}); run the query again")
    tables = [section for section in sections if section.start is not None]
    if not tables:
        if not any(section.header for section in sections):
            raise TargetsError("there is no table: VizieR found no rows, or the file is truncated; run the query again")
        if len(sections) == 1 and len(header := sections[0].header) == _MOST_HEADER_LINES and header[-1][:2] != "--":
            return None
    if any(section.header and section.start is None for section in sections):
        raise TargetsError(_NO_DASHES)
    section = tables[choose([each.listed(number) for number, each in enumerate(tables, 1)], table)]
    notes = []
    if any(re.search("truncated result|=OVERFLOW", line) for line in remarks):
        notes.append("VizieR stopped at its limit on rows; to have all, ask again with the maximum unlimited")
    if not section.is_closed and section.stop is None:  # Editors remove it too.
        notes.append("the blank line with which VizieR ends a table is missing; check that the file was not cut short")
    return noted(_read(file, section), *notes)


def _sections(file: TextFile) -> tuple[list[_Section], list[str]]:
    """The tables, and all the comments."""
    sections, remarks, offset = [_Section([])], list[str](), 0
    general: list[str] | None = None  # the systems above the first resource
    for line in file.lines():
        section, end = sections[-1], offset + len(line.encode())
        if line.startswith("#"):
            if section.header and line.startswith(("#RESOURCE", "#Table", "#Column", "#Coosys")):
                section.stop = offset
                sections.append(section := _Section(list(section.systems)))
            if line.startswith("#RESOURCE"):
                general = section.systems if general is None else general
                section.systems = list(general)
            if line.startswith("#Table"):
                section.comments.clear()
            (section.systems if line.startswith("#Coosys") else section.comments).append(line)
            remarks.append(line)
        elif section.start is not None:
            section.rows += bool(line.strip())
        elif (line.strip() or (section.header and "\t" in line)) and len(section.header) < _MOST_HEADER_LINES:
            section.header.append(line.rstrip("\r\n"))
            if len(section.header) > 1 and _DASHES.fullmatch(line.strip()):
                section.start = end
        offset, section.is_closed = end, line.startswith("#") or not line.strip()
    return sections, remarks


def _read(file: TextFile, section: _Section) -> Part:
    dashes = _DASHES.fullmatch(section.header[-1].strip())
    assert dashes
    assert section.start is not None
    delimiter, start = dashes[1] or "\t", section.start
    dialect = Dialect(delimiter, quotes=delimiter in ",;", comment=LINE_COMMENT, aligned=True)
    names, *others = ([cell.strip() for cell in dialect.cells(line)] for line in section.header[:-1])
    if len(names) != dashes[0].count(delimiter) + 1:
        raise TargetsError(_NO_DASHES)
    units = [unit.strip('"') for unit in (others[0] if others else [])] + [""] * len(names)
    columns = {found[1]: found.groups()[1:] for found in map(_COLUMN.match, section.comments) if found}
    fields = []
    for name, unit in zip(names, units, strict=False):
        letter, words, ucd = columns.get(name, ("", "", None))
        is_equatorial = re.match(r"(?i)pos[._]eq[._](ra|dec)", ucd) if ucd else re.match("_?(RA|DE)", name)
        frame = _frame(f"{name} {words}", section.systems) if is_equatorial else {}
        # Angles and dates keep the format of the number that they are stored as.
        kind = TEXT if re.search(r"\w[:/-]\w[:/-]\w|\w:\w|date", unit) else _TYPES.get(letter.upper(), UNDECLARED)
        words = re.sub(r"^\?(=\S*)?\s*", "", words)
        fields.append(described(name, kind, unit=unit, ucd=ucd, description=words, **frame))
    return TextTable(
        file,
        fields,
        lambda: file.blocks(start, section.stop, dialect.row_end, len(fields)),
        lambda block: dialect.split(block, len(fields)),
    ).part()


def _frame(words: str, systems: list[str]) -> dict[str, str]:
    """A column does not say which #Coosys is its own: it is the last one that agrees with the column's words."""
    said = re.search(r"ICRS|(?<!\d)(18|19|20)\d\d", EPOCH.sub("", words))
    for line in reversed(systems):
        system = re.match(r"#Coosys\s+\S*?(?:_(\d{4}\.\d+))?:\s+(ICRS|eq_FK[45])(?:\s+([JB]?\d[\d.]*))?", line)
        if system and (not said or said[0] in f"{system[2]} {system[3]}"):
            return declared_frame(system[2], system[3], system[1]) | epoch_in(words)
    return epoch_in(words)
