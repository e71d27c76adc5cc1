import gzip

import pyarrow as pa
import pytest

from targets import formats
from targets.errors import TargetsError
from targets.formats import csv_reader

CLEAN = "id,name,mag\n1,Boötes I,8.5\n2,M 31,\n"
SAVED = {
    "skyserver": "#Table1\n" + CLEAN,
    "title": "My stars\nmade on Monday\n\n" + CLEAN,
    "padded title": "My stars,,\n,,\n" + CLEAN,
    "commented header": "# made by numpy\n# " + CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and comment": "\ufeff# a, b; c\n" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "quoted after spaces": '"id", "name", "mag"\n1, "Boötes I", 8.5\n2, "M 31", ""\n',
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "closing comment": CLEAN + "# 2 rows\n",
    "null word": CLEAN.replace("31,", "31,null"),
    "no last newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(load, text_file, content):
    assert load(text_file(content)).to_pydict() == {"id": [1, 2], "name": ["Boötes I", "M 31"], "mag": [8.5, None]}


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["4611686018427387905", ""], "int64", [2**62 + 1, None]),
        (["12345678901234567890", "+1"], "uint64", [12345678901234567890, 1]),
        (["-9223372036854775808", "NaN"], "int64", [-(2**63), None]),
        (["1", "2.5e3", "-inf"], "double", [1, 2500, float("-inf")]),
        (["1237653651835781245.0", "-2"], "int64", [1237653651835781245, -2]),
        (["1.0", "2.0"], "double", [1, 2]),
        (["382800000000000000000000000.0"], "double", [3.828e26]),
        (["\N{MINUS SIGN}4.5"], "double", [-4.5]),
        (["+05.5", "007.25"], "double", [5.5, 7.25]),
        (["True", "false", "null"], "bool", [True, False, None]),
        (["", "null"], "double", [None, None]),
        (["007", "12"], "large_string", None),
        (["-00", "12"], "large_string", None),
        (["0x1F", "12"], "large_string", None),
        (["12345678901234567890", "-1"], "large_string", None),
        (["123456789012345678901234", "1"], "large_string", None),
        (["4611686018427387905", "0.5"], "large_string", None),
        (["NA", "Vega"], "large_string", None),
        (["-", "-"], "large_string", None),
        (["T", "F"], "large_string", None),
        (["-00:30:00", "2020-01-15"], "large_string", None),
    ],
)
def test_a_column_gets_the_type_that_loses_nothing(load, text_file, cells, kind, values):
    column = load(text_file("n,x\n" + "".join(f"1,{cell}\n" for cell in cells)))["x"]
    assert (str(column.type), column.to_pylist()) == (kind, values or cells)


def test_minus_zero_keeps_its_sign(load, text_file):
    assert str(load(text_file("d,m\n-0,30\n5,0\n"))["d"].to_pylist()) == "[-0.0, 5.0]"


def test_types_hold_for_values_far_down_the_file(load, text_file):
    path = text_file("a,b,c\n" + "1,2,\n" * 1_100_000 + "1.5,x,7\n")
    table = load(path)
    assert table.schema.types == [pa.float64(), pa.large_string(), pa.int64()]
    assert table[-2:].to_pydict() == {"a": [1, 1.5], "b": ["2", "x"], "c": [None, 7]}


def test_choices_are_noted(text_file):
    notes = formats.read(text_file("Title\nid,mag,\n007,1,a\n8,faint,b\n")).notes
    expected = ["line 1 ('Title')", "'007' would lose", "'faint' is not a number", "called 'col3'"]
    assert all(words in note for words, note in zip(expected, notes, strict=True))


@pytest.mark.parametrize("content", ["#name,type\nVega,star\nM 31,galaxy\n", "name,mag\n#Vega,0\n"])
def test_a_comment_that_might_be_a_row_is_noted(text_file, content):
    assert "'#'" in formats.read(text_file(content)).notes[0]


def test_commas_beside_decimal_points_are_not_decimal_marks(load, text_file):
    assert load(text_file("mag;refs\n1.5;1,2\n2.5;3\n"))["refs"].to_pylist() == ["1,2", "3"]


def test_quoted_line_breaks_survive_across_blocks(load, text_file, monkeypatch):
    monkeypatch.setattr(csv_reader, "_BLOCK_BYTES", 64)
    assert load(text_file("n,note\n" + '1,"one,\ntwo"\n' * 50))["note"].to_pylist() == ["one,\ntwo"] * 50


@pytest.mark.parametrize("content", ["a,b", "a,b\n", "a,b\n\n\n"])
def test_a_header_alone_is_an_empty_catalog(load, text_file, content):
    assert load(text_file(content)).to_pydict() == {"a": [], "b": []}


def test_a_single_column_is_read(load, text_file):
    assert load(text_file("name\nM 31\nNGC 188\n")).to_pydict() == {"name": ["M 31", "NGC 188"]}


def test_names_stay_as_written(load, text_file):
    names = ["[4.5]", "3.6", "B-V", "2MASS", "class", "RA (ICRS)"]
    assert load(text_file(",".join(names) + "\n1,2,3,4,5,6\n")).column_names == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# c\na,b,c\n1,2,3\n\n4,5\n", "line 5 has 2 cells where the header has 3"),
        ("a,b\n1,2\n1,2\n3,4,5\n", "line 4 has 3 cells"),
        ("a,b,c\nx,1,2,3\ny,1,2,3\n", "line 2 has 4 cells"),
        ("1,2.5\n3,4.5\n", "line 1 holds numbers where the column names should be"),
        ("a;b\nx;1,234\n", "may mark decimals or thousands .*'1,234' on line 2"),
        ('n,name\n1,a\n2,"b\n3,c\n4,d\n', "line 3 opens a quote"),
        ("a,b\n1,Boötes\n".encode("cp1252"), "line 2 is not UTF-8"),
        (("a,b\n" + "1,x\n" * 9000 + "1,ö\n").encode("cp1252"), "line 9002 is not UTF-8"),
        (CLEAN.encode("utf-16"), "save it as CSV in UTF-8"),
        ("a;b\n1,5;1.200\n", "may mark decimals or thousands"),
        ("ra,dec\ndeg,deg\n1,2\n", "line 2 looks like units"),
        ('a,"b\n1,2\n', "line 1 opens a quote"),
        ("Vega,18:36:56\nDeneb,20:41:25\n", "line 1 holds numbers"),
        ("ra dec\n1.5 2.5\n", "no comma, semicolon, tab or bar"),
        ("# nothing\n\n", "only comments"),
        (gzip.compress(("a,b\n" + "".join(f"{n},2\n" for n in range(50_000))).encode())[:-200], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_faulty_or_ambiguous_file_is_refused_with_its_cause(load, text_file, content, message):
    with pytest.raises(TargetsError, match=f"stars.csv: .*{message}"):
        load(text_file(content))


def test_skyserver_ids_are_exact(load, samples):
    path = samples / "formats/csv_skyserver_table1_photo.csv"
    assert load(path)["objid"].to_pylist() == [int(line.split(",")[2]) for line in path.read_text().split()[2:]]


def test_openngc_keeps_its_southern_declinations(load, samples):
    dec = load(samples / "catalogs/openngc.csv")["Dec"]
    assert (len(dec), dec.null_count, sum(each.startswith("-00") for each in dec.drop_null().to_pylist())) == (
        13969,
        7,
        145,
    )
