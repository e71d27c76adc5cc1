"""The byte-by-byte descriptions of a CDS ReadMe or of a journal's machine-readable table."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, described
from targets.formats.fixed_width import Span
from targets.formats.frames import declared_frame

HEADING = re.compile(r"\s*Byte-(?:by|per)-byte Description(?: of(?: files?)?)?\s*:?(.*)", re.IGNORECASE)
RULE = re.compile(r"(-{20,}|={20,})\s*")
_COLUMN = re.compile(
    r"\s*(?P<first>\d+)(?:\s*-\s*(?P<last>\d+))?\s+(?P<repeat>\d*)(?P<letter>[AIFED])\d+(?:\.\d*)?"
    r"\s+(?P<unit>\S+)\s+(?P<label>\S+)(?P<words>.*)",
    re.IGNORECASE,
)
# Before its words, an explanation may mark a note, the range, that there are nulls and what stands for them, and order.
_MARKS = re.compile(r"""\*?(?:[\[\]][^\]\[]*[\]\[](?=\?))?(?:\?(?:=("[^"]*"|\S*))?)?(?:[+-]=?(?=\s))?\s*""")
EPOCH = re.compile(r"\b(?i:ep|epoch)\b[\s=:.]*([JB]?\d{4}(?:\.\d+)?)")
_SUMMARY_ROW = re.compile(r"(\S+?)(?:\.gz|\.Z)?\s+\*?\d+\s+(\d+)(?:\s.*)?")


@dataclass(frozen=True)
class Column:
    span: Span
    repeat: int


@dataclass(frozen=True)
class Description:
    patterns: list[str]  # for the names of the files that it describes
    lines: list[str]
    start: int  # of its table of columns

    def describes(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), each.lower() + end) for each in self.patterns for end in ("", ".dat"))

    def columns(self) -> tuple[list[Column], int]:
        """With the number of the line that closes them. Parsed on demand: a fault in one table spoils no other."""
        entries: list[tuple[re.Match[str], list[str]]] = []
        for number, line in enumerate(self.lines[self.start :], self.start + 1):
            if entries and RULE.fullmatch(line):
                return [_column(entry, " ".join(words).strip()) for entry, words in entries], number
            # Words that go on from the line above stand further right than any byte number.
            indented = bool(entries) and len(line) - len(line.lstrip()) >= entries[-1][0].start("unit")
            if not indented and (entry := _COLUMN.match(line.rstrip())):
                entries.append((entry, [entry["words"].strip()]))
            elif not indented and re.match(r"\s*\d+(\s*-\s*\d+)?\s", line):
                raise TargetsError(f"line {number} does not give a column's bytes, format, unit and label; mend it")
            elif entries:
                entries[-1][1].append(line.strip())
        raise TargetsError("the description of the columns has no end, so the file is truncated; fetch it again")


def descriptions(lines: list[str]) -> list[Description]:
    found, patterns = list[Description](), list[str]()
    within = False  # a heading, whose list of files may take several lines
    for number, line in enumerate(lines):
        if within and RULE.fullmatch(line):
            found.append(Description(patterns, lines, number + 1))
            within, patterns = False, []
        elif (heading := HEADING.match(line)) or within:
            patterns += re.findall(r"[^\s,]+", heading[1] if heading else line)
            within = True
    return found + [Description(patterns, lines, len(lines))] * within


def epoch_in(words: str) -> dict[str, str]:
    """Field metadata from an explanation such as "Right ascension (ICRS) at Ep=2016.0"."""
    return declared_frame(epoch=found[1]) if (found := EPOCH.search(words)) else {}


def record_counts(lines: list[str]) -> dict[str, int]:
    """By file name, from a ReadMe's File Summary."""
    text = "".join(line.rstrip() + "\n" for line in lines)
    summary = re.search(r"^File Summary:?\n.*?FileName.*?\n-+\n(.*?)^-{20}", text, re.MULTILINE | re.DOTALL)
    rows = map(_SUMMARY_ROW.fullmatch, map(str.strip, summary[1].splitlines() if summary else []))
    return {row[1]: int(row[2]) for row in rows if row}


def _column(entry: re.Match[str], explanation: str) -> Column:
    marks = _MARKS.match(explanation)
    assert marks
    label, words, letter = entry["label"], explanation[marks.end() :], entry["letter"].upper()
    field = described(
        label,
        {"A": TEXT, "I": pa.int64()}.get(letter, pa.float64()),
        unit=entry["unit"] if entry["unit"].strip("-") else None,
        description=words,
        **epoch_in(words) if re.match("_?(RA|DE)", label) else {},
    )
    first, last = int(entry["first"]), int(entry["last"] or entry["first"])
    repeat = 1 if letter == "A" else int(entry["repeat"] or 1)
    if not 0 < first <= last or not repeat or (last - first + 1) % repeat:
        raise TargetsError(f"the bytes {first}-{last} do not fit column {label!r}; mend its description")
    return Column(Span(field, first - 1, last, (marks[1] or "").strip('"')), repeat)
