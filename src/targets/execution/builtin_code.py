"""The code of the built-in calculators."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from targets.columns import Array
from targets.sky.distances import Distances
from targets.sky.regions import angles, unit_vectors

# Raise one when its values change: it is in the cache's key, so nothing old is reused.
VERSIONS = {"comoving_distance": 1, "luminosity_distance": 1, "distance_modulus": 1, "galactic": 1}


def builtin_function(name: str, parameters: dict[str, Any]) -> Callable[..., Any]:
    if name == "galactic":
        return _galactic
    distances = Distances(parameters["cosmology"])
    methods = {"comoving_distance": distances.comoving, "luminosity_distance": distances.luminosity}
    return lambda redshift, cosmology: methods.get(name, distances.modulus)(redshift)


def _galactic(ra: Array, dec: Array) -> tuple[Array, Array]:
    x, y, z = unit_vectors(ra, dec)
    return angles(np.stack([row[0] * x + row[1] * y + row[2] * z for row in _icrs_to_galactic()]))


@cache
def _icrs_to_galactic() -> Array:
    from astropy.coordinates import SkyCoord

    return np.asarray(SkyCoord([0, 90, 0], [0, 0, 90], unit="deg").galactic.cartesian.xyz)
