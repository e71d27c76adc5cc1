"""Rows whose cells are separated by a character or by runs of blanks, split into columns of text."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, holds, null_if_empty, numbers_and_mask, scalar, text_bytes
from targets.formats.text_files import Block, is_comment, last_line_end

Positions = NDArray[np.intp]
BLANKS = " "  # as a delimiter: any run of spaces and tabs

RULER = re.compile(r"(?=.*([-=]{3}|\|\s*:-|-:\s*\|))[-=\s|+:;,]+")
# What database shells, HEASARC and tab-separated tables (TST) put after the last row
_FOOTER = re.compile(r"\s*(\(\d+ rows?( affected)?\)|\d+ rows? in set \(.*\)|BatchEnd|\[EOD\])\s*")

_QUOTE, _SPACE, _TAB, _LF, _CR = b'" \t\n\r'
_ESCAPED_CELL = re.compile(rb"""(?<!\S)(?:"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)')(?!\S)""")
# So many rows with a longer last cell make it unlikely that a shorter one is whole.
_FEWEST_WITNESSES, _MOST_WITNESSES = 20, 200


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quotes: bool = True
    backslashes: bool = False  # Quotes may be single too, and are escaped as TOPCAT does.
    comment: bytes | None = None  # A pattern for its start. Any row that starts with "#" and does not fit is one too.
    exact: bool = False  # Quoted spaces and rows of empty cells are meant.
    aligned: bool = False  # Its writer pads all rows to one length.
    nulls: tuple[str, ...] = ("",)  # when not quoted

    def row_end(self, data: bytes) -> int:
        """The length of the whole rows in `data`, which starts with one."""
        end = last_line_end(data)
        if self.quotes and not self.backslashes and b'"' in data:
            marks = self._quote_marks(data)
            while (before := int(np.searchsorted(marks, end))) % 2:
                end = last_line_end(data[: marks[before - 1]])
        return end

    def cells(self, line: str) -> list[str]:
        """Those of a line of the header."""
        tidied = self.tidied(line.encode()).decode()
        if self.quotes and '"' in tidied:
            with suppress(csv.Error):  # A cell of over 128 kB is no name.
                return next(csv.reader([tidied], delimiter=self.delimiter))
        return tidied.rstrip("\r\n").split(self.delimiter)

    def split(self, block: Block, width: int) -> list[pa.Array]:
        """Columns of trimmed text, null where empty."""
        if self.aligned and block.is_open_ended:
            *above, last = [len(line) for line in block.data.splitlines()[-_MOST_WITNESSES:] if line]
            if len(set(above)) == 1 and last < above[0]:
                raise block.cut_short()
        whole, block = block, replace(block, data=self.tidied(block.data))
        quoted = self.quotes and b'"' in block.data
        if quoted and len(self._quote_marks(block.data)) % 2:
            raise TargetsError(
                f"{block.line(self._true_marks(block.data)[-1])} opens a quote that is not closed; "
                "close or remove it, or fetch the file again if it was cut short"
            )
        raw = self._parsed(block, width, quoted)
        if whole.is_open_ended and _ends_too_soon(block, raw[-1]):
            raise block.cut_short()
        if self.exact:
            return [null_if_empty(column) for column in raw] if quoted else raw
        columns = [_trimmed(column, quoted) for column in raw]
        for column in columns if quoted and width > 1 else ():
            self._check_line_breaks(block, column, width)
        return _without_blank_rows(raw[0], columns)

    def tidied(self, data: bytes) -> bytes:
        """The same lines as Arrow needs them: without comments or padding, and with one kind of quoting."""
        if self.backslashes and (b"\\" in data or b"'" in data):
            data = _ESCAPED_CELL.sub(_requoted, data)
        if self.comment and b"#" in data and re.search(self.comment, data):
            quoted = rb'(?<![^\s%b])"(?:[^"]|"")*+"' % self.delimiter.encode() if self.quotes else b"(?!)"
            data = re.sub(rb"(%b)|(?:%b)[^\r\n]*" % (quoted, self.comment), rb"\1", data)
        if self.delimiter == BLANKS or (b" " in data and (self.exact or b'"' in data)):
            data = self._unpadded(data)
        return data

    def _parsed(self, block: Block, width: int, quoted: bool) -> list[pa.Array]:
        names = [str(index) for index in range(width)]
        misfits: list[arrow_csv.InvalidRow] = []

        def on_misfit(row: arrow_csv.InvalidRow) -> str:
            is_blank = not row.text.replace(self.delimiter, "").strip()
            if is_blank or is_comment(row.text) or RULER.fullmatch(row.text) or _FOOTER.fullmatch(row.text):
                return "skip"
            misfits.append(row)
            return "error"

        reading = arrow_csv.ReadOptions(column_names=names, block_size=len(block.data) + 2, use_threads=False)
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter, quote_char=quoted and '"', invalid_row_handler=on_misfit
        )
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, TEXT),
            null_values=self.nulls,
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=False,
        )
        data = block.data + b"\n" if block.is_open_ended else block.data
        try:
            table = arrow_csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
        except pa.ArrowInvalid:
            if not misfits:
                raise
            row = misfits[0]
            raise TargetsError(
                f"{block.line_with(row.text, whole_line=True)} has {row.actual_columns} cells where the header has "
                f"{width} ({row.text[:60]!r}); mend that line, start it with '#' if it is no row, "
                "or fetch the file again if it is truncated"
            ) from None
        return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]

    def _quote_marks(self, data: bytes) -> Positions:
        """As `_true_marks`, but that a doubled quote may close and open again. Mostly that is every quote."""
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == _QUOTE)
        before = codes.take(quotes[::2] - 1, mode="clip")
        return quotes if (self._borders(before, blanks=True) | (before == _QUOTE)).all() else self._true_marks(data)

    def _true_marks(self, data: bytes) -> Positions:
        """Where quoted cells open and close, in turn. A quote within a bare cell, as in 12", is no mark."""
        codes = np.frombuffer(b"\n" + data, np.uint8)
        quotes = np.flatnonzero(codes == _QUOTE)
        runs = np.flatnonzero(np.diff(quotes, prepend=-1) > 1)
        odd = quotes[runs[np.diff(runs, append=len(quotes)) & 1 == 1]]  # Pairs neither open nor close.
        before = odd - 1
        while self.delimiter != BLANKS and (spaced := codes[before] == _SPACE).any():
            before -= spaced
        # One at a cell's start opens if outside and closes if inside. After any other, the text is outside.
        toggles = np.cumsum(may_open := self._borders(codes[before], blanks=True))
        inside = (toggles - np.maximum.accumulate(np.where(may_open, 0, toggles))) & 1
        marks: Positions = odd[np.diff(inside, prepend=0) != 0] - 1
        return marks

    def _borders(self, codes: NDArray[np.uint8], blanks: bool) -> NDArray[np.bool_]:
        borders: NDArray[np.bool_] = (codes == _LF) | (codes == _CR)
        if self.delimiter != BLANKS:
            borders |= codes == ord(self.delimiter)
        elif blanks:
            borders |= (codes == _SPACE) | (codes == _TAB)
        return borders

    def _unpadded(self, data: bytes) -> bytes:
        codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
        blank = codes == _SPACE
        if tabs := self.delimiter == BLANKS and b"\t" in data:
            blank |= codes == _TAB
        edges = np.flatnonzero(blank[1:] != blank[:-1]) + 1
        starts, stops = edges[::2], edges[1::2]
        padding = self._borders(codes[starts - 1], blanks=False) | self._borders(codes[stops], blanks=False)
        if self.delimiter != BLANKS and not padding.any():
            return data
        bare = np.ones(len(starts), bool)
        if self.quotes and b'"' in data:
            bare = np.searchsorted(self._quote_marks(data) + 1, starts) & 1 == 0
        separating = bare & ~padding & (self.delimiter == BLANKS)
        changed = (bare & padding) | separating
        if not tabs and not (changed & (stops - starts > separating)).any():
            return data
        codes, keep = codes.copy(), ~blank
        keep[blank] = np.repeat(~changed, stops - starts)
        codes[starts[separating]], keep[starts[separating]] = _SPACE, True
        return bytes(codes[keep][1:-1])

    def _check_line_breaks(self, block: Block, column: pa.Array, width: int) -> None:
        """Refuse a cell that holds what looks like further rows: its quote was not closed, and would hide them."""
        if not holds(column, "\n"):
            return
        for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
            first, *others = filter(None, cell.splitlines())
            if all(line.count(self.delimiter) >= width - 1 for line in others):
                where = block.line_with('"' + first)
                raise TargetsError(f"{where} opens a quote that runs on over the rows below; close or remove it")


