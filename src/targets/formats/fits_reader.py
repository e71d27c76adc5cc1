"""FITS tables, read a slice of rows at a time."""

import math
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats import parts
from targets.formats.arrays import declarations, with_declarations
from targets.formats.astropy_header import HEADER_KEY
from targets.formats.choosing import Listed, choose, matching
from targets.formats.compression import open_bytes, unpacked
from targets.formats.fits_columns import BLOCK, FitsColumn, Header, column_oriented_rows, fits_columns
from targets.formats.fits_header import read_header
from targets.formats.frames import declared_frame
from targets.formats.limits import check_cell
from targets.formats.parts import Part, cached_rows, row_ranges
from targets.formats.votable_reader import with_embedded_votable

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


def read_fits(path: Path, table: str | int | None) -> list[Part]:
    try:
        with open_bytes(path) as stream:
            hdus = list(_hdus(stream))
            primary, votable = hdus[0].header, None
            if primary.get("VOTMETA") and primary["NAXIS"] == 1:  # FITS-plus
                stream.seek(hdus[0].data_offset)
                votable = stream.read(primary["NAXIS1"])
        chosen = _choose([hdu for hdu in hdus if hdu.is_table], table)
        return [
            _part(path, hdu, f"{path}[{hdu.number}]" if len(chosen) > 1 else str(path), primary, votable)
            for hdu in chosen
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise TargetsError(f"a FITS header is damaged or truncated ({error}); fetch or write the file again") from error


def _hdus(stream: BufferedIOBase) -> Iterator[_Hdu]:
    number = 0
    # Whatever follows the last extension is padding, or records that the standard lets a reader ignore.
    while (start := stream.read(8)) and (number == 0 or b"XTENSION".startswith(start)):
        stream.seek(-len(start), 1)
        header = read_header(stream)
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


def _choose(tables: list[_Hdu], wanted: str | int | None) -> list[_Hdu]:
    if not tables:
        raise TargetsError("this FITS file holds no table; an image cannot be ingested, so give a catalog")
    if tables[-1].name == "LDAC_IMHEAD" and wanted is None:
        raise TargetsError(f"the last chip has no table of sources: {_TRUNCATED}")
    if wanted is None:
        tables = [hdu for hdu in tables if hdu.name != "LDAC_IMHEAD"]
    listed = [Listed(hdu.number, hdu.name, hdu.header["NAXIS2"]) for hdu in tables]
    found = [tables[place] for place in matching(listed, wanted)]
    # FITS_LDAC has one table of sources for each chip.
    return found if {hdu.name for hdu in found} == {"LDAC_OBJECTS"} else [tables[choose(listed, wanted)]]


def _part(path: Path, hdu: _Hdu, label: str, primary: Header, votable: bytes | None) -> Part:
    header = hdu.header
    if header.get("ZTABLE"):
        raise TargetsError("the table is tile-compressed; unpack it with funpack first")
    folded_rows = column_oriented_rows(header, is_declared=primary.get("COLFITS") is True)
    rows = header["NAXIS2"] if folded_rows is None else folded_rows
    row_bytes = header["NAXIS1"] // (folded_rows or 1)
    columns = fits_columns(header, folded_rows)
    notes = [f"column {column.name!r} has no width, and is left out" for column in columns if not column.width]
    if folded_rows and not primary.get("COLFITS"):
        notes.append(f"the table's one row is read as {rows} rows stored by column (colfits)")
    columns = [column for column in columns if column.width]
    schema = pa.schema([column.field() for column in columns], metadata=_astropy_header(header))
    schema = with_embedded_votable(schema, votable, hdu.number - 1)
    # A primary header without an image has nothing else to speak of.
    inherits = header.get("INHERIT", not primary["NAXIS"] and not _frame(header))
    if frame := _frame(primary | header if inherits else header):
        fields = [each if "frame" in declarations(each) else with_declarations(each, **frame) for each in schema]
        schema = pa.schema(fields, schema.metadata)
    table_bytes = header["NAXIS1"] * header["NAXIS2"]
    heap = range(
        hdu.data_offset + header.get("THEAP", table_bytes), hdu.data_offset + table_bytes + header.get("PCOUNT", 0)
    )
    jumps = folded_rows or any(column.descriptor for column in columns)

    def batches() -> Iterator[pa.RecordBatch]:
        with unpacked(path) if jumps else nullcontext(path) as source, open_bytes(source) as stream:
            for start, length in row_ranges(rows, row_bytes + len(heap) / max(rows, 1), cached_rows(row_bytes)):
                if folded_rows:
                    places = [hdu.data_offset + each.offset + start * each.width for each in columns]
                    cells = [_read(stream, at, length, each.width) for at, each in zip(places, columns, strict=True)]
                else:
                    block = _read(stream, hdu.data_offset + start * row_bytes, length, row_bytes)
                    cells = [block[:, each.offset : each.offset + each.width] for each in columns]
                arrays = [
                    _from_heap(stream, heap, each, *each.pointers(own)) if each.descriptor else each.decode(own)
                    for each, own in zip(columns, cells, strict=True)
                ]
                yield pa.record_batch(arrays, schema=schema)

    return Part(label, schema, rows, batches, tuple(notes))


def _frame(header: Header) -> dict[str, str]:
    # EPOCH is the old name of EQUINOX, but catalogs also use it for the date of their positions.
    system = header.get("RADESYS") or header.get("RADECSYS")
    equinox = header.get("EQUINOX") or (1950 if header.get("EPOCH") == 1950 and not system else None)
    return declared_frame(system, equinox, header.get("JEPOCH"))


def _from_heap(
    stream: BufferedIOBase, heap: range, column: FitsColumn, counts: NDArray[np.int64], starts: NDArray[np.int64]
) -> pa.Array:
    used = counts != 0
    sizes = column.heap_bytes(counts)
    if (used & ((counts < 0) | (counts > 8 * len(heap)) | (starts < 0) | (starts > len(heap) - sizes))).any():
        raise TargetsError(f"column {column.name!r} points outside the table's heap; fetch or write the file again")
    check_cell(column.name, int(sizes.max()))
    first, last = (int(starts[used].min()), int((starts + sizes)[used].max())) if used.any() else (0, 0)
    if last - first > max(2 * parts.BATCH_BYTES, sizes.max()):  # The heap need not be in the order of the rows.
        halves = zip(np.array_split(counts, 2), np.array_split(starts, 2), strict=True)
        return pa.concat_arrays([_from_heap(stream, heap, column, *half) for half in halves])
    return column.from_heap(_read(stream, heap.start + first, 1, last - first)[0], counts, starts - first)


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
