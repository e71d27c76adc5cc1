"""A sky map as an image: Mollweide for the whole sky, and the tangent plane for a disc."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from astropy.wcs import WCS

from targets.columns import Array
from targets.sky import healpix
from targets.views.cells import SkyCells
from targets.views.kernels import SPARE
from targets.views.peaks import stands_out

_WHOLE_SKY, _DISC = (600, 1200), (800, 800)  # height and width
_MOST_PLACED = 1 << 20  # cells; of more, only those that matter most are placed


@dataclass(frozen=True)
class Projection:
    cells: SkyCells
    wcs: Any
    places: Array  # the cell under each pixel's centre, or -1
    pixel_deg: float

    def places_showing(self, priority: Array) -> Array:
        """Small cells could lie between the pixels' centres, so one that stands out takes its pixel."""
        if healpix.reach(self.cells.order) > 2 * self.pixel_deg:
            return self.places
        places, own = self.places.copy(), np.flatnonzero(priority)
        if len(own) > _MOST_PLACED:
            own = np.flatnonzero(priority > np.partition(priority, -_MOST_PLACED)[-_MOST_PLACED])
        if len(own):
            own = own[np.argsort(priority[own], kind="stable")]  # the last to be put in a pixel stays
            x, y = self.wcs.world_to_pixel_values(*healpix.centres(self.cells.order, self.cells.numbers[own]))
            rows, columns = (
                np.rint(at).clip(0, size - 1).astype(int) for at, size in zip((y, x), places.shape, strict=True)
            )
            wins = (places[rows, columns] < 0) | stands_out(priority[own], priority[places[rows, columns]])
            places[rows[wins], columns[wins]] = own[wins]
        return places


@lru_cache(maxsize=2)
def projection(cells: SkyCells, frame: str) -> Projection:
    height, width = _DISC if cells.disc else _WHOLE_SKY
    if cells.disc:
        reach = min(cells.disc[2] + healpix.reach(cells.order), 1.25 * cells.disc[2])
        kind, centre, half = "TAN", (cells.disc[0] % 360, cells.disc[1]), math.tan(math.radians(reach))
    else:
        kind, centre, half = "MOL", (180 * (frame == "icrs"), 0), math.sqrt(2)
    wcs, pixel_deg = WCS(naxis=2), math.degrees(2 * half / height)
    wcs.wcs.ctype = [f"{axis}-{kind}" for axis in (("RA--", "DEC-") if frame == "icrs" else ("GLON", "GLAT"))]
    wcs.wcs.crval, wcs.wcs.crpix = centre, [(width + 1) / 2, (height + 1) / 2]
    wcs.wcs.cdelt, wcs.wcs.radesys = [-pixel_deg, pixel_deg], "ICRS" * (frame == "icrs")
    if cells.disc:
        wcs.wcs.lonpole = 180  # the default differs at the north pole itself
    longitude, latitude = wcs.pixel_to_world_values(*np.indices((height, width)).reshape(2, -1)[::-1])
    places = np.maximum(cells.places(longitude % 360, latitude) - SPARE, -1).reshape(height, width)
    return Projection(cells, wcs, places, pixel_deg)
