"""Clicks, subsets, regions and tables, as TOPCAT and Aladin send them."""

import subprocess
import sys

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy_healpix import HEALPix
from counting import PROBE
from desktop import FITS, VOTABLE, Viewer
from programs import wait_until

from samp_bridge.following import CLICKS, Follow
from targets import TargetsError

CLICK, SELECT, POINT_OUT, MOC = (
    "coord.pointAt.sky",
    "table.select.rowList",
    "table.highlight.row",
    "coverage.load.moc.fits",
)


def near(survey, ra, dec, radius):
    places = SkyCoord(survey["ra"], survey["dec"], unit="deg")
    return set(survey["id"][places.separation(SkyCoord(ra, dec, unit="deg")).deg < radius])


def ids(catalog):
    return sorted(catalog.pull(["id"]).to_table()["id"])


@pytest.fixture
def moc(tmp_path, survey):
    """Its URL, and the ids in it."""
    cells = np.array([5, 17, 100])
    table = fits.BinTableHDU.from_columns([fits.Column("UNIQ", "K", array=4 * 4**2 + cells)])
    table.header.update(PIXTYPE="HEALPIX", ORDERING="NUNIQ", COORDSYS="C", MOCORDER=2)
    table.writeto(path := tmp_path / "a region.fits")
    theirs = HEALPix(4, order="nested").lonlat_to_healpix(survey["ra"] * units.deg, survey["dec"] * units.deg)
    return path.as_uri(), set(survey["id"][np.isin(theirs, cells)])


def test_two_overlapping_clicks_compute_only_the_difference(start, viewer, survey, counted):
    start(Follow("survey", 15, ["id", "doubled"]))
    first, second = near(survey, 359, 10, 15), near(survey, 6, 12, 15)
    viewer.tell(CLICK, {"ra": "-1", "dec": "10"})
    table = viewer.next().table()
    assert set(table["id"]) == first and table.colnames == ["ra", "dec", "id", "doubled"]
    assert len(first) <= counted.take() <= len(first) + PROBE
    viewer.ask(CLICK, {"ra": "6", "dec": "12"})
    table = viewer.next().table()
    assert set(table["id"]) == second and list(table["doubled"]) == list(2 * survey["mag"][table["id"]])
    assert counted.take() == len(second - first) < len(second) / 2


def test_quick_clicks_give_the_first_and_the_last_table_at_most(start, viewer, survey, monkeypatch):
    monkeypatch.setattr("samp_bridge.following.CLICKS", CLICKS._replace(settle_seconds=2))  # a busy machine is slow
    start(Follow("survey", 5, ["id"], where="mag < 18"))
    for ra in range(20):
        viewer.ask(CLICK, {"ra": str(10 * ra), "dec": "0"})
    tables = [viewer.next()]
    while "190.0000" not in tables[-1].params["name"]:
        tables.append(viewer.next())
    assert len(tables) <= 2 and viewer.is_left_alone()
    assert set(tables[-1].table()["id"]) == near(survey[survey["mag"] < 18], 190, 0, 5)


def test_clicks_in_one_viewer_can_fill_another(start, join):
    start(Follow("survey", 5), to="TOPCAT")
    aladin, topcat = join("Aladin"), join("topcat")
    aladin.tell(CLICK, {"ra": "10", "dec": "0"})
    assert topcat.next().mtype == FITS and aladin.received.empty()


def test_the_click_of_a_viewer_that_has_left_goes_to_no_one_else(start, join, monkeypatch):
    monkeypatch.setattr("samp_bridge.following.CLICKS", CLICKS._replace(settle_seconds=1))
    lines, bystander = start(Follow("survey", 5)), join()
    with Viewer("hasty") as hasty:
        for ra in "12":
            hasty.ask(CLICK, {"ra": ra, "dec": "0"})
    wait_until(lambda: any("cannot reach hasty" in line or "at 2.0000" in line for line in lines))
    assert bystander.is_left_alone(0.1)


def test_a_mistake_in_what_to_follow_shows_at_the_start(start):
    with pytest.raises(TargetsError, match="did you mean 'mag'"):
        start(Follow("survey", 1, ["magg"]))


