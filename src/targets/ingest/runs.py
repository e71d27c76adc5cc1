"""Sorted runs, put aside until they are merged: the first in memory, and the rest in a scratch file for each column.

The files are read, not mapped: their pages would pile up in the process.
"""

import math
import os
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from targets.columns import Array, Column, Type, pooled
from targets.storage.files import mapped

HELD_BYTES = 128 << 20
CELLS = -1  # the last column of a run
_Aside: TypeAlias = Array | int  # an array, or where it starts in the file


@dataclass(frozen=True, slots=True)
class Piece:
    """Some rows of a column. For text, the values are offsets into its bytes."""

    type: Type
    rows: int
    bytes: int
    path: Path
    values: _Aside
    valid: _Aside | None = None
    text: _Aside | None = None

    def searchable(self) -> Array:
        """Its numbers, mapped while they are held, so that a search reads only a few of them."""
        if isinstance(self.values, int):
            return np.frombuffer(mapped(self.path), self.type.dtype, self.rows, self.values)
        return self.values


Run: TypeAlias = list[Piece]
Slice: TypeAlias = tuple[Run, int, int]


class Scratch:
    def __init__(self, folder: Path) -> None:
        self._path, self._lock = cache(lambda place: folder / f"{place}.run"), threading.Lock()
        self._room, self._sizes = HELD_BYTES, Counter[int]()

    def put(self, place: int, column: Column) -> Piece:
        arrays, path = _arrays(column), self._path(place)
        size = sum(each.nbytes for each in arrays.values())
        with self._lock:
            if size <= self._room:
                self._room -= size
                return Piece(column.type, len(column), size, path, **arrays)
            start = self._sizes[place]
            self._sizes[place] += size
        starts = {}
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.seek(start)
            for name, array in arrays.items():
                starts[name] = file.tell()
                file.write(np.ascontiguousarray(array).data)
        return Piece(column.type, len(column), size, path, **starts)

    def release(self, place: int) -> None:
        """The system can then use its pages for the next column, and need not write them to disk."""
        self._path(place).unlink(missing_ok=True)


def _arrays(column: Column) -> dict[str, Array]:
    arrays = {"values": column.values}
    if column.type.is_text:
        _, offsets, data = column.values.buffers()
        ends = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.values.offset)
        arrays = {"values": ends - ends[0], "text": np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]}
    if not column.type.is_float and (known := column.known()) is not None:
        arrays["valid"] = known
    return arrays


def read_column(slices: list[Slice], place: int) -> Column:
    pieces = [(run[place], start, stop) for run, start, stop in slices]
    first, rows = pieces[0][0], sum(stop - start for _, start, stop in pieces)
    shape = (rows,) if first.type.width is None else (rows, first.type.width)
    valid = np.ones(shape, bool) if any(piece.valid is not None for piece, _, _ in pieces) else None
    with ExitStack() as held:
        file = cache(lambda: held.enter_context(first.path.open("rb", 0)).fileno())

        def fill(aside: _Aside, start: int, array: Array) -> Array:
            if not isinstance(aside, int):
                array[:] = aside[start : start + len(array)]
            elif os.preadv(file(), [array.data], aside + start * array.strides[0]) != array.nbytes:
                raise OSError(f"{first.path} was cut short")
            return array

        is_text = first.type.is_text
        values = pooled(rows + 1, np.int64) if is_text else pooled(math.prod(shape), first.type.dtype).reshape(shape)
        texts, at, size = [], 0, 0
        for piece, start, stop in pieces:
            end = at + stop - start
            if valid is not None and piece.valid is not None:
                fill(piece.valid, start, valid[at:end])
            own = fill(piece.values, start, values[at : end + is_text])
            if piece.text is not None:
                texts.append((piece.text, int(own[0]), size, size := size + int(own[-1] - own[0])))
                own += size - own[-1]
            at = end
        if not is_text:
            return Column(first.type, values, valid)
        data = pooled(size, np.uint8)
        for aside, start, at, end in texts:
            fill(aside, start, data[at:end])
    bits = None if valid is None else Column.of(valid).to_arrow().buffers()[1]
    buffers = [bits, pa.py_buffer(values), pa.py_buffer(data)]
    return Column(first.type, pa.Array.from_buffers(pa.large_string(), rows, buffers))
