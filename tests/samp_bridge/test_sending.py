"""From Python and the command line to viewers, with no bridge running."""

import stat
from ast import literal_eval
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from click.testing import CliRunner
from desktop import FITS, VOTABLE, Received, Viewer
from programs import wait_until

from samp_bridge.files import private_folder
from targets import TargetsError, TargetsWarning
from targets.cli import main

SELECT, POINT_OUT = "table.select.rowList", "table.highlight.row"


class Loader(Viewer):
    """Reads the file before it answers, as TOPCAT does."""

    def _receive(self, key, sender, call_id, mtype, params, extra):
        path = Received(mtype, params, True).path
        self.mode = stat.S_IMODE(path.parent.stat().st_mode)
        self.loaded = (
            fits.getdata(path, header=True, memmap=False) if "image" in mtype else Table.read(path).copy(copy_data=True)
        )
        super()._receive(key, sender, call_id, mtype, params, extra)


def test_each_viewer_gets_the_fastest_format_that_it_takes(hub, store, awkward):
    with Loader("topcat", takes=["table.load.*"]) as fast, Loader("old", takes=[VOTABLE], calls_only=True) as old:
        assert sorted(store.ingest(awkward).send(name="três")) == ["old", "topcat"]
        assert [(each.mtype, each.params["name"]) for each in (fast.next(), old.next())] == [
            (FITS, r"tr\xeas"),
            (VOTABLE, r"tr\xeas"),
        ]
    for table in (fast.loaded, old.loaded):
        assert [table[name].tolist() for name in table.colnames] == [each.tolist() for each in awkward.itercols()]
        assert table["flux"].unit == "mJy"
    assert fast.mode == 0o700
    assert sorted(path.suffix for path in private_folder().iterdir()) == [".tables", ".vot"]  # TOPCAT's is gone


def test_a_client_may_read_the_file_after_it_has_answered(viewer, cat):
    cat.send()
    sent = viewer.next()
    assert (len(sent.table()), sent.params["name"]) == (20_000, "survey")


def test_a_viewer_that_does_not_answer_is_named(join, cat, monkeypatch):
    monkeypatch.setattr("samp_bridge.sending._ANSWER_SECONDS", 0.1)
    join("frozen", takes=[]).samp.bind_receive_call(FITS, lambda key, sender, call, mtype, params, extra: None)
    with pytest.warns(TargetsWarning, match="frozen has not answered"):
        cat.pull(limit=1).send()


def test_ds9_gets_positions_as_regions(join, store, awkward, monkeypatch):
    ds9, topcat = join("SAOImageDS9", takes=[FITS, VOTABLE, "ds9.set"]), join("topcat")
    stars = store.ingest(Table({"RA": [150.25, np.nan, 0.5], "DEC": [-2.5, np.nan, 89.0], "mag": [1, 2, 3]}))
    assert stars.pull(["mag"], order_by="mag").send("ds9") == ["SAOImageDS9"]
    sent = ds9.next()
    frame, *points = sent.path.read_text().splitlines()
    assert (sent.mtype, sent.params["cmd"], frame) == ("ds9.set", "regions", "icrs")
    assert [literal_eval(line.removeprefix("point")) for line in points] == [(150.25, -2.5), (0.5, 89.0)]
    with pytest.warns(TargetsWarning, match="this catalog has none"):
        assert store.ingest(awkward).send() == ["topcat"]
    monkeypatch.setattr("samp_bridge.limits.MAX_REGIONS", 1)
    with pytest.raises(TargetsError, match="at most 1 sources, and these are 2"):
        stars.send("ds9")
    assert ds9.received.empty() and topcat.next().mtype == FITS


def test_text_that_fits_cannot_hold_goes_as_a_votable(hub, store):
    with Loader() as viewer:
        store.ingest(Table({"star": ["\N{GREEK SMALL LETTER ETA} Car"]})).send()
        assert (viewer.next().mtype, list(viewer.loaded["star"])) == (VOTABLE, ["\N{GREEK SMALL LETTER ETA} Car"])


def test_aladin_gets_a_votable_that_stays_and_is_not_waited_for(join, cat, monkeypatch):
    monkeypatch.setattr("samp_bridge.sending._ANSWER_SECONDS", 600)
    aladin, received = join("Aladin", takes=[]), []
    aladin.samp.bind_receive_call("table.load.*", lambda key, sender, call, mtype, params, _: received.append(params))
    cat.pull(limit=7).send()
    wait_until(lambda: received)
    assert len(Received(VOTABLE, received[0], True).table()) == 7


