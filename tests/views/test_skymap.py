import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord, angular_separation
from astropy.table import Table
from astropy_healpix import boundaries_lonlat, healpix_to_lonlat, lonlat_to_healpix
from counting import PROBE, note
from plain_views import reduced, split_into_lanes

import targets
from targets import TargetsError
from targets.sky import healpix

CENTRES = [(0, 90), (123, -90), (0, 0), (359.5, 41.8), (-1, -20), (200, 88.5)]


def _crowded():
    """All over the sky, and crowded around the centres in both frames. The last three rows have no position."""
    rng = np.random.default_rng(2)
    parts = [SkyCoord(rng.uniform(0, 360, 3000), np.degrees(np.arcsin(rng.uniform(-1, 1, 3000))), unit="deg")]
    for frame in ("icrs", "galactic"):
        centres = SkyCoord(*np.transpose(CENTRES).repeat(500, axis=1), unit="deg", frame=frame)
        parts.append(centres.directional_offset_by(*rng.uniform(0, [[360], [5]], (2, 3000)) * u.deg).icrs)
    ra = np.concatenate([*(each.ra.deg for each in parts), [np.nan, 10, np.nan]])
    dec = np.concatenate([*(each.dec.deg for each in parts), [10, np.nan, np.nan]])
    return Table({"id": np.arange(len(ra)), "ra": ra, "dec": dec, "mag": rng.normal(18, 1, len(ra))})


ROWS = _crowded()
PLACED = ROWS[:-3]


def cells_of(order, frame):
    position = SkyCoord(PLACED["ra"], PLACED["dec"], unit="deg").transform_to(frame).spherical
    return lonlat_to_healpix(position.lon, position.lat, 2**order, order="nested")


def in_disc(order, centre, radius):
    centres = healpix_to_lonlat(np.arange(12 * 4**order), 2**order, order="nested")
    return np.flatnonzero(angular_separation(*centres, *centre * u.deg) <= radius * u.deg)


def ids(catalog):
    return sorted(catalog.to_arrow()["id"].to_pylist())


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    """In two segments."""
    with targets.open(tmp_path_factory.mktemp("store")) as store:
        store.ingest(ROWS[::2], name="sky")
        yield store.ingest(ROWS[1::2], name="sky", append=True)


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
@pytest.mark.parametrize("order", [0, 2, 7])
def test_the_whole_sky_equals_astropy_healpix_without_the_unplaced_rows(sky, monkeypatch, frame, order):
    split_into_lanes(monkeypatch, 1001)
    view, cells = sky.skymap(order, ["count", "max(mag)"], frame=frame), cells_of(order, frame)
    brightest = np.full(12 * 4**order, np.nan)
    np.fmax.at(brightest, cells, PLACED["mag"])
    np.testing.assert_array_equal(view.grid("count"), np.bincount(cells, minlength=12 * 4**order))
    np.testing.assert_array_equal(view.grid("max(mag)"), brightest)
    np.testing.assert_array_equal(view.cells, np.arange(12 * 4**order))


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
@pytest.mark.parametrize("centre", CENTRES)
def test_a_zoomed_map_has_whole_cells_at_the_poles_and_across_longitude_zero(sky, frame, centre):
    view, cells = sky.skymap(6, frame=frame, center=centre, radius_deg=3), cells_of(6, frame)
    np.testing.assert_array_equal(view.cells, in_disc(6, centre, 3))
    np.testing.assert_array_equal(view.grid(), np.bincount(cells, minlength=12 * 4**6)[view.cells])
    assert ids(view.sources()) == np.flatnonzero(np.isin(cells, view.cells)).tolist()
    assert view.grid().sum() > 200


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
@pytest.mark.parametrize(("order", "radius"), [(0, 0.01), (29, 1e-5)])
def test_the_smallest_disc_holds_the_source_at_its_centre(sky, frame, order, radius):
    centre = SkyCoord(*ROWS["ra", "dec"][5], unit="deg").transform_to(frame).spherical
    view = sky.skymap(order, frame=frame, center=(centre.lon.deg, centre.lat.deg), radius_deg=radius)
    cells = cells_of(order, frame)
    assert view.grid().sum() == view.grid()[view.cells == cells[5]].item() == (cells == cells[5]).sum()


