"""Selections and calculations. DuckDB and Polars hold the survey in memory; Targets reads its store."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import duckdb
import numpy as np
import polars as pl
from astropy.cosmology import Planck18

from benchmarks.results import race, report, same_rows, timed


def in_duckdb(files):
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.execute("CREATE TABLE survey AS SELECT * FROM read_parquet($1)", [str(files.sorted)])
    return database


def absolute_r(mag_r, redshift):
    return mag_r - Planck18.distmod(redshift.astype(float)).value


def boxes(store, database, **_):
    """Ten 10-degree boxes stepped by one degree, and back again."""
    store.calculator(absolute_r, unit="mag")
    survey, cores = store["survey"], os.cpu_count()

    def path(west, south):
        return [(west + step, west + step + 10, south, south + 10) for step in [*range(10), *range(9, -1, -1)]]

    def ours(steps):
        return [survey.pull(["id", "absolute_r"], where=f"box{box}").to_arrow() for box in steps]

    def theirs(steps, calculate):
        query = "SELECT id, mag_r, redshift FROM survey WHERE ra BETWEEN $1 AND $2 AND dec BETWEEN $3 AND $4"
        found = (database.execute(query, box).fetchnumpy() for box in steps)
        return [{"id": rows["id"], "absolute_r": calculate(rows["mag_r"], rows["redshift"])} for rows in found]

    def compare(title, steps, peer, calculate, target=None):
        (our_time, mine), (their_time, other) = timed(ours, steps), timed(theirs, steps, calculate)
        for pair in zip(mine, other, strict=True):
            same_rows(*pair)
        report(title, our_time, peer, their_time, target)
        return their_time

    absolute_r(np.ones(9), np.ones(9))  # astropy's first call is slow, for either side
    first = path(150, -30)
    alone = compare("Stepped boxes, empty cache", first, "DuckDB selects, astropy computes", absolute_r, 8)
    report("Stepped boxes, all CACHED", timed(ours, first)[0], "the same peer, computing again", alone)
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:

        def on_all_cores(*columns):
            return np.concatenate(list(pool.map(absolute_r, *(np.array_split(each, cores) for each in columns))))

        theirs(first[:3], on_all_cores)
        compare(
            "Stepped boxes elsewhere, uncached, workers warm",
            path(200, 20),
            "the same, on a warm process pool",
            on_all_cores,
        )


def cones(store, database, files, lsdb, seed, **_):
    """One-degree cones, all six columns, at places that are new each time."""
    survey, rng = store["survey"], np.random.default_rng(seed)
    places = list(
        zip(rng.uniform(5, 355, 101).tolist(), np.degrees(np.arcsin(rng.uniform(-0.9, 0.9, 101))).tolist(), strict=True)
    )

    def with_duckdb(place):
        ra, dec = place
        half = np.degrees(np.arcsin(np.sin(np.radians(1)) / np.cos(np.radians(dec))))
        sine, cosine = np.sin(np.radians(dec)), np.cos(np.radians(dec))
        query = f"""SELECT * FROM survey
            WHERE dec BETWEEN {dec - 1:.17e} AND {dec + 1:.17e} AND ra BETWEEN {ra - half:.17e} AND {ra + half:.17e}
            AND sin(radians(dec)) * {sine:.17e} + cos(radians(dec)) * {cosine:.17e} * cos(radians(ra - {ra:.17e}))
                >= cos(radians(1))"""
        return database.sql(query).to_arrow_table()

    contenders = {
        "ours": lambda place: survey.pull(where=f"cone({place[0]}, {place[1]}, 1)").to_arrow(),
        "DuckDB, sorted rows in memory": with_duckdb,
    }
    seconds = race(contenders, places, same_rows)
    report("One-degree cone to Arrow", seconds.pop("ours"), *seconds.popitem(), 1)
    if lsdb:
        import lsdb

        catalog = lsdb.open_catalog(files.hats)
        contenders = {
            "ours": contenders["ours"],
            "LSDB": lambda place: catalog.cone_search(*place, radius_arcsec=3600).compute(progress_bar=False),
        }
        seconds = race(contenders, [(360 - ra, -dec) for ra, dec in places[:60]], same_rows)
        report("One-degree cone to Arrow", seconds.pop("ours"), *seconds.popitem(), 10)


def scans(store, files, **_):
    """A criterion on an unsorted column that keeps 1%, with a new limit each time."""
    survey, frame = store["survey"], pl.read_parquet(files.survey).rechunk()
    limits = [round(18 + step / 1000, 3) for step in range(40)]  # exp(-6 / 1.3) is 1%
    contenders = {
        "ours": lambda limit: survey.pull(["id", "ra", "dec"], where=f"mag_r < {limit}").to_arrow(),
        "eager": lambda limit: frame.select("id", "ra", "dec").filter(frame["mag_r"] < limit),
        **{
            engine: lambda limit, engine=engine: (
                frame.lazy().filter(pl.col("mag_r") < limit).select("id", "ra", "dec").collect(engine=engine)
            )
            for engine in ("in-memory", "streaming")
        },
    }
    seconds = race(contenders, limits, same_rows)
    ours, best = seconds.pop("ours"), min(seconds, key=seconds.get)
    report("Criterion keeping 1%, 3 columns out", ours, f"Polars in memory (best: {best})", seconds[best], 1.5)
