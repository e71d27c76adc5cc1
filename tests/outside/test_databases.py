"""Attaching tables in PostgreSQL and SQLite, and writing to PostgreSQL."""

import json
import math
import re
import threading
from concurrent.futures import CancelledError, Future
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
import servers
from click.testing import CliRunner
from programs import run, wait_until
from random_expressions import awkward_table
from sql_tables import bound, everything, execute, fetched, put

from targets import TargetsError
from targets.cli import main
from targets.errors import TargetsWarning
from targets.outside.backends import backend_for
from targets.outside.databases import postgresql_copy
from targets.outside.databases.postgresql_server import Server
from targets.outside.protocol import Address, Query

HOSTILE = ['a"; DROP TABLE t; --', "100%s %(x)s", ":v1 ?", "it's \\", "{0} $1", "select", "é.ü"]
TEXTS = ["'; DROP TABLE t; --", "%s", ":v1", "\\'", "\\.", 'a,"b"\r\n', "{0}", "", "NULL", "*[?", "日本"]


@pytest.fixture(scope="module")
def shared_database(postgresql):
    return postgresql.new_database()


@pytest.fixture
def server(shared_database, monkeypatch):
    """An empty database, with the password in the environment."""
    monkeypatch.setenv("PGPASSWORD", servers.PASSWORD)
    execute(shared_database, 'DROP SCHEMA IF EXISTS public, a, "B", "My" CASCADE; CREATE SCHEMA public')
    return shared_database.replace(f":{servers.PASSWORD}", "")


@pytest.fixture(params=["postgresql", "sqlite"])
def url(request, tmp_path):
    return request.getfixturevalue("server") if request.param == "postgresql" else f"sqlite:///{tmp_path}/a b?#%.db"


@pytest.fixture
def opened():
    backends = []
    yield lambda url, table=None: backends.append(backend_for(Address(url, table))) or backends[-1]
    for backend in backends:
        backend.close()


def values(catalog, attribute, where=None):
    return catalog.pull([attribute], where=where).to_arrow().column(0).to_pylist()


def test_an_attached_table_answers_as_the_same_rows_do_in_the_store(url, store, survey, counted):
    table = pa.table({name: np.asarray(survey[name][:2000]) for name in survey.colnames})
    put(url, "t", table)
    there, here = store.attach(url), store.ingest(table)
    for request in [
        {"attributes": ["id", "mag - redshift AS x"], "where": "cone(0, 0, 30) AND log10(redshift) > -1"},
        {"attributes": ["id", "ra"], "where": "mag / redshift > 70", "order_by": "mag DESC", "limit": 7},
    ]:
        assert there.pull(**request).to_arrow().sort_by("id").equals(here.pull(**request).to_arrow().sort_by("id"))
    assert "WHERE" in str(there.pull(["id"], where="mag < 15").explain())
    assert values(there, "doubled", "id < 900") == list(2 * survey["mag"][:900])
    counted.take()
    execute(url, "UPDATE t SET mag = 1.5 WHERE id = 1")
    assert values(there, "doubled", "id < 3") == [2 * survey["mag"][0], 3.0, 2 * survey["mag"][2]]
    assert counted.take() == 1


def test_hostile_names_and_text_stay_data(url, store):
    put(url, "t", pa.table({"id": range(len(TEXTS)), **dict.fromkeys(HOSTILE, TEXTS)}))
    execute(url, 'ALTER TABLE t RENAME TO "x""; %s :a.b"')
    there = store.attach(url, table='x"; %s :a.b')
    assert there.to_arrow().to_pydict() == {"id": list(range(len(TEXTS))), **dict.fromkeys(HOSTILE, TEXTS)}
    for row, text in enumerate(TEXTS):
        name, literal = HOSTILE[row % len(HOSTILE)].replace('"', '""'), text.replace("'", "''")
        assert values(there, "id", f""""{name}" = '{literal}' AND "{name}" LIKE '{literal}'""") == [row]
    assert values(there, "id", "\"select\" IN ('a\0b', '%s')") == [1]


