"""The page in Chromium. Its numbers are held to the Python API's, and to NumPy's and astropy's."""

import re

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import WMAP9, Planck18
from astropy.table import Table
from astropy_healpix import lonlat_to_healpix
from browsing import Tab, explorer_command, number
from counting import PROBE

from explorer import app
from explorer.catalogs import Catalogs
from explorer.server import Server
from targets import TargetsWarning

SKY, HISTOGRAM = {"kind": "sky"}, {"kind": "histogram", "x": "redshift"}


@pytest.fixture
def crowd(store):
    """Too many to draw singly."""
    rng, rows = np.random.default_rng(2), 60_000
    columns = {
        "id": 2**62 + np.arange(rows),
        "ra": rng.uniform(0, 360, rows),
        "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, rows))),
        "redshift": rng.uniform(0.01, 0.5, rows),
        "mag": rng.normal(18, 1.5, rows),
        "kind": rng.choice(["star", "galaxy", "O'Neill's"], rows),
    }
    store.ingest(table := Table(columns, units={"mag": "mag"}), name="crowd")
    return table


def within(values, ends):
    return (values >= ends[0]) & (values <= ends[1])


def in_view(tab, x, y):
    across, up = tab.figure("density")["axes"]
    return within(x, across["range"]) & within(y, up["range"])


def in_brush(tab, kind, *values):
    spans = tab.spec(kind)["brush"]["spans"]
    return np.all([within(own, (span["low"], span["high"])) for own, span in zip(values, spans, strict=True)], 0)


def test_zooming_brushing_a_parameter_saving_and_downloading(tab, server, store, crowd):
    page, z = tab.page, np.asarray(crowd["redshift"])
    grid = np.geomspace(0.009, 0.51, 2000)  # astropy takes seconds for every row
    planck, wmap = (
        crowd["mag"].value - np.interp(np.log(z), np.log(grid), each.distmod(grid).value) for each in (Planck18, WMAP9)
    )
    tab.open(server.url())
    assert (tab.spec("density")["y"], tab.tally("sky"), number(tab.text("#selected"))) == ("abs_mag", 60_000, 60_000)

    tab.zoom("density", 0.5, 0.4)
    across, up = tab.figure("density")["axes"]
    view = store["crowd"].density(
        "redshift", "abs_mag", across["bins"], up["bins"], across["range"], up["range"], save=False
    )
    assert tab.tally("density") == view.grid().sum() == np.count_nonzero(in_view(tab, z, planck)) < 50_000
    assert tab.spec("density")["xRange"] == across["range"]

    tab.drag("density", (0.3, 0.2), (0.6, 0.6), select=True)
    tab.drag("sky", (0.45, 0.5), (0.6, 0.3), select=True)
    ra, dec, radius = tab.spec("sky")["brush"]["cone"]
    in_cone = SkyCoord(crowd["ra"], crowd["dec"], unit="deg").separation(SkyCoord(ra, dec, unit="deg")).deg <= radius
    chosen = in_brush(tab, "density", z, planck) & in_cone
    assert number(tab.text("#selected")) == tab.tally("histogram") == np.count_nonzero(chosen) > 100
    assert tab.tally("sky") == np.count_nonzero(in_brush(tab, "density", z, planck))  # not its own brush
    assert tab.tally("density") == np.count_nonzero(in_view(tab, z, planck) & in_cone)

    page.keyboard.press("l")
    page.locator(".step.calculation", has_text="built-in distance_modulus").click()
    page.get_by_label("cosmology").select_option("WMAP9")
    page.locator(".chip", has_text="cosmology = WMAP9").wait_for()
    tab.settle()
    before, chosen = chosen, in_brush(tab, "density", z, wmap) & in_cone
    assert number(tab.text("#selected")) == np.count_nonzero(chosen) and (before != chosen).any()
    page.get_by_role("button", name="Transient").click()
    page.locator(".step.stored").first.wait_for()
    assert list(store) == ["crowd"]

    page.click("#export")
    tab.enter(page.get_by_label("Name in the store"), "crowd")
    page.get_by_text("the name 'crowd' is in use").wait_for()
    tab.enter(page.get_by_label("Name in the store"), "mine")
    page.get_by_text("Saved as mine.").wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="FITS").click()
    assert download.value.suggested_filename == "crowd_selection.fits"
    fetched = Table.read(download.value.path(), format="fits")
    for table in (fetched, store["mine"].to_table()):
        table.sort("id")
        np.testing.assert_array_equal(table["id"], crowd["id"][chosen])
        np.testing.assert_allclose(table["abs_mag"], wmap[chosen], atol=1e-5)
    exec(tab.text("#python"), made := {})
    made["store"].close()
    assert made["selection"] == store["mine"]

    tallies = [tab.tally(kind) for kind in ("sky", "density", "histogram")]
    page.reload()
    tab.settle()
    assert [tab.tally(kind) for kind in ("sky", "density", "histogram")] == tallies


