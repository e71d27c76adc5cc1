"""The messages of viewers that know this system, through pyvo's hub."""

import time
from pathlib import Path

import numpy as np
import pytest
from astropy import cosmology
from counting import PROBE
from desktop import FITS, VOTABLE
from programs import wait_until

FAILURE, HIGHLIGHT = "target.object.error", "target.object.highlight"


def about(target_id, **rest):
    return {"class": "SourceCollection", "id": target_id, **rest}


def derive(viewer, attributes, query="", **rest):
    return viewer.ask("catalog.derive", {"startsc": "survey", "query": query, "attributes": attributes, **rest})["id"]


def properties(viewer, target_id):
    return {each["name"]: each["value"] for each in viewer.ask("target.object.info", about(target_id))["properties"]}


@pytest.fixture
def gate(store, tmp_path):
    """The attribute `slow` is not computed until this file exists."""
    name = str(tmp_path / "gate")

    @store.calculator
    def slow(mag):
        for _ in range(6000):
            if Path(name).exists():
                break
            time.sleep(0.01)
        return mag + 1

    yield Path(name)
    Path(name).touch()


def test_info_mentions_caveats(bridge, viewer, cat):
    marked = cat.caveat("redshift", "redshift > 0.4", "too far").pull(["id", "abs_mag"])
    found = viewer.ask("target.object.info", about(marked.id))["properties"]
    assert [each for each in found if each["name"].startswith("caveat|")] == [
        {"name": "caveat|0", "value": "too far", "attribute": "abs_mag"}
    ]


def test_a_pull_is_answered_with_an_id_and_then_the_table(bridge, viewer, store, survey):
    target_id = viewer.pull(["id", "comoving_distance"], "mag < 15", parameters={"cosmology": "WMAP9"})
    sent = viewer.next()
    table = sent.table()
    assert (sent.mtype, sent.is_call) == (FITS, True)
    assert sorted(table["id"]) == list(survey["id"][survey["mag"] < 15]) == sorted(store[target_id].to_table()["id"])
    expected = cosmology.WMAP9.comoving_distance(np.array(survey["redshift"][table["id"]]))
    np.testing.assert_allclose(table["comoving_distance"].quantity, expected, rtol=1e-8)


def test_a_client_that_takes_only_calls_with_votables_is_served(bridge, join, store, awkward):
    store.ingest(awkward, name="awkward")
    client = join(takes=[VOTABLE], calls_only=True)
    client.pull(awkward.colnames, startsc="awkward")
    table = client.next().table()
    assert {name: table[name].tolist() for name in table.colnames} == {c.name: c.tolist() for c in awkward.itercols()}
    assert (table["flux"].unit, table["flux"].meta["ucd"]) == ("mJy", "phot.flux")


def test_a_notification_with_nothing_but_text_is_a_pull_too(bridge, viewer, survey):
    request = {"startsc": "survey", "attributes": "id, power(mag, 2) AS square", "order_by": "mag DESC", "limit": "3"}
    viewer.tell("catalog.pull", request)
    np.testing.assert_allclose(viewer.next().table()["square"], np.sort(survey["mag"])[:-4:-1] ** 2)


def test_a_sender_that_takes_no_tables_has_them_sent_to_those_who_do(bridge, join):
    script = join("script", takes=[])
    assert "no viewer" in script.refusal("catalog.pull", {"startsc": "survey", "query": "", "attributes": ["id"]})
    viewer = join()
    script.pull(["id"], "id < 5")
    assert sorted(viewer.next().table()["id"]) == [0, 1, 2, 3, 4]


def test_a_reply_does_not_wait_and_a_newer_request_overtakes(bridge, join, gate, store):
    viewer, other = join(), join("other")
    for started, (sender, query) in enumerate([(viewer, "id < 10"), (other, "id > 19990"), (viewer, "id = 50")], 1):
        sender.pull(["slow"], query)
        wait_until(lambda started=started: len(store.jobs(ended=True)) == started)
    viewer.pull(["id"], "id < 3")
    assert viewer.next().table().colnames == ["id"]
    wait_until(lambda: sorted(job.state for job in store.jobs(ended=True)) == ["cancelled", "cancelled", "running"])
    gate.touch()
    assert len(other.next().table()) == 9
    wait_until(lambda: not store.jobs())
    assert viewer.is_left_alone()


def test_requests_for_different_catalogs_do_not_overtake_each_other(bridge, viewer, gate, store, awkward):
    store.ingest(awkward, name="awkward")
    viewer.pull(["slow"], "id < 10")
    viewer.pull(["objid"], startsc="awkward")
    assert viewer.next().table().colnames == ["objid"]
    gate.touch()
    assert viewer.next().table().colnames == ["slow"]


