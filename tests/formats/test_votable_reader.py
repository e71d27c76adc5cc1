import base64
import io
import re
import struct
import tracemalloc
import warnings
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import votable
from astropy.table import MaskedColumn, Table

from targets import formats
from targets.errors import TargetsError
from targets.formats import limits, parts, votable_document, votable_tabledata

ENCODINGS = ["tabledata", "binary", "binary2"]
INTEGER = '<FIELD name="x" datatype="int"/>'


def document(fields, data, before="", after="", table=""):
    return (
        f'<?xml version="1.0"?>\n<VOTABLE version="1.4"><RESOURCE>{before}<TABLE {table}>{fields}'
        f"<DATA>{data}</DATA></TABLE>{after}</RESOURCE></VOTABLE>"
    )


def cells(*values):
    return f"<TABLEDATA>{''.join(f'<TR><TD>{value}</TD></TR>' for value in values)}</TABLEDATA>"


def stream(content, tag="BINARY"):
    return f'<{tag}><STREAM encoding="base64">{base64.encodebytes(content).decode()}</STREAM></{tag}>'


def by_astropy(source, encoding):
    with warnings.catch_warnings(action="ignore"):
        parsed = votable.from_table(source) if isinstance(source, Table) else votable.parse(io.BytesIO(source.encode()))
        parsed.to_xml(written := io.BytesIO(), tabledata_format=encoding)
    return written.getvalue()


@pytest.fixture
def read(load, text_file):
    return lambda content, table=None: load(text_file(content, "stars.vot"), table)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(votable_document, "CHUNK_BYTES", 37)
    monkeypatch.setattr(votable_tabledata, "_BATCH_CELLS", 200)
    monkeypatch.setattr(parts, "BATCH_BYTES", 3000)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("catalogs/sdss_dr9_field.vot", 12405),
        ("catalogs/2mass_psc_field.vot", 683),
        ("formats/vot_tabledata_vizier_sdss12.vot", 50),
        ("formats/vot_tabledata_simbad.vot", 1298),
        ("formats/vot_tabledata_irsa_2mass.xml", 18),
        ("formats/vot_binary_vizier_gaia_dr3.b64", 50),
        ("formats/vot_binary2_gaia_dr3.vot", 1),
        ("formats/vot_binary2_gaia_dr2_nulls.xml", 3),
    ],
)
def test_real_files_equal_astropys_reading(load, real_file, equals_astropy, name, rows):
    # astropy would cut SIMBAD's positions to their declared width, and read its empty integers as 0.
    content = real_file(name).read_bytes().replace(b'arraysize="13"', b'arraysize="*"')
    content = content.replace(b'<VOTABLE version="1.1"', b'<VOTABLE version="1.3"')
    with warnings.catch_warnings(action="ignore"):
        expected = votable.parse_single_table(io.BytesIO(content)).to_table(use_names_over_ids=True)
    table = load(real_file(name))
    assert len(table) == rows
    equals_astropy(table, expected)


def test_aladins_export_is_read(load, real_file):
    path = real_file("formats/vot_tabledata_aladin_export.vot")
    expected = [float(row[0].text) for row in ElementTree.parse(path).iterfind(".//{*}TR")]
    assert (len(expected), load(path)["_RAJ2000"].to_pylist()) == (374, expected)


def test_one_of_viziers_tables_must_be_picked(load, real_file):
    path = real_file("formats/vot_multitable_vizier.xml")
    with pytest.raises(TargetsError, match=r"several tables.*: 1 \(ReadMeObj\), 2 .* and 320 more"):
        load(path)
    tables = list(ElementTree.parse(path).iterfind(".//{*}TABLE"))
    last = [table for table in tables if table.find(".//{*}TR") is not None][-1]
    assert len(load(path, 1)) == 5
    assert load(path, last.get("name"))[0].to_pylist() == [float(row[0].text) for row in last.iterfind(".//{*}TR")]


