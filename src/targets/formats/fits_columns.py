"""The columns that a FITS table's header declares, and the meaning of their bytes."""

import math
import re
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.arrays import (
    described,
    from_numpy,
    is_true,
    null_if_empty,
    null_where,
    numbers_and_mask,
    offsets_of,
    shaped,
    text_cells,
    text_runs,
    unusable,
)
from targets.formats.frames import declared_frame, role_in_utype
from targets.formats.limits import check_cell, check_columns

Header = dict[str, Any]

BLOCK = 2880
STORED_TYPES = {"B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
# The integer types that FITS lacks: each is stored with its top bit flipped, which this TZERO declares.
OFFSET_TYPES = {"i1": ("B", -(2**7)), "u2": ("I", 2**15), "u4": ("J", 2**31), "u8": ("K", 2**63)}

_DESCRIPTORS = {"P": ">u4", "Q": ">i8"}
_LAYOUT = ("TTYPE", "TFORM", "TDIM", "TBCOL", "TNULL", "TSCAL", "TZERO")
_KEYWORDS = (*_LAYOUT, "TUNIT", "TUCD", "TCOMM", "TUTYP", "RADE", "EQUI")
# astropy's default TNULL, and what it becomes in 16 bits. Against the standard, astropy means it after TZERO.
_ASTROPY_NULLS = (999999, 999999 % 2**16)


@dataclass(frozen=True)
class FitsColumn:
    name: str
    keywords: Header  # this column's, without their number
    code: str
    offset: int
    width: int  # in bytes
    shape: tuple[int, ...] = ()
    decimals: int | None = None  # set for a column of an ASCII table
    descriptor: str | None = None  # the type of the count and the offset, if the cells lie in the heap

    def field(self) -> pa.Field:
        nothing, get = np.empty((0, self.width), np.uint8), self.keywords.get
        kind = (
            self.from_heap(nothing[:, 0], *self.pointers(nothing)) if self.descriptor else self.decode(nothing)
        ).type
        frame = {**declared_frame(get("RADE"), get("EQUI")), "role": role_in_utype(get("TUTYP"))}
        return described(self.name, kind, unit=get("TUNIT"), ucd=get("TUCD"), description=get("TCOMM"), **frame)

    def pointers(self, cells: NDArray[np.uint8]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """How many elements each cell has, and where they start in the heap."""
        counts, starts = cells.view(str(self.descriptor)).astype(np.int64).T
        return counts, starts

    def heap_bytes(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        return (counts + 7) // 8 if self.code == "X" else counts * _element_bytes(self.code)

    def from_heap(self, heap: NDArray[np.uint8], counts: NDArray[np.int64], starts: NDArray[np.int64]) -> pa.Array:
        from targets.formats.byte_kernels import gathered, gathered_bits

        if self.code == "X":
            return pa.LargeListArray.from_arrays(offsets_of(counts), gathered_bits(heap, starts, counts))
        content, offsets = gathered(heap, starts, self.heap_bytes(counts))
        if self.code == "A":
            return null_if_empty(pc.ascii_rtrim_whitespace(text_runs(self.name, content, offsets)))
        values = self.decode(content.reshape(-1, _element_bytes(self.code)))
        return pa.LargeListArray.from_arrays(offsets_of(counts), values)

    def decode(self, cells: NDArray[np.uint8]) -> pa.Array:
        """The column from its bytes, one row of `cells` to a row of the table."""
        shape = (len(cells), *self.shape)
        if self.code == "A" and len(self.shape) > 1:
            *outer, width = self.shape
            text = text_cells(self.name, cells[:, : math.prod(self.shape)].reshape(-1, width))
            return reduce(shaped, reversed(outer), text)
        if self.code == "A" or self.decimals is not None:
            text = text_cells(self.name, cells)
            if "TNULL" in self.keywords and self.decimals is not None:
                text = null_where(text, pc.equal(pc.ascii_ltrim_whitespace(text), str(self.keywords["TNULL"]).strip()))
            return text if self.code == "A" else self._scaled(*self._parsed(text))
        if self.code == "X":
            return from_numpy(np.unpackbits(cells, axis=1, count=math.prod(self.shape)).view(bool).reshape(shape))
        stored = cells.view(STORED_TYPES.get(self.code, "u1"))[:, : math.prod(self.shape)].reshape(shape)
        if self.code == "L":
            return from_numpy(stored == ord("T"), (stored != ord("T")) & (stored != ord("F")))
        stored = stored.astype(stored.dtype.newbyteorder("="))
        return self._scaled(stored, self._nulls(stored))

    def _parsed(self, text: pa.Array) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        text = null_if_empty(pc.ascii_ltrim(text, " +"))
        try:
            if self.code == "I":
                return numbers_and_mask(text.cast(pa.int64()))
            values, mask = numbers_and_mask(pc.replace_substring(pc.ascii_upper(text), "D", "E").cast(pa.float64()))
        except pa.ArrowInvalid as error:
            raise TargetsError(f"column {self.name!r} holds a non-number ({error}); declare it with TNULL") from None
        # As in Fortran, a number without a point has the declared number of decimals.
        has_point = is_true(pc.match_substring(text, "."))
        return np.where(has_point, values, values / 10 ** (self.decimals or 0)), mask

    def _nulls(self, stored: NDArray[Any]) -> NDArray[np.bool_] | None:
        if stored.dtype.kind == "f" or not re.fullmatch(r"[+-]?\d+", str(self.keywords.get("TNULL")).strip()):
            return None
        null, limits = int(self.keywords["TNULL"]), np.iinfo(stored.dtype)
        if self._offset_type() and (null in _ASTROPY_NULLS or not limits.min <= null <= limits.max):
            null -= int(self.keywords["TZERO"])
        return np.asarray(stored == null)

    def _offset_type(self) -> str | None:
        declared = (self.code, self.keywords.get("TZERO"))
        unscaled = self.keywords.get("TSCAL", 1) == 1 and self.decimals is None
        return next((kind for kind, form in OFFSET_TYPES.items() if form == declared and unscaled), None)

    def _scaled(self, values: NDArray[Any], mask: NDArray[np.bool_] | None) -> pa.Array:
        scale, zero = self.keywords.get("TSCAL", 1), self.keywords.get("TZERO", 0)
        if kind := self._offset_type():
            values = flip_top_bit(values).view(kind)
        elif scale == 1 and zero and zero == int(zero) and abs(zero) < 2**62 and values.dtype.kind != "f":
            values = values.astype(np.int64) + int(zero)
        elif (scale, zero) != (1, 0):
            values = values.astype(np.float64) * scale + zero
        return from_numpy(values, mask)


def flip_top_bit(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values.view(f"u{values.itemsize}") ^ (1 << 8 * values.itemsize - 1))


def _keywords(header: Header) -> list[Header]:
    """Each column's. STIL keeps the columns after the 998th in the last one, and describes them as `XT TFORM999`."""
    count = header["XT_NCOL"] if header.get("XT_ICOL") == header["TFIELDS"] else header["TFIELDS"]
    check_columns(count)
    plain = count if count == header["TFIELDS"] else header["TFIELDS"] - 1
    return [
        {key: header[card] for key in _KEYWORDS if (card := f"{'XT ' * (number > plain)}{key}{number}") in header}
        for number in range(1, count + 1)
    ]


def column_oriented_rows(header: Header, is_declared: bool) -> int | None:
    """The rows of a colfits table: one FITS row, in which the last axis of every cell runs over the sources."""
    if header["NAXIS2"] != 1:
        return None
    lengths = {tuple(_dimensions(keywords.get("TDIM"))[-1:]) for keywords in _keywords(header)}
    last = lengths.pop() if len(lengths) == 1 else ()
    return last[0] if last and (is_declared or (last[0] > 1 and header["TFIELDS"] > 1)) else None


def fits_columns(header: Header, folded_rows: int | None) -> list[FitsColumn]:
    columns, offset = [], 0
    for keywords in _keywords(header):
        name, form = str(keywords.get("TTYPE", "")), keywords["TFORM"].strip().upper()
        if header["XTENSION"] == "TABLE":
            column = _ascii_column(name, keywords, form)
        else:
            column = _binary_column(name, keywords, form, offset, folded_rows)
        offset = column.offset + column.width * (folded_rows or 1)
        if offset > header["NAXIS1"]:
            raise ValueError("the columns are wider than NAXIS1")
        check_cell(name, column.width)
        columns.append(column)
    return columns


def _ascii_column(name: str, keywords: Header, form: str) -> FitsColumn:
    if not (parts := re.fullmatch(r"([AIFED])(\d+)(?:\.(\d+))?", form)):
        raise ValueError(f"column {name!r} has the unknown format {form!r}")
    return FitsColumn(name, keywords, parts[1], keywords["TBCOL"] - 1, int(parts[2]), decimals=int(parts[3] or 0))


def _binary_column(name: str, keywords: Header, form: str, offset: int, folded_rows: int | None) -> FitsColumn:
    if not (parts := re.match(r"(\d*)([PQ]?)([LXABIJKEDCM])", form)):
        raise ValueError(f"column {name!r} has the unknown format {form!r}")
    repeat, code, dimensions = int(parts[1] or 1), parts[3], _dimensions(keywords.get("TDIM"))
    if code in "CM":
        raise unusable(name, "complex numbers")
    if descriptor := _DESCRIPTORS.get(parts[2]):
        if repeat > 1:
            raise ValueError(f"column {name!r} has the unknown format {form!r}")
        return FitsColumn(
            name, keywords, code, offset, repeat * 2 * np.dtype(descriptor).itemsize, descriptor=descriptor
        )
    if folded_rows:
        if code == "X":
            raise unusable(name, "bits stored by column")
        repeat, dimensions = repeat // folded_rows, dimensions[:-1]
    if code == "A" and math.prod(dimensions[1:]) <= 1:
        dimensions = []
    if not dimensions or not 0 < math.prod(dimensions) <= repeat:
        dimensions = [repeat] if repeat > 1 else []
    elif folded_rows and repeat == 1:
        dimensions = []
    width = math.ceil(repeat / 8) if code == "X" else repeat * _element_bytes(code)
    return FitsColumn(name, keywords, code, offset, width, tuple(reversed(dimensions)))


def _element_bytes(code: str) -> int:
    return np.dtype(STORED_TYPES.get(code, "u1")).itemsize


def _dimensions(tdim: object) -> list[int]:
    return [int(size) for size in re.findall(r"\d+", str(tdim or ""))]
