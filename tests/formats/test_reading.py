import bz2
import gzip
import io
import lzma
import subprocess
import sys
import warnings
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, Table

from targets import formats
from targets.errors import TargetsError, TargetsWarning


@pytest.fixture
def shards(tmp_path):
    """One Parquet file to an array or table; gives their glob."""

    def shards(*contents):
        for number, each in enumerate(contents):
            pq.write_table(
                each if isinstance(each, pa.Table) else pa.table({"x": each}), tmp_path / f"{number}.parquet"
            )
        return str(tmp_path / "*.parquet")

    return shards


def declaring(**metadata):
    return pa.table([[1.0]], schema=pa.schema([pa.field("x", pa.float64(), metadata=metadata)]))


def vectors(cell):
    return pa.array([cell], pa.list_(pa.int64(), len(cell)))


def zipped(*contents):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"folder/{number}", content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        (pa.array([-1], "int8"), pa.array([255], "uint8"), pa.int16()),
        (pa.array([2**24 + 1], "int32"), pa.array([0.5], "float32"), pa.float64()),
        (pa.array([1]), pa.array([2**64 - 1], "uint64"), pa.uint64()),
        (pa.nulls(1), pa.array([2**62 + 1]), pa.int64()),
        (pa.array(["a"]), pa.nulls(1), pa.large_string()),
        (pa.array([[1, 2]]), pa.array([[0.5, None]]), pa.list_(pa.float64(), 2)),
    ],
)
def test_types_widen_across_files(load, shards, first, second, kind):
    column = load(shards(first, second))["x"]
    assert (column.type, column.to_pylist()) == (kind, first.to_pylist() + second.to_pylist())


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1], ["a"], r"'x' is int64 in .*0.parquet but text in .*1.parquet"),
        (vectors([1]), vectors([1, 2]), "a vector of 1 int64 .* a vector of 2"),
        ([2**62 + 1], [0.5], "0.parquet: column 'x' holds integers that would change as float64"),
        ([-1], pa.array([1], "uint64"), "would change as uint64"),
        ([1], pa.table({"x": [1], "y": [2]}), r"1.parquet has columns that .*0.parquet lacks \('y'\)"),
        (declaring(unit="deg"), declaring(unit="rad"), "'x' is in deg in .* but in rad"),
        (declaring(), declaring(frame="fk4"), "positions are in ICRS in .* but in FK4 B1950"),
        (declaring(frame="fk5", equinox="J1975"), declaring(frame="fk5"), "in FK5 J1975 in .* but in ICRS"),
    ],
)
def test_files_that_disagree_are_refused(load, shards, first, second, message):
    with pytest.raises(TargetsError, match=message):
        load(shards(first, second))