def test_a_view_computes_only_its_rows_and_a_pan_only_the_new_strip(tab, server, crowd, counted):
    density = {"kind": "density", "x": "ra", "y": "dec", "xRange": [100, 140], "yRange": [0, 30], "colour": "doubled"}
    tab.open(server.url({"catalog": "crowd", "panels": [density]}))
    seen = in_view(tab, crowd["ra"], crowd["dec"])
    assert tab.text("#work") == f"doubled: {np.count_nonzero(seen):,} computed, 0 reused"
    assert np.count_nonzero(seen) <= counted.take() <= np.count_nonzero(seen) + PROBE

    tab.panel("density").locator("canvas").press("ArrowRight")
    tab.settle()
    now = in_view(tab, crowd["ra"], crowd["dec"])
    new, old = np.count_nonzero(now & ~seen), np.count_nonzero(now & seen)
    assert tab.spec("density")["xRange"][0] < 100 and new  # longitudes grow leftward
    assert (tab.text("#work"), counted.take()) == (f"doubled: {new:,} computed, {old:,} reused", new)

    tab.zoom("density", 0.5, 0.5)
    assert (tab.text("#work"), counted.take()) == (f"doubled: 0 computed, {tab.tally('density'):,} reused", 0)

    tab.panel("density").get_by_label("y axis").click()
    share = 100 * np.count_nonzero(now | seen) // len(crowd)
    tab.page.get_by_role("option").filter(has_text=f"doubled{share}% computed").wait_for()
    offered = tab.page.get_by_role("option").filter(has_text="abs_mag")
    assert re.match("abs_magmag0% computedAbsolute magnitude", offered.text_content())
    offered.click()
    tab.settle()
    assert tab.spec("density")["y"] == "abs_mag"


