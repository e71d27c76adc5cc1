"""From what a user passes as a parameter to a value that has an identity."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from targets.api.arguments import arcseconds
from targets.errors import TargetsError, suggestion
from targets.model.definitions import Calculator, Definition
from targets.model.identity import digest
from targets.model.parameters import Numbers, PlainPath, StoredFile, StoredObject, Value
from targets.planning.builtins import NEIGHBOUR_RADIUS
from targets.sky.cosmologies import NAMED
from targets.snapshots import capture_value, folder_refusal, names_data_file, names_folder
from targets.storage.blobs import BlobFolder
from targets.storage.trust import vouch_for

COSMOLOGIES = tuple(NAMED)
_MOST_NUMBERS = 1024


def stored_values(given: Any, blobs: BlobFolder, takers: Collection[Definition] = ()) -> dict[str, Value]:
    """`takers` are the definitions that will receive them, which decide whether a path stands for a data file."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise TargetsError(f"parameters is a dict from names to values, such as {{'q': 1.0}}, not {given!r}")
    values = {}
    for name, value in given.items():
        code = [each for each in takers if isinstance(each, Calculator) and name in dict(each.defaults)]
        verbatim, is_read = all(name in each.logs for each in code), any(name in each.readers for each in code)
        values[name] = stored_value(name, value, blobs, verbatim=verbatim, is_read=is_read)
    return values


def stored_value(name: str, value: Any, blobs: BlobFolder, *, verbatim: bool, is_read: bool) -> Value:
    if name == "cosmology":
        return _cosmology(value, blobs)
    if name == NEIGHBOUR_RADIUS and value is not None:
        return arcseconds(value, name)
    if isinstance(value, StoredFile | StoredObject):
        for key in [value.key] if isinstance(value, StoredFile) else value.snapshot.blobs:
            if not (blobs.folder / key).exists():
                raise TargetsError(
                    f"the parameter {name!r} was stored in another store, or removed; store it in this one"
                )
        return replace(value)  # the user's own holds the store's blobs, which remembered graphs must not
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if not verbatim and names_data_file(value):
        return StoredFile(blobs.put_file(Path(value)), as_text=isinstance(value, str))
    if is_read and not verbatim and names_folder(value):
        raise folder_refusal(f"cannot take the parameter {name!r}", value)
    if isinstance(value, PurePath):
        return PlainPath(str(value))
    if value is None or type(value) in (bool, int, float, str):
        return value  # type: ignore[no-any-return]
    return _numbers(value) or stored_object(name, value, blobs)


def stored_object(name: str, value: Any, blobs: BlobFolder) -> StoredObject:
    snapshot = vouch_for(capture_value(value, blobs, name))
    return StoredObject(snapshot, f"{type(value).__name__} {digest(snapshot.document)[:8]}")


def _numbers(value: Any) -> Numbers | None:
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.name in ("int32", "int64", "float32", "float64"):
        container, items = value.dtype.name, value[: _MOST_NUMBERS + 1].tolist()
    elif type(value) in (list, tuple):
        container, items = type(value).__name__, [float(v) if isinstance(v, np.float64) else v for v in value]
    else:
        return None
    plain = all(type(item) is float or (type(item) is int and abs(item) < 2**63) for item in items)
    return Numbers(container, tuple(items)) if plain and 0 < len(items) <= _MOST_NUMBERS else None


def _cosmology(value: Any, blobs: BlobFolder) -> Value:
    """A name where it has one, so that "WMAP9" and astropy's WMAP9 share their work."""
    if isinstance(value, str):
        if known := [name for name in COSMOLOGIES if name.lower() == value.lower()]:
            return known[0]
        raise TargetsError(
            f"no cosmology {value!r} (pass a name or an astropy cosmology){suggestion(value, COSMOLOGIES)}"
        )
    if isinstance(value, StoredObject):
        return replace(value)  # not opened here: it may come from a store whose code must not run
    from astropy import cosmology

    if not isinstance(value, cosmology.FLRW):
        raise TargetsError(f"cosmology is a name such as 'Planck18' or an astropy cosmology, not {value!r}")
    if value.name in COSMOLOGIES and value == getattr(cosmology, value.name):
        return str(value.name)
    return stored_object("cosmology", value, blobs)
