import numpy as np
import pytest

import targets
from targets import TargetsError

pytestmark = pytest.mark.both_databases


def segments(store):
    return list(store.folder.glob("segments/*"))


def test_what_a_named_target_depends_on_is_refused(store, cat):
    store["north"] = cat.pull(where="dec > 0")
    store["bright"] = store["north"].pull(where="mag < 17")
    with pytest.raises(TargetsError, match="'bright', 'north' depend on it"):
        store.remove("survey")
    with pytest.raises(TargetsError, match="'bright' depends on it"):
        store.remove(store["north"].id[:10])
    with pytest.raises(TargetsError, match="did you mean 'north'"):
        store.remove("nort")
    for name in ("bright", "north", "survey"):
        assert store.remove(name).name == name
    assert list(store) == segments(store) == []


def test_a_catalog_goes_with_its_dependents_and_values_and_can_be_ingested_again(store, cat, survey, doubled, cached):
    doubled()
    pulled = cat.pull(["doubled"], where="dec > 0")
    with targets.open(store.folder) as other:
        elsewhere = other["survey"]
        store.remove("survey")
        assert cat.id not in store
        assert pulled.id not in store
        assert cached() == segments(store) == []
        for stale in (cat.to_arrow, pulled.to_arrow, lambda: cat.pull(["mag"]), lambda: elsewhere.pull(["doubled"])):
            with pytest.raises(TargetsError, match="removed"):
                stale()
        with pytest.raises(TargetsError, match="removed"):
            store["back"] = cat
        assert store.verify().clean
        store.ingest(survey, name="survey")
        assert doubled() == len(survey)
        assert doubled(of=other) == 0
    assert store.verify().clean


def test_a_second_name_only_loses_the_name(store, cat):
    store["alias"] = cat
    with pytest.raises(TargetsError, match="has the names 'alias', 'survey'"):
        store.remove(cat.id)
    assert not store.remove("survey").targets
    assert list(store) == ["alias"]
    assert len(store["alias"].to_arrow()) == 20_000


def test_earlier_versions_go_unless_another_name_needs_them(store, cat, survey, doubled):
    store["first"] = cat.pull(where="dec > 0")
    store.ingest(survey[:10], name="survey", append=True)
    store.ingest(survey[:20], name="survey", replace=True)
    assert len(store.remove("survey").segments) == 2
    assert len(store["first"].to_arrow()) == (survey["dec"] > 0).sum()
    assert store.verify().clean


def test_values_stay_while_another_catalog_can_use_them(store, cat, survey, doubled):
    store.calculator(lambda mag: mag - mag.mean(), provides="centred", scope="catalog")
    cat.pull(["centred"]).process()
    doubled()
    store.ingest(survey[:10], name="survey", append=True)
    removed = store.remove(cat.id)
    assert (removed.name, removed.segments, len(removed.fragments)) == (None, [], 1)
    assert doubled() == 10
    assert store.verify().clean


def test_a_removed_selection_keeps_its_values_and_can_be_pulled_again(store, cat, doubled):
    doubled("dec > 0")
    store["north"] = cat.pull(["mag", "doubled"], where="dec > 0")
    (target_id,) = store.remove("north").targets
    assert doubled("dec > 0") == 0
    assert cat.pull(["mag", "doubled"], where="dec > 0").id == target_id
    assert target_id in store


def test_a_definition_is_retired_and_saved_targets_keep_it(store, cat):
    store.define("twice", "2 * mag")
    store["saved"] = cat.pull(["twice"], limit=3)
    store.remove("twice")
    assert not store.definitions
    assert len(store["saved"].to_arrow()) == 3


def test_a_refusal_leaves_the_database_unlocked(store, cat):
    store["north"] = cat.pull(where="dec > 0")
    with pytest.raises(TargetsError) as refusal:  # held, as a notebook holds its last error
        store.remove("survey")
    assert store.remove("north").name == "north"
    assert "north" in str(refusal.value)


def blobs(store):
    return sorted(each.suffix for each in store.folder.glob("blobs/*"))


def test_patches_and_data_files_go_with_the_last_target_that_has_them(store, cat, survey, tmp_path):
    store.calculator(lambda mag, *, offsets: mag + len(open(offsets).read(1)), provides="moved")  # noqa: SIM115
    (offsets := tmp_path / "offsets.txt").write_text("1")
    store["survey"] = cat.drop("input_row < 5", reason="ghosts").edit("mag", 1, where="id = 9", reason="blend")
    store["survey"].pull(["moved"], parameters={"offsets": offsets})
    store["other"] = store.ingest(survey[:10]).drop("TRUE", reason="all").pull()
    store["same"] = store.ingest(survey[:11]).drop("TRUE", reason="all").pull()
    store["twin"] = store.ingest(survey[1:11]).drop("TRUE", reason="the patch of other")
    assert blobs(store) == [".patch"] * 4 + [".txt"]
    store.remove("survey")
    assert blobs(store) == [".patch"] * 2
    store.remove("twin")
    assert blobs(store) == [".patch"] * 2 and store["other"].count() == 0 and store.verify().clean


@pytest.mark.parametrize("kind", ["file", "object"])
def test_a_stored_parameter_outlives_its_targets_while_a_program_holds_it(store, survey, tmp_path, kind):
    store.calculator(lambda id, *, offsets: id + int(offsets.read_text()), provides="by_file")
    store.calculator(lambda id, *, offsets: id + offsets[7], provides="by_object")
    (path := tmp_path / "offsets.txt").write_text("7")
    offsets = store.file(path) if kind == "file" else store.object(np.arange(100_000))
    path.unlink()
    with targets.open(store.folder) as other:
        for rows in (5, 6):
            found = store.ingest(survey[:rows], "night").pull(["id", f"by_{kind}"], parameters={"offsets": offsets})
            assert list(found[f"by_{kind}"] - found["id"]) == [7] * rows
            other.remove("night")
            other.gc()
        assert len(blobs(store)) == 1
        del offsets
        other.gc()
    assert blobs(store) == []


def test_an_unsaved_pull_keeps_its_data_file(store, cat, survey, tmp_path):
    store.calculator(lambda id, *, offsets: id + int(offsets.read_text()), provides="moved")
    (path := tmp_path / "offsets.txt").write_text("7")
    store.ingest(survey[:5], "night").pull(["moved"], parameters={"offsets": path})
    unsaved = cat.pull(["id", "moved"], parameters={"offsets": path}, save=False)
    store.remove("night")
    rows = unsaved.to_table()
    assert set(rows["moved"] - rows["id"]) == {7}


def test_a_handle_cannot_save_an_edit_again_whose_patch_has_gone(store, cat):
    edited = cat.edit("mag", 1, where="id = 9", reason="blend")
    with targets.open(store.folder) as other:
        elsewhere = other[edited.id]
        with store._storage.segments.leases.keeping_segments():  # as a backup does
            store.remove(edited.id)
        assert blobs(store) == [".patch"]
        store.gc()
        assert blobs(store) == []
        for late in (lambda: edited.pull(["id"]), lambda: elsewhere.pull(["id"]), lambda: store.name("back", edited)):
            with pytest.raises(TargetsError, match="removed"):
                late()
    assert store.verify().clean
    assert cat.edit("mag", 1, where="id = 9", reason="blend").pull(where="mag = 1").count() == 1
