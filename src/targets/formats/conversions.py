"""Arrow tables as astropy and pandas users expect them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import (
    TEXT,
    is_null,
    largest,
    numbers_and_mask,
    padded_characters,
    properties,
    target_id,
    vector_size,
)
from targets.formats.headers import parsed_unit

if TYPE_CHECKING:
    import pandas as pd
    from astropy.table import Table


def to_astropy(table: pa.Table) -> "Table":
    """A table with units, descriptions and UCDs, which owns its arrays. Only columns with nulls are masked."""
    from astropy.table import Column, MaskedColumn, Table

    columns = []
    for field, chunks in zip(table.schema, table.columns, strict=True):
        array, known = chunks.combine_chunks(), properties(field)
        if field.type == TEXT:
            values: Any = padded_characters(array, largest(pc.utf8_length(array)))
            mask = is_null(array) if array.null_count else None
        else:
            values, mask = numbers_and_mask(array)
        details = {
            "data": np.require(values, requirements="W"),
            "name": field.name,
            "unit": _unit(known["unit"]) if "unit" in known else None,
            "description": known.get("description"),
            "meta": {"ucd": known["ucd"]} if "ucd" in known else None,
            "copy": False,
        }
        columns.append(Column(**details) if mask is None else MaskedColumn(mask=mask, **details))
    target = target_id(table.schema)
    return Table(columns, meta={"target": target} if target else None, copy=False)


def _unit(text: str) -> Any:
    from astropy import units

    unit = parsed_unit(text)
    return units.UnrecognizedUnit(text) if unit is None else unit


def to_pandas(table: pa.Table) -> "pd.DataFrame":
    """A DataFrame in which integers and booleans with nulls have nullable types, and a vector's cells are arrays."""
    import pandas as pd

    columns = {name: _pandas_column(table[name].combine_chunks()) for name in table.column_names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)


def _pandas_column(array: pa.Array) -> Any:
    import pandas as pd

    if array.type == TEXT:
        return array.to_pandas()
    values, mask = numbers_and_mask(array)
    values = np.require(values, requirements="W")
    if values.dtype.kind == "f":
        mask = None
    if vector_size(array.type):
        return np.fromiter(values if mask is None else np.ma.MaskedArray(values, mask), object, len(values))
    if mask is None:
        return values
    return (pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray)(values, mask)
