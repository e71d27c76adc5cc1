import numpy as np
import pytest
from astropy import units
from astropy.coordinates import angular_separation
from astropy_healpix import HEALPix

from targets.sky import healpix


def reference(ra, dec, order=healpix.ORDER):
    return HEALPix(2**order, "nested").lonlat_to_healpix(ra * units.deg, dec * units.deg)


@pytest.mark.parametrize("order", [0, 5, 13, 20])
def test_cells_agree_with_astropy_healpix(order):
    rng = np.random.default_rng(order)
    ra, dec = rng.uniform(0, 360, 50_000), np.degrees(np.arcsin(rng.uniform(-1, 1, 50_000)))
    np.testing.assert_array_equal(healpix.cells(ra, dec) >> 2 * (healpix.ORDER - order), reference(ra, dec, order))


def test_the_centre_of_each_finest_cell_falls_in_it():
    cells = np.random.default_rng(1).integers(0, healpix.NO_CELL, 50_000)
    ra, dec = HEALPix(2**healpix.ORDER, "nested").healpix_to_lonlat(cells)
    np.testing.assert_array_equal(healpix.cells(ra.deg, dec.deg), cells)


def test_a_position_on_a_seam_or_a_pole_gets_a_cell_that_touches_it():
    belt = np.degrees(np.arcsin(2 / 3))
    latitudes = np.array([0, 1e-300, 30, np.nextafter(belt, 0), belt, np.nextafter(belt, 90), 89.9999999, 90])
    longitudes = [*range(0, 361, 45), *np.nextafter([90, 180, 270, 360], 0), 1e-300]
    ra, dec = (grid.ravel() for grid in np.meshgrid(longitudes, [*latitudes, *-latitudes]))
    cells = healpix.cells(ra, dec)
    assert ((cells >= 0) & (cells < healpix.NO_CELL)).all()

    centres = HEALPix(2**20, "nested").healpix_to_lonlat(cells >> 18)
    assert angular_separation(*centres, ra * units.deg, dec * units.deg).max() < 0.25 * units.arcsec


def test_a_row_without_a_position_has_no_cell():
    assert (healpix.cells(np.array([np.nan, 1.0]), np.array([1.0, np.nan])) == healpix.NO_CELL).all()


def test_a_catalogs_rows_come_in_the_order_of_their_cells(cat, survey):
    cells = reference(np.asarray(survey["ra"]), np.asarray(survey["dec"]))
    np.testing.assert_array_equal(cat.pull(["input_row"]).to_arrow()["input_row"], np.argsort(cells, kind="stable"))


def test_plain_python_and_the_kernel_give_the_same_cells():
    rng = np.random.default_rng(7)
    ra = np.concatenate([rng.uniform(0, 360, 3000), rng.choice([0, 45, 90, 360 - 1e-13, 360, np.nan, -1], 1000)])
    dec = np.concatenate([rng.uniform(-90, 90, 3000), rng.choice([0, 90, -90, 41.810314895778596, np.nan, 91], 1000)])
    compiled = healpix.cells(np.tile(ra, 6), np.tile(dec, 6))
    np.testing.assert_array_equal(healpix.cells.__wrapped__(ra, dec), compiled[: len(ra)])
