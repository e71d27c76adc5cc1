import shutil

import numpy as np
import pyarrow as pa
import pytest
import zarr
from servers import PASSWORD
from sqlalchemy import MetaData, make_url, select

import targets
from dbschema import engines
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
    "emptied": lambda path: path.write_bytes(b""),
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


@pytest.mark.parametrize("harm", ["flipped", "cut", "deleted"])
@pytest.mark.parametrize("file", ["0_ra/c.0", "0_ra/blocks", "4_name/c.0", "_valid/3_n/c.0", "_starts/4_name/c.0"])
def test_damage_to_a_catalog_is_an_error_that_names_the_file_and_ingesting_again_mends_it(store, table, harm, file):
    expected = store.ingest(table, name="a").to_arrow().to_pylist()
    store.close()
    (path,) = store.folder.glob(f"segments/*/{file}")
    HARMS[harm](path)
    with targets.open(store.folder) as again:
        with pytest.raises(DamagedStoreError, match=str(path)):
            again["a"].to_arrow()
        (found,) = again.verify().damaged
        assert str(path) in found
        assert again.ingest(table, name="a").to_arrow().to_pylist() == expected
        assert again.verify().clean


@pytest.mark.parametrize("harm", HARMS)
def test_damage_to_the_cache_is_repaired_by_recomputing(store, cat, survey, harm):
    store.calculator(lambda mag: mag * 2, provides="doubled")
    cat.pull(["doubled"], where="dec > 0", save=False).process()
    harmed = list(store.folder.glob("fragments/*/*"))
    cat.pull(["doubled"]).process()
    for path in harmed:
        HARMS[harm](path)
    with targets.open(store.folder) as again:
        target = again["survey"].pull(["doubled"], order_by="id")
        assert target.process().computed["doubled"] == (survey["dec"] > 0).sum()
        np.testing.assert_array_equal(target.to_table()["doubled"], survey["mag"] * 2)
        assert not target.process().computed
        assert again.verify().clean


def test_a_damaged_data_file_is_an_error(store, cat, tmp_path):
    (tmp_path / "gain.txt").write_text("2.000")
    store.calculator(lambda mag, *, gain: mag * np.loadtxt(gain), provides="scaled")
    target = cat.pull(["scaled"], parameters={"gain": store.file(tmp_path / "gain.txt")})
    flip_a_bit(next(store.folder.glob("blobs/*.txt")))
    with pytest.raises(TargetsError, match=r"\.txt is missing or damaged"):
        target.process()
    assert ".txt is missing or damaged" in store.verify().damaged[0]


def test_a_store_can_be_moved(store, cat, tmp_path):
    target = cat.pull(["abs_mag"], limit=5)
    expected = target.to_arrow().to_pylist()
    store.close()
    with targets.open(shutil.move(store.folder, tmp_path / "elsewhere ?#%")) as moved:
        assert not moved[target.id].process().computed
        assert moved[target.id].to_arrow().to_pylist() == expected


def execute(store, statement):
    store._storage.database.write(lambda link: link.command(statement))


def refused(folder, message, **options):
    def data():
        return sorted(path for part in ("segments", "fragments") for path in (folder / part).rglob("*"))

    before = data()
    with pytest.raises(TargetsError, match=message) as refusal:
        targets.open(folder, **options)
    assert data() == before != []
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda store: (store.folder / "targets.json").unlink(), "not its id"),
        (lambda store: execute(store, "UPDATE store SET id = 'x'"), "another store's database"),
        (lambda store: (store.folder / "targets.json").write_text("{"), "is damaged"),
        (lambda store: execute(store, "UPDATE alembic_version SET version_num = '9999'"), "from a newer Targets"),
    ],
)
def test_a_folder_and_database_that_do_not_belong_together_are_refused(store, cat, harm, message):
    harm(store)
    store.close()
    refused(store.folder, message)


def test_a_folder_without_its_database_is_refused(store, cat, database, request, tmp_path):
    cat.pull(["abs_mag"], limit=5).process()
    store.close()
    if database:
        other = request.getfixturevalue("postgresql").new_database()
        refused(store.folder, "a team's store", database="")
        refused(store.folder, "not its database", database=other)
        targets.open(tmp_path / "other", database=other).close()
        refused(store.folder, "another store's database", database=other)
    else:
        (store.folder / "targets.sqlite").write_text("garbage" * 999)
        refused(store.folder, "cannot use the store's database")
        (store.folder / "targets.sqlite").unlink()
        refused(store.folder, "not its database")


@pytest.mark.parametrize("format", ["0001", "0002", "0003"])
def test_a_store_of_an_earlier_format_is_migrated_and_opens_whole(store, cat, database, request, tmp_path, format):
    store.calculator(lambda mag: mag * 2, provides="doubled")
    store["north"] = north = cat.pull(["id", "doubled"], where="dec > 0")
    expected = north.to_arrow().to_pylist()
    old = shutil.copytree(store.folder, tmp_path / "old", ignore=shutil.ignore_patterns("targets.sqlite*"))
    url = database and request.getfixturevalue("postgresql").new_database()
    engine = engines.postgresql_engine(make_url(url)) if url else engines.sqlite_engine(old / "targets.sqlite")
    engines.migrate(engine, to=format)
    (first := MetaData()).reflect(engine)
    assert ("jobs" in first.tables, "shelf" in first.tables["fragments"].c) == (format >= "0002", format == "0003")
    with store._storage.database._engine.connect() as source, engine.begin() as destination:
        for each in first.sorted_tables:
            if each.name != "alembic_version" and (rows := source.execute(select(each)).mappings().all()):
                destination.execute(each.insert(), rows)
        destination.execute(first.tables["requests"].update().values(document='{"Pull":{}}'))  # they had no basis
        for table in ("target_names", "definition_names") if url else ():
            destination.exec_driver_sql(f"SELECT setval('{table}_serial_seq', 99)")
    engine.dispose()
    with targets.open(old, database=url or "") as migrated:
        assert migrated.status()["database"]["format"] == engines.REVISION
        assert not migrated["north"].process().computed
        assert migrated["north"].to_arrow().to_pylist() == expected
        assert migrated["north"].author == (None if format == "0001" else north.author)
        match = migrated["north"].crossmatch(migrated["north"], 3600, prefix="r_").pull(["doubled", "r_doubled"])
        assert set(match.process().computed) == {"separation"}
        assert migrated.verify().clean
        assert [(each.name, each.state) for each in migrated.listing()] == [("north", "current"), ("survey", "current")]
        assert migrated.history("doubled")[0].author == migrated.history("north")[0].author == migrated["north"].author
        migrated.calculator(lambda mag: mag * 3, provides="doubled")
        migrated["survey"] = migrated["survey"].drop("id = 1", "ghost")
        assert [each.moved for each in migrated.listing()] == [["survey", "doubled"], []]
        assert migrated[north.id].refresh() == migrated["survey"].pull(["id", "doubled"], where="dec > 0")


def test_open_needs_a_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("TARGETS_STORE", raising=False)
    for folder, message in ((tmp_path / "file", "it is a file"), (None, "set TARGETS_STORE"), (3, "give its path")):
        with pytest.raises(TargetsError, match=message):
            targets.open(folder)
    monkeypatch.setenv("TARGETS_STORE", str(tmp_path / "a" / "b"))
    with targets.open() as store:
        assert store.folder == tmp_path / "a" / "b"
