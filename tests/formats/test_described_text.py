"""VizieR's text, CDS and MRT tables, IPAC tables and SExtractor catalogs."""

import gzip

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import ascii
from astropy.table import MaskedColumn, Table

from targets import formats
from targets.errors import TargetsError
from targets.formats.arrays import declarations

RULE = "-" * 80 + "\n"
COLUMNS = f"""Byte-by-byte Description of file: stars.dat, more*
{RULE}   Bytes Format Units   Label  Explanations
{RULE}   1-  6  A6    ---     Name   Its name, as in
                               2 I2 deg lists
       8  A1    ---     DE-    Sign (B1950)
   9- 10  I2    deg     DEd    Declination (B1950) at Ep=1975.5
  12- 31  I20   ---     ID     ? Number
  33- 38  F6.2  mag     Vmag   *[0/20]?=-9.9 Magnitude
  40- 45  3I2   ct      N      ? Counts
{RULE}"""
ROWS = """\
Boötes -00 12345678901234567890  -9.90  1 2 3
007    +05                  ---   8.25 10  30
--a    +10                    1 ******
"""
STARS = {
    "Name": ["Boötes", "007", "--a"],
    "DE-": ["-", "+", "+"],
    "DEd": [0, 5, 10],
    "ID": [12345678901234567890, None, 1],
    "Vmag": [None, 8.25, None],
    "N": [[1, 2, 3], [10, None, 30], [None] * 3],
}
README = f"""I/1   Stars
File Summary:
{RULE} FileName  Lrecl  Records  Explanations
{RULE}ReadMe        80        .  This file
stars.dat     45        3  The stars
{RULE}
{COLUMNS}{"=" * 80}
(End)
"""
MRT = f"Title: Stars\nAuthors: None\n{'=' * 80}\n{COLUMNS}Note (1): A note\n{RULE}{ROWS}"
VIZIER = """#
#   VizieR Astronomical Server
#Coosys\tJ2000:\teq_FK5 J2000

#RESOURCE=yCat_1
#Name: I/1
#Coosys\tB1900_1950.500:\teq_FK4 B1900
#Table\tI_1_stars:
#Name: I/1/stars
#Column\t_RAJ2000\t(F8.4)\tRight ascension at Epoch=J2000\t[ucd=pos.eq.ra;meta.main]
#Column\tDE\t(F9.5)\tDeclination\t[ucd=pos.eq.dec]
#Column\tName\t(a4)\tName\t[ucd=meta.id]
#Column\tN\t(I2)\t? Count\t[ucd=meta.number]
_RAJ2000|DE|Name|N
deg|"d:m:s"| |
--------|---------|----|--
001.5000|-00 30 00|007 |05
002.0000|+10 00 00|12" |\x20\x20

"""
IPAC = r"""\EQUINOX = 'B1950'
\ ra (deg)
\ ___ right ascension
|   ra|                 id| name |  n|
|    d|               long| char |int|
|  deg|                   |      |   |
| null|               null| none |-99|
  1.5  4611686018427387905 Boötes -99
-12.25                null none     -
  null                   1  007   123
"""
SEXTRACTOR = """\
#   1 NUMBER     Running object number
#   2 FLUX_APER  Flux vector [at 5 px]     [count]
#   4 FLAGS
#   5 MAG_APER   Magnitudes                [mag]
         1      10   2.5   0  20.5000  21.5000  22.5000
         2      11   nan   3  99.0000  21.0000  22.0000
"""
SAMPLES = {"mrt": MRT, "vizier": VIZIER, "ipac": IPAC, "sextractor": SEXTRACTOR}