def test_gaia_and_simbad_declare_frames_epochs_and_units(real_file):
    gaia = formats.read(real_file("formats/vot_binary2_gaia_dr2_nulls.xml")).schema
    assert [gaia.field("ra").metadata[key] for key in (b"frame", b"epoch")] == [b"icrs", b"J2015.5"]
    assert (
        formats.read(real_file("formats/vot_tabledata_simbad.vot")).schema.field("RA").metadata[b"unit"] == b'"h:m:s"'
    )


@pytest.mark.parametrize("encoding", ["tabledata", "binary2"])
def test_random_tables_that_astropy_wrote_come_back_across_any_boundaries(read, equals_astropy, small_pieces, encoding):
    rng, rows = np.random.default_rng(3), 120
    words = ["".join(rng.choice(list("aZ<&é星"), size)) for size in rng.integers(0, 9, rows)]
    columns = {kind: rng.integers(0, np.iinfo(kind).max, rows, kind) for kind in ("u1", "i2", "i4", "i8")}
    columns |= {"f4": rng.random(rows, "f4"), "f8": rng.random(rows), "good": rng.random(rows) < 0.5}
    columns |= {"fixed": np.array(words), "free": np.array(words, object)}
    columns["ascii"] = np.array([f"J{row}".encode() for row in range(rows)])
    table = Table({name: MaskedColumn(values, mask=rng.random(rows) < 0.2) for name, values in columns.items()})
    table["flux"] = rng.random((rows, 3))
    if encoding == "tabledata":  # There astropy writes a null bit as 0.
        table["good"].mask = False
    equals_astropy(read(by_astropy(table, encoding)), table)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ('"long"><VALUES null="-1"/', [2**62 + 1, -1], [2**62 + 1, None]),
        ('"boolean"', ["T", "?", "false", "1"], [True, None, False, True]),
        ('"boolean" arraysize="3"', ["T ? F"], [[True, None, False]]),
        ('"bit"', [1, 0], [True, False]),
        ('"bit" arraysize="9"', ["100000001"], [[True, *[False] * 7, True]]),
        ('"bit" arraysize="*"', ["1 0", "1"], [[True, False], [True, None]]),
        ('"long" arraysize="*"', ["1 2", "", "3"], [[1, 2], [None, None], [3, None]]),
        ('"short" arraysize="2x*"', ["1 2 3 4", "5 6"], [[1, 2, 3, 4], [5, 6, None, None]]),
        ('"float" arraysize="2x2"', ["1 2 3 4"], [[1, 2, 3, 4]]),
        ('"unicodeChar" arraysize="*"', ["Boötes 星", ""], ["Boötes 星", None]),
        ('"char" arraysize="*" xtype="timestamp"', ["2020-01-02T03:04:05"], ["2020-01-02T03:04:05"]),
        ('"char" arraysize="*"', ["long " * 9999 + "."], ["long " * 9999 + "."]),
    ],
)
def test_every_encoding_gives_the_same_values(read, encoding, declared, given, expected):
    text = document(f'<FIELD ID="col_1" name="ra" datatype={declared}></FIELD>', cells(*given))
    assert read(text if encoding == "tabledata" else by_astropy(text, encoding)).to_pydict() == {"ra": expected}


