"""Arrow tables as astropy and pandas users expect them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from targets.formats.arrays import (
    TEXT,
    is_null,
    most_characters,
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
    for field, (values, mask) in zip(table.schema, map(_owned, table.columns), strict=True):
        known = properties(field)
        details = {
            "data": values,
            "name": field.name,
            "unit": _unit(known["unit"]) if "unit" in known else None,
            "description": known.get("description"),
            "meta": {"ucd": known["ucd"]} if "ucd" in known else None,
            "copy": False,
        }
        columns.append(Column(**details) if mask is None else MaskedColumn(mask=mask, **details))
    target = target_id(table.schema)
    return Table(columns, meta={"target": target} if target else None, copy=False)


def _owned(chunks: pa.ChunkedArray) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Values that may be changed, and their mask if any."""
    array = chunks.combine_chunks()
    if array.type == TEXT:
        values, mask = padded_characters(array, most_characters(array)), is_null(array) if array.null_count else None
    else:
        values, mask = numbers_and_mask(array)
    return np.require(values, requirements="W"), mask


def _unit(text: str) -> Any:
    from astropy import units

    unit = parsed_unit(text)
    return units.UnrecognizedUnit(text) if unit is None else unit


def to_pandas(table: pa.Table) -> "pd.DataFrame":
    """A DataFrame in which integers and booleans with nulls have nullable types, and a vector's cells are arrays."""
    import pandas as pd

    columns = dict(zip(table.column_names, map(_pandas_column, table.columns), strict=True))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)


def _pandas_column(array: pa.ChunkedArray) -> Any:
    import pandas as pd

    if array.type == TEXT:
        return array.to_pandas()
    values, mask = _owned(array)
    if values.dtype.kind == "f":
        mask = None
    if vector_size(array.type):
        return np.fromiter(values if mask is None else np.ma.MaskedArray(values, mask), object, len(values))
    if mask is None:
        return values
    return (pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray)(values, mask)
