"""A refreshed Target is the one that the same words give today."""

import pickle
import warnings

import numpy as np
import pyarrow as pa
import pytest
import sql_tables

import targets
from targets import StaleWarning, TargetsError


def match(store, **options):
    return store["survey"].crossmatch(store["other"], 200, prefix="o_", **options)


def bright(store):
    return store["survey"].pull(["id", "mag", "evolved"], where="evolved < -20")


def counts(store):
    return store["survey"].aggregate({"n": "count(*)", "mean": "mean(evolved)"}, by="floor(shifted) AS bin")


def corrected(catalog):
    fixed = catalog.edit({"mag": "shifted", "dec": 0.5}, where="id BETWEEN 30 AND 33", reason="blended")
    return fixed.drop("id BETWEEN 40 AND 44", reason="artefacts")


REQUESTS = {
    "pull": lambda s: s["survey"].pull(["id", "evolved", "gal_l"], where="shifted < 17 AND cone(10.5, 0.5, 0.4)"),
    "all attributes": lambda s: s["survey"].pull(where="shifted < 17", order_by="evolved DESC", limit=5),
    "inline": lambda s: s["survey"].pull(["evolved + 1 AS up", "mag AS m", "abs_shifted"], where="up < -19"),
    "inline like a definition": lambda s: s["survey"].pull(["mag - 1 AS shifted"]),
    "shadowing": lambda s: s["survey"].pull(["shifted * 2 AS mag"]).pull(["mag + 1 AS mag"], where="mag > 30"),
    "unsaved steps": lambda s: (
        s["survey"].pull(["evolved"], save=False).pull(where="shifted > 3", save=False).pull(limit=3)
    ),
    "given": lambda s: s["survey"].pull(["evolved"], parameters={"q": 0.5, "cosmology": "WMAP9"}).pull(["abs_mag"]),
    "given as the default": lambda s: s["survey"].pull(["evolved"], parameters={"q": 1.6}),
    "overridden": lambda s: s["survey"].pull(["evolved"], parameters={"q": 3}).pull(parameters={"q": 1.6}),
    "with_parameters": lambda s: bright(s).with_parameters(q=0.25),
    "with_criterion": lambda s: bright(s).with_criterion("shifted < 16"),
    "rename": lambda s: bright(s).rename({"evolved": "e"}).pull(["e"], where="e > -23"),
    "rename of all": lambda s: s["survey"].rename({"mag": "m"}),
    "density": lambda s: s["survey"].density("shifted", "redshift", 8, 8, reduce="mean(evolved)", where="id > 3"),
    "zoom": lambda s: bright(s).histogram("evolved", 5, (-25, -15)).zoom(range=(-23, -21)),
    "sky map": lambda s: bright(s).skymap(order=2, frame="galactic"),
    "sources": lambda s: s["survey"].histogram("shifted", 4, (10, 20)).sources(2),
    "aggregate": counts,
    "from an aggregate": lambda s: counts(s).pull(["bin", "n * 2 AS twice"], where="mean < 0"),
    "joined aggregate": lambda s: s["other"].join(counts(s), on=("id", "n"), prefix="g_").pull(["g_mean"]),
    "match": lambda s: match(s).pull(
        ["evolved", "o_evolved", "abs_o_mag", "o_mag - shifted AS d"], where="separation < 99"
    ),
    "outer match": lambda s: match(s, how="outer").pull(["o_shifted", "gal_b"], where="cone(10.5, 0.5, 0.3)"),
    "ordered match": lambda s: s["survey"].pull(order_by="shifted").crossmatch(s["other"], 99, prefix="o_"),
    "match under parameters": lambda s: match(s).pull(["evolved", "o_evolved"]).with_parameters(q=7),
    "join": lambda s: s["survey"].join(s["other"], on=("CAST(shifted AS BIGINT)", "id"), prefix="o_"),
    "concatenation": lambda s: targets.concatenate([s["survey"], s["other"]]).pull(["evolved"], where="shifted > 3"),
    "sample": lambda s: bright(s).sample(0.5, seed=3).sample(0.5),
    "within": lambda s: bright(s).within(s["survey"].pull(where="shifted < 17")),
    "within a limit": lambda s: s["survey"].within(s["survey"].pull(order_by="shifted", limit=9, save=False)),
    "difference": lambda s: s["survey"] - bright(s),
    "union": lambda s: (bright(s) | s["survey"].pull(order_by="id DESC", limit=4)).pull(["evolved"]),
    "named": lambda s: s["near"].pull(["id", "e"], where="e < -21"),
    "named under parameters": lambda s: s["near"].pull(["e"]).with_parameters(q=4),
    "edit": lambda s: corrected(s["survey"]).pull(["evolved"], where="mag < 19"),
    "edit of a selection": lambda s: corrected(s["survey"].pull(where="id < 90")),
    "edit of a name": lambda s: s["near"].edit("mag", "e + 40", where="id < 50", reason="a").drop("id < 30", "b"),
    "match of an edit": lambda s: corrected(s["survey"]).crossmatch(s["other"], 99, prefix="o_"),
    "caveat": lambda s: s["survey"].caveat("evolved", where="shifted > 18", message="faint").pull(["evolved"]),
    "edit under a caveat": lambda s: corrected(s["survey"].caveat("mag", message="old")).pull(["shifted"]),
    "within a caveat": lambda s: s["survey"].within(
        s["survey"].caveat("mag", message="old").pull(where="shifted < 17")
    ),
    "calculation": lambda s: bright(s).dependencies[-1],
}


