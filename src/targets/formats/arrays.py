"""Fields, vectors, and the way between Arrow and NumPy arrays.

Arrow's own ways from and to NumPy's and Python's values import pandas, which takes longer than reading most files.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from targets.columns import Column
from targets.columns.literals import text_scalar
from targets.errors import TargetsError

TEXT = pa.large_string()
PROPERTIES = ("unit", "ucd", "description")
# What a file may declare about its positions, for ingest to act on.
DECLARATIONS = (*PROPERTIES, "frame", "equinox", "epoch", "role")
# Those that astropy's header has no key for, and keeps in a column's `meta`.
COLUMN_META = ("ucd", "epoch", "role")


def described(name: str, kind: pa.DataType, **given: object) -> pa.Field:
    """A field with whichever of the declarations are given and not blank."""
    metadata = {key: text for key, value in given.items() if value is not None and (text := str(value).strip())}
    return pa.field(name, kind, metadata=metadata or None)


def declarations(field: pa.Field) -> dict[str, str]:
    metadata = field.metadata or {}
    return {key: value.decode(errors="replace") for key in DECLARATIONS if (value := metadata.get(key.encode()))}


def with_declarations(field: pa.Field, **more: object) -> pa.Field:
    """The field with `more` where it declares nothing itself."""
    return described(field.name, field.type, **more | declarations(field))


def properties(field: pa.Field) -> dict[str, str]:
    """Whichever of unit, ucd and description the field has."""
    return {key: value for key, value in declarations(field).items() if key in PROPERTIES}


def target_id(schema: pa.Schema) -> str:
    return str((schema.metadata or {}).get(b"target", b"").decode())


def unusable(name: str, what: str) -> TargetsError:
    return TargetsError(
        f"column {name!r} holds {what}, which a catalog cannot; load the table with astropy or pandas, "
        "drop or convert that column, and pass the table"
    )


def vector_size(kind: pa.DataType) -> int | None:
    return int(kind.list_size) if pa.types.is_fixed_size_list(kind) else None


def element_type(kind: pa.DataType) -> pa.DataType:
    return kind if vector_size(kind) is None else kind.value_type


def shaped_type(element: pa.DataType, size: int | None) -> pa.DataType:
    return element if size is None else pa.list_(element, size)


def shaped(values: pa.Array, size: int | None) -> pa.Array:
    """The inverse of `elements`."""
    return values if size is None else pa.FixedSizeListArray.from_arrays(values, size)


def elements(array: pa.Array) -> pa.Array:
    """A column's values, row after row. A null vector gives null elements."""
    size = vector_size(array.type)
    return array if size is None else padded_elements(array, size)


def padded_elements(lists: pa.Array, size: int) -> pa.Array:
    """The elements of lists of up to `size`, each list filled with nulls to that length."""
    values = lists.flatten()
    if len(values) == size * len(lists):
        return values
    lengths = list_lengths(lists)
    absent = (np.arange(size) >= lengths[:, None]).reshape(-1)
    return values.take(from_numpy(np.cumsum(~absent) - 1, absent))


def list_lengths(lists: pa.Array) -> NDArray[np.int64]:
    """0 for a null."""
    return numbers_and_mask(pc.list_value_length(lists))[0].astype(np.int64)


