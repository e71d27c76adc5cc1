"""Small tables about a segment: a NumPy file, followed by its CRC32C."""

import io
from pathlib import Path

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
    records: Array = np.load(io.BytesIO(data))
    return records


def damaged(path: Path, cause: str) -> DamagedStoreError:
    return DamagedStoreError(f"{path} is damaged: {cause}. Restore it from a backup, or ingest the same input again")
