import numpy as np
import pyarrow as pa
import pytest
import zarr

from targets.expressions import kernels, selection
from targets.storage import layout


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint64"])
def test_cuts_on_a_tail_go_by_the_groups_extremes_and_equal_numpy(store, monkeypatch, dtype):
    monkeypatch.setattr(layout, "GROUPED_FROM_ROWS", 0)
    monkeypatch.setattr("targets.columns.loading.ROWS_BEFORE_KERNELS", 0)
    searches, search = [], kernels.search_groups
    monkeypatch.setattr(kernels, "search_groups", lambda *arguments: searches.append(1) or search(*arguments))
    rng = np.random.default_rng(8)
    x, y = rng.integers(0, 1000, 20_011).astype(dtype), rng.random(20_011)
    x[-1] = 0
    if "float" in dtype:
        x[rng.random(len(x)) < 0.3], x[160:200], x[7] = np.nan, np.nan, np.inf
    cat = store.ingest(pa.table({"x": x, "y": y}))
    tails = {"x < 5": x < 5, "x >= 996": x >= 996, "x = 0": x == 0, "x BETWEEN 2 AND 4": (x >= 2) & (x <= 4)}
    others = {
        "x < 500": x < 500,
        "x < 9 AND y * 2 > 1": (x < 9) & (y > 0.5),
        "y > 0.3 AND x > 992": (y > 0.3) & (x > 992),
    }
    for criterion, expected in (tails | others).items():
        searches.clear()
        found = cat.pull(["input_row"], where=criterion).to_arrow()["input_row"].to_pylist()
        assert found == np.flatnonzero(expected).tolist(), criterion
        assert bool(searches) == (criterion != "x < 500"), criterion
    (lows,) = store.folder.glob("segments/*/_lows/0_x")
    np.testing.assert_array_equal(zarr.open_array(lows)[:], np.fmin.reduceat(x, range(0, len(x), 16)))


def test_many_short_runs_are_tested_together(store, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_ROWS", 4)
    monkeypatch.setattr(selection, "_SHORT_GAP", 40)
    tested, test = [], selection._passing
    monkeypatch.setattr(selection, "_passing", lambda *arguments: tested.append(1) or test(*arguments))
    x = np.ones(2000)
    x[:800:9] = x[1200::9] = 0
    found = store.ingest(pa.table({"x": x})).pull("input_row", "x < 0.5").to_arrow()["input_row"]
    assert found.to_pylist() == np.flatnonzero(x == 0).tolist()
    assert len(tested) == 2
