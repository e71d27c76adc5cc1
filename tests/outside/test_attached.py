"""The engine's side of attached tables, on a backend that notes what it is asked."""

import memory_backend
import numpy as np
import pyarrow as pa
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table
from counting import PROBE, note
from file_server import FileServer
from memory_backend import Site

import targets
from targets import TargetsError
from targets.execution import fetching, outside_tables
from targets.outside import backends
from targets.storage import cache


@pytest.fixture(autouse=True)
def backend(monkeypatch):
    memory_backend.install(monkeypatch)


@pytest.fixture(params=[False, True], ids=["exact", "sloppy"])
def site(request, survey):
    return Site(survey.copy(), sloppy=request.param)


@pytest.fixture
def exact(survey):
    return Site(survey.copy())


def attach(store, site, **options):
    attached = store.attach(site.url, **options)
    site.take()
    return attached


def rows(catalog, by=None):
    table = catalog.to_arrow()
    return (table.sort_by([(each, "ascending") for each in by]) if by else table).to_pydict()


REQUESTS = [
    {},
    {"where": "mag < 16 AND redshift > 0.2"},
    {"attributes": ["id", "abs_mag", "gal_b"], "where": "cone(10, 20, 15) AND abs_mag < -21"},
    {"attributes": ["id", "mag - redshift * ra AS mixed"], "where": "mag < 15 OR comoving_distance < 60"},
    {"where": "mag < 19 AND redshift < 0.02", "order_by": "mag DESC", "limit": 7},
    {"where": "abs_mag < -24", "order_by": "redshift", "limit": 5},
    {"where": "mag < 0"},
    {"limit": 0},
]


@pytest.mark.parametrize("frozen", [False, True])
def test_pulls_give_what_an_ingested_copy_gives(store, cat, site, frozen):
    attached = attach(store, site, frozen=frozen)
    for request in [*REQUESTS[::-1], *REQUESTS]:
        ours, theirs = attached.pull(**request), cat.pull(**request)
        assert rows(ours) == rows(theirs, None if "order_by" in request else ["id"]), request
        assert ours.count() == theirs.count()
    assert attached.schema == cat.schema


def test_only_the_rows_and_columns_that_are_needed_come(store, survey, exact, counted):
    attached, bright = attach(store, exact), np.count_nonzero(survey["mag"] < 15)
    attached.pull(["ra"], where="mag < 15").to_arrow()
    assert exact.take() == [(["ra", "id"], bright)]
    assert attached.pull(where="mag < 15").count() == bright
    assert exact.take() == [(["count"], 1)]
    assert rows(attached.pull(["id"], limit=3)) == {"id": [0, 1, 2]}
    assert exact.rows_sent() == 3
    attached.pull(["ra + dec + mag AS total"], where="mag < 15").to_arrow()
    assert [len(columns) for columns, _ in exact.take()] == [2]
    assert attached.pull(["doubled"], where="mag < 15 AND doubled > 29").process().computed["doubled"] == bright
    assert exact.rows_sent() == bright


def test_a_limit_on_a_wider_criterion_asks_for_more_until_enough_pass(store, survey):
    site = Site(survey, sloppy=True)
    found = rows(attach(store, site).pull(["id"], where="mag < 30 AND redshift < 0.02", limit=4))
    assert found["id"] == list(survey["id"][survey["redshift"] < 0.02][:4])
    assert site.rows_sent() < 1000


@pytest.mark.both_executors
def test_a_change_at_the_source_shows_and_recomputes_that_row_alone(store, exact, counted):
    bright = attach(store, exact).pull(["id", "doubled"], where="mag < 17")
    view, groups = bright.histogram("mag", bins=2, range=(0, 20)), bright.aggregate("min(mag)")
    first, _ = rows(bright), (view.grid(), groups.to_arrow())
    assert 0 <= counted.take() - len(first["id"]) <= PROBE
    exact.table["mag"][first["id"][5]] = 3.0
    exact.table["redshift"][first["id"][6]] = 0.3
    assert rows(bright)["doubled"] == [*first["doubled"][:5], 6.0, *first["doubled"][6:]]
    assert counted.take() == 1
    assert bright.process().reused["doubled"] == len(first["id"])
    assert view.grid()[0] == 1
    assert groups.to_arrow()[0][0].as_py() == 3.0
    assert groups.pull(limit=1).to_arrow()[0][0].as_py() == 3.0


