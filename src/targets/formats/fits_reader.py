"""FITS tables, read a slice of rows at a time. astropy parses the headers only."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.astropy_header import HEADER_KEY
from targets.formats.compression import open_bytes
from targets.formats.fits_columns import BLOCK, FitsColumn, Header, column_oriented_rows, fits_columns
from targets.formats.parts import Part, row_ranges

_TRUNCATED = "the file is truncated; fetch or write it again"


@dataclass(frozen=True)
class _Hdu:
    number: int
    header: Header
    data_offset: int

    @property
    def name(self) -> str:
        return str(self.header.get("EXTNAME", ""))

    @property
    def is_table(self) -> bool:
        # A compressed image is stored as a table.
        return self.header.get("XTENSION") in ("BINTABLE", "A3DTABLE", "TABLE") and not self.header.get("ZIMAGE")

    def __str__(self) -> str:
        return f"{self.number} ({self.name or 'no name'}, {self.header['NAXIS2']} rows)"


def read_fits(path: Path, table: str | int | None) -> list[Part]:
    try:
        with open_bytes(path) as stream:
            tables = [hdu for hdu in _hdus(stream) if hdu.is_table]
        chosen = _choose(tables, table)
        return [_part(path, hdu, f"{path}[{hdu.number}]" if len(chosen) > 1 else str(path)) for hdu in chosen]
    except (KeyError, TypeError, ValueError) as error:
        raise TargetsError(f"a FITS header is damaged or truncated ({error}); fetch or write the file again") from error


def _hdus(stream: BufferedIOBase) -> Iterator[_Hdu]:
    number = 0
    # Whatever follows the last extension is padding, or records that the standard lets a reader ignore.
    while (start := stream.read(8)) and (number == 0 or b"XTENSION".startswith(start)):
        stream.seek(-len(start), 1)
        header = _header(stream)
        offset = stream.tell()
        axes = [header[f"NAXIS{axis + 1}"] for axis in range(header["NAXIS"])]
        size = abs(header["BITPIX"]) // 8 * header.get("GCOUNT", 1) * (header.get("PCOUNT", 0) + math.prod(axes))
        if size < 0:
            raise ValueError("a size is negative")
        if axes and size:
            stream.seek(offset + size - 1)
            if not stream.read(1 + -size % BLOCK):
                raise TargetsError(_TRUNCATED)
        yield _Hdu(number, header, offset)
        number += 1


def _header(stream: BufferedIOBase) -> Header:
    from astropy.io import fits

    header: Header = {}
    comments = []
    # Archives' headers break the standard in many ways that do not touch the table.
    with warnings.catch_warnings(action="ignore"):
        for card in fits.Header.fromfile(stream).cards:
            card.verify("silentfix+ignore")
            if card.keyword == "COMMENT":
                comments.append(card.value)
            elif not isinstance(card.value, fits.Undefined):
                header.setdefault(card.keyword, card.rawvalue)
    return header | {"COMMENT": "\n".join(comments)}


def _choose(tables: list[_Hdu], wanted: str | int | None) -> list[_Hdu]:
    if not tables:
        raise TargetsError("this FITS file holds no table; an image cannot be ingested, so give a catalog")
    if wanted is None:
        chosen = [hdu for hdu in tables if hdu.name != "LDAC_IMHEAD"]
    else:
        chosen = [hdu for hdu in tables if str(wanted).upper() in (str(hdu.number), hdu.name.upper())]
    # FITS_LDAC has one table of sources for each chip.
    if len(chosen) == 1 or {hdu.name for hdu in chosen} == {"LDAC_OBJECTS"}:
        return chosen
    problem = "there are several tables" if chosen else f"there is no table {wanted!r}"
    raise TargetsError(f"{problem}; pick one by number or name with `table`: {', '.join(map(str, tables))}")


def _part(path: Path, hdu: _Hdu, label: str) -> Part:
    header = hdu.header
    if header.get("ZTABLE"):
        raise TargetsError("the table is tile-compressed; unpack it with funpack first")
    folded_rows = column_oriented_rows(header)
    rows = folded_rows or header["NAXIS2"]
    row_bytes = header["NAXIS1"] // (folded_rows or 1)
    columns = fits_columns(header, folded_rows)
    notes = [f"column {column.name!r} has no width, and is left out" for column in columns if not column.width]
    if folded_rows:
        notes.append(f"the table's one row is read as {rows} rows stored by column (colfits)")
    columns = [column for column in columns if column.width]
    schema = pa.schema([column.field() for column in columns], metadata=_astropy_header(header))

    def batches() -> Iterator[pa.RecordBatch]:
        with open_bytes(path) as stream:

            def cells(column: FitsColumn, start: int, length: int) -> NDArray[np.uint8]:
                return _read(stream, hdu.data_offset + column.offset + start * column.width, length, column.width)

            for start, length in row_ranges(rows, row_bytes):
                if folded_rows:
                    arrays = [each.decode(cells(each, start, length)) for each in columns]
                else:
                    block = _read(stream, hdu.data_offset + start * row_bytes, length, row_bytes)
                    arrays = [each.decode(block[:, each.offset : each.offset + each.width]) for each in columns]
                yield pa.record_batch(arrays, schema=schema)

    return Part(label, schema, rows, batches, tuple(notes))


def _read(stream: BufferedIOBase, offset: int, rows: int, width: int) -> NDArray[np.uint8]:
    block = np.empty((rows, width), np.uint8)
    stream.seek(offset)
    if stream.readinto(block.reshape(-1).data) != block.size:
        raise TargetsError(_TRUNCATED)
    return block


def _astropy_header(header: Header) -> dict[bytes, Any]:
    """astropy keeps descriptions and UCDs as YAML in comments, with a backslash where it broke a line."""
    marker = "-ASTROPY-SERIALIZED-COLUMNS--"
    found = re.search(f"--BEGIN{marker}\n(.*)\n--END{marker}", header["COMMENT"], re.DOTALL)
    return {HEADER_KEY: re.sub(r"(?m)^(.{70})\\\n", r"\1", found[1])} if found else {}
