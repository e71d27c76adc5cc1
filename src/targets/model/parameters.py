"""The values that parameters take."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from targets.model.identity import canonical, encode, record
from targets.snapshots import Snapshot


@record
@dataclass(frozen=True)
class Numbers:
    """A short list of numbers, kept in the Target itself so that expressions can use it too."""

    container: str  # "list", "tuple", or an array's dtype
    values: tuple[float, ...]

    def unpacked(self) -> Any:
        if self.container in ("list", "tuple"):
            return list(self.values) if self.container == "list" else self.values
        return np.array(self.values, self.container)

    def __repr__(self) -> str:
        return "[" + ", ".join([*map(repr, self.values[:6]), *["..."] * (len(self.values) > 6)]) + "]"


@record
@dataclass(frozen=True)
class StoredFile:
    """What `store.file` gives."""

    key: str
    as_text: bool = False  # it was given as a str, and reaches the calculator as one

    def __repr__(self) -> str:
        return f"<file {self.key[:8]}{self.key[64:]}>"


@record
@dataclass(frozen=True)
class PlainPath:
    """A `Path` that is not data, such as a log's."""

    text: str

    def __repr__(self) -> str:
        return self.text


@record
@dataclass(frozen=True)
class StoredObject:
    """What `store.object` gives."""

    snapshot: Snapshot
    label: str

    def __repr__(self) -> str:
        return f"<{self.label}>"


@record
@dataclass(frozen=True)
class Required:
    """In place of a default, where there is none."""

    def __repr__(self) -> str:
        return "<required>"


Value: TypeAlias = bool | int | float | str | Numbers | PlainPath | StoredFile | StoredObject | None
Parameters: TypeAlias = tuple[tuple[str, Value], ...]


def same(first: Value, second: Value) -> bool:
    """Stricter than `==`, which takes 1 for 1.0 and NaN for something new."""
    return canonical(encode(first)) == canonical(encode(second))
