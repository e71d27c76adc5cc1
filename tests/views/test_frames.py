import itertools
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from astropy.table import Table
from counting import PROBE, note
from scipy import stats

from targets import CalculatorError, TargetsError
from targets.storage.column_reader import ColumnReader
from targets.views import pooling, refining, sampling, tempo

SKY = {"x_range": (0, 360), "y_range": (-90, 90)}
EVERYTHING = ["count", "any", "count(v)", "any(v > 2)", "count_by(kind)", "median(v)"]
EVERYTHING += [f"{function}(v)" for function in ("sum", "mean", "std", "min", "max")]


@pytest.fixture
def eager(monkeypatch):
    """A frame after every step, and several lanes on few rows."""
    monkeypatch.setattr(tempo.Tempo, "is_due", lambda *_: True)
    monkeypatch.setattr(tempo, "_GROWTH", 2)
    monkeypatch.setattr(refining, "UNIT_ROWS", 3000)


def clustered(rows, seed=2):
    rng = np.random.default_rng(seed)
    centre = rng.choice(5, rows, p=[0.5, 0.25, 0.15, 0.07, 0.03])
    value = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(centre, 1))
    ra, dec = np.array([[300, 20, 100, 170, 240], [-60, 50, -10, 20, 70]])[:, centre] + rng.normal(0, 3, (2, rows))
    return Table({"ra": ra, "dec": dec, "v": value, "kind": rng.choice(["star", "galaxy"], rows)})


def slow_calculator(store, log, seconds_per_row):
    def slow(mag, *, shift=0.0):
        note(log, len(mag))
        time.sleep(seconds_per_row * len(mag))
        return mag + shift

    store.calculator(slow)


def test_the_first_frame_agrees_with_the_last_on_a_clustered_sky(store, monkeypatch):
    monkeypatch.setattr(tempo, "time", SimpleNamespace(monotonic=lambda: 0.0))  # so it comes when sampling ends
    monkeypatch.setattr(tempo.Tempo, "deadline", np.inf)
    table = clustered(400_000)
    first, *_, last = store.ingest(table).density("ra", "dec", 36, 18, **SKY).frames()
    np.testing.assert_array_equal(
        last.grid, np.histogram2d(table["dec"], table["ra"], (18, 36), [(-90, 90), (0, 360)])[0]
    )
    assert (first.exact, last.exact, last.fraction, last.error.max()) == (False, True, 1, 0)
    assert 0 < first.fraction < 0.1
    assert first.rows == pytest.approx(len(table), rel=0.02)
    sampled = last.grid * first.fraction > 20
    assert sampled.sum() > 10
    assert (np.abs(first.grid - last.grid)[sampled] < 4 * first.error[sampled]).all()


def test_where_rows_are_slow_to_read_the_first_frame_has_fewer_and_the_last_is_the_same(store, monkeypatch):
    cat, read, clock = store.ingest(table := clustered(400_000)), ColumnReader.read, SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now

    def slowly(reader, rows):
        clock.now += 1e-5 * len(rows) * (not isinstance(rows.index, slice))
        return read(reader, rows)

    for module in (tempo, refining):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(ColumnReader, "read", slowly)
    frames = cat.density("ra", "dec", 36, 18).frames(0.02)
    first = next(frames)
    assert clock.now < 0.05  # the usual first sample would take 0.5
    assert first.fraction < 0.01 and first.rows + first.outside == pytest.approx(len(table))
    *_, last = frames
    monkeypatch.undo()
    np.testing.assert_array_equal(last.grid, cat.density("ra", "dec", 36, 18).grid())


def test_a_sample_does_not_follow_a_pattern_in_the_order_of_rows(store):
    first = next(store.ingest(Table({"band": np.arange(300_000) % 4})).histogram("band", 4, (0, 4)).frames())
    assert not first.exact
    assert stats.chisquare(first.grid * first.fraction).pvalue > 1e-4


@pytest.mark.parametrize("reduction", ["count", "sum(v)", "mean(v)", "std(v)", "count_by(v > 1)"])
def test_errors_are_the_size_of_the_deviations_in_every_frame(store, eager, reduction):
    rng = np.random.default_rng(3)
    cat = store.ingest(Table({"x": rng.random(200_000), "v": rng.normal(1, 2, 200_000)}))
    *frames, last = cat.histogram("x", 200, (0, 1), reduction).frames()
    telling = [frame for frame in frames if 0.05 < frame.fraction < 0.8]  # each bin has some sampled rows
    assert len(telling) > 1
    for frame in telling:
        assert 0.75 < np.sqrt(np.mean(((frame.grid - last.grid) / frame.error) ** 2)) < 1.3
    assert telling[-1].relative_error < telling[0].relative_error


