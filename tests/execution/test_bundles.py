import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table

import targets
from targets.execution import chunks, spaces
from targets.storage import segments


@pytest.fixture(scope="module")
def appended(tmp_path_factory):
    """Five small appends, a larger one, and four more. A later one widens the integers."""
    sizes, start = [7, 1, 30, 12, 5, 17_000, 9, 3, 20, 8], 0
    with targets.open(tmp_path_factory.mktemp("appended")) as store:
        for size in sizes:
            n = np.arange(start, start := start + size)
            columns = {
                "n": n.astype("i2" if start < 50 else "i8"),
                "t": [f"s{each}" if each % 4 else None for each in n],
            }
            catalog = store.ingest(pa.table(columns | {"x": np.where(n % 5, n % 7, np.nan)}), name="c", append=n[0] > 0)
        yield catalog, np.arange(start)


def test_small_segments_are_read_together_and_keep_their_sources(appended, monkeypatch):
    catalog, n = appended
    bundles, reader = [], spaces.IngestedSpace.bundle_reader
    monkeypatch.setattr(
        spaces.IngestedSpace, "bundle_reader", lambda *given: bundles.append(given[1]) or reader(*given)
    )
    cut, expected = catalog.pull(where="x > 2 AND t LIKE 's%'"), n[(n % 5 > 0) & (n % 7 > 2) & (n % 4 > 0)]
    table = cut.to_arrow()
    assert sorted(bundles, key=min) == [range(5), range(6, 10)]
    assert (table["n"].to_pylist(), table["t"].to_pylist()) == (expected.tolist(), [f"s{each}" for each in expected])
    assert cut.take([0, 9, len(expected) - 1]).to_arrow()["n"].to_pylist() == expected[[0, 9, -1]].tolist()
    assert cut.pull(order_by="n DESC", limit=30).to_arrow()["n"].to_pylist() == expected[::-1][:30].tolist()
    assert catalog.rows_of(cut).tolist() == expected.tolist()
    cut.process()
    assert "stored selection" in str(cut.explain())
    assert cut.to_arrow() == table


def test_edits_and_drops_show_in_bundles(appended):
    catalog, n = appended
    edited = catalog.edit("x", 99, where="mod(n, 10) = 0", reason="wrong").drop("n = 20 OR n = 17060", "twice")
    assert edited.pull("n", "x = 99").to_arrow()["n"].to_pylist() == [
        each for each in n[::10] if each not in (20, 17060)
    ]


def test_one_row_of_wide_appends_is_read_without_the_others(store, monkeypatch):
    monkeypatch.setattr(chunks, "_MOST_BYTES", 1 << 20)
    for start in range(0, 1200, 300):
        n = np.arange(start, start + 300)
        catalog = store.ingest(Table({"n": n, "flux": n[:, None] * np.ones(200)}), name="c", append=start > 0)
    monkeypatch.setattr(spaces.IngestedSpace, "bundle_reader", None)
    assert catalog.pull("flux", "n = 305").to_arrow()["flux"].to_pylist() == [[305.0] * 200]


def test_the_bundles_that_are_kept_are_bounded_in_bytes(appended, monkeypatch):
    catalog, n = appended
    monkeypatch.setattr(segments, "_MOST_BUNDLED_BYTES", 500)
    (folder := catalog._executor.storage.segments).close()
    assert catalog.to_arrow()["n"].to_pylist() == n.tolist()
    assert folder.bundled.cache_info().currsize <= 2
