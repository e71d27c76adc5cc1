"""Cones and polygons: which positions they hold, and which boxes of RA and Dec they may touch."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from targets.errors import TargetsError
from targets.memo import cached_property

Array: TypeAlias = npt.NDArray[Any]
_HALF_RADIAN = math.pi / 360
_MARGIN = 1e-7  # degrees; keeps quick tests on the safe side of rounding


def unit_vectors(ra: Array, dec: Array) -> Array:
    lon, lat = np.radians(ra, dtype=float), np.radians(dec, dtype=float)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def angles(vectors: Array) -> tuple[Array, Array]:
    x, y, z = vectors
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def separation(ra1: Array, dec1: Array, ra2: Array, dec2: Array) -> Array:
    """Accurate at every distance, from coincident to opposite."""
    first, second = unit_vectors(ra1, dec1), unit_vectors(ra2, dec2)
    apart, together = np.linalg.norm(first - second, axis=0), np.linalg.norm(first + second, axis=0)
    distance: Array = np.degrees(2 * np.arctan2(apart, together))
    return distance


def in_outline(x: Array, y: Array, corners: Array) -> Array:
    """On a plane: whether a ray from each point crosses an odd number of sides."""
    odd = np.zeros(len(x), bool)
    for (x1, y1), (x2, y2) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        if y1 != y2:
            odd ^= ((y1 > y) != (y2 > y)) & (x < x1 + (y - y1) * (x2 - x1) / (y2 - y1))
    return odd


@dataclass(frozen=True)
class Cone:
    """Holds its edge."""

    ra: float
    dec: float
    radius: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.ra) and -90 <= self.dec <= 90):
            raise TargetsError(f"({self.ra}, {self.dec}) is not a position: give RA and then Dec, in degrees")
        if not self.radius >= 0:
            raise TargetsError(f"a radius cannot be {self.radius}; give it in degrees")

    def may_touch(self, ra_min: Array, ra_max: Array, dec_min: Array, dec_max: Array) -> Array:
        """For RA from 0 to 360."""
        south, north, west, east = self.box
        touched: Array = (dec_max >= south) & (dec_min <= north)
        if west is not None:
            touched &= (ra_max >= west) & (ra_min <= east) if west <= east else (ra_max >= west) | (ra_min <= east)
        return touched

    def contains(self, ra: Array, dec: Array) -> Array:
        inside = self.may_touch(ra, ra, dec, dec)
        if (beyond := (ra < 0) | (ra > 360)).any():  # a Dec such as -999 is no position, whatever the RA
            inside |= beyond & (dec >= self.box[0]) & (dec <= self.box[1])
        near = np.flatnonzero(inside)
        if len(near) and self.radius < 180:
            ra, dec, limit = ra[near].astype(float), dec[near].astype(float), np.sin(self.radius * _HALF_RADIAN) ** 2
            rough = self._haversine(ra, dec, np.float32)  # five times quicker, and settles all but the edge
            inside[near] = rough <= limit
            if len(edge := np.flatnonzero(np.abs(rough - limit) <= 1e-5 * limit + 1e-30)):
                inside[near[edge]] = self._haversine(ra[edge], dec[edge], np.float64) <= limit
        return inside

    def _haversine(self, ra: Array, dec: Array, precision: type) -> Array:
        turn = ra - self.ra
        turn -= 360 * np.rint(turn / 360)
        halves: Array = np.empty((3, len(ra)), precision)
        halves[0], halves[1], halves[2] = dec - self.dec, turn, 180 - 2 * np.abs(dec)
        along, across, cosine = np.sin(halves * _HALF_RADIAN)
        haversine: Array = along**2 + math.sin(math.radians(90 - abs(self.dec))) * cosine * across**2
        return haversine

    @cached_property
    def box(self) -> tuple[Any, Any, Any, Any]:
        """South, north, west and east. In NumPy's doubles, which a float32 array does not round."""
        reach = self.radius + _MARGIN
        south, north = np.float64(self.dec - reach), np.float64(self.dec + reach)
        if abs(self.dec) + reach >= 90:
            return south, north, None, None
        half = _MARGIN + np.degrees(np.arcsin(math.sin(math.radians(reach)) / math.cos(math.radians(self.dec))))
        return south, north, (self.ra - half) % 360, (self.ra + half) % 360


@dataclass(frozen=True)
class Polygon:
    """Great-circle edges, in either direction, convex or not."""

    vertices: tuple[float, ...]  # RA, Dec, RA, Dec, ...

    def __post_init__(self) -> None:
        if len(self.vertices) < 6 or len(self.vertices) % 2:
            raise TargetsError("a polygon needs three or more pairs of RA and Dec")
        for ra, dec in zip(self.vertices[::2], self.vertices[1::2], strict=True):
            Cone(ra, dec, 0)
        if self.cover.radius >= 90:
            raise TargetsError("a polygon must fit within a hemisphere; split it, and join the parts with OR")

    @cached_property
    def _corners(self) -> Array:
        return unit_vectors(np.array(self.vertices[::2]), np.array(self.vertices[1::2]))

    @cached_property
    def cover(self) -> Cone:
        centre = self._corners.mean(axis=1)
        for step in range(2, 500):  # lean toward any corner that lies beyond the horizon
            heights = centre @ self._corners
            if heights.min() > 0.01 * np.linalg.norm(centre):
                break
            centre += (self._corners[:, heights.argmin()] - centre) / step
        ra, dec = angles(centre[:, None])
        radius = separation(ra, dec, *angles(self._corners)).max()
        return Cone(float(ra[0]), float(dec[0]), float(radius) + _MARGIN)

    def may_touch(self, ra_min: Array, ra_max: Array, dec_min: Array, dec_max: Array) -> Array:
        return self.cover.may_touch(ra_min, ra_max, dec_min, dec_max)

    def contains(self, ra: Array, dec: Array) -> Array:
        inside = self.cover.contains(ra, dec)
        near = np.flatnonzero(inside)
        inside[near] = in_outline(*self._flatten(unit_vectors(ra[near], dec[near])), self.outline)
        return inside

    @cached_property
    def outline(self) -> Array:
        """Its corners on the plane that touches the centre of its cover."""
        return np.stack(self._flatten(self._corners), axis=1)

    def _flatten(self, vectors: Array) -> tuple[Array, Array]:
        """The gnomonic projection, in which great circles are straight."""
        ra, dec = self.cover.ra, self.cover.dec
        axes = unit_vectors(np.array([ra, ra + 90, ra]), np.array([dec, 0, dec + 90])).T
        up, east, north = (x * vectors[0] + y * vectors[1] + z * vectors[2] for x, y, z in axes)
        return east / up, north / up