def test_a_table_is_found_by_name_or_else_the_choices_are_listed(url, opened):
    execute(url, "CREATE TABLE stars (id integer PRIMARY KEY, mag real)")
    assert opened(url).outline().key == "id"
    execute(url, "CREATE VIEW bright AS SELECT * FROM stars WHERE mag < 9")
    view = opened(url, "BRIGHT").outline()
    assert (view.schema.names, view.key) == (["id", "mag"], None)
    assert opened(url, view.table).outline() == view
    with pytest.raises(TargetsError, match=r"has 2 tables; name one with table=: .*bright, .*stars"):
        opened(url).outline()
    with pytest.raises(TargetsError, match=r"no table 'stras'.*stars"):
        opened(url, "stras").outline()


def test_a_name_in_several_schemas(server, opened):
    execute(server, 'CREATE SCHEMA a; CREATE SCHEMA "B"; CREATE TABLE a.t (x int); CREATE TABLE "B".t (y int)')
    assert opened(server, "B.t").outline().table == '"B".t'
    with pytest.raises(TargetsError, match=r"""may mean "B"\.t or a\.t"""):
        opened(server, "t").outline()
    execute(server, "CREATE TABLE t (z int); INSERT INTO t SELECT generate_series(1, 500); ANALYZE t")
    assert (opened(server, "t").outline().table, opened(server, "t").size()) == ("public.t", 500)


def test_a_column_that_goes_or_changes_its_type_is_an_error(url, store):
    put(url, "t", pa.table({"id": [1], "x": [1.5], "y": [2]}))
    there = store.attach(url)
    execute(url, "ALTER TABLE t DROP COLUMN x; ALTER TABLE t DROP COLUMN y; ALTER TABLE t ADD y text")
    assert values(there, "id") == [1]
    with pytest.raises(TargetsError, match=r"column 'x' of .*t has gone; attach the table again"):
        values(there, "id", "x > 0")
    with pytest.raises(TargetsError, match=r"(?i)column 'y' of .*t was int64 .* now holds text"):
        values(there, "y")
    execute(url, "DROP TABLE t")
    with pytest.raises(TargetsError, match="has no table"):
        values(there, "id")


def test_a_pull_takes_one_round_trip_and_still_follows_the_table(server, store, monkeypatch):
    put(server, "t", pa.table({"id": [1, 2], "name": ["a", "A"]}))
    there = store.attach(server)
    assert values(there, "id", "name = 'a'") == [1]
    trips, connected = [], Server.connected
    monkeypatch.setattr(Server, "connected", lambda self: trips.append(1) or connected(self))
    assert (values(there, "id", "name = 'A'"), len(trips)) == ([2], 1)
    execute(server, "CREATE TYPE e AS ENUM ('a', 'A'); ALTER TABLE t ALTER name TYPE e USING name::e")
    assert values(there, "id", "name LIKE 'a%'") == [1]
    execute(server, "ALTER TABLE t ALTER id TYPE float8 USING id + 0.4")
    with pytest.raises(TargetsError, match=r"was int64 .* now holds double"):
        values(there, "id", "name = 'a'")


