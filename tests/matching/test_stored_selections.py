"""The planner starts from a stored selection that holds the request."""

import numpy as np
import pytest
from plain_matching import field, rows

import targets
from targets.execution import executor

WIDE, NARROW = "mag - redshift < 17 AND redshift < 0.2", "redshift < 0.1 AND mag - redshift < 16"


def start(catalog):
    """The id of the stored selection that `explain` names."""
    labels = [step.label for step in catalog.explain().graphs[-1].steps]
    return next((label.split()[5] for label in labels if label.startswith("start from the stored selection")), None)


def assert_narrow(catalog, survey, stored):
    narrow = catalog.pull(where=NARROW, save=False)
    expected = (survey["redshift"] < 0.1) & (survey["mag"].value - survey["redshift"] < 16)
    assert sorted(narrow.to_arrow()["id"].to_pylist()) == np.flatnonzero(expected).tolist()
    assert start(narrow) == (stored and stored.id[:12])


@pytest.fixture
def wide(cat):
    (selection := cat.pull(where=WIDE)).process()
    return selection


@pytest.mark.both_databases
def test_the_smallest_that_holds_the_request_is_used_by_any_process(store, cat, survey, wide):
    for where in ("redshift < 0.4", "redshift < 0.05", "mag - redshift < 19"):
        cat.pull(where=where).process()
    assert_narrow(cat, survey, wide)
    assert f"{wide.id[:12]} of {wide.count():,} rows" in str(cat.pull(where=NARROW).explain())
    assert (
        start(cat.pull(where="redshift < 0.41")) is start(cat.pull(where=f"{NARROW} OR id = 7")) is start(cat) is None
    )
    with targets.open(store.folder) as again:
        assert_narrow(again["survey"], survey, wide)


def test_every_kind_of_request_gives_the_same_from_it(store, cat):
    store.calculator(lambda mag: mag - mag.mean(), provides="centred", scope="catalog")
    narrow = cat.pull(where=NARROW, save=False)

    def answers():
        catalogs = [
            *(narrow, narrow.pull(limit=7), narrow.pull(order_by="mag DESC", limit=7), narrow.take([3, 40])),
            *(narrow.pull(["centred"], where="cone(0, 0, 50)"), narrow.sample(0.5), narrow.aggregate("median(mag)")),
            narrow.crossmatch(cat.pull(where=WIDE, save=False), 9000, "outer", "mutual", "r_"),
            targets.concatenate([narrow, narrow]).pull(where="dec > 0"),
        ]
        return [*(rows(each) for each in catalogs), narrow.count(), narrow.density("ra", "dec", 8, 4).grid().tolist()]

    before = answers()
    store.gc(budget=0), store.gc(budget="default")
    cat.pull(where=WIDE).process()
    assert start(narrow)
    assert answers() == before


def test_which_selections_are_stored(store, cat, monkeypatch):
    store.calculator(lambda mag: mag * 2, provides="doubled")
    for selection in (
        cat.pull(where="mag < 15", save=False),
        cat.pull(where="doubled < 30"),
        cat.pull(where="id < 99", limit=5),
    ):
        selection.process()
        assert start(selection) is None
    plain, slow = cat.pull(where="dec > 80"), cat.pull(where="sin(mag) > 0.9")
    slow.count()
    assert start(slow) is None
    monkeypatch.setattr(executor, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(executor, "_MANY_ROWS", 0)
    assert (plain.count(), slow.count()) == (len(plain.to_arrow()), len(slow.to_arrow()))
    assert (start(plain), start(slow)) == (None, slow.id[:12])
    monkeypatch.setattr(executor, "_MOST_KEPT_ROWS", 100)
    (large := cat.pull(where="cos(mag) > 0")).process()
    assert start(large) is None


def test_it_serves_neither_other_parameters_nor_other_definitions_nor_a_later_version(store):
    store.define("moved", "id + shift", parameters={"shift": 0})
    stars = store.ingest(field(50), name="stars")
    (low := stars.pull(where="moved < 10")).process()
    assert (start(low), low.with_parameters(shift=-5).count()) == (low.id[:12], 15)
    grown = store.ingest(field(5, seed=1), name="stars", append=True)
    assert grown.pull(where="moved < 10").count() == 15
    store.define("moved", "id / 2")
    assert stars.pull(where="moved < 10").count() == 20


def test_an_evicted_one_is_stored_again(store, cat, survey, wide):
    store.gc(budget=0)
    assert_narrow(cat, survey, None)
    store.gc(budget="default")
    wide.process()
    assert_narrow(cat, survey, wide)


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data[:-20] + b"\xff" + data[-19:], None])
def test_a_damaged_one_is_dropped_and_stored_again(store, survey, wide, harm):
    (path,) = store.folder.glob("fragments/*/*")
    data = path.read_bytes()
    path.unlink()
    if harm:
        path.write_bytes(harm(data))
    with targets.open(store.folder) as again:
        assert_narrow(again["survey"], survey, None)
        again[wide.id].process()
        assert_narrow(again["survey"], survey, wide)
        assert again.verify().clean


@pytest.mark.both_databases
def test_it_goes_with_its_target(store, cat, survey, wide):
    assert_narrow(cat, survey, wide)
    store.remove(wide.id)
    assert not list(store.folder.glob("fragments/*/*"))
    assert_narrow(cat, survey, None)
    cat.pull(where=WIDE).process()
    store.remove("survey")
    assert not list(store.folder.glob("fragments/*/*"))
