"""One run: make the survey, ingest it everywhere, and time each work beside its peers."""

import os
import platform
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks import ingest
from benchmarks.survey import write_survey

WORKS = ("cones", "scans", "maps", "aggregates", "first_frames", "boxes")


@dataclass(frozen=True)
class Files:
    survey: Path
    store: Path
    sorted: Path
    hats: Path


@click.command()
@click.option("--rows", type=click.IntRange(1000), default=50_000_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option(
    "--folder",
    type=click.Path(path_type=Path),
    default="benchmarks/work",
    show_default=True,
    help="About 160 bytes a row. The survey and its HATS copy are kept there for the next run.",
)
@click.option("--lsdb/--no-lsdb", default=True, help="LSDB needs a HATS import, which takes minutes.")
@click.option("--only", multiple=True, type=click.Choice(WORKS), help="Without the ingest, if it was done before.")
def main(rows, seed, folder, lsdb, only):
    import targets
    from benchmarks import queries, views

    folder = folder.absolute() / f"{rows}-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    files = Files(*(folder / name for name in ("survey.parquet", "store", "sorted.parquet", "hats")))
    if not files.survey.exists():
        write_survey(files.survey, rows, seed)
    peers = ", ".join(
        f"{name} {version(name)}" for name in ("duckdb", "polars", "datashader", "astropy", *["lsdb"] * lsdb)
    )
    print(f"{rows:,} rows, {os.cpu_count()} cores, Python {platform.python_version()}, {peers}")
    print("Nothing is cached unless it says so. Answers are checked against the peers'.\n")
    print(f"{'work':<50}{'Targets':>10}   {'peer':<48}{'ratio':>10}")
    if not (only and files.store.exists() and files.sorted.exists()):
        ingest.run(files, rows, lsdb)
    with targets.open(files.store) as store:
        database = queries.in_duckdb(files)
        for name in WORKS:
            if name in only or not only:
                for budget in (0, "default"):  # empties the cache of an earlier run
                    store.gc(budget=budget)
                store["survey"].to_arrow()  # warm, as the peers are: mapped and checked. No result is kept.
                work = getattr(queries, name, None) or getattr(views, name)
                work(store=store, database=database, files=files, lsdb=lsdb, seed=[seed, time.time_ns()])


if __name__ == "__main__":
    main()
