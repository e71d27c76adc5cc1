"""Only what a request reaches is matched or calculated, and only once."""

import numpy as np
import pyarrow as pa
import pytest
from counting import note
from plain_matching import at, field, rows, separations

from targets.execution import local
from targets.execution.matching import astrometry

ROWS, RADIUS = 1500, 10
CORE, WIDER = "cone(0, 0, 0.03)", "cone(0, 0, 0.06)"


@pytest.fixture(autouse=True)
def no_probe(monkeypatch):
    """So that every row can be accounted for."""
    monkeypatch.setattr(local, "probe", lambda *_: True)


@pytest.fixture
def left(store, small_blocks):
    return store.ingest(field(ROWS, arcsec=400), name="left")


@pytest.fixture
def right(store, small_blocks):
    return store.ingest(field(ROWS, arcsec=400, first=10_000), name="r")


@pytest.fixture
def counted(store, counter):
    """`slow` reads one side, and `pair` both."""
    log = counter.log

    @store.calculator
    def slow(id):
        note(log, len(id))
        return id % 2

    @store.calculator
    def pair(id, r_id):
        note(log, len(id))
        return id * 10**6 + r_id

    return counter


def work(catalog, name="separation"):
    report = catalog.process()
    return report.computed[name], report.reused[name]


def near(catalog, table, radius=RADIUS):
    """How many of its sources have one of the table within the radius."""
    return int((separations(catalog.to_arrow(), table) <= radius).any(1).sum())


@pytest.mark.both_databases
@pytest.mark.parametrize("find", ["nearest", "all"])
def test_a_cone_matches_that_cone_and_a_wider_one_the_rest(left, right, monkeypatch, find):
    placed, read = astrometry.placed, []
    monkeypatch.setattr(
        astrometry, "placed", lambda *given, **options: read.append(len(given[2])) or placed(*given, **options)
    )
    match = left.crossmatch(right, RADIUS, find=find)
    core, wider = (left.pull(where=each).count() for each in (CORE, WIDER))
    assert "to be matched" in str(match.pull(where=CORE).explain())
    assert not read
    assert work(match.pull(where=CORE)) == (core, 0)
    assert 0 < max(read) < ROWS / 3
    assert work(match.pull(where=WIDER)) == (wider - core, core)
    assert work(match) == (ROWS - wider, wider)
    assert work(match) == (0, ROWS)


def test_partners_serve_every_match_with_that_radius_and_that_other_side(left, right):
    assert work(left.pull(where="id < 500").crossmatch(right, RADIUS)) == (500, 0)
    assert work(left.pull(["id"]).crossmatch(right.pull(["dec"]), RADIUS, "left", prefix="other_")) == (1000, 500)
    assert work(left.crossmatch(right, RADIUS, "anti")) == (0, ROWS)
    assert work(left.crossmatch(right, RADIUS, find="mutual")) == (0, ROWS)
    assert work(left.crossmatch(right, RADIUS + 1)) == (ROWS, 0)
    assert work(left.crossmatch(right.pull(where="id > 10500"), RADIUS)) == (ROWS, 0)


def test_a_limit_stops_the_matching_early(left, right):
    assert 5 <= work(left.crossmatch(right, RADIUS).pull(limit=5))[0] < 50


def test_a_view_matches_only_the_rows_in_view(left, right):
    match = left.crossmatch(right, RADIUS)
    match.histogram("dec", 5, (0.05, 0.2), "mean(separation)").grid()
    assert work(match)[1] == left.pull(where="dec >= 0.05").count()


def test_a_calculator_of_one_side_reuses_that_sides_values(left, right, counted):
    for side in (left, right):
        side.pull(["slow"], where="dec > 0").process()
    match = left.crossmatch(right, RADIUS)
    ours, theirs = (set(rows(match.pull(where=f"{side}dec <= 0"), f"{side}id")) for side in ("", "r_"))
    counted.take()
    match.pull(["slow", "r_slow"]).process()
    assert counted.take() == len(ours) + len(theirs)
    left.pull(["slow"]).process()
    assert counted.take() == left.pull(where="dec <= 0").count() - len(ours)


def test_a_calculator_of_both_sides_runs_once_for_each_pair_that_is_asked_for(left, right, counted):
    match = left.crossmatch(right, RADIUS, find="all")
    first = match.pull(["pair"], where=f"{CORE} AND separation < 6")
    assert work(first, "pair") == (first.count(), 0)
    selected = left.pull(where=WIDER).crossmatch(right, RADIUS, "left", "all").pull(["pair"], where="r_id > 0")
    assert work(selected, "pair") == (selected.count() - first.count(), first.count())
    assert counted.take() == selected.count()
    assert all(pair == id * 10**6 + other for id, other, pair in rows(selected, "id", "r_id", "pair"))


