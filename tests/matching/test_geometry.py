"""The answer is the brute-force one, wherever the sources lie and however wide the radius is."""

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord, search_around_sky
from astropy_healpix import HEALPix
from plain_matching import FINDS, HOWS, assert_matches, at, field, rows

from targets.execution import chunks
from targets.execution.matching import searching
from targets.storage import layout


def all_sky(count, seed, first=0):
    rng = np.random.default_rng(seed)
    return at(
        *zip(rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count))), strict=True), first=first
    )


@pytest.mark.parametrize("centre", [(0, 0), (77, 90), (0, -90), (180, 41.81)])
def test_every_kind_of_match_across_ra_0_and_the_poles(store, small_blocks, centre):
    left, right = store.ingest(field(150, *centre)), store.ingest(field(200, *centre, first=1000))
    for how in HOWS:
        for find in FINDS:
            assert (assert_matches(left, right, 9, how, find) > 50) == (how != "anti")


@pytest.mark.parametrize("pair", [((359.9999, 0), (0.0001, 0)), ((0, 89.9999), (180, 89.9999))])
def test_pairs_around_the_seams_are_0_72_arcsec_apart(store, pair):
    left, right = store.ingest(at(pair[0])), store.ingest(at(pair[1]))
    assert rows(left.crossmatch(right), "separation") == [(pytest.approx(0.72),)]
    assert left.crossmatch(right, 0.71).count() == 0


@pytest.mark.parametrize(("block_rows", "task_rows"), [(1, 5), (4096, 10**6)])
def test_pairs_across_the_corners_of_healpix_cells(store, monkeypatch, block_rows, task_rows):
    monkeypatch.setattr(layout, "BLOCK_ROWS", block_rows)
    monkeypatch.setattr(chunks, "MOST_ROWS", task_rows)
    monkeypatch.setattr(searching, "_BATCH_ROWS", task_rows)
    lon, lat = HEALPix(2, "nested").boundaries_lonlat(np.arange(48), 1)
    corners = SkyCoord(*np.unique(np.round([lon.deg.ravel() % 360, lat.deg.ravel()], 9), axis=1), unit="deg")
    corners = corners[(abs(corners.dec.deg) < 90) & (corners.ra.deg < 359)]
    sides = (corners.directional_offset_by(angle * u.deg, 3.6 * u.arcsec) for angle in (20, 200))
    left, right = (store.ingest(at(*zip(each.ra.deg, each.dec.deg, strict=True))) for each in sides)
    found = rows(left.crossmatch(right, 10, prefix="r_"), "id", "r_id", "separation")
    assert sorted(found) == [(each, each, pytest.approx(7.2)) for each in range(len(corners))]


@pytest.mark.parametrize("degrees", [0.1, 3, 25, 90, 179, 180, 1000])
def test_a_radius_of_degrees(store, small_blocks, degrees):
    left, right = store.ingest(all_sky(60, 1)), store.ingest(all_sky(90, 2, first=100))
    for find in FINDS:
        assert_matches(left, right, degrees * 3600, "outer", find)


def test_the_nearest_may_be_the_antipode(store):
    left, right = store.ingest(at((10, 20), (0, 90))), store.ingest(at((190, -20)))
    assert dict(rows(left.crossmatch(right, 180 * u.deg), "id", "separation")) == pytest.approx({0: 648000, 1: 396000})
    assert rows(left.crossmatch(right, 179.99 * u.deg), "id") == [(1,)]


def test_a_radius_of_0_finds_equal_positions_and_a_tiny_one_tells_microarcseconds(store):
    left = store.ingest(at((10, 20), (0, 90), (0, -5), (50, 50)))
    right = store.ingest(at((10, 20), (123, 90), (360, -5), (50, 50 + 1e-6 / 3600), first=10))
    assert sorted(rows(left.crossmatch(right, 0, prefix="r_"), "id", "r_id", "separation")) == [
        (each, 10 + each, 0) for each in range(3)
    ]
    assert [left.crossmatch(right, radius).count() for radius in (0.9e-6, 1.1e-6)] == [3, 4]


@pytest.mark.parametrize("radius", [1, 36, 3600, 90 * 3600])
def test_a_pair_at_exactly_the_radius_matches(store, radius):
    starts = [(ra, -89 + ra / 7) for ra in range(0, 360, 9)]
    left, right = store.ingest(at(*starts)), store.ingest(at(*((ra, dec + radius / 3600) for ra, dec in starts)))
    found = rows(left.crossmatch(right, radius, find="all", prefix="r_").pull(where="id = r_id"), "separation")
    assert len(found) == len(starts)
    assert all(radius - 1e-8 < each <= radius for (each,) in found)


@pytest.mark.parametrize("find", FINDS)
def test_of_sources_at_one_position_the_first_in_row_order_wins(store, small_blocks, find):
    spots = [(row["ra"], row["dec"]) for row in field(6, 30, 30, 10).to_pylist()]
    left = store.ingest(at(*spots * 7), name="left")
    store.ingest(at(*spots[:4] * 20, first=100), name="right")
    right = store.ingest(at(*spots[2:] * 3, first=200), name="right", append=True)
    assert assert_matches(left, right, 8, "outer", find) >= 6
    assert assert_matches(right, right, 8, "left", find) >= 6


def test_of_sources_equally_far_to_each_side_the_first_in_row_order_wins(store):
    left, right = store.ingest(at((0, 0))), store.ingest(at((0, 0.0001), (0, -0.0001)))
    assert rows(left.crossmatch(right, prefix="r_"), "r_id", "n_matches") == [(rows(right, "id")[0][0], 2)]
    assert rows(left.crossmatch(right, find="all", prefix="r_"), "r_id") == rows(right, "id")


