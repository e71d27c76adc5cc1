"""Checking what a calculator returned, and turning it into columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns import TEXT, Attribute, Column
from targets.errors import TargetsError


class UnusableResultError(TargetsError):
    """Its message continues "the calculator ..."."""


def result_columns(result: Any, provides: tuple[Attribute, ...], rows: int) -> dict[str, Column]:
    names = [attribute.name for attribute in provides]
    labels = getattr(getattr(result, "dtype", None), "names", None) or getattr(result, "columns", None)
    if isinstance(result, Mapping) or labels is not None:
        held = list(result if labels is None else labels)
        if missing := [name for name in names if name not in held]:
            raise UnusableResultError(f"returned {', '.join(map(str, held)) or 'nothing'}, and not {missing[0]!r}")
        values = [result[name] for name in names]
    elif len(names) == 1 and not isinstance(result, tuple):
        values = [result]
    elif isinstance(result, tuple | list) and len(result) == len(names):
        values = list(result)
    else:
        got = f"{len(result)} values" if isinstance(result, tuple | list) else f"a {type(result).__name__}"
        raise UnusableResultError(f"returned {got}, and provides {', '.join(names)}: return one array for each")
    return {attribute.name: _column(value, attribute, rows) for attribute, value in zip(provides, values, strict=True)}


def _column(value: Any, attribute: Attribute, rows: int) -> Column:
    if value is None:
        raise UnusableResultError("returned None; it needs a return statement")
    if isinstance(value, list) and value and hasattr(value[0], "unit"):
        from astropy.units import Quantity

        value = Quantity(value)
    mask, unit = getattr(value, "mask", None), getattr(value, "unit", None)
    if hasattr(value, "to_numpy"):  # from pandas or Arrow, whose nullable integers NumPy would round
        plain = isinstance(getattr(value, "dtype", None), np.dtype)
        value, mask, unit = value if plain else pa.array(value).to_pylist(), None, None
    # Python's own values go through Arrow, which knows None, and does not turn a mixture into text
    flat_list = isinstance(value, list) and not (value and np.ndim(value[0]))
    array = np.asarray(getattr(value, "unmasked", value), object if flat_list else None)
    array = array.reshape(1) if array.ndim == 0 and rows == 1 else array
    if array.ndim not in (1, 2) or len(array) != rows or not array.size:
        got = (
            "one value" if array.ndim == 0 else f"{len(array):,} values" if array.ndim == 1 else f"shape {array.shape}"
        )
        raise UnusableResultError(f"returned {got} for {rows:,} rows; the length must be one value, or vector, a row")
    column = _typed(array, None if mask is None else ~np.broadcast_to(mask, array.shape))
    return column if unit is None else _in_unit(column, unit, attribute.unit)


def _typed(array: Any, valid: Any) -> Column:
    if array.dtype.kind in "biuf":
        size = min(max(array.dtype.itemsize, 4), 8) if array.dtype.kind == "f" else array.dtype.itemsize
        # A copy: the function may write into its array again at its next call
        return Column.of(array.astype(f"={array.dtype.kind}{size}", order="C"), valid)
    if array.ndim != 1 or array.dtype.kind not in "USTO":
        raise UnusableResultError(
            f"returned {array.dtype} values; return numbers, booleans, text or vectors of numbers"
        )
    arrow = pa.array(array.tolist(), mask=None if valid is None else ~valid, from_pandas=True)
    if arrow.null_count == len(arrow):
        return Column.nulls(len(arrow))
    if arrow.type in (pa.string(), pa.binary()):
        return Column(TEXT, arrow.cast(pa.large_string()))
    if not (pa.types.is_integer(arrow.type) or arrow.type in (pa.float32(), pa.float64(), pa.bool_())):
        raise UnusableResultError(f"returned {arrow.type} values; return numbers, booleans, text or an (n, k) array")
    return Column.from_arrow(arrow)


def _in_unit(column: Column, unit: Any, wanted: str | None) -> Column:
    from astropy import units

    if wanted is None:
        return replace(column, type=replace(column.type, unit=unit.to_string() or None))
    try:
        target = units.Unit(wanted)
        if unit == target or (target == units.mag and isinstance(unit, units.MagUnit)):
            return column
        return Column.of(np.asarray(unit.to(target, column.values)), column.valid)
    except (ValueError, TypeError):
        got = unit.to_string() or "no unit"
        raise UnusableResultError(f"returned a Quantity in {got}, which does not convert to {wanted}") from None
