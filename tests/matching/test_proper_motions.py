import warnings

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.time import Time
from plain_matching import FINDS, angles, assert_matches, at, field, rows, vectors

import targets
from targets import TargetsError


def by_astropy(movers, others):
    """The separations, with each mover at the `year` of each other source."""
    pmra, pmdec, start = (np.array(movers[name].to_pylist(), float)[:, None] for name in ("pmra", "pmdec", "year"))
    years = np.nan_to_num(np.array(others["year"].to_pylist(), float) - start + 0 * (pmra + pmdec))
    position = (movers[name].to_numpy()[:, None] * u.deg for name in ("ra", "dec"))
    motion = {"pm_ra_cosdec": np.nan_to_num(pmra) * u.mas / u.yr, "pm_dec": np.nan_to_num(pmdec) * u.mas / u.yr}
    with warnings.catch_warnings(action="ignore"):  # ERFA's, of the distance
        stars = SkyCoord(*position, distance=0.01 * u.pc, obstime=Time("J2000"), **motion)
        moved = stars.apply_space_motion(dt=years * u.yr)
    return angles(vectors(moved.ra.deg, moved.dec.deg), vectors(others["ra"], others["dec"]))


def dated(store, rng, year, table, **columns):
    """With one epoch, or with each row's own and some nulls."""
    count = len(table)
    columns["year"] = [year] * count if year else pa.array(rng.uniform(1950, 2030, count), mask=rng.random(count) < 0.2)
    return store.ingest(pa.table(table.to_pydict() | columns), epoch=year or "year")


def test_a_fast_star_moves_and_one_without_a_proper_motion_stays(store):
    stars = store.ingest(at((10, 60), (20, 60), pmra=[1000.0, None], pmdec=[0.0, None]), epoch=2016)
    earlier = store.ingest(at((10, 60), (10 - 32 / 3600, 60), (20, 60), first=10), epoch=2000)
    assert sorted(rows(stars.crossmatch(earlier, prefix="r_"), "id", "r_id")) == [(0, 10), (1, 12)]
    moved = stars.crossmatch(earlier, prefix="r_", propagate=True)
    assert sorted(rows(moved, "id", "r_id", "ra")) == [(0, 11, 10), (1, 12, 20)]
    wide = stars.crossmatch(earlier, 20, find="all", prefix="r_", propagate=True).pull(where="r_id = 10")
    assert rows(wide, "separation") == [(pytest.approx(16),)]


@pytest.mark.parametrize("others_year", [1990.5, None])
@pytest.mark.parametrize("movers_year", [2016.0, None])
def test_either_side_moves_to_the_epoch_of_each_candidate(store, small_blocks, movers_year, others_year):
    rng, centre = np.random.default_rng(3), (0, 89.98) if movers_year else (0, -30)
    motion = {name: pa.array(rng.normal(0, 1500, 70), mask=rng.random(70) < 0.1) for name in ("pmra", "pmdec")}
    movers = dated(store, rng, movers_year, field(70, *centre, 150), **motion)
    others = dated(store, rng, others_year, field(90, *centre, 150, first=100))
    apart = by_astropy(movers.to_arrow(), others.to_arrow())
    for find in FINDS:
        options = {"propagate": True, "tolerance": 1e-3}
        assert assert_matches(movers, others, 20, "outer", find, lambda *_: apart.copy(), **options) > 15
        assert assert_matches(others, movers, 20, "outer", find, lambda *_: apart.T.copy(), **options) > 15


def test_the_left_moves_where_both_could(store):
    left = store.ingest(at((10, 0), pmra=[0.0], pmdec=[100.0]), epoch=2000)
    right = store.ingest(at((10, 0), pmra=[0.0], pmdec=[300.0]), epoch=2010)
    assert rows(left.crossmatch(right, 9, propagate=True), "separation") == [(pytest.approx(1),)]
    assert rows(right.crossmatch(left, 9, propagate=True), "separation") == [(pytest.approx(3),)]


def test_proper_motions_in_other_units_are_converted(store):
    table = Table({"ra": [10.0], "dec": [0.0], "pmra": [0.3] * u.arcsec / u.yr, "pmdec": [0.4] * u.arcsec / u.yr})
    match = store.ingest(table, epoch=2000).crossmatch(store.ingest(at((10, 0)), epoch=2010), 9, propagate=True)
    assert rows(match, "separation") == [(pytest.approx(5),)]


def test_the_same_rows_at_another_epoch_get_other_partners(store):
    store.calculator(lambda separation: separation * 1, provides="copied")
    for ours, theirs in ((2000, 2001), (2000, 2003), (1995, 2003), (2000, 2001)):
        star = store.ingest(at((10, 0), pmra=[0.0], pmdec=[1000.0]), epoch=ours)
        other = store.ingest(at((10, 0)), epoch=theirs)
        for left, right in ((star, other), (other, star), (targets.concatenate([star]), other)):
            found = rows(left.crossmatch(right, 60, propagate=True), "separation", "copied")
            assert found == [pytest.approx((theirs - ours,) * 2)]


def test_a_fast_star_that_is_appended_far_away_becomes_the_partner(store):
    plate = store.ingest(at((10, 0), (50, 0)), epoch=1950)
    stars = store.ingest(at((10, 0.0002), first=10, pmra=[0.0], pmdec=[0.0]), name="stars", epoch=2000)
    assert rows(plate.crossmatch(stars, prefix="r_", propagate=True), "r_id") == [(10,)]
    stars = store.ingest(at((10, 500 / 3600), first=11, pmra=[0.0], pmdec=[1e4]), name="stars", append=True)
    assert rows(plate.crossmatch(stars, prefix="r_", propagate=True), "r_id") == [(11,)]


def test_propagation_needs_both_epochs_and_a_proper_motion(store):
    moving, still = at((10, 0), pmra=[1.0], pmdec=[1.0]), at((10, 0))
    for left, right, message in (
        (store.ingest(moving), store.ingest(still, epoch=2000), "left catalog has none; ingest it with epoch="),
        (store.ingest(moving, epoch=2000), still, "right catalog has none; ingest it with epoch="),
        (store.ingest(still, epoch=2000), store.ingest(still, epoch=2010), "needs proper motions.*roles="),
    ):
        with pytest.raises(TargetsError, match=message):
            left.crossmatch(right, propagate=True)
