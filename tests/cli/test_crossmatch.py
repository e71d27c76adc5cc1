import json

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.units import arcsec
from click.testing import CliRunner

from targets.cli import main


@pytest.fixture
def sides(store):
    rng = np.random.default_rng(5)
    tables = [
        Table({"id": range(n), "ra": rng.uniform(-0.1, 0.1, n) % 360, "dec": rng.uniform(0, 0.2, n)})
        for n in (300, 400)
    ]
    for name, table in zip("ab", tables, strict=True):
        table["parallax"] = rng.uniform(1, 3, len(table))
        store.ingest(table, name)
    return tables


@pytest.fixture
def cli(sides, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        result = CliRunner().invoke(main, ["--store", "store", "crossmatch", *line.split()], catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return call


def partners(left, right, radius):
    ours, theirs = (SkyCoord(each["ra"], each["dec"], unit="deg") for each in (left, right))
    return (ours[:, None].separation(theirs[None]) <= radius * arcsec).sum(axis=1)


@pytest.mark.parametrize("options", ["", "--find all", "--how anti"])
def test_it_counts_the_left_sources(cli, sides, options):
    counts = partners(*sides, 20)
    lines = [line.rsplit(maxsplit=1) for line in cli(f"a b -r 20 {options}").stdout.splitlines()[:3]]
    expected = {"matched": (counts > 0).sum(), "unmatched": (counts == 0).sum(), "multiply matched": (counts > 1).sum()}
    assert {name: int(count) for name, count in lines} == expected
    assert min(expected.values()) > 20


def test_it_selects_writes_names_and_plots(cli, sides, store, tmp_path):
    left, right = sides
    options = "--find all -w distance<500 --right-where id<200 --set parallax_zero_point_mas=0.5 -a id,b_id,separation"
    found = json.loads(cli(f"a b -r 20 {options} -o pairs.fits --save-as pairs --plot sep.png --json").stdout)
    counts = partners(left[left["parallax"] > 2.5], right[:200], 20)
    assert (found["matched"], found["unmatched"]) == ((counts > 0).sum(), (counts == 0).sum())
    written = Table.read("pairs.fits")
    assert (written.colnames, len(written), store["pairs"].id) == (
        ["id", "b_id", "separation"],
        counts.sum(),
        found["id"],
    )
    assert (tmp_path / "sep.png").read_bytes().startswith(b"\x89PNG")


def test_a_parameter_holds_for_a_side_that_was_saved_under_another_value(cli, sides, store):
    store["near"] = store["b"].pull(where="distance < 500")
    found = json.loads(cli("a near -r 20 -w distance<500 --set parallax_zero_point_mas=0.5 --json").stdout)
    assert found["matched"] == (partners(*(each[each["parallax"] > 2.5] for each in sides), 20) > 0).sum()


def test_a_parameter_without_a_default_reaches_criteria_and_attributes(cli, sides):
    left, right = sides
    crowded = left[partners(left, left, 30) > 1]
    found = json.loads(cli("a b -r 20 -w neighbour_count>0 --set neighbour_radius_arcsec=30 --json").stdout)
    assert (found["matched"] + found["unmatched"], found["matched"]) == (
        len(crowded),
        (partners(crowded, right, 20) > 0).sum(),
    )
    cli("a b -r 20 -a b_id,b_neighbour_count --set neighbour_radius_arcsec=30 -o pairs.fits")
    written = Table.read("pairs.fits")
    assert written["b_neighbour_count"].tolist() == (partners(right, right, 30) - 1)[written["b_id"]].tolist()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a c", "no Target 'c'"),
        ("a b -r -1", "radius_arcsec"),
        ("a b --propagate", "ingest it with --epoch 2015.5,"),
        ("a b --set q=1", "the parameter 'q'"),
        ("a b --plot x.txt", "picture"),
    ],
)
def test_mistakes_get_one_message(cli, line, cause):
    result = cli(line, status=1)
    assert cause in result.stderr
    assert not result.stdout
