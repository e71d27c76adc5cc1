"""The reasons of edits and drops are caveats, and an edited value inherits those on what the edit read."""

import numpy as np
import pytest
from astropy.table import Table

from targets.execution.executor import Executor
from targets.tracing import corrections, few_rows

ROWS, LEFT_OUT = "(rows)", "(rows left out)"


def listed(target):
    return {(name, message): rows for name, message, rows in target.caveats()}


@pytest.fixture
def cat(store):
    rows = np.arange(100)
    table = Table({"id": rows, "ra": 200 - rows * 1.0, "dec": rows * 0.5, "Z": rows / 100, "mag": 10 + rows / 10})
    return store.ingest(table, name="small", roles={"redshift": "Z"})


@pytest.fixture(params=[16, 0], ids=["replayed", "judged now"])
def is_replayed(request, monkeypatch):
    monkeypatch.setattr(corrections, "MOST_REPLAYED", request.param)
    return bool(request.param)


def test_a_reason_is_a_caveat_on_the_edited_values(cat):
    fixed = cat.edit("Z", "0.131", where="id = 7", reason="wrong line").edit("mag", 9, where="id < 3", reason="blend")
    fixed = fixed.caveat("Z", where="Z > 0.5", message="far")
    assert listed(fixed.pull(["ra", "abs_mag"])) == {
        ("abs_mag", "far"): 49,
        ("abs_mag", "blend"): 3,
        ("abs_mag", "wrong line"): 1,
    }
    assert listed(fixed.pull(["ra"], where="Z < 0.1 AND id < 50")) == {(LEFT_OUT, "wrong line"): 1}


def test_an_edited_value_inherits_the_caveats_of_what_the_edit_read(cat, is_replayed):
    marked = cat.caveat("Z", "Z > 0.5", "far")
    copied = marked.edit("mag", "20 + Z", where="id BETWEEN 49 AND 53", reason="from Z")
    assert listed(copied.pull(["mag"])) == {("mag", "from Z"): 5, ("mag", "far"): 3}
    shrunk = marked.edit("Z", "Z / 10", where="id IN (10, 60)", reason="scaled")
    assert listed(shrunk.pull(["Z"])) == {("Z", "scaled"): 2, ("Z", "far"): 49 if is_replayed else 50}
    chosen = marked.edit("mag", 0, where="Z > 0.9", reason="chosen").edit("dec", "mag", where="id > 79", reason="next")
    assert listed(chosen.pull(["mag"])) == {("mag", "chosen"): 9, ("mag", "far"): 49}
    assert listed(chosen.pull(["dec"])) == {("dec", "next"): 20, ("dec", "chosen"): 9, ("dec", "far"): 20}


def test_a_drop_is_mentioned_where_its_rows_would_have_been(cat):
    fewer = cat.drop(where="id < 4", reason="ghosts")
    assert listed(fewer) == {(LEFT_OUT, "ghosts"): 4}
    assert listed(fewer.pull(where="mag > 10.25")) == {(LEFT_OUT, "ghosts"): 1}
    assert listed(fewer.pull(where="mag > 15")) == {}
    assert listed(cat.crossmatch(fewer, how="left", prefix="o_").pull(["o_id"])) == {("o_id", "ghosts"): 4}


def test_reasons_outlive_an_append_and_a_later_drop(store, cat):
    store["small"] = cat.edit("mag", 1, where="id < 2", reason="a").edit("mag", 2, where="id = 5", reason="b")
    more = store.ingest(cat.to_table()[:10], name="small", append=True).drop(where="id = 0", reason="c")
    assert listed(more.pull(["mag"])) == {
        ("mag", "a"): 1,
        ("mag", "b"): 1,
        (LEFT_OUT, "c"): 1 + (0 in cat.to_table()["id"][:10]),
    }


def test_many_reasons_take_no_more_requests_than_a_few(cat, monkeypatch):
    cat = cat.caveat("mag", "mag > 19", "faint")
    for row in range(40):
        cat = cat.edit("mag", "mag + 0.01", where=f"id = {row}", reason=f"reason {row}")
    requests, run = [], Executor.run
    monkeypatch.setattr(Executor, "run", lambda *given, **options: requests.append(1) or run(*given, **options))
    found = listed(cat.pull(["abs_mag"]))
    assert [found["abs_mag", f"reason {row}"] for row in range(40)] == [1] * 40
    assert len(requests) <= 2


def test_only_the_first_request_goes_through_the_edits(cat, monkeypatch):
    for row in range(6):
        cat = cat.edit("mag", "mag + 1", where=f"id = {row}", reason=f"check {row}")
    assert len(cat.pull(["mag"], where="id < 50").caveats()) == 6
    runs, run = [], Executor.run
    monkeypatch.setattr(Executor, "run", lambda *given, **options: runs.append(1) or run(*given, **options))
    assert listed(cat.pull(["mag"], where="id = 2")) == {("mag", "check 2"): 1}
    assert not runs


@pytest.mark.parametrize("most", [few_rows.MOST_ROWS, 0], ids=["read directly", "scanned"])
def test_edited_rows_are_counted_with_and_without_a_scan(store, cat, monkeypatch, most):
    monkeypatch.setattr(few_rows, "MOST_ROWS", most)
    more = Table(
        {"id": np.arange(100, 120), "ra": [9.0] * 20, "dec": [0.0] * 20, "Z": [np.nan] * 20, "mag": [12.0] * 20}
    )
    cat = store.ingest(more, name="small", append=True)
    cat = cat.edit("mag", None, where="id IN (1, 50, 101)", reason="lost").edit("mag", 11, "id > 97", reason="new")
    cat = cat.edit("Z", 0.5, where="id IN (2, 110)", reason="line").drop("id IN (50, 119)", reason="ghost")
    assert listed(cat.pull(["mag"]))["mag", "new"] == 21
    runs, run = [], Executor.run
    monkeypatch.setattr(Executor, "run", lambda *given, **options: runs.append(1) or run(*given, **options))
    assert listed(cat.pull(["mag", "Z"], where="mag < 11.5")) == {
        ("mag", "new"): 21,
        ("mag", "lost"): 1,
        (ROWS, "new"): 21,
        (ROWS, "lost"): 1,
        ("Z", "line"): 2,
        (LEFT_OUT, "lost"): 1,
        (LEFT_OUT, "ghost"): 2,
    }
    assert listed(cat.pull(["mag"], where="id < 0")) == {}
    assert bool(runs) == (not most)
