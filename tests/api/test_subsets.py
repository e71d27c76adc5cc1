import re

import numpy as np
import pytest
from astropy.table import Table
from counting import PROBE
from programs import run
from scipy import stats

import targets
from targets import TargetsError
from targets.execution import chunks
from targets.storage import layout

PULLS = {
    "all": {},
    "filtered": {"where": "mag < 18 AND dec > -30"},
    "ordered": {"where": "mag < 19", "order_by": "redshift DESC"},
    "limited": {"order_by": "mag", "limit": 5000},
    "cut short": {"where": "mag > 17", "limit": 9000},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("subsets")


@pytest.fixture(scope="module")
def store(folder):
    with targets.open(folder / "store") as opened:
        yield opened


@pytest.fixture
def cat(store, survey, monkeypatch):
    """In three segments, of many blocks and chunks."""
    monkeypatch.setattr(layout, "BLOCK_ROWS", 100)
    monkeypatch.setattr(chunks, "MOST_ROWS", 1700)
    if "survey" in store:
        return store["survey"]
    store["first"] = store.ingest(survey[:7000], name="survey")
    store.ingest(survey[7000:7001], name="survey", append=True)
    return store.ingest(survey[7001:], name="survey", append=True)


def ids(catalog):
    return catalog.to_arrow()["id"].to_numpy()


@pytest.mark.parametrize("pull", PULLS.values(), ids=PULLS)
def test_take_gives_the_sources_in_those_rows_and_rows_of_finds_them_again(cat, pull):
    result = cat.pull(["id", "mag - 1 AS m"], **pull)
    table = result.to_arrow()
    rows = [len(table) - 1, 0, *np.random.default_rng(0).integers(0, len(table), 800), *range(3000, 3500)]
    taken, distinct = result.take(rows), sorted(set(rows))
    assert taken.to_arrow().equals(table.take(distinct))
    assert result.rows_of(taken).tolist() == distinct
    assert taken.take([5, 2]).to_arrow().equals(table.take([distinct[2], distinct[5]]))
    assert ids(taken.pull(where="m < 16")).tolist() == [
        row["id"] for row in table.take(distinct).to_pylist() if row["m"] < 16
    ]


@pytest.mark.parametrize("pull", PULLS.values(), ids=PULLS)
def test_rows_of_and_within_follow_the_sources_of_another_selection(cat, survey, pull):
    result, other = cat.pull(["id"], **pull), cat.pull(["ra"], where="ra < 200", order_by="redshift", limit=4000)
    west = survey[survey["ra"] < 200]
    shared = np.isin(ids(result), west["id"][np.argsort(west["redshift"])[:4000]])
    assert shared.sum() > 100
    np.testing.assert_array_equal(result.rows_of(other), np.flatnonzero(shared))
    np.testing.assert_array_equal(ids(result.within(other)), ids(result)[shared])


def test_rows_are_picked_among_a_few_far_apart(cat, survey):
    brightest = cat.pull(order_by="mag", limit=30)
    assert ids(brightest.take(range(0, 30, 3))).tolist() == np.argsort(survey["mag"])[:30:3].tolist()


def test_a_pick_is_the_same_however_its_rows_are_given(cat):
    forms = [range(1, 4), [3, 1, 2, 1], {1, 2, 3}, np.array([2, 3, 1], ">u2"), (np.int8(n) for n in (1, 2, 3))]
    assert {cat.take(rows).id for rows in forms} == {cat.within(cat.take([1, 2, 3])).id}


def test_nothing_can_be_picked(cat):
    nothing = cat.take([])
    assert (nothing.count(), nothing.to_table().colnames) == (0, cat.attributes)
    assert cat.rows_of(nothing).tolist() == nothing.rows_of(cat).tolist() == []
    assert cat.pull(order_by="mag", limit=0).rows_of(cat).tolist() == []


def test_a_pick_reads_only_its_blocks_and_is_drawn(cat):
    taken = cat.take([0, 99, 100, 7000, 19_999])
    assert taken.label == "filter among 5 picked sources"
    assert re.search(r"scan (\d+) of 201 blocks", str(taken.explain()))[1] == "4"
    assert taken.density("ra", "dec", 4, 2, (0, 360), (-90, 90)).grid().sum() == 5


def test_another_process_finds_picks_and_samples(cat, folder):
    chosen = cat.take(range(0, 20_000, 7)).sample(0.5, seed=3)
    code = f"import targets; print(targets.open('store')['{chosen.id}'].to_arrow()['id'].to_pylist())"
    assert run(folder, code) == str(ids(chosen).tolist())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([0, 10], "no row 10: this catalog has 10 rows"),
        ([3, -1], "no row -1"),
        ([2**70], "far beyond"),
        (np.array([2**63], np.uint64), "no row 9223372036854775808"),
        ([1, 2.0], "integers, not float"),
        (np.array([1.0]), "integers, not float64"),
        ("12", "integers, not str"),
        (None, "integers, not NoneType"),
        ([2, True], "flatnonzero"),
        (np.ones(10, bool), "flatnonzero"),
        (np.zeros((2, 2), int), "flat list"),
        (np.ma.array([1, 2], mask=[0, 1]), "masked"),
    ],
)
def test_what_is_not_a_row_number_is_refused(store, rows, message):
    with pytest.raises(TargetsError, match=message):
        store.ingest(Table({"id": range(10)}), name="ten").take(rows)


