"""Writing Parquet files."""

import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from targets.formats.arrays import TEXT, elements, numbers_and_mask, shaped, vector_size
from targets.formats.astropy_header import HEADER_KEY
from targets.formats.parts import BATCH_BYTES, in_groups
from targets.formats.yaml_header import yaml_header

_SAMPLE_ROWS = 4096
_PENDING_WRITES = 8


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    schema = with_header(schema)
    fit = (writable(each, schema) for each in batches)
    groups: Iterator[pa.Table] = map(pa.Table.from_batches, in_groups(fit, BATCH_BYTES))
    first = next(groups, pa.Table.from_batches([], schema))
    with (
        pa.output_stream(_WrittenBehind(path.open("xb")), buffer_size=1 << 20) as stream,
        pq.ParquetWriter(stream, schema, **encodings(first)) as writer,
    ):
        groups = itertools.chain(iter([first]), groups)
        del first
        for group in filter(len, groups):
            writer.write_table(group)


class _WrittenBehind(io.RawIOBase):
    """Another thread writes to the disk, since Parquet encodes on one thread only."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._pool, self._pending = file, ThreadPoolExecutor(1), deque[Future[int]]()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pending.append(self._pool.submit(self._file.write, bytes(data)))
        if len(self._pending) > _PENDING_WRITES:
            self._pending.popleft().result()
        return len(data)

    def close(self) -> None:
        super().close()
        with closing(self._file), self._pool:
            while self._pending:
                self._pending.popleft().result()


def with_header(schema: pa.Schema) -> pa.Schema:
    return schema.with_metadata({**(schema.metadata or {}), HEADER_KEY: yaml_header(schema)})


def writable(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    # Some versions of pyarrow write a null vector that they cannot read back.
    return pa.record_batch([shaped(elements(each), vector_size(each.type)) for each in batch.columns], schema=schema)


def encodings(table: pa.Table) -> dict[str, Any]:
    """Options that suit these rows. Dictionaries and compression take most of the time, and do nothing for noise."""
    repetitive, differences, compression, names = [], {}, {}, set()
    for name, column in zip(table.column_names, table[:_SAMPLE_ROWS].columns, strict=True):
        values = elements(column.combine_chunks()).drop_null()
        path = f"{name}.list.element" if vector_size(column.type) else name
        compression[path] = "snappy"
        if pc.count_distinct(values).as_py() <= len(values) / 2:
            repetitive.append(path)
        elif pa.types.is_integer(values.type):
            differences[path], compression[path] = "DELTA_BINARY_PACKED", "none"
        elif values.type == TEXT:
            names.add(path)  # Their least and greatest are slow to find, and let no reader skip rows.
        elif not _shrinks(values):
            compression[path] = "none"
    chosen = {"use_dictionary": repetitive, "column_encoding": differences, "compression": compression}
    chosen["write_statistics"] = [path for path in compression if path not in names]
    return chosen | {"write_page_checksum": True, "write_batch_size": 1 << 14}


def _shrinks(numbers: pa.Array) -> bool:
    plain = numbers_and_mask(numbers)[0].tobytes()
    return len(pa.compress(plain, "snappy")) < 0.9 * len(plain)
