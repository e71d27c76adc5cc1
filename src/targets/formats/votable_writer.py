"""VOTables in the BINARY2 encoding, packed with NumPy: astropy's writer takes a hundred times as long."""

import base64
import re
from typing import Any, BinaryIO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.arrays import (
    TEXT,
    declarations,
    is_null,
    numbers_and_mask,
    padded_bytes,
    padded_characters,
    properties,
    target_id,
)
from targets.formats.frames import ROLE_UTYPE
from targets.formats.headers import in_dialect, recipe_lines
from targets.formats.spooling import Profile, Spool, fixed_numbers, packed

_DATATYPES = {
    "b1": "boolean",
    "u1": "unsignedByte",
    "i2": "short",
    "i4": "int",
    "i8": "long",
    "f4": "float",
    "f8": "double",
}
_UINT64_DIGITS = 20
_SYSTEM = "icrs-system"  # No column's ID has a hyphen.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Column:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.count, self.null = profile.size, None
        dtype = profile.dtype if profile.is_text or profile.dtype.str[1:] in _DATATYPES else profile.signed_type()
        if profile.is_text:
            self.count, self.datatype = profile.characters, "char" if profile.is_ascii else "unicodeChar"
        elif dtype is not None:
            self.dtype, self.null = profile.stored(dtype)
            self.datatype = _DATATYPES[self.dtype.str[1:]]
        elif profile.size is None:  # No VOTable number holds integers from 2**63, but their digits stay exact.
            self.count, self.datatype = _UINT64_DIGITS, "char"
        else:
            raise self._refusal("vectors of integers above 2**63")

    def _refusal(self, what: str) -> TargetsError:
        return TargetsError(f"column {self.profile.field.name!r} holds {what}, which VOTable cannot; write Parquet")

    def declaration(self, number: int) -> str:
        known = properties(in_dialect(self.profile.field, "vounit"))
        if role := declarations(self.profile.field).get("role"):
            known |= {"ref": _SYSTEM, "utype": ROLE_UTYPE + role}
        description = known.pop("description", None)
        # Without an ID, astropy makes one from the name, and warns if that holds punctuation.
        name = self.profile.field.name
        attributes = {"name": name, "ID": name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else f"_col{number}"}
        attributes |= {"datatype": self.datatype, **({"arraysize": str(self.count)} if self.count else {}), **known}
        return "".join(
            [
                f"<FIELD {' '.join(f'{key}={quoteattr(value)}' for key, value in attributes.items())}>",
                f"<DESCRIPTION>{escape(description)}</DESCRIPTION>" if description else "",
                f'<VALUES null="{self.null}"/>' if self.null is not None else "",
                "</FIELD>\n",
            ]
        )

    def encode(self, array: pa.Array) -> NDArray[Any]:
        if self.datatype == "char":
            return padded_bytes(array.cast(TEXT), self.count or 1)
        if self.datatype == "unicodeChar":
            points = padded_characters(array, self.count or 1).view("<u4").reshape(len(array), -1)
            if points.max() > 0xFFFF:
                raise self._refusal("characters beyond U+FFFF")
            return points.astype(np.uint16)
        return fixed_numbers(
            *numbers_and_mask(array), self.dtype, ord("?") if self.datatype == "boolean" else self.null
        )


def _system(schema: pa.Schema) -> str:
    """For the columns that are the position, which are in ICRS."""
    for known in map(declarations, schema):
        if "role" in known:
            epoch = f" epoch={quoteattr(known['epoch'])}" if "epoch" in known else ""
            return f'<COOSYS ID="{_SYSTEM}" system="ICRS"{epoch}/>\n'
    return ""


def write_votable(stream: BinaryIO, schema: pa.Schema, spool: Spool) -> None:
    columns = [_Column(profile) for profile in spool.profiles]
    target, recipe = target_id(schema), "\n".join(recipe_lines(schema))
    head = [
        '<?xml version="1.0" encoding="UTF-8"?>\n',
        '<VOTABLE version="1.4" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">\n',
        f'<RESOURCE>\n{_system(schema)}<TABLE nrows="{spool.rows}">\n',
        f"<DESCRIPTION>{escape(recipe)}</DESCRIPTION>\n" if recipe else "",
        f'<PARAM name="target" datatype="char" arraysize="*" value={quoteattr(target)}/>\n' if target else "",
        *(column.declaration(number) for number, column in enumerate(columns, 1)),
        '<DATA><BINARY2><STREAM encoding="base64">\n',
    ]
    stream.write(_NOT_XML.sub(" ", "".join(head)).encode())
    pending = b""
    for batch in spool.batches(sum(8 * (column.count or 1) for column in columns)):
        flags = np.packbits(np.column_stack([is_null(array) for array in batch.columns]), axis=1)
        pending += packed([flags, *(each.encode(array) for each, array in zip(columns, batch.columns, strict=True))])
        # Base64 takes three bytes at a time, and may be padded only at the very end.
        whole = len(pending) - len(pending) % 3
        stream.write(base64.b64encode(memoryview(pending)[:whole]) + b"\n")
        pending = pending[whole:]
    stream.write(base64.b64encode(pending) + b"\n</STREAM></BINARY2></DATA>\n</TABLE>\n</RESOURCE>\n</VOTABLE>\n")