def test_only_selections_of_one_catalog_share_sources(cat, store, survey):
    bright, earlier = cat.pull(where="mag < 16"), store["first"]
    assert bright.shares_sources_with(earlier)
    np.testing.assert_array_equal(earlier.rows_of(bright), np.flatnonzero(survey["mag"][ids(earlier)] < 16))
    groups = cat.aggregate("count(*)")
    for other in (store.ingest(survey[:50], name="copy"), groups, cat.histogram("mag")):
        assert not bright.shares_sources_with(other)
        for refused in (bright.rows_of, bright.within):
            with pytest.raises(
                TargetsError, match=r"not selections of one ingested catalog|groups, not|catalog is needed"
            ):
                refused(other)
    with pytest.raises(TargetsError, match="groups, not sources"):
        groups.take([0])


def test_calculators_run_only_for_the_chosen_sources(cat, counted):
    result = cat.pull(["doubled"], where="mag < 19")
    taken = result.take(range(0, 3000, 10))
    assert len(result.rows_of(cat.pull(["doubled"], order_by="doubled"))) == result.count()
    assert result.shares_sources_with(cat.pull(where="doubled < 30"))
    assert counted.take() == 0
    taken.process()
    assert 300 <= counted.take() <= 300 + PROBE
    cat.pull(where="doubled < 30").sample(0.02).count()
    assert 300 < counted.take() <= cat.sample(0.02).count()


def test_samples_are_nested_and_ignore_the_selection(cat, survey):
    samples = [set(ids(cat.sample(fraction, seed=7))) for fraction in (0, 0.01, 0.1, 0.5, 1)]
    assert set() == samples[0] < samples[1] < samples[2] < samples[3] < samples[4] == set(survey["id"])
    bright = cat.pull(where="mag < 17").sample(0.1, seed=7)
    assert set(ids(bright)) == {each for each in samples[2] if survey["mag"][each] < 17}


def test_a_sample_is_what_splitmix64_draws(cat):
    """Saved samples rest on these numbers."""

    def drawn(row):
        state = (0xD90CCEF8D9A7C59F + row * 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    assert sorted(ids(cat.sample(0.25, seed=7))) == [row for row in range(20_000) if drawn(row) < 2**62]


def test_samples_are_uniform_and_independent(cat):
    sample = cat.sample(0.2)
    chosen = ids(sample)
    assert stats.binomtest(len(chosen), 20_000, 0.2).pvalue > 1e-3
    for groups in (chosen // 500, chosen % 32):
        assert stats.chisquare(np.bincount(groups)).pvalue > 1e-3
    for again in (np.intersect1d(chosen, ids(cat.sample(0.2, seed=1))), ids(sample.sample(0.2))):
        assert stats.binomtest(len(again), len(chosen), 0.2).pvalue > 1e-3


def test_a_bad_fraction_or_seed_is_refused(cat):
    for fraction in (-0.1, 10, np.nan, "0.1", True, 10**400):
        with pytest.raises(TargetsError, match="fraction is a number from 0 to 1"):
            cat.sample(fraction)
    for seed in (-1, 1.5, None):
        with pytest.raises(TargetsError, match="seed is a whole number"):
            cat.sample(0.1, seed)
