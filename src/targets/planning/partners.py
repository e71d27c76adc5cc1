"""Criteria that hold the possible partners of some sources, each short enough for one query."""

import numpy as np

from targets.columns import FLOAT, Array, Column
from targets.expressions.tree import Call, Expr, Literal
from targets.planning.demands import Partnered
from targets.planning.translating import either
from targets.sky.regions import separation

MOST_OTHERS = 5_000_000
_CONES, _KEYS = 100, 2000  # to a query
_FEW_CONES, _MOST_CONES, _MOST_KEYS = 24, 20_000, 400_000
_FASTEST = 11.0  # arcseconds a year; no star is known to move faster
_SPARE_ROWS = 100_000  # that may be fetched in vain, to save queries


def criteria_for(partnered: Partnered, others: list[Column], size: int | None, may_scan: bool) -> list[Expr] | None:
    """None where they would spare nothing. A table that `may_scan` could be read whole, and may have no index."""
    if partnered.radius_arcsec is None:
        keys = sorted(others[0].to_arrow().drop_null().unique().to_pylist())
        if len(keys) > (5 * _KEYS if may_scan else _MOST_KEYS):
            return None
        return [Call("in", (*partnered.own, *map(Literal, keys[at : at + _KEYS]))) for at in range(0, len(keys), _KEYS)]
    ra, dec, *motion = (column.cast(FLOAT).values for column in others)
    speed = max(_FASTEST, sum(np.abs(each[np.isfinite(each)]).max(initial=0) for each in motion) / 1000)
    radius = (partnered.radius_arcsec + speed * partnered.years) / 3600
    placed = np.isfinite(ra) & np.isfinite(dec)
    found = _cover(ra[placed], dec[placed], radius, size, may_scan)
    if found is None:
        return None
    cones: list[Expr] = [Call("cone", (*partnered.own, *map(Literal, each))) for each in found.tolist()]
    return [either(cones[at : at + _CONES]) for at in range(0, len(cones), _CONES)]


def _cover(ra: Array, dec: Array, radius: float, size: int | None, may_scan: bool) -> Array | None:
    """A cone for each HEALPix cell with sources, at the coarsest order that wastes few rows."""
    from targets.sky import healpix  # it loads Numba

    if not len(ra):
        return np.zeros((0, 3))
    cells = healpix.cells(Column.of(ra).frozen(), Column.of(dec).frozen())
    order = np.argsort(cells)
    ra, dec, cells = ra[order], dec[order], cells[order]
    best, share = None, 1.0
    for coarseness in range(healpix.ORDER, 8, -2):
        starts = np.flatnonzero(np.diff(cells >> 2 * coarseness, prepend=-1))
        if len(starts) > (_FEW_CONES if may_scan else _MOST_CONES):
            break
        middles = starts + (counts := np.diff(starts, append=len(ra))) // 2
        spread = separation(ra, dec, np.repeat(ra[middles], counts), np.repeat(dec[middles], counts))
        radii = np.minimum(np.maximum.reduceat(spread, starts) + radius + 1e-7, 180)
        best, share = np.stack([ra[middles], dec[middles], radii], 1), float((np.sin(np.radians(radii) / 2) ** 2).sum())
        if len(starts) > _FEW_CONES and share * (size or 2e9) < _SPARE_ROWS:
            break
    return best if share < 0.5 else None
