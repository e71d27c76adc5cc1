import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
import zarr

import targets
from targets import DamagedStoreError, TargetsError

pytestmark = pytest.mark.both_databases


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.chmod(0o644)
    path.write_bytes(data)


HARMS = {
    "flipped": flip_a_bit,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "deleted": lambda path: path.unlink(),
}


@pytest.fixture
def table():
    rng, rows = np.random.default_rng(5), 10_000
    return pa.table(
        {
            "ra": rng.uniform(0, 360, rows),
            "dec": rng.uniform(-90, 90, rows),
            "B-V/x": rng.normal(size=rows).astype("f4"),
            "n": pa.array(np.arange(rows), mask=np.arange(rows) % 7 == 0),
            "name": [f"é{row}" * (row % 3) for row in range(rows)],
            "flux": pa.FixedSizeListArray.from_arrays(pa.array(rng.normal(size=rows * 2)), 2),
        }
    )


def test_zarr_python_opens_every_column(store, table):
    store.ingest(table, units={"B-V/x": "mag"})
    (folder,) = (store.folder / "segments").iterdir()
    group = zarr.open_group(folder, mode="r")
    arrays = {name: group[array] for name, array in group.attrs["arrays"].items()}
    expected = table.take(arrays["input_row"][:])
    for name in ("ra", "B-V/x", "name", "flux"):
        assert arrays[name][:].tolist() == expected[name].to_pylist()
    valid = group["_valid"][group.attrs["arrays"]["n"]][:]
    assert np.ma.MaskedArray(arrays["n"][:], ~valid).tolist() == expected["n"].to_pylist()
    assert arrays["name"][4090:4100].tolist() == expected["name"][4090:4100].to_pylist()
    assert arrays["B-V/x"].attrs["unit"] == "mag"
    assert len(list(group.members(max_depth=None))) > 7


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("file", ["0_ra/c.0", "0_ra/blocks", "4_name/c.0", "_valid/3_n/c.0", "_starts/4_name/c.0"])
def test_damage_to_a_catalog_is_an_error_that_names_the_file_and_ingesting_again_mends_it(store, table, harm, file):
    expected = store.ingest(table, name="a").to_arrow().to_pylist()
    store.close()
    (path,) = store.folder.glob(f"segments/*/{file}")
    HARMS[harm](path)
    with targets.open(store.folder) as again:
        with pytest.raises(DamagedStoreError, match=str(path)):
            again["a"].to_arrow()
        assert again.ingest(table, name="a").to_arrow().to_pylist() == expected


@pytest.mark.parametrize("harm", HARMS)
def test_damage_to_the_cache_is_repaired_by_recomputing(store, cat, survey, harm):
    store.calculator(lambda mag: mag * 2, provides="doubled")
    cat.pull(["doubled"], where="dec > 0").process()
    harmed = list(store.folder.glob("fragments/*/*"))
    cat.pull(["doubled"]).process()
    for path in harmed:
        HARMS[harm](path)
    with targets.open(store.folder) as again:
        target = again["survey"].pull(["doubled"], order_by="id")
        assert target.process().computed["doubled"] == (survey["dec"] > 0).sum()
        np.testing.assert_array_equal(target.to_table()["doubled"], survey["mag"] * 2)
        assert not target.process().computed


def test_a_damaged_data_file_is_an_error(store, cat, tmp_path):
    (tmp_path / "gain.txt").write_text("2.000")
    store.calculator(lambda mag, *, gain: mag * np.loadtxt(gain), provides="scaled")
    target = cat.pull(["scaled"], parameters={"gain": store.file(tmp_path / "gain.txt")})
    flip_a_bit(next(store.folder.glob("blobs/*.txt")))
    with pytest.raises(TargetsError, match=r"\.txt is missing or damaged"):
        target.process()


def test_a_store_can_be_moved(store, cat, tmp_path):
    target = cat.pull(["abs_mag"], limit=5)
    expected = target.to_arrow().to_pylist()
    store.close()
    with targets.open(shutil.move(store.folder, tmp_path / "elsewhere ?#%")) as moved:
        assert not moved[target.id].process().computed
        assert moved[target.id].to_arrow().to_pylist() == expected


def newer_format(folder):
    with closing(sqlite3.connect(folder / "targets.sqlite")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: (folder / "targets.sqlite").unlink(), "not its database"),
        (lambda folder: (folder / "targets.json").unlink(), "not its id"),
        (lambda folder: (folder / "targets.json").write_text(json.dumps({"store": "x"})), "another store's database"),
        (lambda folder: (folder / "targets.json").write_text("{"), "is damaged"),
        (lambda folder: (folder / "targets.sqlite").write_text("garbage" * 999), "cannot use the store's database"),
        (newer_format, "from a newer Targets"),
    ],
)
def test_a_folder_and_database_that_do_not_belong_together_are_refused(store, cat, harm, message):
    store.close()
    harm(store.folder)
    before = sorted(store.folder.glob("segments/**/*"))
    with pytest.raises(TargetsError, match=message):
        targets.open(store.folder)
    assert sorted(store.folder.glob("segments/**/*")) == before != []


def test_open_needs_a_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("TARGETS_STORE", raising=False)
    for folder, message in ((tmp_path / "file", "it is a file"), (None, "set TARGETS_STORE"), (3, "give its path")):
        with pytest.raises(TargetsError, match=message):
            targets.open(folder)
    monkeypatch.setenv("TARGETS_STORE", str(tmp_path / "a" / "b"))
    with targets.open() as store:
        assert store.folder == tmp_path / "a" / "b"
