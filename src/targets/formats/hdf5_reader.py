"""HDF5 tables: a dataset of records, as astropy writes, or a group with a dataset to a column."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.arrays import described, from_numpy, offsets_of, shaped, unusable
from targets.formats.astropy_header import HEADER_KEY
from targets.formats.choosing import Listed, choose
from targets.formats.compression import unpacked
from targets.formats.limits import check_cell, check_columns
from targets.formats.parts import Part, cached_rows

_ASTROPY_SUFFIX = ".__table_column_meta__"
_ATTRIBUTES = {"unit": "unit", "units": "unit", "ucd": "ucd", "description": "description"}
_PACKING = {"scale_factor": 1, "add_offset": 0}
_FIRST_ROWS = 256


@dataclass(frozen=True)
class _Table:
    name: str
    lengths: dict[str, int]  # of its datasets, by path
    has_records: bool

    @cached_property
    def rows(self) -> int:
        return Counter(self.lengths.values()).most_common(1)[0][0]


def read_hdf5(path: Path, table: str | int | None) -> list[Part]:
    with _opened(path) as file:
        tables = _tables(file)
        listed = [
            Listed(number, each.name.lstrip("/") or "/", each.rows, (each.name, each.name.rpartition("/")[2]))
            for number, each in enumerate(tables, 1)
        ]
        chosen = tables[choose(listed, table)]
        names, notes = _datasets(file, chosen)
        fields = [field for name in names for field in _fields(file[name])]
        header = _members(file[chosen.name].parent).get(chosen.name.rpartition("/")[2] + _ASTROPY_SUFFIX)
        # Even without its header, astropy writes the nulls of `x` as `x.mask`.
        schema = pa.schema(fields, {HEADER_KEY: "datatype: []" if header is None else _text(header[()], "\n")})
        row_bytes = sum(file[name].dtype.itemsize * math.prod(file[name].shape[1:]) for name in names)

    def batches() -> Iterator[pa.RecordBatch]:
        with _opened(path) as file:
            datasets, start = [file[name] for name in names], 0
            # How much the cells of variable length take shows only in reading them.
            step = min(_FIRST_ROWS, cached_rows(row_bytes))
            while start < chosen.rows:
                arrays = [array for each in datasets for _, array in _meant(each, each[start : start + step])]
                batch = pa.record_batch(arrays, schema=schema)
                yield batch
                start, step = start + step, cached_rows(max(row_bytes, batch.nbytes // len(batch)))

    return [Part(str(path), schema, chosen.rows, batches, notes)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with unpacked(path) as plain, h5py.File(plain, "r") as file:
            yield file
    except BlockingIOError:
        raise TargetsError("a program has this file open for writing; close it there first") from None
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise TargetsError(f"the HDF5 file is damaged or of an unknown kind ({error}); write it again") from error


def _members(group: Any) -> dict[str, Any]:
    """Links are not followed, since they may lead to other files."""
    return {name: group[name] for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)}


def _tables(file: Any) -> list[_Table]:
    groups, tables = [file], []
    file.visititems(lambda _, each: groups.append(each) if isinstance(each, h5py.Group) else None)
    for group in groups:
        if "pandas_type" in group.attrs:
            raise TargetsError("this is a pandas store; read it with pandas.read_hdf and pass the DataFrame")
        columns = {}
        for name, each in _members(group).items():
            if isinstance(each, h5py.Dataset) and each.shape and not name.endswith(_ASTROPY_SUFFIX):
                if each.dtype.names:
                    tables.append(_Table(each.name, {each.name: len(each)}, has_records=True))
                else:
                    columns[each.name] = len(each)
        if columns:
            tables.append(_Table(group.name, columns, has_records=False))
    if not tables:
        raise TargetsError("this HDF5 file holds no table; give one with a dataset of records, or one to a column")
    return tables


def _datasets(file: Any, table: _Table) -> tuple[list[str], tuple[str, ...]]:
    """The datasets that hold the table's columns, and notes on those beside them."""
    names = [name for name, length in table.lengths.items() if length == table.rows]
    check_columns(len(names))
    if 2 * len(names) <= len(table.lengths):
        lengths = ", ".join(f"{name} has {length}" for name, length in list(table.lengths.items())[:8])
        raise TargetsError(f"the datasets differ in their rows ({lengths}); put each table in a group of its own")
    for name in names:
        if file[name].external or file[name].is_virtual:
            raise TargetsError(
                f"the values of {name} are in other files, which are not opened; copy them into this one"
            )
    others = [(name, length) for name, length in table.lengths.items() if length != table.rows]
    notes = [f"{name} has {length} rows, not {table.rows}, and is left out" for name, length in others]
    if not table.has_records:
        group = file[table.name]
        notes += [f"{name} is a link, and is left out" for name in sorted(set(group) - set(_members(group)))]
    return names, tuple(notes)


