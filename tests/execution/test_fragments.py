import numpy as np
import pyarrow as pa


def test_a_read_through_many_fragments_merges_them(store, monkeypatch):
    monkeypatch.setattr("targets.storage.cache._MOST_READ", 5)
    store.calculator(lambda x: 2 * x, provides="twice")
    cat = store.ingest(pa.table({"x": np.arange(80)}))
    for rest in range(8):
        cat.pull("twice", f"mod(x, 8) = {rest}").to_arrow()
    assert len(list(store.folder.rglob("*.arrows"))) >= 8
    for _ in range(2):
        assert cat.pull("twice").to_arrow()["twice"].to_pylist() == list(range(0, 160, 2))
        assert len(list(store.folder.rglob("*.arrows"))) == 1
    assert not cat.pull("twice").process().computed