def assert_same(table, expected):
    assert table.column_names == expected.colnames
    for name in expected.colnames:
        values = np.ma.asarray(expected[name]).tolist()
        assert table[name].to_pylist() == [each if each == each else None for each in values], name


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("catalogs/2mass_ngc188.ecsv", 5014, {"format": "ecsv"}),
        ("formats/ecsv_gaia_archive_dr3.ecsv", 5, {"format": "ecsv"}),
        ("formats/csv_gaia_dr2.csv", 440, {"format": "csv"}),
        ("formats/csv_skyserver_table1_photo.csv", 18, {"format": "csv", "comment": "#"}),
        ("formats/mrt_taurus_spitzer.dat", 215, {"format": "mrt"}),
        ("formats/mrt_20pc_census.txt", 8, {"format": "mrt", "encoding": "utf-8-sig"}),
        ("formats/cds_open_clusters/table1.dat", 15, {"format": "cds"}),
        ("formats/cds_open_clusters/table5.dat.gz", 49, {"format": "cds"}),
        ("formats/ipac_2mass_m16.tbl", 929, {"format": "ipac"}),
    ],
)
@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_real_files_hold_what_astropy_reads(load, real_file, name, rows, options):
    path = real_file(name)
    readme = {"readme": str(path.with_name("ReadMe"))} if options["format"] == "cds" else {}
    table, expected = load(path), ascii.read(path, guess=False, **options, **readme)
    assert len(table) == rows
    assert_same(table, expected)
    for field in table.schema:
        assert (expected[field.name].unit is None) == ("unit" not in declarations(field)), field.name


def test_sextractors_last_vector_holds_what_astropy_reads(load, real_file):
    path = real_file("formats/sextractor_last_column_vector.dat")
    table, expected = load(path), ascii.read(path, format="sextractor")
    rows = [np.hstack(list(row.values())).tolist() for row in table.to_pylist()]
    assert rows == [list(row) for row in expected]
    assert table.field("MAGERR_APER").type == pa.list_(pa.float64(), 7)


def test_viziers_tables_are_listed_and_picked(load, real_file):
    path = real_file("formats/vizier_arp_two_tables.tsv")
    with pytest.raises(TargetsError, match=r"1 \(VII/192/arpord, 338 rows\), 2 \(VII/192/arplist, 592 rows\)"):
        load(path)
    assert [len(load(path, each)) for each in (1, "arpord", "VII_192_arplist", "VII/192/arplist")] == [
        338,
        338,
        592,
        592,
    ]
    lines = path.read_text().splitlines()
    start = next(number for number, line in enumerate(lines) if line.startswith("Arp|Name|VT"))
    assert_same(load(path, 2), ascii.read(lines[start:], format="basic", delimiter="|", data_start=3, guess=False))


@pytest.mark.parametrize("separator", "|;\t,")
def test_vizier_declares_types_units_and_frames(load, text_file, separator):
    table = load(text_file(VIZIER.replace("|", separator)))
    assert table.to_pydict() == {
        "_RAJ2000": [1.5, 2],
        "DE": ["-00 30 00", "+10 00 00"],
        "Name": ["007", '12"'],
        "N": [5, None],
    }
    ra, dec, _, count = map(declarations, table.schema)
    assert (ra["unit"], ra["ucd"], ra["frame"], ra["epoch"]) == ("deg", "pos.eq.ra;meta.main", "fk5", "J2000")
    assert (dec["unit"], dec["frame"], dec["equinox"], dec["epoch"]) == ("d:m:s", "fk4", "B1900", "B1950.5")
    assert count == {"ucd": "meta.number", "description": "Count"}


def test_signs_that_vizier_text_lacks_rows_are_noted(text_file):
    assert not formats.read(text_file(VIZIER)).notes
    assert "cut short" in formats.read(text_file(VIZIER[:-1])).notes[0]
    assert "limit on rows" in formats.read(text_file(VIZIER + "#INFO\tWarning=truncated result (maxtup=2)\n")).notes[0]


def test_vizier_text_that_was_trimmed_by_hand_is_a_plain_table(load, text_file):
    no_comments = VIZIER[VIZIER.index("_RAJ2000|") :]
    no_dashes = "".join(line for line in VIZIER.splitlines(True) if not line.startswith(("deg|", "---")))
    for content in (no_comments, no_dashes):
        assert load(text_file(content))["_RAJ2000"].to_pylist() == [1.5, 2]


