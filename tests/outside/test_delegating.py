"""Views that the source groups, against the same views of an ingested copy, and against NumPy."""

import shutil
import threading
import warnings
from concurrent.futures import CancelledError, Future

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_server import FileServer
from sql_tables import put

import targets
from targets import TargetsError
from targets.columns import Column, Rows
from targets.expressions.evaluation import Evaluator
from targets.outside.protocol import Outline
from targets.views import delegating
from targets.views.pixel_keys import pixel_keys

ROWS, MOST = 4000, 1000  # so the table may not be fetched


def galaxies():
    """Many values lie on edges, or just beside them."""
    rng = np.random.default_rng(5)

    def holes(values):
        return pa.array(values, mask=rng.random(ROWS) < 0.05)

    x = rng.choice(np.linspace(0.1, 0.9, 41), ROWS)
    x = np.where(rng.random(ROWS) < 0.5, x, np.nextafter(x, rng.choice([-1, 1], ROWS)))
    x[:3] = np.inf, -np.inf, 1e300
    ra = rng.uniform(0, 360, ROWS)
    ra[:72] = np.nextafter(np.arange(72) * 5.0, np.arange(72) * 5.0 + rng.choice([-1, 0, 1], 72)).clip(0)
    return pa.table(
        {
            "id": np.arange(ROWS) * 1024 + 2**60,
            "ra": ra,
            "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, ROWS))),
            "x": holes(x),
            "mag": holes(rng.normal(18, 1, ROWS).round(1).astype("f4")),
            "flux": rng.choice(np.geomspace(0.01, 100, 25), ROWS),
            "visits": holes(rng.integers(0, 12, ROWS, "i4")),
            "kind": holes(rng.choice(["star", "Star", "galaxy", "it's"], ROWS)),
            "good": holes(rng.random(ROWS) < 0.3),
        }
    )


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with targets.open(tmp_path_factory.mktemp("delegating") / "store") as store:
        yield store, store.ingest(galaxies())


@pytest.fixture(scope="module", params=["folder", "sqlite", "postgresql"])
def both(request, shared, tmp_path_factory):
    """The attached table, and the ingested one."""
    store, local = shared
    place = tmp_path_factory.mktemp("source")
    if request.param == "folder":
        pq.write_table(galaxies(), place / "a.parquet", row_group_size=1500)
        return store.attach(place, max_rows=MOST), local
    url = (
        f"sqlite:///{place}/a.db" if request.param == "sqlite" else request.getfixturevalue("postgresql").new_database()
    )
    put(url, "galaxies", galaxies())
    with warnings.catch_warnings(action="ignore", category=targets.TargetsWarning):  # on its password
        attached = store.attach(url, table="galaxies", max_rows=MOST)
    if request.param == "sqlite":  # It has no narrow types.
        local = store.ingest(galaxies().cast(attached.pull(limit=0).to_arrow().schema))
    return attached, local


def assert_same(ours, theirs):
    ours, theirs = ours.to_arrow(), theirs.to_arrow()
    assert ours.schema.equals(theirs.schema)
    for name, column in zip(ours.column_names, ours.columns, strict=True):
        if name.startswith(("sum", "mean")) and pa.types.is_floating(column.type):
            np.testing.assert_allclose(column.to_numpy(), theirs[name].to_numpy(), rtol=1e-13, err_msg=name)
        else:
            assert column.to_pylist() == theirs[name].to_pylist(), name


EVERYTHING = ["count", "any", "count(x)", "any(good)", "any(kind)", "sum(mag)", "sum(visits)", "sum(good)", "mean(mag)"]
EVERYTHING += ["mean(id)", "min(mag)", "max(id)", "min(x)", "max(good)", "count(kind)"]
VIEWS = {
    "edges": lambda t: t.histogram("x", 40, (0.1, 0.9)),
    "float32": lambda t: t.histogram("mag", 30, (16.1, 19.1), EVERYTHING),
    "log": lambda t: t.histogram("flux", 24, (0.01, 100), log=True),
    "integers": lambda t: t.histogram("visits", 3, (1, 10), "sum(x)", where="kind = 'star' OR good"),
    "identifiers": lambda t: t.histogram("id", 7, (2**60, 2**60 + 3_000_000)),
    "formula": lambda t: t.density("mag - x", "dec", 20, 9, (17, 18), (-30, 60), ["count", "mean(flux)"]),
    "across RA 0": lambda t: t.density("ra", "x", 8, 8, (-40, 40), (0.1, 0.9)),
    "past RA 360": lambda t: t.histogram("ra", 24, (180, 540)),
    "categories": lambda t: t.histogram("mag", 5, (17, 19), ["count_by(kind)", "count_by(good)", "mean(flux)"]),
    "nothing": lambda t: t.histogram("mag", 5, (17, 19), [*EVERYTHING, "count_by(kind)"], where="visits > 99"),
    "totals": lambda t: t.aggregate(EVERYTHING),
    "groups": lambda t: t.aggregate(EVERYTHING, by=["kind", "floor(mag) AS whole", "good"]),
    "infinities": lambda t: t.aggregate(["sum(x)", "mean(x)", "count"], by="x > 0.95 OR x < 0 AS far"),
    "no rows": lambda t: t.aggregate(EVERYTHING, where="visits > 99"),
    "no groups": lambda t: t.aggregate(EVERYTHING, by="kind", where="visits > 99"),
}


