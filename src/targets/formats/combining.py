"""Several parts as one catalog, with types widened so that no value changes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, declarations, described, element_type, numpy_type, shaped_type, vector_size
from targets.formats.parts import Part, Reading, blaming, bounded

_CURE = "ingest them as separate catalogs, or make them agree"


def combined(parts: list[Part]) -> Reading:
    first = parts[0]
    for part in parts[1:]:
        for has, lacks in ((first, part), (part, first)):
            if extra := sorted(set(has.schema.names) - set(lacks.schema.names)):
                names = ", ".join(map(repr, extra[:8]))
                raise TargetsError(f"{has.label} has columns that {lacks.label} lacks ({names}); {_CURE}")
    schema = pa.schema(_common_field(name, parts) for name in first.schema.names)
    counts = [part.rows for part in parts if part.rows is not None]
    return Reading(schema, sum(counts) if len(counts) == len(parts) else None, _batches(parts, schema), _notes(parts))


def _notes(parts: list[Part]) -> tuple[str, ...]:
    """Each note once, however many files gave it."""
    labels: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes:
            labels.setdefault(note, []).append(part.label)
    return tuple(
        f"{first}{f' and {len(others)} more' if others else ''}: {note}" for note, (first, *others) in labels.items()
    )


def _common_field(name: str, parts: list[Part]) -> pa.Field:
    kind, known = pa.null(), dict[str, str]()
    type_from = unit_from = ""
    for part in parts:
        field = part.schema.field(name)
        wider = _wider(kind, field.type)
        if wider is None:
            raise TargetsError(
                f"column {name!r} is {_spoken(kind)} in {type_from} but {_spoken(field.type)} in {part.label}; {_CURE}"
            )
        if wider != kind:
            kind, type_from = wider, part.label
        own = declarations(field)
        known = own | known
        if unit := own.get("unit"):
            unit_from = unit_from or part.label
            if unit.replace(" ", "") != known["unit"].replace(" ", ""):
                raise TargetsError(
                    f"column {name!r} is in {known['unit']} in {unit_from} but in {unit} in {part.label}; {_CURE}"
                )
    return described(name, pa.float64() if kind == pa.null() else kind, **known)


def _wider(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    if left == right or right == pa.null():
        return left
    if left == pa.null():
        return right
    pair = element_type(left), element_type(right)
    if vector_size(left) != vector_size(right) or TEXT in pair or pa.bool_() in pair:
        return None
    # No type holds all of uint64 and of a signed type, nor int64 and floats: `_cast` checks the values themselves.
    if pa.uint64() in pair and all(map(pa.types.is_integer, pair)):
        return shaped_type(pa.uint64(), vector_size(left))
    return shaped_type(pa.from_numpy_dtype(np.result_type(*map(numpy_type, pair))), vector_size(left))


def _spoken(kind: pa.DataType) -> str:
    element = "text" if kind == TEXT else numpy_type(element_type(kind)).name
    return f"a vector of {size} {element}" if (size := vector_size(kind)) else element


def _batches(parts: list[Part], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for part in parts:
        with blaming(part.label):
            for batch in part.batches():
                yield from bounded(pa.record_batch([_cast(batch[each.name], each) for each in schema], schema=schema))


def _cast(array: pa.Array, field: pa.Field) -> pa.Array:
    if array.type == field.type:
        return array
    if array.type == pa.null() and (size := vector_size(field.type)):
        return pa.FixedSizeListArray.from_arrays(pa.nulls(len(array) * size, field.type.value_type), size)
    try:
        return array.cast(field.type)
    except pa.ArrowInvalid:
        raise TargetsError(
            f"column {field.name!r} holds integers that would change as {_spoken(field.type)}, "
            f"which the other files need; {_CURE}"
        ) from None
