"""Spatial MOCs: FITS files of version 1 (NUNIQ) and 2 (RANGE), and mocpy's objects."""

import gzip
import io
import os
from typing import Any

import numpy as np

from targets.errors import TargetsError, user_path
from targets.sky.coverage import CELLS, ORDER, Coverage
from targets.sky.regions import Array

_FIRST_UNIQ = 4 << 2 * np.arange(ORDER + 2)  # of each order
_GZIP = b"\x1f\x8b"


def read_moc(source: object) -> Coverage:
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_fits(bytes(source), "the data")
    if isinstance(source, str | os.PathLike):
        path = user_path(source, "a MOC is a FITS file")
        try:
            return _from_fits(path.read_bytes(), str(path))
        except OSError as error:
            raise TargetsError(f"cannot read the MOC {path}: {error.strerror}") from None
    if (ranges := getattr(source, "to_depth29_ranges", None)) is not None:
        return _from_ranges(np.asarray(ranges, np.int64).ravel(), "the MOC")
    raise TargetsError(
        "a region is a spatial MOC (a FITS file's path, its bytes, or a mocpy.MOC) or another selection, "
        f"not {type(source).__name__}"
    )


def _from_fits(data: bytes, name: str) -> Coverage:
    from astropy.io import fits

    if not data.startswith((b"SIMPLE", _GZIP)):
        raise TargetsError(f"{name} is not FITS; save the MOC in that format")
    try:
        with fits.open(io.BytesIO(gzip.decompress(data) if data.startswith(_GZIP) else data)) as units:
            table = next((unit for unit in units if isinstance(unit, fits.BinTableHDU)), None)
            if table is None:
                raise TargetsError(f"{name} is not a MOC: it holds no binary table")
            ordering = _ordering(table.header, name)
            numbers = _numbers(table)
    except TargetsError:
        raise
    except Exception as error:  # astropy has many ways to report damage
        raise TargetsError(f"{name} is damaged or cut short ({error})") from None
    if numbers.dtype.kind not in "iu":
        raise TargetsError(f"{name} is not a MOC: its cells are not integers")
    return (_from_uniq if ordering == "NUNIQ" else _from_ranges)(numbers.astype(np.int64).ravel(), name)


def _numbers(table: Any) -> Array:
    table.header.setdefault("TTYPE1", "cells")  # the standard needs no name, and astropy does
    return np.array(table.data.field(0))


def _ordering(header: Any, name: str) -> str:
    def card(key: str, default: str = "") -> str:
        return str(header.get(key, default)).strip().upper()

    # Before version 2, MOC or TIMESYS marked a coverage in time
    dimensions = card("MOCDIM") or card("MOC") or ("TIME" if "TIMESYS" in header else "SPACE")
    if dimensions != "SPACE":
        raise TargetsError(f"{name} is a MOC of {dimensions}; only one of SPACE alone selects sources")
    if card("ORDERING") not in ("NUNIQ", "RANGE"):
        raise TargetsError(f"{name} is not a MOC: its ORDERING is {card('ORDERING') or 'missing'}, not NUNIQ or RANGE")
    if header["TFIELDS"] != 1:
        raise TargetsError(f"{name} is a map of {header['TFIELDS']} columns; make a MOC of the cells that you want")
    if card("COORDSYS", "C") not in ("C", "ICRS"):
        raise TargetsError(f"{name} has COORDSYS {card('COORDSYS')}; a MOC must be in ICRS (C)")
    return card("ORDERING")


def _from_uniq(numbers: Array, name: str) -> Coverage:
    orders = np.searchsorted(_FIRST_UNIQ, numbers, "right") - 1
    if len(wrong := numbers[(orders < 0) | (orders > ORDER)]):
        raise TargetsError(f"{name} is damaged: {wrong[0]} is not the NUNIQ number of a cell")
    cells, shifts = numbers - _FIRST_UNIQ[orders], 2 * (ORDER - orders)
    return Coverage.of(cells << shifts, (cells + 1) << shifts)


def _from_ranges(edges: Array, name: str) -> Coverage:
    starts, stops = edges[::2], edges[1::2]
    if len(edges) % 2 or ((starts < 0) | (starts > stops) | (stops > CELLS)).any():
        raise TargetsError(f"{name} is damaged: its values are not ranges of cells on the sky")
    return Coverage.of(starts, stops)
