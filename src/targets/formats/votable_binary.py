"""The rows of a VOTable in the BINARY and BINARY2 encodings."""

import math
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetsError
from targets.formats import parts
from targets.formats.arrays import (
    TEXT,
    from_numpy,
    null_if_empty,
    numpy_type,
    offsets_of,
    text_cells,
    text_runs,
    unusable,
)
from targets.formats.byte_kernels import Bytes, Integers, decode_base64, gathered, gathered_bits, split_rows
from targets.formats.limits import MOST_CELL_BYTES, check_cell
from targets.formats.votable_document import Document, Span
from targets.formats.votable_fields import VoColumn

_COUNT_BYTES = 4
_TRUE, _FALSE = (np.isin(np.arange(256), list(letters)) for letters in (b"Tt1", b"Ff0"))


class BinaryRows:
    def __init__(self, document: Document, span: Span, columns: list[VoColumn], has_flags: bool) -> None:
        self._document, self._span, self._columns = document, span, columns
        self._flag_bytes = (len(columns) + 7) // 8 * has_flags
        widths = [_COUNT_BYTES if each.is_variable else (each.count * each.bits + 7) // 8 for each in columns]
        for column, width in zip(columns, widths, strict=True):
            check_cell(column.name, width)
        # Where each column lies in a row once the variable arrays are taken out, leaving their counts.
        self._edges = self._flag_bytes + offsets_of(np.array(widths))
        self._variable = [place for place, column in enumerate(columns) if column.is_variable]
        self._runs = np.diff([0, *(self._edges[place + 1] for place in self._variable), self._edges[-1]])
        self._item_bits = np.array(
            [self._counted(columns[at]) * self._bits(columns[at]) for at in self._variable], "i8"
        )

    # Against the standard, astropy counts a variable array's last dimension, and gives each variable bit a byte.
    def _counted(self, column: VoColumn) -> int:
        return column.count if self._document.by_astropy else 1

    def _bits(self, column: VoColumn) -> int:
        return max(column.bits, 8) if self._document.by_astropy else column.bits

    def read(self, stream: BufferedIOBase) -> Iterator[list[pa.Array]]:
        width, done = int(self._edges[-1]), 0
        if not width:
            raise TargetsError("no column has a width, so the rows cannot be told apart; correct their arraysize")
        least = min(parts.cached_rows(width) * width, self._span.stop - self._span.start)
        data, filled, state = np.empty(0, np.uint8), 0, np.zeros(2, np.int64)
        for text in self._base64(stream):
            if filled + len(text) > len(data):
                data = np.concatenate([data[:filled], np.empty(least + 2 * len(text), np.uint8)])
            written = decode_base64(np.frombuffer(text, np.uint8), data[filled:], state)
            if written < 0:
                raise TargetsError("the STREAM is damaged: it is not base64; fetch or write the file again")
            filled += written
            if filled >= least or not text:
                fixed, starts, used = self._split(data[:filled])
                if len(fixed):
                    yield [self._column(place, fixed, data, starts, done) for place in range(len(self._columns))]
                # The arrays may be views of this buffer, so the next rows go to another.
                data, filled, done = data[used:filled].copy(), filled - used, done + len(fixed)
        if filled:
            raise TargetsError(f"the STREAM is damaged or truncated in row {done + 1}; fetch or write the file again")

    def _base64(self, stream: BufferedIOBase) -> Iterator[bytes]:
        """Pieces of the text, and an empty one at the end."""
        if not self._span.has_markup:
            yield from self._span.chunks(stream)
        else:
            parser, texts = expat.ParserCreate(), list[str]()
            parser.buffer_text, parser.CharacterDataHandler = True, texts.append
            parser.Parse(self._document.opening())
            for chunk in chain(self._span.chunks(stream), [b"</rows>"]):
                parser.Parse(chunk, chunk == b"</rows>")
                yield from map(str.encode, texts)
                texts.clear()
        yield b""

    def _split(self, data: Bytes) -> tuple[Bytes, Integers, int]:
        """The whole rows without their variable arrays, where those start, and the bytes that the rows take."""
        width = int(self._edges[-1])
        most = len(data) // width
        starts = np.empty((len(self._variable), most), np.int64)
        if not self._variable:
            return data[: most * width].reshape(most, width), starts, most * width
        fixed = np.empty((most, width), np.uint8)
        rows, used, culprit, size = split_rows(data, self._runs, self._item_bits, MOST_CELL_BYTES, fixed, starts)
        check_cell(self._columns[self._variable[culprit]].name, size)
        return fixed[:rows], starts[:, :rows], used

    def _column(self, place: int, fixed: Bytes, data: Bytes, starts: Integers, first_row: int) -> pa.Array:
        column, cells = self._columns[place], fixed[:, self._edges[place] : self._edges[place + 1]]
        absent = (fixed[:, place // 8] & (0x80 >> place % 8)) != 0 if self._flag_bytes else None
        if absent is not None and not absent.any():
            absent = None
        if not column.is_variable:
            if absent is not None and column.element == TEXT:  # A null's bytes may be anything.
                cells = np.where(absent[:, None], np.uint8(0), cells)
            return column.cells(_fixed_values(column, cells), np.zeros(0, np.int64), absent)
        counts = cells.view(">u4")[:, 0].astype(np.int64) * self._counted(column)
        if absent is not None:
            counts[absent] = 0
        column.check_counts(counts, first_row)
        own_starts, bits = starts[self._variable.index(place)], self._bits(column)
        if bits == 1:
            return column.cells(pa.array(gathered_bits(data, own_starts, counts)), counts, absent)
        content, offsets = gathered(data, own_starts, counts * (bits // 8))
        if column.is_text:
            values = (text_runs if bits == 8 else _utf16_runs)(column.name, content, offsets)
        elif column.datatype == "bit":
            values = pa.array(content != 0)
        else:
            values = _fixed_values(column, content.reshape(-1, column.count * bits // 8))
        return column.cells(values, counts, absent)


def _fixed_values(column: VoColumn, cells: Bytes) -> pa.Array:
    """The values of rows of bytes, end to end."""
    if column.element == TEXT:
        width = math.prod(column.dimensions[:1]) * column.bits // 8
        if not width:
            return pa.nulls(len(cells), TEXT)
        if column.bits == 8:
            return text_cells(column.name, cells.reshape(-1, width))
        text = _utf16_runs(column.name, np.ravel(cells), np.arange(0, cells.size + 1, width))
        return null_if_empty(pc.ascii_rtrim_whitespace(text))
    if column.datatype == "boolean":
        return from_numpy(_TRUE[cells].reshape(-1), ~(_TRUE | _FALSE)[cells])
    if column.datatype == "bit":  # Writers disagree on where in its byte a single bit goes.
        bits = np.unpackbits(cells, axis=1, count=column.count) if column.count > 1 else cells
        return from_numpy(bits.reshape(-1) != 0)
    dtype = numpy_type(column.element)
    return from_numpy(cells.view(dtype.newbyteorder(">")).astype(dtype).reshape(-1))


def _utf16_runs(name: str, data: Bytes, offsets: Integers) -> pa.Array:
    try:
        encoded = np.frombuffer(str(data.data, "utf-16-be").encode(), np.uint8)
    except UnicodeDecodeError:
        raise unusable(name, "bytes that are not UTF-16 text") from None
    units = data.view(">u2").astype(np.uint16)
    # Each half of a surrogate pair stands for two of its four bytes.
    sizes = np.uint8(1) + (units >= 0x80) + ((units >= 0x800) & (units >> 11 != 0xD800 >> 11))
    return text_runs(name, encoded, offsets_of(sizes)[offsets // 2])
