import errno
import shutil

import numpy as np
import pyarrow as pa
import pytest

import targets
from targets import TargetsError
from targets.columns import Column, Rows
from targets.storage.cache import Shelf
from targets.storage.database import Database
from targets.storage.registry import Registry

pytestmark = pytest.mark.both_databases


@pytest.fixture
def add(store, cat):
    def add(key, start, stop, values=None, seconds=1.0):
        columns = {"x": Column.of(np.arange(start, stop)) if values is None else values}
        store._storage.cache.add(
            key, cat.id, Shelf(cat._node.segments[0]), Rows.between(start, stop), columns, seconds, True
        )

    return add


@pytest.fixture
def read(store, cat):
    def read(key, start, stop):
        rows, found = Rows.between(start, stop), {}
        for places, columns in store._storage.cache.read(key, Shelf(cat._node.segments[0]), rows, rows.bitmap())[0]:
            found |= dict(zip((places.positions() + start).tolist(), columns["x"].to_arrow().to_pylist(), strict=True))
        return found

    return read


def test_small_fragments_are_merged(store, doubled, cached):
    for rest in range(5):
        doubled(f"mod(id, 5) = {rest}")
    assert store.gc().merged >= 5
    assert len(cached()) == 1
    assert doubled() == 0
    assert store.gc().merged == 0
    assert store.verify().clean


def test_merged_parts_may_overlap_and_differ_in_type(store, add, read, cached):
    add("numbers", 0, 10, Column.of(np.arange(10, dtype="i2")))
    add("numbers", 5, 20, Column.of(np.arange(5, 20) * 1.0))
    add("numbers", 6, 8)
    add("numbers", 30, 32, Column.nulls(2))
    add("texts", 2, 4, Column.from_arrow(pa.array(["é", None], pa.large_string())))
    add("texts", 0, 1, Column.nulls(1))
    assert store.gc().merged == 6
    assert len(cached()) == 2
    assert read("numbers", 0, 40) == {**{row: row for row in range(20)}, 30: None, 31: None}
    assert read("texts", 0, 40) == {0: None, 2: "é", 3: None}


def test_a_reader_whose_fragments_are_merged_under_it_finds_the_merged_one(store, add, read, monkeypatch):
    add("a", 0, 10)
    add("a", 10, 20)
    cache = store._storage.cache

    def merge_first(fragment):
        monkeypatch.delattr(cache, "_load")
        store.gc()
        return cache._load(fragment)

    monkeypatch.setattr(cache, "_load", merge_first)
    assert len(read("a", 0, 20)) == 20


def test_orphans_go_but_not_a_file_that_is_about_to_be_published(store, doubled, cached):
    doubled()
    store.gc()
    (kept,) = cached()
    shutil.copy(kept, kept.with_stem(kept.stem[:2] + "0" * 30))
    (notes := kept.with_name("notes.txt")).touch()
    files = store._storage.cache.files
    with files.unpublished(pa.py_buffer(b"values")) as name:
        assert store.gc().orphans == 1
        assert set(cached()) == {kept, notes, files.path(name)}


def test_an_id_in_the_database_names_no_path_outside_the_folder(store, doubled, sql, tmp_path):
    doubled("dec > 80")
    store.gc()
    (outside := tmp_path / "mine.arrows").write_text("mine")
    sql("UPDATE fragments SET id = '../mine'")
    (store.folder / "staging" / "old.lease").write_text("../..\n..\n")
    assert store.verify().dropped == 1
    assert store.gc().leases == 1
    assert outside.read_text() == "mine"
    assert doubled("dec > 80") > 0


def test_eviction_takes_the_cheap_and_long_unused_first_and_the_fresh_last(store, add, read, sql):
    for key, seconds in {"costly": 50, "cheap": 1, "used": 1, "unused": 5, "fresh": 0}.items():
        add(key, 0, 10_000, seconds=seconds)
    sql("UPDATE fragments SET used_at = used_at - 7200 WHERE key != 'fresh'")
    sql("UPDATE fragments SET used_at = used_at - 9000000 WHERE key = 'unused'")
    read("used", 0, 10)
    segment = store["survey"]._node.segments[0]
    left = ["unused", "cheap", "costly", "fresh", "used"]
    while len(left) > 1:
        assert store.gc(budget=store.status()["disk"]["cache"] - 1).evicted == 1
        assert not store._storage.cache.covered(left.pop(0), Shelf(segment), (0, 10))
    assert store.verify().clean


