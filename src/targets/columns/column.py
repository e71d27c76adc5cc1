"""The values of one attribute for some rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns.loading import kernels_pay
from targets.columns.types import NULL, Type, promote
from targets.errors import TargetsError

Array: TypeAlias = npt.NDArray[Any]
_SOME, _MANY = 1 << 10, 1 << 13


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    """A null is NaN in floats, an Arrow null in text, and False in `valid` for integers and booleans."""

    type: Type
    values: Any  # a NumPy array, (n,) or (n, width); for text an Arrow array
    valid: Array | None = None  # shaped like the values; None when all are valid
    complete: bool = False  # known to have no nulls, which saves looking for NaN

    @staticmethod
    def of(values: Array, valid: Array | None = None) -> "Column":
        type_ = Type(_DTYPE_NAMES[values.dtype], values.shape[1] if values.ndim == 2 else None)
        if valid is None or valid.all():
            return Column(type_, values)
        if type_.is_float:
            return Column(type_, np.where(valid, values, values.dtype.type(np.nan)))
        return Column(type_, values, np.broadcast_to(valid, values.shape))

    @staticmethod
    def nulls(count: int, type_: Type = NULL) -> "Column":
        if type_.is_text:
            return Column(type_, pa.nulls(count, type_.to_arrow()))
        shape = (count,) if type_.width is None else (count, type_.width)
        if type_.is_float or type_.is_open:
            return Column(type_, np.full(shape, np.nan, "float64" if type_.is_open else type_.dtype))
        return Column(type_, np.zeros(shape, type_.dtype), np.zeros(shape, bool))

    @staticmethod
    def from_arrow(array: pa.Array) -> "Column":
        type_ = Type.from_arrow(array.type)
        if type_.is_text:
            return Column(type_, array)
        width = type_.width
        flat = array if width is None else array.values.slice(array.offset * width, len(array) * width)
        if not len(flat):
            return Column.nulls(len(array), type_)
        data = flat.buffers()[1]
        if type_.dtype == "bool":
            values = _unpack(data, flat)
        else:
            values = np.frombuffer(data, type_.dtype, flat.offset + len(flat))[flat.offset :]
        valid = _unpack(flat.buffers()[0], flat) if flat.null_count else None
        if width is not None:
            values = values.reshape(-1, width)
            valid = None if valid is None else valid.reshape(-1, width)
            if array.null_count:
                valid = _unpack(array.buffers()[0], array)[:, None] & (True if valid is None else valid)
        return Column.of(values, valid)

    def to_arrow(self, *, keep_nan: bool = False) -> pa.Array:
        if self.type.is_text:
            return self.values
        values, known = np.ascontiguousarray(self.values).reshape(-1), self.valid if keep_nan else self.known()
        buffers = [
            None if known is None else _pack(known),
            _pack(values) if values.dtype == bool else pa.py_buffer(values),
        ]
        arrow = self.type.to_arrow()
        if self.type.width is None:
            return pa.Array.from_buffers(arrow, len(values), buffers)
        flat = pa.Array.from_buffers(arrow.value_type, len(values), buffers)
        return pa.Array.from_buffers(arrow, len(self), [None], children=[flat])

    def __len__(self) -> int:
        return len(self.values)

    def at_hand(self) -> "Column":
        """With no work put off."""
        return self

    def known(self) -> Array | None:
        """Which values are not null, element by element; None when all are known."""
        if self.complete:
            return None
        if self.type.is_text:
            return _unpack(self.values.buffers()[0], self.values) if self.values.null_count else None
        known = self.values == self.values if self.values.dtype.kind == "f" else self.valid
        return None if known is None or known.all() else known

    def frozen(self) -> Array:
        """The values, contiguous and read-only: Numba would compile a kernel anew for each other kind of array."""
        return _frozen(self.values)

    def null_rows(self) -> Array:
        """Which rows are null; a vector is when all its elements are."""
        known = self.known()
        if known is None:
            return np.zeros(len(self), bool)
        return np.asarray(~(known if known.ndim == 1 else known.any(axis=1)))

    def take(self, index: slice | Array) -> "Column":
        if isinstance(index, slice):
            return Column(
                self.type, self.values[index], None if self.valid is None else self.valid[index], self.complete
            )
        if self.type.is_text:
            return Column(self.type, self.values.take(Column.of(index).to_arrow()))
        valid = None if self.valid is None else _gather(self.valid, index)
        return Column(self.type, _gather(self.values, index), valid, self.complete)

    @property
    def fits_in_floats(self) -> bool:
        return "int64" not in self.type.dtype or bool(np.abs(self.values, dtype=float).max(initial=0) < 2**53)

    def widened(self, type_: Type) -> "Column":
        """As `cast`, for values that came in several types by chance, and must not change."""
        if type_.is_float and not self.fits_in_floats:
            raise TargetsError("some values are floats and others integers that a float would round; return one type")
        return self.cast(type_)

    def cast(self, type_: Type) -> "Column":
        """The same values in a type that `promote` gave."""
        if type_ == self.type:
            return self
        if self.type == NULL:
            return Column.nulls(len(self), type_)
        if {type_.dtype[0], self.type.dtype[0]} == {"i", "u"} and not np.can_cast(self.type.dtype, type_.dtype):
            limits = np.iinfo(type_.dtype)
            outside = (self.values < limits.min) | (self.values > limits.max)
            if (outside := outside if self.valid is None else outside & self.valid).any():
                raise TargetsError(f"integer overflow: {self.values[outside].flat[0]} does not fit in {type_.dtype}")
        cast = Column.of(self.values.astype(type_.dtype), self.valid)
        return Column(type_, cast.values, cast.valid)


def pooled(count: int, dtype: npt.DTypeLike) -> Array:
    """Like `np.empty`. Arrow's pool keeps freed pages, and new ones from the system cost more than most kernels."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def keep_freed_pages() -> None:
    """Once glibc has freed so large a block, it keeps the pages of smaller ones, which NumPy then uses again."""
    np.empty(31 << 20, np.uint8)


