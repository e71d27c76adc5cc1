import csv
import gzip
import io
import random
import subprocess
import tempfile

import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table
from servers import program

from targets import formats
from targets.errors import TargetsError
from targets.formats import text_files, text_spool, text_tables
from targets.formats.delimited import Dialect
from targets.formats.text_types import Evidence, examined, parsed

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
    "windows-1252": CLEAN.encode("cp1252"),
    "excel's unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "title with a comma": "Stars, bright\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title as wide as most of the table": "Stars, bright\n" + CLEAN,
    "no-break spaces": CLEAN.replace("8.5", "\xa08.5"),
    "files joined": "id,name,mag\n1,Boötes I,8.5\nid,name,mag\n2,M 31,\n",
    "units": CLEAN.replace("mag\n", "mag\n,,[mag]\n"),
    "dashes for units": CLEAN.replace("mag\n", "mag\n-,,-\n"),
    "markdown": "| id | name | mag |\n|---|:---|---|\n| 1 | Boötes I | 8.5 |\n| 2 | M 31 | |\n",
    "short markdown": "| id | name | mag |\n|:-|--:|:-:|\n| 1 | Boötes I | 8.5 |\n| 2 | M 31 | |\n",
    "psql": " id | name | mag\n----+----+---\n 1 | Boötes I | 8.5\n 2 | M 31 |\n(2 rows)\n",
    "heasarc's batch": "BatchStart\n" + CLEAN.replace(",", "|") + "BatchEnd\n",
    "tst": CLEAN.replace(",", "\t") + "[EOD]\n",
    "mast's types": CLEAN.replace("mag\n", "mag\ninteger,string,float\n"),
    "mast's types as a comment": CLEAN.replace("mag\n", "mag\n#@int,string,float\n"),
    "units below commented names": "#" + CLEAN.replace("mag\n", "mag\n,,(mag)\n"),
    "simbad's null": CLEAN.replace("31,", "31,~"),
    "a spreadsheet's error": CLEAN.replace("31,", "31,#DIV/0!"),
    "boxed": "+----+\n| id | name | mag |\n+----+\n| 1 | Boötes I | 8.5 |\n| 2 | M 31 | |\n+----+\n",
    "rdb": "id\tname\tmag\nN\t8S\tN\n1\tBoötes I\t8.5\n2\tM 31\t\n",
    "fortran": CLEAN.replace("8.5", "0.85D+01"),
    "spaces": 'id name mag\n1 "Boötes I" 8.5\n2 "M 31" nan\n',
    "spaces, aligned": ' id  name        mag \r\n --  ----  ---\r\n  1  "Boötes I"  8.5 \r\n\r\n  2  "M 31"  ""\r\n',
    "spaces, single quotes": "id name mag\n1 'Boötes I' 8.5\n2 'M 31' --\n",
    "spaces, title": "Bright stars, and a galaxy\nid name mag\n1 'Boötes I' 8.5\n2 'M 31' --\n",
    "spaces, decimal commas": "id name mag\n1 'Boötes I' 8,5\n2 'M 31' --\n",
    "spaces, comments": "# id name mag\n# - - mag\n1 'Boötes I' 8.5 # sure\n#3 x 1\n2 'M 31' --\n",
    "tabs to line up": 'id\tname\t\tmag\n1\t"Boötes I"\t8.5\n2\t"M 31"\t\tnan\n',
    "tabs below a spaced comment": "# id name mag\n1\tBoötes I\t8.5\n2\tM 31\t\n",
}


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(text_files, "_CHUNK_BYTES", 64)
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(text_files, "_COLUMN_BYTES", 1)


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


def test_numbers_without_any_mark_leave_commas_decimal(load, text_file):
    assert load(text_file("a;b\n1,5;1E-05\n-0;inf\n")).to_pydict() == {"a": [1.5, 0], "b": [1e-5, float("inf")]}


@pytest.mark.parametrize("cells", ["1,234,567.5;2.5", "1.234.567,5;2,5", "1\xa0234\xa0567,5;2,5"])
def test_thousands_are_read_where_they_cannot_be_decimals(load, text_file, cells):
    assert load(text_file(f"a;b\n{cells}\n")).to_pylist() == [{"a": 1234567.5, "b": 2.5}]


def test_commas_beside_decimal_points_are_not_decimal_marks(load, text_file):
    assert load(text_file("mag;refs\n1.5;1,2\n2.5;3\n"))["refs"].to_pylist() == ["1,2", "3"]


def test_quoted_line_breaks_survive_across_blocks(load, text_file, tiny_blocks):
    assert load(text_file("n,note\n" + '1,"one,\ntwo"\n' * 50))["note"].to_pylist() == ["one,\ntwo"] * 50