def test_readouts_and_single_sources_are_where_they_belong(tab, server, store, crowd):
    store["crowd"] = store["crowd"].caveat("mag", where="redshift > 0", message="not calibrated")
    sky = SkyCoord(crowd["ra"], crowd["dec"], unit="deg")
    tab.open(server.url({"catalog": "crowd", "panels": [SKY | {"galactic": True}, {"kind": "histogram", "x": "kind"}]}))
    side = 2 ** tab.figure("sky")["order"]
    cells = lonlat_to_healpix(sky.ra, sky.dec, side, order="nested")
    for across, down in [(0.45, 0.5), (0.2, 0.4), (0.7, 0.6), (0.4, 0.15), (0.5, 0.8), (0.65, 0.3), (0.25, 0.7)]:
        shown = tab.readout("sky", across, down)
        longitude, latitude = (float(shown[name].rstrip("°")) for name in "lb")
        assert (latitude > 0) == (down < 0.5) or down == 0.5
        steps = np.linspace(-0.06, 0.06, 3)  # the readout is rounded
        near = SkyCoord(longitude + steps[:, None], latitude + steps, unit="deg", frame="galactic").icrs
        counts = {
            np.count_nonzero(cells == each) for each in lonlat_to_healpix(near.ra, near.dec, side, order="nested").flat
        }
        assert int(shown["sources"]) in counts
    assert 20 < float(tab.readout("sky", 0.3, 0.5)["l"].rstrip("°")) < 160  # east is to the left

    bar = tab.readout("histogram", 0.3, 0.5)
    assert (bar["kind"], number(bar["sources"])) == ("O'Neill's", np.count_nonzero(crowd["kind"] == "O'Neill's"))
    tab.drag("histogram", (0.25, 0.5), (0.3, 0.5), select=True)
    assert tab.tally("sky") == number(bar["sources"])
    tab.page.get_by_role("button", name="Remove kind is O'Neill's").click()

    source = crowd[np.argmax(crowd["dec"])]
    tab.open(server.url({"catalog": "crowd", "panels": [SKY | {"view": [source["ra"], source["dec"], 12]}]}))
    ra, dec, radius = tab.figure("sky")["disc"]
    assert (
        tab.tally("sky")
        == store["crowd"].skymap(tab.figure("sky")["order"], center=(ra, dec), radius_deg=radius).grid().sum()
    )
    box = tab.panel("sky").locator("canvas").bounding_box()
    centre = 0.5 - 34 / box["width"], 0.5 - 5 / box["height"]
    shown = tab.readout("sky", *centre)
    assert SkyCoord(shown["RA"], shown["Dec"]).separation(sky[source.index]) < 0.01 * u.arcsec
    tab.page.mouse.click(*tab.point("sky", *centre))
    assert tab.page.locator(".field summary").first.text_content() == f"id{source['id']}"
    assert tab.text("#drawer .caveat") == "mag: not calibrated"
    tab.page.locator(".field.marked summary").click()
    assert re.match(rf"mag = {str(source['mag'])[:5]}.*not calibrated", tab.page.locator(".why").first.text_content())


def test_the_criterion_completes_and_shows_its_mistakes_in_place(tab, server, store, crowd):
    page, box = tab.page, tab.page.locator("#where")
    tab.open(server.url({"catalog": "crowd", "panels": [HISTOGRAM, {"kind": "histogram", "x": "nothing"}]}))
    assert "no attribute 'nothing'" in tab.text(".panel[data-state=error] .notice")
    page.locator(".panel[data-state=error]").get_by_role("button", name="Close this panel").click()
    page.keyboard.press("/")
    page.keyboard.type("dec > 0 AND comov")
    page.keyboard.press("Tab")
    assert box.input_value() == "dec > 0 AND comoving_distance"
    for text, marked, message in [
        ("dec > 0 AND magg < 3", "magg", "did you mean 'mag'"),
        ("1 < dec < 3", "<", "BETWEEN"),
    ]:
        tab.enter(box, text)
        assert tab.text("#where-error mark") == marked and message in tab.text("#where-error")
        assert tab.tally("histogram") == 60_000
    tab.enter(box, "mag < 17 OR dec > 80")
    tab.panel("histogram").locator("canvas").press("Enter")
    tab.settle()
    chosen = ((crowd["mag"] < 17) | (crowd["dec"] > 80)) & in_brush(tab, "histogram", crowd["redshift"])
    assert number(tab.text("#selected")) == np.count_nonzero(chosen) and page.locator("#where-error").is_hidden()
    page.get_by_role("button", name="id", exact=True).click()
    tab.settle()
    assert page.locator("tbody td:first-child").all_text_contents() == list(map(str, crowd["id"][chosen][:50]))
    page.get_by_role("button", name="Later rows").click()
    tab.settle()
    assert page.locator("tbody td:first-child").all_text_contents() == list(map(str, crowd["id"][chosen][50:100]))
    tab.enter(box, "mag < -5")
    assert "No sources in view" in tab.panel("histogram").text_content() and "No sources are" in tab.text(".rows")

    store["bright"] = store["crowd"].pull(where="mag < 15")
    store["crowd"] = store["crowd"].drop(where="dec < 0", reason="south")
    tab.open(server.url({"catalog": "bright", "panels": [HISTOGRAM]}))
    assert "stale" in tab.text(".chip.stale")
    page.get_by_role("button", name="Refresh").click()
    page.locator(".chip.stale").wait_for(state="detached")
    tab.settle()
    assert number(tab.text("#selected")) == np.count_nonzero((crowd["mag"] < 15) & (crowd["dec"] >= 0))


