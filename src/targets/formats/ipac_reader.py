"""IPAC tables, as IRSA and the Exoplanet Archive serve them."""

import re
from itertools import pairwise

import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, described
from targets.formats.fixed_width import FixedWidth, Span
from targets.formats.frames import declared_frame
from targets.formats.parts import Part
from targets.formats.text_files import TextFile, byte_length
from targets.formats.text_tables import UNDECLARED, TextTable, noted

# A type may be cut to any length, and then means the first that starts so.
_TYPES = {
    **dict.fromkeys(("double", "float", "real"), pa.float64()),
    **dict.fromkeys(("integer", "long"), pa.int64()),
    **dict.fromkeys(("char", "date"), TEXT),
}
_KEYWORD = re.compile(r"""\\(\w+)\s*=\s*['"]?(.*?)['"]?\s*$""")
_LONGEST_ROW = 1 << 30


def is_ipac(lines: list[str]) -> bool:
    """Rows with bars at both ends are a plain table's if the data has them too."""
    filled = [line for line in lines if line.strip()]
    if filled and filled[0].startswith("\\"):
        return bool(re.match(r"\\(\s|$|[^{}=]*=)", filled[0]))
    bars = next((count for count, line in enumerate(filled) if not line.startswith("|")), len(filled))
    typed = bars > 1 and all(_type(cell) for cell in filled[1].strip().strip("|").split("|"))
    return typed or (bars == 1 and len(filled) > 1 and filled[0].rstrip().endswith("|") and "|" not in filled[1])


def read_ipac(file: TextFile) -> Part:
    head, _ = file.head(lambda line: line.startswith(("\\", "|")), 1)
    rows = [line.rstrip() for line in head if line.startswith("|")]
    if not rows or len({row.count("|") for row in rows}) > 1 or not all(row.endswith("|") for row in rows):
        raise TargetsError(
            "an IPAC table needs a line of column names between bars, and as many bars in each line below it; "
            "mend the header, or fetch the file again if it is truncated"
        )
    keywords = {found[1].upper(): found[2] for found in map(_KEYWORD.match, head) if found}
    frame = _frame(keywords)
    explained = _explanations(head)
    bars = [found.start() for found in re.finditer(r"\|", rows[0])]
    stops = [*bars[1:-1], _LONGEST_ROW]
    cells = [[cell.strip() for cell in row[1:-1].split("|")] for row in rows[:4]]
    cells += [[""] * len(stops)] * (4 - len(cells))
    spans = list[Span]()
    # What stands under a bar belongs to the cell on its right, as numbers grow that way.
    for start, stop, name, kind, unit, null in zip(bars, stops, *cells, strict=False):
        name = name.strip("- ")
        field = described(
            name or f"col{len(spans) + 1}",
            _type(kind) or UNDECLARED,
            unit=unit.strip("-"),
            description=explained.get(name),
            **frame if re.match("(?i)_?(ra|de)", name) else {},
        )
        spans.append(Span(field, start, stop, null or (None if len(rows) > 3 else "null")))
    layout = FixedWidth(spans, r"^\s*$|^\\", bars[1:-1], r"^.\S\S")
    offset = byte_length(head)
    fields = [span.field for span in spans]
    part = TextTable(file, fields, lambda: file.blocks(offset, columns=len(spans)), layout.split).part()
    # It counts the rows of the query, and programs that select among them leave it as it is.
    retrieved = keywords.get("ROWSRETRIEVED", "")
    if retrieved.isdecimal() and int(retrieved) != part.rows:
        difference = f"there are {part.rows:,} rows where RowsRetrieved says {int(retrieved):,}"
        return noted(part, f"{difference}; unless they are a selection, fetch the file again")
    return part


def _frame(keywords: dict[str, str]) -> dict[str, str]:
    equinox, epoch = keywords.get("EQUINOX"), keywords.get("EPOCH")
    if not equinox and re.fullmatch(r"B?19[05]0(\.0*)?", epoch or ""):  # as the word was once used
        equinox, epoch = epoch, None
    return declared_frame(keywords.get("RADESYS") or keywords.get("RADECSYS"), equinox, epoch)


def _type(cell: str) -> pa.DataType | None:
    word = cell.strip("- ").lower()
    return next((kind for name, kind in _TYPES.items() if word and name.startswith(word)), None)


def _explanations(head: list[str]) -> dict[str, str]:
    """IRSA explains a column in a comment that starts with ___, below one that names it."""
    return {
        above.split()[1]: line.split("___", 1)[1].strip()
        for above, line in pairwise(head)
        if re.match(r"\\ +___", line) and re.match(r"\\ +[^_\s]", above)
    }
