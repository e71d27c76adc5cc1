"""FITS binary tables."""

from typing import Any, BinaryIO

import pyarrow as pa
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.arrays import declarations, numbers_and_mask, padded_bytes, properties, target_id
from targets.formats.fits_columns import BLOCK, OFFSET_TYPES, STORED_TYPES, flip_top_bit
from targets.formats.fits_header import header_bytes
from targets.formats.frames import ROLE_UTYPE
from targets.formats.headers import in_dialect, printable, recipe_lines
from targets.formats.spooling import Profile, Spool, fixed_numbers, packed

_CODES = {stored[-2:]: code for code, stored in STORED_TYPES.items()} | {"b1": "L"}
_KEYWORDS = {"unit": "TUNIT", "ucd": "TUCD", "description": "TCOMM"}


class _Column:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        dtype = profile.dtype
        # astropy applies TNULL after TZERO and the standard before, so a column avoids having both where it can.
        if profile.has_nulls and dtype.str[1:] in OFFSET_TYPES:
            dtype = profile.signed_type() or dtype
        self.dtype, self.null = profile.stored(dtype)
        kind = self.dtype.str[1:]
        self.code, self.zero = OFFSET_TYPES.get(kind) or (_CODES.get(kind, "A"), 0)
        self.repeat = profile.bytes if profile.is_text else profile.size or 1
        self.width = self.repeat * (self.dtype.itemsize or 1)

    def keywords(self) -> dict[str, str | int]:
        keywords: dict[str, str | int] = {
            "TTYPE": self.profile.field.name,
            "TFORM": f"{self.repeat if self.repeat > 1 else ''}{self.code}",
        }
        if self.profile.size == 1:
            keywords["TDIM"] = "(1)"
        if self.zero:
            keywords |= {"TSCAL": 1, "TZERO": self.zero}
        if self.null is not None:
            keywords["TNULL"] = self.null - self.zero
        known = properties(in_dialect(self.profile.field, "fits"))
        return keywords | {_KEYWORDS[key]: value for key, value in known.items()}

    def encode(self, array: pa.Array) -> NDArray[Any]:
        if self.profile.is_text:
            return padded_bytes(array, self.repeat)
        stored = fixed_numbers(*numbers_and_mask(array), self.dtype, 0 if self.code == "L" else self.null)
        return flip_top_bit(stored) if self.zero else stored


def check_fits(schema: pa.Schema) -> None:
    if len(schema) > 999:
        raise TargetsError(f"FITS holds 999 columns at most, not {len(schema)}; pull fewer, or write Parquet")
    for name in schema.names:
        if len(printable(name).replace("'", "''")) > 68:
            raise TargetsError(f"{name!r} is too long for a FITS column; give it a name of up to 68 characters with AS")


def write_fits(stream: BinaryIO, schema: pa.Schema, spool: Spool) -> None:
    columns = [_Column(profile) for profile in spool.profiles]
    row_bytes = sum(column.width for column in columns)
    cards: dict[str, str | float] = {"XTENSION": "BINTABLE", "BITPIX": 8, "NAXIS": 2, "NAXIS1": row_bytes}
    cards |= {"NAXIS2": spool.rows, "PCOUNT": 0, "GCOUNT": 1, "TFIELDS": len(columns)}
    for number, column in enumerate(columns, 1):
        cards |= {f"{key}{number}": value for key, value in column.keywords().items()}
    for number, known in enumerate(map(declarations, schema), 1):
        if "role" in known:
            cards[f"TUTYP{number}"] = ROLE_UTYPE + known["role"]
            if "epoch" in known:
                cards["JEPOCH"] = float(known["epoch"].lstrip("BJ"))
    if target := target_id(schema):
        cards["TARGET"] = target
    stream.write(header_bytes({"SIMPLE": True, "BITPIX": 8, "NAXIS": 0, "EXTEND": True}))
    stream.write(header_bytes(cards, recipe_lines(schema)))
    for batch in spool.batches(row_bytes):
        stream.write(packed([each.encode(array) for each, array in zip(columns, batch.columns, strict=True)]))
    stream.write(bytes(-spool.rows * row_bytes % BLOCK))
