"""A correction's patch: the keys of its sources, and their new values. It is a blob, and so is never evicted."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from targets.columns import Array, Column
from targets.storage.blobs import BlobFolder
from targets.storage.files import mapped
from targets.storage.fragments import deserialized, serialized

_KEYS, _SUFFIX = "", ".patch"


class Patch(NamedTuple):
    keys: Array  # ascending; see `Population.first_keys`
    values: dict[str, Column]


def write_patch(blobs: BlobFolder, keys: Array, values: Mapping[str, Column]) -> str:
    columns = {name: _plain(column) for name, column in values.items()}
    return blobs.put_bytes(serialized({_KEYS: Column.of(keys.astype(np.int64)), **columns}).to_pybytes(), _SUFFIX)


def read_patch(blobs: BlobFolder, key: str) -> Patch:
    columns = deserialized(mapped(blobs.path(key)))
    return Patch(columns.pop(_KEYS).values, columns)


def _plain(column: Column) -> Column:
    """With nothing left under its nulls, since the bytes are part of an id."""
    if column.type.is_text or (known := column.known()) is None:
        return column
    return Column.of(np.where(known, column.values, column.values.dtype.type(0)), known)
