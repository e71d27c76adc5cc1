"""JSAMP's hub and TOPCAT themselves. `test_java_programs.py` runs these where there is only loopback."""

import io
import os
import subprocess
from contextlib import ExitStack
from functools import partial

import desktop
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from desktop import VOTABLE, Viewer
from programs import wait_until

from samp_bridge.hub import key_of
from samp_bridge.tables import Tables

SELECT = "table.select.rowList"


@pytest.fixture(scope="module")
def display(tmp_path_factory):
    assert os.getpid() == 1, "run test_java_programs.py"
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(tmp_path_factory.mktemp("screen")))
            number = stack.enter_context(desktop.screen())
        yield number


@pytest.fixture(scope="module")
def java(tmp_path_factory, display):
    """A client that takes no tables, and TOPCAT's id."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in desktop.variables(home := tmp_path_factory.mktemp("java")).items():
            patch.setenv(name, value)
        with (
            desktop.jsamp_hub(),
            Viewer("script", takes=[]) as script,
            desktop.topcat(script, display) as topcat,
        ):
            yield home, script, topcat


@pytest.fixture
def hub(home, java, monkeypatch):
    monkeypatch.setenv("SAMP_HUB", desktop.variables(java[0])["SAMP_HUB"])


def table_id(script, target_id):
    """Of the latest table that was sent of it."""

    def sent():
        return [each for each in Tables(key_of(script.samp.hub.lockfile)).latest_first() if each.target_id == target_id]

    wait_until(sent)
    return sent()[0].table_id


def held_by(script, topcat, target_id):
    """What TOPCAT has of a Target, once it has loaded it."""
    wait_until(lambda: script.held_by(topcat, table_id(script, target_id)))
    content = script.held_by(topcat, table_id(script, target_id))
    return Table.read(io.BytesIO(content), format="fits", hdu=1), fits.getheader(io.BytesIO(content), 1)


@pytest.fixture
def held(java):
    return partial(held_by, *java[1:])


def check_pull(script, topcat, survey):
    target_id = script.pull(["id", "ra", "mag", "mag - 1 AS brighter"], "redshift < 0.3", order_by="id")
    table, _ = held_by(script, topcat, target_id)
    expected = survey[survey["redshift"] < 0.3]
    expected["brighter"] = expected["mag"] - 1
    for name in ("id", "ra", "mag", "brighter"):
        np.testing.assert_array_equal(table[name], expected[name])


@pytest.mark.filterwarnings("ignore::pyvo.samp.errors.SAMPWarning")  # the hub's, when TOPCAT is killed
def test_topcat_gives_back_the_values_of_a_pull_through_pyvos_hub(home, display, store, cat, survey):
    with (
        desktop.running(store) as lines,
        Viewer("script", takes=[]) as script,
        desktop.topcat(script, display) as topcat,
    ):
        check_pull(script, topcat, survey)
    assert "started a SAMP hub" in lines


def test_topcat_gives_back_the_values_of_a_pull_through_jsamps_hub(bridge, java, survey):
    check_pull(*java[1:], survey)


def test_ids_nulls_units_and_ucds_survive_and_outlast_the_file(hub, held, store, awkward):
    catalog = store.ingest(awkward)
    assert catalog.send(to="topcat") == ["topcat"]
    table, header = held(catalog.id)
    assert [table[name].tolist() for name in table.colnames] == [each.tolist() for each in awkward.itercols()]
    assert (header["TUNIT2"], header["TUCD1"], header["TUCD2"]) == ("mJy", "meta.id", "phot.flux")


def test_topcat_reads_our_votables_and_takes_one_target_twice(hub, java, store, awkward):
    awkward["label"] = ["\N{GREEK SMALL LETTER ETA} Car", "b", "c"]
    catalog = store.ingest(awkward)
    assert [catalog.send(to="topcat") for _ in range(2)] == [["topcat"]] * 2
    table = Table.read(io.BytesIO(java[1].held_by(java[2], table_id(java[1], catalog.id), "votable")), format="votable")
    assert [table[name].tolist() for name in table.colnames] == [each.tolist() for each in awkward.itercols()]


def test_topcat_accepts_a_selection_from_python(join, java, cat):
    """It does not say what a subset holds, so another viewer repeats the message as a call."""
    other = join(takes=[VOTABLE, SELECT])
    cat.pull(["id"], where="id < 100", order_by="id DESC").send()
    other.next()
    assert sorted(cat.pull(where="id IN (3, 50, 700)").send(mark="selection")) == ["topcat", "viewer"]
    params = other.next().params
    assert params["row-list"] == ["49", "96"]
    other.ask(SELECT, params, java[2])
    other.refusal(SELECT, params | {"table-id": "another"}, java[2])


def test_a_table_that_topcat_serves_is_ingested_unless_it_is_broadcast(bridge, java, store, cat, survey, monkeypatch):
    _, script, topcat = java
    (shown := cat.pull(["id", "mag"], where="id < 50")).send(to="topcat")
    url = script.ask("table.get.stil", {"table-id": table_id(script, shown.id), "format": "votable"}, topcat)["url"]
    with monkeypatch.context() as patient:
        patient.setattr("samp_bridge.receiving._WITNESS_SECONDS", 30)
        script.samp.notify_all({"samp.mtype": VOTABLE, "samp.params": {"url": url, "name": "for all"}})
        wait_until(lambda: any("broadcast" in line for line in bridge))
    script.ask(VOTABLE, {"url": url, "name": "for the store"})
    assert sorted(store) == ["for_the_store", "survey"]
    assert list(store["for_the_store"].pull(order_by="id").to_table()["mag"]) == list(survey["mag"][:50])


def test_jsamps_hub_accepts_every_reply(bridge, join, store):
    store.define("shifted", "mag - dm", description="\N{DEGREE SIGN}", parameters={"dm": 1.5})
    client = join(takes=[VOTABLE], calls_only=True)
    about = {"class": "SourceCollection", "id": client.pull(["id", "shifted"], "id < 3")}
    assert sorted(client.next().table()["id"]) == [0, 1, 2]
    assert {"name": "parameter|dm", "value": "1.5"} in client.ask("target.object.info", about)["properties"]
    assert "no action" in client.refusal("target.object.action", about | {"action": "x"})


def test_jsamps_own_sender_can_pull_into_topcat(bridge, held, cat):
    request = {"startsc": "survey", "query": "id=12345", "attributes": "id,mag"}
    params = [word for pair in request.items() for word in ("-param", *pair)]
    subprocess.run(["jsamp", "messagesender", "-mtype", "catalog.pull", *params], check=True, timeout=60)
    assert list(held(cat.pull(["id", "mag"], where="id = 12345").id)[0]["id"]) == [12345]
