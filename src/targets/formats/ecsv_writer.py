"""ECSV: CSV below astropy's header, with vectors as JSON."""

from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from targets.columns.literals import text_array, text_scalar
from targets.formats.arrays import TEXT, vector_size
from targets.formats.csv_writer import csv_cells, lines_of, write_rows
from targets.formats.spelling import joined, scalars
from targets.formats.yaml_header import yaml_header


def write_ecsv(stream: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    header = ["%ECSV 1.0", "---", *yaml_header(schema, delimiter=",").splitlines()]
    stream.write("".join(f"# {line}\n" for line in header).encode())
    stream.write(lines_of([csv_cells(text_array([name])) for name in schema.names]))
    write_rows(stream, batches, lambda array: [_json_cells(array) if vector_size(array.type) else csv_cells(array)])


def _json_cells(vectors: pa.Array) -> pa.Array:
    items = []
    for array in scalars(vectors):
        text = array.cast(TEXT) if array.type == pa.bool_() else csv_cells(array)
        if pa.types.is_floating(array.type):
            text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
        items.append(text.fill_null(text_scalar("null")))
    return joined('"[', joined(*items, separator=","), ']"')
