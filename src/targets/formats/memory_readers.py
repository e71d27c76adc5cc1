"""Tables in memory: Arrow, pandas and astropy."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.arrays import described, from_numpy, unusable
from targets.formats.parts import Part, bounded

_LABEL = "the table"


def read_memory(source: Any) -> Part:
    if isinstance(source, pa.RecordBatch):
        table = pa.Table.from_batches([source])
    elif isinstance(source, pa.Table):
        table = source
    elif _is_a(source, "pandas", "DataFrame"):
        table = _table(_pandas_columns(source))
    elif _is_a(source, "astropy.table", "Table"):
        table = _table(each for name in source.colnames for each in _astropy_columns(name, source))
    else:
        raise TargetsError(
            f"cannot read a {type(source).__name__}; give a path, a glob, a list of paths, "
            "an astropy or Arrow table, or a pandas DataFrame"
        )
    return Part(_LABEL, table.schema, len(table), lambda: (each for b in table.to_batches() for each in bounded(b)))


def _is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: without the module, there is no instance of its class."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _table(columns: Iterator[tuple[pa.Field, pa.Array]]) -> pa.Table:
    pairs = list(columns)
    return pa.table([array for _, array in pairs], schema=pa.schema(field for field, _ in pairs))


def _column(name: str, values: Any, **properties: object) -> tuple[pa.Field, pa.Array]:
    """A column from a NumPy array, masked or not, or from a pandas extension array."""
    try:
        if not isinstance(values, np.ndarray):
            array = pa.array(values, from_pandas=True)
        elif values.dtype == object:
            array = _objects(np.ma.asarray(values).tolist())
        else:
            array = from_numpy(np.asarray(values), np.ma.getmaskarray(values) if np.ma.is_masked(values) else None)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        what = "values of mixed or unknown types" if values.dtype == object else f"values of type {values.dtype}"
        raise unusable(name, what) from error
    return described(name, array.type, **properties), array


def _objects(values: list[Any]) -> pa.Array:
    # Arrow refuses a cell that is byte-swapped or has several dimensions, and ignores a cell's mask.
    if any(isinstance(v, np.ndarray) and (v.ndim != 1 or not v.dtype.isnative or np.ma.is_masked(v)) for v in values):
        values = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    try:
        return pa.array(values, from_pandas=True)
    except OverflowError:  # Arrow takes every Python integer for an int64.
        return pa.array(values, pa.uint64(), from_pandas=True)


def _pandas_columns(frame: Any) -> Iterator[tuple[pa.Field, pa.Array]]:
    levels = [(name, frame.index.get_level_values(place)) for place, name in enumerate(frame.index.names)]
    # An index made with `set_index(drop=False)` is a column already.
    levels = [
        (name, level)
        for name, level in levels
        if name is not None and not (name in frame and np.array_equal(level, frame[name]))
    ]
    for label, series in [*levels, *frame.items()]:
        name = "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        yield _column(name, series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array)


def _astropy_columns(name: str, table: Any) -> Iterator[tuple[pa.Field, pa.Array]]:
    column = table[name]
    ucd, description = (column.info.meta or {}).get("ucd"), column.info.description
    unit = getattr(column, "unit", None)
    if _is_a(column, "astropy.coordinates", "SkyCoord"):
        yield from _positions(name, column, table.colnames)
        return
    if _is_a(column, "astropy.time", "Time"):
        precise = column.copy()
        precise.precision = max(column.precision, 6)
        values = precise.isot
        description = f"{description or ''} ({column.scale.upper()})" if column.scale != "utc" else description
    elif _is_a(column, "astropy.time", "TimeDelta"):
        values, unit = column.to_value("d"), "d"
    elif isinstance(column, np.ndarray):
        values = column
    else:
        raise unusable(name, f"{type(column).__name__} objects")
    yield _column(name, _plain(values), unit=unit, ucd=ucd, description=description)


def _plain(values: Any) -> Any:
    """A NumPy masked array from any of astropy's arrays, which have two kinds of mask."""
    return np.ma.MaskedArray(np.asarray(getattr(values, "unmasked", values)), mask=getattr(values, "mask", False))


def _positions(name: str, coordinates: Any, taken: list[str]) -> Iterator[tuple[pa.Field, pa.Array]]:
    """ICRS `ra` and `dec`, with the distance and motion where given; prefixed by `name` if the table has such names."""
    try:
        icrs = coordinates.icrs
    except Exception as error:  # Each frame fails in its own way.
        raise unusable(name, f"coordinates that have no ICRS position ({error})") from error
    place = icrs.spherical
    parts = [("ra", place.lon, "deg", "pos.eq.ra"), ("dec", place.lat, "deg", "pos.eq.dec")]
    if place.distance.unit.physical_type == "length":
        parts.append(("distance", place.distance, place.distance.unit, "pos.distance"))
    if (motion := coordinates.data.differentials.get("s")) is not None:
        rates = icrs.sphericalcoslat.differentials["s"]
        if motion.components != ("d_distance",):
            parts.append(("pmra", rates.d_lon_coslat, "mas / yr", "pos.pm;pos.eq.ra"))
            parts.append(("pmdec", rates.d_lat, "mas / yr", "pos.pm;pos.eq.dec"))
        if len(motion.components) != 2:
            parts.append(("radial_velocity", rates.d_distance, "km / s", "spect.dopplerVeloc"))
    prefix = f"{name}_" if any(part in taken and part != name for part, *_ in parts) else ""
    for part, quantity, unit, ucd in parts:
        yield _column(prefix + part, _plain(quantity.to(unit)), unit=unit, ucd=ucd)