def _fields(dataset: Any) -> Iterator[pa.Field]:
    dtype, known = dataset.dtype, {}
    for name, kind in [(name, dtype[name]) for name in dtype.names] if dtype.names else [(dataset.name, dtype)]:
        check_cell(name, kind.itemsize * math.prod(dataset.shape[1:]))
    if not dtype.names:
        known = {
            _ATTRIBUTES[key.lower()]: _text(dataset.attrs[key]) for key in dataset.attrs if key.lower() in _ATTRIBUTES
        }
    for name, array in _meant(dataset, np.empty((0, *dataset.shape[1:]), dtype)):
        yield described(name, array.type, **known)


def _text(values: Any, separator: str = " ") -> str:
    pieces = (each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in np.ravel(values))
    return separator.join(pieces)


def _meant(dataset: Any, block: NDArray[Any]) -> Iterator[tuple[str, pa.Array]]:
    """netCDF, and programs that follow it, declare the number that stands for null, and how the others are packed."""
    attributes = dataset.attrs
    if block.dtype.kind not in "iuf" or block.itemsize > 8:
        yield from _columns(dataset.name, block)
        return
    mask = (
        np.isin(block, np.asarray(attributes["_FillValue"]).astype(block.dtype)) if "_FillValue" in attributes else None
    )
    yield dataset.name.rpartition("/")[2], from_numpy(_unpacked(dataset, block), mask)


def _unpacked(dataset: Any, block: NDArray[Any]) -> NDArray[Any]:
    """Only as netCDF packs: in a simulation's file, `scale_factor` is the universe's."""
    scale, offset = given = [np.ravel(dataset.attrs.get(key, usual)) for key, usual in _PACKING.items()]
    if not all(each.size == 1 and each.dtype.kind in "iuf" and np.isfinite(each[0]) for each in given):
        return block
    is_small = block.dtype.kind != "f" and block.itemsize <= 4
    if (scale[0], offset[0]) == (1, 0) or not (is_small or "_NCProperties" in dataset.file.attrs):
        return block
    return block.astype(np.float64) * float(scale[0]) + float(offset[0])


def _columns(path: str, block: NDArray[Any], prefix: str = "") -> Iterator[tuple[str, pa.Array]]:
    if not block.dtype.names:
        name = prefix.removesuffix(".") if prefix else path.rpartition("/")[2]
        yield name, _array(name, block)
    for member in block.dtype.names or ():
        yield from _columns(path, block[member], f"{prefix}{member}.")


def _array(name: str, values: NDArray[Any]) -> pa.Array:
    if values.dtype.kind in "biufSMm" and (values.dtype.kind != "f" or values.itemsize <= 8):
        return from_numpy(values)
    cells, element = values.reshape(-1), h5py.check_vlen_dtype(values.dtype)
    if element in (str, bytes):
        array = pa.array(cells, pa.large_binary())
    elif element is not None and element.kind in "biuf":
        flat = from_numpy(np.concatenate([np.empty(0, element), *cells]))
        array = pa.LargeListArray.from_arrays(offsets_of(np.array([len(cell) for cell in cells], np.int64)), flat)
    else:
        raise unusable(name, f"values of type {values.dtype}")
    return reduce(shaped, reversed(values.shape[1:]), array)
