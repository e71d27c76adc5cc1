"""CSV, TSV and whitespace tables."""

import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import described, scalar
from targets.formats.csv_layout import find_layout
from targets.formats.frames import declared_frame
from targets.formats.parts import Part
from targets.formats.text_files import Block, TextFile
from targets.formats.text_tables import UNDECLARED, TextTable, noted


def read_csv(file: TextFile) -> Part:
    layout, found = find_layout(file), set()
    dialect, names = layout.dialect, layout.names

    def split(block: Block) -> list[pa.Array]:
        columns = dialect.split(block, len(names))
        if b"#" in block.data and pc.starts_with(columns[0], "#").true_count and not dialect.comment:
            found.add("rows that start with '#' and have every cell are read as data, not as comments")
        if (repeats := _header_rows(columns, names)) is not None:
            found.add("rows that repeat the column names are skipped")
            columns = [column.filter(pc.invert(repeats)) for column in columns]
        return columns

    frame = declared_frame(equinox=layout.equinox)
    fields = [described(name, UNDECLARED, unit=unit, **frame) for name, unit in zip(names, layout.units, strict=True)]
    part = TextTable(
        file,
        fields,
        lambda: file.blocks(layout.data_offset, row_end=dialect.row_end, columns=len(names)),
        split,
        may_have_decimal_commas=dialect.delimiter != ",",
    ).part()
    return noted(part, *layout.notes, *sorted(found))


def _header_rows(columns: list[pa.Array], names: list[str]) -> pa.Array | None:
    """Files that were joined end to end keep their headers."""
    named = [(column, name) for column, name in zip(columns, names, strict=True) if name]
    repeats = None
    for column, name in named if len(named) > 1 else ():
        same = pc.equal(column, scalar(name))
        repeats = same if repeats is None else pc.and_(repeats, same)
        if not repeats.true_count:
            return None
    return repeats and repeats.fill_null(scalar(False))
