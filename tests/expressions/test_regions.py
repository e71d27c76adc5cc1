import numpy as np
import plain_sky
import pyarrow as pa
import pytest
from astropy import units
from astropy.coordinates import SkyCoord

import targets
from targets.storage import layout

CENTRES = [(0, 0), (359.9, 20), (0.1, -45), (180, 0), (10, 90), (200, -90), (33, 89.5), (300, -88)]


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    """A catalog in small blocks, crowded at every scale around each centre, and its positions."""
    rng = np.random.default_rng(3)
    centres = SkyCoord(np.repeat(CENTRES, 400, axis=0), unit="deg")
    bearings, distances = rng.uniform(0, 360, len(centres)), 10 ** rng.uniform(-4.5, 2.25, len(centres))
    positions = centres.directional_offset_by(bearings * units.deg, distances * units.deg)
    with pytest.MonkeyPatch.context() as patch, targets.open(tmp_path_factory.mktemp("sky")) as store:
        patch.setattr(layout, "BLOCK_ROWS", 16)
        catalog = store.ingest(pa.table({"ra": positions.ra.deg, "dec": positions.dec.deg}))
        patch.undo()
        yield catalog, positions


@pytest.fixture(autouse=True, params=[0, 10**18], ids=["kernels", "numpy"])
def either_way(request, monkeypatch):
    monkeypatch.setattr("targets.columns.loading.ROWS_BEFORE_KERNELS", request.param)


def rows(catalog, where):
    return sorted(catalog.pull(["input_row"], where=where, save=False).to_arrow()["input_row"].to_pylist())


def assert_region(catalog, where, inside):
    assert np.any(inside)
    assert rows(catalog, where) == np.flatnonzero(inside).tolist(), where
    assert rows(catalog, f"NOT ({where})") == np.flatnonzero(np.logical_not(inside)).tolist(), where


def placed(store, *positions):
    ra, dec = (pa.array(values, pa.float64()) for values in zip(*positions, strict=True))
    return store.ingest(pa.table({"ra": ra, "dec": dec}))


@pytest.mark.parametrize(("ra", "dec"), CENTRES)
@pytest.mark.parametrize("radius", [1 / 3600, 0.7, 30, 90, 150, 180])
def test_every_spelling_of_a_cone_agrees_with_astropy(sky, ra, dec, radius):
    catalog, positions = sky
    inside = positions.separation(SkyCoord(ra, dec, unit="deg")).deg <= radius
    for where in (
        f"cone({ra}, {dec}, {radius})",
        f"cone({ra - 360}, {dec}, {radius})",
        f"CONTAINS(POINT('ICRS', ra, dec), CIRCLE('ICRS', {ra}, {dec}, {radius})) = 1",
        f"0 != CONTAINS(POINT({ra}, {dec}), CIRCLE(POINT(ra, dec), {radius}))",
        f"CONTAINS(POINT(ra - 360, dec), CIRCLE({ra}, {dec}, {radius})) = 1",
        f"CONTAINS(POINT(ra, dec), CIRCLE({ra}, {dec}, {radius} + 0 * dec)) = 1",
        f"DISTANCE(POINT(ra, dec), POINT({ra}, {dec})) <= {radius}",
    ):
        assert_region(catalog, where, inside)


@pytest.mark.parametrize(("ra", "dec"), CENTRES)
@pytest.mark.parametrize("size", [0.002, 3, 40])
def test_a_star_shaped_polygon_holds_the_same_rows_in_either_direction(sky, ra, dec, size):
    catalog, positions = sky
    reach = size * np.tile([1, 0.3], 5) * units.deg
    star = SkyCoord(ra, dec, unit="deg").directional_offset_by((np.arange(10) * 36 + 7) * units.deg, reach)
    corners = np.transpose([star.ra.deg, star.dec.deg])
    numbers = corners.ravel().tolist()
    inside = [plain_sky.in_polygon(*point, *numbers) for point in np.transpose([positions.ra.deg, positions.dec.deg])]
    for listed in (corners, corners[::-1]):
        assert_region(catalog, f"CONTAINS(POINT(ra, dec), POLYGON{tuple(listed.ravel().tolist())}) = 1", inside)


@pytest.mark.parametrize(
    "box",
    [(350, 10, -50, 30), (-10, 10, -50, 30), (350, 370, -5, 25), (10, 350, -1, 1), (0, 360, 89, 90), (90, 0, -90, -89)],
)
def test_a_box_holds_its_ranges_of_ra_and_dec(sky, box):
    catalog, positions = sky
    points = np.transpose([positions.ra.deg, positions.dec.deg])
    assert_region(catalog, f"box{box}", [plain_sky.in_box(*point, *box) for point in points])


def test_a_box_wraps_through_zero(store):
    assert rows(placed(store, (355, 0), (5, 0), (180, 0)), "box(350, 10, -1, 1)") == [0, 1]


def test_ra_360_and_0_are_one_edge_of_a_box(store):
    catalog = placed(store, (0, 0), (360, 0), (180, 0))
    for box in ("box(350, 360, -1, 1)", "box(0, 10, -1, 1)", "box(360, 360, -1, 1)"):
        assert rows(catalog, box) == [0, 1], box


def test_a_cone_leaves_out_a_source_a_quarter_turn_away(store):
    assert rows(placed(store, (0, 0), (90, 0)), "cone(0, 0, 1)") == [0]


@pytest.mark.parametrize("pair", [((359.9999, 0), (0.0001, 0)), ((0, 89.9999), (180, 89.9999))])
def test_a_pair_across_ra_zero_or_the_pole_is_072_arcsec_apart(store, pair):
    catalog, (ra, dec) = placed(store, *pair), pair[0]
    assert rows(catalog, f"cone({ra}, {dec}, 0.73 / 3600)") == [0, 1]
    assert rows(catalog, f"cone({ra}, {dec}, 0.71 / 3600)") == [0]
    assert rows(catalog, f"abs(distance(ra, dec, {ra}, {dec}) * 3600 - 0.72) < 1e-6") == [1]


def test_a_row_without_a_position_is_kept_and_in_no_region(store):
    catalog = placed(store, (1, 1), (None, None), (2, 2))
    assert catalog.count() == 3
    for region in ("cone(0, 0, 180)", "box(0, 360, -90, 90)", "CONTAINS(POINT(ra, dec), POLYGON(0,0,9,0,0,9)) = 1"):
        assert (rows(catalog, region), rows(catalog, f"NOT {region}")) == ([0, 2], [])


@pytest.mark.parametrize(
    ("box", "message"),
    [("box(0, 1, 5, -5)", "above dec_max"), ("box(0, dec, 0, 1)", "fixed numbers"), ("box(1e999, 0, 0, 1)", "finite")],
)
def test_an_impossible_box_is_refused(sky, box, message):
    with pytest.raises(targets.TargetsError, match=message):
        sky[0].pull(where=box)