@pytest.mark.parametrize("limit", [None, 4000])
def test_an_ordered_parent_is_mapped_like_any_other(sky, limit):
    first = np.argsort(ROWS["mag"])[:limit]
    expected = np.bincount(cells_of(0, "icrs")[first[first < len(PLACED)]], minlength=12)
    np.testing.assert_array_equal(sky.pull(order_by="mag", limit=limit).skymap(0).grid(), expected)


def test_attributes_renamed_to_ra_and_dec_do_not_move_the_map(sky):
    swapped = sky.pull(["id", "mag AS ra", "mag + 1 AS dec"]).skymap(1)
    np.testing.assert_array_equal(swapped.grid(), sky.skymap(1).grid())
    assert ids(swapped.sources(7)) == np.flatnonzero(cells_of(1, "icrs") == 7).tolist()


def test_sources_exactly_on_poles_and_seams_are_each_in_one_cell(store):
    ra, dec = np.meshgrid([0, 45, 90, 360, np.nextafter(360, 0)], [-90, -41.810314895778596, -30, 0, 30, 90])
    view = store.ingest(Table({"ra": ra.ravel(), "dec": dec.ravel()})).skymap(1)
    filled = np.flatnonzero(view.grid())
    assert [view.sources(cell).count() for cell in filled] == view.grid()[filled].tolist()
    assert view.grid().sum() == 30


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
@pytest.mark.parametrize("disc", [{}, {"center": (0, 0), "radius_deg": 20}], ids=["whole", "zoomed"])
def test_a_cell_leads_back_to_its_sources_by_place_or_position(sky, frame, disc):
    view, cells = sky.skymap(4, frame=frame, **disc), cells_of(4, frame)
    own = lonlat_to_healpix(-1.5 * u.deg, 0.7 * u.deg, 16, order="nested")
    expected = np.flatnonzero(cells == own).tolist()
    assert ids(view.sources(view.cells.tolist().index(own))) == ids(view.sources(at=(-1.5, 0.7))) == expected
    assert len(expected) > 20


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
def test_a_polygon_is_drawn_in_the_frame_of_the_map(sky, frame):
    position = SkyCoord(PLACED["ra"], PLACED["dec"], unit="deg").transform_to(frame).spherical
    expected = np.flatnonzero((position.lat.deg > 0) & ((position.lon.deg + 3) % 360 < 43))
    assert ids(sky.skymap(3, frame=frame).sources(polygon=[(357, 0), (40, 0), (0, 90)])) == expected.tolist()
    assert ids(sky.skymap(3, frame=frame).sources()) == list(PLACED["id"])


def test_a_table_has_each_cell_with_its_centre(sky):
    view = sky.skymap(3, "mean(mag)", frame="galactic", center=(0, 0), radius_deg=30)
    table, expected = view.to_table(), reduced("mean", np.array(PLACED["mag"]), cells_of(3, "galactic"), 768)
    assert table.colnames == ["healpix", "gal_l", "gal_b", "mean(mag)"]
    centres = healpix_to_lonlat(view.cells, 8, order="nested")
    assert u.allclose(u.Quantity([table["gal_l"].quantity, table["gal_b"].quantity]), u.Quantity(centres))
    np.testing.assert_allclose(np.ma.filled(table["mean(mag)"], np.nan), expected[table["healpix"]])


def test_zooming_refines_the_order_and_panning_keeps_it(sky):
    zoomed = sky.skymap(2, frame="galactic").zoom(center=(10, 20), radius_deg=1)
    assert zoomed == sky.skymap(frame="galactic", center=(10, 20), radius_deg=1)
    assert 49_000 < len(zoomed.cells) <= 201_000
    assert zoomed.zoom(order=9).zoom(center=(11, 20)) == sky.skymap(9, frame="galactic", center=(11, 20), radius_deg=1)


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
def test_only_rows_in_the_disc_are_calculated_and_a_pan_adds_only_new_ones(store, counter, frame):
    log, cat = counter.log, store.ingest(ROWS)
    store.calculator(lambda mag: note(log, len(mag)) or mag * 2, provides="doubled")
    view = cat.skymap(5, "mean(doubled)", frame=frame, center=(0, 0), radius_deg=20)
    before, after = (np.isin(cells_of(5, frame), in_disc(5, centre, 20)) for centre in ((0, 0), (9, 0)))
    assert view.process().computed["doubled"] == before.sum() <= counter.take() <= before.sum() + PROBE
    view.zoom(center=(9, 0)).grid()
    assert counter.take() == (after & ~before).sum() > 0


