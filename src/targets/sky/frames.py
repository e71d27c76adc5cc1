"""Between ICRS and Galactic coordinates, in degrees."""

import numpy as np

from targets.sky.regions import Array, angles, unit_vectors

# astropy's, known here because asking it takes most of a second
_ROTATION = np.array(
    [
        [-0.05487565771259168, -0.8734370519556163, -0.4838350736167155],
        [0.4941094371927275, -0.44482972122329517, 0.7469821839866676],
        [-0.8676661375596587, -0.19807633727300075, 0.4559838136873016],
    ]
)


def icrs_to_galactic(ra: Array, dec: Array) -> tuple[Array, Array]:
    return _turned(_ROTATION, ra, dec)


def galactic_to_icrs(longitude: Array, latitude: Array) -> tuple[Array, Array]:
    return _turned(_ROTATION.T, longitude, latitude)


def _turned(rotation: Array, longitude: Array, latitude: Array) -> tuple[Array, Array]:
    x, y, z = unit_vectors(longitude, latitude)
    return angles(np.stack([row[0] * x + row[1] * y + row[2] * z for row in rotation]))
