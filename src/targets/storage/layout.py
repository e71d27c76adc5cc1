"""Where a segment's columns lie, and how: docs/storage.md describes the format."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from targets.columns import Type
from targets.model.segments import INPUT_ROW

BLOCK_ROWS = 4096
CHECKSUM_BYTES = 4
# A column's arrays: its values, which of them are valid, and where each text starts in the values' file
VALUES, VALID, STARTS = "values", "valid", "starts"
ZONE = np.dtype([("block", "<i8"), *((name, "<f8") for name in ("ra_min", "ra_max", "dec_min", "dec_max"))])
# In large segments, also the least and greatest of each group of rows, with which a cut on a tail skips most values
LOWS, HIGHS = "lows", "highs"
GROUPED_FROM_ROWS = 1 << 20
PARTS = {VALUES: "", VALID: "_valid", STARTS: "_starts", LOWS: "_lows", HIGHS: "_highs"}


def array_name(place: int, name: str) -> str:
    """Safe on any file system, whatever the column is called."""
    return f"{place}_{re.sub(r'[^A-Za-z0-9_]+', '_', name)[:60]}"


def array_folder(segment: Path, array: str, part: str) -> Path:
    return segment / PARTS[part] / array


def shard_path(folder: Path, type_: Type) -> Path:
    return folder / ("c.0" if type_.width is None else "c.0.0")


def blocks_path(segment: Path, array: str) -> Path:
    return segment / array / "blocks"


def zones_path(segment: Path, columns: int) -> Path:
    """With the last column, since Zarr lets only arrays hold other files."""
    return segment / array_name(columns - 1, INPUT_ROW) / "zones"


def part_type(part: str, column: Type) -> Type:
    return {VALID: Type("bool", column.width), STARTS: Type("int64")}.get(part, column)


def block_record(type_: Type, parts: list[str]) -> np.dtype[Any]:
    """One block's statistics, and for each array where the block ends and its CRC32C."""
    bounds = [] if type_.is_text else [("min", type_.dtype), ("max", type_.dtype)]
    places = [(f"{part}_{field}", dtype) for part in parts for field, dtype in (("end", "<i8"), ("crc", "<u4"))]
    return np.dtype([("rows", "<u4"), ("nulls", "<u4"), *bounds, *places])


def write_group(folder: Path, attributes: dict[str, Any]) -> None:
    _write_node(folder, {"node_type": "group", "attributes": attributes})


def write_array(folder: Path, type_: Type, rows: int, block_rows: int, attributes: dict[str, Any]) -> None:
    """One shard of uncompressed blocks: contiguous for us to map, and readable in pieces by any Zarr reader."""
    width = [] if type_.width is None else [type_.width]
    raw = {"name": "bytes", "configuration": {"endian": "little"}}
    sharding = {
        "chunk_shape": [block_rows, *width],
        "codecs": [{"name": "vlen-utf8", "configuration": {}} if type_.is_text else raw],
        "index_codecs": [raw, {"name": "crc32c"}],
        "index_location": "end",
    }
    shard_rows = max(-(-rows // block_rows), 1) * block_rows
    _write_node(
        folder,
        {
            "node_type": "array",
            "shape": [rows, *width],
            "data_type": "string" if type_.is_text else type_.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [shard_rows, *width]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "" if type_.is_text else "NaN" if type_.is_float else 0 if type_.is_integer else False,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "attributes": attributes,
        },
    )


def _write_node(folder: Path, node: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "zarr.json").write_text(json.dumps({"zarr_format": 3, **node}, indent=1))
