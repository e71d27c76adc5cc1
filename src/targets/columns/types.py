"""The types of attributes, and what describes an attribute beside its values."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from targets.errors import TargetsError

_ARROW = {
    **{name: pa.from_numpy_dtype(np.dtype(name)) for name in ("bool", "float32", "float64")},
    **{f"{sign}int{bits}": getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "text": pa.large_string(),
    "bytes": pa.large_binary(),  # never an attribute's: the cache packs lists of pairs in it
}
_FROM_ARROW = {arrow: name for name, arrow in _ARROW.items()}


@dataclass(frozen=True)
class Type:
    dtype: str  # NumPy's name, or "text", "null" (no value yet), or "unknown" (a calculator's, before it runs)
    width: int | None = None  # of a vector
    unit: str | None = None  # only where a calculator declared none and returned a Quantity

    @classmethod
    def from_arrow(cls, arrow: pa.DataType) -> Self:
        if pa.types.is_fixed_size_list(arrow):
            return cls(_FROM_ARROW[arrow.value_type], arrow.list_size)
        return cls(_FROM_ARROW[arrow])

    def to_arrow(self) -> pa.DataType:
        element = pa.float64() if self.is_open else _ARROW[self.dtype]
        return element if self.width is None else pa.list_(element, self.width)

    @property
    def is_open(self) -> bool:
        """Whether it may yet turn out to be anything."""
        return self.dtype in ("null", "unknown")

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def is_integer(self) -> bool:
        return "int" in self.dtype

    @property
    def is_text(self) -> bool:
        return self.dtype in ("text", "bytes")

    def __str__(self) -> str:
        return self.dtype if self.width is None else f"{self.dtype}[{self.width}]"


BOOL, INTEGER, FLOAT, TEXT = Type("bool"), Type("int64"), Type("float64"), Type("text")
NULL, UNKNOWN = Type("null"), Type("unknown")


def promote(types: Iterable[Type]) -> Type:
    """The narrowest type that holds them all."""
    distinct = set(types) - {NULL}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else NULL
    if UNKNOWN in distinct:
        return UNKNOWN
    if len({(each.is_text, each.width, each.unit) for each in distinct}) > 1:
        names = sorted(f"{each} in {each.unit}" if each.unit else str(each) for each in distinct)
        raise TargetsError(f"cannot mix {' and '.join(names)} in one attribute")
    dtype = np.result_type(*(each.dtype for each in distinct)).name
    if dtype == "float64" and not any(each.is_float for each in distinct):
        dtype = "uint64"  # NumPy would round ids to mix signed with unsigned
    return replace(distinct.pop(), dtype=dtype)


def same_unit(first: str, second: str) -> bool:
    """However they are spelled: km/s is km s-1."""
    if first.replace(" ", "") == second.replace(" ", ""):
        return True
    from astropy import units

    with warnings.catch_warnings(action="ignore"):
        return bool(units.Unit(first, parse_strict="silent") == units.Unit(second, parse_strict="silent"))


@dataclass(frozen=True)
class Attribute:
    name: str
    type: Type = UNKNOWN
    unit: str | None = None
    ucd: str | None = None
    description: str | None = None

    @classmethod
    def from_field(cls, field: pa.Field) -> Self:
        notes = {key.decode(): value.decode() for key, value in (field.metadata or {}).items() if value}
        return cls(field.name, Type.from_arrow(field.type), *map(notes.get, ("unit", "ucd", "description")))

    def to_field(self) -> pa.Field:
        notes = {"unit": self.unit or self.type.unit, "ucd": self.ucd, "description": self.description}
        return pa.field(self.name, self.type.to_arrow(), metadata={key: text for key, text in notes.items() if text})