def _requoted(cell: re.Match[bytes]) -> bytes:
    return b'"%b"' % re.sub(rb"""\\([\\"'#])""", rb"\1", cell[1] or cell[2] or b"").replace(b'"', b'""')


def _ends_too_soon(block: Block, last_column: pa.Array) -> bool:
    last_line = block.data[last_line_end(block.data) :]
    if len(last_column) <= _FEWEST_WITNESSES or last_line.endswith(b'"') or last_line.strip()[:1] in (b"", b"#"):
        return False
    *above, last = numbers_and_mask(pc.binary_length(last_column[-_MOST_WITNESSES:]))[0]
    return bool(last < min(above))


def _trimmed(column: pa.Array, quoted: bool) -> pa.Array:
    # As signed bytes, whatever may be white space is below 33.
    if np.frombuffer(text_bytes(column), np.int8).min(initial=127) <= _SPACE:
        return null_if_empty(pc.utf8_trim_whitespace(column))
    return null_if_empty(column) if quoted else column


def _without_blank_rows(first_raw: pa.Array, columns: list[pa.Array]) -> list[pa.Array]:
    if not all(column.null_count for column in columns):
        return columns
    # A row that starts with "" is meant: that is how a row of nulls is written.
    meant = pc.equal(first_raw, scalar("")).fill_null(scalar(False))
    keep = reduce(pc.or_, (column.is_valid() for column in columns), meant)
    return [column.filter(keep) for column in columns]


LINE_COMMENT = rb"(?<![^\r\n])[ \t]*#"
WHITESPACE = Dialect(BLANKS, backslashes=True, comment=LINE_COMMENT + rb"|[ \t]#(?=[ \t])")
