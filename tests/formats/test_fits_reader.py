import gzip
import io
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from targets import formats
from targets.errors import TargetsError
from targets.formats import parts
from targets.formats.fits_header import read_header


@pytest.fixture
def fits_file(tmp_path):
    def fits_file(*hdus):
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "stars.fits")
        return tmp_path / "stars.fits"

    return fits_file


def hdu(form, values, name=None, **options):
    return fits.BinTableHDU.from_columns([fits.Column("x", form, array=np.array(values), **options)], name=name)


def amend(path, keywords):
    content = path.read_bytes()
    header = fits.Header.fromstring(content[2880:5760])
    header.update(keywords)
    path.write_bytes(content[:2880] + header.tostring().encode() + content[5760:])
    return path


def arrays(form, cells, dtype):
    values = np.empty(len(cells), object)
    values[:] = [np.array(cell, dtype) for cell in cells]
    return hdu(form, values)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("catalogs/gaia_ngc188", 4876),
        ("catalogs/gaia_dr2_nearby_allsky", 4096),
        ("catalogs/sdss_2mass_galex_galaxies", 10000),
        ("formats/fits_legacy_sweep", 6),
        ("formats/ldac_decam", 950),
    ],
)
def test_real_files_equal_astropys_reading(load, samples, name, rows, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_BYTES", 100_000)
    table, expected = load(samples / f"{name}.fits"), fits.getdata(samples / f"{name}.fits", -1, memmap=False)
    assert (table.column_names, len(table)) == (expected.names, rows)
    for column in expected.names:
        np.testing.assert_array_equal(["" if v is None else v for v in table[column].to_pylist()], expected[column])


def test_colfits_equals_the_same_table_stored_by_row(load, samples):
    by_column, by_row = (
        load(samples / "formats/fits_colfits_plus_gaia.fits"),
        load(samples / "formats/fits_plus_gaia.fits"),
    )
    assert (len(by_column), str(by_column.to_pydict())) == (26, str(by_row.to_pydict()))
    assert by_column.field("ra").metadata == {
        b"unit": b"Angle[deg]",
        b"ucd": b"pos.eq.ra;meta.main",
        b"description": b"J2000 right ascension with respect to the ICRS",
    }


@pytest.mark.parametrize("rows", [2, 0])
@pytest.mark.parametrize("kind", ["uint8", "uint16", "uint32", "uint64", "int16", "int64"])
def test_integers_are_exact_at_their_limits(load, fits_file, kind, rows):
    values = [np.iinfo(kind).min, np.iinfo(kind).max][:rows]
    column = load(fits_file(fits.table_to_hdu(Table({"x": np.array(values, kind)}))))["x"]
    assert (str(column.type), column.to_pylist()) == (kind, values)


@pytest.mark.parametrize(
    ("form", "stored", "keywords", "expected"),
    [
        ("B", [127, 128, 130], {"TZERO1": -128}, pa.array([-1, 0, 2], pa.int8())),
        ("K", [2**62 + 1, -1], {"TNULL1": -1}, pa.array([2**62 + 1, None])),
        ("I", [-32768, 32767], {"TZERO1": 32768, "TNULL1": 32767}, pa.array([0, None], pa.uint16())),
        ("I", [3, -9], {"TZERO1": 10, "TSCAL1": 0.5, "TNULL1": -9}, pa.array([11.5, None])),
        ("I", [32767], {"TZERO1": 1000}, pa.array([33767])),
        ("B", [ord("T"), ord("F"), 0], {"TFORM1": "L"}, pa.array([True, False, None])),
        ("B", [0b10100000], {"TFORM1": "3X"}, pa.array([[True, False, True]], pa.list_(pa.bool_(), 3))),
        (
            "4B",
            [list(b"a\0zz"), list(b" b  "), [32] * 4],
            {"TFORM1": "4A"},
            pa.array(["a", " b", None], "large_string"),
        ),
        ("6B", [list(b"ab c  ")], {"TFORM1": "6A", "TDIM1": "(3,2)"}, pa.array(['["ab", "c"]'], "large_string")),
        ("2J", [[1, 0]], {"TNULL1": 0}, pa.array([[1, None]], pa.list_(pa.int32(), 2))),
    ],
)
def test_stored_values_mean_what_the_standard_says(load, fits_file, form, stored, keywords, expected):
    path = amend(fits_file(hdu(form, stored)), keywords)
    assert load(path)["x"].combine_chunks() == expected


@pytest.mark.parametrize("method", ["null_value", "data_mask"])
def test_astropys_masks_and_descriptions_are_understood(load, tmp_path, method):
    described = {"unit": "m", "description": "very " * 30 + "long", "meta": {"ucd": "meta.id"}}
    table = Table(
        {kind: MaskedColumn([1, 2], dtype=kind, mask=[0, 1], **described) for kind in ("i4", "u2", "u4", "u8")}
    )
    table.write(tmp_path / "a.fits", serialize_method=method)
    result = load(tmp_path / "a.fits")
    assert result.to_pydict() == {name: [1, None] for name in table.colnames}
    assert result.field("u2").metadata == {b"unit": b"m", b"ucd": b"meta.id", b"description": b"very " * 30 + b"long"}


def test_cells_of_several_dimensions_are_flattened_with_a_note(load, fits_file):
    path = fits_file(hdu("6E", np.arange(12).reshape(2, 2, 3), dim="(3,2)"))
    assert load(path)["x"].to_pylist() == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]
    assert "flattened to 6" in formats.read(path).notes[0]


