import csv
import gzip
import json

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time
from astropy.utils.masked import Masked

from targets import formats
from targets.errors import TargetsError
from targets.formats import text_files
from targets.formats.arrays import declarations


def ecsv(rows, delimiter=",", **types):
    entries = [
        f"{{name: {name}, datatype: string, subtype: '{kind}'}}"
        if "[" in kind
        else f"{{name: {name}, datatype: {kind}}}"
        for name, kind in types.items()
    ]
    header = ["%ECSV 1.0", "---", f"delimiter: '{delimiter}'", "datatype:", *(f"- {each}" for each in entries)]
    return "".join(f"# {line}\n" for line in header) + delimiter.join(types) + "\n" + rows


@pytest.fixture
def written(load, tmp_path):
    def written(table, **options):
        table.write(tmp_path / "a.ecsv", overwrite=True, **options)
        return load(tmp_path / "a.ecsv")

    return written


@pytest.mark.parametrize("delimiter", [" ", ","])
@pytest.mark.parametrize("method", ["null_value", "data_mask"])
def test_astropys_types_and_masks_are_kept(written, delimiter, method):
    columns = {
        "name": ("U20", ["#1", None, 'Boötes, "I"\n# b']),
        "id": ("i8", [2**62 + 1, None, -(2**63)]),
        "huge": ("u8", [2**64 - 1, None, 0]),
        "tiny": ("i1", [-128, None, 127]),
        "RA (ICRS)": ("f4", [0.5, None, float("inf")]),
        "good": ("?", [True, None, False]),
        "code": ("U4", ["007", None, "null"]),
    }
    table = Table(
        {name: MaskedColumn([a, a, c], dtype=kind, mask=[0, 1, 0]) for name, (kind, (a, _, c)) in columns.items()}
    )
    read = written(table, delimiter=delimiter, serialize_method=method)
    assert read.to_pydict() == {name: values for name, (_, values) in columns.items()}
    assert read.schema.types[1:6] == [pa.int64(), pa.uint64(), pa.int8(), pa.float32(), pa.bool_()]


def test_array_cells_are_vectors(written):
    ragged = np.array([np.array([2**62 + 1]), np.array([], int), np.array([1, 2])], object)
    table = Table(
        {
            "flux": MaskedColumn(np.arange(6.0).reshape(3, 2), mask=[[0, 1], [0, 0], [0, 0]]),
            "cube": np.arange(24).reshape(3, 2, 2, 2),
            "ragged": ragged,
            "words": [["a", "b"]] * 3,
            "json": np.array([{"a": 1}] * 3),
        }
    )
    assert written(table).to_pydict() == {
        "flux": [[0, None], [2, 3], [4, 5]],
        "cube": np.arange(24).reshape(3, 8).tolist(),
        "ragged": [[2**62 + 1, None], [None, None], [1, 2]],
        "words": ['["a","b"]'] * 3,
        "json": ['{"a":1}'] * 3,
    }


def test_mixin_columns_declare_their_meaning(written):
    table = QTable(
        {
            "old": SkyCoord([1], [2], unit="deg", frame="fk4", equinox="B1900", obstime="J2015.5"),
            "gal": SkyCoord([3], [4], unit="deg", frame="galactic"),
            "when": Time(["2020-01-01"], scale="tai"),
            "speed": Masked([5.0] * u.km / u.s, [True]),
        }
    )
    read = written(table, serialize_method={"speed": "data_mask"})
    assert read.to_pylist() == [
        {"old.ra": 1, "old.dec": 2, "gal.l": 3, "gal.b": 4, "when": "2020-01-01 00:00:00.000", "speed": None}
    ]
    assert [declarations(read.field(name)) for name in ("old.dec", "gal.l", "when", "speed")] == [
        {"unit": "deg", "ucd": "pos.eq.dec", "frame": "fk4", "equinox": "B1900", "epoch": "J2015.5"},
        {"unit": "deg", "ucd": "pos.galactic.lon", "frame": "galactic"},
        {"description": "(TAI)"},
        {"unit": "km / s"},
    ]


