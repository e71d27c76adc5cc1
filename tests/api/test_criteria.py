import pickle

import numpy as np
import pytest

import targets
from targets import TargetsError

TYPED = "cone(10,20,50) and mag between 15 and 17 and q_mag<99"


@pytest.fixture
def pull(store, cat):
    store.define("q_mag", "mag + q", parameters={"q": 1.0})
    start = cat.pull(where="redshift < 0.4")
    return lambda where, **more: start.pull(["id", "q_mag AS m"], where, {"q": 5.0}, "m DESC", 50, **more)


def test_the_criterion_is_as_it_was_typed(pull, tmp_path):
    pulled = pull(TYPED)
    others = [pulled, pulled.with_parameters(q=2.0).with_parameters(q=3.0), pull("mag<3").with_criterion("m>3")]
    with targets.open(tmp_path / "store") as again:
        assert [again[each.id].criterion for each in others] == [TYPED, TYPED, "m>3"]
    assert pull("mag<4", save=False).criterion == "mag<4"


def test_only_the_last_pull_gives_a_criterion(cat, pull):
    filtered = pull(TYPED)
    without = [cat, pull(None), filtered.pull(["id"]), filtered.take([0]), filtered.sample(0.5).pull(["id"])]
    assert [each.criterion for each in without] == [None] * 5


def test_a_criterion_whose_text_was_not_saved_is_written_out_in_full(cat):
    polygon = "CONTAINS(POINT(ra, dec), POLYGON(0, 0, 20, 0, 20, 20)) = 1"
    pulled = cat.pull(where=f"NOT cone(1, 2, 3) AND ({polygon} OR id IN {tuple(range(200))})", save=False)
    assert cat.pull(where=pickle.loads(pickle.dumps(pulled)).criterion) == pulled


@pytest.mark.parametrize("old", [None, TYPED])
@pytest.mark.parametrize("new", ["", "m < 22", "q_mag < 22"])
def test_another_criterion_gives_the_target_that_the_pull_would_have(pull, survey, old, new):
    changed = pull(old).with_criterion(new)
    assert changed.created is not None
    assert changed == pull(new)
    passing = survey[(survey["redshift"] < 0.4) & (survey["mag"] < (17 if new else 99))]
    assert changed.to_table()["id"].tolist() == passing["id"][np.argsort(-passing["mag"])[:50]].tolist()


def test_a_target_that_no_pull_made_gains_the_criterion(cat):
    for start in (cat, cat.sample(0.1), cat.aggregate({"mag": "min(mag)"})):
        assert start.with_criterion("mag < 17") == start.pull(where="mag < 17")
        assert start.with_criterion("mag < 17").with_criterion("") == start


def test_attributes_keep_their_versions_of_the_definitions(store, pull):
    pulled = pull("mag < 17")
    store.define("q_mag", "mag - q", parameters={"q": 1.0})
    assert pulled.with_criterion("mag <= 17").to_arrow().equals(pulled.to_arrow())


def test_a_bad_criterion_is_refused(pull):
    for text, message in (("magg < 3", "did you mean 'mag'"), ("mag", "compare it"), (3, "is text")):
        with pytest.raises(TargetsError, match=message):
            pull(None).with_criterion(text)