def test_ascii_tables_are_read(load, fits_file):
    columns = [
        fits.Column("id", "I20", array=[2**62 + 1, -99], null="-99"),
        fits.Column("mass", "D12.4", array=[1.5e30, -2.0]),
        fits.Column("name", "A5", array=["Vega", ""]),
    ]
    table = load(fits_file(fits.TableHDU.from_columns(columns)))
    assert table.to_pydict() == {"id": [2**62 + 1, None], "mass": [1.5e30, -2.0], "name": ["Vega", None]}


def test_one_of_several_tables_must_be_picked(load, fits_file):
    path = fits_file(hdu("J", [1], "STARS"), fits.ImageHDU(np.ones((3, 3))), hdu("J", [2, 3], "GALAXIES"))
    assert [load(path, table)["x"].to_pylist() for table in ("stars", 3, "3")] == [[1], [2, 3], [2, 3]]
    for table in (None, 2, "QUASARS"):
        with pytest.raises(TargetsError, match=r"1 \(STARS, 1 rows\), 3 \(GALAXIES, 2 rows\)"):
            load(path, table)


def test_ldac_gives_the_sources_of_all_chips(load, fits_file):
    chips = [each for n in (1, 2) for each in (hdu("8A", ["SIMPLE"], "LDAC_IMHEAD"), hdu("J", [n], "LDAC_OBJECTS"))]
    assert load(fits_file(*chips))["x"].to_pylist() == [1, 2]


def test_gzipped_files_are_read(load, fits_file, text_file):
    content = gzip.compress(fits_file(hdu("D", [1.5, 2.5])).read_bytes())
    assert load(text_file(content, "a.fits.gz"))["x"].to_pylist() == [1.5, 2.5]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("length", [100, 2884, 4000, 5760, 5760 + 2880, 5760 + 7999])
def test_a_truncated_file_is_an_error(load, fits_file, text_file, length, pack):
    content = fits_file(hdu("D", np.arange(1000.0))).read_bytes()
    with pytest.raises(TargetsError, match=r"cut\.fits: .*truncated"):
        load(text_file(pack(content[:length]), "cut.fits"))


def test_a_file_cut_after_opening_is_an_error(fits_file):
    path = fits_file(hdu("D", np.arange(1000.0)))
    reading = formats.read(path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(TargetsError, match=r"stars\.fits: .*truncated"):
        list(reading.batches)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hdu("C", [1j]), "'x' holds complex numbers"),
        (lambda: fits.CompImageHDU(np.ones((4, 4), "i2")), "holds no table"),
    ],
)
def test_what_a_catalog_cannot_hold_is_refused(load, fits_file, make, message):
    with pytest.raises(TargetsError, match=message):
        load(fits_file(make()))


def test_fits_plus_gives_the_descriptions_that_the_header_has_no_room_for(load, samples, equals_astropy):
    path = samples / "formats/fits_plus_gaia.fits"
    table, described = load(path), ElementTree.fromstring(fits.getdata(path, 0, memmap=False).tobytes())
    equals_astropy(table, Table.read(path, unit_parse_strict="silent"))
    texts = [" ".join(each.findtext("DESCRIPTION").split()) for each in described.iter("FIELD")]
    assert [field.metadata[b"description"].decode() for field in table.schema] == texts
    assert max(map(len, texts)) > 500


