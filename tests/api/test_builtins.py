import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import Distance, SkyCoord
from astropy.cosmology import WMAP9, LambdaCDM, Planck18
from astropy.table import Table

from targets import TargetsError, TargetsWarning


def values(target, name):
    return np.ma.filled(target.pull([name], order_by="input_row").to_table()[name].data, np.nan)


@pytest.mark.parametrize(("given", "cosmology"), [(None, Planck18), ("wmap9", WMAP9), *[[LambdaCDM(65, 0.3, 0.5)] * 2]])
def test_distances_from_redshift_equal_astropy_and_are_null_unless_it_is_positive(store, given, cosmology):
    z = np.array([1e-5, 0.03, 0.7, 6.0, 1100.0])
    cat = store.ingest(Table({"redshift": [*z, 0, -0.001, np.nan]}))
    names = {"comoving_distance": "comoving_distance", "luminosity_distance": "luminosity_distance"}
    for name, method in {**names, "distance_modulus": "distmod"}.items():
        target = cat.pull([name], parameters=given and {"cosmology": given})
        expected = getattr(cosmology, method)(z)
        np.testing.assert_allclose(values(target, name), [*expected.value, np.nan, np.nan, np.nan], rtol=1e-8)
        assert target.to_table()[name].unit == expected.unit


def test_distances_from_parallax_equal_astropy_on_real_stars(store, real_file):
    path = real_file("catalogs/gaia_ngc188.fits")
    stars, cat = Table.read(path), store.ingest(path)
    parallax = np.ma.filled(stars["parallax"].data, np.nan) + 0.029
    expected = Distance(parallax=np.where(parallax > 0, parallax, np.nan) * u.mas)
    target = cat.pull(["distance", "abs_phot_g_mean_mag"], parameters={"parallax_zero_point_mas": -0.029})
    assert 50 < np.isnan(expected).sum() < 200
    np.testing.assert_allclose(values(target, "distance"), expected.pc, rtol=1e-12)
    absolute = stars["phot_g_mean_mag"].value - expected.distmod.value
    np.testing.assert_allclose(values(target, "abs_phot_g_mean_mag"), absolute, rtol=1e-12, atol=1e-12)


def test_with_both_roles_distance_from_must_choose(store):
    cat = store.ingest(Table({"redshift": [0.1], "parallax": [10.0], "g": [15.0]}))
    with pytest.raises(TargetsError, match="set the parameter distance_from to 'redshift' or 'parallax'"):
        cat.pull(["abs_g"])
    star = cat.pull(["abs_g"], parameters={"distance_from": "parallax"})
    galaxy = star.with_parameters(distance_from="redshift")
    assert values(star, "abs_g") == [10]
    np.testing.assert_allclose(values(galaxy, "abs_g"), 15 - Planck18.distmod(0.1).value)
    assert galaxy == cat.pull(["abs_g"], parameters={"distance_from": "redshift"})


def test_builtins_never_read_a_column_that_shares_a_name(store):
    cat = store.ingest(Table({"parallax": [10.0], "distance": [0.1], "distance_modulus": [99.0], "g": [15.0]}))
    with pytest.warns(TargetsWarning, match="built-ins use their own"):
        assert values(cat, "abs_g") == [10]
    with pytest.warns(TargetsWarning, match="the column 'distance' hides the built-in"):
        assert values(cat, "distance") == [0.1]


@pytest.mark.both_executors
def test_galactic_coordinates_equal_astropy(cat, survey):
    expected = SkyCoord(survey["ra"], survey["dec"], unit="deg").galactic
    np.testing.assert_allclose(values(cat, "gal_l"), expected.l.deg, atol=1e-9)
    np.testing.assert_allclose(values(cat, "gal_b"), expected.b.deg, atol=1e-9)


def test_a_cosmology_keyword_receives_the_object_that_the_builtins_use(store, cat):
    @store.calculator(unit="Mpc")
    def mine(redshift, *, cosmology):
        return cosmology.comoving_distance(redshift)

    for parameters in (None, {"cosmology": "WMAP9"}, {"cosmology": LambdaCDM(65, 0.3, 0.5)}):
        table = cat.pull(["mine", "comoving_distance"], limit=20, parameters=parameters).to_table()
        np.testing.assert_allclose(table["mine"], table["comoving_distance"], rtol=1e-8)
