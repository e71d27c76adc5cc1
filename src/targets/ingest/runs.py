"""Sorted runs on disk. They are read, not mapped: the pages of hundreds of runs would pile up in the process."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Array, Column, Type
from targets.storage.files import mapped

CELLS = -1  # the last column


@dataclass(frozen=True)
class _Place:
    """Where a column's arrays start in the file. For text, the values are offsets into its bytes."""

    type: Type
    values: int
    valid: int | None
    text: int | None
    bytes: int


@dataclass(frozen=True)
class SortedRun:
    path: Path
    rows: int
    columns: list[_Place]

    @staticmethod
    def write(path: Path, columns: Iterable[Column]) -> "SortedRun":
        places, rows = [], 0
        with path.open("wb") as file:
            for column in columns:
                start, rows, values, text = file.tell(), len(column), column.values, None
                known = None if column.type.is_float else column.known()
                if column.type.is_text:
                    lengths = Column.from_arrow(pc.binary_length(values).fill_null(0)).values
                    data = np.frombuffer(values.buffers()[2] or b"", np.uint8)  # compact, as it was just gathered
                    values = np.concatenate([[0], np.cumsum(lengths)])
                    text = _put(file, data[: values[-1]])
                valid = None if known is None else _put(file, known)
                places.append(_Place(column.type, _put(file, values), valid, text, file.tell() - start))
        return SortedRun(path, rows, places)

    def cells(self) -> Array:
        """Mapped while they are held, so that a search reads only a few of them."""
        return np.frombuffer(mapped(self.path), np.int64, self.rows, self.columns[CELLS].values)


Slice: TypeAlias = tuple[SortedRun, int, int]


def read_column(slices: list[Slice], place: int) -> Column:
    type_, rows = slices[0][0].columns[place].type, sum(stop - start for _, start, stop in slices)
    shape = (rows,) if type_.width is None else (rows, type_.width)
    values = np.zeros(rows + 1, np.int64) if type_.is_text else pooled(math.prod(shape), type_.dtype).reshape(shape)
    valid = np.ones(shape, bool) if any(run.columns[place].valid is not None for run, _, _ in slices) else None
    texts, at = [], 0
    for run, start, stop in slices:
        where, end = run.columns[place], at + stop - start
        with run.path.open("rb") as file:
            if valid is not None and where.valid is not None:
                _fill(file, where.valid, start, valid[at:end])
            if where.text is None:
                _fill(file, where.values, start, values[at:end])
            else:
                offsets = _fill(file, where.values, start, np.empty(stop - start + 1, np.int64))
                texts.append(_fill(file, where.text, offsets[0], np.empty(offsets[-1] - offsets[0], np.uint8)))
                values[at : end + 1] = offsets + (values[at] - offsets[0])
        at = end
    if not type_.is_text:
        return Column(type_, values, valid)
    bits = None if valid is None else Column.of(valid).to_arrow().buffers()[1]
    buffers = [bits, pa.py_buffer(values), pa.py_buffer(np.concatenate(texts))]
    return Column(type_, pa.Array.from_buffers(pa.large_string(), rows, buffers))


def pooled(count: int, dtype: str) -> Array:
    """An empty array from Arrow's pool, which uses memory again. NumPy would have the system clear new pages."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def _put(file: BinaryIO, array: Array) -> int:
    start = file.tell()
    file.write(np.ascontiguousarray(array).data)
    return start


def _fill(file: BinaryIO, start: int, first_row: int, array: Array) -> Array:
    file.seek(start + first_row * (array.strides[0] or array.itemsize))
    if file.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:  # type: ignore[attr-defined]
        raise OSError(f"{file.name} was cut short")
    return array
