import warnings

import h5py
import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

from targets import formats
from targets.errors import TargetsError
from targets.formats import parts


@pytest.fixture
def hdf5(tmp_path):
    def hdf5(contents, **options):
        with h5py.File(tmp_path / "stars.h5", "w", track_order=True, **options) as file:
            file.update(contents)
        return tmp_path / "stars.h5"

    return hdf5


def test_a_dataset_to_a_column_equals_h5pys_reading(load, real_file):
    path = real_file("formats/hdf5_columns_dc2.hdf5")
    with h5py.File(path) as file:
        expected = {name: values[:].tolist() for name, values in file["photometry"].items()}
    assert (len(expected["id"]), load(path).to_pydict()) == (100, expected)


@pytest.mark.parametrize("with_header", [True, False])
def test_astropys_tables_keep_nulls_and_descriptions(load, tmp_path, with_header):
    table = Table({"id": MaskedColumn([2**62 + 1, 0], mask=[0, 1]), "name": ["Boötes", "a"], "flux": [[1, 2], [3, 4]]})
    if with_header:
        table["id"].info.description, table["flux"].unit = "The key", "Jy"
    with warnings.catch_warnings(action="ignore"):  # astropy says that it drops the header.
        table.write(tmp_path / "a.h5", path="deep/stars", serialize_meta=with_header)
    found = load(tmp_path / "a.h5")
    assert found.to_pydict() == {"id": [2**62 + 1, None], "name": ["Boötes", "a"], "flux": [[1, 2], [3, 4]]}
    assert found.field("flux").metadata == ({b"unit": b"Jy"} if with_header else None)


def test_records_may_nest_and_hold_cells_of_any_length(load, hdf5):
    kinds = [("at", [("x", ">f4"), ("y", ">u8")]), ("name", h5py.string_dtype()), ("hits", h5py.vlen_dtype("i2"))]
    records = np.array([((1.5, 2**64 - 1), "星", np.array([1, 2], "i2")), ((2, 0), "", np.array([3], "i2"))], kinds)
    expected = {"at.x": [1.5, 2], "at.y": [2**64 - 1, 0], "name": ["星", ""], "hits": [[1, 2], [3, None]]}
    assert load(hdf5({"stars": records})).to_pydict() == expected


def test_columns_are_read_in_batches_with_their_attributes(load, hdf5, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_BYTES", 1000)
    columns = {"ra": np.arange(500.0), "good": np.arange(500) % 3 == 0, "flux": np.arange(1000).reshape(-1, 2)}
    path = hdf5(
        {**columns, "bands": [1, 2], "version": 3, "far": h5py.ExternalLink("other.h5", "x")}, userblock_size=512
    )
    with h5py.File(path, "r+") as file:
        file["ra"].attrs.update({"Units": np.bytes_("rad"), "description": "Right ascension"})
    table, reading = load(path), formats.read(path)
    assert table.to_pydict() == {name: values.tolist() for name, values in columns.items()}
    assert table.field("ra").metadata == {b"unit": b"rad", b"description": b"Right ascension"}
    assert max(map(len, reading.batches)) == 40
    assert [note.partition(": ")[2] for note in reading.notes] == [
        "/bands has 2 rows, not 500, and is left out",
        "far is a link, and is left out",
    ]


def test_one_of_several_tables_must_be_picked(load, hdf5):
    path = hdf5({"a/stars": np.array([(1,)], [("x", "i4")]), "galaxies/x": [2, 3]})
    assert [load(path, table)["x"].to_pylist() for table in ("stars", "/a/stars", "galaxies", 2)] == [
        [1],
        [1],
        [2, 3],
        [2, 3],
    ]
    with pytest.raises(TargetsError, match=r"1 \(a/stars, 1 rows\), 2 \(galaxies, 2 rows\)"):
        load(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"version": 1}, "holds no table"),
        ({"x": [1], "y": [1, 2]}, "/x has 1, /y has 2"),
        ({"x": [1j]}, "'x' holds values of type complex"),
    ],
)
def test_what_is_no_table_is_refused(load, hdf5, contents, message):
    with pytest.raises(TargetsError, match=message):
        load(hdf5(contents))


def test_values_in_other_files_are_not_read(load, hdf5, text_file):
    with h5py.File(path := hdf5({}), "r+") as file:
        file.create_dataset("x", (4,), "u1", external=[(text_file("mine", "other.txt"), 0, 4)])
    with pytest.raises(TargetsError, match="in other files"):
        load(path)


def test_a_file_cut_anywhere_is_an_error(hdf5, cuts_are_errors):
    cuts_are_errors(hdf5({"x": np.arange(1000)}).read_bytes(), "cut.h5")


def test_a_declared_fill_value_is_null(load, hdf5):
    path = hdf5({"mag": np.array([-99.9, 2], ">f4"), "hits": [[1, -1], [-1, 4]]})
    with h5py.File(path, "r+") as file:
        file["mag"].attrs["_FillValue"], file["hits"].attrs["_FillValue"] = -99.9, [-1]
    assert load(path).to_pydict() == {"mag": [None, 2], "hits": [[1, None], [None, 4]]}


def test_packed_numbers_are_unpacked(load, hdf5):
    path = hdf5({"mag": np.array([-1, 250], "i2"), "id": [2**62 + 1, 2]})
    with h5py.File(path, "r+") as file:
        file["mag"].attrs.update(_FillValue=-1, scale_factor=[0.01], add_offset=15.0)
        file["id"].attrs.update(scale_factor=1.0, add_offset=0.0)
    assert load(path).to_pydict() == {"mag": [None, 17.5], "id": [2**62 + 1, 2]}


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f8", 0.5), ("i8", 0.5), ("i2", "none"), ("i2", [2.0, 3.0]), ("i2", []), ("i2", np.nan)]
)
def test_a_scale_factor_that_is_not_netcdfs_changes_no_value(load, hdf5, dtype, scale):
    path = hdf5({"mass": np.array([2, 4], dtype)})
    with h5py.File(path, "r+") as file:
        file["mass"].attrs["scale_factor"] = scale
    assert load(path).to_pydict() == {"mass": [2, 4]}


def test_floats_are_unpacked_in_a_netcdf_file(load, hdf5):
    path = hdf5({"flux": [2.0, 4.0]})
    with h5py.File(path, "r+") as file:
        file.attrs["_NCProperties"], file["flux"].attrs["scale_factor"] = "version=2", 0.5
    assert load(path).to_pydict() == {"flux": [1, 2]}