@pytest.mark.parametrize(
    ("declared", "data", "expected"),
    [
        ('"int"', cells(" +7 ", "0x1F", "NaN", "null", "", "3.0"), [7, 31, None, None, None, 3]),
        ('"double"', cells("+Inf", "-Inf", "null", "+01.5"), [np.inf, -np.inf, None, 1.5]),
        ('"float"><VALUES null="-99.9"/', cells(-99.9, 1), [None, 1]),
        ('"int" arraysize="2"', cells("1,2", "", "null"), [[1, 2], [None, None], [None, None]]),
        ('"int" arraysize="1"', cells(5), [5]),
        ('"char"', cells("007", "<![CDATA[</TABLEDATA>]]>", "a<!-- </TABLEDATA> -->b"), ["007", "</TABLEDATA>", "ab"]),
        ('"char" arraysize="2x*"', cells("abc ", "d"), ['["ab", "c"]', '["d"]']),
        ('"char" arraysize="2x*"', stream(b"\0\0\0\4abc\0"), ['["ab", "c"]']),
        ('"char" arraysize="*"', stream(b"\0\0\0\3a\0b\0\0\0\2\xc3\xb6"), ["a", "ö"]),
        ('"char" arraysize="2"', stream(b"\x80\xff\xff\0a ", "BINARY2"), [None, "a"]),
        ('"unicodeChar" arraysize="3"', stream("🔭\0é星 ".encode("utf-16-be")), ["🔭", "é星"]),
        ('"bit" arraysize="*"', stream(b"\0\0\0\2\x40\0\0\0\1\x80"), [[False, True], [True, None]]),
        ('"short" arraysize="2"', stream(b"\x80\0\1\0\2\0\0\3\0\4", "BINARY2"), [[None, None], [3, 4]]),
        ('"short"', '<BINARY><STREAM encoding="base64">AAE=AAI</STREAM></BINARY>', [1, 2]),
        ('"short"', "<BINARY><STREAM>AAE&#13;\n<![CDATA[AAg==]]></STREAM></BINARY>", [1, 2]),
        ('"int"', "<TABLEDATA/>", []),
        ('"int"', stream(b""), []),
    ],
)
def test_cells_as_services_write_them(read, small_pieces, declared, data, expected):
    assert read(document(f'<FIELD name="x" datatype={declared}></FIELD>', data))["x"].to_pylist() == expected


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\n\n" + text,
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace('"1.0"', '"1.0" encoding="ISO-8859-1"').encode("latin-1"),
        lambda text: text.replace("<DATA>", "<!-- <TABLEDATA> --><DATA>").replace("><", ">\r\n<"),
        lambda text: re.sub("<(/?)(?=[A-Z])", r"<\1v:", text).replace(' version="1.4"', ' xmlns:v="urn:votable"'),
    ],
)
def test_documents_as_people_save_them(read, saved):
    assert read(saved(document('<FIELD name="é" datatype="char"/>', cells("ö")))).to_pydict() == {"é": ["ö"]}


def test_a_table_may_borrow_its_columns_from_one_without_data(read):
    text = document("", cells(1), before=f'<TABLE ID="form">{INTEGER}</TABLE>', table='ref="form"')
    assert read(text).to_pydict() == {"x": [1]}


@pytest.mark.parametrize(
    ("before", "reference", "expected"),
    [
        ('<COOSYS ID="c" system="eq_FK4" equinox="1950."/>', 'ref="c"', {b"frame": b"fk4", b"equinox": b"B1950"}),
        ('<COOSYS ID="c" system="galactic"/><COOSYS ID="d" system="ICRS"/>', 'ref="c"', {b"frame": b"galactic"}),
        ('<COOSYS ID="c" system="ICRS" epoch="2016.0"/>', "", {b"frame": b"icrs", b"epoch": b"J2016"}),
        (
            '<COOSYS ID="c" system="ecl_FK5"/><GROUP ref="c"><FIELDref ref="f"/></GROUP>',
            'ID="f"',
            {b"frame": b"ecliptic"},
        ),
        ('<COOSYS ID="c" system="galactic"/>', "", None),
        ('<COOSYS ID="c" system="eq_FK4"/><COOSYS ID="d" system="ICRS"/>', "", None),
    ],
)
def test_frames_are_declared(read, before, reference, expected):
    text = document(f'<FIELD name="x" datatype="double" {reference}/>', cells(1), before)
    assert read(text).field("x").metadata == expected


