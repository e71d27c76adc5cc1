"""Several parts as one catalog, with types widened so that no value changes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from targets.columns import same_unit
from targets.errors import TargetsError
from targets.formats.arrays import (
    TEXT,
    declarations,
    described,
    element_type,
    numpy_type,
    padded_elements,
    shaped,
    shaped_type,
    vector_size,
)
from targets.formats.limits import check_padding
from targets.formats.normalising import PADDED
from targets.formats.parts import Input, Part, Reading, blaming, bounded, vector_bytes

_CURE = "ingest them as separate catalogs, or make them agree"


def combined(parts: list[Part]) -> Reading:
    first = parts[0]
    for part in parts[1:]:
        for has, lacks in ((first, part), (part, first)):
            if extra := sorted(set(has.schema.names) - set(lacks.schema.names)):
                names = ", ".join(map(repr, extra[:8]))
                raise TargetsError(f"{has.label} has columns that {lacks.label} lacks ({names}); {_CURE}")
    notes = [(note, part.label) for part in parts for note in part.notes]
    fields = []
    for name in first.schema.names:
        found = [(part.schema.field(name), part) for part in parts]
        fields.append(described(name, _common_type(name, found, notes), **_common_declarations(name, found, notes)))
    schema = pa.schema(fields)
    counts = [part.rows for part in parts if part.rows is not None]
    rows, inputs = sum(counts) if len(counts) == len(parts) else None, tuple(Input(part.label) for part in parts)
    return Reading(schema, rows, _batches(parts, schema, inputs), _once(notes), inputs=inputs)


def _once(notes: list[tuple[str, str]]) -> tuple[str, ...]:
    """Each note once, however many files gave it."""
    labels: dict[str, dict[str, None]] = {}
    for note, label in notes:
        labels.setdefault(note, {})[label] = None
    return tuple(
        f"{first}{f' and {len(others)} more' if others else ''}: {note}" for note, (first, *others) in labels.items()
    )


def _common_type(name: str, found: list[tuple[pa.Field, Part]], notes: list[tuple[str, str]]) -> pa.DataType:
    longest = max(vector_size(field.type) or 0 for field, _ in found)
    kind, type_from = pa.null(), ""
    for field, part in found:
        own = field.type
        if name in part.padded and 0 < (vector_size(own) or 0) < longest:
            own = pa.list_(own.value_type, longest)
            notes.append((f"column {name!r} {PADDED}", part.label))
        wider = wider_type(kind, own)
        if wider is None:
            raise TargetsError(
                f"column {name!r} is {_spoken(kind)} in {type_from} but {_spoken(field.type)} in {part.label}; {_CURE}"
            )
        if wider != kind:
            kind, type_from = wider, part.label
    counts = [part.padded[name] for _, part in found if name in part.padded]
    check_padding(name, sum(values for values, _ in counts), longest * sum(cells for _, cells in counts))
    return pa.float64() if kind == pa.null() else kind


def _common_declarations(name: str, found: list[tuple[pa.Field, Part]], notes: list[tuple[str, str]]) -> dict[str, str]:
    declared = [(declarations(field), part.label) for field, part in found]
    units = [(own["unit"], label) for own, label in declared if "unit" in own]
    frames = [(_frame(own), label) for own, label in declared]
    for subject, said in ((f"column {name!r} is", units), ("positions are", frames)):
        for value, label in said[1:]:
            first, first_label = said[0]
            if value != first and not (said is units and same_unit(value, first)):
                raise TargetsError(f"{subject} in {first} in {first_label} but in {value} in {label}; {_CURE}")
    common = {key: value for own, _ in reversed(declared) for key, value in own.items()}
    if len({own.get("epoch") for own, _ in declared}) > 1:
        del common["epoch"]
        notes += [("the files declare different epochs, so none is taken", label) for _, label in declared]
    return common


def _frame(declared: dict[str, str]) -> str:
    """Positions in FK5 at J2000, or in no declared frame, go together with those in ICRS."""
    frame = declared.get("frame", "icrs")
    equinox = declared.get("equinox", {"fk4": "B1950"}.get(frame, "J2000"))
    if frame == "icrs" or (frame, equinox) == ("fk5", "J2000"):
        return "ICRS"
    return frame if frame.endswith("galactic") else f"{frame.upper()} {equinox}"


def wider_type(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    if left == right or right == pa.null():
        return left
    if left == pa.null():
        return right
    pair = element_type(left), element_type(right)
    if vector_size(left) != vector_size(right) or TEXT in pair or pa.bool_() in pair:
        return None
    # No type holds all of uint64 and of a signed type, nor int64 and floats: `widened` checks the values themselves.
    if pa.uint64() in pair and all(map(pa.types.is_integer, pair)):
        return shaped_type(pa.uint64(), vector_size(left))
    return shaped_type(pa.from_numpy_dtype(np.result_type(*map(numpy_type, pair))), vector_size(left))


def _spoken(kind: pa.DataType) -> str:
    element = "text" if kind == TEXT else numpy_type(element_type(kind)).name
    return f"a vector of {size} {element}" if (size := vector_size(kind)) else element


def _batches(parts: list[Part], schema: pa.Schema, inputs: tuple[Input, ...]) -> Iterator[pa.RecordBatch]:
    row_bytes = sum(map(vector_bytes, schema.types))
    for part, read in zip(parts, inputs, strict=True):
        with blaming(part.label):
            for batch in (each for whole in part.batches() for each in bounded(whole, row_bytes)):
                read.rows += len(batch)
                yield pa.record_batch([widened(batch[each.name], each) for each in schema], schema=schema)


def widened(array: pa.Array, field: pa.Field) -> pa.Array:
    if array.type == field.type:
        return array
    if size := vector_size(field.type):
        values = pa.nulls(len(array) * size) if array.type == pa.null() else padded_elements(array, size)
        array = shaped(values, size)
    try:
        return array.cast(field.type)
    except pa.ArrowInvalid:
        raise TargetsError(
            f"column {field.name!r} holds integers that would change as {_spoken(field.type)}, "
            f"which the other files need; {_CURE}"
        ) from None
