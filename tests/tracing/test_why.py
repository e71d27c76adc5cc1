import getpass
import json

import memory_backend
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.cosmology import WMAP9
from astropy.table import Table

import targets
from targets import TargetsError

BIG = 2**62 + 1


def leaves(account):
    return {(a.details["column"], a.details["file"], a.details["row"]) for a in account.walk() if a.kind == "ingested"}


@pytest.fixture
def table():
    rows = np.arange(12)
    return Table(
        {"id": rows + BIG, "ra": 300 - 20.0 * rows, "dec": rows - 5.0, "Z": (rows + 1) / 50, "mag": rows + 10.0}
    )


@pytest.fixture
def cat(store, table, tmp_path):
    table[:5].write(tmp_path / "a.fits")
    table[5:9].write(tmp_path / "b.csv")
    table[9:].write(tmp_path / "c.fits")
    store.ingest([tmp_path / "a.fits", tmp_path / "b.csv"], name="cat", roles={"redshift": "Z"})
    return store.ingest(tmp_path / "c.fits", name="cat", append=True, table=1)


def test_every_row_leads_back_to_its_file_and_its_row_there(cat, table):
    places = [("a.fits", row) for row in range(5)] + [("b.csv", row) for row in range(4)]
    places += [("c.fits", row) for row in range(3)]
    pulled = cat.pull(["id", "redshift"], order_by="mag DESC")
    for row in range(12):
        account = pulled.why(row, "redshift")
        assert (account.value, leaves(account)) == (table["Z"][11 - row], {("Z", *places[11 - row])})
    assert "column Z of row 2 in c.fits, table 1" in str(pulled.why(0, "redshift"))


def test_a_row_of_a_hats_catalog_leads_to_its_partition(store, cat, tmp_path):
    cat.write(tmp_path / "sky.hats")
    account = store.ingest(tmp_path / "sky.hats").pull(where="mag = 17").why(0, "mag")
    ((_, file, row),) = leaves(account)
    assert pq.ParquetFile(tmp_path / file).read()["mag"][row].as_py() == 17
    assert file.startswith("sky.hats/dataset/")


def test_it_says_plainly_when_the_file_is_unknown(store, table):
    account = store.ingest(table).pull(where="mag = 13").why(0, "mag")
    assert leaves(account) == {("mag", None, 3)}
    assert "whose name the store does not have" in account.how


def test_it_gives_each_definitions_version_parameters_and_inputs(store, cat):
    store.define("dimmed", "mag + 1")
    store.define("dimmed", "mag + extra", parameters={"extra": 0.5}, unit="mag")

    @store.calculator(unit="mag")
    def evolved(abs_dimmed, redshift, *, q=1.6):
        return abs_dimmed + q * redshift

    pulled = cat.pull(["evolved"], where="mag = 16", parameters={"q": 1.0, "cosmology": "WMAP9"})
    store.define("dimmed", "mag + 3")
    steps = {each.attribute: each for each in pulled.why(0, "evolved").walk()}
    modulus = WMAP9.distmod(0.14).value
    assert steps["evolved"].value == pytest.approx(16.5 - modulus + 0.14)
    assert steps["distance_modulus"].value == pytest.approx(modulus)
    assert steps["distance_modulus"].details["parameters"] == {"cosmology": "WMAP9"}
    assert steps["evolved"].details["parameters"] == {"q": 1.0}
    assert steps["dimmed"].how == f"formula mag + extra with extra=0.5, version 2 of dimmed by {getpass.getuser()}"
    assert leaves(steps["evolved"]) == {("mag", "b.csv", 1), ("Z", "b.csv", 1)}


def test_it_shows_edits_and_caveats_where_they_arise(cat):
    fixed = cat.edit("Z", "0.6", where="mag = 12", reason="wrong line").edit("Z", "Z + mag / 100", "mag = 12", "shift")
    fixed = fixed.caveat("Z", "Z > 0.5", "too far").caveat(where="mag < 13", message="blended")
    account = fixed.pull(["abs_mag"], where="mag = 12").why(0, "abs_mag")
    edits = [each for each in account.walk() if each.kind == "edit"]
    assert [(e.value, e.details["old_value"], e.details["reason"]) for e in edits] == [
        (0.72, 0.6, "shift"),
        (0.6, 0.06, "wrong line"),
    ]
    assert edits[0].details["author"] == getpass.getuser()
    assert (set(account.caveats), account.row_caveats) == ({"too far", "wrong line", "shift"}, ["blended"])
    assert str(account).count("caveat: too far") == 1
    assert ("Z", "a.fits", 2) in leaves(account)
    assert fixed.pull(where="mag = 13").why(0, "Z").kind == "ingested"


