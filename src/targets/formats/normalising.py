"""From any Arrow types and column names to those that a catalog holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from targets.errors import TargetsError
from targets.formats.arrays import (
    TEXT,
    cell_elements,
    declarations,
    decoded,
    described,
    element_type,
    shaped,
    unusable,
    vector_size,
)
from targets.formats.parts import Part
from targets.formats.text_types import Evidence

# Reads a column from the start, for the few types whose conversion depends on the values.
Scan = Callable[[], Iterator[pa.Array]]

_STRINGS = (pa.string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


@dataclass(frozen=True)
class _Conversion:
    type: pa.DataType
    apply: Callable[[pa.Array], pa.Array]
    note: str | None = None
    unit: str | None = None


def normalised(part: Part) -> Part:
    """The part in catalog types, but that a column without any value keeps the null type until parts are combined."""
    if not len(part.schema):
        raise TargetsError("there are no columns; give a table with at least one")
    names, notes = _distinct_names(part.schema.names)
    fields, conversions = [], []
    for index, (name, field) in enumerate(zip(names, part.schema, strict=True)):

        def scan(index: int = index) -> Iterator[pa.Array]:
            return (batch.column(index) for batch in part.batches())

        conversion = _conversion(name, field.type, scan)
        conversions.append(conversion)
        fields.append(described(name, conversion.type, **{"unit": conversion.unit, **declarations(field)}))
        if conversion.note:
            notes.append(f"column {name!r} {conversion.note}")
    schema = pa.schema(fields)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in part.batches():
            columns = [each.apply(column) for each, column in zip(conversions, batch.columns, strict=True)]
            yield pa.record_batch(columns, schema=schema)

    return replace(part, schema=schema, batches=batches, notes=(*part.notes, *notes))


def _distinct_names(given: list[str]) -> tuple[list[str], list[str]]:
    given = [name.strip() for name in given]
    names: dict[str, None] = {}
    notes = []
    for place, name in enumerate(given, 1):
        if not name or name in names:
            stem, problem = (name, f"repeats the name {name!r}") if name else (f"col{place}", "has no name")
            candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            name = next(each for each in candidates if each not in names and each not in given)
            notes.append(f"column {place} {problem}, and is called {name!r}")
        names[name] = None
    return list(names), notes


def _conversion(name: str, kind: pa.DataType, scan: Scan) -> _Conversion:
    if types.is_float16(kind):
        return _Conversion(pa.float32(), lambda array: array.cast(pa.float32()))
    if types.is_integer(kind) or types.is_floating(kind) or kind in (pa.bool_(), pa.null(), TEXT):
        return _Conversion(kind, lambda array: array)
    if kind in _STRINGS or types.is_fixed_size_binary(kind) or types.is_date(kind) or types.is_time(kind):
        return _Conversion(TEXT, lambda array: decoded(name, array))
    if types.is_timestamp(kind):
        universal = pa.timestamp(kind.unit, kind.tz and "UTC")
        return _Conversion(TEXT, lambda array: pc.replace_substring(array.cast(universal).cast(TEXT), " ", "T"))
    if types.is_duration(kind):
        return _Conversion(pa.int64(), lambda array: array.cast(pa.int64()), unit=kind.unit)
    if types.is_decimal(kind):
        return _decimal(kind, scan)
    if types.is_dictionary(kind):
        return _after(lambda array: array.dictionary_decode(), name, kind.value_type, scan)
    if isinstance(kind, pa.FixedShapeTensorType):
        return _after(lambda array: array.storage, name, kind.storage_type, scan)
    if isinstance(kind, _LISTS):
        return _vector(name, kind, scan)
    raise unusable(name, f"values of type {kind}")


def _after(step: Callable[[pa.Array], pa.Array], name: str, kind: pa.DataType, scan: Scan) -> _Conversion:
    """`step`, which gives arrays of type `kind`, followed by the conversion of those."""
    inner = _conversion(name, kind, lambda: map(step, scan()))
    return replace(inner, apply=lambda array: inner.apply(step(array)))


def _decimal(kind: pa.DataType, scan: Scan) -> _Conversion:
    target, note = pa.float64(), None
    if kind.scale == 0:
        evidence = Evidence()
        for array in scan():
            evidence.add(array.cast(TEXT))
        target, note = evidence.verdict()
    elif kind.precision > 15:
        note = f"holds decimals of up to {kind.precision} digits, and is read as float64, which keeps about 16"
    if target == pa.null():
        target = pa.int64()
    # Arrow's direct cast to float64 does not always give the nearest value.
    return _Conversion(target, lambda array: array.cast(TEXT).cast(target), note)


def _vector(name: str, kind: pa.DataType, scan: Scan) -> _Conversion:
    size = vector_size(kind)
    if size is None:
        lengths = (pc.max(pc.list_value_length(array)).as_py() for array in scan())
        size = next(filter(None, lengths), 0)
    if not size:
        return _Conversion(pa.null(), lambda array: pa.nulls(len(array)))

    def flatten(array: pa.Array) -> pa.Array:
        if pc.not_equal(pc.list_value_length(array), size).true_count:
            raise unusable(name, "lists of different lengths")
        return cell_elements(array, size)

    inner = _after(flatten, name, kind.value_type, scan)
    element, depth = element_type(inner.type), vector_size(inner.type)
    if element == TEXT:
        raise unusable(name, "lists of text")
    if element == pa.null():
        element = pa.float64()
    total = size * (depth or 1)

    def apply(array: pa.Array) -> pa.Array:
        values = inner.apply(array)
        return shaped((values.flatten() if depth else values).cast(element), total)

    note = f"has cells of several dimensions, flattened to {total} elements in NumPy's order" if depth else inner.note
    return _Conversion(pa.list_(element, total), apply, note, inner.unit)
