"""Rows whose cells lie at fixed places, split into columns of text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, null_if_empty, null_where
from targets.formats.text_files import Block


@dataclass(frozen=True)
class Span:
    field: pa.Field
    start: int  # in characters, from 0
    stop: int
    null: str | None = None


@dataclass(frozen=True)
class FixedWidth:
    spans: Sequence[Span]
    skipped: str  # a pattern for the lines that are no rows
    # Places that no cell may straddle, and a pattern for the two characters before and one after that shows one does.
    borders: Sequence[int]
    straddling: str

    def split(self, block: Block) -> list[pa.Array]:
        lines = pa.array(block.data.splitlines(), pa.large_binary())
        if not (is_ascii := block.data.isascii()):
            lines = lines.cast(TEXT)
        is_row = pc.invert(pc.match_substring_regex(lines, self.skipped))
        if block.is_open_ended and is_row[-1].as_py():
            self._check_last_row(block, lines)
        lines = lines.filter(is_row)

        def cut(start: int, stop: int) -> pa.Array:
            return (pc.binary_slice if is_ascii else pc.utf8_slice_codeunits)(lines, start, stop).view(TEXT)

        for border in (each for each in self.borders if each > 1):
            if (crossed := pc.match_substring_regex(cut(border - 2, border + 1), self.straddling)).true_count:
                line = lines.view(TEXT).filter(crossed)[0].as_py()
                raise TargetsError(
                    f"{block.line_with(line, whole_line=True)} has a value that runs over the edge of a column, "
                    f"after character {border}; line the row up as the header describes"
                )
        return [_nulled(pc.utf8_trim_whitespace(cut(span.start, span.stop)), span) for span in self.spans]

    def _check_last_row(self, block: Block, lines: pa.Array) -> None:
        """Blanks at the end are often trimmed, so a short row is whole if it ends in the last text, or like another."""
        *above, length = pc.utf8_length(lines.view(TEXT)).to_pylist()
        last = max(self.spans, key=lambda span: span.stop)
        ragged = last.field.type == TEXT and length > last.start and len(set(above)) != 1
        if length < min(last.stop, max(above, default=last.stop)) and not ragged and length not in above:
            raise block.cut_short()


def _nulled(cells: pa.Array, span: Span) -> pa.Array:
    cells = null_if_empty(cells)
    if not span.null:
        return cells
    number = re.fullmatch(r"([+-]?)(?=\.?\d)0*(\d*)(?:\.(\d*?)0*)?", span.null)
    if number is None or span.field.type == TEXT:
        return null_where(cells, pc.equal(cells, span.null))
    # A null of -9.9 may be written as -9.90.
    sign, whole, fraction = number.groups()
    sign = "-" if sign == "-" else r"\+?"
    fraction = rf"\.{fraction}0*" if fraction else r"(\.0*)?"
    return null_where(cells, pc.match_substring_regex(cells, rf"^{sign}0*{whole}{fraction}([eE][+-]?0+)?$"))