def test_gaias_bulk_files_have_null_for_any_missing_cell(load, text_file):
    rows = '4611686018427387905,null,null,null,null\nnull,1.5,"null","True","[1.5,NaN]"\n'
    content = ecsv(rows, id="int64", x="float32", library="string", flag="bool", flux="float64[null]")
    table = load(text_file(gzip.compress(content.encode()), "GaiaSource_000000-003111.csv.gz"))
    assert table.to_pydict() == {
        "id": [2**62 + 1, None],
        "x": [None, 1.5],
        "library": [None, "null"],
        "flag": [None, True],
        "flux": [[None, None], [1.5, None]],
    }


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_an_edited_file_gives_the_clean_result(load, text_file, delimiter):
    content = ecsv(
        '  +1 | " ö " \n\n# it\'s a "remark\n2|b\n'.replace("|", delimiter), delimiter, n="int16", s="string"
    )
    for saved in (content, content.replace("\n", " \r\n").encode("utf-16"), "\n" + content.rstrip()):
        assert load(text_file(saved)).to_pydict() == {"n": [1, 2], "s": [" ö ", "b"]}


def test_a_file_that_went_through_a_spreadsheet_keeps_its_types(load, text_file):
    content = "sep=;\n" + ecsv("7.0;07\n", s="string", n="int16").replace("s,n", "n;s")
    assert load(text_file(content)) == pa.table(
        {"n": pa.array([7], pa.int16()), "s": pa.array(["07"], pa.large_string())}
    )


def test_the_first_rows_come_before_the_last_are_read(text_file, monkeypatch):
    for name in ("_CHUNK_BYTES", "_BLOCK_BYTES", "_COLUMN_BYTES"):
        monkeypatch.setattr(text_files, name, 256)
    batches = formats.read(text_file(ecsv("1\n" * 9000 + "x\n", n="int8"))).batches
    assert set(next(batches)["n"].to_pylist()) == {1}
    with pytest.raises(TargetsError, match="line 9007 has 'x' in column 'n'"):
        list(batches)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            ecsv("300,1\n\n1,300\n", m="int16", n="int8"),
            "line 10 has '300' in column 'n', where the header declares int8",
        ),
        (ecsv('"[1,2]"\n"[1,2,3]"\n', n="int8[2]"), r"line 8 has '\[1,2,3\]' .* declares int8\[2\]"),
        (ecsv('"[1,2]"\n"[1,', n="int8[2]"), "line 8 opens a quote that is not closed"),
        (ecsv("1,2\n3", a="int8", b="int8"), "line 9 has 1 cells where the header has 2"),
        (ecsv("1,2.25\n" * 30 + "1,2.", a="int8", b="float64"), "line 38 is shorter"),
        (ecsv("", a="int8", b="int8")[:-4], "column names is missing"),
        (ecsv("1,2\n", a="int8", b="int8").replace("a,b", "a,c"), "line 7 does not hold the header's 2 column names"),
        (ecsv("1\n", a="int8").replace("}", ""), "does not describe the columns .see line"),
        ("# %ECSV 1.0\na\n1\n", "does not describe the columns"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_faulty_file_is_refused_with_its_cause(load, text_file, content, message):
    with pytest.raises(TargetsError, match=f"stars.csv: .*{message}"):
        load(text_file(content))


def test_a_header_alone_is_an_empty_catalog_of_its_types(load, text_file):
    table = load(text_file(ecsv("\n", a="int8", b="float32[2]")))
    assert (len(table), table.schema.types) == (0, [pa.int8(), pa.list_(pa.float32(), 2)])


@pytest.mark.parametrize("name", ["ecsv_gaia_epoch_arrays.ecsv", "ecsv_gaia_epoch_arrays_derived.csv.gz"])
def test_gaias_light_curves_are_those_that_astropy_reads(load, real_file, name):
    table = load(real_file(f"formats/{name}"))
    expected = Table.read(real_file("formats/ecsv_gaia_epoch_arrays.ecsv"))
    assert len(table) == 3
    for column in ("transit_id", "bp_obs_time", "g_transit_flux_over_error"):
        for ours, theirs in zip(table[column].to_pylist(), expected[column], strict=True):
            assert ours[: len(theirs)] == [each if each == each else None for each in theirs.tolist()]
            assert set(ours[len(theirs) :]) <= {None}
    # astropy takes every "False" in quotes for true.
    lines = real_file("formats/ecsv_gaia_epoch_arrays.ecsv").read_text().splitlines()
    for ours, row in zip(table["variability_flag_g_reject"].to_pylist(), csv.DictReader(lines[-4:]), strict=True):
        words = json.loads(row["variability_flag_g_reject"])
        assert [str(flag) for flag in ours[: len(words)]] == words