def test_a_costly_criterion_on_the_right_sees_only_the_candidates(left, right, counted):
    left.crossmatch(right.pull(where="slow = 1"), RADIUS).pull(where=CORE).process()
    assert counted.take() == near(right, left.pull(where=CORE).to_arrow())


def test_a_costly_criterion_on_a_match_sees_only_the_matched(left, right, counted):
    match = left.crossmatch(right, 3)
    match.pull(where="slow = 1").process()
    assert counted.take() == match.count() < ROWS / 5


@pytest.mark.parametrize("find", ["nearest", "all"])
def test_after_an_append_only_the_new_rows_and_those_near_them_are_matched(store, left, right, counted, find):
    def request():
        return store["left"].crossmatch(store["r"], RADIUS, find=find).pull(["id", "r_id", "pair"])

    before = rows(old := request())
    store.ingest(field(40, arcsec=400, first=2000), name="left", append=True)
    counted.take()
    assert work(request()) == (40, ROWS)
    assert counted.take() == request().count() - len(before)
    for first in (20_000, 30_000):
        store.ingest(new := field(30, arcsec=400, first=first), name="r", append=True)
        touched = near(store["left"], new)
        assert work(request()) == (touched, ROWS + 40 - touched)
        pairs = (separations(request().pull(["ra", "dec"]).to_arrow(), new) <= RADIUS).any(1).sum()
        assert 0 < counted.take() == pairs
    assert all(pair == id * 10**6 + other for id, other, pair in rows(request()))
    assert (work(old), rows(old)) == ((0, ROWS), before)


def test_after_a_large_append_the_sources_near_its_blocks_are_matched(store, left, right, monkeypatch):
    monkeypatch.setattr(astrometry, "_SMALL_SEGMENT", 50)
    left.crossmatch(right, RADIUS).process()
    grown = store.ingest(new := field(100, 0.05, 0.05, 60, first=20_000), name="r", append=True)
    assert near(left, new) <= work(left.crossmatch(grown, RADIUS))[0] <= near(left, new, 60)


def test_two_appends_to_one_version_keep_their_own_partners(store, counted):
    star, first = store.ingest(at((10, 0))), store.ingest(at((10, 0.0002), first=10), name="r")
    versions = [first]
    for id in (11, 12):
        store["r"] = first
        versions.append(store.ingest(at((10, 0.0001), first=id), name="r", append=True))
    for _ in range(2):
        assert [rows(star.crossmatch(each, prefix="r_"), "pair") for each in versions] == [[(10,)], [(11,)], [(12,)]]
    assert counted.take() == 3


def test_what_an_append_makes_each_kind_of_calculator_do(store, left):
    store.calculator(lambda id: id + 1, provides="own")
    store.calculator(lambda own: own - own.mean(), provides="whole", scope="catalog")
    store.calculator(lambda neighbour_count: neighbour_count * 2, provides="doubled")
    names, parameters = ["own", "whole", "neighbour_count", "doubled"], {"neighbour_radius_arcsec": RADIUS}
    left.pull(names, parameters=parameters).process()
    new = pa.concat_tables([field(20, arcsec=400, first=2000), at((None, None), first=3000)])
    grown = store.ingest(new, name="left", append=True).pull([*names, "ra", "dec"], parameters=parameters)
    computed = grown.process().computed
    assert [computed[name] for name in names] == [21, ROWS + 21, 21 + near(left, new), ROWS + 21]
    table = grown.pull(where="ra IS NOT NULL").to_arrow()
    counts = (separations(table, table) <= RADIUS).sum(1) - 1
    assert np.array_equal(table["neighbour_count"], counts) and np.array_equal(table["doubled"], 2 * counts)


def test_an_append_far_away_changes_partners_that_a_limit_or_a_whole_catalog_value_selects(store):
    store.calculator(lambda id: id - id.max(), provides="behind", scope="catalog")
    star = store.ingest(at((10, 0)))

    def counts():
        sides = store["r"].pull(order_by="id DESC", limit=1), store["r"].pull(where="behind = 0")
        return [star.crossmatch(each).count() for each in sides]

    store.ingest(at((10, 0), first=10), name="r")
    assert counts() == [1, 1]
    store.ingest(at((200, 0), first=11), name="r", append=True)
    assert counts() == [0, 0]


def test_an_append_can_take_a_mutual_partner_away(store, counted):
    other = store.ingest(at((10, 0), first=10), name="r")
    stars = store.ingest(at((10, 0.0002)), name="stars")
    assert rows(stars.crossmatch(other, how="left", find="mutual"), "pair") == [(10,)]
    stars = store.ingest(at((10, -0.0001), first=1), name="stars", append=True)
    assert rows(stars.crossmatch(other, how="left", find="mutual"), "pair") == [(None,), (10**6 + 10,)]