@pytest.mark.parametrize("seed", range(6))
def test_cells_are_those_that_pythons_csv_reads(load, text_file, tiny_blocks, seed):
    choose = random.Random(seed).choice
    cells = ['12"', "a b", '"a,"', '"""x"""', '"p\nq"', '"r,\n"" s"', '""', "", "é", '  "t, u"', "it's", '"v\r\nw"']
    end = choose(["\n", "\r\n", "\r"])
    content = "n,a,b,c" + end + "".join(f"{n},x,{choose(cells)},{choose(cells)}{end}" for n in range(150))
    _, *rows = csv.reader(io.StringIO(content, newline=""), skipinitialspace=True)
    table = load(text_file(content))
    assert [[str(cell or "") for cell in row.values()][1:] for row in table.to_pylist()] == [row[1:] for row in rows]


@pytest.mark.parametrize("seed", range(3))
def test_the_quick_look_at_a_column_gives_what_a_look_at_every_cell_does(seed):
    rng = random.Random(seed)
    kinds = [
        "1",
        "-2",
        "0",
        "-0",
        "+3",
        "007",
        "1.0",
        "2.5",
        "12.345",
        "1e3",
        "-inf",
        "nan",
        "-nan",
        None,
        "0x1F",
        "Vega",
    ]
    kinds += [str(2**53 + 1), str(2**63), str(-(2**63)), str(2**64), f"{2**60}.0", "true", "--", "1,5", "1.5D+02", "-"]
    for _ in range(300):
        cells = pa.array(rng.choices(rng.sample(kinds, rng.randint(1, 3)), k=12), pa.large_string())
        thorough, quick = Evidence(), Evidence()
        thorough.add(cells)
        for piece in (cells[:5], cells[5:]):
            quick.merge(examined(piece, pa.null(), True)[0])
        kind, note = thorough.verdict()
        assert quick.verdict() == (kind, note), cells
        assert quick.word or quick.point_is_decimal == thorough.point_is_decimal, cells
        if kind != pa.null():
            assert str(examined(cells, pa.null(), True)[1].to_pylist()) == str(parsed(cells, kind).to_pylist())


@pytest.mark.parametrize(
    ("early", "late", "values"),
    [
        ("1", "2.5", [1.0, 2.5]),
        ("+1", "x", ["+1", "x"]),
        ("1.50", "007", ["1.50", "007"]),
        ("NA", "Vega", ["NA", "Vega"]),
        ("NA", "3", [None, 3]),
        ("true", "1", ["true", "1"]),
        ("1", str(2**63), [1, 2**63]),
        ("-1", str(2**63), ["-1", str(2**63)]),
        ("1.0", str(2**62 + 1), [1, 2**62 + 1]),
        (str(2**62 + 1), "0.5", [str(2**62 + 1), "0.5"]),
        ("1", "2,5", [1.0, 2.5]),
    ],
)
def test_a_late_cell_changes_the_type_and_no_early_value(load, text_file, tiny_blocks, early, late, values):
    column = load(text_file("n;x\n" + f"1;{early}\n" * 60 + f"1;{late}\n" * 30))["x"]
    assert repr(column.to_pylist()) == repr([values[0]] * 60 + [values[1]] * 30)


def test_a_file_is_parsed_once_unless_there_is_no_room_to_spool(load, text_file, tiny_blocks, monkeypatch, tmp_path):
    path, parses, cells = text_file("n,x\n" + "1,2\n" * 99 + "1,2.5\n"), [], text_tables.TextTable._cells
    monkeypatch.setattr(text_tables.TextTable, "_cells", lambda *given: parses.append(1) or cells(*given))
    expected, once = load(path), len(parses)
    monkeypatch.setattr(text_spool, "_SHARE_OF_FREE_SPACE", 0)
    assert (load(path), len(parses)) == (expected, 3 * once)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert load(path) == expected


def test_many_files_hold_few_descriptors(text_file, tmp_path):
    paths = [text_file(f"n,x\n{number},2\n", f"{number}.csv") for number in range(80)]
    reading = formats.read(paths)
    assert len(text_spool._open) <= 64
    assert pa.Table.from_batches(reading.batches)["n"].to_pylist() == list(range(80))


@pytest.mark.parametrize("word", ["°", "×", "±0.3", "12°30′15″", "北极星", "😀"])  # noqa: RUF001
def test_utf_8_is_never_taken_for_another_encoding(load, text_file, tiny_blocks, word):
    for shift in range(57, 61):  # across the end of a chunk
        assert load(text_file(f"a,b\n{'x' * (shift - 1)},{word}\n"))["b"].to_pylist() == [word]


def test_windows_1252_is_known_far_down_and_noted(text_file, tiny_blocks):
    reading = formats.read(text_file(("a,b\n" + "1,x\n" * 90 + "1,Ångström±µ\n").encode("cp1252")))
    assert pa.Table.from_batches(reading.batches)["b"][-1].as_py() == "Ångström±µ"
    assert "Windows-1252; if 'Ångström±µ' looks wrong" in reading.notes[0]


@pytest.mark.parametrize(
    ("last", "message"),
    [(b"1,\xf6\n", "line 93 is not UTF-8"), (b"1,\xc3", "line 93 is not UTF-8"), (b"1,2,3\n", "line 93 has 3 cells")],
)
def test_a_fault_in_a_later_block_names_its_line(load, text_file, tiny_blocks, last, message):
    with pytest.raises(TargetsError, match=message):
        load(text_file(("a,b\r\n1,ö\r\n" + "1,x\r\n" * 90).encode() + last))


