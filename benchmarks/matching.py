"""Cross-matches from an empty cache: `python -m benchmarks.matching`. Ids and separations go to Arrow."""

import os
import statistics
import tempfile
import threading
import warnings
from pathlib import Path

import click
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import targets
from benchmarks.results import report, timed
from benchmarks.survey import write_survey

_COLUMNS = ["id", "r_id", "separation"]
_CROWDED = 0.02  # the sky shrinks by this factor, into 7 x 4 degrees


def _sides(folder, rows, crowded):
    """70% of the right sources are left ones, moved by about 0.2 arcsec."""
    tables, rng = [], np.random.default_rng(3)
    for seed in (1, 2):
        if not (path := folder / f"survey-{rows}-{seed}.parquet").exists():
            write_survey(path, rows, seed)
        table = pq.read_table(path, columns=["id", "ra", "dec"])
        tables.append({name: np.array(table[name]) for name in table.column_names})
    left, right = tables
    for table in tables if crowded else ():
        table["ra"], table["dec"] = 260 + table["ra"] * _CROWDED, table["dec"] * _CROWDED - 29
    shared = rows * 7 // 10
    right["dec"][:shared] = np.clip(left["dec"][:shared] + rng.normal(0, 0.2 / 3600, shared), -90, 90)
    right["ra"][:shared] = (left["ra"][:shared] + rng.normal(0, 0.2 / 3600, shared)) % 360
    return pa.table(left), pa.table(right)


def _stored(folder, rows, crowded):
    store = targets.open(folder / f"store-{rows}{'-crowded' * crowded}")
    if "r" not in store:
        for name, table in zip("lr", _sides(folder, rows, crowded), strict=True):
            store.ingest(table, name)
    return store


def _ours(store, radius, where=None):
    return store["l"].crossmatch(store["r"], radius).pull(_COLUMNS, where).to_arrow()


def _fresh(radius):
    """No other request has had this radius, so nothing is stored for it."""
    return radius * (1 + 1e-12 * np.random.default_rng().uniform(1, 1e3))


def _against_lsdb(title, folder, rows, crowded, radius, target):
    import dask
    import lsdb

    warnings.filterwarnings("ignore", module="lsdb")

    with _stored(folder, rows, crowded) as store:
        for name in "lr":
            if not (path := store.folder.with_name(f"{store.folder.name}-{name}.hats")).exists():
                store[name].write(path)
    # Without a margin catalog it has less to do, and misses a few pairs across its partitions' edges
    left, right = (lsdb.open_catalog(f"{store.folder}-{name}.hats", columns=["id", "ra", "dec"]) for name in "lr")

    def theirs():
        with dask.config.set(scheduler="threads"):
            match = left.crossmatch(right, radius_arcsec=radius, suffixes=("", "_r"), suffix_method="all_columns")
            return pa.Table.from_pandas(
                match[["id", "id_r", "_dist_arcsec"]].compute(progress_bar=False), preserve_index=False
            )

    with _stored(folder, rows, crowded) as store:
        runs = [(timed(_ours, store, _fresh(radius)), timed(theirs)) for _ in range(4)]
        ours, peer = (statistics.median(each.seconds for each in side[1:]) for side in zip(*runs, strict=True))
        mine, other = (each.result.sort_by("id") for each in runs[-1])
        places = np.searchsorted(mine["id"], other["id"])
        np.testing.assert_array_equal(np.asarray(mine["id"])[places], other["id"])
        gains = np.asarray(other["_dist_arcsec"]) - np.asarray(mine["separation"])[places]
        assert gains.min() > -1e-6 and np.count_nonzero(gains < 1e-6) > 0.99 * len(mine)
        report(title, ours, "LSDB on threads, without margins", peer, target)


