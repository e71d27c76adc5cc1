import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits

from targets import formats
from targets.errors import TargetsError


@pytest.fixture
def hats(tmp_path):
    """Two partitions, as old versions wrote them, with positions under names that say nothing."""
    folder = tmp_path / "stars"
    for cell in (3, 10_001):
        path = folder / f"dataset/Norder=5/Dir={cell // 10_000 * 10_000}/Npix={cell}.parquet"
        path.parent.mkdir(parents=True)
        columns = {"_healpix_29": [cell], "x": [cell / 100], "y": [-1.5], "Norder": [5], "Dir": [0], "Npix": [cell]}
        pq.write_table(pa.table(columns), path)
    (folder / "partition_info.csv").write_text("Norder,Npix\n5,3\n5,10001\n")
    (folder / "properties").write_text("#HATS\nhats_col_ra = x\r\nhats_col_dec=\\u0079\nhats_nrows=2\n")
    return folder


@pytest.mark.parametrize(
    "within", ["", "collection.properties", "small_sky_order1", "small_sky_order1/hats.properties"]
)
def test_a_collection_gives_its_main_catalog_without_margins(load, real_file, within):
    folder = real_file("formats/hats_small_sky_collection")
    expected = pa.concat_tables(pq.ParquetFile(each).read() for each in sorted(folder.glob("*order1/dataset/N*/*/*")))
    assert (len(expected), load(folder / within).to_pydict()) == (131, expected.drop("_healpix_29").to_pydict())


def test_what_lsdb_wrote_has_the_rows_of_its_source(load, real_file):
    table = load(real_file("formats/hats_gaia_ngc188_derived"))
    source = fits.getdata(real_file("catalogs/gaia_ngc188.fits"), memmap=False)
    found = sorted(zip(*(table[name].to_pylist() for name in ("source_id", "ra", "dec")), strict=True))
    assert (len(found), found) == (4876, sorted(zip(source["source_id"], source["ra"], source["dec"], strict=True)))


@pytest.mark.parametrize(("name", "kind"), [("margin_1deg", "margin"), ("id_index", "index")])
def test_margins_and_indexes_are_no_catalogs(real_file, name, kind):
    with pytest.raises(TargetsError, match=f"the {kind} of a HATS catalog"):
        formats.read(real_file(f"formats/hats_small_sky_collection/small_sky_order1_{name}"))


def test_the_declared_columns_are_the_position(store, hats):
    catalog = store.ingest(hats)
    assert (catalog.report.roles, catalog.report.columns) == ({"ra": "x", "dec": "y"}, 2)


def test_partitions_may_be_folders_and_need_no_list(load, hats):
    for file in list(hats.glob("dataset/*/*/*")):
        file.with_suffix("").mkdir()
        file.rename(file.with_suffix("") / "part0.parquet")
    with (hats / "properties").open("a") as properties:
        properties.write("hats_npix_suffix=/\n")
    assert load(hats)["x"].to_pylist() == [0.03, 100.01]
    (hats / "partition_info.csv").unlink()
    assert load(hats)["x"].to_pylist() == [0.03, 100.01]


def test_an_incomplete_copy_is_an_error(load, hats):
    partition = hats / "dataset/Norder=5/Dir=0/Npix=3.parquet"
    partition.write_bytes(partition.read_bytes()[:-9])
    with pytest.raises(TargetsError, match=r"Npix=3\.parquet: damaged or truncated"):
        load(hats)
    shutil.rmtree(partition.parent)
    with pytest.raises(TargetsError, match=r"Npix=3\.parquet is missing"):
        load(hats)
    (hats / "partition_info.csv").unlink()
    with pytest.raises(TargetsError, match="declares 2 rows and its partitions hold 1"):
        load(hats)