@pytest.mark.parametrize("order", [0, 5, 20])
def test_healpix_index_in_an_expression_equals_astropy_healpix(sky, order):
    asked = [f"healpix_index({order}, ra, dec) AS cell", f"healpix_index({order}, ra - 720, dec) AS turned"]
    found = sky.pull(asked, order_by="id").to_arrow().to_pydict()
    assert found["cell"] == found["turned"] == [*cells_of(order, "icrs"), None, None, None]


def test_healpix_index_takes_constants_and_is_null_off_the_sphere(sky):
    asked = ["healpix_index(3, 10, 20) AS cell", "healpix_index(3, ra, 91) AS off", "healpix_index(3, NULL, 0) AS no"]
    cell = lonlat_to_healpix(10 * u.deg, 20 * u.deg, 8, order="nested")
    assert sky.pull(asked, limit=2).to_arrow().to_pylist() == [{"cell": cell, "off": None, "no": None}] * 2


@pytest.mark.parametrize("arguments", ["30, ra, dec", "id, ra, dec", "2.0, ra, dec", "ra, dec", "2, 'a', dec"])
def test_a_bad_healpix_index_is_refused_at_once(sky, arguments):
    with pytest.raises(TargetsError, match="healpix_index"):
        sky.pull(where=f"healpix_index({arguments}) = 3")


@pytest.mark.parametrize("order", [0, 1, 2, 4, 6, 12, 20])
def test_no_point_of_a_cell_lies_beyond_its_reach(order):
    longitude, latitude = np.meshgrid([0, 1e-9, 1, 45, 89.9999], [0, 41.8, 41.8103149, 41.8104, 42, 60, 90, -90])
    stretched = lonlat_to_healpix(longitude.ravel() * u.deg, latitude.ravel() * u.deg, 2**order, order="nested")
    numbers = np.arange(12 * 4**order) if order <= 6 else stretched
    centres = (each[:, None] * u.deg for each in healpix.centres(order, numbers))
    furthest = angular_separation(*centres, *boundaries_lonlat(numbers, 2, 2**order, order="nested")).max()
    assert 0.7 * healpix.reach(order) < furthest.to_value("deg") < healpix.reach(order)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 20}, "over the limit"),
        ({"order": 29, "center": (0, 0), "radius_deg": 1}, "over the limit"),
        ({"order": 11, "reduce": [f"mean(mag + {each})" for each in range(6)]}, "with 6 reductions"),
        ({"order": 10**9}, "from 0 to 29"),
        ({"order": -1}, "from 0 to 29"),
        ({"order": 2.5}, "from 0 to 29"),
        ({"frame": "galatic"}, "did you mean 'galactic'"),
        ({"center": (0, 0)}, "both center and radius_deg"),
        ({"center": 3, "radius_deg": 1}, "a longitude and a latitude"),
        ({"center": (0, 91), "radius_deg": 1}, "not a position"),
        ({"center": (np.nan, 0), "radius_deg": 1}, "not a position"),
        ({"center": (0, 0), "radius_deg": 0}, "above 0"),
        ({"center": (0, 0), "radius_deg": np.nan}, "above 0"),
        ({"center": (0, 0), "radius_deg": 3 * u.m}, "cannot convert a value in m"),
    ],
)
def test_a_bad_sky_map_is_refused_at_once(sky, options, message):
    with pytest.raises(TargetsError, match=message):
        sky.skymap(**options)


def test_what_a_sky_map_lacks_is_refused(store, sky):
    view = sky.skymap(4, center=(0, 0), radius_deg=10)
    for attempt, message in [
        (store.ingest(Table({"mag": [1.0]})).skymap, "needs positions"),
        (sky.aggregate({"ra": "mean(ra)", "dec": "mean(dec)"}).skymap, "needs positions"),
        (lambda: view.edges, "no edges"),
        (lambda: view.zoom((0, 1)), "center, radius_deg and order"),
        (lambda: view.sources(at=(50, 0)), "outside the picture"),
        (lambda: view.sources(at=(0, 91)), "outside the picture"),
        (lambda: view.sources((0, 0)), "pixel indexes the grid"),
    ]:
        with pytest.raises(TargetsError, match=message):
            attempt()
