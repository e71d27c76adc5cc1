import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import Longitude, SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from counting import PROBE, note
from matplotlib.figure import Figure

import targets
from targets import TargetsError
from targets.views.refining import Refinement

_RNG = np.random.default_rng(6)
RA = np.concatenate([[0, 10, 180, 350, 359.9, 1e-20], _RNG.uniform(0, 360, 4000)])
DEC = _RNG.uniform(-80, 80, len(RA))
GAL_L = SkyCoord(RA, DEC, unit="deg").galactic.l.deg
GLON = np.where(np.arange(len(RA)) % 9 == 8, -9999, RA)
VALUES = {"ra": RA, "RAJ2000": RA, "gal_l": GAL_L, "GLON": np.where(GLON < 0, np.nan, GLON)}


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    table = Table({"id": np.arange(len(RA)), "RAJ2000": RA, "dec": DEC, "GLON": GLON * u.deg, "angle": RA * u.deg})
    table["GLON"].meta["ucd"] = "pos.galactic.lon"
    with targets.open(tmp_path_factory.mktemp("store")) as store:
        yield store.ingest(table)


def turned(values, low):
    return low + (values - low) % 360


def ids(catalog):
    return sorted(catalog.to_arrow()["id"].to_pylist())


@pytest.mark.parametrize("x", VALUES)
@pytest.mark.parametrize("ends", [(-10, 10), (350, 370), (-180, 180), (10, -10), (-50, -20), (700, 730)])
def test_a_range_across_zero_holds_the_sources_on_both_sides(sky, x, ends):
    view, values = sky.histogram(x, 5, ends), turned(VALUES[x], min(ends))
    np.testing.assert_array_equal(view.grid(), np.histogram(values, 5, sorted(ends))[0])
    assert ids(view.sources(0)) == np.flatnonzero(values < view.edges[1]).tolist() != []


def test_rounding_loses_no_source_of_a_whole_turn(sky):
    assert sky.histogram("ra", 7, (-0.1, 359.9)).grid().sum() == len(RA)


@pytest.mark.parametrize(
    ("x", "ends"), [("ra", (-10, 360)), ("ra", (350, 10)), ("angle", (-10, 10)), ("ra + 0", (-9, 9))]
)
def test_other_ranges_and_axes_are_numpys(sky, x, ends):
    np.testing.assert_array_equal(sky.histogram(x, 5, ends).grid(), np.histogram(RA, 5, sorted(ends))[0])


def test_points_tables_pictures_and_wcs_agree_across_zero(sky, tmp_path):
    view, x = sky.scatter("ra", "dec", 4, 1, (0, 90), (-90, 90)).zoom((-20, 20)), turned(RA, -20)
    assert ids(view.sources(at=(355, 0))) == ids(view.sources(at=(-5, 0))) == ids(view.sources((0, 1)))
    for west in (-7, 353):
        found = view.sources(polygon=[(west, -30), (3, -30), (3, 30), (west, 30)])
        assert ids(found) == np.flatnonzero((x > -7) & (x < 3) & (np.abs(DEC) < 30)).tolist() != []
    points = view.to_table()
    assert (points.colnames, points["ra"].unit) == (["ra", "dec"], u.deg)
    np.testing.assert_allclose(np.sort(points["ra"]), np.sort(x[x <= 20]), atol=1e-9)
    np.testing.assert_array_equal(view.project([355, 5], 1), [[-5, 5], [1, 1]])
    assert view.plot(Figure().add_subplot()).get_xlim() == (20, -20)
    view.save(tmp_path / "map.fits")
    image, header = fits.getdata(tmp_path / "map.fits", header=True)
    columns = WCS(header).world_to_pixel_values(RA[x <= 20], DEC[x <= 20])[0] + 1e-9
    np.testing.assert_array_equal(image[0], np.histogram(columns, 4, (-0.5, 3.5))[0])


def test_a_range_across_zero_spares_blocks_and_calculators(store, counter):
    ra, dec = np.random.default_rng(1).uniform([[0], [-90]], [[360], [90]], (2, 300_000))
    cat, log = store.ingest(Table({"ra": ra, "dec": dec})), counter.log
    store.calculator(lambda dec: note(log, len(dec)) or dec * 2, provides="doubled")
    view, inside = cat.density("ra", "dec", 4, 4, (-5, 5), (-20, 20), "sum(doubled)"), turned(ra, -5) <= 5
    inside &= np.abs(dec) <= 20
    (refinement := Refinement(view._node, view._session.executor)).exact()
    assert refinement._total < len(ra) / 3
    assert inside.sum() <= counter.take() <= inside.sum() + PROBE
    assert view.grid().sum() == pytest.approx(2 * dec[inside].sum())


def test_numbers_with_units_are_converted(sky):
    view, sky_map = sky.density("ra", "dec", 9, 9, (0, 90), (-45, 45)), sky.skymap(2, frame="galactic")
    assert sky.density("ra", "dec", 9, 9, Longitude([0, 5400] * u.arcmin), (-2700 * u.arcmin, 45)) == view
    assert view.zoom([60, 120] * u.arcmin) == view.zoom(Table({"a": [60, 120] * u.arcmin})["a"]) == view.zoom((1, 2))
    assert ids(view.sources(at=np.radians([33, 12]) * u.rad)) == ids(view.sources(at=(33, 12))) != []
    corners = np.array([(10, 0), (60, 0), (30, 40)])
    assert ids(view.sources(polygon=corners * 60 * u.arcmin)) == ids(view.sources(polygon=corners)) != []
    point = SkyCoord(181, 31, unit="deg", frame="galactic").icrs
    for at in (point, np.radians([181, 31]) * u.rad):
        assert sky_map.sources(at=at) == sky_map.sources(at=(181, 31))
    outline = SkyCoord(*corners.T, unit="deg", frame="galactic")
    assert ids(sky_map.sources(polygon=outline)) == ids(sky_map.sources(polygon=corners)) != []
    centre = SkyCoord(20, 10, unit="deg")
    assert sky.skymap(center=centre, radius_deg=120 * u.arcmin) == sky.skymap(center=(20, 10), radius_deg=2)
    for attempt in (
        lambda: view.sources(at=[1, 2] * u.m),
        lambda: view.zoom([1, 2] * u.m),
        lambda: sky.histogram("id", range=[1, 2] * u.deg),
        lambda: sky.histogram("id", range=(0, 9)).sources(at=2 * u.deg),
    ):
        with pytest.raises(TargetsError, match="cannot convert"):
            attempt()
