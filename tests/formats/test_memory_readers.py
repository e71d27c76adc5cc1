import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time

from targets import formats
from targets.errors import TargetsError

TEXT = pa.large_string()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (pa.array(np.array([1.5], "f2")), pa.array([1.5], pa.float32())),
        (pa.array(["a", None, "a"]).dictionary_encode(), pa.array(["a", None, "a"], TEXT)),
        (pa.array([b"ab", None]), pa.array(["ab", None], TEXT)),
        (pa.array([b"ab"], pa.binary(2)), pa.array(["ab"], TEXT)),
        (pa.array(["ab"], pa.string_view()), pa.array(["ab"], TEXT)),
        (pa.array([dt.date(2020, 1, 2)]), pa.array(["2020-01-02"], TEXT)),
        (pa.array([0], pa.timestamp("s", "Asia/Tokyo")), pa.array(["1970-01-01T00:00:00Z"], TEXT)),
        (pa.array([1], pa.timestamp("ns")), pa.array(["1970-01-01T00:00:00.000000001"], TEXT)),
        (pa.array([b"\xff" * 16, None], pa.uuid()), pa.array(["ffffffff-ffff-ffff-ffff-ffffffffffff", None], TEXT)),
        (pa.nulls(2), pa.nulls(2, pa.float64())),
        (pa.array([Decimal("0.3"), None]), pa.array([0.3, None])),
        (pa.array([Decimal(12345678901234567890)]), pa.array([12345678901234567890], pa.uint64())),
        (pa.array([Decimal(-1), Decimal(2**63)]), pa.array(["-1", str(2**63)], TEXT)),
        (
            pa.array([[1], None, [], [2, 3]]),
            pa.array([[1, None], [None] * 2, [None] * 2, [2, 3]], pa.list_(pa.int64(), 2)),
        ),
        (pa.array([[[1], [2, 3]], [[4]]]), pa.array([[1, None, 2, 3], [4, None, None, None]], pa.list_(pa.int64(), 4))),
        (pa.array([['ö"', None], None, []]), pa.array(['["ö\\"", null]', None, "[]"], TEXT)),
        (pa.array([None, [1, None], [3, 4]]), pa.array([[None, None], [1, None], [3, 4]], pa.list_(pa.int64(), 2))),
        (pa.array([[[1, 2], None]]), pa.array([[1, 2, None, None]], pa.list_(pa.int64(), 4))),
        (pa.array([[1], None, [3]], pa.list_(pa.int8(), 1))[1:], pa.array([[None], [3]], pa.list_(pa.int8(), 1))),
    ],
)
def test_arrow_types_are_normalised(load, given, expected):
    assert load(pa.record_batch({"x": given}))["x"].combine_chunks() == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pa.table({"x": pa.array([[("a", 1)]], pa.map_(TEXT, pa.int8()))}), "values of type map"),
        (pa.table({"x": [b"\xff"]}), "bytes that are not UTF-8"),
        (pd.DataFrame({"x": [1, "a"]}), "values of mixed"),
        (Table({"x": [1j]}), "values of type complex"),
    ],
)
def test_other_types_are_refused_by_column(load, source, message):
    with pytest.raises(TargetsError, match=f"column 'x' holds {message}.*drop or convert"):
        load(source)


def test_members_of_structs_become_columns(load):
    nested = {
        "at": [{"x": 1, "deep": {"y": "a"}}, None],
        "curve": [{"mag": [1.5, 2.5]}, {"mag": [3.5]}],
        "grid": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4).reshape(2, 1, 2)),
        "visits": [None, [{"n": 1}, {"n": 2}]],
    }
    assert load(pa.table(nested)).to_pydict() == {
        "at.x": [1, None],
        "at.deep.y": ["a", None],
        "curve.mag": [[1.5, 2.5], [3.5, None]],
        "grid": [[0, 1], [2, 3]],
        "visits.n": [[None, None], [1, 2]],
    }