def test_the_budget_holds_as_values_are_added_with_few_queries(store, add, cached, monkeypatch):
    store.gc(budget="2MB")
    budget, asked = store._storage.cache.budget, []
    usage = budget.usage
    monkeypatch.setattr(budget, "usage", lambda: asked.append(1) or usage())
    for number in range(300):
        add(f"key {number % 3}", 0, 1000)
    assert len(asked) < 100
    assert 1_500_000 < sum(path.stat().st_size for path in cached()) <= 2_000_000
    assert store.verify().clean


def test_answers_are_right_without_any_room_in_the_cache(store, doubled, cached):
    store.gc(budget=0)
    doubled("dec > 0")
    doubled()
    assert len(cached()) <= 2


def test_a_write_that_meets_a_full_disk_evicts_and_tries_again(store, add, read, monkeypatch):
    add("old", 0, 10)
    files = store._storage.cache.files

    def full(_):
        monkeypatch.delattr(files, "unpublished")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "unpublished", full)
    add("new", 0, 10)
    assert (len(read("old", 0, 10)), len(read("new", 0, 10))) == (0, 10)


def test_a_cached_read_writes_nothing(add, read, monkeypatch):
    add("a", 0, 10)
    monkeypatch.delattr(Database, "write")
    assert len(read("a", 0, 10)) == 10


def test_the_budget_is_saved_for_everyone(store):
    default = store.gc().budget_bytes
    assert 0 < default < shutil.disk_usage(store.folder).total
    store.gc(budget="1.5 GiB")
    with targets.open(store.folder) as other:
        assert other.status()["disk"]["budget"] == 3 << 29
    for wrong in ("lots", "-5GB", -1, True, float("nan")):
        with pytest.raises(TargetsError, match="such as 50GB"):
            store.gc(budget=wrong)
    assert store.gc(budget="default").budget_bytes == default


def test_a_segment_that_the_database_lacks_is_kept_unless_an_expired_lease_covers_it(store, cat):
    (home,) = (store.folder / "segments").iterdir()
    unknown, abandoned = (shutil.copytree(home, home.with_name(digit * 64)) for digit in "12")
    (store.folder / "staging" / "old.lease").write_text(f"{abandoned.name}\n{home.name}\n")
    assert store.gc().leases == 1
    assert set(home.parent.iterdir()) == {home, unknown}


def test_an_ingest_that_is_refused_at_its_commit_leaves_no_segment(store, survey, monkeypatch):
    def refuse(*_):
        raise TargetsError("refused")

    monkeypatch.setattr(Registry, "add_catalog", refuse)
    with pytest.raises(TargetsError, match="refused"):
        store.ingest(survey)
    assert not list(store.folder.glob("segments/*"))


def test_verify_repairs_the_cache_even_where_this_process_has_read_it(store, doubled, cached):
    doubled("dec > 0")
    doubled()
    flipped, deleted = cached()[:2]
    with flipped.open("r+b") as file:
        byte = file.read(500)[-1]
        file.seek(499)
        file.write(bytes([byte ^ 1]))
    deleted.unlink()
    found = store.verify()
    assert (found.dropped, found.damaged) == (2, [])
    assert doubled() > 0
    assert store.verify().clean


@pytest.mark.parametrize("file", ["0_id/c.0", "*_input_row/zones", "1_ra/zarr.json", "zarr.json"])
def test_verify_finds_damage_that_no_request_has_met(store, cat, file):
    cat.to_arrow()
    (path,) = store.folder.glob(f"segments/*/{file}")
    with path.open("r+b") as opened:
        opened.seek(-1, 2)
        last = opened.read(1)[0]
        opened.seek(-1, 2)
        opened.write(bytes([last ^ 1]))
    (found,) = store.verify().damaged
    assert str(path) in found
