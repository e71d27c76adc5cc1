"""HATS catalogs, held to the specification with pyarrow and astropy-healpix."""

import subprocess
import sys

import astropy.units as u
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy_healpix import lonlat_to_healpix

from targets import TargetsError, formats
from targets.execution import chunks
from targets.formats import hats_writer

MOST = 150


@pytest.fixture
def crowded(store, survey, monkeypatch):
    """Two segments, with a cluster, and more sources at one point than a partition should hold."""
    monkeypatch.setattr(hats_writer, "MOST_ROWS", MOST)
    monkeypatch.setattr(hats_writer, "BATCH_BYTES", 1000)
    monkeypatch.setattr(chunks, "MOST_ROWS", 256)
    rows = survey[:3000]
    rows["ra"][:900], rows["dec"][:900] = 200 + rows["ra"][:900] / 360, -70 + rows["dec"][:900] / 90
    rows["ra"][900:1300], rows["dec"][900:1300] = 10, 10
    store.ingest(rows[::2], name="a", epoch=2016)
    return store.ingest(rows[1::2], name="a", append=True), rows


def properties(folder):
    lines = (folder / "hats.properties").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("#"))


@pytest.mark.parametrize(("where", "order_by"), [(None, None), (None, "mag"), ("id % 2 = 0", None)])
def test_each_row_is_in_the_file_of_its_cell_which_is_as_large_as_it_may_be(crowded, tmp_path, where, order_by):
    cat, rows = crowded
    pulled, wanted = cat.pull(["id", "mag"], where, order_by=order_by), range(0, 3000, 2 if where else 1)
    pulled.write(folder := tmp_path / "sky.hats")
    expected = lonlat_to_healpix(rows["ra"] * u.deg, rows["dec"] * u.deg, 2**29, order="nested")
    cells, ids = Table.read(folder / "partition_info.csv"), []
    for order, number in cells.iterrows("Norder", "Npix"):
        part = pq.read_table(folder / f"dataset/Norder={order}/Dir={number // 10000 * 10000}/Npix={number}.parquet")
        own, shift = part["id"].to_numpy(), 2 * (29 - order)
        assert part["_healpix_29"].to_pylist() == expected[own].tolist() == sorted(expected[own])
        assert (expected[own] >> shift == number).all()
        assert (part["ra"].to_pylist(), part["mag"].to_pylist()) == (list(rows["ra"][own]), list(rows["mag"][own]))
        assert len(part) <= MOST or order == 9
        assert order == 0 or np.count_nonzero(expected[wanted] >> shift + 2 == number >> 2) > MOST
        ids += own.tolist()
    assert sorted(ids) == list(wanted)
    assert len(list(folder.rglob("*.parquet"))) == len(cells) and len(set(cells["Norder"])) > 3
    known = {"obs_collection": "sky", "dataproduct_type": "object", "hats_nrows": str(len(wanted))}
    known["hats_order"] = str(cells["Norder"].max())
    assert properties(folder).items() >= (known | {"hats_col_ra": "ra", "hats_col_dec": "dec"}).items()
    footers = pq.read_metadata(folder / "dataset" / "_metadata")
    files = {footers.row_group(place).column(0).file_path for place in range(footers.num_row_groups)}
    assert (footers.num_rows, {folder / "dataset" / each for each in files}) == (
        len(wanted),
        set(folder.rglob("*.parquet")),
    )
    schema = pq.read_schema(folder / "dataset" / "_common_metadata")
    assert (schema.field("mag").metadata[b"unit"], schema.metadata[b"target"].decode()) == (b"mag", pulled.id)


def test_lsdb_opens_it_and_finds_the_sources_of_a_cone(crowded, tmp_path):
    cat, rows = crowded
    cat.write(tmp_path / "sky.hats")
    code = """if True:
        import lsdb, hats.io.validation
        assert hats.io.validation.is_valid_catalog("sky.hats", strict=True)
        print(sorted(lsdb.open_catalog("sky.hats").cone_search(200.5, -70, 1800).compute()["id"]))
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    near = SkyCoord(rows["ra"], rows["dec"], unit="deg").separation(SkyCoord(200.5, -70, unit="deg")).deg < 0.5
    assert near.sum() > 100
    assert done.stdout.splitlines()[-1:] == [str(rows["id"][near].tolist())], done.stderr


def test_the_position_keeps_its_columns_whatever_their_names(store, tmp_path):
    cat = store.ingest(pa.table({"\u03b1 (°)": [10.0], "d=": [20.0]}), roles={"ra": "\u03b1 (°)", "dec": "d="})
    cat.write(tmp_path / "sky", format="hats")
    assert properties(tmp_path / "sky")["hats_col_ra"] == r"\u03b1 (\u00b0)"
    assert store.ingest(tmp_path / "sky") == cat


def test_a_catalog_without_rows_keeps_its_columns(store, cat, tmp_path):
    cat.pull(where="id < 0").write(tmp_path / "none.hats")
    again = store.ingest(tmp_path / "none.hats")
    assert (again.count(), again.attributes) == (0, cat.attributes)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1]}, "these have none"),
        ({"ra": [1.0, None], "dec": [1.0, 1.0]}, "a row without a position; pull with where="),
        ({"ra": [1.0], "dec": [1.0], "Npix": [7]}, "keeps the name 'Npix'"),
    ],
)
def test_what_hats_cannot_hold_is_refused_and_leaves_nothing(store, tmp_path, columns, message):
    with pytest.raises(TargetsError, match=message):
        store.ingest(pa.table(columns)).write(tmp_path / "sky.hats")
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_only_a_catalog_written_here_is_replaced_and_only_when_asked(store, cat, tmp_path):
    (folder := tmp_path / "sky.hats").mkdir()
    cat.pull(limit=2).write(folder)
    with pytest.raises(TargetsError, match="exists"):
        cat.write(folder)

    def failing():
        raise KeyboardInterrupt
        yield

    schema = pa.schema(pa.field(role, pa.float64(), metadata={"role": role}) for role in ("ra", "dec"))
    with pytest.raises(KeyboardInterrupt):
        formats.write(folder, schema, failing(), overwrite=True)
    assert store.ingest(folder).count() == 2
    cat.pull(limit=3).write(folder, overwrite=True)
    assert store.ingest(folder).count() == 3
    (folder / "thesis.tex").write_text("precious")
    for path in (folder, tmp_path, store.folder, folder / "thesis.tex"):
        with pytest.raises(TargetsError, match="choose another name"):
            cat.write(path, format="hats", overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["sky.hats", "store"]
    assert (folder / "thesis.tex").read_text() == "precious"
