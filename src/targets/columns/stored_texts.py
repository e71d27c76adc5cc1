"""Texts as a segment's file has them. Tests and hashes read them there, and only `values` copies them out."""

from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns.column import Array, Column, pooled
from targets.columns.loading import kernels_pay
from targets.columns.types import Type
from targets.memo import cached_property

_SAMPLED = 256  # rows, for a guess at the room that all need


class StoredTexts(Column):
    """Each starts at its place in `data`, after its length. At least 16 bytes that can be read follow `data`."""

    data: Array
    starts: Column

    def __init__(self, type_: Type, data: Array, starts: Column) -> None:
        for name, value in {"type": type_, "valid": None, "complete": False, "data": data, "starts": starts}.items():
            object.__setattr__(self, name, value)

    @cached_property
    def values(self) -> pa.Array:
        return self._gathered() if len(self) and kernels_pay(4 * len(self)) else self._taken()

    def __len__(self) -> int:
        return len(self.starts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.type, self.values)

    def at_hand(self) -> Column:
        return Column(self.type, self.values)

    def known(self) -> Array | None:
        return self.starts.known()

    def take(self, index: slice | Array) -> Column:
        if "values" in vars(self):
            return super().take(index)
        return StoredTexts(self.type, self.data, self.starts.take(index))

    def _lengths(self, starts: Array) -> Array:
        lengths: Array = np.ndarray(len(self.data) - 3, "<u4", self.data, strides=(1,))[starts - 4]
        return lengths

    def _taken(self) -> pa.Array:
        """Seen as an Arrow array, the file's even items are our texts and its odd ones what lies between."""
        if not len(starts := self.starts.values):
            return Column.nulls(0, self.type).values
        ascend = (starts[1:] > starts[:-1]).all()
        starts, places = (starts, np.arange(len(starts))) if ascend else np.unique(starts, return_inverse=True)
        offsets = np.stack([starts, starts + self._lengths(starts)], axis=1)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        spaced = pa.Array.from_buffers(pa.large_string(), 2 * len(starts) - 1, buffers)
        return spaced.take(Column.of(2 * places, self.starts.valid).to_arrow())

    def _gathered(self) -> pa.Array:
        from targets.columns.row_kernels import gather_texts

        starts, offsets = self.starts.frozen(), pooled(len(self) + 1, np.int64)
        typical = np.quantile(self._lengths(starts[:: len(self) // _SAMPLED + 1]), 0.75)
        offsets[0], texts, done = 0, pooled(int(len(self) * (typical + 1)) + 64, np.uint8), 0
        while (done := gather_texts(self.data, starts, offsets, texts, done)) < len(self):
            copied, texts = texts[: offsets[done]], pooled(2 * len(texts), np.uint8)
            texts[: len(copied)] = copied
        known = self.starts.to_arrow().buffers()[0]
        return pa.Array.from_buffers(pa.large_string(), len(self), [known, pa.py_buffer(offsets), pa.py_buffer(texts)])
