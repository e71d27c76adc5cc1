"""The code of the built-in calculators."""

from collections.abc import Callable
from typing import Any

from targets.sky.distances import Distances
from targets.sky.frames import icrs_to_galactic

# Raise one when its values change: it is in the cache's key, so nothing old is reused.
VERSIONS = {"comoving_distance": 1, "luminosity_distance": 1, "distance_modulus": 1, "galactic": 1}
VERSIONS |= {"matching": 1, "neighbour_count": 1, "neighbour_distance": 1}


def builtin_function(name: str, parameters: dict[str, Any]) -> Callable[..., Any]:
    if name == "galactic":
        return icrs_to_galactic
    if name == "neighbour_count":
        return lambda neighbours: neighbours.count
    if name == "neighbour_distance":
        return lambda neighbours, neighbour_rank: neighbours.nth(neighbours.separation, neighbour_rank)
    distances = Distances(parameters["cosmology"])
    methods = {"comoving_distance": distances.comoving, "luminosity_distance": distances.luminosity}
    return lambda redshift, cosmology: methods.get(name, distances.modulus)(redshift)
