"""Values as cells of text, for the writers of text formats."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns.literals import text_scalar
from targets.formats.arrays import TEXT, element_type, elements, from_numpy, vector_size


def scalar_fields(schema: pa.Schema) -> list[pa.Field]:
    """With a field `name[i]` for each element of a vector."""
    fields = []
    for field in schema:
        size = vector_size(field.type)
        names = [f"{field.name}[{index}]" for index in range(size)] if size else [field.name]
        fields += [pa.field(name, element_type(field.type), metadata=field.metadata) for name in names]
    return fields


def scalars(array: pa.Array) -> list[pa.Array]:
    size, values = vector_size(array.type), elements(array)
    if not size:
        return [array]
    return [values.take(from_numpy(np.arange(index, len(values), size))) for index in range(size)]


def number_cells(array: pa.Array) -> pa.Array:
    """With the fewest digits that give the value back."""
    text = array.cast(TEXT)
    # Arrow writes 1.0 as 1, which would come back as an integer.
    if pa.types.is_floating(array.type) and pc.equal(pc.floor(array), array).true_count:
        return changed(text, pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), lambda whole: joined(whole, ".0"))
    return text


def joined(*pieces: pa.Array | str, separator: str = "") -> pa.Array:
    typed = [text_scalar(each) if isinstance(each, str) else each for each in (*pieces, separator)]
    return pc.binary_join_element_wise(*typed, null_handling="replace")


def changed(text: pa.Array, where: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.if_else(where, change(text), text) if where.true_count else text
