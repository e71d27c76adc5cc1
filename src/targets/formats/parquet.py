"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from targets.errors import TargetsError
from targets.formats.compression import is_compressed
from targets.formats.parts import Part, rows_per_batch


def read_parquet(path: Path) -> Part:
    if is_compressed(path):
        raise TargetsError("a compressed Parquet file cannot be read in pieces; unpack it first")
    with _open(path) as file:
        schema, rows, batch_rows = file.schema_arrow, file.metadata.num_rows, rows_per_batch(_row_bytes(file))
    index = _named_range_index(schema, rows)

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        with _open(path) as file:
            for batch in file.iter_batches(batch_rows):
                if index:
                    values = index["start"] + index["step"] * np.arange(done, done + batch.num_rows)
                    batch = batch.add_column(0, index["name"], pa.array(values))
                done += batch.num_rows
                yield batch

    return Part(str(path), schema.insert(0, pa.field(index["name"], pa.int64())) if index else schema, rows, batches)


def _open(path: Path) -> pq.ParquetFile:
    # Pre-buffering keeps all that it has read, and without a buffer size a whole column chunk is loaded at once.
    return pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 18, page_checksum_verification=True)


def _row_bytes(file: pq.ParquetFile) -> float:
    """About the size of a row in memory. The stored size alone misses what dictionaries and runs expand to."""
    sample = next(file.iter_batches(1024), None)
    if sample is None:
        return 1
    group = file.metadata.row_group(0)
    return float(max(sample.nbytes / max(sample.num_rows, 1), group.total_byte_size / max(group.num_rows, 1)))


def _named_range_index(schema: pa.Schema, rows: int) -> dict[str, Any] | None:
    """pandas stores an index of evenly spaced integers in the metadata, not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if (
            isinstance(index, dict)
            and index["name"]
            and len(range(index["start"], index["stop"], index["step"])) == rows
        ):
            return {**index, "name": str(index["name"])}
    return None