@pytest.mark.parametrize(
    "ask",
    [
        lambda cat: cat.density("ra", "dec", 30, 20, **SKY, reduce=EVERYTHING),
        lambda cat: cat.density("ra", "v", 30, 20, reduce=EVERYTHING, where="dec < 60"),
        lambda cat: cat.histogram("doubled", 30, reduce=EVERYTHING),
        lambda cat: cat.histogram("v", 30, reduce=["count", "mean(doubled)"], where="v > 99"),
        lambda cat: cat.pull(order_by="v", limit=9000).skymap(3, ["sum(doubled)", "count"], frame="galactic"),
    ],
)
@pytest.mark.parametrize("bounds_rows", [100, 8192])
def test_the_last_frame_equals_the_grid_to_the_bit(store, eager, monkeypatch, ask, bounds_rows):
    monkeypatch.setattr(refining, "BOUNDS_ROWS", bounds_rows)
    monkeypatch.setattr("targets.views.keeping.SLOW_SECONDS", np.inf)
    store.calculator(lambda v: 2 * v, provides="doubled")
    store.ingest(clustered(20_000), "sky")
    cat = store.ingest(clustered(10_000, seed=5), "sky", append=True)
    *early, last = ask(cat).frames()
    fractions = [frame.fraction for frame in early]
    assert fractions == sorted(fractions)
    assert not any(frame.exact for frame in early)
    assert early or not last.rows
    expected = ask(cat)
    for name, grid in expected.grid().items():
        np.testing.assert_array_equal(last.grid[name], grid, strict=True)
        assert all(frame.error[name].shape == frame.grid[name].shape for frame in early)
    assert last.outside == expected.outside


def test_frames_find_the_grid_s_bounds_where_a_sample_has_just_the_rows_asked_for(store, monkeypatch):
    monkeypatch.setattr(refining, "BOUNDS_ROWS", 100)
    cat = store.ingest(clustered(100 * 4**4))
    *_, last = cat.histogram("ra * 2").frames()
    np.testing.assert_array_equal(last.edges[[0, -1]], cat.histogram("ra * 2", bins=7).edges[[0, -1]])


@pytest.mark.both_executors
def test_a_costly_view_comes_in_many_frames_and_computes_each_row_once(store, cat, survey, counter):
    slow_calculator(store, counter.log, 1e-4)
    frames = list(cat.histogram("slow", 20, (10, 30)).frames())
    assert len(survey) <= counter.take() <= len(survey) + PROBE
    assert len(frames) > 4
    assert frames[0].fraction < 0.25
    np.testing.assert_array_equal(frames[-1].grid, np.histogram(survey["mag"], 20, (10, 30))[0])


@pytest.mark.both_executors
def test_leaving_the_loop_stops_the_work_and_keeps_what_was_computed(store, cat, survey, counter):
    slow_calculator(store, counter.log, 1e-4)
    frames = cat.density("ra", "slow").frames()
    for _ in frames:
        break
    assert store.jobs() == []
    assert 0 < (early := counter.take()) < len(survey) / 2
    assert early - PROBE <= cat.pull(["slow"]).process().reused["slow"] <= early


def test_a_step_that_meets_rows_not_yet_stored_is_cut_short(store, cat, survey, counter, monkeypatch):
    """Steps grow long over the stored rows. Without sampling, nothing warns of the others."""
    monkeypatch.setattr(sampling, "MOST_HELD", 16)
    slow_calculator(store, counter.log, 1e-4)
    cat.pull(["slow"], limit=8000).process()
    counter.take()
    between_frames = [counter.take() for _ in cat.histogram("slow", range=(0, 40)).frames()]
    assert sum(between_frames) == len(survey) - 8000
    assert max(between_frames) < 8000


def test_a_running_view_takes_new_ranges_and_parameters(store, cat, survey, counter):
    slow_calculator(store, counter.log, 5e-5)
    frames = cat.density("ra", "slow", 10, 10, (0, 360), (10, 30)).frames()
    for number, frame in enumerate(frames):
        if number == 0:
            assert not frame.exact
            changed = frames.update(x_range=(100, 130), parameters={"shift": 2})
    expected = np.histogram2d(survey["mag"] + 2, survey["ra"], 10, [(10, 30), (100, 130)])[0]
    np.testing.assert_array_equal(frame.grid, expected)
    assert frame.view == changed == cat.density("ra", "slow", 10, 10, (100, 130), (10, 30), parameters={"shift": 2})
    assert counter.take() < len(survey) / 2