def test_postgresql_types(server, store):
    columns = {
        "whole numeric(12)": ("-7", -7),
        "gaia numeric": ("4611686018427387905", 2**62 + 1),
        "huge numeric(20)": ("18446744073709551615", 2**64 - 1),
        "vast numeric": ("1e25", str(10**25)),
        "free numeric": ("0.1", 0.1),
        "cents numeric(5, 2)": ("17.3", 17.3),
        "padded char(5)": ("'ab'", "ab"),
        "loose citext": ("'Ab'", "Ab"),
        "folded text COLLATE folding": ("'Ab'", "Ab"),
        'sorted text COLLATE "en-x-icu"': ("'Ab'", "Ab"),
        "kind kind": ("'star'", "star"),
        "positive positive": ("3", 3),
        "day date": ("'2020-02-29'", "2020-02-29"),
        "clock time": ("'01:02:03.5'", "01:02:03.500000"),
        "seen timestamptz": ("'2020-02-29 01:00+02'", "2020-02-28T23:00:00.000000Z"),
        "span interval": ("'2 s'", 2_000_000),
        "uid uuid": (f"'{'a' * 32}'", "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
        "tags text[]": ("'{a,b}'", '["a","b"]'),
        "grid int2[]": ("'{{1,2},{3,NULL}}'", [1, 2, 3, None]),
        "shifted real[]": ("'[0:1]={0.5,2}'", [0.5, 2.0]),
        "ids numeric[]": ("'{4611686018427387905}'", [2**62 + 1]),
    }
    execute(
        server,
        f"""CREATE EXTENSION citext; CREATE TYPE kind AS ENUM ('star', 'galaxy'); CREATE DOMAIN positive AS int;
        CREATE COLLATION folding (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE t (id int PRIMARY KEY, image bytea, {", ".join(columns)});
        INSERT INTO t VALUES (1, 'x', {", ".join(given for given, _ in columns.values())});
        INSERT INTO t (id, whole) VALUES (2, 'NaN'); COMMENT ON COLUMN t.day IS 'Of the "first" visit'""",
    )
    with pytest.warns(TargetsWarning) as notes:
        there = store.attach(server)
    assert "column 'image' is of type bytea, and is left out" in str(notes[0].message)
    first, second = there.to_arrow().to_pylist()
    assert first == {"id": 1} | {column.split()[0]: value for column, (_, value) in columns.items()}
    assert all(value is None or set(value) == {None} for name, value in second.items() if name != "id")
    assert there.to_table()["day"].description == 'Of the "first" visit'
    true = "whole < 0 AND gaia > 4611686018427387904 AND huge >= 1e19 AND cents = 17.3 AND padded LIKE '_b'"
    true += " AND sorted < 'a' AND sorted = folded AND kind > 'galaxy' AND grid[2] = 3 AND shifted[0] = 0.5"
    assert values(there, "id", true + " AND seen LIKE '%T23%' AND ids[0] > 1 AND span = 2000000") == [1]
    assert values(there, "id", "whole > 0 OR padded = 'ab ' OR loose = 'ab' OR folded IN ('ab') OR kind = 'x'") == []
    execute(server, "UPDATE t SET gaia = 0.5, shifted = '{1,2,3}'")
    for name in ("gaia", "shifted"):
        with pytest.raises(TargetsError, match=r"attach (it|the table) again"):
            values(there, name)


def test_text_in_another_encoding_is_compared_here(server, store):
    execute(server, "CREATE DATABASE windows ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0")
    url = server.rpartition("/")[0] + "/windows"
    execute(url, "CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, '€'), (2, 'é')")
    assert values(store.attach(url), "name", "name > 'ü' OR name = '日'") == ["€"]


def test_sqlite_types_are_what_the_values_are(store, tmp_path):
    url = f"sqlite:///{tmp_path}/loose.db"
    execute(
        url,
        """CREATE TABLE t (n INT, grown INT, x REAL, odd REAL, free, day DATE, name TEXT COLLATE NOCASE, raw BLOB);
        INSERT INTO t VALUES (1, 1, 0.5, 'n/a', 1, '2020-01-01', 'Ab', x'00'), ('', 1.5, '', 2, 2.5, 2021, 7, NULL)""",
    )
    with pytest.warns(TargetsWarning, match="'odd' is declared REAL but holds text|'raw' holds BLOBs"):
        there = store.attach(url)
    expected = {"n": [1, None], "grown": [1.0, 1.5], "x": [0.5, None], "odd": ["n/a", "2.0"], "free": [1.0, 2.5]}
    assert there.to_arrow().to_pydict() == expected | {"day": ["2020-01-01", "2021"], "name": ["Ab", "7"]}
    assert values(there, "name", "n > 0 OR x != 3 OR n + 1 > 0 OR free / 2 = 0.5") == ["Ab"]
    assert values(there, "name", "n IS NULL AND day > '2020-5' OR name = 'ab' OR name LIKE 'a%'") == ["7"]
    execute(url, "UPDATE t SET n = 2.5")
    with pytest.raises(TargetsError, match=r"'n' of t was int64 .* now holds 2\.5"):
        values(there, "n")


def test_a_missing_or_foreign_sqlite_file(tmp_path, opened):
    with pytest.raises(TargetsError, match="there is no file"):
        opened(f"sqlite:///{tmp_path}/t.db").outline()
    assert not (tmp_path / "t.db").exists()
    (tmp_path / "t.db").write_text("ra,dec\n" * 100)
    with pytest.raises(TargetsError, match="not a database"):
        opened(f"sqlite:///{tmp_path}/t.db").outline()


def test_indexes_serve_comparisons_and_the_first_rows_in_an_order(url, opened):
    numbers = np.arange(5000)
    put(url, "t", pa.table({"id": numbers, "mag": (numbers % 997).astype("f4"), "name": numbers.astype(str)}))
    execute(url, "CREATE INDEX by_mag ON t (mag); CREATE INDEX by_name ON t (name); ANALYZE")
    outline = (backend := opened(url, "t")).outline()
    key, mag = outline.column("id"), outline.column("mag")
    for query, index in [
        (Query((("id", key),), bound(outline, "mag > 995.3 AND mag < 999")), "by_mag"),
        (Query((("id", key),), bound(outline, "name IN ('7', '8')")), "by_name"),
        (Query((("id", key),), None, ((mag, True), (key, False)), 3), "by_mag"),
    ]:
        text = re.sub(r":v\d+", "1", backend.plan(query).text)
        plan = str(execute(url, f"EXPLAIN {'QUERY PLAN' * url.startswith('sqlite')} {text}"))
        assert index in plan and "Seq Scan" not in plan


def test_an_overflow_is_our_error_and_a_guarded_one_is_none(url, store):
    put(url, "t", pa.table({"id": [1, 2**62]}))
    there = store.attach(url)
    assert values(there, "id", "CASE WHEN id < 5 THEN id * 4 END > 0") == [1]
    with pytest.raises(TargetsError, match=r"integer overflow in id \* 4"):
        values(there, "id", "id * 4 < 0")


def test_connections_only_read(server, opened):
    execute(server, "CREATE SEQUENCE s; CREATE VIEW v AS SELECT nextval('s') AS id")
    with pytest.raises(TargetsError, match="read-only"):
        everything(backend := opened(server), backend.outline())


def test_stopping_ends_the_work_at_the_source(url, opened, monkeypatch):
    monkeypatch.setattr(postgresql_copy, "_BATCH_BYTES", 1000)
    endless = "WITH RECURSIVE r(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM r) SELECT id FROM r"
    execute(url, "CREATE TABLE v (id integer); INSERT INTO v VALUES (1)")
    outline = (backend := opened(url)).outline()
    execute(url, f"DROP TABLE v; CREATE VIEW v AS {endless}")
    columns, stop = (("id", outline.column("id")),), Future()
    threading.Timer(0.05, stop.set_result, [None]).start()
    with pytest.raises(CancelledError):
        next(backend.plan(Query(columns, bound(outline, "id < 0"))).batches(stop))
    with closing(backend.plan(Query(columns)).batches(Future())) as batches:
        assert next(batches)["id"][:2].to_pylist() == [1, 2]
    if url.startswith("postgresql"):
        busy = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'COPY%' AND datname = current_database()"
        wait_until(lambda: not execute(url, busy), 5)
    assert fetched(backend.plan(Query(columns, limit=1)))["id"].to_pylist() == [1]


def test_lost_connections_are_replaced(server, store):
    put(server, "t", pa.table({"id": [1]}))
    there = store.attach(server)
    others = "FROM pg_stat_activity WHERE application_name = 'targets' AND datname = current_database()"
    assert execute(server, f"SELECT pg_terminate_backend(pid, 5000) {others}")
    assert values(there, "id") == [1]


def test_a_fork_leaves_the_parent_its_connections_and_psycopg_is_named_when_missing(server, tmp_path):
    put(server, "t", pa.table({"id": [1]}))
    code = f"""
        import os, sys
        from targets.outside.backends import Address, backend_for
        sys.modules["psycopg"] = None
        try:
            backend_for(Address({server!r}))
        except Exception as error:
            print(error, flush=True)
        del sys.modules["psycopg"]
        backend = backend_for(Address({server!r}))
        def server_process():
            with backend._server.connected() as connection:
                return connection.info.backend_pid
        first = server_process()
        if not os.fork():
            own = server_process()
            backend.close()
            os._exit(own == first)
        print(os.wait()[1], server_process() == first)
        """
    assert run(tmp_path, code).strip().endswith("pip install 'psycopg[binary]>=3.2'\n0 True")


@pytest.mark.parametrize("password", ["wr0ng-word", "wr0ng@word", "wr0ng/word"])
def test_no_message_shows_a_password(server, store, cat, password):
    url = server.replace("team@", f"team:{password}@")
    for attempt in (lambda: store.attach(url), lambda: cat.write(url, table="t")):
        with pytest.raises(TargetsError, match="PGPASSWORD") as raised:
            attempt()
        assert "wr0ng" not in str(raised.value) and "word@" not in str(raised.value)
        assert raised.value.__cause__ is None


def test_a_table_can_be_explained_without_its_server(server, store, monkeypatch):
    put(server, "t", pa.table({"id": [1]}))
    there = store.attach(server)
    store._session.executor.fetcher.backends.close()
    monkeypatch.setenv("PGPASSWORD", "another")
    assert "once the database answers" in str(there.pull(["id"], where="id > 0").explain())
    with pytest.raises(TargetsError, match="cannot reach"):
        values(there, "id", "id > 0")


def test_every_type_comes_back_from_postgresql(server, store, monkeypatch):
    monkeypatch.setattr(postgresql_copy, "_BATCH_BYTES", 1000)
    table = awkward_table(1, 2000).append_column("text", pa.array((TEXTS * 200)[:2000]))
    table = table.append_column("wide", pa.array([[2**64 - 1, None]] * 2000, pa.list_(pa.uint64(), 2)))
    table = table.append_column("bits", pa.array([[True, None, False]] * 2000, pa.list_(pa.bool_(), 3)))
    table = table.append_column("digits", pa.array(np.random.default_rng(0).normal(size=2000) ** 101))
    here = store.ingest(table)
    here.write(server, table="t")
    back = store.attach(server).to_arrow()
    assert back.to_pydict() == here.to_arrow().to_pydict()
    assert [back[name].type for name in ("uint64", "float32", "flux")] == [
        table[x].type for x in ("uint64", "float32", "flux")
    ]
    assert execute(server, "SELECT max(uint64), max(float64) FROM t") == [(2**64 - 1, math.inf)]


def test_units_and_positions_come_back_and_a_table_without_ids_gets_a_key(server, store, survey):
    survey["mag"].description, survey["mag"].meta["ucd"] = "It's 100% \\ bright", "phot.mag"
    survey["redshift"].description = '{"unit": "m"}'
    here = store.ingest(survey[:50])
    execute(server, 'CREATE SCHEMA "My"')
    here.pull(["ra AS a", "dec AS b", "mag", "redshift", "0 AS id"]).write(server, table='My."t.2"')
    there = store.attach(server)
    back = there.to_table()
    assert (there.roles["ra"], there.roles["dec"], list(back["row_number"])) == ("a", "b", list(range(1, 51)))
    assert (back["mag"].unit, back["mag"].meta["ucd"], back["mag"].description) == (
        "mag",
        "phot.mag",
        "It's 100% \\ bright",
    )
    assert (back["redshift"].unit, back["redshift"].description) == (None, '{"unit": "m"}')
    assert "recipe" in json.loads(execute(server, """SELECT obj_description('"My"."t.2"'::regclass)""")[0][0])


def test_a_write_is_all_or_nothing(server, store):
    here = store.ingest(pa.table({"id": [1, 2, 3], "name": ["a", "b", "c\0d"]}))
    here.pull(where="id < 3").write(server, table="t")
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    for catalog, options, message in [
        (here, {"table": "t"}, "the table t exists"),
        (here, {"table": "t", "overwrite": True}, "NUL character"),
        (here, {}, "name the table"),
        (here, {"table": "u", "format": "csv"}, "a format is for a file"),
        (here, {"table": "é" * 32}, "up to 63 bytes"),
        (here, {"table": "none.u"}, 'schema "none" does not exist'),
        (here.pull([f"id AS {'x' * 64}"]), {"table": "u"}, "up to 63 bytes"),
        (here.pull(["id AS xmin"]), {"table": "u"}, "rename the attribute"),
        (here.pull(["id * 4611686018427387904 AS x"]), {"table": "t", "overwrite": True}, "integer overflow"),
    ]:
        with pytest.raises(TargetsError, match=message):
            catalog.write(server, **options)
    assert (execute(server, tables), execute(server, "SELECT * FROM t")) == ([("t",)], [(1, "a"), (2, "b")])
    store.attach(server).pull(where="id = 2").write(server, table="t", overwrite=True)
    assert (execute(server, tables), execute(server, "SELECT * FROM t")) == ([("t",)], [(2, "b")])


def test_the_command_writes_a_table(server, store, cat, tmp_path):
    pull = ["--store", str(store.folder), "pull", "survey", "-a", "id,mag", "--where", "id < 5"]
    assert CliRunner().invoke(main, [*pull, "-o", server, "--table", "few"]).exit_code == 0
    assert execute(server, "SELECT count(*) FROM few") == [(5,)]
    refused = CliRunner().invoke(main, [*pull, "-o", str(tmp_path / "few.csv"), "--table", "few"])
    assert "only for PostgreSQL" in refused.output
