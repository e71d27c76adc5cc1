"""A correction's patch: the keys of its sources, and their new values. It is a blob, and so is never evicted."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from targets.columns import Array, Column
from targets.errors import TargetsError
from targets.model.edits import Edited
from targets.storage.blobs import BlobFolder
from targets.storage.files import mapped
from targets.storage.fragments import deserialized, serialized

_KEYS, _SUFFIX = "", ".patch"


class Patch(NamedTuple):
    keys: Array  # ascending; see `Population.first_keys`
    values: dict[str, Column]


def write_patch(blobs: BlobFolder, keys: Array, values: Mapping[str, Column]) -> str:
    columns = {name: _plain(column) for name, column in values.items()}
    data = serialized({_KEYS: Column.of(keys.astype(np.int64)), **columns}, plain=True)
    return blobs.put_bytes(data.to_pybytes(), _SUFFIX)


def read_patch(blobs: BlobFolder, key: str) -> Patch:
    columns = deserialized(mapped(blobs.path(key)))
    return Patch(columns.pop(_KEYS).values, columns)


def _plain(column: Column) -> Column:
    """With nothing left under its nulls, since the bytes are part of an id."""
    if column.type.is_text or (known := column.known()) is None:
        return column
    return Column.of(np.where(known, column.values, column.values.dtype.type(0)), known)


def check_patch(blobs: BlobFolder, catalog: Edited) -> None:
    """For one that was not written here."""
    correction = catalog.correction
    assert correction
    try:
        keys, values = read_patch(blobs, correction.patch)
        fits = (
            catalog.segments == catalog.earlier.segments and keys.dtype == np.int64 and keys.shape == (correction.rows,)
        )
        fits = fits and bool((np.diff(keys, prepend=-1, append=catalog.rows) > 0).all())
        fits = fits and values.keys() == dict(correction.values).keys()
        fits = fits and all(len(each) == len(keys) for each in values.values())
    except (ValueError, KeyError, TypeError, OSError, StopIteration):
        fits = False
    if not fits:
        raise TargetsError(f"the patch of the {correction} does not fit its catalog; export the recipe again")