def test_a_machine_readable_table_follows_its_description(load, text_file):
    table = load(text_file(MRT))
    assert table.to_pydict() == STARS
    assert declarations(table.field("Name")) == {"description": "Its name, as in 2 I2 deg lists"}
    assert declarations(table.field("Vmag")) == {"unit": "mag", "description": "Magnitude"}
    assert declarations(table.field("DEd"))["epoch"] == "J1975.5"
    assert load(text_file(MRT + RULE)) == load(text_file(MRT.replace(f"Note (1): A note\n{RULE}", ""))) == table
    assert load(text_file(MRT.replace("\n007", f"\n{RULE}007"))) == table
    assert load(text_file(MRT.replace("A note\n", f"A note\n{RULE}  with a table of its own\n"))) == table
    assert load(text_file(MRT.removesuffix(ROWS))).column_names == list(STARS)


@pytest.mark.parametrize("form", ["mrt", "ipac"])
def test_astropys_fixed_width_tables_are_read(load, tmp_path, form):
    table = Table({"id": MaskedColumn([2**62 + 1, 0], mask=[0, 1]), "name": ["M 31", "x"], "mag": [-0.125, 12.5]})
    table.write(tmp_path / "a.txt", format=f"ascii.{form}")
    assert_same(load(tmp_path / "a.txt"), table)


def test_a_readme_describes_the_files_beside_it(load, text_file):
    readme, stars = text_file(README, "ReadMe"), text_file(ROWS, "stars.dat")
    assert load(stars).to_pydict() == load(readme).to_pydict() == STARS
    assert load(text_file(ROWS, "STARS.DAT")).to_pydict() == STARS
    stars.with_name("STARS.DAT").unlink()
    more = text_file(gzip.compress(ROWS.encode() * 2), "more1.dat.gz")
    assert [len(each) for each in (load(more), load(readme, "more1"), load(readme, 1))] == [6, 6, 3]
    with pytest.raises(TargetsError, match=r"1 \(stars.dat, 3 rows\), 2 \(more1.dat\)"):
        load(readme)
    assert load(text_file("a,b\n1,2\n", "more.csv")).to_pydict() == {"a": [1], "b": [2]}


def test_a_readme_joins_the_pieces_of_its_table(load, text_file):
    readme, rows = text_file(README, "ReadMe"), ROWS.splitlines(True)
    with pytest.raises(TargetsError, match=r"stars\.dat, which is not beside it"):
        load(readme)
    text_file(rows[0], "stars.dat.00"), text_file(rows[2], "stars.dat.02")
    with pytest.raises(TargetsError, match=r"piece 1 of stars\.dat is missing"):
        load(readme)
    assert len(load(text_file(rows[1], "stars.dat.01"))) == 1
    assert load(readme).to_pydict() == STARS


def test_fewer_rows_than_the_readme_lists_are_refused_unless_gzip_vouches_for_them(load, text_file):
    text_file(README, "ReadMe")
    short = "".join(ROWS.splitlines(True)[:2])
    with pytest.raises(TargetsError, match="2 rows where the ReadMe lists 3, so the table seems truncated"):
        load(text_file(short, "stars.dat"))
    assert "lists 3" in formats.read(text_file(gzip.compress(short.encode()), "stars.dat.gz")).notes[0]
    with pytest.raises(TargetsError, match="truncated"):
        load(text_file(gzip.compress(ROWS.encode())[:-9], "stars.dat.gz"))


def test_an_ipac_table_follows_its_header(load, text_file):
    table = load(text_file(IPAC))
    assert table.to_pydict() == {
        "ra": [1.5, -12.25, None],
        "id": [2**62 + 1, None, 1],
        "name": ["Boötes", None, "007"],
        "n": [None, None, 123],
    }
    assert declarations(table.field("ra")) == {
        "unit": "deg",
        "description": "right ascension",
        "frame": "fk4",
        "equinox": "B1950",
    }
    assert load(text_file("|  ra| name|\n  1.5  Vega\n null  M 31\n")).to_pydict() == {
        "ra": [1.5, None],
        "name": ["Vega", "M 31"],
    }