def test_a_view_arrives_as_an_image_with_wcs(hub, store):
    stars = store.ingest(Table({"ra": [150.3] * 5, "dec": [2.4] * 5}))
    with Loader(takes=["image.load.fits"]) as viewer:
        stars.skymap(center=(150, 2), radius_deg=1).send()
    image, header = viewer.loaded
    y, x = np.nonzero(np.nan_to_num(image))
    np.testing.assert_allclose(WCS(header).pixel_to_world_values(x.mean(), y.mean()), (150.3, 2.4), atol=0.02)


def test_selections_and_highlights_go_to_the_tables_that_were_sent(join, cat):
    viewer = join("topcat", takes=[FITS, SELECT, POINT_OUT])
    with pytest.raises(TargetsError, match="send one first"):
        cat.send(mark="selection")
    cat.pull(["mag"], where="id < 100", order_by="id DESC", save=False).send("TopCat")
    table_id = viewer.next().params["table-id"]
    assert cat.pull(where="id IN (0, 98, 5000)").send(mark="selection") == ["topcat"]
    assert viewer.next().params == {"table-id": table_id, "row-list": ["1", "99"]}
    cat.pull(where="id = 90").send(mark="highlight")
    assert viewer.next()[:2] == (POINT_OUT, {"table-id": table_id, "row": "9"})


def test_the_bridge_knows_the_rows_of_a_table_that_python_sent(bridge, viewer, store, cat):
    assert cat.pull(["id"], order_by="id DESC", save=False).send() == ["viewer"]
    viewer.ask(SELECT, {"table-id": viewer.next().params["table-id"], "row-list": ["1"]})
    assert list(store["samp_selection"].to_table()["id"]) == [19998]


def test_the_example_in_the_manual_runs(join, store, survey):
    """Not among the other pages' examples, since it needs viewers."""
    survey.rename_column("mag", "mag_r")
    survey["mag_r"] -= 4
    store.ingest(survey, name="galaxies")
    topcat, aladin = join("topcat", takes=[FITS, SELECT, POINT_OUT]), join("Aladin", takes=["image.load.fits"])
    page = (Path(__file__).parents[2] / "docs" / "samp.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {"store": store})
    assert {topcat.next().mtype for _ in range(3)} == {FITS, SELECT, POINT_OUT}
    assert aladin.next().mtype == "image.load.fits"


def test_mistakes_name_their_cure(join, cat):
    join("topcat"), join("full", failure="out of memory")
    for options, words in [
        ({"to": "aladin"}, "no viewer 'aladin' .* full, topcat"),
        ({"to": "full"}, "full could not load it: out of memory"),
        ({"max_rows": 19_999}, "20,000 rows, and at most 19,999 .* criterion .* sample"),
        ({"max_rows": "all"}, "number of rows"),
        ({"mark": "subset"}, "'selection' or 'highlight'"),
        ({"mark": "highlight"}, "one source, and these are 20,000"),
    ]:
        with pytest.raises(TargetsError, match=words):
            cat.send(**options)
    with pytest.raises(TargetsError, match=r"'topcat' does not take image\.load\.fits"):
        cat.skymap(order=1).send("topcat")


@pytest.mark.parametrize("lock", [None, "half a li", "samp.secret=x\n"])
def test_without_a_hub_it_says_so(home, cat, lock):
    if lock:
        (home / ".samp").write_text(lock)
    with pytest.raises(TargetsError, match="no SAMP hub is running"):
        cat.send()


def test_the_command_line_sends_and_samples(hub, store, cat):
    pull = ["--store", str(store.folder), "pull", "survey", "-a", "id", "--max-rows", "3000"]
    with Loader("topcat") as viewer:
        refused = CliRunner().invoke(main, [*pull, "--send"])
        assert refused.exit_code == 1 and "20,000 rows" in refused.stderr and viewer.received.empty()
        done = CliRunner().invoke(main, [*pull, "--to", "topcat", "--sample", "0.1", "--save-as", "some"])
    assert (done.exit_code, done.stdout) == (0, "") and "to topcat" in done.stderr
    assert 1800 < len(viewer.loaded) < 2200 and list(viewer.loaded["id"]) == list(store["some"].to_table()["id"])
