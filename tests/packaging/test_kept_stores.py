"""Stores that earlier versions wrote open whole. `kept_stores.py` tells what is in them."""

import json
import sys
import tarfile
from importlib import metadata
from pathlib import Path

import kept_stores
import numpy as np
import pytest
from astropy.cosmology import Planck18
from kept_stores import CORRECTIONS, FIRST_RELEASE, ROWS

import targets
from dbschema.engines import REVISION
from targets.snapshots import library_version

ARCHIVES = {path.name[:4]: path for path in sorted(Path(__file__).with_name("stores").glob("*.tar.xz"))}
GALAXIES = kept_stores.galaxies()
NEAR = GALAXIES[GALAXIES["Z"] < 0.1005]


def since(first):
    return pytest.mark.parametrize("kept", [each for each in ARCHIVES if each >= first], indirect=True)


@pytest.fixture
def kept(request, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "keeper")
    with tarfile.open(ARCHIVES[request.param]) as archive:
        archive.extractall(tmp_path, **{"filter": "data"} if sys.version_info >= (3, 11, 4) else {})
    # Stored values are reused only under the libraries that made them
    then, now = json.loads((tmp_path / "libraries.json").read_text()), metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: then.get(name) or now(name))
    library_version.cache_clear()
    request.addfinalizer(library_version.cache_clear)
    with targets.open(tmp_path / "store") as store:
        store.trust()
        yield store


def by_id(catalog):
    table = catalog.to_table()
    return table[np.argsort(table["id"])]


def assert_near(catalog, colour):
    found = by_id(catalog)
    assert found["id"].tolist() == NEAR["id"].tolist()
    np.testing.assert_allclose(found["colour"], colour, rtol=1e-14)
    np.testing.assert_allclose(found["abs_mag"], NEAR["mag"].value - Planck18.distmod(NEAR["Z"].value).value, rtol=1e-8)
    corrected = [None if row["kind"] is np.ma.masked else row["mag"] + 2 * CORRECTIONS[row["kind"]] for row in NEAR]
    assert (found["corrected"].tolist(), found["corrected"].unit) == (corrected, "mag")


def test_a_store_of_the_current_format_is_kept():
    assert REVISION in ARCHIVES, "run `make kept-store`"


@since("0002")
def test_every_name_has_its_id_and_its_rows(kept, tmp_path):
    assert {name: kept[name].id for name in kept} == json.loads((tmp_path / "ids.json").read_text())
    for name, rows in (("first", FIRST_RELEASE), ("galaxies@2", ROWS)):
        found = by_id(kept[name])
        assert {column: found[column].tolist() for column in GALAXIES.colnames} == {
            column: GALAXIES[column][:rows].tolist() for column in GALAXIES.colnames
        }
    assert kept["first"].pull(where="cone(137.5, -74.5, 0.01)").to_table()["id"].tolist() == [2**60 + 1]
    counts, *_ = np.histogram2d(GALAXIES["dec"], GALAXIES["ra"], (5, 7), [(-90.2, 90.2), (0, 360)])
    np.testing.assert_array_equal(kept["map"].grid(), counts)
    assert kept.verify().clean


@since("0002")
def test_saved_requests_keep_their_definitions_and_are_found_again(kept):
    first, second = NEAR["flux"].T
    assert_near(kept["old_near"], first / second)
    assert_near(kept["near"], second - first / 2)
    assert kept_stores.near(kept["galaxies@2"]).id == kept["near"].id
    assert kept.ingest(GALAXIES[:FIRST_RELEASE], name="again", roles={"redshift": "Z"}).id == kept["first"].id
    assert [len(kept.history(name)) for name in ("colour", "corrected", "first")] == [2, 1, 1]
    assert kept.history("galaxies")[0].id == kept["first"].id
    assert kept.history("galaxies")[0].author == "keeper"


@since("0002")
def test_stored_values_are_reused_and_stored_code_computes_the_rest(kept):
    stored = int((GALAXIES["mag"] > 16).sum())
    kept.gc()
    everything = kept["galaxies@2"].pull(["id", "tripled"])
    report = everything.process()
    assert (report.reused["tripled"], report.computed["tripled"]) == (stored, ROWS - stored)
    assert by_id(everything)["tripled"].tolist() == (3 * GALAXIES["Z"]).tolist()
    last = kept["galaxies@2"].pull(["corrected"], where=f"id = {2**60 + 299}", parameters={"q": 4.0})
    assert last.to_table()["corrected"].tolist() == [GALAXIES["mag"][299] + 4 * CORRECTIONS[299 % 3]]


@since("0003")
def test_matches_and_aggregates(kept):
    hosts = by_id(kept["hosts"])
    assert hosts["id"].tolist() == GALAXIES["id"][::10].tolist()
    assert hosts["radio_power"].tolist() == kept_stores.radio()["power"].tolist()
    np.testing.assert_allclose(hosts["separation"], 0.5, rtol=1e-6)
    kinds = GALAXIES["kind"].tolist()
    found = {row["kind"]: row["n"] for row in kept["kinds"].to_arrow().to_pylist()}
    assert found == {kind: kinds.count(kind) for kind in kinds}


@since("0004")
def test_edits_caveats_and_states(kept):
    expected = GALAXIES.copy()
    expected["Z"][3] = 0.5
    expected.remove_rows([4, 5])
    found = by_id(kept["galaxies"])
    assert (found["id"].tolist(), found["Z"].tolist()) == (expected["id"].tolist(), expected["Z"].tolist())
    assert ("Z", "beyond the calibration", 1) in [tuple(row) for row in kept["galaxies"].caveats()]
    assert "wrong line" in kept.history("galaxies")[2].reason
    assert [kept[name].state for name in ("galaxies", "near", "old_near")] == ["current", "stale", "invalid"]
    assert kept["near"].refresh().count() == len(NEAR) - 3


@since("0004")
def test_a_recipe_loads_and_a_frozen_table_answers_without_its_file(kept, tmp_path):
    assert sorted(kept["outside"].to_table()["power"]) == kept_stores.radio()["power"].tolist()
    with targets.open(tmp_path / "elsewhere") as other:
        other.ingest(GALAXIES[:FIRST_RELEASE], name="g", roles={"redshift": "Z"})
        other.ingest(GALAXIES[FIRST_RELEASE:], name="g", roles={"redshift": "Z"}, append=True)
        deep = other.load_recipe(tmp_path / "deep.yaml", trust=True)
        assert deep.id == kept["deep"].id
        assert by_id(deep)["tripled"].tolist() == (3 * GALAXIES["Z"][GALAXIES["mag"] > 16]).tolist()
