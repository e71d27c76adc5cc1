"""A first pass over batches, for formats whose header must state widths and null values before any row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.arrays import (
    TEXT,
    element_type,
    elements,
    is_ascii,
    largest,
    most_characters,
    numbers_and_mask,
    numpy_type,
    vector_size,
)
from targets.formats.parts import BATCH_BYTES, WRITING_CACHE, cached_rows

# How many values at the far end of an integer type are watched, to find one that is free to stand for null.
_CANDIDATES = 1 << 16


class Profile:
    """What one column holds, over all batches."""

    def __init__(self, field: pa.Field) -> None:
        self.field = field
        self.size = vector_size(field.type)
        self.shape = () if self.size is None else (self.size,)
        self.is_text = field.type == TEXT
        self.dtype = np.dtype("S" if self.is_text else numpy_type(element_type(field.type)))
        self.has_nulls = False
        self.is_ascii = True
        self.bytes = self.characters = 1
        self.highest = 0
        self._taken = np.zeros(min(_CANDIDATES, 256**self.dtype.itemsize), bool)

    def add(self, array: pa.Array) -> None:
        values = elements(array)
        self.has_nulls |= values.null_count > 0
        if self.is_text:
            self.is_ascii &= is_ascii(values)
            self.bytes = max(self.bytes, largest(pc.binary_length(values)))
            self.characters = max(self.characters, most_characters(values))
        elif self.dtype.kind in "iu":
            numbers = numbers_and_mask(values.drop_null())[0]
            self.highest = int(numbers.max(initial=self.highest))
            distances = (numbers ^ _far_end(self.dtype)).view(f"u{self.dtype.itemsize}")
            self._taken[distances[distances < len(self._taken)]] = True

    def signed_type(self) -> np.dtype[Any] | None:
        """The next signed type that holds all of this integer column's values, if there is one."""
        return np.dtype(f"i{min(8, 2 * self.dtype.itemsize)}") if self.highest < 2**63 else None

    def stored(self, dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int | None]:
        """`dtype`, or a wider one if no value of it is free, and the value that stands for null if one is needed."""
        if not self.has_nulls or dtype.kind not in "iu":
            return dtype, None
        if dtype == self.dtype and not self._taken.all():
            return dtype, _far_end(dtype) ^ int(self._taken.argmin())
        wider = self.signed_type()
        if wider is None or wider == self.dtype:
            raise TargetsError(f"column {self.field.name!r} leaves no value free to stand for null; write Parquet")
        return wider, _far_end(wider)


def _far_end(dtype: np.dtype[Any]) -> int:
    return int(np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max)


class Spool:
    """Batches that were put aside, and the profiles of their columns."""

    def __init__(self, file: Any, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        self._file = file
        self.profiles = [Profile(field) for field in schema]
        self.rows = 0
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                self.rows += batch.num_rows
                for profile, column in zip(self.profiles, batch.columns, strict=True):
                    profile.add(column)
                writer.write_batch(batch)

    def batches(self, row_bytes: int) -> Iterator[pa.RecordBatch]:
        """The batches again, in slices that stay small when each row is padded to `row_bytes`."""
        step = cached_rows(row_bytes, WRITING_CACHE)
        self._file.seek(0)
        for batch in pa.ipc.open_stream(self._file):
            for start in range(0, batch.num_rows, step):
                yield batch.slice(start, step)


@contextmanager
def spooled(folder: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[Spool]:
    # Beside the destination, since the system's temporary folder is often small or held in memory.
    with SpooledTemporaryFile(BATCH_BYTES, dir=str(folder)) as file:
        yield Spool(file, schema, batches)


def packed(columns: list[NDArray[Any]]) -> bytes:
    """Columns as big-endian rows."""
    layout = [(f"f{index}", each.dtype.newbyteorder(">"), each.shape[1:]) for index, each in enumerate(columns)]
    rows = np.empty(len(columns[0]), layout)
    for (name, *_), column in zip(layout, columns, strict=True):
        rows[name] = column
    return rows.tobytes()


def fixed_numbers(
    values: NDArray[Any], mask: NDArray[np.bool_] | None, dtype: np.dtype[Any], null: int | None
) -> NDArray[Any]:
    """Numbers as `dtype`, or booleans as the letters T and F, with `null` where masked. Floats hold NaN already."""
    stored = np.where(values, np.uint8(ord("T")), np.uint8(ord("F"))) if dtype.kind == "b" else values.astype(dtype)
    if mask is not None and null is not None:
        stored[mask] = null
    return stored