def concatenate(columns: Sequence[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    type_ = promote(column.type for column in columns)
    parts = [column.cast(type_) for column in columns]
    if not parts:
        return Column.nulls(0)
    if type_.is_text:
        return Column(type_, pa.concat_arrays([part.values for part in parts]))
    valid = None
    if any(part.valid is not None for part in parts):
        valid = np.concatenate([np.ones(p.values.shape, bool) if p.valid is None else p.valid for p in parts])
    return Column(type_, np.concatenate([part.values for part in parts]), valid, all(p.complete for p in parts))


def assemble(count: int, parts: Sequence[tuple[slice | Array, Column]]) -> Column:
    """A column from parts, each with its ascending places. Places do not repeat; the rest are null."""
    runs = sorted(((*span_of(places), column) for places, column in parts), key=lambda run: run[0])
    if sum(len(run[2]) for run in runs) == count and all(stop - start == len(own) for start, stop, own in runs):
        return concatenate([column for *_, column in runs])
    type_ = promote(column.type for _, column in parts)
    if type_.is_float:
        values = Column.nulls(count, type_).values
        for places, column in parts:
            values[places] = column.cast(type_).values
        return Column(type_, values)
    joined = concatenate([*(column for _, column in parts), Column.nulls(1)])
    index, start = np.full(count, len(joined) - 1), 0
    for places, column in parts:
        index[places] = np.arange(start, start + len(column))
        start += len(column)
    return joined.take(index)


def span_of(places: slice | Array) -> tuple[int, int]:
    """The first of ascending places, and one past the last."""
    if isinstance(places, slice):
        return places.start, places.stop
    return (int(places[0]), int(places[-1]) + 1) if len(places) else (0, 0)


# Looking a name up is ten times quicker than `dtype.name`, which small requests would notice.
_DTYPE_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bhilqBHILQfd"}


def _frozen(values: Array) -> Array:
    view: Array = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def _gather(values: Array, index: Array) -> Array:
    if len(index) < _SOME or values.ndim > 1 or not values.flags.c_contiguous:
        return values.take(index, axis=0)
    if index.dtype == np.int64 and kernels_pay(len(index)):
        from targets.columns.row_kernels import gather

        gathered = pooled(len(index), bits := f"u{values.itemsize}")
        gather(_frozen(values.view(bits)), _frozen(index), gathered)
        return gathered.view(values.dtype)
    if len(index) < _MANY:
        return values.take(index)
    # Arrow's loop has more reads from memory under way at once, and takes half the time.
    words = Column.of(values.view(f"u{values.itemsize}")).to_arrow()
    taken = pc.take(words, Column.of(index).to_arrow(), boundscheck=False)
    return np.frombuffer(taken.buffers()[1], values.dtype, len(index))


def _pack(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, axis=None, bitorder="little"))


def _unpack(bits: pa.Buffer, array: pa.Array) -> Array:
    first, skip = divmod(array.offset, 8)
    flags = np.unpackbits(np.frombuffer(bits, np.uint8)[first:], count=skip + len(array), bitorder="little")
    return flags[skip:].view(bool)
