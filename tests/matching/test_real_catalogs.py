"""Public catalogs, pair for pair against astropy."""

import warnings

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord, search_around_sky
from astropy.table import Table
from astropy.time import Time
from plain_matching import rows

MEMBER = "hypot(pmra + 2.307, pmdec + 0.960) < 0.5 and abs(parallax - 0.507) < 3 * parallax_error"


@pytest.fixture
def read(store, real_file):
    """Gives a file's catalog, its table and its positions."""

    def ingested(file, ra, dec, **options):
        with warnings.catch_warnings(action="ignore"):
            table = Table.read(path := real_file(f"catalogs/{file}"))
        catalog = store.ingest(path if file.endswith(".fits") else table, roles={"ra": ra, "dec": dec}, **options)
        return catalog, table, SkyCoord(np.array(table[ra], float), np.array(table[dec], float), unit="deg")

    return ingested


@pytest.fixture
def gaia(read):
    return read("gaia_ngc188.fits", "ra", "dec", name="gaia", epoch=2015.5)


@pytest.fixture
def twomass(read):
    return read("2mass_ngc188.ecsv", "RAJ2000", "DEJ2000", name="twomass", epoch=1999.8)


def separations(left, right, **options):
    match = left.crossmatch(right, 1, prefix="r_", **options)
    found = rows(match, "input_row", "r_input_row", "separation")
    assert len(found) == len({row[:2] for row in found})
    return {(ours, theirs): separation for ours, theirs, separation in found}


def around(left, right):
    ours, theirs, angles, _ = search_around_sky(left, right, 1 * u.arcsec)
    return dict(zip(zip(ours.tolist(), theirs.tolist(), strict=True), angles.arcsec, strict=True))


def nearest(left, right):
    theirs, angles, _ = left.match_to_catalog_sky(right)
    return {(ours, theirs[ours]): angles.arcsec[ours] for ours in np.flatnonzero(angles.arcsec <= 1)}


def test_gaia_and_2mass_in_ngc_188(gaia, twomass):
    best, every = separations(gaia[0], twomass[0]), separations(gaia[0], twomass[0], find="all")
    assert (len(best), len(every)) == (4163, 4164)
    assert best == pytest.approx(nearest(gaia[2], twomass[2]), abs=1e-8)
    assert every == pytest.approx(around(gaia[2], twomass[2]), abs=1e-8)
    mutual = best.keys() & {pair[::-1] for pair in nearest(twomass[2], gaia[2])}
    assert separations(gaia[0], twomass[0], find="mutual").keys() == mutual


def test_2mass_and_sdss_with_repeated_detections(read):
    left, _, ours = read("2mass_psc_field.vot", "RAJ2000", "DEJ2000")
    right, _, theirs = read("sdss_dr9_field.vot", "RA_ICRS", "DE_ICRS")
    best, every = separations(left, right), separations(left, right, find="all")
    assert (len(best), len(every)) == (678, 1724)
    assert every == pytest.approx(around(ours, theirs), abs=1e-8)
    assert best.keys() <= every.keys()  # some detections share a position, and astropy settles ties in its own way
    assert {a: s for (a, _), s in best.items()} == pytest.approx({a: s for (a, _), s in nearest(ours, theirs).items()})
    counts = dict(rows(left.crossmatch(right, how="left"), "input_row", "n_matches"))
    assert counts == dict(enumerate(np.bincount([a for a, _ in around(ours, theirs)], minlength=683)))


def test_the_members_of_ngc_188_and_their_colours(store, gaia, twomass):
    members = gaia[0].pull(where=MEMBER)
    both = members.crossmatch(twomass[0], prefix="tm_")
    assert (members.count(), both.count(), both.pull(where="tm_Qflg = 'AAA'").count()) == (1057, 1012, 546)
    afterwards = gaia[0].crossmatch(twomass[0], prefix="tm_").pull(where=f"{MEMBER} and tm_Qflg = 'AAA'")
    store.define("colour", "phot_g_mean_mag - tm_Kmag", unit="mag")
    ours, theirs, colour, absolute = np.array(rows(afterwards, "input_row", "tm_input_row", "colour", "abs_tm_Kmag")).T
    stars, infrared = gaia[1][ours.astype(int)], np.array(twomass[1]["Kmag"], float)[theirs.astype(int)]
    assert len(stars) == 546
    np.testing.assert_allclose(colour, np.array(stars["phot_g_mean_mag"], float) - infrared)
    np.testing.assert_allclose(absolute, infrared - 5 * np.log10(100 / np.array(stars["parallax"])))


def test_gaia_moved_to_the_epoch_of_2mass(gaia, twomass):
    pmra, pmdec = (np.nan_to_num(np.ma.filled(gaia[1][name].data, 0)) * u.mas / u.yr for name in ("pmra", "pmdec"))
    stars = SkyCoord(gaia[2].ra, gaia[2].dec, pm_ra_cosdec=pmra, pm_dec=pmdec, obstime=Time(2015.5, format="jyear"))
    with warnings.catch_warnings(action="ignore"):  # ERFA's, of the missing distances
        moved = stars.apply_space_motion(Time(1999.8, format="jyear"))
    moved = SkyCoord(moved.ra, moved.dec)
    found = separations(gaia[0], twomass[0], propagate=True)
    assert len(found) == 4178
    assert found == pytest.approx(nearest(moved, twomass[2]), abs=1e-5)
    assert separations(twomass[0], gaia[0], propagate=True) == pytest.approx(nearest(twomass[2], moved), abs=1e-5)
