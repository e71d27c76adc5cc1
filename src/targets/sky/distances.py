"""Cosmological distances. astropy integrates anew for each redshift, where one table per cosmology will do."""

from typing import Any

import numpy as np

from targets.sky.cosmologies import NAMED, astropy_cosmology
from targets.sky.regions import Array

_STEP = 1 / 1024  # in ln(1 + z); cubic interpolation is then good to 1e-11
_KNOTS = 10 * 1024


class Distances:
    """In Mpc, and NaN where the redshift is not positive."""

    def __init__(self, cosmology: Any) -> None:
        """A name, or an astropy cosmology."""
        self._cosmology = cosmology
        if isinstance(cosmology, str):
            self._hubble, self._curvature = NAMED[cosmology].hubble_mpc, 0.0
        else:
            self._hubble, self._curvature = float(cosmology.hubble_distance.to_value("Mpc")), float(cosmology.Ok0)
        self._inv_efunc = (NAMED[cosmology] if isinstance(cosmology, str) else cosmology).inv_efunc
        knots = np.arange(_KNOTS + 1) * _STEP
        nodes, weights = np.polynomial.legendre.leggauss(3)
        with np.errstate(all="ignore"):  # a cosmology with no big bang ends at some redshift
            slopes = self._slope(knots)
            rises = sum(
                w / 2 * self._slope(knots[:-1] + _STEP * (x + 1) / 2) for x, w in zip(nodes, weights, strict=True)
            )
        left, right = slopes[:-1], slopes[1:]
        starts = np.concatenate([[0], np.cumsum(rises)[:-1]])
        self._cubics = (left + right - 2 * rises, 3 * rises - 2 * left - right, left, starts)

    def comoving(self, redshift: Array) -> Array:
        z = redshift.astype(float)
        place = np.log1p(np.maximum(z, 0)) / _STEP
        tabled = place < _KNOTS
        fraction, knot = np.modf(np.where(tabled, place, 0))
        index, distance = knot.astype(np.intp), np.zeros(z.shape)
        for coefficients in self._cubics:
            distance = distance * fraction + coefficients[index]
        distance[~tabled | (z <= 0)] = np.nan
        if (beyond := ~tabled & np.isfinite(z)).any():
            cosmology = astropy_cosmology(self._cosmology) if isinstance(self._cosmology, str) else self._cosmology
            distance[beyond] = cosmology.comoving_distance(z[beyond]).to_value("Mpc")
        return distance

    def luminosity(self, redshift: Array) -> Array:
        distance = self.comoving(redshift)
        if self._curvature:
            radius = self._hubble / np.sqrt(abs(self._curvature))
            distance = radius * (np.sinh if self._curvature > 0 else np.sin)(distance / radius)
        luminosity: Array = (1 + redshift.astype(float)) * distance
        return luminosity

    def modulus(self, redshift: Array) -> Array:
        modulus: Array = 5 * np.log10(np.abs(self.luminosity(redshift))) + 25
        return modulus

    def _slope(self, x: Array) -> Array:
        """Of the comoving distance, per step."""
        slope: Array = self._hubble * _STEP * np.exp(x) * np.asarray(self._inv_efunc(np.expm1(x)))
        return slope
