import io

import astropy.units as u
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits, votable
from astropy.table import Table

from targets import formats
from targets.errors import TargetsError

EXTENSIONS = ["fits", "parquet", "csv", "ecsv", "vot", "h5", "mrt", "tex"]
MRT = {"format": "ascii.mrt"}


def csv_text(table):
    stream = io.BytesIO()
    formats.write_csv(stream, table.schema, table.to_batches())
    return stream.getvalue().decode()


def without_nan(table):
    return str(table.to_pydict()).replace("nan", "None")


@pytest.mark.parametrize("name", ["a.fits", "a.FITS.gz", "a.parquet", "a.ecsv", "a.hdf5"])
def test_values_types_and_properties_come_back(load, save, awkward, name):
    result = load(save(awkward, name))
    assert without_nan(result) == without_nan(awkward)
    assert (result.schema, result.field(6).metadata) == (awkward.schema, awkward.field(6).metadata)


def test_csv_comes_back(load, save, awkward):
    scalars = awkward.drop_columns(["B-V", "flux", "hits", "flags"])
    assert load(save(scalars, "a.csv.gz")).to_pydict() == scalars.to_pydict()


@pytest.mark.parametrize(
    ("extension", "options", "misread"),
    [
        ("ecsv", {}, []),
        ("h5", {}, ["name"]),
        ("vot", {"use_names_over_ids": True}, ["huge", "name"]),
        ("fits", {}, ["good", "flags", "name"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*NULL.*")
def test_astropy_reads_the_same_values(save, awkward, extension, options, misread):
    result = Table.read(save(awkward, f"a.{extension}"), **options)
    assert result.colnames == awkward.column_names
    for name in set(result.colnames) - set(misread):
        assert result[name].tolist() == awkward[name].to_pylist(), name
    assert (result["name"][0], result["name"][2]) == ('Boötes, "I"', "-00:30:00")
    assert [int(value) for value in result["huge"]] == awkward["huge"].to_pylist()
    assert result["RA (ICRS)"].unit == "deg"
    if extension != "fits":
        assert result["RA (ICRS)"].meta["ucd"] == "pos.eq.ra;meta.main"
        assert result["RA (ICRS)"].description.startswith("Right ascension <ICRS>: long,")


@pytest.mark.filterwarnings("ignore:No table..len")
def test_astropy_reads_units_from_parquet(save, awkward):
    result = Table.read(save(awkward.select(["RA (ICRS)", "name", "flux"]).take([0, 2]), "a.parquet"))
    assert (result["RA (ICRS)"].unit, result["name"][1], result["flux"].shape) == ("deg", "-00:30:00", (2, 2))


def test_headers_carry_the_target_and_are_valid(save, awkward):
    target = "ab12" * 16
    with fits.open(save(awkward, "a.fits")) as hdus:
        hdus.verify("exception")
        assert hdus[1].header["TARGET"] == target
    assert votable.parse_single_table(save(awkward, "a.vot"), verify="exception").params[0].value == target
    assert Table.read(save(awkward, "a.ecsv")).meta["target"] == target
    assert pq.read_schema(save(awkward, "a.parquet")).metadata[b"target"] == target.encode()


@pytest.mark.parametrize("extension", ["fits", "vot"])
@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_the_null_value_is_never_a_real_one(tmp_path, kind, extension):
    limits = np.iinfo(kind)
    values = [*range(limits.min, limits.min + 256), None, limits.max]
    table = pa.table({"x": pa.array(values, kind)})
    formats.write(tmp_path / f"a.{extension}", table.schema, table.to_batches(100))
    assert Table.read(tmp_path / f"a.{extension}")["x"].tolist() == values


def test_the_largest_unsigned_integers_and_nulls_share_a_fits_column(load, save):
    table = pa.table({"x": pa.array([2**64 - 1, None, 0], pa.uint64())})
    assert load(save(table, "a.fits")) == table


@pytest.mark.parametrize("extension", ["fits", "parquet"])
def test_a_null_vector_is_written_as_null_elements(load, save, extension):
    table = pa.table({"x": pa.array([[1], None, [3]], pa.list_(pa.int32(), 1))})
    assert load(save(table, f"a.{extension}"))["x"].to_pylist() == [[1], [None], [3]]


@pytest.mark.parametrize("extension", EXTENSIONS[:6])
def test_no_rows_still_give_all_columns(save, awkward, extension):
    empty = awkward.drop_columns(["flux", "hits", "flags"]).schema.empty_table()
    path = save(empty, f"a.{extension}")
    result = pq.read_table(path) if extension == "parquet" else Table.read(path)
    assert (len(result), len(result.columns)) == (0, 8)


def test_csv_spreads_vectors_and_keeps_floats_floats():
    table = pa.table({"x": [1.0, None], "v": pa.array([[17.3, None], [None, None]], pa.list_(pa.float32(), 2))})
    assert csv_text(table) == 'x,v[0],v[1]\n1.0,17.3,\n"",,\n'


def test_rows_of_nulls_survive_csv(load, save):
    table = pa.table({"x": [None, 1, None]})
    assert load(save(table, "a.csv")) == table


def test_csv_disarms_formulas_and_nothing_else():
    formulas = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3"]
    harmless = ["-00:30:00", "+12 34 56.7", "-1.5e-3", "-12d30m", "--", "B-V"]
    table = pa.table({"=x": pa.array(formulas + harmless, pa.large_string())})
    assert csv_text(table).splitlines() == ["'=x", *(f"'{each}" for each in formulas), *harmless]


def test_a_bad_destination_is_refused_before_any_row_is_asked_for(tmp_path, text_file, awkward):
    mistakes = [
        (tmp_path / "a.xlsx", {}, "end the name in"),
        (tmp_path / "a", {"format": "fit5"}, "did you mean 'fits'"),
        (tmp_path / "a.parquet.gz", {}, "compressed already"),
        (tmp_path / "a.h5.gz", {}, "cannot write hdf5 as '.gz'"),
        (tmp_path / "a.csv.zip", {}, "cannot write csv as '.zip'"),
        (tmp_path / "absent" / "a.csv", {}, "no folder"),
        (tmp_path, {"format": "csv", "overwrite": True}, "is a folder"),
        (text_file("precious"), {}, "exists"),
    ]
    for path, options, message in mistakes:
        with pytest.raises(TargetsError, match=message):
            formats.write(path, awkward.schema, iter(pytest.fail, None), **options)
        with pytest.raises(TargetsError, match=message):
            formats.check_destination(path, **options)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, text_file, awkward, extension):
    def failing():
        yield from awkward.to_batches()
        raise KeyboardInterrupt

    path = text_file("precious", f"a.{extension}")
    with pytest.raises(KeyboardInterrupt):
        formats.write(path, awkward.schema, failing(), overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "precious")


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path, text_file, awkward):
    def racing():
        text_file("precious")
        yield from awkward.to_batches()

    with pytest.raises(TargetsError, match="exists"):
        formats.write(tmp_path / "stars.csv", awkward.schema, racing())


def test_overwrite_and_format_are_obeyed(save, text_file):
    text_file("old", "a.txt")
    assert save(pa.table({"x": [1]}), "a.txt", format="CSV", overwrite=True).read_text() == "x\n1\n"


@pytest.mark.parametrize(("names", "message"), [(["x" * 69], "too long"), (list(map(str, range(1000))), "999 columns")])
def test_what_fits_cannot_hold_is_refused(save, names, message):
    with pytest.raises(TargetsError, match=message):
        save(pa.table({name: [1] for name in names}), "a.fits")


@pytest.mark.parametrize(("extension", "options"), [("fits", {}), ("vot", {}), ("ecsv", {}), ("h5", {}), ("mrt", MRT)])
def test_units_are_spelled_so_that_astropy_reads_them_without_a_warning(save, extension, options):
    units = {"mas / yr": u.mas / u.yr, "km.s-1": u.km / u.s, "0.1nm": u.AA, "solMass": u.Msun, "1/pc3": u.pc**-3}
    fields = [pa.field(f"x{place}", pa.float64(), metadata={"unit": unit}) for place, unit in enumerate(units)]
    path = save(pa.table([[1.0]] * len(units), schema=pa.schema(fields)), f"a.{extension}")
    assert [column.unit for column in Table.read(path, **options).itercols()] == list(units.values())


def test_hdf5_rows_survive_wider_text_and_first_nulls_in_later_batches(save, tmp_path):
    columns = {
        "name": pa.array(["a", "", "bé", "c", None, "a longer one"], pa.large_string()),
        "n": [1, 2, 3, 4, 2**62 + 1, None],
        "v": pa.array([[1, 2], [3, 4], [5, None], [7, 8], [9, 10], [11, 12]], pa.list_(pa.int8(), 2)),
    }
    result = Table.read(save(pa.table(columns), "a.h5"))
    found = {name: np.ma.asarray(result[name].data).tolist() for name in result.colnames}
    assert found == pa.table(columns | {"name": columns["name"].cast(pa.large_binary())}).to_pydict()
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


@pytest.mark.parametrize(
    ("names", "message"), [(["x", "x.mask"], "nulls of another"), ([f"column_{each}" for each in range(2000)], "64 KB")]
)
def test_what_hdf5_cannot_hold_is_refused(save, names, message):
    with pytest.raises(TargetsError, match=message):
        save(pa.table({name: [1] for name in names}), "a.h5")


def test_parquet_compresses_what_repeats_and_leaves_noise(tmp_path):
    noise = np.random.default_rng(0).random(5000)
    table = pa.table({"noise": noise, "rounded": noise.round(1), "id": 2**62 + np.arange(5000)})
    formats.write(tmp_path / "a.parquet", table.schema, table.to_batches())
    group = pq.read_metadata(tmp_path / "a.parquet").row_group(0)
    assert [group.column(place).total_compressed_size < 5000 for place in range(3)] == [False, True, True]
    assert pq.read_table(tmp_path / "a.parquet") == table


def test_a_full_disk_is_reported_though_another_thread_writes(tmp_path, awkward, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(TargetsError, match=r"cannot write .*No space"):
        patch.setattr(type(tmp_path), "open", lambda *_: Full())
        formats.write(tmp_path / "a.parquet", awkward.schema, awkward.to_batches())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_unit_that_a_format_does_not_know_is_still_written(save, extension):
    units = ["nanomaggies", '"h:m:s"', "mag(AB)", "[cm/s2]", "dex(cm / s2)", "%", "1/0", "0", "Å", "m(1/2)", "electron"]
    fields = [pa.field(f"x{place}", pa.float64(), metadata={"unit": unit}) for place, unit in enumerate(units)]
    content = save(pa.table([[1.0]] * len(units), schema=pa.schema(fields)), f"a.{extension}").read_bytes()
    assert (b"nanomaggies" in content) == (extension != "csv")


def test_a_private_file_that_is_overwritten_stays_private(save):
    (path := save(pa.table({"x": [1]}), "a.csv")).chmod(0o600)
    save(pa.table({"x": [2]}), "a.csv", overwrite=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("x\n2\n", 0o600)
