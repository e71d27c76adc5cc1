"""What the header of a written file says of its Target."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from astropy.io import fits, votable
from astropy.table import Table

HEADERS = {
    "fits": lambda path: "\n".join(fits.getheader(path, 1)["HISTORY"]),
    "parquet": lambda path: pq.read_schema(path).metadata[b"recipe"].decode(),
    "hats": lambda path: pq.read_schema(path / "dataset" / "_common_metadata").metadata[b"recipe"].decode(),
    "vot": lambda path: votable.parse_single_table(path, verify="exception").description,
    "ecsv": lambda path: "\n".join(Table.read(path).meta["recipe"]),
    "h5": lambda path: "\n".join(Table.read(path).meta["recipe"]),
    "mrt": Path.read_text,
    "tex": Path.read_text,
}


def recipe(target, tmp_path, extension="parquet"):
    target.write(path := tmp_path / f"out.{extension}")
    return " ".join(HEADERS[extension](path).split())


@pytest.mark.parametrize("extension", HEADERS)
def test_the_header_has_the_id_inputs_criteria_definitions_and_parameters(store, cat, tmp_path, extension):
    store.define("shifted", "mag - dm", parameters={"dm": 11.41})
    pulled = cat.pull(["id", "shifted"], where="mag < 14 AND dec > 0", parameters={"dm": 12.5}, order_by="id", limit=3)
    text = recipe(pulled, tmp_path, extension)
    facts = [f"Target {pulled.id}", "20,000 rows", cat.id, "'survey'", "redshift=redshift", "mag < 14 AND dec > 0"]
    assert [fact for fact in (*facts, "shifted = mag - dm with dm=12.5", "id limit 3") if fact not in text] == []


def test_what_a_label_cuts_short_is_given_in_full_up_to_a_limit(cat, tmp_path):
    listed = ", ".join(map(str, range(40)))
    names = [*(f"id AS copy{each}" for each in range(9)), "mag AS last"]
    pulled = cat.pull(where=f"id IN ({listed})").pull(names, where=f"id IN ({', '.join(map(str, range(4000)))})")
    text = recipe(pulled, tmp_path)
    assert f"id IN ({listed})" in text and "last = mag" in text
    assert "1000, 1001" in text and "3999" not in text.replace(pulled.id, "").replace(cat.id, "")


def test_an_aggregate_tells_what_it_was_made_from(cat, tmp_path):
    text = recipe(cat.aggregate({"n": "count(*)"}, by="floor(mag) AS bin", where="dec > 0"), tmp_path, "fits")
    assert [fact for fact in ("count(*)", "floor(mag)", "dec > 0", cat.id) if fact not in text] == []


def test_no_folder_or_password_gets_out(store, cat, tmp_path):
    @store.calculator
    def scaled(mag, *, log, where, windows, url, query, api_token, drive, share, spaced, signed, unit="km/s"):
        return mag + len("a secret in the code")

    parameters = {
        "log": Path("/nowhere/private folder/run.log"),
        "where": "--out ~/private/maps",
        "windows": "C:\\private\\maps.txt",
        "url": "postgresql://me:private@localhost/db",
        "query": "https://localhost/tap?token=private&format=fits",
        "drive": "C:/private/maps.txt",
        "share": "\\\\private\\private\\maps.txt",
        "spaced": "postgresql://me:private private@localhost/db",
        "signed": "https://localhost/a?X-Amz-Signature=private&sig=private",
        "api_token": "private, isn't it",
    }
    pulled = cat.pull(
        ["scaled", "'file:///private/a.fits' AS file", "mag / 2 / 3 AS m"], parameters=parameters, limit=1
    )
    text = recipe(pulled, tmp_path)
    assert [word for word in ("private", "isn't", "secret", str(tmp_path)) if word in text] == []
    kept = ("run.log", "a.fits", "me:***@localhost/db", "format=fits", "km/s", "mag / 2 / 3", "calculator scaled(mag)")
    assert [fact for fact in kept if fact not in text] == []


@pytest.mark.parametrize("extension", ["vot", "parquet", "hats", "fits", "ecsv", "h5"])
def test_the_epoch_of_the_position_survives(store, survey, tmp_path, extension):
    store.ingest(survey[:5], epoch=2015.5).write(tmp_path / f"out.{extension}")
    assert store.ingest(tmp_path / f"out.{extension}").report.epoch == 2015.5