@pytest.mark.parametrize("how", ["cancel", "update"])
def test_another_thread_can_stop_a_step_that_would_not_end(store, cat, counter, how):
    log = counter.log
    store.calculator(lambda mag, *, wait=5: note(log, 1) or time.sleep(wait) or mag, provides="stuck")
    frames = cat.histogram("stuck", range=(0, 40)).frames()

    def interrupt():
        while not counter.calls():
            time.sleep(0.01)
        frames.cancel() if how == "cancel" else frames.update({"wait": 0})

    threading.Thread(target=interrupt).start()
    assert [frame.rows for frame in frames if frame.exact] == ([] if how == "cancel" else [20_000])
    assert "cancelled" in [job.state for job in store.jobs(ended=True)]


def test_cancelling_its_job_ends_a_view_with_a_message(store, cat, counter):
    slow_calculator(store, counter.log, 1e-3)
    frames = cat.histogram("slow").frames()
    next(frames)
    store.cancel(store.jobs()[0].id)
    with pytest.raises(TargetsError, match="was cancelled"):
        list(frames)


def test_a_calculator_that_fails_late_raises_from_the_loop_and_from_grid(store, cat, eager):
    def fragile(id):
        if (id == 777).any():
            raise ValueError("row 777")
        return id

    store.calculator(fragile)
    for fetch in (lambda view: list(view.frames()), lambda view: view.grid()):
        with pytest.raises(CalculatorError, match="row 777"):
            fetch(cat.histogram("fragile", range=(0, 20_000)))


@pytest.mark.parametrize(("per_call", "per_row"), [(0.004, 1e-7), (0.004, 1e-4), (0.004, 0.03), (0.5, 1e-6)])
def test_steps_settle_on_the_time_for_a_frame_or_else_on_what_a_call_costs(per_call, per_row):
    steps, seconds = tempo.Tempo(16), []
    steps.pause(0.01)
    for _ in itertools.repeat(None, 60):
        seconds.append(per_call + steps.rows * per_row)
        steps.record(steps.rows, seconds[-1], computed=True)
    assert 0.1 <= seconds[-1] <= 0.25 if per_call < 0.1 else 0.7 < seconds[-1] < 1


def uniform_sky(store, rows):
    rng = np.random.default_rng(7)
    store.calculator(lambda dec: dec, provides="copied")
    return store.ingest(
        Table({"ra": rng.uniform(0, 360, rows), "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, rows)))})
    )


@pytest.mark.parametrize("order", [4, 6])  # crowded, and sparse
def test_no_frame_draws_one_part_of_a_uniform_sky_unlike_another(store, eager, monkeypatch, order):
    monkeypatch.setattr(sampling, "MOST_HELD", 8000)
    steps = itertools.chain([1500] * 11, itertools.repeat(20_000))
    monkeypatch.setattr(tempo.Tempo, "record", lambda self, *_, **__: setattr(self, "rows", next(steps)))
    monkeypatch.setattr(tempo.Tempo, "deadline", np.inf)
    *frames, _ = uniform_sky(store, 100_000).skymap(order, where="copied > -100").frames()
    telling = [frame for frame in frames if frame.fraction > 0.015]
    assert sum(frame.fraction < 0.06 for frame in telling) > 2 and sum(frame.fraction > 0.2 for frame in telling) > 2
    for frame in telling:
        faces = pooling.evened(frame, frame.reduction(None))[1].reshape(12, -1)
        assert np.ptp((faces > 0).mean(axis=1)) < 0.25 * (faces > 0).mean() + 0.1
        typical = [np.median(face[face > 0]) for face in faces]
        assert max(typical) < 1.3 * min(typical)


def test_a_frame_leads_back_to_sources_by_its_own_edges_with_nothing_more_processed(store, cat, survey, counter):
    slow_calculator(store, counter.log, 1e-4)
    with cat.density("slow", "dec", 6, 6).frames() as frames:
        frame = next(frames)
        counter.take()
        picked, (x, y) = frame.sources((2, 3)), frame.edges
        np.testing.assert_array_equal(frame.view.edges, frame.edges)
        assert frame.view.sources((2, 3)) == picked
        np.testing.assert_array_equal(frames.update(x_range=(17, 18)).edges[1], y)
    assert not frame.exact and counter.take() == 0
    inside = (survey["mag"] >= x[3]) & (survey["mag"] < x[4]) & (survey["dec"] >= y[2]) & (survey["dec"] < y[3])
    assert picked.count() == inside.sum() > 0
