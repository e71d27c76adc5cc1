import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import MaskedColumn, Table

from targets import formats
from targets.errors import TargetsError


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


def in_unit(unit):
    return pa.table([[1.0]], schema=pa.schema([pa.field("x", pa.float64(), metadata={"unit": unit})]))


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
        ([[1]], [[1, 2]], "a vector of 1 int64 .* a vector of 2"),
        ([2**62 + 1], [0.5], "0.parquet: column 'x' holds integers that would change as float64"),
        ([-1], pa.array([1], "uint64"), "would change as uint64"),
        ([1], pa.table({"x": [1], "y": [2]}), r"1.parquet has columns that .*0.parquet lacks \('y'\)"),
        (in_unit("deg"), in_unit("rad"), "'x' is in deg in .* but in rad"),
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


def test_truncated_parquet_is_an_error(load, shards, tmp_path, text_file):
    shards(list(range(100)))
    with pytest.raises(TargetsError, match="damaged or truncated"):
        load(text_file((tmp_path / "0.parquet").read_bytes()[:-20], "cut.parquet"))


def test_rubins_parquet_has_its_units(load, samples):
    table = load(samples / "formats/parquet_rubin_gaia_refcat.parquet")
    assert (len(table), table.field("coord_ra").metadata[b"unit"]) == (13005, b"rad")


def test_mistaken_sources_are_refused(load, tmp_path, text_file):
    mistakes = [
        (tmp_path / "absent.fits", "no file '"),
        (tmp_path / "*.vot", "no file matches"),
        (tmp_path, "is a folder"),
        (text_file(b"", "empty.csv"), "is empty"),
        (text_file(bytes(range(256)), "noise.bin"), "not FITS, Parquet or UTF-8 text"),
        (text_file("a,b\n1,2\n", "wrong.fits"), "not a FITS file"),
        (text_file(b"\x1f\x8bnoise", "a.csv.gz"), "damaged"),
        ("https://example.org/a.fits", "is a URL"),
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


def test_other_formats_are_never_taken_for_csv(samples):
    readable = ("csv_", "fits_", "ldac_", "parquet_", "hats_")
    others = [path for path in (samples / "formats").iterdir() if path.is_file() and not path.name.startswith(readable)]
    for path in [*others, *(samples / "formats/cds_open_clusters").iterdir()]:
        with pytest.raises(TargetsError, match=r"with astropy|as FITS"):
            formats.read(path)


def test_parquet_and_csv_do_not_import_astropy(text_file, tmp_path):
    script = """import sys
from targets import formats
reading = formats.read(sys.argv[1])
formats.write(sys.argv[2], reading.schema, reading.batches)
list(formats.read(sys.argv[2]).batches)
assert "astropy" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, text_file("a,b\n1,x\n"), tmp_path / "a.parquet"], check=True)