def test_a_late_failure_reaches_the_sender(bridge, join, store):
    @store.calculator
    def broken(mag):
        raise ValueError("no zero point")

    aware, stock = join(takes=[FITS, FAILURE]), join(takes=[VOTABLE], calls_only=True)
    target_id = aware.pull(["broken"])
    told = aware.next()
    assert (told.mtype, told.params["id"]) == (FAILURE, target_id)
    assert "no zero point" in told.params["message"]
    stock.pull(["broken"])
    assert "no zero point" in stock.next().table()["error"][0]


def test_too_many_rows_are_refused_with_a_sample_that_fits(start, join):
    start(max_rows=1000)
    viewer = join(takes=[FITS, FAILURE])
    viewer.pull(["id"])
    cause = viewer.next().params["message"]
    assert "20,000 rows, and at most 1,000" in cause
    viewer.pull(["id"], sample=cause.split("sample of ")[1].split()[0])
    assert 800 < len(viewer.next().table()) <= 1000


def test_deriving_processes_nothing_until_an_action_asks(bridge, viewer, survey, counted):
    target_id = derive(viewer, ["id", "doubled"], "id < 500")
    assert "attribute|doubled" in properties(viewer, target_id)
    assert viewer.is_left_alone(0.2) and counted.take() == 0
    viewer.ask("target.object.action", about(target_id, action="process"))
    wait_until(lambda: any(line.startswith("processed") for line in bridge))
    assert 500 <= counted.take() <= 500 + PROBE and viewer.received.empty()
    viewer.ask("target.object.action", about(target_id, action="send"))
    table = viewer.next().table()
    assert list(table["doubled"]) == list(2 * survey["mag"][table["id"]]) and counted.take() == 0


def test_the_graph_can_be_walked_down_to_the_catalog(bridge, viewer, cat):
    target_id = derive(viewer, ["ra", "abs_mag"], "mag < 15", parameters={"cosmology": "WMAP9"})
    top = properties(viewer, target_id)
    assert [value for name, value in top.items() if name.startswith("attribute|")] == ["ra", "abs_mag"]
    assert (top["query"], top["parameter|cosmology"], top["derivable|gal_l"]) == ("mag < 15", "WMAP9", "gal_l")
    pending, leaves = [target_id], set()
    while pending:
        found = properties(viewer, current := pending.pop())
        pending += (below := [value for name, value in found.items() if name.startswith("dependency|")])
        leaves |= set() if below else {current}
    assert leaves == {cat.id}


def test_a_parameter_or_the_criterion_can_be_changed(bridge, viewer, store, survey):
    store.define("shifted", "mag - dm", parameters={"dm": 1.0})
    first = derive(viewer, ["id", "shifted"], "shifted < 13")
    second = viewer.ask("target.object.change", about(first, property="parameter|dm", value="2.5"))["id"]
    assert sorted(store[second].to_table()["id"]) == list(survey["id"][survey["mag"] - 2.5 < 13])
    third = viewer.ask("target.object.change", about(second, property="query", value="id = 7"))["id"]
    assert list(store[third].to_table()["shifted"]) == [survey["mag"][7] - 2.5]
    assert "parameter|dm" in viewer.refusal("target.object.change", about(first, property="colour", value="red"))


def test_refreshing_repeats_the_request_on_todays_names_and_definitions(bridge, viewer, store, cat, survey):
    def refresh(target_id):
        return store[viewer.ask("target.object.action", about(target_id, action="refresh"))["id"]]

    def change(target_id):
        return viewer.ask("target.object.change", about(target_id, property="query", value="id = 7"))["id"]

    store.define("shifted", "mag - 1")
    first = derive(viewer, ["id", "shifted"], "id < 9", startsc=cat.id)
    last = change(derive(viewer, ["shifted"], "id = 3", startsc=first))
    assert refresh(last).id == last and refresh(cat.id) == cat
    store.define("shifted", "mag - 2")
    store.ingest(survey[:8], name="survey", append=True)
    assert list(refresh(last).to_table()["shifted"]) == [survey["mag"][7] - 2] * 2
    assert refresh(cat.id) == store["survey"] != cat
    assert refresh(change(cat.pull(["id"]).id)) == store["survey"].pull(["id"], where="id = 7")


def test_what_is_sent_is_announced_and_a_view_goes_as_an_image(bridge, join, cat):
    viewer, browser = join(takes=["image.load.*"]), join("browser", takes=[HIGHLIGHT])
    view = cat.skymap(order=2)
    viewer.ask("target.object.action", about(view.id, action="send"))
    assert viewer.next().mtype == "image.load.fits"
    assert browser.next().params == about(view.id)