def test_what_is_shown_follows_the_state(tab, server, store):
    store.ingest(Table({"ra": [350.0, 5.0, 200.0], "dec": [0.0, 1.0, 2.0], "mag": [10.0, 11.0, 12.0]}), name="few")
    store.define("scaled", "mag * factor", parameters={"factor": 1})
    brush = {"spans": [{"of": "ra", "low": -20, "high": 10, "wraps": True}]}
    across_zero = {"kind": "density", "x": "ra", "y": "dec", "xRange": [-20, 0], "yRange": [-1, 1], "colour": "mag"}
    panels = [{"kind": "histogram", "x": "ra", "xRange": [0, 360], "brush": brush}, across_zero]
    page, state = tab.page, {"catalog": "few", "parameters": {"factor": 100}}
    tab.open(server.url(state | {"panels": panels}))
    assert tab.panel("histogram").locator(".brush").get_attribute("d").count("M") == 2  # at both ends
    box = tab.panel("density").locator("canvas").bounding_box()
    centre = 0.5 - 9 / box["width"], 0.5 - 19 / box["height"]
    assert tab.readout("density", *centre)["ra"] == "350 deg"

    page.evaluate("() => { WebSocket.prototype.send = () => {}; }")  # as if the answers were slow
    tab.panel("density").get_by_role("button", name="Options").click()
    page.get_by_label("Colour by the mean of").fill("dec + 1")
    page.keyboard.press("Enter")
    page.evaluate("""() => {
        window.texts = [];
        CanvasRenderingContext2D.prototype.fillText = (text) => texts.push(text);
    }""")
    page.click("#theme")
    assert [text for text in page.evaluate("texts") if "mean" in text] == ["mean mag"]
    page.click("#export")
    assert page.get_by_role("button", name="Copy the Python").is_disabled()

    page.goto("about:blank")
    panels = [panels[0], {"kind": "density", "x": "scaled", "y": "dec"}]
    tab.open(server.url(state | {"panels": panels}))
    for chip, sources in (("factor = 100", 2), ("ra from", 3)):  # each leaves sources beyond the bounds before
        page.get_by_role("button", name=f"Remove {chip}").click()
        tab.settle()
        assert tab.tally("density") == sources


def test_markup_is_shown_as_text_and_an_empty_store_says_so(tab, server, store):
    tab.open_without_panels(server.url(), "This store has no catalogs yet")
    tab.open_without_panels(server.url({"catalog": "<b>missing</b>"}), "<b>missing</b> cannot be opened")
    markup = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
    notes = {"unit": markup, "description": markup}
    schema = pa.schema([pa.field(markup, pa.float64(), metadata=notes), pa.field("text", pa.string())])
    cat = store.ingest(pa.table([[1.0, 2.0], [markup, None]], schema), name=f"{markup} 1")
    store[markup] = cat.caveat(markup, where="TRUE", message=markup)
    page = tab.page
    tab.open(server.url({"catalog": markup}))
    assert page.locator("td.text").first.text_content() == markup and markup in page.locator("th").first.text_content()
    tab.drag("histogram", (0.07, 0.5), (0.5, 0.5), select=True)
    assert number(tab.text("#selected")) == 1 and markup in tab.text("#chips")
    assert markup in tab.readout("histogram", 0.7, 0.5)
    page.locator("tbody tr").first.click()
    page.locator(".field summary").first.click()
    assert markup in page.locator(".why").first.text_content()
    page.click("#show-lineage")
    page.locator(".step").first.wait_for()
    page.locator("#where").click()
    assert markup in page.get_by_role("option").filter(has_text="float64").text_content()
    assert (page.locator("img").count(), page.locator("script").count()) == (1, 1)  # the logo, and the page's own
    assert page.title() == f"{markup} · Targets"