@pytest.mark.parametrize("name", VIEWS)
def test_the_source_gives_what_the_store_gives(both, name):
    attached, local = both
    assert "group at the source" in VIEWS[name](attached).explain()
    assert_same(VIEWS[name](attached), VIEWS[name](local))


def test_counts_are_numpys_and_come_as_one_exact_frame(both):
    rows, view = galaxies().to_pandas(), both[0].density("x", "mag", 40, 10, (0.1, 0.9), (17, 19))
    expected = np.histogram2d(rows.mag.astype(float), rows.x, (10, 40), ((17, 19), (0.1, 0.9)))[0]
    (frame,) = view.frames()
    assert frame.exact
    np.testing.assert_array_equal(view.grid(), expected)


def test_what_the_source_cannot_do_is_fetched(both):
    attached, local = both
    for reduce in ("median(mag)", "std(mag)", "mean(gal_b)"):
        few = [each.histogram("x", 4, (0, 1), reduce, where="visits = 3") for each in both]
        assert "fetch from" in few[0].explain()
        np.testing.assert_allclose(few[0].grid(), few[1].grid(), rtol=1e-12)
        with pytest.raises(TargetsError, match="would fetch"):
            attached.histogram("x", 4, (0, 1), reduce).grid()
    assert_same(*(each.pull(order_by="id", limit=50).histogram("mag", 4, (17, 19)) for each in (attached, local)))


def test_ranges_come_from_all_of_few_rows_and_from_a_sample_of_many(both):
    few = [each.density("mag", "dec", 9, 7, where="visits = 3") for each in both]
    assert "count at the source" in few[0].explain()
    assert_same(*few)
    view, rows = both[0].density("mag", "x", 9, 7), galaxies().to_pandas().dropna(subset=["mag", "x"])
    expected = np.histogram2d(rows.x, rows.mag.astype(float), view.edges[::-1])[0]
    np.testing.assert_array_equal(view.grid(), expected)
    assert 2 <= view.outside == len(rows) - expected.sum() < len(rows) / 20


@pytest.mark.parametrize("frame", [{}, {"center": (0, 10), "radius_deg": 50}])
def test_a_folder_makes_sky_maps(shared, tmp_path, frame):
    store, local = shared
    local.write(tmp_path / "a.hats")
    attached = store.attach(tmp_path / "a.hats", max_rows=MOST)
    assert_same(*(each.skymap(3, ["count", "mean(mag)"], **frame) for each in (attached, local)))


def test_a_change_shows_unless_the_table_is_frozen_which_works_offline(store, tmp_path, monkeypatch):
    monkeypatch.setattr(delegating, "SAMPLED_ROWS", 300)
    (folder := tmp_path / "source").mkdir()
    pq.write_table(galaxies(), folder / "a.parquet")
    live, frozen = (store.attach(folder, max_rows=MOST, frozen=each) for each in (False, True))
    asks = [VIEWS["edges"], VIEWS["groups"], lambda t: t.histogram("mag")]
    before, view = [ask(frozen).to_arrow() for ask in asks], VIEWS["edges"](live)
    counts = view.grid()
    shutil.copy(folder / "a.parquet", folder / "b.parquet")
    np.testing.assert_array_equal(view.grid(), 2 * counts)
    shutil.rmtree(folder)
    with targets.open(store.folder) as again:
        assert [repr(ask(again[frozen.id]).to_arrow().to_pydict()) for ask in asks] == [
            repr(each.to_pydict()) for each in before
        ]


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
def test_every_way_to_number_pixels_follows_numpys_rule(dtype):
    rng, value, tried = np.random.default_rng(1), Outline(pa.schema([("x", dtype)])).column("x"), 0
    for turn in range(30):
        low, span, log = rng.choice([0.1, 1, 17.3, 1e6]), rng.choice([1e-9, 0.3, 7, 900]), turn % 3 == 0
        edges = (np.geomspace if log else np.linspace)(low, low + span, rng.integers(2, 30))
        near = np.concatenate([edges, rng.uniform(low, low + span, 50)]).astype(dtype)
        if dtype != "int32":
            near = np.concatenate([near, *(np.nextafter(near, near.dtype.type(way)) for way in (0, np.inf))])
        near = near[(near.astype(float) >= edges[0]) & (near.astype(float) <= edges[-1])]
        evaluator = Evaluator(lambda _, rows, near=near: Column.of(near[rows.index]))
        for key in pixel_keys(value, edges, log):
            found = key.pixels(evaluator.values(key.expression(), Rows.between(0, len(near))))
            assert np.bincount(found, minlength=len(edges) - 1).tolist() == np.histogram(near, edges)[0].tolist()
            tried += 1
    assert tried > 50


def test_closing_the_frames_ends_the_wait_for_the_source(store, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    pq.write_table(galaxies(), tmp_path / "a.parquet")
    stop, released = Future(), threading.Event()
    with FileServer(tmp_path) as server:
        view = VIEWS["edges"](store.attach(f"{server.url}/a.parquet"))
        server.fault = lambda handler: stop.set_result(None) or released.wait()
        try:
            with pytest.raises(CancelledError):
                next(view._frames(stop, 0.1))
        finally:
            released.set()


def test_too_many_groups_are_refused(both, monkeypatch):
    monkeypatch.setattr(delegating, "MOST_GROUPS", 100)
    with pytest.raises(TargetsError, match="over 100 groups"):
        both[0].aggregate("count", by="id").to_arrow()