def test_a_list_keeps_its_order_and_may_mix_formats(load, shards, text_file, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    shards(pa.table({"x": [1], "y": ["a"]}))
    assert load([text_file("y,x\nb,\n", "odd[1].csv"), "~/0.parquet"]).to_pydict() == {"y": ["b", "a"], "x": [None, 1]}


def test_astropys_parquet_keeps_units_and_masks(load, tmp_path):
    column = MaskedColumn([1, 2], mask=[0, 1], unit="km/s", description="Speed: radial", meta={"ucd": "phys.veloc"})
    Table({"v": column}).write(tmp_path / "a.parquet")
    table = load(tmp_path / "a.parquet")
    assert table.to_pydict() == {"v": [1, None]}
    assert table.field("v").metadata == {b"unit": b"km / s", b"ucd": b"phys.veloc", b"description": b"Speed: radial"}


def test_a_range_index_that_pandas_stored_as_metadata_is_a_column(load, tmp_path):
    pd.DataFrame({"x": [1, 2]}, index=pd.RangeIndex(10, 14, 2, name="id")).to_parquet(tmp_path / "a.parquet")
    assert load(tmp_path / "a.parquet").to_pydict() == {"id": [10, 12], "x": [1, 2]}


def test_parquet_is_not_read_far_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(formats.parts, "BATCH_BYTES", 1 << 20)
    pq.write_table(
        pa.table({"x": np.random.default_rng(1).random(4_000_000)}), tmp_path / "a.pq", row_group_size=2_000_000
    )
    before = pa.total_allocated_bytes()
    assert max(pa.total_allocated_bytes() for _ in formats.read(tmp_path / "a.pq").batches) - before < 12 << 20


def test_truncated_parquet_is_an_error(shards, tmp_path, cuts_are_errors):
    shards(list(range(100)))
    cuts_are_errors((tmp_path / "0.parquet").read_bytes(), "cut.parquet")


def test_rubins_parquet_has_its_values_and_units(load, real_file):
    path = real_file("formats/parquet_rubin_gaia_refcat.parquet")
    table, expected = load(path), pq.read_table(path)
    assert (len(table), table.field("coord_ra").metadata[b"unit"]) == (13005, b"rad")
    for name in expected.column_names:
        np.testing.assert_array_equal(table[name], expected[name])


def test_mistaken_sources_are_refused(load, tmp_path, text_file):
    mistakes = [
        (tmp_path / "absent.fits", "no file '"),
        (tmp_path / "*.vot", "no file matches"),
        (tmp_path, "is a folder"),
        (text_file(b"", "empty.csv"), "is empty"),
        (text_file("<!DOCTYPE html><html>Log in</html>", "page.csv"), "a web page"),
        (text_file('<?xml version="1.0"?><Error>Denied</Error>', "denied.xml"), "not a VOTable"),
        (text_file(zipped(b"a", b"b"), "two.zip"), "holds 2 files"),
        (text_file("a,b\n1,2\n", "wrong.fits"), "not a FITS file"),
        (text_file(b"\x1f\x8bnoise", "a.csv.gz"), "damaged"),
        ("ftp://127.0.0.1/a.fits", "only http and https"),
        ([], "list of files is empty"),
        ([1], "must hold paths"),
        ({"a": [1]}, "cannot read a dict"),
        (Table(), "no columns"),
    ]
    for source, message in mistakes:
        with pytest.raises(TargetsError, match=message):
            load(source)
    with pytest.raises(TargetsError, match="leave it out"):
        load(text_file("a,b\n1,2\n"), 1)


def test_files_share_a_frame_and_keep_an_epoch_only_if_they_agree(shards):
    same = formats.read(shards(declaring(frame="icrs", epoch="J2016"), declaring(frame="fk5", epoch="J2016")))
    assert (same.schema[0].metadata, same.notes) == ({b"frame": b"icrs", b"epoch": b"J2016"}, ())
    mixed = formats.read(shards(declaring(epoch="J2016"), declaring(epoch="J2015.5")))
    assert (mixed.schema[0].metadata, "different epochs" in mixed.notes[0]) == (None, True)


def test_arrays_are_padded_to_the_longest_of_all_files(load, shards):
    files = shards([[2**62 + 1]], [[1, 2, 3], [4]], pa.array([[]], pa.list_(pa.int8())))
    assert load(files)["x"].to_pylist() == [[2**62 + 1, None, None], [1, 2, 3], [4, None, None], [None] * 3]
    (note,) = formats.read(files).notes
    assert "and 1 more: column 'x' holds arrays of different lengths" in note


def test_padding_does_not_make_large_batches(shards, monkeypatch):
    monkeypatch.setattr(formats.parts, "BATCH_BYTES", 1 << 16)
    sizes = [batch.nbytes for batch in formats.read(shards([[1]] * 999 + [[0] * 100], [[0] * 1000])).batches]
    assert max(sizes) < 70_000 < sum(sizes) / 100


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pa.table([pa.nulls(1)] * 20_001, names=["x"] * 20_001), "20,001 columns.* 20,000 at most"),
        (lambda: pa.table({"x": ["a", "a" * (2**24 + 1)]}), "'x' has a cell of 16,777,217 bytes"),
        (lambda: pa.table({"x": [np.zeros(2**21 + 1)]}), "'x' has a cell of 16,777,224 bytes"),
        (lambda: pa.table({"x": [[1]] * 20_000 + [[1] * 100_000]}), "padding them would make 2,000,100,000"),
    ],
)
def test_inputs_past_a_limit_are_refused(load, make, message):
    with pytest.raises(TargetsError, match=message):
        load(make())


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, partial(pa.compress, codec="zstd"), zipped]
)
@pytest.mark.parametrize("format", ["fits", "votable", "parquet", "hdf5"])
def test_files_are_known_by_content_however_compressed(load, tmp_path, text_file, cuts_are_errors, format, pack):
    expected = {"id": [2**62 + 1, 2], "name": ["Vega", "Deneb"]}
    Table(expected).write(tmp_path / "plain", format=format, **{"path": "stars"} if format == "hdf5" else {})
    content = bytes(pack((tmp_path / "plain").read_bytes()))
    assert load(tmp_path / "plain").to_pydict() == load(text_file(content, "download")).to_pydict() == expected
    cuts_are_errors(content, "cut", [12, len(content) // 2, len(content) - 9, len(content) - 1])


@pytest.mark.parametrize("frame", ["icrs", "galactic", "fk4", "fk5"])
def test_a_skycoord_that_astropy_saved_gives_the_positions(store, tmp_path, frame):
    equinox = {"fk4": {"equinox": "B1900"}, "fk5": {"equinox": "J1975"}}.get(frame, {})
    where = SkyCoord([10.0], [20.0], unit="deg", frame=frame, **equinox)
    Table({"where": where}).write(tmp_path / "a.fits")
    with warnings.catch_warnings(action="ignore", category=TargetsWarning):
        found = store.ingest(tmp_path / "a.fits").pull(["ra", "dec"]).to_arrow()
    assert where.icrs.separation(SkyCoord(found["ra"].to_pylist(), found["dec"].to_pylist(), unit="deg")).arcsec < 1e-3


def test_a_votable_in_parquets_metadata_describes_the_columns(load, shards):
    described = """<VOTABLE><RESOURCE><COOSYS ID="c" system="ICRS" epoch="J2016.0"/>
        <TABLE><FIELD name="x" datatype="double" unit="rad" ref="c"/></TABLE></RESOURCE></VOTABLE>"""
    table = load(shards(pa.table({"x": [1.0]}, metadata={"IVOA.VOTable-Parquet.content": described})))
    assert table.field("x").metadata == {b"unit": b"rad", b"frame": b"icrs", b"epoch": b"J2016"}


def test_parquet_and_csv_do_not_import_astropy(text_file, tmp_path):
    script = """import sys
from targets import formats
reading = formats.read(sys.argv[1])
formats.write(sys.argv[2], reading.schema, reading.batches)
list(formats.read(sys.argv[2]).batches)
assert not {"astropy", "h5py", "requests"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script, text_file("a,b\n1,x\n"), tmp_path / "a.parquet"], check=True)