def test_values_outlive_the_process_many_small_requests_and_gc(store, exact, counted, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_READ", 12)
    attached = attach(store, exact, name="far")
    for start in range(0, 400, 10):
        attached.pull(["doubled"], where=f"id % 1000 = {start}").process()
    assert 1 < len(list(store.folder.glob("fragments/*/*"))) <= 14
    store.gc()
    assert len(list(store.folder.glob("fragments/*/*"))) == 1
    counted.take()
    with targets.open(store.folder) as again:
        found = rows(again["far"].pull(["mag", "doubled"], where="id % 1000 < 400 AND id % 10 = 0"))
        assert not again.verify().damaged
    assert found["doubled"] == [2 * mag for mag in found["mag"]]
    assert (len(found["mag"]), counted.take()) == (800, 0)


def test_text_nulls_and_vectors_are_told_apart_as_inputs(store, counter):
    mask = [False, False, True, False]
    site = Site(
        Table({"id": list("dcba"), "n": np.ma.array([0, 1, 0, 3], mask=mask), "v": np.ones((4, 2)), "t": list("wxyz")})
    )
    log = counter.log

    @store.calculator(nulls="pass")
    def said(n, v, t):
        note(log, len(n))
        return [f"{a} {b.tolist()} {c}" for a, b, c in zip(n, v, t, strict=True)]

    pulled = attach(store, site).pull(["said"])
    assert rows(pulled)["said"][:2] == ["3 [1.0, 1.0] z", "-- [1.0, 1.0] y"]
    counter.take()
    site.table["n"][2], site.table["v"][1, 1], site.table["t"][0] = 0, 2, "W"
    assert rows(pulled)["said"] == ["3 [1.0, 1.0] z", "0 [1.0, 1.0] y", "1 [1.0, 2.0] x", "0 [1.0, 1.0] W"]
    assert counter.take() == 3


def test_a_frozen_table_is_asked_only_for_the_remainder(store, survey, exact):
    attached, mag = attach(store, exact, name="far", frozen=True), survey["mag"]
    attached.pull(["ra"], where="mag < 16").process()
    assert exact.rows_sent() == np.count_nonzero(mag < 16)
    assert rows(attached.pull(["ra"], where="mag < 17"))["ra"] == list(survey["ra"][mag < 17])
    assert exact.rows_sent() == np.count_nonzero((mag >= 16) & (mag < 17))
    assert rows(attached.pull(["ra", "dec"], where="mag < 15"))["dec"] == list(survey["dec"][mag < 15])
    assert exact.take() == [(["id", "dec"], np.count_nonzero(mag < 15))]
    first, total = rows(attached.pull(order_by="dec", limit=3)), attached.count()
    attached.pull(["redshift"], where="cone(10, 20, 15)").process()
    store.gc()

    exact.is_up = False
    with targets.open(store.folder) as again:
        far = again["far"]
        assert far.pull(where="mag BETWEEN 16.5 AND 16.9").count() == np.count_nonzero((mag >= 16.5) & (mag <= 16.9))
        assert (rows(far.pull(order_by="dec", limit=3)), far.count()) == (first, total)
        assert rows(far.pull(["mag"], where="mag < 16", order_by="mag", limit=1)) == {"mag": [mag.min()]}
        inside = SkyCoord(survey["ra"], survey["dec"], unit="deg").separation(SkyCoord(11, 21, unit="deg")).deg < 5
        near = far.pull(["redshift"], where="cone(11, 21, 5)")
        assert rows(near)["redshift"] == list(survey["redshift"][inside])
        assert "no query" in near.explain()
        with pytest.raises(TargetsError, match="offline"):
            far.pull(["ra"], where="mag < 18").to_arrow()


def test_evicted_rows_of_a_frozen_table_are_fetched_again(store, exact):
    bright = attach(store, exact, frozen=True).pull(where="mag < 16")
    first = rows(bright)
    max((store.folder / "fragments").rglob("*.arrows"), key=lambda path: path.stat().st_size).unlink()
    assert rows(bright) == first
    assert exact.rows_sent() == 2 * len(first["id"])


@pytest.mark.parametrize("how", ["inner", "left", "anti", "outer"])
@pytest.mark.parametrize("find", ["nearest", "all", "mutual"])
def test_matches_are_those_of_ingested_copies(store, cat, survey, exact, monkeypatch, how, find):
    monkeypatch.setattr(fetching, "_SMALL_TABLE", 0)
    table = survey[np.hypot(survey["ra"] - 50, survey["dec"]) < 6]["id", "ra", "dec"]
    table["ra"] += 0.3
    few, far, far_few = store.ingest(table), attach(store, exact), attach(store, Site(table))

    def matched(left, right):
        both = left.crossmatch(right, 3600, how, find, "o_")
        names = ["id"] if how == "anti" else ["id", "o_id", "separation"]
        return rows(both.pull(names, where="id IS NULL OR id % 2 = 0"), names)

    expected = matched(few, cat)
    assert matched(few, far) == matched(far_few, far) == matched(far_few, cat) == expected
    assert (exact.rows_sent() < 2000) == (how != "outer")
    assert matched(far, few) == matched(cat, few)
    assert matched(far.pull(order_by="mag", limit=9000), few) == matched(cat.pull(order_by="mag", limit=9000), few)


def test_a_match_follows_its_changing_side(store, cat, exact, counter):
    log = counter.log

    @store.calculator
    def change(mag, o_mag):
        note(log, len(mag))
        return o_mag - mag

    changes = cat.pull(where="id < 100").crossmatch(attach(store, exact), prefix="o_").pull(["id", "change"])
    assert rows(changes)["change"] == [0] * 100
    counter.take()
    exact.table["mag"][7] += 1
    exact.table["dec"][8] += 0.01
    found = dict(zip(*rows(changes).values(), strict=True))
    assert (found[7], 8 in found, counter.take()) == (pytest.approx(1), False, 1)


def test_joins_concatenations_and_subsets(store, cat, survey, exact, monkeypatch):
    monkeypatch.setattr(fetching, "_SMALL_TABLE", 0)
    far, few = attach(store, exact), cat.pull(where="id < 5")
    assert rows(few.join(far, "id", prefix="o_").pull(["id", "o_mag"]), ["id"])["o_mag"] == list(survey["mag"][:5])
    assert exact.rows_sent() == 5
    both = targets.concatenate([far.pull(where="id < 3"), few, far.pull(where="id = 1")])
    ids = rows(both)["id"]
    assert ids == [0, 1, 2, *rows(few)["id"], 1]
    assert rows(both.take([1, 3, 8]))["id"] == [1, ids[3], 1]
    bright = far.pull(order_by="mag", limit=10)
    picked, ids = bright.take([2, 4]), rows(bright)["id"]
    assert list(bright.rows_of(picked)) == [2, 4]
    assert rows(far.within(picked))["id"] == sorted([ids[2], ids[4]])
    assert rows(far.sample(0.01, seed=3)) == rows(cat.sample(0.01, seed=3), ["id"])
    with pytest.raises(TargetsError, match="no row 10"):
        bright.take([10])
    assert not far.shares_sources_with(attach(store, Site(survey[:9])))


def test_calculators_that_read_other_rows_see_them_all(store, cat, exact):
    @store.calculator(scope="catalog")
    def centred(mag):
        return mag - mag.max()

    @store.calculator(scope="neighbours", radius_arcsec=7200)
    def crowd(neighbours):
        return neighbours.count

    far = attach(store, exact)
    for names, is_narrow in ((["id", "crowd"], True), (["id", "centred", "crowd"], False)):
        where = "cone(10, 20, 9) AND mag < 18"
        assert rows(far.pull(names, where)) == rows(cat.pull(names, where), ["id"])
        assert (exact.rows_sent() < 1000) == is_narrow
    exact.table["mag"][0] = 99
    assert rows(far.pull(["centred"], where="id = 1"))["centred"] == [exact.table["mag"][1] - 99]


@pytest.mark.parametrize("form", ["negative", "radians", "galactic", "text", "sentinel"])
def test_positions_are_converted_as_an_ingest_converts_them(store, survey, form):
    table, options = survey[:3000].copy(), {}
    place = SkyCoord(table["ra"], table["dec"], unit="deg")
    if form == "negative":
        table["ra"][2500:] = (table["ra"][2500:] + 180) % 360 - 180
    elif form == "radians":
        table["ra"], table["dec"] = place.ra.rad * u.rad, place.dec.rad * u.rad
    elif form == "galactic":
        options = {"frame": "galactic"}
        table = Table({"id": table["id"], "mag": table["mag"], "l": place.galactic.l.deg, "b": place.galactic.b.deg})
    elif form == "text":
        table["ra"], table["dec"] = place.ra.to_string(u.hour, sep=":"), place.dec.to_string(sep=":")
    else:
        table["ra"][::7], table["mag"][::5], options = -99, -99, {"nulls": {"*": -99}}
    far, copy = attach(store, Site(table), **options), store.ingest(table, **options)
    regions = "cone(355, 0, 30)", "NOT distance(ra, dec, 355, 9) > 30", "healpix_index(1, ra, dec) IN (16, 18)"
    for where in (*regions, "box(350, 20, -30, 30)", "NOT (ra < 300) OR mag IS NULL", "NOT mag > 16"):
        names = ["id", "ra", "dec", "mag"]
        assert rows(far.pull(names, where)) == rows(copy.pull(names, where), ["id"])
    assert rows(store.ingest(far), ["id"]) == rows(copy, ["id"])


@pytest.mark.parametrize("form", ["plain", "galactic", "text"])
def test_a_frozen_table_whose_rows_are_kept_is_copied_without_its_source(store, survey, form):
    table = survey[:500].copy()
    place = SkyCoord(table["ra"], table["dec"], unit="deg")
    if form == "galactic":
        table = Table({"id": table["id"], "mag": table["mag"], "position": place.galactic})
    elif form == "text":
        table["ra"], table["dec"] = place.ra.to_string(u.hour, sep=":"), place.dec.to_string(sep=":")
    far = attach(store, site := Site(table), name="far", frozen=True)
    far.pull(where="mag < 18").process()
    site.is_up = False
    assert store.ingest(far.pull(where="mag < 17")).count() == np.count_nonzero(table["mag"] < 17)
    with pytest.raises(TargetsError, match="offline"):
        store.ingest(far, roles={"ra": "ra", "dec": "dec"} if form == "text" else None)
    site.is_up = True
    far.process()
    site.is_up = False
    with targets.open(store.folder) as later:
        assert later.ingest(later["far"]) == later.ingest(table)


def test_rows_that_would_fill_the_memory_are_refused_and_a_copy_streams(store, exact, monkeypatch, tmp_path):
    monkeypatch.setattr(outside_tables, "_room", lambda: 400_000)
    far = attach(store, exact)
    for large in (lambda: far.write(tmp_path / "all.fits"), lambda: store.ingest(far.pull(where="mag > 0"))):
        with pytest.raises(TargetsError, match=r"in memory.*fewer attributes or rows.*store.ingest"):
            large()
    assert not (tmp_path / "all.fits").exists()
    assert len(far.pull(["id"]).to_arrow()) == store.ingest(far).count() == 20_000


def test_a_copy_of_a_selection_keeps_its_roles(store, exact):
    bright = attach(store, exact).pull(["ra AS x", "dec AS y", "redshift AS z"], where="mag < 15")
    copy = store.ingest(bright, name="copy")
    assert copy.roles == {"ra": "x", "dec": "y", "redshift": "z"}
    assert rows(copy, ["x"]) == rows(bright, ["x"])
    assert store.start_ingest(bright).result() == copy


def test_too_many_rows_are_refused_unless_asked_for_outright(store, exact, monkeypatch):
    monkeypatch.setattr(memory_backend.MemoryBackend, "most_rows", 1000)
    far = attach(store, exact)
    with pytest.raises(TargetsError, match=r"about 20,000 rows.*max_rows"):
        far.pull(where="comoving_distance < 100").to_arrow()
    assert exact.take() == []
    with pytest.raises(TargetsError, match="over 1,000 rows"):
        far.pull(where="mag < 20").to_arrow()
    assert len(far.pull(limit=1500).to_arrow()) == 1500
    assert len(attach(store, exact, max_rows=20_000).to_arrow()) == store.ingest(far).count() == 20_000


def test_explain_shows_the_query_and_asks_nothing(store, exact, counted):
    text = attach(store, exact).pull(["doubled"], where="mag < 15 AND doubled > 1").explain()
    assert "give mag, id where mag < 15" in text
    assert "filter doubled > 1" in text
    assert (exact.take(), counted.take()) == ([], 0)


def test_faults_in_the_key_and_in_later_positions_are_named(store, survey, exact):
    with pytest.raises(TargetsError, match="declares no key"):
        store.attach(Site(survey["ra", "dec"]).url)
    with pytest.raises(TargetsError, match="integer or text, and 'mag' is float64"):
        store.attach(exact.url, key="mag")
    far = attach(store, exact, name="far")
    with pytest.raises(TargetsError, match="'far' is in use"):
        store.attach(exact.url, name="far", frozen=True)
    with pytest.raises(TargetsError, match="which is attached"):
        store.ingest(survey, name="far", append=True)
    exact.table["ra"][3] = -1
    with pytest.raises(TargetsError, match=r"holds -1\.0, outside 0 to 360; attach it again"):
        far.to_arrow()
    exact.table["id"][3] = 4
    with pytest.raises(TargetsError, match="is 4 in several rows"):
        far.to_arrow()
    with pytest.raises(TargetsError, match="cannot attach a gopher:// URL"):
        store.attach("gopher://site")


def test_a_password_is_not_saved_and_an_untrusted_store_reaches_nothing(store, exact, monkeypatch):
    with pytest.warns(targets.TargetsWarning, match="saved as memory://me@site"):
        far = store.attach(exact.url.replace("//", "//me:hun@ter/2@") + "?password=hunter2", name="far")
    assert far.count() == 20_000
    store.close()
    assert not any(
        b"hun" + each in path.read_bytes() for path in store.folder.glob("*.sqlite*") for each in (b"@", b"ter")
    )
    monkeypatch.setattr(backends, "_given", {})
    with targets.open(store.folder) as again:
        again.trust(False)
        with pytest.raises(TargetsError, match="not trusted"):
            again["far"].count()
        again.trust()
        assert again["far"].count() == 20_000


@pytest.mark.parametrize(
    ("url", "saved"),
    [
        ("postgresql://me@host/db?password=a@b&sslmode=require", "postgresql://me@host/db?sslmode=require"),
        ("postgresql://me:a?b/c#d@host:5/db?SSLpass%77ord=x", "postgresql://me@host:5/db"),
        ("postgresql:///db?conninfo=password%3Dx&options=-c%20a", "postgresql:///db?options=-c%20a"),
        ("postgresql://me:x@host/db?application_name=a@b", "postgresql://me@host/db?application_name=a@b"),
        ("https://token@host/x?sig=a@b", "https://host/x"),
        ("HTTP://me:x@host:80/data@v1/x#token", "HTTP://host:80/data@v1/x"),
        ("s3://key:secret@bucket/a@b?region=eu", "s3://bucket/a@b?region=eu"),
        ("gs://anonymous@bucket/x", "gs://anonymous@bucket/x"),
    ],
)
def test_a_saved_url_has_no_secret_and_names_the_same_place(url, saved):
    assert backends.public(url) == saved


@pytest.mark.parametrize("place", ["host=db password=hunter2", "me:hunter2@db/x", "gopher://me:hunter2@db"])
def test_a_refusal_does_not_repeat_a_password(store, place):
    with pytest.raises(TargetsError, match="postgresql://") as refusal:
        store.attach(place)
    assert "hunter2" not in str(refusal.value)


def test_addresses_that_differ_in_their_query_are_different_tables(store, survey, tmp_path, monkeypatch):
    def choose(handler):
        if "part=" in handler.path:
            handler.path = f"/{handler.path.split('part=')[1][0]}.parquet"
            return handler.do_GET() or True
        return False

    for part in (1, 2):
        survey[:part].write(tmp_path / f"{part}.parquet")
    with FileServer(tmp_path) as server, pytest.warns(targets.TargetsWarning, match="without its query"):
        server.fault = choose
        one, two, again = (store.attach(f"{server.url}/t.parquet?part={q}") for q in ("1&sig=a", "2", "1&sig=b"))
        assert (one.count(), two.count(), again.id) == (1, 2, one.id)
        monkeypatch.setattr(backends, "_given", {})
        with targets.open(store.folder) as later, pytest.raises(TargetsError, match="whole address again"):
            later[two.id].count()


def test_a_frozen_file_that_is_written_and_attached_again_gives_its_new_rows(store, survey, tmp_path):
    for count in (5, 3):
        survey[:count].write(path := tmp_path / "a b.parquet", overwrite=True)
        far = store.attach(path.as_uri(), "far", frozen=True, replace=True)
        assert (len(far.to_arrow()), store.attach(path, frozen=True).id) == (count, far.id)


@pytest.mark.parametrize(
    "keys",
    [6 * 10**18 + 2**35 * np.arange(900), 2**63 - 9 + np.arange(900, dtype="u8"), np.arange(900).astype(str)],
    ids=["gaia", "uint64", "text"],
)
def test_matches_and_concatenations_are_sampled_and_picked_whatever_the_key(store, survey, keys):
    far = attach(store, Site(Table({"id": keys, "ra": survey["ra"][:900], "dec": survey["dec"][:900]})))
    for both in (far.crossmatch(far, 1, find="all", include_self=True), targets.concatenate([far, far])):
        ids = rows(both)["id"]
        assert both.sample(0.3).count() == pytest.approx(0.3 * len(ids), rel=0.15)
        assert rows(both.take([2, len(ids) - 1]))["id"] == [ids[2], ids[-1]]


def test_a_role_in_another_unit_is_compared_in_double_precision(store):
    site = Site(Table({"id": np.arange(99), "plx": np.linspace(0.01, 0.9, 99, dtype="f4") * u.arcsec}))
    far, in_mas = attach(store, site, roles={"parallax": "plx"}), site.table["plx"].value.astype(float) * 1000
    for edge in in_mas[:12].tolist():
        assert far.pull(where=f"parallax >= {edge + 1e-9}").count() == np.count_nonzero(in_mas > edge)


def test_a_whole_frozen_table_is_refused_at_once_though_a_part_is_kept(store, exact):
    far = attach(store, exact, frozen=True, max_rows=1000)
    far.pull(where="mag < 14").process()
    first = far.pull(order_by="dec", limit=3)
    assert "coalesce" not in first.explain()
    first.process()
    assert "no query" in first.explain()
    exact.take()
    with pytest.raises(TargetsError, match="about 20,000 rows"):
        far.to_arrow()
    assert exact.take() == []


def test_a_part_of_a_large_table_is_matched_with_the_table_itself(store, cat, exact):
    def pairs(whole):
        both = whole.pull(where="cone(10, 20, 4)").crossmatch(whole, 3600, find="all", prefix="o_")
        return rows(both.pull(["id", "o_id"]), ["id", "o_id"])

    assert pairs(attach(store, exact, max_rows=1000)) == pairs(cat)
    assert len(pairs(cat)["id"]) > 20


def test_a_join_on_a_calculated_key_fetches_the_table_once(store, cat, exact, monkeypatch):
    monkeypatch.setattr(fetching, "_SMALL_TABLE", 0)
    store.calculator(lambda id: id + 1, provides="following")
    assert cat.pull(where="id < 5000").join(attach(store, exact), ("id", "following")).count() == 4999
    assert exact.rows_sent() == 20_000


def test_the_partner_of_a_source_that_outruns_every_star_is_found(store, survey, exact):
    ra, dec = survey["ra", "dec"][3]
    fast = store.ingest(Table({"ra": [ra], "dec": [dec - 0.5], "pmra": [0.0], "pmdec": [180_000.0]}), epoch=2000)
    far = attach(store, exact, epoch=2010, max_rows=1000)
    assert rows(fast.crossmatch(far, 2, prefix="o_", propagate=True))["o_id"] == [3]


def test_neighbours_are_fetched_for_all_that_a_whole_catalog_calculator_reads(store, cat, exact):
    store.calculator(lambda neighbours: neighbours.count, provides="crowd", scope="neighbours", radius_arcsec=7200)
    store.calculator(lambda crowd: 0 * crowd + crowd.sum(), provides="total", scope="catalog")

    def totals(whole):
        bright = targets.concatenate([whole.pull(["id", "ra", "dec", "crowd"], where="mag < 15")])
        return rows(bright.pull(["id", "crowd", "total"], where="cone(10, 20, 30)"), ["id"])

    assert totals(attach(store, exact)) == totals(cat)


def test_rows_are_picked_rightly_from_a_source_that_sorts_text_its_own_way(store, monkeypatch):
    far, sort = attach(store, Site(Table({"id": list("aBcD")}))), pa.compute.sort_indices
    monkeypatch.setattr(memory_backend, "in_order", lambda keys, _: sort(pa.compute.utf8_lower(keys[0])))
    assert rows(far.take([0]))["id"] == [far.why(0, "id").value] == rows(far)["id"][:1] == ["B"]


def test_a_table_is_cut_down_to_the_sources_that_a_match_or_concatenation_stems_from(store, survey):
    far, near = attach(store, Site(survey[:6])), store.ingest(survey[4:9])
    both = targets.concatenate([far.pull(where="id < 2"), near.pull(where="id IN (5, 7)")])
    assert (rows(far.within(both))["id"], rows(near.within(both), ["id"])["id"]) == ([0, 1], [5, 7])
    assert rows(far.difference(far.crossmatch(near)))["id"] == [0, 1, 2, 3]
    assert rows(near.within(far.crossmatch(near, how="outer")), ["id"])["id"] == [6, 7, 8]