def near(store, where="redshift < 0.3"):
    return store["survey"].pull(["id", "evolved AS e"], where=where)


def redefine(store, rows):
    store.define("shifted", "mag - 2", unit="mag")

    @store.calculator(unit="mag")
    def evolved(abs_shifted, redshift, *, q=2.5):
        return abs_shifted - q * redshift


def replace(store, rows):
    table = rows(150, 7)
    table["extra"] = table["mag"] * 2
    for name in ("survey", "other"):
        store.ingest(table if name == "survey" else table[::2], name=name, replace=True)


CHANGES = {
    "append": lambda store, rows: store.ingest(rows(50, 2, 200), name="survey", append=True),
    "replace": replace,
    "redefine": redefine,
    "edit": lambda store, rows: store.name("survey", store["survey"].edit("mag", 12.0, where="id < 35", reason="why")),
    "select": lambda store, rows: store.name("survey", store["survey"].pull(where="id > 20")),
}
STALE_IN_VAIN = {("redefine", "within a limit"), ("select", "calculation")}  # made again, they are the same


@pytest.fixture
def defined(store, cat, rows):
    store.ingest(rows(100, 5), name="other")
    store.define("shifted", "mag - 1")

    @store.calculator(unit="mag")
    def evolved(abs_mag, redshift, *, q=1.6):
        return abs_mag + q * redshift

    store["near"] = near(store)
    return store


@pytest.mark.parametrize("change", CHANGES)
def test_every_kind_of_target_is_refreshed_to_what_its_words_give_today(defined, rows, change):
    store = defined
    old = {kind: request(store) for kind, request in REQUESTS.items()}
    for kind, target in old.items():
        assert target.state == "current" and target.refresh() is target
        store[kind] = target
    CHANGES[change](store, rows)
    with targets.open(store.folder) as reopened:
        by_name = {kind: reopened[kind].refresh() for kind in old}
        by_id = {kind: reopened[target.id].refresh() for kind, target in old.items()}
        listed = {each.name: each.state for each in reopened.listing()}
    fresh = {kind: target.refresh() for kind, target in old.items()}
    assert {each.state for each in fresh.values()} == {"current"}
    store["near"] = near(store)
    wrong = {}
    for kind, request in REQUESTS.items():
        expected = request(store)
        state = "current" if expected == old[kind] and (change, kind) not in STALE_IN_VAIN else "stale"
        found = (fresh[kind] == expected, by_name[kind] == expected, by_id[kind] == expected)
        found += (old[kind].state == state, listed[kind] == state)
        if not all(found):
            wrong[kind] = found
    assert wrong == {}


