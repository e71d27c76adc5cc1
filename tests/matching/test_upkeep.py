"""Stored partners, through appends, merging, eviction, removal and backups."""

import pyarrow as pa
import pytest
from plain_matching import FINDS, assert_matches, field, rows

import targets
from targets import TargetsError


@pytest.fixture
def match(store):
    store.calculator(lambda id, r_id: id * 10**6 + r_id, provides="pair")
    left = store.ingest(field(200), name="left")
    store.ingest(field(150, first=1000), name="r")
    right = store.ingest(field(20, first=2000), name="r", append=True)
    return left.crossmatch(right, 12, find="all").pull(["id", "r_id", "pair"])


def cached(store):
    return list(store.folder.glob("fragments/*/*"))


def assert_whole(store, match):
    assert assert_matches(store["left"], store["r"], 12, find="all") == len(found := rows(match))
    assert all(pair == id * 10**6 + other for id, other, pair in found)
    assert store.verify().clean


@pytest.mark.both_databases
def test_merged_partners_are_reused_and_evicted_ones_found_again(store, match):
    for rest in range(4):
        match.pull(where=f"mod(id, 4) = {rest}").process()
    before = len(cached(store))
    store.gc()
    assert len(cached(store)) == before / 4
    assert not match.process().computed
    assert_whole(store, match)
    store.gc(budget=0)
    assert match.process().computed["separation"] == 200
    assert_whole(store, match)


def test_a_backup_holds_a_match(store, match, tmp_path):
    match.process()
    store.backup(tmp_path / "copy")
    with targets.open(tmp_path / "copy") as copy:
        copy.trust()
        assert_whole(copy, copy[match.id])


@pytest.mark.both_databases
@pytest.mark.parametrize("side", ["left", "r"])
def test_removing_a_side_removes_the_match_and_its_values(store, match, side):
    store["both"] = match
    match.process()
    with pytest.raises(TargetsError, match="'both' depends on it"):
        store.remove(side)
    store.remove("both")
    store.remove(side)
    assert match.dependencies[0].id not in store
    assert not cached(store)
    assert store.verify().clean


def test_removing_one_match_leaves_another_right(store, match):
    other = store["left"].crossmatch(store["r"], 12, "left", "all").pull(["id", "r_id", "pair"], where="r_id > 0")
    match.process()
    store.remove(match.dependencies[0].id)
    assert_whole(store, other)


def test_many_small_appends_to_both_sides(store):
    left, right = store.ingest(field(60), name="left"), store.ingest(field(60, first=1000), name="r")
    for number in range(12):
        left = store.ingest(field(2, first=100 + 2 * number), name="left", append=True)
        right = store.ingest(field(2, first=2000 + 2 * number), name="r", append=True)
        if number % 4 == 0:
            left.crossmatch(right, 15, "outer").process()
    for find in FINDS:
        assert assert_matches(left, right, 15, "outer", find) > 20


def test_an_append_that_widens_a_type_changes_what_a_criterion_on_the_right_selects(store):
    star = store.ingest(field(1, first=9))
    store.ingest(field(1, mag=pa.array([17.3], "float32")), name="r")
    assert star.crossmatch(store["r"].pull(where="mag = 17.3"), 999).count() == 1
    store.ingest(field(1, 180, first=1, mag=[17.3]), name="r", append=True)
    assert star.crossmatch(store["r"].pull(where="mag = 17.3"), 999).count() == 0
