import numpy as np
import pytest
from astropy import cosmology

from targets.sky.cosmologies import NAMED
from targets.sky.distances import Distances

COSMOLOGIES = {
    "Planck18": cosmology.Planck18,
    "flat": cosmology.FlatLambdaCDM(70, 0.3),
    "open": cosmology.LambdaCDM(70, 0.3, 0.4, Tcmb0=2.7),
    "closed": cosmology.LambdaCDM(70, 0.5, 0.9, Tcmb0=2.7),
    "w0wa": cosmology.w0waCDM(68, 0.3, 0.68, w0=-0.8, wa=-0.6, Tcmb0=2.7),
}


@pytest.mark.parametrize("name", COSMOLOGIES)
def test_distances_agree_with_astropy(name):
    universe, redshift = COSMOLOGIES[name], np.geomspace(1e-8, 1e5, 131)
    distances = Distances(universe)
    # astropy's closed form for flat universes subtracts two near-equal numbers at the lowest redshifts
    tolerance = 1e-8 + (1e-14 / redshift if name == "flat" else 0)
    assert (abs(distances.comoving(redshift) / universe.comoving_distance(redshift).value - 1) < tolerance).all()
    assert (abs(distances.luminosity(redshift) / universe.luminosity_distance(redshift).value - 1) < tolerance).all()
    assert (abs(distances.modulus(redshift) - universe.distmod(redshift).value) < 3 * tolerance).all()


@pytest.mark.parametrize("name", cosmology.available)
def test_a_name_gives_the_distances_of_astropys_cosmology(name):
    redshift = np.geomspace(1e-8, 1e5, 131)
    expected = Distances(getattr(cosmology, name)).luminosity(redshift)
    np.testing.assert_allclose(Distances(name).luminosity(redshift), expected, rtol=1e-13)
    assert NAMED[name].inv_efunc(redshift) == pytest.approx(getattr(cosmology, name).inv_efunc(redshift), 1e-13, 0)


def test_a_redshift_that_is_not_positive_or_finite_has_no_distance():
    distances, redshift = Distances(cosmology.Planck18), np.array([0, -1e-9, -1, -2, np.nan, np.inf, -np.inf])
    for method in (distances.comoving, distances.luminosity, distances.modulus):
        assert np.isnan(method(redshift)).all()


def test_single_precision_redshifts_are_worked_in_double_precision():
    distances, redshift = Distances(cosmology.Planck18), np.array([1e-6, 0.1, 3], np.float32)
    np.testing.assert_array_equal(distances.luminosity(redshift), distances.luminosity(redshift.astype(float)))
