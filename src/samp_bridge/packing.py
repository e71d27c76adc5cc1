"""A Target as files, in the fastest format that each viewer can use."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samp_bridge import limits
from samp_bridge.files import Files
from samp_bridge.member import Peer
from targets import Catalog, Target, TargetsError, View

FITS, VOTABLE, IMAGE, REGIONS = "table.load.fits", "table.load.votable", "image.load.fits", "ds9.set"
TABLES = (FITS, VOTABLE)
_SUFFIXES = {FITS: ".fits", VOTABLE: ".vot", IMAGE: ".fits", REGIONS: ".reg"}


def mtypes_for(target: Target[Any]) -> tuple[str, ...]:
    return (IMAGE,) if isinstance(target, View) else TABLES


class UnsuitableError(TargetsError):
    """For one viewer. Others may still take it."""


class Packing:
    """Viewers that take the same message share a file."""

    def __init__(self, target: Any, files: Files) -> None:
        self._target, self._files = target, files
        self._suits_fits = cache(lambda: _suits_fits(target))  # it may read every text column
        self.paths: dict[str, Path] = {}

    def for_viewer(self, viewer: Peer) -> str:
        """Gives the message whose file it is to load."""
        if (mtype := self._mtype(viewer)) not in self.paths:
            path = self._files.new_path(_SUFFIXES[mtype])
            if mtype == REGIONS:
                _write_regions(self._target, path)
            else:
                (self._target.save if mtype == IMAGE else self._target.write)(path)
            self.paths[mtype] = path
        return mtype

    def _mtype(self, viewer: Peer) -> str:
        if not isinstance(self._target, Catalog):
            return IMAGE
        if viewer.is_called("SAOImageDS9"):  # it makes a blank frame of a FITS table, and Debian's reads no VOTable
            return REGIONS
        if not viewer.takes(VOTABLE):
            return FITS
        # Aladin forgets the id of a FITS table, so that no selection would find it
        return FITS if viewer.takes(FITS) and not viewer.is_called("Aladin") and self._suits_fits() else VOTABLE


def _suits_fits(catalog: Catalog) -> bool:
    """FITS knows only ASCII, 999 columns and short names."""
    schema = catalog.schema
    words = (f"{name}{each.unit}{each.description}" for name, each in schema.items())
    if (
        len(schema) > 999
        or max(len(name) + name.count("'") for name in schema) > 68
        or not all(map(str.isascii, words))
    ):
        return False
    if not (texts := [name for name, each in schema.items() if each.type.is_text or each.type.is_open]):
        return True
    batches = catalog.pull(texts, save=False).to_batches()
    if not any(map(pa.types.is_large_string, batches.schema.types)):
        return True
    columns = (column for batch in batches for column in batch.columns if pa.types.is_large_string(column.type))
    return all(pc.all(pc.string_is_ascii(column), min_count=0).as_py() for column in columns)


def _write_regions(catalog: Catalog, path: Path) -> None:
    if "ra" not in catalog.roles:
        raise UnsuitableError("DS9 draws positions, and this catalog has none; send it to TOPCAT")
    placed = catalog.pull(["ra", "dec"], where="ra IS NOT NULL AND dec IS NOT NULL", save=False)
    if (rows := placed.count()) > limits.MAX_REGIONS:
        raise UnsuitableError(
            f"DS9 is sent at most {limits.MAX_REGIONS:,} sources, and these are {rows:,}; narrow them, or send a view"
        )
    points = np.column_stack(placed.to_arrow().columns)
    np.savetxt(path, points, "point(%.9f,%.9f) # point=circle", header="icrs", comments="")
