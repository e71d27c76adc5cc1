"""The columns that a VOTable declares."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.arrays import (
    TEXT,
    described,
    from_numpy,
    null_where,
    offsets_of,
    scalar,
    shaped,
    unusable,
    with_declarations,
)
from targets.formats.frames import declared_frame, role_in_utype
from targets.formats.limits import check_cell, check_columns

# The type of each datatype's elements, and the bits that one takes in a binary stream.
_DATATYPES = {
    "boolean": (pa.bool_(), 8),
    "bit": (pa.bool_(), 1),
    "unsignedbyte": (pa.uint8(), 8),
    "short": (pa.int16(), 16),
    "int": (pa.int32(), 32),
    "long": (pa.int64(), 64),
    "float": (pa.float32(), 32),
    "double": (pa.float64(), 64),
    "char": (TEXT, 8),
    "unicodechar": (TEXT, 16),
    # Not in the standard, but in use.
    "unsignedshort": (pa.uint16(), 16),
    "unsignedint": (pa.uint32(), 32),
    "unsignedlong": (pa.uint64(), 64),
}
_SPELLINGS = {"string": "char", "unicodestring": "unicodechar", "integer": "int"}


@dataclass(frozen=True)
class VoColumn:
    name: str
    datatype: str  # in lower case
    dimensions: tuple[int, ...]  # those of fixed size, the fastest first
    is_variable: bool  # whether a last dimension of any size follows them
    null: str | None

    @property
    def element(self) -> pa.DataType:
        return _DATATYPES[self.datatype][0]

    @property
    def bits(self) -> int:
        return _DATATYPES[self.datatype][1]

    @property
    def count(self) -> int:
        """The elements in a cell, or in each step of its last dimension if that is variable."""
        return math.prod(self.dimensions)

    @property
    def is_text(self) -> bool:
        """One text to a cell."""
        return self.element == TEXT and len(self.dimensions) + self.is_variable < 2

    @property
    def is_scalar(self) -> bool:
        return self.is_text or not (self.dimensions or self.is_variable)

    @property
    def type(self) -> pa.DataType:
        return self.cells(pa.nulls(0, self.element), np.zeros(0, np.int64)).type

    def cells(self, values: pa.Array, counts: NDArray[np.int64], absent: NDArray[np.bool_] | None = None) -> pa.Array:
        """The column from its values end to end. `counts` are the elements, or characters, in each variable cell."""
        if self.null is not None and len(values):
            with suppress(pa.ArrowInvalid):  # A null that the type cannot hold marks nothing.
                values = null_where(values, pc.equal(values, scalar(self.null).cast(self.element)))
        if not self.is_scalar:
            for size in self.dimensions[self.element == TEXT :]:
                values = shaped(values, size)
            if self.is_variable:
                values = pa.LargeListArray.from_arrays(offsets_of(counts // self.count), values)
        return values if absent is None else null_where(values, from_numpy(absent))

    def check_counts(self, counts: NDArray[np.int64], first_row: int) -> None:
        wrong = counts % self.count != 0 if self.is_variable else (counts != self.count) & (counts != 0)
        if wrong.any():
            row = int(wrong.argmax())
            raise TargetsError(
                f"column {self.name!r} has {counts[row]} values in row {first_row + row + 1}, which does not fit its "
                "arraysize; correct one of them"
            )


class Declarations:
    """What a document says of its tables' columns."""

    def __init__(self, root: Element) -> None:
        self._by_id = {(each.tag, each.get("ID")): each for each in root.iter() if each.get("ID")}
        self._systems = list(root.iter("COOSYS"))
        # A column may get its frame from a group that lists it, or from a COOSYS that does.
        self._listed: dict[str | None, Element] = {}
        for holder in (*root.iter("GROUP"), *self._systems):
            system = holder if holder.tag == "COOSYS" else self._by_id.get(("COOSYS", holder.get("ref")))
            if system is not None:
                self._listed |= {each.get("ref", ""): system for each in holder.findall("FIELDref")}

    def _elements(self, table: Element) -> list[Element]:
        elements = table.findall("FIELD") or self._by_id.get(("TABLE", table.get("ref")), table).findall("FIELD")
        check_columns(len(elements))
        return elements

    def fields(self, table: Element) -> list[pa.Field]:
        """With names and declarations, but no types."""
        elements = self._elements(table)
        systems = [self._by_id.get(("COOSYS", each.get("ref")), self._listed.get(each.get("ID"))) for each in elements]
        if len(self._systems) == 1 and all(system is None for system in systems):
            # A frame that nothing refers to is meant for the equatorial positions.
            implied = _frame(self._systems[0]).get("frame", "").startswith(("icrs", "fk"))
            systems = [self._systems[0] if implied and not each.get("ref") else None for each in elements]
        fields = []
        for element, system in zip(elements, systems, strict=True):
            description = " ".join((element.findtext("DESCRIPTION") or "").split())
            known = {"unit": element.get("unit"), "ucd": element.get("ucd"), "description": description}
            field = described(_name(element), pa.null(), **known, role=role_in_utype(element.get("utype")))
            fields.append(field if system is None else with_declarations(field, **_frame(system)))
        return fields

    def columns(self, table: Element) -> list[VoColumn]:
        return [self._column(element) for element in self._elements(table)]

    def _column(self, element: Element) -> VoColumn:
        name, datatype = _name(element), element.get("datatype", "char").strip().lower()
        datatype = _SPELLINGS.get(datatype, datatype)
        if "complex" in datatype:
            raise unusable(name, "complex numbers")
        size = element.get("arraysize", "").replace(" ", "")
        if datatype not in _DATATYPES or not re.fullmatch(r"(0*[1-9]\d{0,17}x)*\d{0,18}\*?", size):
            raise TargetsError(
                f"column {name!r} has the unknown datatype {datatype!r} or arraysize {size!r}; correct its FIELD"
            )
        is_variable = size.endswith("*")
        dimensions = tuple(map(int, filter(None, size.split("x")[: -1 if is_variable else None])))
        if dimensions == (1,) and not is_variable:  # Many services write this for a single value.
            dimensions = ()
        values = element.find("VALUES")
        null = None if values is None else self._by_id.get(("VALUES", values.get("ref")), values).get("null")
        column = VoColumn(name, datatype, dimensions, is_variable, null and null.strip())
        if not column.is_text:  # Services declare text of any width, which only a binary stream fills.
            check_cell(name, column.count * max(column.bits // 8, 1))
            if not column.count:
                raise TargetsError(f"column {name!r} has the arraysize 0; correct or remove its FIELD")
        return column


def _name(element: Element) -> str:
    return element.get("name") or element.get("ID") or ""


def _frame(system: Element) -> dict[str, str]:
    return declared_frame(system.get("system"), system.get("equinox"), system.get("epoch"))