@pytest.mark.parametrize(
    ("form", "stored", "keywords", "expected"),
    [
        ("PD()", [[1.5], [], [2, 3]], {}, [[1.5, None], [None, None], [2, 3]]),
        ("QK()", [[2**62 + 1, -1], [5]], {"TNULL1": -1}, [[2**62 + 1, None], [5, None]]),
        ("PI()", [[-32768, 32767], [0]], {"TZERO1": 32768}, [[0, 65535], [32768, None]]),
        ("PK()", [[2**63 - 1], [-(2**63), 0]], {"TZERO1": 2**63}, [[2**64 - 1, None], [0, 2**63]]),
        ("PB()", [[1, 2], [3]], {"TSCAL1": 0.5, "TZERO1": 10}, [[10.5, 11], [11.5, None]]),
        ("PB()", [list(b"TF\0"), list(b"T")], {"TFORM1": "PL"}, [[True, False, None], [True, None, None]]),
        ("PB()", [list("Boötes ".encode()), [], list(b"a\0b")], {"TFORM1": "PA"}, ["Boötes", None, "a"]),
        ("PB()", [[0b01000000, 0], [0b10000000]], {"TFORM1": "PX"}, [[False, True], [True, None]]),
    ],
)
def test_arrays_of_variable_length_are_padded(load, fits_file, form, stored, keywords, expected):
    dtype = {"D": "f8", "K": "i8", "I": "i2", "B": "u1"}[form[1]]
    assert load(amend(fits_file(arrays(form, stored, dtype)), keywords))["x"].to_pylist() == expected


def test_a_heap_in_any_order_is_read_in_pieces(load, fits_file, text_file, cuts_are_errors, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_BYTES", 200)
    cells = [[row] * (row % 3 + 1) for row in range(100)]
    content = bytearray(fits_file(arrays("PJ()", cells, "i4")).read_bytes())
    order, pointers = np.random.default_rng(0).permutation(100), np.frombuffer(content, ">i4", 200, 5760).reshape(-1, 2)
    pointers[:] = pointers[order]
    found = load(text_file(gzip.compress(content), "a.fits.gz"))["x"].to_pylist()
    assert found == [[*cells[row], None, None][:3] for row in order]
    cuts_are_errors(bytes(content), "cut.fits", range(2881, 5760 + 800 + 796, 97))
    pointers[50, 1] = 795
    with pytest.raises(TargetsError, match="'x' points outside"):
        load(text_file(bytes(content), "a.fits"))


def test_an_ldac_file_that_ends_before_a_chips_sources_is_an_error(load, fits_file):
    chip = [hdu("8A", ["SIMPLE"], "LDAC_IMHEAD"), hdu("J", [1], "LDAC_OBJECTS")]
    with pytest.raises(TargetsError, match="truncated"):
        load(fits_file(*chip, chip[0].copy()))


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"RADESYS": "ICRS", "EQUINOX": 2000.0}, {b"frame": b"icrs"}),
        ({"RADECSYS": "FK5", "EQUINOX": 1975}, {b"frame": b"fk5", b"equinox": b"J1975"}),
        ({"EQUINOX": 1950.0}, {b"frame": b"fk4", b"equinox": b"B1950"}),
        ({"EPOCH": 1950.0}, {b"frame": b"fk4", b"equinox": b"B1950"}),
        ({"RADESYS": "FK4", "EQUINOX": 1900, "RADE1": "ICRS"}, {b"frame": b"icrs"}),
        ({"EPOCH": 2015.5, "EQUINOX": "unknown"}, None),
    ],
)
def test_the_headers_frame_is_declared(fits_file, keywords, expected):
    assert formats.read(amend(fits_file(hdu("D", [1.0])), keywords)).schema[0].metadata == expected


def test_big_endian_positions_give_the_density_map_of_a_csv(store, survey, tmp_path):
    grids = []
    for name in ("a.fits", "a.csv"):
        survey[:500].write(tmp_path / name)
        grids.append(store.ingest(tmp_path / name).density("ra", "dec", 8, 8, (0, 360), (-90, 90)).grid())
    assert np.asarray(grids[0]).sum() == 500
    np.testing.assert_array_equal(*grids)


def test_headers_equal_astropys_reading(samples):
    made = fits.Header(
        {"LONG": "it's long, & " * 20 + "/ ends", "HIERARCH XT TFORM1000": "J", "BIG": 2**63, "NONE": None}
    )
    odd = ["A       = 'it's' / so", "B       = 1.5D+2", "lower   = F", "C       = 'a'' b'", "D       = ''", "END"]
    contents = [made.tostring().encode(), "".join(card.ljust(80) for card in odd).ljust(2880).encode()]
    for path in samples.glob("*/*.fits"):
        with fits.open(path) as units:
            contents += [path.read_bytes()[unit.fileinfo()["hdrLoc"] : unit.fileinfo()["datLoc"]] for unit in units]
    for content in contents:
        expected = fits.Header.fromstring(content)
        values = {
            key.upper(): expected[key] for key in expected if key not in ("", "HISTORY") and expected[key] is not None
        }
        assert read_header(io.BytesIO(content)) == values | {"COMMENT": "\n".join(expected.get("COMMENT", []))}