def test_rows_of_a_filtered_ordered_table_become_exactly_those_sources(bridge, viewer, store, survey):
    viewer.pull(["id", "mag"], "redshift < 0.2", order_by=["mag DESC"])
    table_id, shown = viewer.next().params["table-id"], survey[survey["redshift"] < 0.2]
    shown.sort("mag", reverse=True)
    rows = [4000, 0, 17, len(shown) - 1]
    picked = viewer.ask(SELECT, {"table-id": table_id, "url": "http://rewritten/", "row-list": list(map(str, rows))})
    assert store["samp_selection"].id == picked["id"] and ids(store[picked["id"]]) == sorted(shown["id"][rows])
    command = [sys.executable, "-m", "targets", "--store", store.folder, "pull", "samp_selection", "-a", "id"]
    assert sorted(map(int, subprocess.check_output(command, text=True).split()[1:])) == sorted(shown["id"][rows])
    viewer.ask(POINT_OUT, {"table-id": table_id, "row": "17"})
    assert ids(store["samp_source"]) == [shown["id"][17]]
    assert str(len(shown)) in viewer.refusal(POINT_OUT, {"table-id": table_id, "row": str(len(shown))}).replace(",", "")


def test_a_table_may_be_named_by_its_url_and_dropping_a_selection_keeps_the_saved_one(bridge, viewer, store):
    viewer.pull(["id"], "id < 100", order_by="id DESC")
    url = viewer.next().params["url"]
    viewer.ask(SELECT, {"url": url, "row-list": ["0", "2"]})
    viewer.ask(SELECT, {"url": url, "row-list": []})
    assert ids(store["samp_selection"]) == [97, 99]


def test_a_selection_travels_to_the_other_tables_of_its_catalog(bridge, join, store, awkward):
    store.ingest(awkward, name="awkward")
    one, other = join("one", takes=[FITS, SELECT]), join("other", takes=[FITS, SELECT])
    one.pull(["id"], "id < 100", order_by="id")
    other.pull(["objid"], startsc="awkward")
    origin, _ = one.next(), other.next()
    other.pull(["id"], "id BETWEEN 50 AND 150", order_by="id DESC")
    relative = other.next()
    one.ask(SELECT, {"table-id": origin.params["table-id"], "row-list": ["10", "60", "99"]})
    assert other.next().params == {"table-id": relative.params["table-id"], "row-list": ["51", "90"]}
    assert other.is_left_alone() and one.received.empty()


def test_a_selection_is_not_repeated_in_the_same_table_and_aladin_keeps_its_own(bridge, join, cat):
    aladin, topcat = join("Aladin", takes=[VOTABLE, SELECT]), join("topcat", takes=[FITS, SELECT])

    def table(criterion, *viewers):
        cat.pull(["id"], criterion, order_by="id").send(viewers[0].id if len(viewers) == 1 else None)
        return [viewer.next().params["table-id"] for viewer in viewers][-1]

    shared, topcats = table("id < 10", aladin, topcat), table("id BETWEEN 1 AND 9", topcat)
    aladins_latest = table("id BETWEEN 2 AND 9", aladin)
    aladin.ask(SELECT, {"table-id": shared, "row-list": ["5"]})
    assert topcat.next().params == {"table-id": topcats, "row-list": ["4"]}
    assert aladin.is_left_alone() and topcat.received.empty()
    topcat.ask(SELECT, {"table-id": topcats, "row-list": ["6"]})
    assert aladin.next().params == {"table-id": aladins_latest, "row-list": ["5"]} and aladin.is_left_alone()


def test_a_row_that_the_user_clicks_is_followed_once_though_other_tables_echo_it(start, join, monkeypatch):
    monkeypatch.setattr("samp_bridge.echoes._ECHO_SECONDS", 60)
    start(Follow("survey", 5))
    topcat = join("topcat", takes=[FITS, POINT_OUT])
    for order in ("id", "id DESC"):
        topcat.pull(["id"], "id < 10", order_by=order)
        table_id = topcat.next().params["table-id"]
    topcat.ask(POINT_OUT, {"table-id": table_id, "row": "2"})
    assert topcat.next().params["row"] == "7"
    topcat.ask(CLICK, {"ra": "1", "dec": "2"})
    assert topcat.next().mtype == FITS
    topcat.ask(CLICK, {"ra": "1", "dec": "2"})
    assert topcat.is_left_alone(0.8)


