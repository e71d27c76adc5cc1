"""HDF5 as astropy writes it: a dataset of records, with a column `x.mask` for the nulls of `x`, and a YAML header.

A record's layout depends on the widest text and on which columns have nulls. Rows are written at once in the layout
that suits all so far, and copied only if later rows change it.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.extras import importing_extra
from targets.formats.arrays import (
    TEXT,
    element_type,
    elements,
    is_null,
    largest,
    numbers_and_mask,
    numpy_type,
    padded_bytes,
    shaped_type,
    vector_size,
)
from targets.formats.parts import WRITING_CACHE, cached_rows, rows_per_batch
from targets.formats.yaml_header import yaml_header
from targets.threads import ordered_map

_NAME = "data"
_BLOCK_BYTES, _CHUNK_BYTES = 8 << 20, 2 << 20


def check_hdf5(schema: pa.Schema) -> None:
    names = set(schema.names)
    for name in sorted(names & {f"{name}.mask" for name in names}):
        raise TargetsError(f"astropy would take {name!r} for the nulls of another column; rename it with AS")
    with importing_extra("hdf5", "writing HDF5"):
        _check_room(_Layout(schema).dtype())


def write_hdf5(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    layout, runs = _Layout(schema), list[Any]()
    with _created(path) as file:
        for rows in ordered_map(lambda block: _records(*block), _blocks(layout, batches), ahead=2):
            if not runs or runs[-1].dtype != rows.dtype:
                runs.append(_dataset(file, str(len(runs)) if runs else _NAME, rows.dtype, len(rows)))
            _append(runs[-1], rows)
        if not runs:
            _dataset(file, _NAME, layout.dtype(), 1)
        if len(runs) <= 1:
            _describe(file, layout)
            return
        path.unlink()  # It stays open.
        with _created(path) as final:
            dataset = _dataset(final, _NAME, layout.dtype(), sum(map(len, runs)))
            step = rows_per_batch(dataset.dtype.itemsize)
            for rows in (run[start : start + step] for run in runs for start in range(0, len(run), step)):
                wider = np.zeros(len(rows), dataset.dtype)
                wider[list(rows.dtype.names)] = rows
                _append(dataset, wider)
            _describe(final, layout)


class _Layout:
    def __init__(self, schema: pa.Schema) -> None:
        self.schema, self.masked = schema, set[str]()
        self._widths = {field.name: 1 for field in schema if field.type == TEXT}

    def fit(self, batch: pa.RecordBatch) -> None:
        for name, array in zip(self.schema.names, batch.columns, strict=True):
            if elements(array).null_count:
                self.masked.add(name)
            if name in self._widths:
                self._widths[name] = max(self._widths[name], largest(pc.binary_length(array)))

    def fields(self) -> Iterator[pa.Field]:
        for field in self.schema:
            yield field
            if field.name in self.masked:
                yield pa.field(f"{field.name}.mask", shaped_type(pa.bool_(), vector_size(field.type)))

    def dtype(self) -> np.dtype[Any]:
        import h5py

        return np.dtype(
            [
                (field.name, h5py.string_dtype("utf-8", self._widths[field.name]))
                if field.type == TEXT
                else (field.name, numpy_type(element_type(field.type)), vector_size(field.type) or ())
                for field in self.fields()
            ]
        )


def _blocks(layout: _Layout, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, np.dtype[Any]]]:
    for batch in batches:
        layout.fit(batch)
        dtype = layout.dtype()
        step = max(_BLOCK_BYTES // dtype.itemsize, 1)
        yield from ((batch.slice(start, step), dtype) for start in range(0, len(batch), step))


def _records(batch: pa.RecordBatch, dtype: np.dtype[Any]) -> NDArray[Any]:
    columns: dict[str, Any] = {}
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if array.type == TEXT:
            columns[name], mask = (
                padded_bytes(array, dtype[name].itemsize),
                is_null(array) if array.null_count else None,
            )
        else:
            columns[name], mask = numbers_and_mask(array)
        if f"{name}.mask" in (dtype.fields or ()):
            columns[f"{name}.mask"] = np.zeros(columns[name].shape, bool) if mask is None else mask
    rows, step = np.empty(len(batch), dtype), cached_rows(dtype.itemsize, WRITING_CACHE)
    for start in range(0, len(rows), step):
        for name, values in columns.items():
            rows[name][start : start + step] = values[start : start + step]
    return rows


def _created(path: Path) -> Any:
    import h5py

    # No one else knows the path, and many network file systems have no locks. A cache would only copy each chunk.
    return h5py.File(path, "w-", locking=False, rdcc_nbytes=0)


def _dataset(file: Any, name: str, dtype: np.dtype[Any], rows: int) -> Any:
    _check_room(dtype)
    chunk = max(min(rows, _CHUNK_BYTES // dtype.itemsize), 1)
    return file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(chunk,), fill_time="never")


def _check_room(dtype: np.dtype[Any]) -> None:
    import h5py

    if len(h5py.h5t.py_create(dtype, logical=True).encode()) > 65_500:
        raise TargetsError(
            "HDF5 describes a record in 64 KB, which is some 500 to 1,000 columns; pull fewer, or write Parquet"
        )


def _append(dataset: Any, rows: NDArray[Any]) -> None:
    start = len(dataset)
    dataset.resize((start + len(rows),))
    dataset.write_direct(rows, dest_sel=np.s_[start:])


def _describe(file: Any, layout: _Layout) -> None:
    masked = [name for name in layout.schema.names if name in layout.masked]
    header = yaml_header(pa.schema(layout.fields(), layout.schema.metadata), masked)
    file[f"{_NAME}.__table_column_meta__"] = np.array([line.encode() for line in header.splitlines()])
