"""What a match holds and can derive, and in which order."""

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy_healpix import HEALPix
from plain_matching import at, field, rows

import targets
from targets import TargetsError

ARCSEC = 1 / 3600


@pytest.fixture
def stars(store):
    table = at((10, 0), (20, 0), (30, 0), mag=[12.0, 11.0, 13.0], parallax=[100.0, 10.0, 1.0])
    return store.ingest(table, name="stars", units={"mag": "mag"})


@pytest.fixture
def infrared(store):
    """A faint one and then a bright one near star 0, one near star 1, and one alone."""
    positions = (10, 0.2 * ARCSEC), (10, -0.6 * ARCSEC), (20, 0.5 * ARCSEC), (200, 40)
    table = at(*positions, first=10, K=[15.0, 8.0, 9.0, 7.0], parallax=[5.0] * 4)
    return store.ingest(table, name="infrared", units={"K": "mag"})


def test_the_attributes_of_a_match_and_their_units(store, stars, infrared):
    match, own = stars.crossmatch(infrared), ["id", "ra", "dec", "mag", "parallax"]
    theirs = ["id", "ra", "dec", "K", "parallax"]
    assert match.attributes == [*own, *(f"infrared_{name}" for name in theirs), "separation", "n_matches"]
    table = match.to_table()
    assert [table[name].unit for name in ("mag", "infrared_K", "separation")] == [u.mag, u.mag, u.arcsec]
    assert match.roles == stars.roles
    assert "match_rank" in match.derivable
    assert stars.crossmatch(infrared, how="anti").attributes == own
    assert "infrared_K" in stars.crossmatch(infrared.pull(["K"], where="K < 10")).attributes
    assert "K" in stars.crossmatch(infrared.pull(["K"]), prefix="").attributes


def test_a_criterion_on_the_right_side_is_not_one_on_the_match(stars, infrared):
    before = stars.crossmatch(infrared.pull(where="K < 10"))
    after = stars.crossmatch(infrared).pull(where="infrared_K < 10")
    assert sorted(rows(before, "id", "infrared_id", "n_matches")) == [(0, 11, 1), (1, 12, 1)]
    assert rows(after, "id", "infrared_id") == [(1, 12)]


def test_a_criterion_above_a_mutual_or_outer_match_leaves_the_rivals(stars, infrared):
    assert infrared.crossmatch(stars, find="mutual").pull(where="id = 11").count() == 0
    assert infrared.pull(where="id = 11").crossmatch(stars, find="mutual").count() == 1
    outer = stars.crossmatch(infrared, how="outer").pull(where="id IS NULL OR id = 1")
    assert set(rows(outer, "id", "infrared_id")) == {(1, 12), (None, 11), (None, 13)}


def test_rows_come_in_the_order_of_the_left(stars, infrared):
    match = stars.pull(order_by="mag DESC").crossmatch(infrared, how="outer", find="all")
    expected = [(2, None, None), (0, 10, 1), (0, 11, 2), (1, 12, 1), (None, 13, None)]
    assert rows(match, "id", "infrared_id", "match_rank") == expected


def test_a_criterion_on_an_ordered_left_side_keeps_the_order(stars, infrared):
    match = stars.pull(order_by="mag", limit=2).crossmatch(infrared, how="left")
    assert rows(match.pull(where="mag > 0", limit=5), "id") == [(1,), (0,)]


def test_regions_and_maps_place_unmatched_right_sources_by_their_own_position(stars, infrared):
    outer = stars.crossmatch(infrared, how="outer")
    longitude = SkyCoord(200, 40, unit="deg").galactic.l.deg
    alone = outer.pull(where="cone(200, 40, 1)")
    assert rows(alone, "id", "ra", "infrared_id", "gal_l") == [(None, None, 13, pytest.approx(longitude))]
    cells = HEALPix(4, "nested").lonlat_to_healpix([10, 10, 20, 30, 200] * u.deg, [0, -0.6 * ARCSEC, 0, 0, 40] * u.deg)
    table = outer.skymap(order=2).to_table()
    assert {row[0]: row[-1] for row in table if row[-1]} == dict(
        zip(*np.unique(cells, return_counts=True), strict=True)
    )