def offsets_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Where each of these runs starts when they lie end to end, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def is_null(array: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(array.is_null())


def is_true(condition: pa.Array) -> NDArray[np.bool_]:
    """A null is not."""
    return numbers_and_mask(condition)[0]


def scalar(value: str | float) -> pa.Scalar:
    return text_scalar(value) if isinstance(value, str) else from_numpy(np.array([value]))[0]


def numpy_type(kind: pa.DataType) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(kind.to_pandas_dtype())
    return dtype


def numbers_and_mask(array: pa.Array) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Values of shape (n,) or (n, k), perhaps read-only, with NaN or zero for nulls; and their mask, if any."""
    values, size = elements(array), vector_size(array.type)
    shape = (len(array),) if size is None else (len(array), size)
    if not values.null_count:
        return to_numpy(values).reshape(shape), None
    filler = np.full(1, np.nan if pa.types.is_floating(values.type) else 0, numpy_type(values.type))
    filled = values.fill_null(from_numpy(filler)[0])
    return to_numpy(filled).reshape(shape), is_null(values).reshape(shape)


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Of numbers or booleans. A null is NaN among floats, and may be anything elsewhere."""
    values: NDArray[Any] = Column.from_arrow(
        array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    ).values
    return values


def from_numpy(values: NDArray[Any], mask: NDArray[np.bool_] | None = None) -> pa.Array:
    """A column from an array in any byte order. Each further axis becomes a level of fixed-size lists."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    absent = mask.reshape(-1) if mask is not None and mask.any() else None
    if flat.dtype.char in "?bhilqBHILQfd":
        array = replace(Column.of(flat), valid=None if absent is None else ~absent).to_arrow(keep_nan=True)
    else:
        array = pa.array(flat, mask=absent)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    for size in reversed(values.shape[1:]):
        array = shaped(array, size)
    return array


def text_cells(name: str, cells: NDArray[np.uint8]) -> pa.Array:
    """Text from rows of bytes that end at a NUL or in blanks. Blank text is null."""
    text = text_runs(name, np.ravel(cells), np.arange(len(cells) + 1) * cells.shape[1])
    return null_if_empty(pc.ascii_rtrim_whitespace(text))


def text_runs(name: str, data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> pa.Array:
    """Text from bytes that lie end to end. A NUL ends a value, and empty text is null."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    unchecked = pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)
    if not data.all() and holds(unchecked := pc.ascii_rtrim(unchecked, "\0"), "\0"):
        unchecked = pc.list_element(pc.split_pattern(unchecked, "\0", max_splits=1), scalar(0))
    return null_if_empty(decoded(name, unchecked.view(pa.large_binary())))


def decoded(name: str, array: pa.Array) -> pa.Array:
    try:
        return array.cast(TEXT)
    except pa.ArrowInvalid:
        raise unusable(name, "bytes that are not UTF-8 text") from None


def null_where(array: pa.Array, condition: pa.Array) -> pa.Array:
    return pc.if_else(condition, pa.nulls(1, array.type)[0], array) if condition.true_count else array


def null_if_empty(text: pa.Array) -> pa.Array:
    return null_where(text, pc.equal(pc.binary_length(text), scalar(0)))


def text_bytes(text: pa.Array) -> pa.Buffer:
    """The bytes of all the values of a large_string array, end to end."""
    if not len(text):
        return pa.py_buffer(b"")
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    return data[int(ends[0]) : int(ends[-1])]


def padded_bytes(text: pa.Array, width: int) -> NDArray[np.bytes_]:
    """Text as UTF-8, filled with NUL to `width` bytes."""
    return np.frombuffer(text_bytes(pc.ascii_rpad(text.fill_null(scalar("")), width, "\0")), f"S{width}")


def padded_characters(text: pa.Array, width: int) -> NDArray[np.str_]:
    """Text as a NumPy array, perhaps read-only, made without a Python object for each row."""
    if is_ascii(text):
        return padded_bytes(text, width).view(np.uint8).astype(np.uint32).view(f"U{width}")
    padded = text_bytes(pc.utf8_rpad(text.fill_null(scalar("")), width, "\0"))
    return np.frombuffer(str(padded, "utf-8").encode("utf-32-le"), f"<U{width}")


def largest(lengths: pa.Array) -> int:
    """The width for text of these lengths: at least 1, since NumPy has no narrower type."""
    return int(pc.max(lengths).as_py() or 1)


def most_characters(text: pa.Array) -> int:
    return largest((pc.binary_length if is_ascii(text) else pc.utf8_length)(text))


def is_ascii(text: pa.Array) -> bool:
    return bool(np.frombuffer(text_bytes(text), np.int8).min(initial=0) >= 0)


def holds(text: pa.Array, characters: str) -> bool:
    """Any of these ASCII characters. Many times quicker than a pattern, which it mostly spares."""
    whole = text_bytes(text).to_pybytes()
    return any(character in whole for character in characters.encode())
