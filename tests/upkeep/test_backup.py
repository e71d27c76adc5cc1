import pytest
from servers import PASSWORD

import targets
from targets import DamagedStoreError, TargetsError
from targets.upkeep import backup

pytestmark = pytest.mark.both_databases


@pytest.mark.parametrize("to", ["sqlite", "postgresql"])
def test_the_copy_opens_as_a_store_of_its_own(store, cat, survey, doubled, to, request, tmp_path):
    (tmp_path / "gain.txt").write_text("3")
    store.calculator(lambda mag, *, gain: mag * float(gain.read_text()), provides="scaled")
    store["scaled"] = cat.pull(["scaled"], parameters={"gain": store.file(tmp_path / "gain.txt")}, limit=4)
    doubled()
    store.gc(budget="1GB")
    store._storage.jobs.start("not copied")
    url = request.getfixturevalue("postgresql").new_database() if to == "postgresql" else ""
    store.backup(tmp_path / "copy", database=url)
    with targets.open(tmp_path / "copy", database=url) as copy:
        assert copy._storage.id != store._storage.id
        assert copy.trusted
        assert not copy.jobs(ended=True)
        assert (copy["survey"].author, copy["survey"].created) == (cat.author, cat.created)
        assert copy.status()["disk"]["budget"] == 10**9
        assert doubled(of=copy) == 0
        assert copy["scaled"].to_arrow() == store["scaled"].to_arrow()
        copy.ingest(survey[:5], name="survey", replace=True)
        copy.define("doubled", "mag * 2")
        assert copy["survey"].count() == 5
        assert str(copy.definitions["doubled"]) == "mag * 2"
        assert copy.verify().clean


def test_a_copy_is_no_more_trusted_than_its_original(store, cat, tmp_path):
    store.trust(False)
    store.backup(tmp_path / "copy")
    with targets.open(tmp_path / "copy", database="") as copy:
        assert not copy.trusted


def test_a_destination_that_is_not_empty_is_refused(store, cat, database, tmp_path):
    (tmp_path / "full").mkdir()
    (mine := tmp_path / "full" / "mine").touch()
    for folder, message in ((mine.parent, "not empty"), (mine, "not empty"), (store.folder / "in", "inside the store")):
        with pytest.raises(TargetsError, match=message):
            store.backup(folder)
    assert list(mine.parent.iterdir()) == [mine]
    if database:
        with pytest.raises(TargetsError, match="not empty") as refusal:
            store.backup(tmp_path / "copy", database=database)
        assert PASSWORD not in str(refusal.value)
        assert not (tmp_path / "copy").exists()


def test_a_damaged_catalog_is_not_copied(store, cat, tmp_path):
    (path,) = store.folder.glob("segments/*/1_ra/c.0")
    path.unlink()
    with pytest.raises(DamagedStoreError, match=str(path)):
        store.backup(tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_the_copy_is_of_one_moment_and_does_not_open_until_it_is_whole(store, survey, doubled, tmp_path, monkeypatch):
    doubled()
    snapshot = backup._snapshot

    def then_change_everything(storage):
        rows = snapshot(storage)
        with pytest.raises(TargetsError, match="is not a store's"):
            targets.open(tmp_path / "copy", database="")
        store.remove("survey")
        store.ingest(survey[:5], name="later")
        store.gc()
        return rows

    monkeypatch.setattr(backup, "_snapshot", then_change_everything)
    store.backup(tmp_path / "copy")
    with targets.open(tmp_path / "copy", database="") as copy:
        assert list(copy) == ["survey"]
        assert copy.verify().clean
        assert doubled(of=copy) == len(survey)
    assert store.gc().leases == 1
    assert len(list(store.folder.glob("segments/*"))) == 1
