"""From any Arrow types and column names to those that a catalog holds."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from targets.errors import TargetsError
from targets.formats.arrays import (
    TEXT,
    declarations,
    decoded,
    described,
    element_type,
    list_lengths,
    offsets_of,
    padded_elements,
    shaped,
    unusable,
    vector_size,
)
from targets.formats.limits import check_cell, check_columns, check_padding, check_text
from targets.formats.parts import Part, bounded, vector_bytes

PADDED = "holds arrays of different lengths, which are padded with nulls to the longest"

_STRINGS = (pa.string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


@dataclass(frozen=True)
class _Conversion:
    type: pa.DataType
    apply: Callable[[pa.Array], pa.Array]
    note: str | None = None
    unit: str | None = None
    padded: tuple[int, int] | None = None


class _Extent:
    """What must be known of a column's values before its type can be: lengths of lists, or the range of decimals."""

    def __init__(self, kind: pa.DataType) -> None:
        kind = _plain_type(kind)
        self.inner = _Extent(kind.value_type) if isinstance(kind, _LISTS) else None
        self._varies = not types.is_fixed_size_list(kind) if self.inner else types.is_decimal(kind) and not kind.scale
        self.needed: bool = self._varies or bool(self.inner and self.inner.needed)
        self.extremes: list[int] = []
        self.cells = 0

    @property
    def innermost(self) -> "_Extent":
        return self.inner.innermost if self.inner else self

    def add(self, array: pa.Array) -> None:
        array = _plain(array)
        self.cells += len(array)
        if self._varies:
            found = pc.min_max(pc.list_value_length(array) if self.inner else array).as_py().values()
            values = sorted([*self.extremes, *(int(value) for value in found if value is not None)])
            self.extremes = values[:1] + values[-1:]
        if self.inner:
            self.inner.add(array.flatten())


def normalised(part: Part) -> Part:
    """The part in catalog types, but that a column without any value keeps the null type until parts are combined."""
    part = _without_structs(part)
    if not len(part.schema):
        raise TargetsError("there are no columns; give a table with at least one")
    check_columns(len(part.schema))
    names, notes = _distinct_names(part.schema.names)
    fields, conversions = [], {}
    for name, field, extent in zip(names, part.schema, _extents(part), strict=True):
        conversion = conversions[name] = _conversion(name, field.type, extent)
        fields.append(described(name, conversion.type, **{"unit": conversion.unit, **declarations(field)}))
        if conversion.note:
            notes.append(f"column {name!r} {conversion.note}")
    schema = pa.schema(fields)
    row_bytes = sum(map(vector_bytes, schema.types))

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in (each for whole in part.batches() for each in bounded(whole, row_bytes)):
            columns = [each.apply(column) for each, column in zip(conversions.values(), batch.columns, strict=True)]
            for name, column in zip(names, columns, strict=True):
                if column.type == TEXT:
                    check_text(name, column)
            yield pa.record_batch(columns, schema=schema)

    padded = {name: each.padded for name, each in conversions.items() if each.padded}
    return replace(part, schema=schema, batches=batches, notes=(*part.notes, *notes), padded=padded)


def _extents(part: Part) -> list[_Extent]:
    """In one pass over the part, and in none if no column needs it."""
    extents = [_Extent(field.type) for field in part.schema]
    if needed := [(index, extent) for index, extent in enumerate(extents) if extent.needed]:
        for batch in part.batches():
            for index, extent in needed:
                extent.add(batch.column(index))
    return extents


def _without_structs(part: Part) -> Part:
    """Each member of a struct as a column of its own, such as `lightcurve.mag`."""
    if not any(map(_has_members, part.schema.types)):
        return part

    def flat(columns: list[pa.Array]) -> list[tuple[pa.Field, pa.Array]]:
        return [each for pair in zip(part.schema, columns, strict=True) for each in _members(*pair)]

    schema = pa.schema(field for field, _ in flat([pa.nulls(0, kind) for kind in part.schema.types]))

    def batches() -> Iterator[pa.RecordBatch]:
        return (pa.record_batch([array for _, array in flat(batch.columns)], schema=schema) for batch in part.batches())

    return replace(part, schema=schema, batches=batches)


def _has_members(kind: pa.DataType) -> bool:
    element = kind.value_type if types.is_list(kind) or types.is_large_list(kind) else kind
    return bool(types.is_struct(element) and element.num_fields)


def _members(field: pa.Field, array: pa.Array) -> Iterator[tuple[pa.Field, pa.Array]]:
    if not _has_members(field.type):
        yield field, array
        return
    if types.is_struct(field.type):
        members = zip(field.type, array.flatten(), strict=True)
    else:
        offsets = offsets_of(list_lengths(array))
        lists = [
            pa.LargeListArray.from_arrays(offsets, each, mask=array.is_null()) for each in array.flatten().flatten()
        ]
        members = zip(field.type.value_type, lists, strict=True)
    for member, values in members:
        yield from _members(pa.field(f"{field.name}.{member.name}", values.type, metadata=member.metadata), values)


