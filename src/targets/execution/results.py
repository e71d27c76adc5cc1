"""Checking what a calculator returned, and turning it into columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns import TEXT, Attribute, Column, assemble
from targets.errors import TargetsError

_KINDS = "return numbers, booleans, text or vectors of numbers"


class UnusableResultError(TargetsError):
    """Its message continues "the calculator ..."."""


def result_columns(result: Any, provides: tuple[Attribute, ...], rows: int) -> dict[str, Column]:
    names = [attribute.name for attribute in provides]
    labels = getattr(getattr(result, "dtype", None), "names", None) or getattr(result, "columns", None)
    if isinstance(result, Mapping) or labels is not None:
        held = list(result if labels is None else labels)
        names = held if len(held) == len(names) == 1 and labels is not None else names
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
    if hasattr(value, "to_numpy") and not isinstance(getattr(value, "dtype", None), np.dtype):
        value = pa.array(value).to_pylist()  # from pandas or Arrow, whose nullable integers NumPy would round
    if isinstance(value, list) or (getattr(value, "dtype", None) == np.dtype(object) and np.ndim(value) == 1):
        if len(value) != rows:
            raise _wrong_length(f"{len(value):,} values", rows)
        return _from_items(list(value), attribute)
    mask, unit = (
        (None, None) if hasattr(value, "to_numpy") else (getattr(value, "mask", None), getattr(value, "unit", None))
    )
    array = np.asarray(getattr(value, "unmasked", value))
    array = array.reshape(1) if array.ndim == 0 and rows == 1 else array
    if array.ndim not in (1, 2) or len(array) != rows or not array.size:
        got = (
            "one value" if array.ndim == 0 else f"{len(array):,} values" if array.ndim == 1 else f"shape {array.shape}"
        )
        raise _wrong_length(got, rows)
    column = _typed(array, None if mask is None else ~np.broadcast_to(mask, array.shape))
    return column if unit is None else _in_unit(column, unit, attribute.unit)


def _wrong_length(got: str, rows: int) -> UnusableResultError:
    return UnusableResultError(f"returned {got} for {rows:,} rows; the length must be one value, or vector, a row")


def _from_items(items: list[Any], attribute: Attribute) -> Column:
    """Python's own values, one to a row."""
    known = [place for place, item in enumerate(items) if not _is_null(item)]
    kept = [items[place] for place in known]
    if not kept:
        return Column.nulls(len(items))
    kinds = set(map(type, kept))
    if len({issubclass(kind, str | bytes) for kind in kinds}) > 1:
        raise UnusableResultError("returned text and numbers together; use None for a row without a value")
    if hasattr(kept[0], "unit"):
        from astropy.units import Quantity

        array = Quantity(kept, subok=True)
    elif kinds == {int}:
        array = np.array(kept, np.uint64 if max(kept) >= 2**63 else np.int64)
    else:
        array = np.ma.stack(kept) if np.ma.MaskedArray in kinds else np.array(kept)
    if array.dtype == object:
        raise UnusableResultError(f"returned {type(kept[0]).__name__} values; {_KINDS}")
    return assemble(len(items), [(np.array(known), _column(array, attribute, len(kept)))])


def _is_null(item: Any) -> bool:
    return (
        item is None
        or item is np.ma.masked
        or (isinstance(item, float) and item != item)
        or type(item).__name__ == "NAType"
    )


def _typed(array: Any, valid: Any) -> Column:
    if array.dtype.kind in "biuf":
        size = min(max(array.dtype.itemsize, 4), 8) if array.dtype.kind == "f" else array.dtype.itemsize
        # A copy: the function may write into its array again at its next call
        return Column.of(array.astype(f"={array.dtype.kind}{size}", order="C"), valid)
    if array.ndim != 1 or array.dtype.kind not in "UST":
        raise UnusableResultError(f"returned {array.dtype} values of shape {array.shape}; {_KINDS}")
    return Column(TEXT, pa.array(array.tolist(), pa.large_string(), mask=None if valid is None else ~valid))


def _in_unit(column: Column, unit: Any, wanted: str | None) -> Column:
    from astropy import units

    if wanted is None:
        return replace(column, type=replace(column.type, unit=unit.to_string() or None))
    try:
        target = units.Unit(wanted)
        if unit == target or target == getattr(unit, "function_unit", None):
            return column
        return Column.of(np.asarray(unit.to(target, column.values)), column.valid)
    except (ValueError, TypeError):
        got = unit.to_string() or "no unit"
        raise UnusableResultError(f"returned a Quantity in {got}, which does not convert to {wanted}") from None
