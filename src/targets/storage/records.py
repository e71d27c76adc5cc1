"""Small tables about a segment: a NumPy file, followed by its CRC32C."""

import io
from functools import lru_cache
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from targets.columns import Array
from targets.errors import DamagedStoreError
from targets.storage.layout import CHECKSUM_BYTES


def with_checksum(data: bytes) -> bytes:
    return data + int(google_crc32c.value(data)).to_bytes(CHECKSUM_BYTES, "little")


def write_records(path: Path, records: Array) -> None:
    table = io.BytesIO()
    np.save(table, records)
    path.write_bytes(with_checksum(table.getvalue()))


def read_records(path: Path) -> Array:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    if len(data) <= CHECKSUM_BYTES or with_checksum(data[:-CHECKSUM_BYTES]) != data:
        raise damaged(path, "it fails its checksum")
    end = 10 + int.from_bytes(data[8:10], "little")
    return np.frombuffer(data[end:-CHECKSUM_BYTES], _record_type(data[8:end]))


@lru_cache(maxsize=64)
def _record_type(header: bytes) -> np.dtype[Any]:
    """A segment's columns share a few headers, and parsing one takes longer than all else in opening a column."""
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))[2]


def damaged(path: Path, cause: str) -> DamagedStoreError:
    return DamagedStoreError(f"{path} is damaged: {cause}. Restore it from a backup, or ingest the same input again")