def test_a_request_on_a_name_follows_it_to_another_selection(defined):
    store = defined
    old = {kind: REQUESTS[kind](store) for kind in ("named", "named under parameters")}
    inside = store["survey"].within(store["near"])
    store["near"] = store["survey"].pull(
        ["id", "evolved + 1 AS e"], where="mag < 18", parameters={"cosmology": "WMAP9"}
    )
    for kind, target in old.items():
        assert [each.name for each in target.moved] == ["near"]
        assert target.refresh() == REQUESTS[kind](store)
    assert inside.refresh() == store["survey"].within(store["near"])


def test_only_what_a_change_can_reach_is_computed_again(store, cat, counted, rows):
    store.define("shifted", "doubled - 1")
    old = cat.pull(["id", "shifted"])
    values = old.to_arrow()
    counted.take()
    store.define("shifted", "doubled - 2")
    assert old.refresh().process().computed == {} and counted.take() == 0
    store.ingest(added := rows(7, 2, 200), name="survey", append=True)
    table = old.refresh().to_table()
    assert counted.take() == 7
    np.testing.assert_array_equal(np.sort(table["shifted"][200:]), np.sort(2 * added["mag"] - 2))
    assert old.to_arrow() == values


@pytest.mark.both_databases
def test_a_stale_target_says_what_moved_once_for_each_handle(store, cat, rows):
    store.define("shifted", "mag - 1")
    store.define("unused", "mag")
    near, view = cat.pull(["shifted"]), cat.histogram("mag", 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        store.define("unused", "mag + 1")
        near.count(), view.grid()
        with targets.open(store.folder) as other:
            other.define("shifted", "mag - 2", reason="new zero point")
            other.ingest(rows(5, 2), name="survey", append=True)
        with pytest.warns(StaleWarning, match="stale: 'survey' has moved from version 1 to survey@2.*new zero point"):
            near.count()
        near.to_arrow(), near.process(), near.refresh().to_arrow()
        with pytest.warns(StaleWarning) as notes:
            view.grid(), view.grid(), list(view.frames()), cat.aggregate("count(*)").to_arrow()
        assert len(notes) == 2
    assert [(each.name, each.was.number, each.now.number) for each in near.moved] == [
        ("survey", 1, 2),
        ("shifted", 1, 2),
    ]
    assert cat.state == "stale" and cat.refresh() == store["survey"]
    assert "<b>Stale</b>: &#x27;survey&#x27; has moved" in near._repr_html_()
    store.restore("survey", 1), store.restore("shifted", 1)
    assert near.state == "current"


def test_a_second_name_keeps_a_version(store, cat, rows):
    store["dr1"] = cat
    followed, kept = cat.pull(where="id < 9"), store["dr1"].pull(where="id < 9")
    both = store["dr1"].crossmatch(store["survey"], prefix="new_")
    store["kept"], store["followed"] = kept, followed
    store.ingest(rows(5, 2), name="survey", append=True)
    assert followed == kept and (followed.state, kept.state) == ("stale", "current")
    assert {each.name: each.state for each in store.listing() if each.moved} == {"followed": "stale"}
    assert pickle.loads(pickle.dumps(kept)).state == "current"
    assert both.refresh() == store["dr1"].crossmatch(store["survey"], prefix="new_")


def test_a_name_is_not_resolved_again_inside_its_own_target(store, cat):
    halfway = cat.pull(["id", "mag + 1 AS mag"])
    aside = halfway.pull(where="id < 5")
    store["survey"] = second = halfway.pull(where="id < 100")
    assert [each.state for each in (halfway, second, store["survey"], store[second.id])] == ["current"] * 4
    assert aside.refresh() == store["survey"].pull(where="id < 5")
    store["survey"] = third = store["survey"].pull(["id", "mag + 1 AS mag"])
    assert second.refresh() == cat.refresh() == third
    assert [each.state for each in store.listing()] == ["current"]


def test_names_that_are_built_from_each_other_settle(store, cat, rows):
    store["b"] = store.ingest(rows(9, 3), name="a").pull(where="id > 0")
    store["a"] = store["b"].pull(where="id > 1")
    store["b"] = store["a"].pull(where="id > 2")
    assert [store[name].refresh().count() for name in "ab"] == [7, 6]


def test_a_name_that_is_used_for_one_result_after_another_does_not_move_them(store, cat):
    first = store["result"] = cat.pull(where="id < 5")
    store["result"] = cat.pull(where="id > 5")
    assert first.state == first.pull(["id"]).state == "current"
    assert store["result@1"].state == "stale"


def test_picked_rows_survive_an_append_and_are_refused_after_a_replace(store, cat, rows):
    picked = cat.pull(where="mag < 19").take([0, 5, 17])
    pairs = cat.crossmatch(other := store.ingest(rows(99, 4), name="other"), 500, find="all").take([1, 2])
    store.ingest(rows(50, 2, 200), name="survey", append=True)
    for each in (picked, pairs):
        assert each.refresh() != each and each.refresh().to_arrow().to_pylist() == each.to_arrow().to_pylist()
    with pytest.warns(targets.TargetsWarning, match="twice"):
        store.ingest(other.to_table(), name="other", append=True)
    with pytest.raises(TargetsError, match="picked among all partners"):
        pairs.refresh()
    store.ingest(rows(200, 9), name="survey", replace=True)
    with pytest.raises(TargetsError, match=r"cannot refresh \w+: its rows were picked .* replaced"):
        picked.refresh()


def test_what_today_lacks_is_named(store, cat, rows):
    store.define("shifted", "mag - 1")
    shifted, redshifts = cat.pull(["shifted"]), cat.pull(["redshift"])
    store.remove("shifted")
    assert str(*shifted.moved) == "the definition of 'shifted' has been removed"
    with pytest.raises(TargetsError, match=r"cannot refresh .*'shifted'"):
        shifted.refresh()
    store.ingest(rows(5, 2)["id", "mag"], name="survey", replace=True)
    with pytest.raises(TargetsError, match="no attribute 'redshift'"):
        redshifts.refresh()
    store["survey"] = cat.histogram("mag")
    with pytest.raises(TargetsError, match="now stands for a view"):
        redshifts.refresh()


@pytest.mark.both_databases
def test_a_long_chain_is_refreshed_and_keeps_its_words(store, cat, rows):
    chain = cat
    for _ in range(520):
        chain = chain.pull(where="id >= 0", save=False)
    chain = chain.pull(where="ID  <  3")
    store.ingest(rows(2, 2), name="survey", append=True)
    with targets.open(store.folder) as reopened:
        fresh = reopened[chain.id].refresh()
        assert (fresh.count(), fresh.criterion) == (5, "ID  <  3")


def test_an_attached_table_is_followed_to_its_new_place(store, rows, tmp_path):
    for name, seed in (("a", 1), ("b", 2)):
        sql_tables.put(f"sqlite:///{tmp_path}/{name}.db", "t", pa.table(dict(rows(20, seed).columns)))
    store.define("shifted", "mag - 1")
    old = store.attach(f"sqlite:///{tmp_path}/a.db", "outside", table="t", key="id").pull(["id", "shifted"], "id < 5")
    picked = old.take([1])
    old.export_recipe(tmp_path / "r.yaml")
    store.define("shifted", "mag - 2")
    store.attach(f"sqlite:///{tmp_path}/b.db", "outside", table="t", key="id", replace=True, reason="moved")
    assert [each.now.reason for each in old.moved] == ["moved", None]
    assert old.refresh().to_arrow()["shifted"].to_pylist() == list(rows(20, 2)["mag"][:5] - 2)
    assert picked.refresh().to_arrow()["id"].to_pylist() == [1]
    with targets.open(tmp_path / "other") as other:
        with pytest.raises(TargetsError, match="attach that first"):
            other.load_recipe(tmp_path / "r.yaml")
        other.attach(f"sqlite:///{tmp_path}/a.db", table="t", key="id")
        assert other.load_recipe(tmp_path / "r.yaml").to_arrow() == old.to_arrow()
    store["kept"] = store["outside@1"]
    assert store.remove("outside").segments == [] and store["kept"].count() == 20  # the two have one shape
    assert len(store.remove("kept").segments) == 1 and store.verify().clean
