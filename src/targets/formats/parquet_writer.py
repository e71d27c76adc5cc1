"""Writing Parquet files."""

from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from targets.formats.arrays import TEXT, elements, shaped, vector_size
from targets.formats.astropy_header import HEADER_KEY, astropy_header
from targets.formats.parts import BATCH_BYTES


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
