"""Parquet files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, elements, shaped, vector_size
from targets.formats.astropy_header import HEADER_KEY, astropy_header
from targets.formats.compression import is_gzipped
from targets.formats.parts import BATCH_BYTES, Part, rows_per_batch


def read_parquet(path: Path) -> Part:
    if is_gzipped(path):
        raise TargetsError("a gzipped Parquet file cannot be read in pieces; unpack it first")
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


def write_parquet(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    schema = schema.with_metadata({**(schema.metadata or {}), HEADER_KEY: astropy_header(schema)})
    # Building dictionaries of measurements takes most of the time of writing, and saves nothing.
    repetitive = [field.name for field in schema if field.type == TEXT or pa.types.is_integer(field.type)]
    with pq.ParquetWriter(stream, schema, use_dictionary=repetitive, write_page_checksum=True) as writer:
        group, size = [], 0
        for batch in batches:
            # Some versions of pyarrow write a null vector that they cannot read back.
            columns = [shaped(elements(column), vector_size(column.type)) for column in batch.columns]
            group.append(pa.record_batch(columns, schema=schema))
            size += batch.nbytes
            if size >= BATCH_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
