import csv
import io
import re

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from click.testing import CliRunner

from targets.cli import main


@pytest.fixture
def cli(store, cat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        result = CliRunner().invoke(main, ["--store", "store", *line.split()], catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return call


@pytest.mark.parametrize(
    ("options", "ask"),
    [
        (
            "redshift mag --width 9 --height 7 --x-log --y-range 22 14 -r mean(dec),count -w dec>0 --shade log",
            lambda cat: cat.density(
                "redshift", "mag", 9, 7, None, (22, 14), ["mean(dec)", "count"], "dec>0", x_log=True
            ),
        ),
        ("ra dec --scatter --x-forward --spread 2", lambda cat: cat.scatter("ra", "dec", x_reversed=False)),
        (
            "abs_mag --bins 12 --x-range -26 -14 --set cosmology=WMAP9",
            lambda cat: cat.histogram("abs_mag", 12, (-26, -14), parameters={"cosmology": "WMAP9"}),
        ),
        (
            "--frame galactic --center 0 -80 --radius-deg 20 --order 4 --cmap magma",
            lambda cat: cat.skymap(4, frame="galactic", center=(0, -80), radius_deg=20),
        ),
    ],
)
def test_plot_makes_the_view_that_python_would(cli, store, cat, tmp_path, options, ask):
    cli(f"plot survey {options} -o view.png --save-as view")
    assert store["view"] == ask(cat)
    assert (tmp_path / "view.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_view_is_written_as_fits_or_a_table_and_replaces_neither_unasked(cli, store, cat, survey):
    store["counts"] = cat.histogram("mag", 8, (14, 22))
    for name in ("counts.fits", "counts.csv", "counts.h5", "counts.ecsv.gz"):
        assert "Target" in cli(f"plot counts -o {name} --progressive").stderr
        assert "exists" in cli(f"plot counts -o {name}", status=1).stderr
    expected = np.histogram(survey["mag"], 8, (14, 22))[0]
    np.testing.assert_array_equal([fits.getdata("counts.fits"), Table.read("counts.csv")["count"]], [expected] * 2)
    written = Table.read("counts.h5")
    assert written["count"].tolist() == expected.tolist() and written.meta["target"] == store["counts"].id
    assert f"id {cat.id}" in "".join(written.meta["recipe"])


def test_a_file_is_ingested_and_drawn(cli, store, survey):
    survey[:500].write("new.fits")
    assert "500 sources" in cli("plot new.fits ra dec -o new.png").stderr
    assert store["new"].count() == 500
    assert "as 'new'" in cli("plot new.fits ra dec -o new.png").stderr
    survey[:400].write("new.fits", overwrite=True)
    other = re.search(r"as (\w+), since 'new' is another catalog", cli("plot new.fits ra dec -o new.png").stderr)[1]
    assert (store["new"].count(), store[other].count()) == (500, 400)


def test_aggregate_prints_the_groups(cli, survey):
    rows = list(csv.reader(io.StringIO(cli("aggregate survey n=count(*) median(mag) --by dec>0").stdout)))
    north = survey[survey["dec"] > 0]
    assert rows[0] == ["dec>0", "n", "median(mag)"]
    assert (int(rows[2][1]), float(rows[2][2])) == (len(north), pytest.approx(np.median(north["mag"])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("mag --width 3", "a histogram has no --width"),
        ("ra dec --order 3", "a density has no --order"),
        ("--scatter", "needs X and Y"),
        ("--center 1 2", "needs both"),
        ("ra dec --width 100000 --height 100000", "over the limit"),
        ("ra dec -r mag", "as in mean(mag)"),
    ],
)
def test_options_that_do_not_fit_are_refused(cli, options, message):
    assert message in cli(f"plot survey {options} -o view.png", status=1).stderr


def test_a_picture_of_a_file_that_needs_a_calculator_waits_for_the_ingest(cli, store, survey):
    survey[:500].write("new.fits")
    assert "500 sources" in cli("plot new.fits --frame galactic --order 1 -o new.csv --save-as view").stderr
    assert store["view"] == store["new"].skymap(1, frame="galactic")


def test_a_saved_view_is_explained(cli, store, cat):
    store["view"] = view = cat.histogram("abs_mag")
    assert view.label in cli("explain view").stdout
    assert "WMAP9" in cli("explain view --set cosmology=WMAP9").stdout
    assert "is a view" in cli("explain view --limit 0", status=1).stderr
