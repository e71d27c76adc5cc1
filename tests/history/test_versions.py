"""Histories, differences, marks of invalidity, and colleagues."""

import getpass
import json
import warnings
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import targets
from targets import StaleWarning, TargetsError, TargetsWarning


def values(catalog, name):
    return catalog.pull([name], order_by="id").to_arrow()[name].to_pylist()


@pytest.mark.both_databases
def test_each_version_of_a_name_has_its_author_time_reason_and_values(store, rows, monkeypatch):
    first, second = rows(9, 1), rows(3, 2, 9)
    store.ingest(first, name="survey", reason="first night")
    store.ingest(first, name="survey", reason="the same again")
    me = getpass.getuser()
    monkeypatch.setenv("LOGNAME", "colleague")
    store.ingest(second, name="survey", append=True)
    store["survey"] = store["survey"].edit("mag", 1.0, where="id = 0", reason="flare").drop("id = 1", "ghost")
    store.name("survey", store["survey"].pull(where="id < 5"), reason="only\nthe first")
    store.restore("survey", 1)
    history = store.history("survey")
    assert [(each.number, each.author, each.reason) for each in history] == [
        (1, me, "first night"),
        (2, "colleague", None),
        (3, "colleague", "flare; ghost"),
        (4, "colleague", "only the first"),
        (5, "colleague", "back to version 1"),
    ]
    assert all(abs(datetime.now(UTC) - each.time) < timedelta(minutes=5) for each in history)
    both = [*first["mag"], *second["mag"]]
    expected = [both[:9], both, [1.0, *both[2:]], [1.0, *both[2:5]], both[:9]]
    assert [values(each.target, "mag") for each in history] == expected
    assert store["survey@3"] == store[history[2].id] and store["survey"] == store["survey@1"]
    assert "survey@5" in store and "survey@6" not in store and list(store) == ["survey"]


def test_a_definition_has_versions_too_and_saved_targets_keep_theirs(store, cat):
    store.define("x", "id + 1", reason="first")
    old = cat.pull(["id", "x"])
    store.calculator(lambda id: (id + 2, id), provides=["x", "y"], reason="second")
    store.remove("x")
    store.restore("x", 2, reason="needed")
    assert [each.reason for each in store.history("x")] == ["first", "second", None, "needed"]
    assert values(old, "x")[:2] == [1, 2] and values(cat, "x")[:2] == [2, 3]
    store.restore("x", 1)
    assert cat.pull(["id", "x"]) == old and store.history("x")[0].definition == store.definitions["x"]
    store["x"] = old
    assert (len(store.history("x")), len(store.history("x", definition=True))) == (1, 5)
    with pytest.raises(TargetsError, match="x@3 is the removal"):
        store.restore("x", 3, definition=True)


def test_mistakes_are_named(store, cat):
    for attempt, message in [
        (lambda: store.history("surveys"), "did you mean 'survey'"),
        (lambda: store["survey@2"], "versions 1 to 1, and no 2"),
        (lambda: store["survey@0"], "versions 1 to 1, and no 0"),
        (lambda: store.restore("survey", "1"), "and no '1'"),
        (lambda: store.name("a", cat, reason=3), "a reason is text"),
        (lambda: store.define("a", "id", reason="\0"), "a reason is text"),
        (lambda: store.invalidate("survey", " "), "say what is wrong"),
        (lambda: store.invalidate("nothing", "bad"), "no Target 'nothing'"),
        (lambda: store.revalidate("survey"), "survey@1 is not marked"),
        (lambda: cat.diff("survey"), "store.diff takes names"),
    ]:
        with pytest.raises(TargetsError, match=message):
            attempt()
    assert list(store) == ["survey"] and not store.definitions


def test_a_difference_shows_steps_parameters_and_code(store, cat):
    @store.calculator
    def evolved(mag, *, q=1.0):
        return mag + q

    old = cat.pull(["evolved"], where="id < 5")

    @store.calculator
    def evolved(mag, *, q=1.0):  # noqa: F811
        return mag - q

    new = cat.edit("mag", 1, where="id = 1", reason="flare").pull(["evolved"], where="id < 6", parameters={"q": 2})
    found = old.diff(new)
    assert {"- filter id < 5", "+ filter id < 6", "+ edit mag = 1 in 1 row where id = 1: flare"} <= set(found.steps)
    assert not [each for each in found.steps if "select" in each or "ingested" in each]
    assert found.parameters == {"q": ("1.0", "2")}
    assert [each for each in found.code if each[0] != " "] == ["-     return mag + q", "+     return mag - q"]
    assert store.diff("evolved@1", "evolved").code == found.code
    assert not old.diff(old) and str(store.diff("survey", cat)) == "no difference"
    assert cat.take([1]).diff(cat.take([2])).steps


