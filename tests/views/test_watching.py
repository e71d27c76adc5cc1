import threading
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

from targets import TargetsError, formats
from targets.ingest import pipeline

BATCH = 1000


@pytest.fixture
def gate(monkeypatch):
    """The file is read one batch for each release, and its runs are short."""
    gate, read = threading.Semaphore(0), formats.read

    def held(batches):
        for whole in batches:
            for start in range(0, len(whole), BATCH):
                assert gate.acquire(timeout=60)
                yield whole.slice(start, BATCH)

    monkeypatch.setattr(formats, "read", lambda *given: replace(found := read(*given), batches=held(found.batches)))
    monkeypatch.setattr(pipeline, "RUN_BYTES", 150_000)
    monkeypatch.setattr("targets.views.watching.FRAME_SECONDS", 0)
    yield gate
    gate.release(100)


def test_frames_hold_exactly_the_rows_read_so_far_and_end_with_the_catalog(store, survey, gate, tmp_path):
    written = Table(survey, copy=True)
    written["ra"] = np.where(survey["ra"] > 180, survey["ra"] - 360, survey["ra"])
    written.write(tmp_path / "survey.fits")
    store.define("faint", "mag - 18")
    ingest = store.start_ingest(tmp_path / "survey.fits", "survey")
    gate.release(11)  # the first of these are runs on disk before the view starts
    while ingest.rows < 11 * BATCH:
        threading.Event().wait(0.01)
    request = ("ra", "faint", 12, 6, (0, 360), (-5, 5), "sum(input_row)", "dec > 0")
    view, seen = ingest.density(*request), []
    for frame in view.frames():
        so_far = survey[: round(frame.fraction * len(survey))] if frame.fraction < 0.999 else survey
        rows = so_far[so_far["dec"] > 0]
        expected = np.histogram2d(rows["mag"] - 18, rows["ra"], (6, 12), [(-5, 5), (0, 360)], weights=rows["id"])[0]
        np.testing.assert_array_equal(frame.grid, expected)
        assert frame.exact or len(so_far) == len(survey) or "survey" not in store
        seen.append(len(so_far))
        gate.release(len(so_far) >= 11 * BATCH or 1)
    assert frame.exact
    assert len(set(seen)) > 5
    assert view == store["survey"].density(*request) == store[view.id]


def test_ranges_follow_a_sorted_file_and_a_watched_view_can_be_zoomed(store, gate):
    with store.start_ingest(Table({"x": np.arange(20_000.0)})) as ingest:
        frames = ingest.histogram("x", 10).frames()
        for _ in range(15):
            gate.release()
            frame = next(frames)
        assert frame.edges[-1] > 10_000
        assert frame.rows + frame.outside == round(frame.fraction * 20_000)
        frames.update(range=(0, 100))
        assert next(frames).rows == 101
        gate.release(100)
        assert list(frames)[-1].exact


def test_a_sky_map_of_an_unsorted_file_is_right(store, survey, gate):
    expected = store.start_ingest(survey[:BATCH])
    gate.release()
    expected = expected.result().skymap(1).grid()
    ingest = store.start_ingest(survey)
    gate.release()
    np.testing.assert_array_equal(next(ingest.skymap(1).frames()).grid, expected)
    gate.release(100)
    assert ingest.result().count() == len(survey)


def test_calculators_are_refused_and_a_cancelled_ingest_leaves_nothing(store, survey, gate):
    ingest = store.start_ingest(survey, "survey")
    with pytest.raises(TargetsError, match="only the file's columns"):
        ingest.histogram("abs_mag")
    frames = ingest.histogram("mag").frames()
    gate.release()
    assert str(next(frames)) == "1,000 sources so far; 5% done"
    threading.Timer(0.2, gate.release).start()
    ingest.cancel()
    with pytest.raises(TargetsError, match="cancelled"):
        list(frames)
    assert list(store) == list(store.folder.glob("staging/*/*.run")) == []


def test_a_fault_in_the_file_reaches_the_watcher(store, tmp_path):
    with pytest.raises(TargetsError, match="no file"):
        store.start_ingest(tmp_path / "absent.fits").histogram("mag")
    with pytest.raises(TargetsError, match="outside -90 to 90"):
        list(store.start_ingest(Table({"ra": [1.0], "dec": [100.0]})).skymap().frames())
