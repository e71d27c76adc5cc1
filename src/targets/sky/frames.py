"""Between ICRS and Galactic coordinates, in degrees."""

from functools import cache

import numpy as np

from targets.sky.regions import Array, angles, unit_vectors


def icrs_to_galactic(ra: Array, dec: Array) -> tuple[Array, Array]:
    return _turned(_rotation(), ra, dec)


def galactic_to_icrs(longitude: Array, latitude: Array) -> tuple[Array, Array]:
    return _turned(_rotation().T, longitude, latitude)


def _turned(rotation: Array, longitude: Array, latitude: Array) -> tuple[Array, Array]:
    x, y, z = unit_vectors(longitude, latitude)
    return angles(np.stack([row[0] * x + row[1] * y + row[2] * z for row in rotation]))


@cache
def _rotation() -> Array:
    from astropy.coordinates import SkyCoord

    return np.asarray(SkyCoord([0, 90, 0], [0, 0, 90], unit="deg").galactic.cartesian.xyz)