@pytest.mark.both_databases
def test_an_invalid_definition_is_avoided_and_its_dependents_are_marked(store, cat):
    store.define("x", "id + 1")
    store.define("twice", "2 * x")
    store["near"] = near = cat.pull(["id", "twice"])
    store["plain"], view = cat.pull(["id"]), near.histogram("id")
    found = store.invalidate("x", "sign error")
    assert found[near.id] == ["near"] and found[view.id] == [] and store["plain"].id not in found
    assert {each.name: each.state for each in store.listing()} == {
        "near": "invalid",
        "plain": "current",
        "survey": "current",
    }
    assert (view.state, view.invalid[0].reason, store.history("x")[0].invalid) == (
        "invalid",
        "sign error",
        "sign error",
    )
    assert not {"x", "twice"} & set(cat.derivable)
    for attempt in (lambda: cat.pull(where="twice > 0"), near.refresh, lambda: store.restore("x", 1)):
        with pytest.raises(TargetsError, match=r"definition x@1 was marked invalid .*sign error"):
            attempt()
    with pytest.warns(StaleWarning, match="this Target is invalid: .*sign error"):
        assert near.count() == 200
    store.define("x", "id - 1")
    assert near.refresh().state == "current" and values(near.refresh(), "twice")[0] == -2
    store.revalidate("x@1")
    assert near.state == "stale"


def test_an_invalid_catalog_is_avoided_until_it_is_corrected(store, cat, rows):
    other = store.ingest(rows(5, 2), name="other")
    store["match"] = other.crossmatch(cat)
    store["aside"] = cat.drop("id = 3", "ghost")
    assert sorted(name for names in store.invalidate("survey", "wrong flux").values() for name in names) == [
        "aside",
        "match",
    ]
    for attempt in (cat.pull, lambda: other.crossmatch(store["survey"]), lambda: cat.skymap(), store["match"].refresh):
        with pytest.raises(TargetsError, match="survey@1 was marked invalid"):
            attempt()
    store["survey"] = cat.edit("mag", "mag + 1", where="TRUE", reason="new flux")
    states = {each.name: each.state for each in store.listing()}
    assert states == {name: store[name].state for name in store}
    assert states == {"aside": "invalid", "match": "invalid", "other": "current", "survey": "current"}
    assert store["match"].refresh().state == store["aside"].refresh().state == "current"


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_append_does_not_mend_an_invalid_catalog(store, cat, rows, is_edited):
    store["survey"] = cat.drop("id = 3", "ghost") if is_edited else cat
    faulty = store["survey"]
    store.ingest(rows(2, 2, 200), name="survey", append=True)
    store.invalidate(faulty, "wrong flux")
    assert store["survey"].state == store.listing()[0].state == "invalid"


def test_a_correction_is_not_applied_twice(store, cat, rows):
    fixed = cat.edit("mag", "mag + 1", where="id = 0", reason="flat").caveat("mag", "id = 1", "doubtful")
    store.ingest(rows(2, 2, 200), name="survey", append=True)
    store["survey"] = fixed.refresh()
    assert fixed.state == "stale" and fixed.refresh() == store["survey"]
    store["survey"] = third = store["survey"].edit("mag", "mag + 1", where="id = 0", reason="flat")
    assert third.state == store["survey"].state == "current" and fixed.refresh() == third
    assert values(third, "mag")[0] == values(cat, "mag")[0] + 1 + 1


def test_a_long_run_of_caveats_and_edits_still_follows_its_name(store, cat, monkeypatch):
    def corrected():
        catalog = store["survey"]
        for turn in range(5):
            catalog = catalog.caveat("mag", f"id = {turn}", "odd").edit("mag", 1, where=f"id = {turn}", reason="flare")
        return catalog

    monkeypatch.setattr("targets.model.basis._MOST_NESTED", 2)
    store["survey"] = cat.caveat("mag", message="old")
    old = corrected()
    store["survey"] = store["survey"].drop("id = 9", "ghost")
    assert [each.name for each in old.moved] == ["survey"] and old.refresh() == corrected()


