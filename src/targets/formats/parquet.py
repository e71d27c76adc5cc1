"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from targets.errors import TargetsError
from targets.formats.compression import unpacked
from targets.formats.limits import check_columns
from targets.formats.parts import Part, rows_per_batch
from targets.formats.votable_reader import with_embedded_votable

_VOTABLE_KEY = b"IVOA.VOTable-Parquet.content"


def read_parquet(path: Path, left_out: tuple[str, ...] = ()) -> Part:
    with _opened(path) as file:
        check_columns(file.metadata.num_columns)
        schema, rows = described_schema(file.schema_arrow), file.metadata.num_rows
    kept = [field for field in schema if field.name not in left_out]
    names = [field.name for field in kept] if len(kept) < len(schema) else None
    schema = pa.schema(kept, schema.metadata)
    index = named_range_index(schema, rows)

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        with _opened(path) as file:
            for batch in file.iter_batches(rows_per_batch(_row_bytes(file)), columns=names):
                if index:
                    values = index["start"] + index["step"] * np.arange(done, done + batch.num_rows)
                    batch = batch.add_column(0, index["name"], pa.array(values))
                done += batch.num_rows
                yield batch
        if done != rows:
            raise TargetsError(f"the file declares {rows} rows and holds {done}; fetch or write it again")

    return Part(str(path), schema.insert(0, pa.field(index["name"], pa.int64())) if index else schema, rows, batches)


def described_schema(schema: pa.Schema) -> pa.Schema:
    """With what a VOTable in the file's metadata (VOParquet) says of the columns."""
    return with_embedded_votable(schema, (schema.metadata or {}).get(_VOTABLE_KEY))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    # Pre-buffering keeps all that it has read, and without a buffer size a whole column chunk is loaded at once.
    options = {"pre_buffer": False, "buffer_size": 1 << 18, "page_checksum_verification": True}
    with unpacked(path) as plain, pq.ParquetFile(plain, **options) as file:
        yield file


def _row_bytes(file: pq.ParquetFile) -> float:
    """About the size of a row in memory. The stored size alone misses what dictionaries and runs expand to."""
    types = file.schema_arrow.types
    if all(map(pa.types.is_primitive, types)):
        return float(sum(kind.bit_width for kind in types) / 8)
    sample = next(file.iter_batches(1024), None)
    if sample is None:
        return 1
    group = file.metadata.row_group(0)
    return float(max(sample.nbytes / max(sample.num_rows, 1), group.total_byte_size / max(group.num_rows, 1)))


def named_range_index(schema: pa.Schema, rows: int) -> dict[str, Any] | None:
    """pandas stores an index of evenly spaced integers in the metadata, not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if (
            isinstance(index, dict)
            and index["name"]
            and len(range(index["start"], index["stop"], index["step"])) == rows
        ):
            return {**index, "name": str(index["name"])}
    return None