@pytest.mark.parametrize("include_self", [False, True])
def test_a_source_matches_itself_only_when_asked_to(store, small_blocks, include_self):
    catalog, copy = store.ingest(field(120), name="first"), store.ingest(field(120), name="copy")
    for find in FINDS:
        assert assert_matches(catalog, copy, 12, "outer", find, include_self=include_self) > 30
    assert assert_matches(catalog.pull(where="id < 80"), catalog.pull(where="id > 40"), 15, include_self=include_self)


@pytest.mark.parametrize("how", HOWS)
def test_a_source_without_a_position_matches_nothing(store, how):
    left = store.ingest(at((1, 1), (None, None), (1, None), (2, 2)))
    right = store.ingest(at((None, 1), (1, 1), (None, None), (1, None), first=10))
    nowhere = store.ingest(at((None, None), first=20))
    for find in FINDS:
        for sides in ((left, right), (left, nowhere), (nowhere, right)):
            assert_matches(*sides, 648000, how, find)


def test_catalogs_with_no_sky_in_common_or_no_rows_keep_their_columns(store):
    left, far = store.ingest(field(20)), store.ingest(field(30, 180, first=100, name=["x"] * 30))
    schema = left.crossmatch(far, 648000, prefix="r_").to_arrow().schema
    assert schema.names == ["id", "ra", "dec", "r_id", "r_ra", "r_dec", "r_name", "separation", "n_matches"]
    for right in (far, far.pull(where="id < 0"), far.pull(limit=0), store.ingest(far.to_arrow()[:0])):
        empty = left.crossmatch(right, prefix="r_").to_arrow()
        assert (len(empty), empty.schema.types) == (0, schema.types)
        for find in FINDS:
            assert assert_matches(left, right, 1, "outer", find) == assert_matches(right, left, 1, "outer", find) == 0


def test_float32_positions_are_taken_as_they_are(store, small_blocks):
    single = pa.schema({"id": pa.int64(), "ra": pa.float32(), "dec": pa.float32()})
    left, right = (store.ingest(field(200, 300, 60, 20, first=first).cast(single)) for first in (0, 1000))
    assert assert_matches(left, right, 1.5, "outer", "all") > 100


def clustered(count, seed):
    """Clumps from an arcsecond to a degree wide, on a thin background."""
    clumps = [field(count // 5, 359.9 + size / 9000, 30, size, seed) for size in (4, 40, 400, 4000)]
    return pa.concat_tables([*clumps, all_sky(count // 5, seed)])


@pytest.mark.parametrize(
    ("ours", "theirs", "radius"),
    [
        (lambda: clustered(6000, 1), lambda: clustered(6000, 2), 0.5),
        (lambda: field(40, 10, 89.9, 900), lambda: field(40_000, 10, 89.9, 700, 1), 45),
        (lambda: field(20_000, 45, 0, 9000), lambda: field(60, 45, 0, 9000, 1), 1500),
        (lambda: all_sky(8000, 1), lambda: all_sky(8000, 2), 5000),
    ],
    ids=["clustered", "sparse against dense", "dense against sparse", "whole sky"],
)
def test_large_fields_equal_astropy(store, ours, theirs, radius):
    tables = ours(), theirs()
    left, right = map(store.ingest, tables)
    first, second = (SkyCoord(each["ra"].to_numpy(), each["dec"].to_numpy(), unit="deg") for each in tables)

    def found(*attributes, **options):
        table = left.crossmatch(right, radius, prefix="r_", **options).pull(["input_row", *attributes]).to_arrow()
        return np.array(table.sort_by([(name, "ascending") for name in table.column_names[:2]]))

    a, b, angles, _ = search_around_sky(first, second, radius * u.arcsec)
    assert len(a) > 2000
    expected = np.stack([a, b, angles.arcsec], axis=1)[np.lexsort([b, a])]
    np.testing.assert_allclose(found("r_input_row", "separation", find="all"), expected, 0, 1e-7)
    assert np.array_equal(found("n_matches", how="left")[:, 1], np.bincount(a, minlength=len(first)))
    (best, angles, _), back = first.match_to_catalog_sky(second), second.match_to_catalog_sky(first)[0]
    near = np.flatnonzero(angles.arcsec <= radius)
    assert np.array_equal(found("r_input_row"), np.stack([near, best[near]], axis=1))
    assert np.array_equal(found("r_input_row", find="mutual")[:, 0], near[back[best[near]] == near])


@pytest.mark.both_executors
def test_all_pairs_of_more_sources_than_one_bitmap_can_number(store):
    count = 70_000
    ra, dec = np.arange(count) % 350 / 10, np.arange(count) // 350 / 10
    left = store.ingest(pa.table({"id": np.arange(count), "ra": ra, "dec": dec}))
    twice = {
        "id": np.arange(2 * count),
        "ra": np.repeat(ra, 2),
        "dec": np.repeat(dec, 2) + np.tile([1e-4, 2e-4], count),
    }
    store.calculator(lambda id, r_id: id * 10**6 + r_id, provides="pair")
    match = left.crossmatch(pa.table(twice), find="all", prefix="r_")
    assert match.pull(["pair"], where="mod(id, 3) = 0 AND match_rank = 2").process().computed["pair"] == 23_334
    report = match.pull(["pair"]).process()
    assert (report.computed["pair"], report.reused["pair"]) == (2 * count - 23_334, 23_334)
    expected = np.repeat(left.to_arrow()["id"], 2) * (10**6 + 2) + np.tile([0, 1], count)
    assert np.array_equal(match.pull(["pair"]).to_arrow()["pair"], expected)
    assert rows(match.take([5, 2 * count - 1]), "pair") == [(expected[5],), (expected[-1],)]