def test_a_correction_that_no_longer_applies_is_left_out_with_a_note(store, cat, rows):
    fixed = cat.drop("id = 150", "ghost")
    store.ingest(rows(5, 2), name="survey", replace=True)
    with pytest.warns(TargetsWarning, match="left out: drop 1 row where id = 150"):
        assert fixed.refresh() == store["survey"]


def test_naming_writes_only_what_is_new(store, cat, monkeypatch):
    from targets.storage import registry

    written, insert = [], registry._insert
    monkeypatch.setattr(registry, "_insert", lambda link, nodes: (written.extend(nodes), insert(link, nodes)))
    for turn in range(12):
        store["survey"] = store["survey"].edit("mag", float(turn), where=f"id = {turn}", reason="again")
    assert len(written) == 12


@pytest.mark.both_databases
def test_a_colleagues_definition_changes_no_saved_target_and_is_introduced_once(store, cat, monkeypatch):
    store.define("x", "id + 1")
    store["mine"] = cat.pull(["id", "x"])
    with monkeypatch.context() as patch, targets.open(store.folder) as theirs:
        patch.setenv("LOGNAME", "colleague")
        theirs.define("x", "id + 2", reason="better")
        theirs["survey"].pull(["x"])
    assert values(store["mine"], "x")[0] == 1
    with pytest.warns(TargetsWarning, match=r"uses colleague's definition of 'x', x@2 .*: better"):
        assert values(cat, "x")[0] == 2
    monkeypatch.setenv("LOGNAME", "a third")
    with pytest.warns(TargetsWarning, match="uses colleague's definition"):
        store["mine"].refresh()
    with warnings.catch_warnings(), targets.open(store.folder) as again:
        warnings.simplefilter("error")
        again["survey"].pull(where="x > 1").count()


@pytest.mark.both_databases
def test_upkeep_keeps_edited_catalogs_whole(store, cat, rows, counted, tmp_path):
    store["survey"] = cat.edit("mag", 1.0, where="id < 3", reason="flare")
    store.ingest(rows(5, 2, 200), name="survey", append=True)
    expected, stale = values(store["survey"], "doubled"), store["survey"]
    store["pinned"] = store["survey@2"]
    store.invalidate("survey@1", "flares")
    store.gc(), store.backup(tmp_path / "copy")
    with targets.open(tmp_path / "copy", database="") as copy:
        assert values(copy["survey"], "doubled") == expected and expected[:3] == [2, 2, 2] and copy.verify().clean
        assert [(each.reason, each.invalid) for each in copy.history("survey")[:2]] == [
            (None, "flares"),
            ("flare", None),
        ]
        next((tmp_path / "copy" / "blobs").glob("*.patch")).unlink()
        assert ".patch is missing" in copy.verify().damaged[0]
    assert len(store.remove("survey").segments) == 1
    with pytest.raises(TargetsError, match="removed"):
        store["back"] = stale
    assert values(store["pinned"], "doubled") == expected[:200] and store.verify().clean
    assert not store.remove("pinned").segments and len(store.remove(cat.id).segments) == 1
    assert not list(store.folder.glob("segments/*")) and store.verify().clean


def test_removing_a_second_name_leaves_the_history_of_the_first(store, cat, rows):
    store["dr1"] = cat
    store.ingest(rows(5, 2), name="survey", replace=True)
    assert not store.remove("dr1").targets and store["survey@1"].count() == 200


def test_the_commands(store, command, rows, tmp_path):
    rows(5, 1).write(file := tmp_path / "a.ecsv")
    command("ingest", file, "--name", "survey", "--reason", "first night")
    (code := tmp_path / "code.py").write_text("def x(id):\n    return id + 1\n")
    command("define", "--file", code, "--reason", "from a file")
    command("pull", "survey", "-a", "id,x", "--save-as", "near")
    command("name", "dr1", "survey@1", "--reason", "published")
    command("name", "dr1", "near", status=1)
    command("define", "x", "id + 2", "--reason", "=better\x20")
    command("drop", "survey", "--where", "id = 0", "--reason", "ghost")
    assert [each["reason"] for each in json.loads(command("history", "x", "--json").stdout)] == [
        "from a file",
        "=better",
    ]
    assert command("history", "survey").stdout.splitlines()[2].endswith("ghost")
    assert "+ drop 1 row where id = 0: ghost" in command("diff", "survey").stdout
    assert "return id + 1" in command("show", "x@1").stdout
    assert json.loads(command("diff", "x@1", "x", "--json").stdout)["code"]
    listed = {each["name"]: (each["state"], each.get("moved")) for each in json.loads(command("list", "--json").stdout)}
    assert (listed["near"], listed["dr1"]) == (("stale", ["survey", "x"]), ("current", []))
    assert "state: stale" in (shown := command("show", "near").stdout) and "survey@2" in shown
    assert "stale" in command("list").stdout
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        assert command("pull", "near").stderr.count("this Target is stale") == 1
    assert "near is refreshed as" in command("refresh", "--all", "--process").stdout
    assert (
        np.array_equal(values(store["near"], "x"), [3, 4, 5, 6]) and "is current" in command("refresh", "near").stdout
    )
    assert store.history("near")[-1].reason == "refreshed for survey@2, x@2"
    assert "near" in command("invalidate", "x", "--reason", "wrong").stdout
    assert "INVALID" in command("history", "x").stdout and "near" in command("dependents", "x@2").stdout
    assert "marked invalid" in command("refresh", "near", status=1).stderr
    command("invalidate", "x", "--revoke"), command("restore", "near", 1)
    assert values(store["near"], "x") == [1, 2, 3, 4, 5]
    assert "only one version" in command("diff", "dr1", status=1).stderr