def _distinct_names(given: list[str]) -> tuple[list[str], list[str]]:
    given = [name.strip() for name in given]
    taken, numbers = set(given), defaultdict[str, Iterator[int]](lambda: count(1))
    names: dict[str, None] = {}
    notes = []
    for place, name in enumerate(given, 1):
        if not name or name in names:
            stem, problem = (name, f"repeats the name {name!r}") if name else (f"col{place}", "has no name")
            candidates = (stem if number == 1 else f"{stem}_{number}" for number in numbers[stem])
            name = next(each for each in candidates if each not in names and each not in taken)
            notes.append(f"column {place} {problem}, and is called {name!r}")
        names[name] = None
    return list(names), notes


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    is_wrapper = isinstance(kind, pa.FixedShapeTensorType | pa.JsonType)
    return kind.storage_type if is_wrapper else kind


def _plain(array: pa.Array) -> pa.Array:
    """The values of categories, and the storage of tensors and JSON."""
    if types.is_dictionary(array.type):
        return _plain(array.dictionary_decode())
    return array if _plain_type(array.type) == array.type else array.storage


def _conversion(name: str, kind: pa.DataType, extent: _Extent) -> _Conversion:
    if (plain := _plain_type(kind)) != kind:
        inner = _conversion(name, plain, extent)
        return replace(inner, apply=lambda array: inner.apply(_plain(array)))
    if types.is_float16(kind):
        return _Conversion(pa.float32(), lambda array: array.cast(pa.float32()))
    if types.is_integer(kind) or types.is_floating(kind) or kind in (pa.bool_(), pa.null(), TEXT):
        return _Conversion(kind, lambda array: array)
    if kind in _STRINGS or types.is_fixed_size_binary(kind) or types.is_date(kind) or types.is_time(kind):
        return _Conversion(TEXT, lambda array: decoded(name, array))
    if types.is_timestamp(kind):
        universal = pa.timestamp(kind.unit, kind.tz and "UTC")
        return _Conversion(TEXT, lambda array: pc.replace_substring(array.cast(universal).cast(TEXT), " ", "T"))
    if kind == pa.uuid():
        return _Conversion(TEXT, lambda array: pa.array([each and str(each) for each in array.to_pylist()], TEXT))
    if types.is_duration(kind):
        return _Conversion(pa.int64(), lambda array: array.cast(pa.int64()), unit=kind.unit)
    if types.is_decimal(kind):
        return _decimal(kind, extent)
    if isinstance(kind, _LISTS):
        return _list(name, kind, extent)
    raise unusable(name, f"values of type {kind}")


def _decimal(kind: pa.DataType, extent: _Extent) -> _Conversion:
    target, note = pa.float64(), None
    if kind.scale == 0:
        least, most = extent.extremes or (0, 0)
        if least >= -(2**63) and most < 2**63:
            target = pa.int64()
        elif least >= 0 and most < 2**64:
            target = pa.uint64()
        else:
            target, note = TEXT, "holds integers that no numeric type holds exactly, and is read as text"
    elif kind.precision > 15:
        note = f"holds decimals of up to {kind.precision} digits, and is read as float64, which keeps about 16"
    # Arrow's direct cast to float64 does not always give the nearest value.
    return _Conversion(target, lambda array: array.cast(TEXT).cast(target), note)


def _list(name: str, kind: pa.DataType, extent: _Extent) -> _Conversion:
    assert extent.inner
    fixed = vector_size(kind)
    shortest, size = (extent.extremes or (0, 0)) if fixed is None else (fixed, fixed)
    if not size:
        return _Conversion(pa.null(), lambda array: pa.nulls(len(array)), padded=(0, extent.cells))
    inner = _conversion(name, kind.value_type, extent.inner)
    element, depth = element_type(inner.type), vector_size(inner.type)
    if element == TEXT:
        note = 'holds lists of text, and is read as text such as ["a", "b"]'
        return _Conversion(TEXT, lambda array: _as_json(name, array), note)
    if element == pa.null():
        element = pa.float64()
    total = size * (depth or 1)
    check_cell(name, total * max(element.bit_width // 8, 1))

    def apply(array: pa.Array) -> pa.Array:
        values = inner.apply(padded_elements(array, size))
        return shaped((values.flatten() if depth else values).cast(element), total)

    notes = [f"has cells of several dimensions, flattened to {total} elements in NumPy's order"] * bool(depth)
    if shortest < size or (depth and len(set(extent.inner.extremes)) > 1):
        notes.append(PADDED)
    # Padding at the end suits another file's cells only if they differ in their first dimension alone.
    growable = fixed is None and not (depth and extent.inner.needed)
    padded = (extent.inner.cells * (depth or 1), extent.cells) if growable else None
    if not growable and extent.needed:
        check_padding(name, extent.innermost.cells, total * extent.cells)
    return _Conversion(pa.list_(element, total), apply, ", and ".join(notes) or inner.note, inner.unit, padded)


def _as_json(name: str, lists: pa.Array) -> pa.Array:
    def spelled(value: object) -> str:
        return value.decode() if isinstance(value, bytes) else str(value)

    try:
        cells = [
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=spelled)
            for cell in lists.to_pylist()
        ]
    except UnicodeDecodeError:
        raise unusable(name, "bytes that are not UTF-8 text") from None
    return pa.array(cells, TEXT)