@pytest.mark.parametrize(("how", "find"), [("inner", "nearest"), ("left", "all"), ("outer", "mutual")])
def test_it_names_the_partner_and_the_separation(store, cat, table, how, find):
    other = Table(
        {"ra": table["ra"][[7, 2, 2]], "dec": table["dec"][[7, 2, 2]] + np.array([1, 2, 3]) / 3600, "k": [1, 2, 3]}
    )
    match = cat.crossmatch(store.ingest(other), 5, how, find, "o_").pull(["mag", "o_k", "separation"])
    for row, values in enumerate(match.to_arrow().to_pylist()):
        account = match.why(row, "o_k")
        assert account.value == values["o_k"]
        assert leaves(account) == ({("k", None, values["o_k"] - 1)} if values["o_k"] else set())
        if values["separation"]:
            assert account.details["separation_arcsec"] == pytest.approx(values["o_k"])
            assert account.details["left"]["input_row"] == values["mag"] - 10
            ends = [each.value for each in match.why(row, "separation").inputs]
            apart = SkyCoord(*ends[:2], unit="deg").separation(SkyCoord(*ends[2:], unit="deg"))
            assert apart.to_value(u.arcsec) == pytest.approx(values["separation"])


def test_it_goes_through_concatenations_and_aggregates(cat):
    both = targets.concatenate([cat.pull(where="mag < 12"), cat.pull(where="mag > 18")])
    account = both.pull(where="mag = 20").why(0, "abs_mag")
    assert (account.details["member"], leaves(account)) == (1, {("mag", "c.fits", 1), ("Z", "c.fits", 1)})
    groups = both.aggregate({"total": "sum(mag)"}, by="mag > 15 AS faint")
    account = groups.pull(["total / 2 AS half"]).why(1, "half").inputs[0]
    assert (account.value, account.details["group"], account.details["sources"]) == (60, {"faint": True}, 3)
    assert leaves(account) == {("mag", "c.fits", row) for row in range(3)}
    assert groups.aggregate({"most": "max(total)"}).why(0, "most").inputs[0].value == 21


def test_a_converted_role_leads_to_its_column(store):
    cat = store.ingest(Table({"alpha": [np.pi] * u.rad, "delta": [1.0]}), roles={"ra": "alpha", "dec": "delta"})
    account = cat.why(0, "ra")
    assert (account.value, account.kind, account.inputs[0].value) == (180, "converted", np.pi)


def test_an_attached_table_gives_its_url_and_key(store, table, cat, monkeypatch):
    memory_backend.install(monkeypatch)
    site = memory_backend.Site(table)
    attached = store.attach(site.url, roles={"redshift": "Z"}).caveat("Z", "Z > 0.2", "far")
    pulled = attached.pull(["abs_mag"], where="mag > 14", order_by="mag DESC")
    assert [tuple(row) for row in pulled.caveats()] == [("abs_mag", "far", 2)]
    assert pulled.caveat_flags()["abs_mag"].tolist() == [True] * 2 + [False] * 5
    account = pulled.why(1, "abs_mag")
    assert account.caveats == ["far"]
    found = {(a.details["url"], a.details["column"], a.details["key_value"]) for a in account.walk() if not a.inputs}
    assert found == {(site.url, "mag", BIG + 10), (site.url, "Z", BIG + 10)}
    match = cat.crossmatch(attached, prefix="o_").pull(where="mag = 21").why(0, "o_Z")
    assert (match.details["right"]["id"], match.caveats) == (BIG + 11, ["far"])


def test_it_is_plain_data_and_safe_text(store):
    table = Table(
        {"id": [BIG], "name": ["<b>\x1b[2J"], "x": np.array([17.3], "f4"), "y": [np.inf], "v": [[1.5, np.nan]]}
    )
    cat = store.ingest(table).caveat("name", message="<img src=x>")
    values = {
        name: json.loads(json.dumps(cat.why(0, name).as_dict(), allow_nan=False))["value"] for name in table.colnames
    }
    assert values == {"id": str(BIG), "name": "<b>\x1b[2J", "x": 17.3, "y": "inf", "v": [1.5, None]}
    html = cat.why(0, "name")._repr_html_()
    assert "&lt;img src=x&gt;" in html
    assert "<img" not in html
    assert "\x1b" not in str(cat.why(0, "name"))


def test_a_shared_input_is_told_once(store, cat):
    store.define("step0", "mag + 1")
    for level in range(1, 12):
        store.define(f"half{level}", f"step{level - 1} / 2")
        store.define(f"step{level}", f"half{level} + step{level - 1} / 2")
    account = cat.pull(where="mag = 10").why(0, "step11")
    assert account.value == 11
    assert len(list(account.walk())) < 40


@pytest.mark.parametrize(
    ("row", "attribute", "complaint"),
    [
        (12, "mag", "has 12 rows"),
        (-1, "mag", "counted from 0"),
        (0.5, "mag", "not 0.5"),
        (0, "mgg", "did you mean"),
        (2**70, "mag", "has 12 rows"),
        (0, None, "is a name"),
    ],
)
def test_a_mistake_is_named(cat, row, attribute, complaint):
    with pytest.raises(TargetsError, match=complaint):
        cat.why(row, attribute)