@pytest.mark.parametrize("data", [cells(1), stream(b"\0\0\0\1")])
def test_what_a_service_says_after_the_rows_is_heeded(text_file, data):
    def opened(after):
        before = '<INFO name="QUERY_STATUS" value="OK"/>'
        return formats.read(text_file(document(INTEGER, data, before, after), "a.vot"))

    assert opened("").notes == ()
    assert "only a part of the result" in opened('<INFO name="QUERY_STATUS" value="OVERFLOW"/>').notes[0]
    with pytest.raises(TargetsError, match=r"reports an error \('out of memory'\)"):
        opened('<INFO name="QUERY_STATUS" value="ERROR">out of\n memory</INFO>')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<VOTABLE><RESOURCE><INFO name="QUERY_STATUS" value="ERROR">no ra</INFO></RESOURCE></VOTABLE>', "'no ra'"),
        ('<VOTABLE><INFO ID="Error" value="radius too large"/></VOTABLE>', "'radius too large'"),
        ("<VOTABLE><RESOURCE/></VOTABLE>", "holds no table"),
        ('<!DOCTYPE VOTABLE [<!ENTITY e SYSTEM "other.txt">]><VOTABLE>&e;</VOTABLE>', "declares XML entities"),
        (document(INTEGER, '<BINARY><STREAM href="rows.bin"/></BINARY>'), "is not followed"),
        (document(INTEGER, stream(b"SIMPLE", "FITS")), "encoded as FITS"),
        (document(INTEGER, cells(1, "2</TD><TD>3")), "row 2 has 2 cells where there are 1"),
        (document(INTEGER, cells("1</TR>")), "not valid XML"),
        (document(INTEGER, cells("1.5")), "'x' holds '1.5', which is no int"),
        (document(INTEGER, cells(2**31)), "'2147483648', which is no int"),
        (document(INTEGER, cells(1), table='nrows="2"'), "declares 2 rows and holds 1"),
        (document(INTEGER, stream(bytes(4)), table='nrows="2"'), "declares 2 rows and holds 1"),
        (document(INTEGER, stream(bytes(7))), "truncated in row 2"),
        (document(INTEGER, "<BINARY><STREAM>AA*A</STREAM></BINARY>"), "not base64"),
        (document('<FIELD name="x" datatype="int" arraysize="2"/>', cells("1 2", "3")), "1 values in row 2"),
        (document('<FIELD name="x" datatype="int" arraysize="*"/>', stream(b"\0\0\0\2\0\0\0\1")), "truncated in row 1"),
        (document('<FIELD name="x" datatype="int" arraysize="*"/>', stream(b"\xff" * 8)), "a cell of 17,179,869,180"),
        (document('<FIELD name="x" datatype="long" arraysize="99999x99999"/>', cells()), "a cell of 79,998,400,008"),
        (document('<FIELD name="x" datatype="floatComplex"/>', cells()), "complex numbers"),
        (document('<FIELD name="x" datatype="real"/>', cells()), "unknown datatype 'real'"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(TargetsError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_cut_anywhere_is_an_error(cuts_are_errors, encoding):
    content = by_astropy(Table({"x": np.arange(40), "name": np.array(["Vega"] * 40, object)}), encoding).rstrip()
    cuts_are_errors(content, "cut.vot", range(1, len(content), 11))


def test_a_binary_stream_with_variable_text_is_read_in_bounded_memory(text_file, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_BYTES", 1 << 17)
    monkeypatch.setattr(votable_document, "CHUNK_BYTES", 1 << 16)
    block = b"".join(struct.pack(">ii", row, row % 50) + b"n" * (row % 50) for row in range(1000))
    path = text_file(
        document(INTEGER + '<FIELD name="n" datatype="char" arraysize="*"/>', stream(block * 400)), "a.vot"
    )
    next(formats.read(path).batches)  # Loading the kernels takes memory too.
    tracemalloc.start()
    total = sum(pa.compute.sum(batch["x"]).as_py() for batch in formats.read(path).batches)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 400 * sum(range(1000))
    assert peak < path.stat().st_size / 10


def test_a_huge_cell_is_refused_before_its_end(read, small_pieces, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELL_BYTES", 100)
    with pytest.raises(TargetsError, match="'x' has a cell of 814 bytes"):
        read(document('<FIELD name="x" datatype="char" arraysize="*"/>', cells("a", "b" * 5000)))