def test_names_are_derived_on_the_left_unless_they_have_the_prefix(store, stars, infrared):
    store.define("colour", "mag - ir_K")
    store.define("faint", "K > 10")
    match = stars.crossmatch(infrared, prefix="ir_").pull(where="id = 0")
    latitude = SkyCoord(10, 0.2 * ARCSEC, unit="deg").galactic.b.deg
    found = rows(match, "colour", "ir_faint", "abs_ir_K", "ir_abs_K", "ir_gal_b", "distance", "ir_distance")
    assert found == [pytest.approx((-3, True, 15, 15 - 5 * np.log10(20), latitude, 10, 200), rel=1e-10)]
    with pytest.raises(TargetsError, match="no attribute 'ir_KK'; did you mean 'ir_K'"):
        match.pull(["ir_KK"])


def test_a_calculator_that_takes_nulls_also_runs_for_the_unmatched(store, stars, infrared):
    store.calculator(lambda ir_K: ir_K.filled(99), provides="limit_K", nulls="pass")
    store.calculator(lambda K: K.filled(99), provides="own_K", nulls="pass")
    match = stars.crossmatch(infrared, how="left", prefix="ir_").pull(order_by="id")
    expected = [(15, 15, 15), (9, 9, 9), (99, None, 0)]
    assert rows(match, "limit_K", "ir_own_K", "coalesce(ir_K, 0) AS zeroed") == expected


def test_values_of_every_type_come_through_a_left_match_unchanged(store, stars, tmp_path):
    values = {
        "big": pa.array([2**62 + 1, None]),
        "unsigned": pa.array([2**64 - 1, 0], pa.uint64()),
        "small": pa.array([-128, None], pa.int8()),
        "single": pa.array([17.25, None], pa.float32()),
        "flag": pa.array([None, False]),
        "name": pa.array(["étoile", ""], pa.large_string()),
        "flux": pa.array([[1.0, None], [3.0, 4.0]], pa.list_(pa.float64(), 2)),
    }
    match = stars.crossmatch(at((10, 0), (20, 0), **values), how="left", prefix="r_").pull(order_by="id")
    table = match.to_arrow()
    for name, column in values.items():
        assert table[f"r_{name}"].to_pylist()[:2] == column.to_pylist()
        assert name == "name" or table[f"r_{name}"].type == column.type
        assert rows(match.pull(where=f"r_{name} IS NULL"), "id")[-1] == (2,)
    assert rows(match.pull(where=f"r_big = {2**62 + 1} AND r_name LIKE 'é%' AND r_flux[0] = 1"), "id") == [(0,)]
    assert match.pull(where=f"r_big = {2**62}").count() == 0
    match.pull(["r_big"]).write(tmp_path / "match.fits")
    assert Table.read(tmp_path / "match.fits")["r_big"].tolist() == [2**62 + 1, None, None]


@pytest.mark.parametrize(
    "listed",
    [
        lambda: SkyCoord([20, 100], [0, 0], unit="deg"),
        lambda: SkyCoord(20, 0, unit="deg"),
        lambda: SkyCoord([20, 100], [0, 0], unit="deg").galactic,
        lambda: Table({"RAJ2000": [20.0, 100.0], "DEJ2000": [0.0, 0.0]}),
        lambda: at((20, 0)).to_pandas(),
    ],
    ids=["SkyCoord", "one position", "galactic", "table", "DataFrame"],
)
def test_a_list_in_memory_is_ingested_without_a_name(store, stars, listed):
    match = stars.crossmatch(listed(), 0.02 * u.arcmin)
    assert rows(match, "id", "right_ra") == [(1, pytest.approx(20))]
    assert list(store) == ["stars"]
    assert match == stars.crossmatch(listed(), 1.2)


def test_in_a_chain_the_earlier_match_gives_way(store, stars, infrared):
    radio = store.ingest(at((10, 2 * ARCSEC), (10, 3 * ARCSEC), (10, 4 * ARCSEC), first=20), name="radio")
    chain = stars.crossmatch(infrared, prefix="ir_").crossmatch(radio, 5)
    names = "id", "ir_id", "radio_id", "ir_separation", "ir_n_matches", "separation", "n_matches"
    assert set(names) < set(chain.attributes)
    assert rows(chain, *names) == [pytest.approx((0, 10, 20, 0.2, 2, 2, 3))]
    nested = radio.crossmatch(stars.crossmatch(infrared, prefix="ir_"), 2.5, prefix="s_")
    assert rows(nested, "id", "s_id", "s_ir_id", "s_separation", "separation") == [pytest.approx((20, 0, 10, 0.2, 2))]


