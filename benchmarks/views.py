"""Pictures of 1024 x 512 pixels, each with ranges that were never asked before. The peers hold the survey in memory."""

import pickle
import statistics
import subprocess
import time
from pathlib import Path

import dask.dataframe
import datashader
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from astropy.cosmology import Planck18

from benchmarks.queries import absolute_r
from benchmarks.results import Timed, race, report, timed

VAEX_PYTHON = Path(__file__).parent / "work" / "vaex" / "bin" / "python"
WIDTH, HEIGHT = 1024, 512


def maps(store, database, files, seed, **_):
    survey, rng = store["survey"], np.random.default_rng(seed)
    frame = pd.DataFrame({name: column.to_numpy() for name, column in _columns(files.sorted)}, copy=False)
    threaded = dask.dataframe.from_pandas(frame, npartitions=2).persist()
    command = [VAEX_PYTHON, Path(__file__).with_name("vaex_peer.py"), files.sorted]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as vaex:

        def contenders(axes, mean_of=None):
            def with_vaex(ranges):
                pickle.dump((list(axes), [list(each) for each in ranges], mean_of), vaex.stdin)
                vaex.stdin.flush()
                return Timed(*pickle.load(vaex.stdout))

            def with_datashader(ranges, data):
                reduction = datashader.mean(mean_of) if mean_of else datashader.count()
                return datashader.Canvas(WIDTH, HEIGHT, *ranges).points(data, *axes, reduction).values

            reduce = f"mean({mean_of})" if mean_of else "count"
            return {
                "ours": lambda ranges: survey.density(*axes, WIDTH, HEIGHT, *ranges, reduce).grid(),
                "Vaex": with_vaex,
                "Datashader": lambda ranges: with_datashader(ranges, frame),
                "Datashader on Dask": lambda ranges: with_datashader(ranges, threaded),
            }

        def compare(title, work, cases, target, held_to=None):
            seconds = race(work, cases, _same_grids, checked=2)
            ours, best = seconds.pop("ours"), held_to or min(seconds, key=seconds.get)
            report(title, ours, best, seconds.pop(best), target)
            for peer, theirs in seconds.items():
                report("", ours, peer, theirs)

        sky = [((0, 360 + extra), (-90, 90 + extra)) for extra in rng.random(40).tolist()]
        compare("All-sky count", contenders(("ra", "dec")), sky, 2)
        unsorted = [((0, 1.5 + extra / 10), (14 + extra, 24.001)) for extra in rng.random(40).tolist()]
        compare("Two unsorted columns", contenders(("redshift", "mag_r")), unsorted, 2)
        compare("The same with a mean", contenders(("redshift", "mag_r"), "mag_g"), unsorted[:20], 2)
        corners = zip(rng.uniform(0, 338, 30).tolist(), rng.uniform(-60, 49, 30).tolist(), strict=True)
        zooms = [((ra, ra + 22), (dec, dec + 11)) for ra, dec in corners]  # at most 0.6% of the sky
        work = contenders(("ra", "dec")) | {"DuckDB, sorted rows": lambda ranges: _with_duckdb(database, ranges)}
        compare("Zoom to 22 x 11 degrees", work, zooms, 3, "DuckDB, sorted rows")


def _columns(path):
    table = pq.read_table(path, columns=["ra", "dec", "redshift", "mag_r", "mag_g"])
    return zip(table.column_names, table.columns, strict=True)


def _with_duckdb(database, ranges):
    (west, east), (south, north) = ranges
    column = f"least(floor((ra - {west:.17e}) * {WIDTH / (east - west):.17e})::INT, {WIDTH - 1})"
    row = f"least(floor((dec - {south:.17e}) * {HEIGHT / (north - south):.17e})::INT, {HEIGHT - 1})"
    where = f"ra BETWEEN {west:.17e} AND {east:.17e} AND dec BETWEEN {south:.17e} AND {north:.17e}"
    # With about one row to a pixel, NumPy counts them sooner than GROUP BY does
    pixels = database.execute(f"SELECT {row} * {WIDTH} + {column} AS pixel FROM survey WHERE {where}").fetchnumpy()
    return np.bincount(pixels["pixel"], minlength=WIDTH * HEIGHT).reshape(HEIGHT, WIDTH)


def _same_grids(ours, theirs):
    """But for the odd row within rounding of an edge, which each peer rounds its own way."""
    assert np.count_nonzero(~np.isclose(ours, theirs, rtol=1e-6, atol=0, equal_nan=True)) <= 10


def aggregates(store, database, **_):
    survey = store["survey"]
    for title, reduction in (("Count and mean", "avg(mag_g)"), ("Count and median", "median(mag_g)")):

        def ours(step, reduction=reduction):
            groups = survey.aggregate({"n": "count(*)", "value": reduction}, by=f"floor(redshift * {step}) AS bin")
            return groups.to_pandas()

        def theirs(step, reduction=reduction):
            query = f"SELECT floor(redshift::DOUBLE * {step}) AS bin, count(*) AS n, {reduction} FROM survey"
            return database.execute(f"{query} GROUP BY 1 ORDER BY 1").df()

        def agree(mine, other):
            np.testing.assert_allclose(mine.to_numpy(float), other.to_numpy(float), rtol=1e-6)

        steps = [f"{10 + extra:.17e}" for extra in np.random.default_rng().random(4)]
        seconds = race({"ours": ours, "DuckDB in memory": theirs}, steps, agree, checked=1)
        report(f"{title} in 40 groups", seconds.pop("ours"), *seconds.popitem())


def first_frames(store, **_):
    """From the request to the first frame. Each takes a cosmology of its own, so no value is cached."""
    redshifts = store["survey"].pull(["redshift"], limit=200_000, save=False).to_table()["redshift"]
    rows = store["survey"].count()
    whole_column = timed(absolute_r, redshifts, redshifts)[0] * rows / len(redshifts)
    _first_frames(store, f"{rows:,} rows", whole_column)


def own_absolute_r(mag_r, redshift, *, cosmology):
    return mag_r - cosmology.distmod(redshift.astype(float)).value


def _first_frames(store, size, whole_column):
    store.calculator(own_absolute_r, unit="mag")

    def first_frame(axis):
        cosmology = Planck18.clone(H0=Planck18.H0.value + np.random.default_rng().random() * 1e-3)
        started = time.perf_counter()
        with store["survey"].density("redshift", axis, parameters={"cosmology": cosmology}).frames() as frames:
            frame = next(frames)
            return time.perf_counter() - started, frame.fraction * store["survey"].report.rows

    for title, axis in (("built-in", "abs_mag_r"), ("astropy", "own_absolute_r")):
        first, *later = (first_frame(axis) for _ in range(8))
        seconds, sampled = map(statistics.median, zip(*later, strict=True))
        report(f"First frame, {title} magnitudes, {size}", seconds, "the column first (extrapolated)", whole_column)
        verdict = "met" if seconds < 0.25 else "MISSED"
        slowest = max(each for each, _ in later)
        print(f"    target 0.25 s: {verdict}; slowest {slowest:.2f} s, the process's first {first[0]:.2f} s", end="")
        print(f"; {sampled:,.0f} rows sampled", flush=True)