def test_a_file_is_explored_and_the_page_outlives_a_restart(browser, store, survey, tmp_path):
    survey.write(tmp_path / "field.fits")
    with browser.new_page() as page:
        tab = Tab(page)
        with explorer_command(store.folder, tmp_path / "field.fits", "--port", 0, "-w", "mag < 18") as (process, url):
            tab.open(url)
            assert (
                tab.tally("sky")
                == store["field"].pull(where="mag < 18").count()
                == np.count_nonzero(survey["mag"] < 18)
            )
        assert process.returncode == 0
        page.get_by_text("The server has stopped").wait_for()
        tab.panel("sky").locator("canvas").press("Enter")  # a brush, while no one listens
        port = int(re.search(r":(\d+)/", url)[1])
        with Server(Catalogs(store), port, embedded=True):
            sockets = []
            page.on("websocket", sockets.append)
            page.get_by_text("Another server has this port").wait_for()
            assert not sockets  # it was not shown the token
        with Server(Catalogs(store), port) as again:
            page.get_by_text("sources selected").wait_for()
            tab.until("() => document.body.dataset.link === 'open'")
            tab.settle()
            cone = "cone({}, {}, {})".format(*tab.spec("sky")["brush"]["cone"])
            assert number(tab.text("#selected")) == store["field"].pull(where=f"mag < 18 AND {cone}").count()
            assert url.startswith(again.url())


def test_a_notebook_shows_it_and_gets_the_selection(tab, cat, survey):
    north = cat.pull(where="dec > 0", save=False)
    with north.histogram("comoving_distance", range=(0, 2500), parameters={"cosmology": "WMAP9"}).explore() as shown:
        assert shown.selection.count() == north.count()
    with north.explore(height=700) as shown:
        tab.page.set_content(shown._repr_html_())
        frame = tab.page.frame_locator("iframe")
        frame.get_by_text(f"{north.count():,} sources").first.wait_for()
        frame.locator("#where").fill("mag < 17")
        frame.locator("#where").press("Enter")
        frame.get_by_text("sources selected").wait_for()
    expected = survey["id"][(survey["dec"] > 0) & (survey["mag"] < 17)]
    np.testing.assert_array_equal(np.sort(shown.selection.to_table()["id"]), expected)


def test_a_view_opens_on_its_disc_and_reduction_and_a_page_too_many_is_told_so(tab, cat, survey, monkeypatch):
    with pytest.warns(TargetsWarning, match="counts in place of"):
        cat.histogram("mag", reduce="mean(dec)").explore().close()
    view = cat.skymap(reduce=["count", "max(mag + 1)"], frame="galactic", center=(120, 30), radius_deg=10)
    monkeypatch.setattr(app, "MOST_PAGES", 0)
    with view.explore() as shown:
        tab.page.goto(shown.url)
        tab.page.get_by_text("Too many pages").wait_for()
        monkeypatch.setattr(app, "MOST_PAGES", 1)
        tab.settle()
        ra, dec, radius = tab.figure("sky")["disc"]
        centre = SkyCoord(120, 30, unit="deg", frame="galactic")
        assert SkyCoord(ra, dec, unit="deg").separation(centre).deg < 0.1 and 10 < radius < 45
        assert (tab.figure("sky")["colour"], tab.figure("sky")["statistic"]) == ("mag + 1", "max")
        assert tab.tally("sky") > view.grid("count").sum() > 0