def _scaling(folder, rows):
    with _stored(folder, rows, False) as store, _stored(folder, 10 * rows, False) as larger:
        seconds, peaks = [], []
        for each in (store, store, larger, larger):  # the first of each checks the blocks
            with _PeakMemory() as peak:
                batches = each["l"].crossmatch(each["r"], _fresh(1)).pull(_COLUMNS).to_batches()
                seconds.append(timed(lambda batches=batches: sum(map(len, batches))).seconds)
            peaks.append(peak.bytes / 1e9)
        small, large = (f"{seconds[run]:.2f} s at {peaks[run]:.2f} GB" for run in (1, 3))
        print(f"Streamed: {small}; ten times the rows, {large}")
        rng = np.random.default_rng()
        cones = [f"cone({rng.uniform(0, 360)}, {np.degrees(np.arcsin(rng.uniform(-1, 1)))}, 1)" for _ in range(40)]
        times = sorted(timed(_ours, larger, _fresh(1), cone).seconds * 1000 for cone in cones)
        print(f"A one-degree cone on the larger: median {times[20]:.1f} ms, slowest {times[-1]:.1f} ms (target 50)")


def _appends(folder, rows):
    """A hundred of a thousand rows each, from all over the sky."""
    (left, right), rng = _sides(folder, rows, False), np.random.default_rng(4)
    cones = [f"cone({rng.uniform(0, 360)}, {rng.uniform(-60, 60)}, 1)" for _ in range(21)]
    with tempfile.TemporaryDirectory(dir=folder) as scratch, targets.open(scratch) as store:
        other, whole = store.ingest(left), store.ingest(right)
        grown = store.ingest(right[100_000:], "grown")
        for start in range(0, 100_000, 1000):
            grown = store.ingest(right[start : start + 1000], "grown", append=True)
        works = {
            "cone": (lambda cat, cone: cat.pull(where=cone).to_arrow(), cones),
            "cone with gal_l": (lambda cat, cone: cat.pull(["gal_l"], cone).to_arrow(), cones),
            "all-sky map": (
                lambda cat, end: cat.density("ra", "dec", x_range=(0, end), y_range=(-90, 90)).grid(),
                range(360, 365),
            ),
            "cone on a match": (lambda cat, cone: other.crossmatch(cat).pull(["separation"], cone).to_arrow(), cones),
            "whole match": (lambda cat, _: other.crossmatch(cat, _fresh(1)).pull(["separation"]).to_arrow(), range(3)),
        }
        for name, (work, cases) in works.items():
            after, before = (
                statistics.median([timed(work, cat, case).seconds for case in cases][1:]) for cat in (grown, whole)
            )
            report(f"After 100 appends: {name}", after, "the same rows in one ingest", before)


class _PeakMemory:
    """Private memory, without the mapped files."""

    def __enter__(self):
        self.bytes, self._done = 0, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._done.set()

    def _watch(self):
        while not self._done.wait(0.02):
            memory = psutil.Process().memory_info()
            self.bytes = max(self.bytes, memory.rss - getattr(memory, "shared", 0))


@click.command()
@click.option("--rows", type=click.IntRange(200_000), default=5_000_000, show_default=True, help="On each side.")
@click.option("--folder", type=click.Path(path_type=Path), default="benchmarks/work", show_default=True)
@click.option("--only", multiple=True, type=click.Choice(["lsdb", "scaling", "appends"]))
def main(rows, folder, only):
    (folder := folder / "matching").mkdir(parents=True, exist_ok=True)
    print(f"{rows:,} x {rows:,} rows, {os.cpu_count()} cores. Nothing is cached; the pairs are checked against LSDB's.")
    if "scaling" in only or not only:  # first, while the process is small
        _scaling(folder, rows)
    if "appends" in only or not only:
        _appends(folder, rows)
    if "lsdb" in only or not only:
        _against_lsdb("Nearest within 1 arcsec", folder, rows, False, 1, 5)
        _against_lsdb("The same in a crowded field", folder, rows, True, 1, 2)
        _against_lsdb("Nearest within 30 arcsec", folder, rows, False, 30, 2)
        _against_lsdb("The same in a crowded field", folder, rows, True, 30, 2)


if __name__ == "__main__":
    main()