def test_versions_keep_their_numbers_when_others_are_removed(store, cat, rows):
    ids = [cat.id, *(store.ingest(rows(9, seed), name="survey", replace=True).id for seed in (2, 3, 4))]
    store.remove(ids[0])
    store.remove(ids[2])
    fifth = store.ingest(rows(9, 5), name="survey", replace=True)
    assert [(each.number, each.target.id) for each in store.history("survey")] == [
        (2, ids[1]),
        (4, ids[3]),
        (5, fifth.id),
    ]
    assert store["survey@4"].id == ids[3]
    with pytest.raises(targets.TargetsError, match="version 3 of 'survey' has been removed"):
        store["survey@3"]
    store.remove("survey")
    store.ingest(rows(9, 6), name="survey")
    assert [each.number for each in store.history("survey")] == [1]


def test_a_correction_of_an_earlier_version_does_not_undo_a_colleagues(store, cat):
    with targets.open(store.folder) as theirs:
        theirs["survey"] = theirs["survey"].edit("mag", 1, where="id = 1", reason="theirs")
    mine = cat.edit("mag", 2, where="id = 2", reason="mine")
    with pytest.raises(targets.TargetsError, match=r"would undo that; name its refresh\(\)"):
        store["survey"] = mine
    store["survey"] = mine.refresh()
    assert sorted(store["survey"].pull(["mag"], where="id IN (1, 2)").to_table()["mag"]) == [1, 2]


def test_one_edit_on_either_side_gives_each_its_own_values(store, cat):
    @store.calculator
    def gain(mag, r_mag):
        return mag - r_mag

    fixed = cat.edit("mag", "mag + 5", where="id < 3", reason="blend")
    for left, right, change in (fixed, cat, 5), (cat, fixed, -5):
        found = left.join(right, "id", prefix="r_").pull(["gain"], where="id < 4", order_by="id").to_table()
        assert list(found["gain"]) == pytest.approx([change] * 3 + [0])


@pytest.mark.both_databases
def test_removing_a_name_leaves_its_dependents_as_stale_as_they_were(store, cat, rows):
    store["old"] = cat.pull(["id"], where="id < 50")
    store["kept"] = newer = store.ingest(rows(9, 2), name="survey", replace=True)
    store["new"] = newer.pull(["id"])
    store.remove("survey")
    with targets.open(store.folder) as later:
        assert {each.name: each.moved for each in later.listing()} == {"kept": [], "new": [], "old": ["survey"]}
        assert (later["old"].state, later["new"].state) == ("stale", "current")
        assert str(*later["old"].moved) == "'survey' has been removed"
        with pytest.raises(targets.TargetsError, match="the name 'survey' has been removed"):
            later["old"].refresh()
    store.ingest(rows(7, 3), name="survey")
    assert (store["old"].state, store["old"].refresh().count()) == ("stale", 7)
    store["survey"] = store["first"] = cat
    assert store["old"].state == "current"
    store.remove("survey")
    assert store["old"].state == "current"


def test_removing_a_version_leaves_what_was_made_from_it_stale(store, cat):
    store["near"] = near = cat.pull(["id", "comoving_distance"])
    store["other"] = store["near"].with_parameters(cosmology="WMAP9")
    store["near"] = cat.pull(["id"])
    assert store["other"].state == "stale"
    store.remove(near.id)
    assert [(each.name, each.was.number) for each in store["other"].moved] == [("near", 1)]
