"""From an unsorted Parquet file to each system's sorted form, each in a process of its own."""

import multiprocessing
import os
import resource
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.results import report, timed


def with_targets(source, folder):
    import targets

    with targets.open(folder) as store:
        return store.ingest(source, name="survey").count()


def with_duckdb(source, path):
    """Its quickest way: one small integer key (strips of Dec, then RA) in place of HEALPix, and no compression."""
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    zone = "floor(dec / 5)::INT * 4000 + (ra * 10)::INT"
    query = f"COPY (SELECT * FROM read_parquet($1) ORDER BY {zone}) TO $2 (FORMAT parquet, COMPRESSION uncompressed)"
    (rows,) = duckdb.execute(query, [str(source), str(path)]).fetchone()
    with open(path, "rb") as file:
        os.fsync(file.fileno())  # as Targets does
    return rows


def with_hats(source, folder):
    from dask.distributed import Client
    from hats_import import ImportArguments, pipeline_with_client

    arguments = ImportArguments(
        input_file_list=[source],
        file_reader="parquet",
        output_path=folder.parent,
        output_artifact_name=folder.name,
        ra_column="ra",
        dec_column="dec",
        pixel_threshold=250_000,
        highest_healpix_order=7,
        progress_bar=False,
        resume=False,
    )
    with Client(n_workers=os.cpu_count(), threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        pipeline_with_client(arguments, client)


def _measured(work, *args):
    seconds, result = timed(work, *args)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak, result


def _alone(work, *args):
    os.sync()  # no one pays for another's writes
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, work, *args).result()


def run(files, rows, lsdb):
    new_hats = lsdb and not (files.hats / "dataset" / "_metadata").exists()
    hats_seconds = _alone(with_hats, files.survey, files.hats)[0] if new_hats else None
    ours, theirs = [], []
    for _ in range(3):
        shutil.rmtree(files.store, ignore_errors=True)
        files.sorted.unlink(missing_ok=True)
        theirs.append(_alone(with_duckdb, files.survey, files.sorted))
        ours.append(_alone(with_targets, files.survey, files.store))
    assert {count for _, _, count in ours + theirs} == {rows}
    (seconds, peak, _), (their_seconds, their_peak, _) = (sorted(runs)[1] for runs in (ours, theirs))
    report("Ingest from Parquet", seconds, "DuckDB sorts and rewrites the file", their_seconds, 1)
    print(f"    peak memory: {peak / 1e9:.2f} GB (target: under 2), DuckDB {their_peak / 1e9:.2f} GB")
    if new_hats:
        report("Ingest from Parquet", seconds, "hats-import, once", hats_seconds)
