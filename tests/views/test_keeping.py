import numpy as np
import pytest
from plain_views import mixed

import targets
from targets.views import keeping, making

ROWS = mixed(2000)
EVERY = ["count", "any(flag)", "sum(small)", "mean(single)", "min(rare)", "max(flag)", "median(double)", "min(NULL)"]
VIEWS = {
    "density": lambda cat: cat.density("x", "y", 7, 5, None, (9, 0.1), [*EVERY, "count_by(kind)"], y_log=True),
    "categories": lambda cat: cat.histogram("y", 3, reduce=["count_by(floor(x))", "count_by(flag)"]),
    "no categories": lambda cat: cat.histogram("y", 3, reduce="count_by(kind)", where="y - y > 1"),
    "sky": lambda cat: cat.skymap(3, EVERY, frame="galactic", center=(0, 0), radius_deg=50),
    "groups": lambda cat: cat.aggregate(EVERY, by=["kind", "rare", "floor(x)"]),
    "no groups": lambda cat: cat.aggregate(EVERY, by="kind", where="y - y > 1"),
    "on groups": lambda cat: cat.aggregate("count", by="small").histogram("count", 4),
}


@pytest.fixture
def rows(store):
    return store.ingest(ROWS, name="rows")


@pytest.fixture
def slow(monkeypatch):
    """Every view counts as slow."""
    monkeypatch.setattr(making.Refinement, "worth", lambda *_: 2 * keeping.SLOW_SECONDS)


@pytest.fixture
def made(monkeypatch):
    """The ids of the views that were made from rows."""
    found, exact = [], making.Refinement.exact
    monkeypatch.setattr(making.Refinement, "exact", lambda self: found.append(self._view.id) or exact(self))
    return found


def files(store):
    return list((store.folder / "fragments").rglob("*.arrows"))


def is_stored(view):
    return view.explain().graphs[0].steps[-1].note.endswith(", stored")


@pytest.mark.parametrize("kind", VIEWS)
def test_a_slow_view_is_read_back_the_same_by_another_program(store, rows, slow, made, kind):
    view = VIEWS[kind](rows)
    assert not is_stored(view)
    table = view.to_arrow()
    with targets.open(store.folder) as other:
        again = other[view.id]
        assert is_stored(again)
        assert again.to_arrow().equals(table, check_metadata=True)
        assert again.process().rows == view.process().rows
        if hasattr(view, "grid"):
            np.testing.assert_equal(again.grid(), view.grid())
            assert again.outside == view.outside
    assert made.count(view.id) == 1


def test_the_last_frame_is_kept_and_is_then_the_only_one(store, rows, slow, made):
    view = rows.histogram("x", 5)
    *_, last = view.frames()
    (only,) = store[view.id].frames()
    assert (only.exact, only.grid.tolist(), only.outside) == (True, last.grid.tolist(), last.outside)
    assert (store[view.id].grid().tolist(), made) == (last.grid.tolist(), [])


def test_a_quick_view_is_not_kept(store, rows):
    rows.histogram("x").grid()
    assert not files(store)


def test_a_view_too_large_for_the_time_that_it_saves_is_not_kept(store, rows, slow):
    rows.density("x", "y", 2000, 2000).process()
    assert not files(store)


def test_other_parameters_rows_or_ranges_never_get_a_kept_view(store, rows, slow):
    store.define("shifted", "id + offset", parameters={"offset": 0})
    view = rows.histogram("shifted", 1, (0, 2999))
    longer = store.ingest(ROWS.slice(0, 5), name="rows", append=True).histogram("shifted", 1, (0, 2999))
    views = view, view.with_parameters(offset=2000), view.zoom((0, 9)), longer
    assert [each.grid().item() for each in views] == [2000, 1000, 10, 2005]
    assert all(map(is_stored, views))


@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
def test_a_damaged_view_is_made_and_kept_again(store, rows, slow, made, harm):
    view = rows.histogram("x", 50, reduce="mean(y)")
    expected, (path,) = view.grid(), files(store)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x40
    path.unlink()
    if harm != "delete":
        path.write_bytes(data if harm == "flip" else data[:100])
    for _ in range(2):
        with targets.open(store.folder) as other:
            np.testing.assert_array_equal(other[view.id].grid(), expected)
    assert made == [view.id] * 2


@pytest.mark.both_databases
@pytest.mark.parametrize("removed", ["view", "catalog"])
def test_a_kept_view_survives_upkeep_and_goes_when_removed(store, rows, slow, removed):
    view = rows.histogram("x")
    view.process()
    store.gc()
    assert not store.verify().damaged
    assert is_stored(view) and len(files(store)) == 1
    store.remove(view.id if removed == "view" else "rows")
    assert view.id not in store and not files(store)


def test_an_unsaved_view_is_kept_without_being_saved(store, rows, slow, made):
    for _ in range(2):
        (view := rows.histogram("x", save=False)).process()
    assert (made, view.id in store) == ([view.id], False)
    store.remove("rows")
    assert not files(store)


def test_a_view_is_given_though_it_cannot_be_kept(store, rows, slow):
    store.gc(budget=1)
    assert rows.histogram("id", 2, (0, 2000)).grid().tolist() == [1000, 1000]