def test_a_highlight_that_comes_straight_back_goes_no_further(start, join, monkeypatch):
    monkeypatch.setattr("samp_bridge.echoes._ECHO_SECONDS", 60)
    start(Follow("survey", 1))
    one, other = join("one", takes=[FITS, POINT_OUT]), join("other", takes=[FITS, POINT_OUT])
    one.pull(["id"], "id < 10", order_by="id")
    other.pull(["id"], "id < 10", order_by="id DESC")
    origin, _ = one.next(), other.next()
    one.ask(POINT_OUT, {"table-id": origin.params["table-id"], "row": "2"})
    echo = other.next().params
    assert echo["row"] == "7"
    other.ask(POINT_OUT, echo)
    other.ask(CLICK, {"ra": "1", "dec": "2"})
    assert one.is_left_alone() and other.received.empty()
    other.ask(POINT_OUT, echo | {"row": "0"})
    assert one.next().params["row"] == "9"


def test_rows_of_someone_elses_table_are_passed_over(bridge, viewer, store):
    viewer.tell(SELECT, {"table-id": "topcat-7", "row-list": ["1"]})
    assert "not from this store" in viewer.refusal(SELECT, {"url": "file:///theirs.fits", "row-list": ["1"]})
    assert viewer.is_left_alone() and list(store) == ["survey"]


def test_a_moc_selects_from_the_target_that_is_looked_at(bridge, viewer, store, cat, moc):
    url, inside = moc
    assert "needs a catalog" in viewer.refusal(MOC, {"url": url})
    viewer.ask("target.object.highlight", {"class": "SourceCollection", "id": cat.pull(where="id < 9000").id})
    assert viewer.ask(MOC, {"url": url})["id"] == store["samp_region"].id
    assert ids(store["samp_region"]) == sorted(each for each in inside if each < 9000)


def test_a_moc_is_followed_like_a_click(start, viewer, moc):
    start(Follow("survey", 1, ["id"]))
    viewer.tell(MOC, {"url": moc[0]})
    assert set(viewer.next().table()["id"]) == moc[1]


@pytest.mark.parametrize(("mtype", "format"), [(FITS, "fits"), (VOTABLE, "votable")])
def test_a_table_sent_to_the_bridge_is_ingested_and_its_rows_are_known(
    bridge, viewer, join, store, cat, survey, tmp_path, mtype, format
):
    mine = survey[500:100:-1]
    mine["id"] += 2**60
    mine.write(path := tmp_path / "mine [1].dat", format=format)
    reply = viewer.ask(mtype, {"url": path.as_uri(), "table-id": "theirs-1", "name": "/data/survey.fits"})
    assert reply["name"] == "survey_2" and store["survey"] == cat
    table = store["survey_2"].pull(order_by="input_row").to_table()
    assert all(list(table[name]) == list(mine[name]) for name in mine.colnames) and table["mag"].unit == "mag"
    viewer.ask(SELECT, {"table-id": "theirs-1", "row-list": ["0", "250"]})
    assert ids(store["samp_selection"]) == [2**60 + 250, 2**60 + 500]
    assert "not from this store" in join("other").refusal(SELECT, {"table-id": "theirs-1", "row-list": ["0"]})


def test_a_broadcast_table_is_not_ingested(bridge, join, store, awkward, tmp_path, monkeypatch):
    monkeypatch.setattr("samp_bridge.receiving._WITNESS_SECONDS", 30)
    sender, other = join("sender"), join("other")
    awkward.write(path := tmp_path / "theirs.vot", format="votable")
    message = {"samp.mtype": VOTABLE, "samp.params": {"url": path.as_uri()}}
    sender.samp.notify_all(message)
    sender.samp.call_all("tag", message)
    for name in ("targets", "targets-ignore"):  # TOPCAT's way: to each in turn, with a URL of its own
        params = {"url": f"{path.as_uri()}#{name}", "table-id": "topcat-1"}
        sender.start_call(sender.peer(name), message | {"samp.params": params})
    wait_until(lambda: sum("broadcast" in line for line in bridge) == 3)
    assert other.next().path == path and list(store) == ["survey"]
