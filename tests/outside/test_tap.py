"""Against DaCHS, through a proxy that adds faults. Expected rows come from NumPy and astropy."""

import base64
import datetime
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from archives import Proxy, Reply
from astropy.coordinates import angular_separation
from file_server import FileServer
from programs import wait_until
from pyvo.auth import AuthSession
from servers import PASSWORD, free_port

import targets
from targets import TargetsError, TargetsWarning
from targets.outside import tap_requests, tap_service

ROWS, RNG = 1500, np.random.default_rng(8)
ID = 2**62 + RNG.permutation(ROWS)
RA, DEC = RNG.uniform(0, 360, ROWS), np.degrees(np.arcsin(RNG.uniform(-1, 1, ROWS)))
G, R = (RNG.normal(17, 1, ROWS).round(1).astype("f4") for _ in range(2))
G[:40] = np.nan
FIELD = np.arange(ROWS, dtype="i2") % 7
LOGIN = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
ODD_NAMES = ["B-V", 'a"b', "x FROM t; --", "Mixed", "MIXED", "size"]
TEXTS = ["it's", "' OR 1=1 --", "a\\", "50%", "é", "padded  ", "pad", None]


def column(name, kind, **metadata):
    return pa.field(name, kind, metadata=metadata)


@pytest.fixture(scope="module")
def service(dachs):
    fields = [
        column("source_id", pa.int64()),
        column("alpha", pa.float64(), unit="deg", ucd="pos.eq.ra;meta.main"),
        column("delta", pa.float64(), unit="deg", ucd="pos.eq.dec;meta.main"),
        column("g", pa.float32(), unit="mag", ucd="phot.mag;em.opt.B", description="Mean magnitude"),
        column("r", pa.float32()),
        column("field", pa.int16()),
    ]
    g = pa.array(G, mask=np.arange(ROWS) < 20)  # the next 20 are NaN
    stars = pa.table([ID, RA, DEC, g, R, FIELD], pa.schema(fields, {"primary": "source_id", "nrows": str(ROWS)}))
    named = pa.schema([column("name", pa.string(), ucd="meta.id;meta.main"), column("n", pa.int64())])
    count = len(TEXTS)
    odd = {"id": range(count), "note": TEXTS, **{name: [float(n) for n in range(count)] for name in ODD_NAMES}}
    odd["seen"] = [datetime.datetime(2020, 1, 1 + n) for n in range(count)]
    odd["flux"] = pa.array([[n, 1, 2] for n in range(count)], pa.list_(pa.float32(), 3))
    dachs.publish(
        "sky",
        stars=stars,
        huge=stars.replace_schema_metadata({"primary": "source_id", "nrows": "1811709771"}),
        named=pa.table([[f"HD {n}'" for n in range(300)], list(range(300))], named),
        loose=pa.table({"tile": [None] * 5 + [n // 9 for n in range(295)], "n": pa.array(range(300), pa.int32())}),
        odd=pa.table(odd, metadata={"primary": "id"}),
    )
    return dachs


@pytest.fixture
def proxy(service, monkeypatch, tmp_path):
    monkeypatch.setattr(tap_requests, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with Proxy(service.url) as proxy:
        yield proxy
    assert service.execute("SELECT COUNT(*) FROM tap_schema.tapjobs") == [(0,)]


@pytest.fixture
def attach(store, proxy):
    def attach(table="sky.stars", **options):
        attached = store.attach(proxy.url, table=table, **options)
        proxy.requests.clear()
        return attached

    return attach


def ids(catalog, name="source_id", **request):
    return catalog.pull([name], **request).to_arrow()[name].to_pylist()


def limited(proxy, rows, change=lambda body: body):
    """A service that sends at most this many rows of a table."""

    def habit(request):
        if "FROM sky." in request.query:
            request = replace(request, form=request.form | {"MAXREC": str(rows)})
        return replace(reply := proxy.forward(request), body=change(reply.body))

    return habit


def silently(body):
    return body.replace(b'value="OVERFLOW"', b'value="OK"')


def trouble(proxy, *replies):
    """The next queries get these, each a reply or a change to the true one."""
    pending = list(replies)

    def habit(request):
        if not (request.query and pending):
            return proxy.forward(request)
        return reply(proxy.forward(request)) if callable(reply := pending.pop(0)) else reply

    proxy.habit = habit


def status(value, text=""):
    return f'<INFO name="QUERY_STATUS" value="{value}">{text}</INFO>'.encode()


def test_metadata_come_from_the_service_without_its_whole_list_of_tables(store, proxy):
    stars = store.attach(proxy.url, table="STARS")
    assert "/tables" not in [request.path for request in proxy.requests]
    table = stars.pull(["source_id", "ra", "g"], limit=3).to_table()
    assert (table["g"].unit, table["g"].description, table["g"].dtype) == ("mag", "Mean magnitude", "f4")
    assert table["g"].meta["ucd"] == "phot.mag;em.opt.B"
    assert list(table["ra"]) == list(RA[np.argsort(ID)[:3]])


def test_a_missing_or_wrong_table_gets_the_right_names(store, proxy):
    with pytest.raises(TargetsError, match=r"name one of this TAP service's \d+ tables.*sky\.stars"):
        store.attach(proxy.url)
    for wrong in ("sky.star", "sky.stars' OR ''='"):
        with pytest.raises(TargetsError, match=r"has no table .*did you mean 'sky\.stars'"):
            store.attach(proxy.url, table=wrong)
    with pytest.raises(TargetsError, match="declares no key"):
        store.attach(proxy.url, table="sky.loose")


def test_a_cone_goes_as_contains_and_explain_shows_the_query_without_asking(attach, proxy, tmp_path):
    attach(name="stars")
    with targets.open(tmp_path / "store") as again:
        request = again["stars"].pull(["source_id"], where="cone(359, 20, 25) AND g - r > 0.3 AND field != 2")
        shown = str(request.explain())
        assert proxy.requests == []
        found = request.to_arrow()["source_id"].to_pylist()
    near = np.degrees(angular_separation(*np.radians([RA, DEC]), *np.radians([359, 20]))) <= 25
    assert found == sorted(ID[near & (G.astype(float) - R > 0.3) & (FIELD != 2)]) != []
    [query] = proxy.queries
    assert query in shown
    assert "CONTAINS(POINT('ICRS', alpha, delta), CIRCLE('ICRS', 359.0, 20.0, 25.0000" in query
    assert "g - r + 1E-5 * ABS(g) + 1E-5 * ABS(r) >= 0.3" in query
    assert "field != 2" in query


def test_a_float32_that_is_stored_as_a_decimal_is_not_lost_at_the_edge(attach, service):
    stars = attach("sky.huge")
    service.execute("ALTER TABLE sky.huge ALTER r TYPE numeric")
    try:
        for where, passes in {"r <= 17.3": np.float32(17.3) >= R, "r = 16.7": np.float32(16.7) == R}.items():
            assert ids(stars, where=f"{where} AND cone(0, 0, 180)") == sorted(ID[passes])
    finally:
        service.execute("ALTER TABLE sky.huge ALTER r TYPE real")


def test_counts_fetch_no_rows_but_those_at_the_edges(attach, proxy):
    stars = attach(max_rows=10)
    assert stars.count() == ROWS
    assert stars.pull(where="field IN (1, 2)").count() == np.isin(FIELD, [1, 2]).sum()
    assert stars.pull(where="g >= 17.3").count() == (np.float32(17.3) <= G).sum()
    assert stars.pull(where="g - r < 0.2 OR field = 3").count() == ((G.astype(float) - R < 0.2) | (FIELD == 3)).sum()
    assert stars.pull(where="g / field > 4.001").count() == (G[FIELD > 0] / FIELD[FIELD > 0] > 4.001).sum()
    assert sum("COUNT(*)" in query for query in proxy.queries) == 5
    assert attach().pull(where="r / field != 99").count() == (FIELD > 0).sum()


def test_groups_of_integers_are_made_at_the_service(attach, proxy):
    request = attach().aggregate({"n": "count()", "last": "max(source_id)"}, by="field", where="field > 4")
    expected = [{"field": n, "n": (n == FIELD).sum(), "last": ID[n == FIELD].max()} for n in (5, 6)]
    assert request.to_arrow().to_pylist() == expected
    assert ["GROUP BY field" in query for query in proxy.queries] == [True]


@pytest.mark.parametrize(("order", "limit"), [("g", 5), ("g DESC", 5), ("g DESC", ROWS - 30), ("field, g DESC", 9)])
def test_the_first_rows_come_by_top_with_nulls_last(attach, proxy, order, limit):
    keys = [ID, np.nan_to_num(-G if "DESC" in order else G, nan=99), *([FIELD] if "field" in order else [])]
    assert ids(attach(), order_by=order.split(", "), limit=limit) == list(ID[np.lexsort(keys)[:limit]])
    assert f"ORDER BY {order.split(',')[0]}" in proxy.queries[0]


def test_odd_names_and_text_stay_data(attach, proxy):
    odd = attach("sky.odd")
    for name in ODD_NAMES:
        assert ids(odd, "id", where='"{}" > 5.5'.format(name.replace('"', '""'))) == [6, 7]
    for place, text in enumerate(TEXTS[:-1]):
        assert ids(odd, "id", where="note = '{}'".format(text.replace("'", "''"))) == [place]
    assert all("WHERE" in query for query in proxy.queries)
    many = ", ".join(f"'{n}'" for n in range(60))
    assert ids(odd, "id", where=f"note IN ('padded  ', 'é', 'it''s', {many})") == [0, 4, 5]
    assert ids(odd, "id", where="seen LIKE '2020-01-03%' OR flux[0] = 4") == [2, 4]


def test_a_list_of_columns_that_is_cut_short_is_an_error(attach, proxy):
    proxy.habit = lambda request: proxy.forward(replace(request, form=request.form | {"MAXREC": "3"}))
    with pytest.raises(TargetsError, match="lists only 3 of the columns"):
        attach()


def test_a_folder_at_a_url_is_not_taken_for_a_service(store, tmp_path):
    pq.write_table(pa.table({"n": [3, 4]}), tmp_path / "part.parquet")
    with FileServer(tmp_path) as server:
        assert ids(store.attach(f"{server.url}/part.parquet"), "n") == [3, 4]
        with pytest.raises(TargetsError, match="URL is that of a TAP service"):
            store.attach(f"{server.url}/nothing")


def test_a_service_like_vizier(store, proxy):
    """It quotes its tables' names, leaves its columns' bare, sends TABLEDATA, and has no VOSI documents."""

    def habit(request):
        if not request.query:
            return Reply(status=404)
        if re.search(r"FROM J/|[ ,]B-V", request.query):
            return Reply(status=400)
        query = request.query.replace('"J/A+A/1/t1"', "sky.odd")
        body = proxy.forward(replace(request, form=request.form | {"QUERY": query, "FORMAT": "votable/td"})).body
        return Reply(re.sub(rb'>"(B-V|Mixed|MIXED|size)"<', rb">\1<", body).replace(b">sky.odd<", b'>"J/A+A/1/t1"<'))

    proxy.habit = habit
    odd = store.attach(proxy.url, table="J/A+A/1/t1", key="id")
    assert ids(odd, "id", where="\"B-V\" < 2 OR note = 'padded'") == [0, 1, 5]
    assert 'FROM "J/A+A/1/t1"' in proxy.queries[-1]


def test_an_empty_result_keeps_its_types(attach):
    table = attach().pull(["source_id", "g"], where="g < 0").to_arrow()
    assert (len(table), table.schema.types) == (0, [pa.int64(), pa.float32()])


def test_a_changed_type_is_an_error(attach, proxy):
    stars = attach()
    trouble(proxy, lambda reply: replace(reply, body=reply.body.replace(b'datatype="float"', b'datatype="int"')))
    with pytest.raises(TargetsError, match="was float32, and is now int32"):
        stars.pull(["g"]).to_arrow()


@pytest.mark.parametrize(("rows", "change"), [(400, bytes), (ROWS // 2, bytes), (ROWS, bytes), (1000, silently)])
def test_a_result_cut_short_is_fetched_whole(attach, proxy, rows, change):
    stars = attach()
    proxy.habit = limited(proxy, rows, change)
    table = stars.pull(["source_id", "r"]).to_arrow()
    assert table.to_pydict() == {"source_id": sorted(ID), "r": list(R[np.argsort(ID)])}


def test_a_silent_stop_at_the_declared_limit_is_noticed(attach, proxy):
    proxy.habit = limited(proxy, 333, lambda body: silently(body).replace(b">20000000<", b">333<"))
    stars = attach()
    assert ids(stars, where="field < 4") == sorted(ID[FIELD < 4])
    assert ids(stars, order_by="r", limit=400) == list(ID[np.lexsort([ID, R])[:400]])


def test_results_are_split_by_text_and_by_values_that_repeat_or_are_null(attach, proxy):
    named, loose = attach("sky.named"), attach("sky.loose", key="n")
    proxy.habit = limited(proxy, 130)
    assert sorted(ids(named, "n")) == ids(loose, "n") == list(range(300))
    proxy.habit = limited(proxy, 7)
    with pytest.raises(TargetsError, match="too many have the same tile"):
        ids(loose, "n")


def test_parts_that_do_not_add_up_are_an_error(attach, proxy):
    stars, limit = attach(), limited(proxy, 600)

    def losing(request):
        return limit(replace(request, form=request.form | {"QUERY": request.query.replace(">=", ">")}))

    proxy.habit = losing
    with pytest.raises(TargetsError, match="do not add up"):
        ids(stars)


def test_too_many_rows_are_refused_with_their_number(attach, proxy):
    huge, stars, loose = attach("sky.huge"), attach(max_rows=500), attach("sky.loose", key="n", max_rows=100)
    with pytest.raises(TargetsError, match="about 1,811,709,771 rows"):
        ids(huge)
    with pytest.raises(TargetsError, match="would fetch 300 rows"):
        ids(loose, "n")
    assert ["COUNT" in query for query in proxy.queries] == [True]
    proxy.habit = limited(proxy, 100)
    with pytest.raises(TargetsError, match=f"would fetch {(FIELD > 0).sum():,} rows.*max_rows"):
        ids(stars, where="field > 0")


FAULTS = {
    "busy": Reply(status=503),
    "broken": Reply(b"<html>Oops</html>", 500),
    "hung up": None,
    "no bytes": Reply(),
    "cut": lambda reply: Reply(reply.body[:-400], headers={"Content-Length": len(reply.body)}),
    "cut unannounced": lambda reply: Reply(reply.body[:-400], headers={"Content-Length": None}),
    "cut after the rows": lambda reply: Reply(reply.body.partition(b"</TABLE>")[0]),
}


def test_failures_are_retried_a_few_times(attach, proxy):
    stars = attach()
    for fault in FAULTS.values():
        trouble(proxy, *[fault] * 3)
        assert ids(stars, where="field = 1") == sorted(ID[FIELD == 1])
        trouble(proxy, *[fault] * 4)
        with pytest.raises(TargetsError, match="in 4 tries"):
            ids(stars, where="field = 1")
    assert len(proxy.queries) == 8 * len(FAULTS)


def test_a_pause_that_the_service_asks_for_is_kept(attach, proxy):
    stars, start = attach(), time.monotonic()
    trouble(proxy, Reply(status=429, headers={"Retry-After": 1}))
    assert len(ids(stars, limit=2)) == 2
    assert time.monotonic() - start > 1
    trouble(proxy, Reply(status=503, headers={"Retry-After": 3600}))
    with pytest.raises(TargetsError, match="asks for a pause of 3600 s"):
        ids(stars, limit=2)


def test_a_reported_error_is_passed_on_and_not_retried(attach, proxy):
    stars, error = attach(), status("ERROR", "disk full; sorry")
    replies = [
        lambda reply: Reply(reply.body.replace(b"</TABLE>", b"</TABLE>" + error)),
        Reply(b"<VOTABLE><RESOURCE>%s</RESOURCE></VOTABLE>" % error, 400),
    ]
    for reply in replies:
        trouble(proxy, reply)
        with pytest.raises(TargetsError, match="disk full; sorry"):
            ids(stars)
    trouble(proxy, Reply(b"<html>Log in</html>", headers={"Content-Type": "text/html"}))
    with pytest.raises(TargetsError, match="is a web page"):
        ids(stars)
    assert len(proxy.queries) == 3


def test_a_slow_query_is_asked_again_as_a_job(attach, proxy, monkeypatch):
    stars = attach()
    monkeypatch.setattr(tap_service, "SYNC_SECONDS", 0.05)
    proxy.habit = lambda request: proxy.stall() if request.path == "/sync" else proxy.forward(request)
    assert ids(stars, where="field = 1") == sorted(ID[FIELD == 1])
    assert [each.path for each in proxy.requests if each.query] == ["/sync", "/async"]


def test_a_service_without_jobs_is_asked_at_once(attach, proxy):
    huge = attach("sky.huge")
    proxy.habit = lambda request: Reply(status=404) if request.path == "/async" else proxy.forward(request)
    assert ids(huge, where="field = 1") == sorted(ID[FIELD == 1])
    trouble(proxy, Reply(b"<VOTABLE>%s</VOTABLE>" % status("ERROR", "Query timed out")), Reply(status=404))
    with pytest.raises(TargetsError, match="timed out, and the service takes no jobs"):
        ids(huge, where="cone(1, 2, 3)")


@pytest.mark.parametrize("end", ["cancelled", "interrupted", "ERROR", "still EXECUTING", "status 403"])
def test_a_job_is_deleted_however_it_ends(attach, proxy, service, monkeypatch, end):
    huge, cancellation, polls = attach("sky.huge"), targets.Cancellation(), []
    monkeypatch.setattr(tap_service, "JOB_SECONDS", 0 if end == "still EXECUTING" else 60)

    def habit(request):
        reply = proxy.forward(request)
        if request.method == "GET" and not polls:
            polls.append(service.execute("SELECT COUNT(*) FROM tap_schema.tapjobs"))
            if end == "cancelled":
                cancellation.cancel()
            elif end == "interrupted":
                os.kill(os.getpid(), signal.SIGINT)
            elif end == "status 403":
                return Reply(status=403)
        return replace(reply, body=reply.body.replace(b"PENDING", b"ERROR" if end == "ERROR" else b"EXECUTING"))

    proxy.habit = habit
    expected = pytest.raises(KeyboardInterrupt) if end == "interrupted" else pytest.raises(TargetsError, match=end)
    with cancellation, expected:
        ids(huge, where="field = 1")
    assert polls == [[(1,)]]
    assert service.execute("SELECT COUNT(*) FROM tap_schema.tapjobs") == [(0,)]


def test_cancelling_does_not_wait_for_a_silent_service(attach, proxy):
    stars, cancellation = attach(), targets.Cancellation()
    proxy.habit = lambda _: cancellation.cancel() or proxy.stall()
    start = time.monotonic()
    with cancellation, pytest.raises(TargetsError, match="cancelled"):
        ids(stars)
    assert time.monotonic() - start < tap_service.SYNC_SECONDS / 3


def test_few_queries_run_at_once(attach, proxy):
    stars, release = attach(), threading.Event()
    proxy.habit = lambda request: release.wait() and proxy.forward(request)
    with ThreadPoolExecutor(7) as pool:
        found = pool.map(lambda field: ids(stars, where=f"field = {field}"), range(7))
        try:
            wait_until(lambda: len(proxy.queries) >= 3)
            time.sleep(0.3)
            assert len(proxy.queries) == 3
        finally:
            release.set()
        assert list(found) == [sorted(ID[field == FIELD]) for field in range(7)]


@pytest.mark.parametrize("way", ["pyvo", "netrc", "url"])
def test_credentials_are_sent_and_neither_shown_nor_saved(store, proxy, tmp_path, way):
    def guarded(habit, request):
        if request.headers.get("Authorization") != LOGIN and request.path != "/capabilities":
            return Reply(status=401)
        return replace(reply := habit(request), body=reply.body.replace(b"PENDING", b"ABORTED"))

    proxy.habit, session = partial(guarded, proxy.forward), None
    with pytest.raises(TargetsError, match=r"status 401.*netrc"):
        store.attach(proxy.url, table="sky.odd")
    if way == "pyvo":
        session = AuthSession()
        session.credentials.set_password("me", PASSWORD)
        session.add_security_method_for_url(proxy.url, "ivo://ivoa.net/sso#BasicAA")
    elif way == "netrc":
        (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}")
    if way == "url":
        with pytest.warns(TargetsWarning, match="saved as"):
            odd = store.attach(proxy.url.replace("//", f"//me:{PASSWORD}@"), "odd", table="sky.odd")
    else:
        odd = store.attach(proxy.url, "odd", table="sky.odd", credentials=session)
    assert ids(odd, "id", limit=2) == [0, 1]
    trouble(proxy, Reply(status=504))
    proxy.habit = partial(guarded, proxy.habit)
    with pytest.raises(TargetsError, match="gave the job up"):
        ids(odd, "id")
    proxy.habit = lambda _: Reply(status=500)
    with pytest.raises(TargetsError) as caught:
        ids(odd, "id")
    assert PASSWORD not in str(caught.getrepr(style="line")) + str(caught.value) + str(odd.explain())
    assert not any(PASSWORD.encode() in path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())


def test_a_service_that_has_moved_is_followed_without_the_credentials(store, service, proxy):
    session = tap_requests.create_session()
    session.auth = ("me", PASSWORD)
    with Proxy(service.url) as elsewhere:
        proxy.habit = lambda request: Reply(status=301, headers={"Location": elsewhere.url + request.path})
        assert ids(store.attach(proxy.url, table="sky.odd", credentials=session), "id", limit=2) == [0, 1]
    assert {each.headers.get("Authorization") for each in proxy.requests} == {LOGIN}
    assert {each.headers.get("Authorization") for each in elsewhere.requests} == {None}


def test_a_frozen_table_answers_offline_and_a_copy_is_whole(attach, proxy, store, tmp_path):
    stars = attach(name="stars", frozen=True)
    proxy.habit = limited(proxy, 800)
    assert sorted(ids(store.ingest(stars))) == sorted(ID)
    ids(stars, where="field < 3")
    proxy.requests.clear()
    with targets.open(tmp_path / "store") as again:
        assert ids(again["stars"], where="field = 1") == sorted(ID[FIELD == 1])
    assert proxy.requests == []


def test_bad_addresses_get_a_message(store, proxy):
    problems = {
        f"http://me:{PASSWORD}@127.0.0.1:{free_port()}/tap?token={PASSWORD}": "cannot be reached",
        proxy.url + "/nothing": "status 404; check that the URL is that of a TAP service",
        "http://": "not a valid URL",
    }
    for url, problem in problems.items():
        with pytest.raises(TargetsError, match=problem) as caught:
            store.attach(url, table="sky.stars")
        assert PASSWORD not in str(caught.value)
    with pytest.raises(TargetsError, match="pyvo AuthSession"):
        store.attach(proxy.url, table="sky.stars", credentials=("me", PASSWORD))


def test_the_service_bins_integers_of_a_table_that_may_not_be_fetched(attach):
    view = attach("sky.huge").histogram("field", 4, (0.5, 6))
    assert "GROUP BY" in view.explain()
    assert view.grid().tolist() == np.histogram(FIELD, 4, (0.5, 6))[0].tolist()
