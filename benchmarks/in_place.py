"""HATS folders that stay where they are, beside LSDB on the same folders."""

import os
import tempfile
import warnings
from pathlib import Path

import click
import numpy as np
import pyarrow as pa

import targets
from benchmarks.ingest import with_hats
from benchmarks.results import race, report, same_rows
from benchmarks.survey import write_survey

_FRAME = (0.0, 1.5), (14.0, 24.0)


def _folders(folder, rows):
    """They are kept for the next run."""
    survey, imported, written = (folder / f"{name}-{rows}" for name in ("survey", "imported", "written"))
    if not (survey := survey.with_suffix(".parquet")).exists():
        write_survey(survey, rows, seed=1)
    if not (imported / "hats.properties").exists():
        with_hats(survey, imported)
    if not written.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch, targets.open(Path(scratch, "store")) as store:
            store.ingest(survey).write(written, format="hats")
    return {"hats-import": imported, "our writer": written}


def _cones(attached, path, maker):
    """One degree, all six columns, at places that are new each time. LSDB's best scheduler counts."""
    import lsdb

    catalog, rng = lsdb.open_catalog(path), np.random.default_rng(1)
    places = np.stack([rng.uniform(0, 360, 61), np.degrees(np.arcsin(rng.uniform(-1, 1, 61)))], 1).tolist()

    def with_lsdb(place):
        return catalog.cone_search(*place, radius_arcsec=3600).compute(progress_bar=False)

    contenders = {
        "ours": lambda place: attached.pull(where="cone({}, {}, 1)".format(*place), save=False).to_arrow(),
        "LSDB": _scheduled("synchronous", with_lsdb),
        "LSDB on threads": _scheduled("threads", with_lsdb),
    }
    seconds = race(contenders, places, same_rows, checked=20)
    ours = seconds.pop("ours")
    report(f"One-degree cone, folder by {maker}", ours, *min(seconds.items(), key=lambda each: each[1]), 2)


def _density(attached, path, maker):
    import lsdb

    catalog = lsdb.open_catalog(path, columns=["redshift", "mag_r"])

    def counted(frame, bins):
        x, y = (frame[name].to_numpy(float) for name in ("redshift", "mag_r"))
        return pa.table({"counts": np.histogram2d(y, x, (bins, bins), _FRAME[::-1])[0].ravel()}).to_pandas()

    def with_lsdb(bins):
        parts = catalog.map_partitions(counted, bins).compute(progress_bar=False)
        return parts["counts"].to_numpy().reshape(-1, bins, bins).sum(axis=0)

    contenders = {
        "ours": lambda bins: attached.density("redshift", "mag_r", bins, bins, *_FRAME, save=False).grid(),
        "LSDB on threads, with NumPy": _scheduled("threads", with_lsdb),
    }
    seconds = race(contenders, [256, 257, 258, 259], np.testing.assert_array_equal, checked=1)
    report(f"Density of all rows, folder by {maker}", seconds.pop("ours"), *seconds.popitem())


def _scheduled(scheduler, work):
    import dask

    def run(case):
        with dask.config.set(scheduler=scheduler), warnings.catch_warnings(action="ignore"):
            return work(case)

    return run


@click.command()
@click.option("--rows", type=click.IntRange(200_000), default=10_000_000, show_default=True)
@click.option("--folder", type=click.Path(path_type=Path), default="benchmarks/work", show_default=True)
def main(rows, folder):
    (folder := folder / "in_place").mkdir(parents=True, exist_ok=True)
    print(f"{rows:,} rows, {os.cpu_count()} cores. The files are in the system's cache; answers are checked.")
    for maker, path in _folders(folder, rows).items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch, targets.open(Path(scratch, "store")) as store:
            attached = store.attach(path)
            _cones(attached, path, maker)
            _density(attached, path, maker)


if __name__ == "__main__":
    main()
