import csv
import io
import json
import os
import pty
import re
import subprocess
import sys

import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from click.testing import CliRunner
from programs import run

from targets.cli import main

COMMAND = [sys.executable, "-m", "targets"]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TARGETS_STORE", "store")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "stars.csv").write_text("name,RA,Dec,z,g\n=cmd(),10,20,0.1,15\nb,11,21,0.2,99\nc,200,-5,0.3,17\n")

    def call(*arguments, status=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    call.ingested = call(
        "ingest", "stars.csv", "--name", "stars", "--role", "redshift=z", "--null", "g=99", "--unit", "g=mag"
    )
    return call


def rows(result):
    return list(csv.reader(io.StringIO(result.stdout)))


def test_ingest_reports_rows_and_roles(cli):
    assert "3 rows, 5 columns\nroles: ra=RA, dec=Dec, redshift=z" in cli.ingested.stdout


def test_pull_gives_csv_in_a_pipe_and_notes_on_standard_error(cli):
    cli("define", "shifted", "-g + dm", "--set", "dm=1")
    result = cli("pull", "stars", "-a", "name,shifted,power(z, 0) AS one", "--set", "dm=20", "--order-by", "z DESC")
    assert [row[1:] for row in rows(result)] == [["shifted", "one"], ["3", "1.0"], ["", "1.0"], ["5", "1.0"]]
    assert not rows(result)[-1][0].startswith("=")
    cli("pull", "stars", "-a", "abs_g", "--where", "dec > 0")
    assert "distance_modulus: 1 computed, 2 reused" in cli("pull", "stars", "-a", "abs_g").stderr


def test_pull_shows_a_table_on_a_terminal_without_control_sequences(cli, store):
    store.ingest(Table({"name": ["\x1b[2Jx"] * 40, "flux": [[1.5, 2]] * 40}, units={"flux": "Jy"}), name="odd")
    ours, theirs = pty.openpty()
    done = subprocess.run([*COMMAND, "pull", "odd"], stdout=theirs, stderr=subprocess.PIPE, text=True, check=True)
    lines = os.read(ours, 1 << 16).decode().splitlines()
    os.close(ours), os.close(theirs)
    assert [line.split() for line in lines[:3]] == [["name", "flux"], ["Jy"], ["\\x1b[2Jx", "[1.5", "2]"]]
    assert "the first 30 rows are shown" in done.stderr


def test_pull_writes_a_file_and_never_overwrites_unasked(cli):
    arguments = ("pull", "stars", "--where", "cone(10, 20, 3)", "-o", "near.fits", "--save-as", "near")
    cli(*arguments)
    assert sorted(Table.read("near.fits")["RA"]) == [10, 11]
    assert "exists" in cli(*arguments, status=1).stderr
    cli(*arguments, "--overwrite")
    assert len(rows(cli("pull", "near"))) == 3


def test_a_reader_that_leaves_early_causes_no_noise(cli, cat):
    process = subprocess.Popen([*COMMAND, "pull", "survey"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert b"redshift" in process.stdout.readline()
    process.stdout.close()
    assert process.communicate(timeout=60)[1] == b""


@pytest.mark.parametrize(
    "code",
    [
        "@store.calculator(unit='mag')\ndef twice(g, *, k=2):\n    return g * k\n",
        "import targets\nmine = targets.open()\nmine.calculator(lambda g, *, k=2: g * k, provides='twice')\n",
        "def _times(a, b):\n    return a * b\n\ndef twice(g, *, k=2):\n    return _times(g, k)\n",
        "def twice(g, *, k=2):\n    return g * k\n\ndef main():\n    1 / 0\n\nif __name__ == '__main__':\n    main()\n",
    ],
)
def test_define_takes_a_file_of_calculators(cli, tmp_path, code):
    (tmp_path / "calculators.py").write_text(code)
    assert cli("define", "--file", "calculators.py").stderr == "defined twice\n"
    (tmp_path / "calculators.py").unlink()
    assert rows(cli("pull", "stars", "-a", "twice", "--where", "g = 15", "--set", "k=3")) == [["twice"], ["45"]]
    assert "k=2" in cli("show", "twice").stdout


def test_false_is_false_in_any_case(cli):
    cli("define", "picked", "CASE WHEN flag THEN 1 ELSE 0 END", "--set", "flag=TRUE")
    assert rows(cli("pull", "stars", "-a", "picked", "--limit", "1", "--set", "flag=false")) == [["picked"], ["0"]]


def test_explain_and_plot(cli, tmp_path):
    assert "[3 rows missing]" in cli("explain", "stars", "-a", "abs_g", "-o", "plan.svg").stdout
    assert "After narrow_scan" in cli("explain", "stars", "--passes").stdout
    cli("plot", "stars", "z", "abs_g", "--y-range", "-30", "-10", "--set", "cosmology=WMAP9", "-o", "map.png")
    assert (tmp_path / "plan.svg").read_text().startswith("<svg")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_list_and_show_describe_the_store(cli):
    cli("define", "colour", "g - 1", "--unit", "mag")
    cli("define", "elsewhere", "u - g")
    listed = json.loads(cli("list", "--json").stdout)
    assert [(each["name"], each["kind"]) for each in listed][:2] == [("stars", "catalog"), ("colour", "definition")]
    assert "ingested catalog of 3 rows" in cli("list").stdout
    shown = json.loads(cli("show", listed[0]["id"][:10], "--json").stdout)
    assert (shown["rows"], shown["attributes"][-1]["unit"]) == (3, "mag")
    assert "colour" in shown["derivable"] and "elsewhere" not in shown["derivable"]
    assert "redshift=z" in cli("show", "stars").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pull", "stars", "--limit", "1", "--save-as", "stars"], "the name 'stars' is in use"),
        (["explain", "stars", "-o", "plan.png"], "end the name in .svg"),
        (["crossmatch", "stars", "stars.csv"], "is a file; first run `targets ingest stars.csv"),
        (["pull", "stars", "-a", "distance"], "ingest with --role parallax=COLUMN"),
        (["pull", "stars", "-a", "neighbour_count"], "pass --set neighbour_radius_arcsec=\\.\\.\\."),
        (["pull", "stars", "-o", "stars.csv"], "choose another name, or pass --overwrite"),
        (["ingest", "stars.csv", "-n", "stars"], "or pass --replace or --append"),
        (["pull", "star"], "did you mean 'stars'"),
        (["pull", "stars", "-a", "gg"], "did you mean 'g'"),
        (["pull", "stars", "--where", "g <"], "ends too early"),
        (["pull", "stars", "-o", "out.doc"], "cannot tell a format"),
        (["plot", "stars", "ra", "dec", "-o", "map.doc"], "cannot tell a picture format"),
        (["ingest", "absent.fits", "--name", "a"], "absent.fits"),
        (["define", "--file", "stars.csv"], "stars.csv"),
        (["--store", "mistyped", "show", "stars"], "there is no store in mistyped"),
    ],
)
def test_a_mistake_gives_one_message_and_no_traceback(cli, tmp_path, arguments, message):
    result = cli(*arguments, status=1)
    assert result.stdout == ""
    assert re.fullmatch(rf"error: .*{message}.*\n", result.stderr)
    assert not (tmp_path / "mistyped").exists()


def test_a_misplaced_word_gets_its_cure(cli):
    assert "as in `targets --store ... pull ...`" in cli("pull", "stars", "--store", "store", status=2).stderr
    assert "commas in a list" in cli("pull", "stars", "-a", "ra", "dec", status=2).stderr


def test_an_observing_list_does_not_make_its_folder_a_store(cli, tmp_path):
    (tmp_path / "targets.csv").touch()
    assert "there is no store in ." in cli("--store", ".", "show", "stars", status=1).stderr
    assert not (tmp_path / "targets.json").exists()


def test_the_demo_reuses_its_first_selection_and_writes_a_map(cli, tmp_path):
    shown = cli("demo").stdout
    counts = [
        [int(n.replace(",", "")) for n in found]
        for found in re.findall(r"(\S+) rows: (\S+) computed, (\S+) reused", shown)
    ]
    (first, *first_counts), (second, *second_counts) = counts
    assert first_counts == [first, 0] and second_counts == [second - first, first] and 1000 < first < second
    assert "CC-BY-SA" in shown
    assert (tmp_path / "targets-demo.png").read_bytes().startswith(b"\x89PNG")


def test_importing_and_help_load_nothing_heavy(tmp_path):
    code = "import sys, targets.cli; print(sorted({'numpy', 'sqlalchemy', 'astropy', 'pyarrow'} & set(sys.modules)))"
    assert run(tmp_path, code) == "[]"


def test_ingest_takes_split_columns_a_frame_and_a_null_for_every_column(cli, tmp_path):
    (tmp_path / "old.csv").write_text("a,b,sign,c,d,mag\n12,30,-,0,30,-99\n")
    roles = "--role", "ra=a,b", "--role", "dec=sign,c,d"
    report = cli("ingest", "old.csv", "-n", "old", *roles, "--frame", "B1950", "--null", "*=-99").stdout
    assert "  ra: joined from a, b, transformed from FK4 B1950 to ICRS\n" in report
    ra, dec, mag = rows(cli("pull", "old", "-a", "ra,dec,mag"))[1]
    expected = SkyCoord("12h30m -0d30m", frame="fk4").icrs
    assert (float(ra), float(dec), mag) == (pytest.approx(expected.ra.deg), pytest.approx(expected.dec.deg), "")


def test_pull_writes_the_format_that_is_named(cli, tmp_path):
    cli("pull", "stars", "-o", "table1.txt", "--format", "mrt")
    assert Table.read(tmp_path / "table1.txt", format="ascii.mrt")["g"].unit == "mag"
    cli("pull", "stars", "-o", "sky.hats")
    assert "3 rows" in cli("ingest", "sky.hats", "-n", "again").stdout
    assert "goes with --output" in cli("pull", "stars", "--format", "fits", status=2).stderr