def test_empty_and_repeated_names_are_replaced_with_a_note():
    reading = formats.read(pa.table([[1]] * 4, names=["a", "a", "", "a_2"]))
    assert (reading.schema.names, len(reading.notes)) == (["a", "a_3", "col3", "a_2"], 2)


def test_astropy_columns_keep_masks_and_properties(load):
    table = Table()
    table["id"] = MaskedColumn([2**62 + 1, 0], mask=[0, 1], dtype=">i8", description="Key", meta={"ucd": "meta.id"})
    table["flux"] = MaskedColumn([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]], dtype=">f4", unit="Jy")
    table["name"], table["code"] = MaskedColumn(["Boötes", "x"], mask=[0, 1]), np.array([b"ab", b"c"])
    table["note"] = MaskedColumn(np.array(["a", "b"], object), mask=[1, 0])
    expected = {"id": [2**62 + 1, None], "flux": [[1, None], [3, 4]], "name": ["Boötes", None], "code": ["ab", "c"]}
    for source in (table, QTable(table)):
        result = load(source)
        assert result.to_pydict() == expected | {"note": [None, "b"]}
        assert result.field("id").metadata == {b"ucd": b"meta.id", b"description": b"Key"}
        assert result.field("flux").metadata == {b"unit": b"Jy"}


def test_times_become_iso_text(load):
    times = Time([51544.5, 51545.0], format="mjd")
    times[1] = np.ma.masked
    assert load(Table({"t": times}))["t"].to_pylist() == ["2000-01-01T12:00:00.000000", None]


def test_sky_coordinates_become_icrs_degrees(load):
    table = load(QTable({"place": SkyCoord(l=[0] * u.deg, b=[90] * u.deg, frame="galactic")}))
    assert table.to_pylist() == [pytest.approx({"ra": 192.85948, "dec": 27.12825}, abs=1e-4)]
    assert table.field("dec").metadata == {b"unit": b"deg", b"ucd": b"pos.eq.dec"}


def test_sky_coordinates_keep_distance_and_motion_and_avoid_names_in_use(load):
    motion = {"pm_ra_cosdec": [1] * u.arcsec / u.yr, "pm_dec": [2] * u.mas / u.yr}
    table = load(QTable({"ra": [0], "c": SkyCoord([10] * u.deg, [60] * u.deg, [5] * u.pc, **motion)}))
    expected = {"ra": 0, "c_ra": 10, "c_dec": 60, "c_distance": 5, "c_pmra": 1000, "c_pmdec": 2}
    assert table.to_pylist() == [pytest.approx(expected)]


def test_dataframes_keep_nullable_types_and_a_named_index(load):
    frame = pd.DataFrame(
        {
            "n": pd.array([2**62 + 1, None], "Int64"),
            "big": np.array([2**64 - 1, None], object),
            "kind": pd.Categorical(["star", None]),
            "name": ["a", None],
            "flux": [np.array([1.0, 2.0], ">f8"), np.array([3.0, 4.0], ">f8")],
            "when": pd.to_datetime(["2020-01-02", None]).astype("datetime64[s]"),
            7: [True, False],
        },
        index=pd.Index([10, 30], name="id"),
    )
    assert load(frame).to_pylist() == [
        {"id": 10, "n": 2**62 + 1, "big": 2**64 - 1, "kind": "star", "name": "a", "flux": [1, 2]}
        | {"when": "2020-01-02T00:00:00", "7": True},
        {"id": 30, "n": None, "big": None, "kind": None, "name": None, "flux": [3, 4], "when": None, "7": False},
    ]


def test_an_index_that_says_nothing_new_is_left_out(load):
    frame = pd.DataFrame({"id": [5, 9]}, index=[3, 1])
    assert load(frame).column_names == load(frame.set_index("id", drop=False)).column_names == ["id"]


def test_batches_are_bounded_in_rows_and_bytes():
    narrow = formats.read(pa.table({"x": np.zeros(2**20 + 5, "i1")}))
    assert [len(batch) for batch in narrow.batches] == [2**20, 5]
    wide = formats.read(Table({"x": np.zeros((5000, 1024))}))
    assert [len(batch) for batch in wide.batches] == [4096, 904]
