"""What a front end needs to know before and while it draws."""

import numpy as np
import pyarrow as pa
import pytest

import targets
from targets.progress import Progress


def test_a_description_gives_the_share_that_is_computed_under_its_parameters(cat, survey):
    assert cat.describe("mag").computed is None
    assert cat.describe("abs_mag").computed == 0
    cat.pull(["abs_mag"], where="dec > 30").process()
    known = cat.describe("abs_mag", {"unrelated": 1})
    assert known.computed == np.mean(survey["dec"] > 30)
    assert (known.unit, known.is_magnitude, known.parameters) == ("mag", True, {"cosmology": "Planck18"})
    assert cat.describe("abs_mag", {"cosmology": "WMAP9"}).computed == 0


def test_all_that_can_be_pulled_is_described(cat):
    assert list(cat.describe_all())[:5] == cat.attributes
    assert set(cat.describe_all()) == {*cat.attributes, *cat.derivable, "abs_mag"}
    assert "neighbour_count" in cat.describe_all({"neighbour_radius_arcsec": 5})


@pytest.mark.parametrize(
    ("text", "doubled"), [("B-V", 14), ("B - V", 4), ("end", 2), ('"end"', 2), ('a"b', 8), ("v", 6), ("(B)", 10)]
)
def test_a_term_means_the_same_within_a_longer_expression(store, text, doubled):
    cat = store.ingest(pa.table({"B": [5], "V": [3], "B-V": [7], "end": [1], 'a"b': [4]}))
    assert cat.pull([f"2 * {cat.describe(text).term} AS twice"]).to_arrow()["twice"].to_pylist() == [doubled]


def test_frames_report_the_rows_computed_and_reused(cat, counted, survey):
    *_, first = cat.histogram("doubled", where="dec > 30").frames(first_seconds=0.01)
    *_, second = cat.histogram("doubled", where="dec > 0").frames()
    north, far_north = np.count_nonzero(survey["dec"] > 0), np.count_nonzero(survey["dec"] > 30)
    assert (first.report.computed["doubled"], first.report.reused["doubled"]) == (far_north, 0)
    assert (second.report.computed["doubled"], second.report.reused["doubled"]) == (north - far_north, far_north)
    np.testing.assert_array_equal(second.evened(), second.grid)
    with pytest.raises(targets.TargetsError, match="first_seconds"):
        cat.histogram("mag").frames(0)


def test_an_early_frame_is_evened_out_and_keeps_its_total(store):
    rng = np.random.default_rng(1)
    cat = store.ingest(pa.table({"x": rng.random(700_000), "y": rng.random(700_000)}))
    with cat.density("x", "y", 128, 128, (0, 1), (0, 1)).frames(first_seconds=0.001) as frames:
        first = next(frames)
    assert not first.exact and (first.grid == 0).any() and (first.evened() > 0).all()
    assert first.evened().sum() == pytest.approx(700_000, rel=1e-3)
    *_, last = cat.density("x * x", "y", 16, 16).frames(first_seconds=0.001)
    np.testing.assert_array_equal(last.edges, (view := cat.density("x * x", "y", 16, 16)).edges)
    np.testing.assert_array_equal(last.grid, view.grid())


def test_axes_say_how_they_are_drawn_and_sources_need_not_be_saved(cat):
    view = cat.density("ra", "mag", x_range=(-20, 20), y_range=(10, 25), save=False)
    assert view.axes == (("ra", "deg", (-20, 20), False, True, True), ("mag", "mag", (10, 25), False, True, False))
    assert view.sources(save=False).author is None
    assert cat.skymap().axes == ()


def test_a_graph_is_laid_out_with_its_parameters(cat):
    persistent = cat.pull(["comoving_distance"], where="dec > 0").explain().graphs[0]
    (bottom,), middle, (top,) = persistent.levels()
    assert (bottom.kind, {step.kind for step in middle}) == ("catalog", {"step", "calculation"})
    assert sorted(persistent.arrows()[top.mark]) == sorted(step.mark for step in middle)
    assert (bottom.parameters, top.parameters) == ({}, {"cosmology": "Planck18"})


def test_no_progress_is_shown_quietly(monkeypatch, capsys):
    monkeypatch.setenv("TARGETS_PROGRESS", "1")
    monkeypatch.setattr("targets.progress._PATIENCE_SECONDS", -1)
    with targets.quietly():
        hidden = Progress("hidden", 2)
    for progress in (hidden, Progress("shown", 2)):
        progress.advance(1)
        progress.close()
    shown = capsys.readouterr().err
    assert "shown" in shown and "hidden" not in shown