def test_ipacs_count_of_retrieved_rows_is_noted_if_it_differs(text_file):
    assert "3 rows where RowsRetrieved says 40" in formats.read(text_file("\\RowsRetrieved = 40\n" + IPAC)).notes[0]


def test_a_sextractor_catalog_has_vectors_in_any_place(load, text_file):
    table = load(text_file(SEXTRACTOR))
    assert table.to_pydict() == {
        "NUMBER": [1, 2],
        "FLUX_APER": [[10, 2.5], [11, None]],
        "FLAGS": [0, 3],
        "MAG_APER": [[20.5, 21.5, 22.5], [99, 21, 22]],
    }
    assert declarations(table.field("FLUX_APER")) == {"unit": "count", "description": "Flux vector [at 5 px]"}


@pytest.mark.parametrize(
    "content",
    [
        "# 1 first\n# 2 second\na,b\n1,2\n",
        "# 1 first\n# 2 second\na b\n1 2\n",
        "# 1 night only\n# a b\n1 2\n",
        "# 1 first\n# 2 second\n# a b\n1\t2\n",
    ],
)
def test_numbered_comments_alone_make_no_sextractor_catalog(load, text_file, content):
    assert list(load(text_file(content)).to_pydict().values()) == [[1], [2]]


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blank lines": lambda text: "\n" + text + "\n  \n",
    "trailing spaces": lambda text: text.replace("\n", " \n"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_as_people_save_it_gives_the_clean_result(load, text_file, sample, saving):
    clean = load(text_file(SAMPLES[sample]))
    assert load(text_file(SAVINGS[saving](SAMPLES[sample]))).equals(clean, check_metadata=True)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_that_is_cut_within_its_last_row_is_refused(load, text_file, sample):
    content = SAMPLES[sample].replace("--a    +10                    1 ******\n", "").rstrip("\n")
    assert load(text_file(content)) == load(text_file(content + "\n"))
    for length in range(content.rindex("\n") + 4, len(content)):
        with pytest.raises(TargetsError, match="truncated"):
            load(text_file(content[:length]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MRT.replace("  8.25", "  8.2x"), "line 19 has '8.2x' in column 'Vmag', where the header declares a number"),
        (MRT.replace("  8.25 ", "  8.251"), "line 19 has a value that runs over the edge of a column"),
        (MRT[: MRT.index("  33- 38")], "has no end, so the file is truncated"),
        (MRT[: MRT.index("A note")], "have no end, so the file is truncated"),
        (MRT.replace("F6.2", "six"), "line 13 does not give a column's bytes"),
        (IPAC.replace("1.5  4611", "1.55554611"), "line 8 has a value that runs over the edge"),
        (IPAC[: IPAC.index("char")], "as many bars in each line"),
        ("# 1 NUMBER\n# 2000000000 FLAGS\n", "2,000,000,000 columns"),
        (SEXTRACTOR + "3 4 5\n", "line 7 has 3 cells where the header has 7"),
        (VIZIER[: VIZIER.index("#Column")], "there is no table"),
        (VIZIER[: VIZIER.index("deg|") + 6], "lacks the row of dashes"),
        (VIZIER[: VIZIER.index("|----|")], "lacks the row of dashes"),
        (VIZIER + "#INFO\tError=Time limit\n", r"VizieR answered with an error \(Time limit\)"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_faulty_file_is_refused_with_its_cause(load, text_file, content, message):
    with pytest.raises(TargetsError, match=f"stars.csv: .*{message}"):
        load(text_file(content))


@pytest.mark.parametrize("content", [MRT, IPAC, SEXTRACTOR], ids=["mrt", "ipac", "sextractor"])
def test_a_choice_of_table_is_refused_where_there_is_one(load, text_file, content):
    with pytest.raises(TargetsError, match="leave it out"):
        load(text_file(content), 2)
