"""The server, as a page's socket meets it."""

import http.client
import json
import re
import sqlite3
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import desktop
import numpy as np
import psutil
import pyarrow as pa
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from click.testing import CliRunner
from counting import note
from programs import wait_until
from websockets.exceptions import ConnectionClosed, InvalidStatus

import targets
from explorer import app, conversation, messages, sharing
from explorer.catalogs import Catalogs
from explorer.server import Server
from explorer.turns import Task, Turns
from targets import formats
from targets.cli import main

SURVEY = {"catalog": "survey"}


def get(server, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def bins(of, count=10, **more):
    return {"of": of, "bins": count, **more}


def is_working():
    """The engine's threads are kept, so theirs counts only while it runs the engine's code."""
    frames, names = sys._current_frames(), {each.ident: each.name for each in threading.enumerate()}
    kept = (frame for ident, frame in frames.items() if names.get(ident, "").startswith("targets_"))
    is_busy = any(frame.f_code.co_name != "_worker" for frame in kept)
    return is_busy or any(name.startswith("explorer_") for name in names.values())


def test_only_its_own_page_with_the_token_is_let_in(server, connected):
    home, own = urlsplit(server.url()).path, f"http://127.0.0.1:{server.port}"
    page = get(server, home, Origin=own)
    assert page.status == get(server, home, Host="localhost:9000").status == 200
    assert re.match(
        "default-src 'none'; script-src 'self';.*frame-ancestors 'none'", page.headers["content-security-policy"]
    )
    for path in ("/", "/main.js", "/wrong/", home[:-2] + "/", "/%C3%A9/"):
        assert get(server, path).status == 403
    for headers in (
        {"Origin": "http://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "example.org"},
    ):
        assert get(server, home, **headers).status == 403
    for name in ("../app.py", "..%2Fapp.py", "downloads/none"):
        assert get(server, home + name).status == 404
    for url, origin in ((f"{own}/wrong/", own), (server.url(), "http://example.org")):
        with pytest.raises(InvalidStatus, match="403"):
            connected(url, origin=origin)
    assert connected(server.url(), origin=own).ask("catalogs")["names"] == []
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [each.ip for each in listening if each.port == server.port] == ["127.0.0.1"]
    with pytest.raises(targets.TargetsError, match=f"cannot listen on port {server.port}"):
        Server(server.desk.catalogs, server.port)


def test_bad_requests_get_a_message_and_the_next_is_served(client, cat, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("1")
    for ask, message in [
        ({"choice": SURVEY | {"where": "__import__('os').getpid() > 0"}}, "cannot read|no function"),
        ({"choice": SURVEY | {"where": "mag > 0) OR (mag < 0", "brushes": [{"cone": [0, 0, 1]}]}}, "at character 8"),
        ({"choice": SURVEY | {"where": "x" * 10_001}}, "where: .*at most 10000"),
        ({"choice": SURVEY | {"parameters": {"table": str(secret)}}}, "must be set from Python"),
        ({"choice": {"catalog": str(secret)}}, "no .*secret"),
        ({"figure": {"axes": [bins("mag", 5000)]}}, "bins: .*1024"),
        ({"figure": {"axes": [bins("mag", range=[0, float("inf")])]}}, "finite"),
        ({"figure": {"order": 12}}, "may have 1,048,576 cells"),
        ({"code": "1"}, "code: Extra"),
    ]:
        assert re.search(message, client.ask("draw", **{"choice": SURVEY, "figure": {}} | ask)["error"])
    assert "no longer shown" in client.ask("inspect", choice=SURVEY, request=1, row=0)["error"]
    assert client.ask("count", choice=SURVEY)["rows"] == 20_000


def test_sizes_rates_and_pages_are_bounded(server, connected, monkeypatch):
    lanes = [{"lane": str(lane), "id": 1} for lane in range(messages.MOST_LANES + 1)]
    for text in ("{", "[1]", "[" * 100_000, json.dumps(lanes), " " * (messages.MOST_BYTES + 1)):
        (client := connected(server.url())).socket.send(text)
        with pytest.raises(ConnectionClosed, match=r"100[89]"):
            client.receive()
    client, started = connected(server.url()), time.monotonic()
    for count in (conversation.BURST, conversation.REQUESTS_PER_SECOND // 2):
        client.socket.send(json.dumps(lanes[:1] * count))
    client.ask("catalogs")
    assert time.monotonic() - started >= 0.5
    monkeypatch.setattr(app, "MOST_PAGES", 1)
    with pytest.raises(ConnectionClosed, match="1013"):
        connected(server.url()).receive()


def test_frames_hold_numpy_s_values_and_looking_saves_only_calculations(client, store, cat, survey):
    store["near"] = near = cat.pull(where="comoving_distance < 1000")

    def saved():
        with closing(sqlite3.connect(store.folder / "targets.sqlite")) as database:
            return database.execute("""SELECT id FROM targets WHERE document NOT LIKE '{"Calculate"%'""").fetchall()

    assert (near.id,) in (before := saved())
    choice = {"catalog": "near", "where": "abs_mag < -20", "parameters": {"cosmology": "WMAP9", "unused": 1}}
    axes = [bins("ra", 12, range=[-60, 60]), bins("abs_mag", 5, range=[-25, -20])]
    frame = client.ask("draw", choice=choice, figure={"axes": axes, "colour": "mag"})
    for kind, ask in (("rows", {}), ("count", {}), ("explain", {"figure": {"axes": axes}})):
        assert "error" not in client.ask(kind, choice=choice, **ask)
    assert "error" not in client.ask("inspect", choice=choice, request=frame["id"] + 1, row=3, attribute="mag")
    assert saved() == before

    rows = near.with_parameters(cosmology="WMAP9").pull(["ra", "abs_mag", "mag"], where="abs_mag < -20").to_table()
    where = [rows["abs_mag"], (rows["ra"] + 60) % 360 - 60], (5, 12), [(-25, -20), (-60, 60)]
    counts, sums = (np.histogram2d(*where[0], *where[1:], weights=weights)[0] for weights in (None, rows["mag"].value))
    np.testing.assert_array_equal(frame["counts"].reshape(5, 12), counts)
    np.testing.assert_allclose(np.nan_to_num(frame["means"].reshape(5, 12)) * counts, sums)
    assert len(frame["x"]) == frame["rows"] == counts.sum() > 100
    assert [(each["unit"], each["reversed"], each["wraps"]) for each in frame["axes"]] == [
        ("deg", True, True),
        ("mag", True, False),
    ]
    dot = client.ask("inspect", choice=choice | {"columns": ["abs_mag"]}, request=frame["id"], row=7)["columns"]
    assert [float(dot[place]["cells"][0]) for place in (2, 0)] == [frame["x"][7], frame["y"][7]]

    brush = {"spans": [{"of": "ra", "low": -20, "high": 10, "wraps": True}]}
    across_zero = np.count_nonzero((survey["ra"] >= 340) | (survey["ra"] <= 10))
    assert client.ask("count", choice=SURVEY | {"brushes": [brush]})["rows"] == across_zero


def test_a_map_is_coloured_by_the_statistic_asked_for(client, cat, survey):
    axes = [bins("ra", 2, range=[0, 360]), bins("dec", 1, range=[-90, 90])]
    frame = client.ask("draw", choice=SURVEY, figure={"axes": axes, "colour": "mag", "statistic": "max"})
    assert frame["means"].tolist() == [survey["mag"][survey["ra"] // 180 == half].max() for half in (0, 1)]
    assert frame["colour"] == "max mag"


def test_a_view_s_own_objects_hold_on_its_page_and_in_the_copied_python(store, cat, survey, client, connected):
    cosmology = FlatLambdaCDM(40, 0.3)
    with cat.histogram("comoving_distance", parameters={"cosmology": cosmology}).explore() as shown:
        parameters = json.loads(parse_qs(urlsplit(shown.url).fragment)["parameters"][0])
        choice = SURVEY | {"where": "id < 200 AND comoving_distance < 1500", "parameters": parameters}
        rows = (page := connected(shown.url)).ask("count", choice=choice)["rows"]
        exec(page.ask("check", choice=choice)["python"], made := {})
    distances = cosmology.comoving_distance(survey["redshift"][survey["id"] < 200].value).value
    with made["store"]:
        assert rows == np.count_nonzero(distances < 1500) > 0 and made["selection"] == shown.selection
    assert "another explorer" in client.ask("count", choice=choice)["error"]


def test_the_copied_python_takes_a_parameter_that_is_a_keyword(client, store, cat, survey):
    store.define("scaled", "mag * lambda", parameters={"lambda": 1})
    store["few"] = cat.pull(where="scaled < 16")
    exec(client.ask("check", choice={"catalog": "few", "parameters": {"lambda": 0.5}})["python"], made := {})
    with made["store"]:
        assert made["selection"].count() == np.count_nonzero(survey["mag"] < 32)


def test_cells_travel_as_exact_text(client, store):
    columns = {
        "id": pa.array([2**64 - 1, None], pa.uint64()),
        "mag": np.float32([17.3, np.inf]),
        "flux": [[1.5, None], [0.0, 2.0]],
    }
    store.ingest(pa.table(columns), name="odd")
    shown = client.ask("rows", choice={"catalog": "odd", "columns": ["flux[0] * 2"]})["columns"]
    assert {each["name"]: each["cells"] for each in shown} == {
        "flux[0] * 2": ["3.0", "0.0"],
        "id": ["18446744073709551615", None],
        "mag": ["17.3", "inf"],
        "flux": ["[1.5, null]", "[0.0, 2.0]"],
    }


@pytest.mark.parametrize("ending", ["a newer request", "the page closes"])
def test_work_stops(client, store, cat, counter, ending):
    log = counter.log

    @store.calculator
    def slow(mag):
        note(log, len(mag))
        time.sleep(0.002 * len(mag))
        return mag

    client.send("draw", choice=SURVEY, figure={"axes": [bins("slow", range=[10, 25])]})
    assert not client.receive()["exact"]
    if ending == "a newer request":
        assert client.ask("draw", choice=SURVEY, figure={"axes": [bins("mag", range=[0, 40])]})["rows"] == 20_000
    else:
        client.socket.close()
        wait_until(lambda: not is_working(), 15)
    wait_until(lambda: not store.jobs(), 15)
    assert [job.state for job in store.jobs(ended=True)] == ["cancelled"] and counter.take() < 10_000


def test_first_answers_come_before_refinements_and_an_urgent_one_waits_for_none(monkeypatch):
    monkeypatch.setattr("explorer.turns._PATIENCE_SECONDS", 60)
    turns, order = Turns(), []
    tasks = {name: Task(name == "urgent") for name in ("refining", "first", "cancelled", "urgent")}
    tasks["refining"].has_answered = True

    def step(name):
        with turns.step(tasks[name]):
            order.append(name)

    threads = {name: threading.Thread(target=step, args=[name]) for name in tasks}
    with turns.step(Task(False)):
        for name, thread in threads.items():
            turns.line_up(tasks[name])
            thread.start()
        threads["urgent"].join()
        turns.cancel(tasks["cancelled"])
        threads["cancelled"].join()
    for thread in threads.values():
        thread.join()
    assert order == ["urgent", "cancelled", "first", "refining"]


def test_a_file_fills_in_while_it_is_ingested(store, survey, connected, tmp_path, monkeypatch):
    gate, read = threading.Event(), formats.read

    def held(batches):
        (whole,) = batches
        yield whole.slice(0, 15_000)
        gate.wait(60)
        yield whole.slice(15_000)

    monkeypatch.setattr(formats, "read", lambda *given: replace(found := read(*given), batches=held(found.batches)))
    survey.write(tmp_path / "survey.fits")
    ingestion = store.start_ingest(tmp_path / "survey.fits", "survey")
    with ingestion, Server(Catalogs(store, {"survey": ingestion}), port=0) as server:
        client, opening = connected(server.url()), connected(server.url())
        try:
            assert opening.ask("open", catalog="survey")["ingesting"]
            assert "still being ingested" in client.ask("rows", choice=SURVEY)["error"]
            client.send("draw", choice=SURVEY, figure={"order": 2})
            early = client.receive()
        finally:
            gate.set()
        assert not early["exact"] and early["rows"] == 15_000
        while not (frame := client.receive())["exact"]:
            pass
        while "read" in (overview := opening.receive()):
            pass
        assert frame["counts"].sum() == overview["size"] == 20_000


def test_a_download_is_fetched_once_and_a_huge_one_is_refused(client, server, cat, monkeypatch):
    ticket = client.ask("download", choice=SURVEY | {"where": "id < 3"}, format="csv")["ticket"]
    path = f"{urlsplit(server.url()).path}downloads/{ticket}"
    assert sorted(line.split(",")[0] for line in get(server, path).body.decode().splitlines()[1:]) == ["0", "1", "2"]
    assert get(server, path).status == 404
    monkeypatch.setattr(sharing, "MOST_DOWNLOADED_ROWS", 100)
    assert "this has 20,000" in client.ask("download", choice=SURVEY, format="fits")["error"]


def test_the_selection_is_sent_to_a_viewer(client, cat, survey, tmp_path, monkeypatch):
    for name, value in desktop.variables(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    choice = SURVEY | {"where": "mag < 15"}
    assert "hub" in client.ask("send", choice=choice)["error"]
    with desktop.pyvo_hub(), desktop.Viewer("viewer") as viewer:
        assert client.ask("send", choice=choice)["viewers"] == ["viewer"]
        sent = Table.read(urlsplit(viewer.next().params["url"]).path)
    assert sorted(sent["id"]) == list(survey["id"][survey["mag"] < 15])


def test_an_attached_table_is_explored_like_any_other(client, store, cat, survey, tmp_path):
    cat.write(tmp_path / "outside.parquet")
    store.attach(tmp_path / "outside.parquet", name="outside", key="id")
    choice = {"catalog": "outside", "where": "mag < 16"}
    assert [each["kind"] for each in client.ask("open", catalog="outside")["layout"]["panels"]] == [
        "sky",
        "density",
        "histogram",
    ]
    frame = client.ask("draw", choice=choice, figure={"order": 3})
    assert (
        frame["rows"]
        == len(frame["x"])
        == client.ask("count", choice=choice)["rows"]
        == np.count_nonzero(survey["mag"] < 16)
    )
    source = client.ask("inspect", choice=choice, request=frame["id"], row=5)["columns"]
    assert survey["ra"][int(source[0]["cells"][0])] == frame["x"][5]
    assert "error" not in client.ask("rows", choice=choice)
    assert len(client.ask("explain", choice=choice, figure={})["graphs"]) == 2


def test_the_demo_makes_a_survey_and_ends_in_the_explorer(tmp_path, monkeypatch, connected):
    seen = []

    def look(url):
        seen.append(connected(url).ask("count", choice={"catalog": "demo_survey"})["rows"])
        raise KeyboardInterrupt

    monkeypatch.setattr("explorer.browser.open_page", look)
    monkeypatch.setattr("explorer.server.USUAL_PORTS", [])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    start = ["--store", str(tmp_path / "demo"), "demo", "--rows"]
    done = CliRunner().invoke(main, [*start, "3_000", "--explore"], catch_exceptions=False)
    assert (done.exit_code, seen) == (0, [3000]) and "explore demo_survey" in done.stdout
    assert "ask for fewer" in CliRunner().invoke(main, [*start, str(10**15)]).stderr
    assert "did you mean 'demo_survey'" in CliRunner().invoke(main, [*start[:2], "explore", "demo_survy"]).stderr