def test_a_column_with_the_name_of_the_matchs_own_takes_left(store, infrared):
    doubles = store.ingest(at((20, 0), separation=[77.0], n_matches=["none"]))
    found = rows(doubles.crossmatch(infrared), "left_separation", "left_n_matches", "separation", "n_matches")
    assert found == [(77, "none", pytest.approx(0.5), 1)]


def test_matching_the_same_catalog_twice_needs_no_prefix(stars, infrared):
    twice = stars.crossmatch(infrared).crossmatch(infrared.pull(where="K < 10")).pull(where="id = 0")
    assert [value for name, (value,) in twice.to_arrow().to_pydict().items() if name.endswith("K")] == [15, 8]


def test_the_sides_share_their_parameters(store, stars, infrared):
    store.define("corrected", "K - dust", parameters={"dust": 0.0})
    store.define("dereddened", "mag - dust", parameters={"dust": 0.0})
    bright = infrared.pull(where="corrected < 10")
    match = stars.pull(["id", "dereddened"], where="id = 0").crossmatch(bright)
    assert rows(match, "dereddened", "infrared_id", "infrared_corrected") == [(12, 11, 8)]
    assert rows(match.with_parameters(dust=6), "dereddened", "infrared_id", "infrared_corrected") == [(6, 10, 9)]
    assert rows(match.pull(["infrared_id", "infrared_corrected"], parameters={"dust": 6})) == [(11, 2)]
    with pytest.raises(TargetsError, match=r"'dust' is shared, but is 1.0 .* and 0.0 .*with_parameters"):
        stars.pull(["dereddened"], parameters={"dust": 1.0}).crossmatch(bright)


@pytest.mark.both_databases
def test_a_saved_match_is_found_again_with_its_partners(store, stars, infrared):
    store["both"] = match = stars.crossmatch(infrared, how="outer", find="all")
    expected = match.to_arrow()
    assert match.dependencies == [stars, infrared]
    store.close()
    with targets.open(store.folder) as again:
        assert again["stars"].crossmatch(again["infrared"], how="outer", find="all") == again["both"]
        assert not again["both"].process().computed
        assert again["both"].to_arrow() == expected
        assert again.verify().clean


def test_a_sample_of_a_match_is_stable_and_nested(store):
    match = store.ingest(field(300)).crossmatch(field(300, first=1000), 15, "outer", "all", "r_")
    small, large, every = (set(rows(match.sample(each, seed=1), "id", "r_id")) for each in (0.2, 0.5, 1))
    assert small < large < every == set(rows(match, "id", "r_id"))
    assert [len(small) / len(every), len(large) / len(every)] == pytest.approx([0.2, 0.5], abs=0.05)
    assert set(rows(match.pull(where="id < 99").sample(0.2, seed=1), "id", "r_id")) == {
        row for row in small if row[0] is not None and row[0] < 99
    }


def test_groups_can_be_a_side(store):
    stars = store.ingest(at((1, 1), (2, 2), (3, 3), cluster=["a", "b", "a"], mag=[1.0, 5.0, 2.0]))
    means = stars.aggregate({"mag": "mean(mag)"}, by="cluster")
    assert sorted(rows(stars.join(means, "cluster", prefix="mean_"), "id", "mean_mag")) == [(0, 1.5), (1, 5), (2, 1.5)]


@pytest.mark.both_executors
def test_one_calculator_on_several_catalogs_and_versions_in_one_request(store, stars, infrared):
    store.calculator(lambda id: 2 * id, provides="doubled")
    store.calculator(lambda id, r_id: 100 * id + r_id, provides="pair")
    store.calculator(lambda neighbours: neighbours.count, provides="crowd", scope="neighbours", radius_arcsec=1)
    grown = store.ingest(at((10, 0), first=14, K=[1.0], parallax=[1.0]), name="infrared", append=True)
    first, second = (stars.crossmatch(each, prefix="r_").pull(where="id = 0") for each in (infrared, grown))
    both = first.crossmatch(second, prefix="new_", include_self=True)
    assert rows(both, "doubled", "r_doubled", "pair", "new_pair", "r_crowd", "new_r_crowd") == [(0, 20, 10, 14, 1, 2)]
    old_and_new = infrared.pull(["crowd"], where="id = 11").crossmatch(grown, 0, prefix="new_", include_self=True)
    assert rows(old_and_new, "crowd", "new_crowd") == [(1, 2)]