def test_an_endless_quote_is_refused_at_the_limit_on_rows(load, text_file, tiny_blocks, monkeypatch):
    monkeypatch.setattr(text_files, "_MOST_ROW_BYTES", 2000)
    with pytest.raises(TargetsError, match="line 302 starts a row of over"):
        load(text_file("a,b\n" + "1,x\n" * 300 + '1,"x\n' + "1,x\n" * 900))


def test_a_row_of_units_gives_the_units(load, text_file):
    table = load(text_file("name,ra,v\n,(deg),km/s\nVega,1,2\n"))
    assert [field.metadata for field in table.schema] == [None, {b"unit": b"deg"}, {b"unit": b"km/s"}]


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
def test_numpys_savetxt_is_read(load, tmp_path, delimiter):
    values = np.random.default_rng(1).normal(size=(30, 3))
    np.savetxt(tmp_path / "a.txt", values, delimiter=delimiter, header="made by hand today\nra dec g", footer="end")
    assert load(tmp_path / "a.txt").to_pydict() == dict(zip(["ra", "dec", "g"], values.T.tolist(), strict=True))


@pytest.mark.parametrize("form", ["basic", "commented_header", "tab", "csv", "rdb", "fixed_width"])
def test_astropys_plain_tables_are_read(load, tmp_path, form):
    columns = {"id": [2**62 + 1, 2], "name": ["M 31", 'a, "b"'], "refs": ["1,a", "c"], "mag": [0.1, -2.5e-30]}
    Table(columns).write(tmp_path / "a.txt", format=f"ascii.{form}")
    assert load(tmp_path / "a.txt").to_pydict() == columns


def test_topcats_ascii_is_read(load, text_file, tmp_path):
    source = text_file('a,b,c\n1,"x ""y"" z",\n2,it\'s,3\n3,#a\\b c,4\n')
    subprocess.run([program("stilts"), "tcopy", source, tmp_path / "a.txt", "ifmt=csv", "ofmt=ascii"], check=True)
    expected = {"a": [1, 2, 3], "b": ['x "y" z', "it's", "#a\\b c"], "c": [None, 3, 4]}
    assert load(tmp_path / "a.txt").to_pydict() == expected


@pytest.mark.parametrize("content", ["a,b", "a,b\n", "a,b\n\n\n"])
def test_a_header_alone_is_an_empty_catalog(load, text_file, content):
    assert load(text_file(content)).to_pydict() == {"a": [], "b": []}


def test_a_servers_message_is_no_empty_catalog(load, text_file):
    with pytest.raises(TargetsError, match=r"only a line of words \('Service Unavailable'\)"):
        load(text_file("Service Unavailable\n", "stars.dat"))


def test_a_long_cell_is_read(load, text_file):
    assert load(text_file(f'a,b\n1,"{"x, " * 99_000}y"\n2,z\n'))["b"].to_pylist() == ["x, " * 99_000 + "y", "z"]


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
        (CLEAN.encode("utf-16-le"), "save it as CSV in UTF-8"),
        ('n,name\n1,"a"\n2,"cut sh', "line 3 opens a quote that is not closed"),
        ("n,mag\n" + "1,12.345\n" * 30 + "2,12.3", "line 32 is shorter than those above .* truncated"),
        ("ra dec\n1.5 2.5\n\n  3.5\n1 2\n", "line 4 has 1 cells where the header has 2"),
        ("My stars\nname mag\nVega 0.03\n", "line 2 looks like units or a second header"),
        ("a;b\n1,5;1.200\n", "may mark decimals or thousands"),
        ("Position,Place\nra,dec\n1,2\n", "line 2 looks like units"),
        ('a,"b\n1,2\n', "line 1 opens a quote"),
        ("Vega,18:36:56\nDeneb,20:41:25\n", "line 1 holds numbers"),
        ("1.5 2.5\n3 4\n", "line 1 holds numbers"),
        ("a,b\n1,x\0\n", "line 2 holds NUL bytes"),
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


def test_a_column_of_only_tildes_is_a_flag(load, text_file):
    assert load(text_file("id,u_mag\n1,~\n2,\n"))["u_mag"].to_pylist() == ["~", None]


@pytest.mark.parametrize("delimiter", [",", " "])
def test_the_quick_look_at_quotes_puts_the_same_characters_inside_them(delimiter):
    rng, dialect, shortened = random.Random(1), Dialect(delimiter), 0
    for _ in range(1500):
        data = "".join(rng.choices(['"', '""', ',"a"', ",", "\n", " ", "x"], k=8)).encode()
        quick, true = dialect._quote_marks(data), dialect._true_marks(data)
        others = [place for place in range(len(data) + 1) if data[place : place + 1] != b'"']
        assert (np.searchsorted(quick, others) % 2 == np.searchsorted(true, others) % 2).all(), data
        shortened += len(quick) > len(true)
    assert shortened > 20
