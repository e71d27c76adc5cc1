"""The same work on a tenth of the rows and on all of them, each in a new process that may open 1,024 files."""

import multiprocessing
import os
import resource
import statistics
import tempfile
from collections import deque
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import psutil

import targets
from benchmarks.results import timed
from benchmarks.survey import survey_parts, write_survey
from targets.storage.files import folder_bytes

MOST_FILES, MOST_BYTES = 1024, 4e9
_COPIES, _LISTED, _SEED = 10, 1000, 1
_DISK_BYTES_A_ROW = 102
_FIRST_SECONDS = 0.02  # as the explorer asks
_SKY = {"x_range": (0, 360), "y_range": (-90, 90)}


def _place(turn):
    return turn * 137 % 330 + 2, turn * 47 % 110 - 60


def _first_frame(view):
    with view.frames(_FIRST_SECONDS) as frames:
        return next(frames).rows


def _zoom(catalog, turn, share):
    ra, dec = _place(turn)
    return catalog.density("ra", "dec", x_range=(ra, ra + 22 * share), y_range=(dec, dec + 11)).grid().sum()


def _cone(catalog, turn, radius):
    return len(catalog.pull(where="cone({}, {}, {})".format(*_place(turn), radius)).to_arrow())


def _whole_map(catalog, turn):
    assert catalog.density("ra", "dec", 1024 + turn, **_SKY).grid().sum() == catalog.count()


def _all_frames(catalog, turn):
    with catalog.density("ra", "dec", 1000 + turn, **_SKY).frames(_FIRST_SECONDS) as frames:
        assert deque(frames, 1)[0].rows == catalog.count()


def _distance(catalog):
    assert catalog.pull(["comoving_distance"]).process().computed == {"comoving_distance": catalog.count()}


def _match(store, catalog, turn):
    match = store["list"].crossmatch(catalog, 1 + turn / 100).pull(["id", "separation"])
    assert sum(map(len, match.to_batches())) == _LISTED


def _match_all(store, catalog, turn):
    match = catalog.crossmatch(store["list"], 1 + turn / 100).pull(["id", "separation"])
    assert sum(map(len, match.to_batches())) >= _LISTED


def _edit(catalog, turn):
    return catalog.edit("mag_r", 15.0, where=f"id = {turn}", reason="blended")


def _why(catalog, turn):
    return str(catalog.why(catalog.count() // (turn + 1) - 1, "abs_mag_r"))


# How often each is done, and the work. `share` is 1 at a tenth of the rows, and 0.1 at the whole.
WORKS = {
    "First frame of the sky": (8, lambda cat, turn, **_: _first_frame(cat.density("ra", "dec", 1024 + turn, **_SKY))),
    "First frame of abs_mag_r": (
        8,
        lambda cat, turn, **_: _first_frame(cat.density("redshift", f"abs_mag_r + {turn}")),
    ),
    "Zoom to 22 x 11 degrees": (12, lambda cat, turn, **_: _zoom(cat, turn, 1)),
    "Zoom to as many rows": (12, lambda cat, turn, share, **_: _zoom(cat, turn + 12, share)),
    "Cone of 1 degree": (40, lambda cat, turn, **_: _cone(cat, turn, 1)),
    "Cone of as many rows": (40, lambda cat, turn, share, **_: _cone(cat, turn + 40, share**0.5)),
    "Whole map": (2, lambda cat, turn, **_: _whole_map(cat, turn)),
    "The same, frame by frame": (2, lambda cat, turn, **_: _all_frames(cat, turn)),
    "Count of a cut": (2, lambda cat, turn, **_: cat.pull(where=f"mag_g - mag_r > {1 + turn / 99}").count()),
    "A list matched with it": (2, lambda cat, turn, store, **_: _match(store, cat, turn)),
    "It matched with a list": (1, lambda cat, turn, store, **_: _match_all(store, cat, turn)),
    "An edit, by id": (2, lambda cat, turn, **_: _edit(cat, turn)),
    "why": (4, lambda cat, turn, **_: _why(cat, turn)),
    "Distances of all rows": (1, lambda cat, **_: _distance(cat)),
}


@dataclass
class Usage:
    """The most that a process and its workers held at once. Mapped files are no private memory."""

    memory: int = 0
    files: int = 0  # of any one process
    disk: int = 0

    def note_processes(self):
        memory = 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                held = process.memory_info()
                memory += held.rss - getattr(held, "shared", 0)
                self.files = max(self.files, process.num_fds())
        self.memory = max(self.memory, memory)


def _limit_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_FILES, MOST_FILES))


def _watched(work, folder, *args):
    os.sync()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _limit_files) as pool:
        running, usage = pool.submit(work, folder, *args), Usage()
        while wait([running], 0.05).not_done:
            usage.note_processes()
            if work is _ingest:  # walking a large cache would slow the other works
                usage.disk = max(usage.disk, folder_bytes(folder))
        return running.result(), usage


def _ingest(folder, files, rows):
    with targets.open(folder) as store:
        small = next(survey_parts(min(rows // len(files), 1_000_000), _SEED))  # the first rows of the file
        store.ingest(small[: 20 * _LISTED], "small")
        store.ingest(small[:_LISTED], "list")
        seconds, catalog = timed(store.ingest, files, "survey")
        assert catalog.count() == rows
    return [seconds]


def _work(folder, name, share):
    turns, work = WORKS[name]
    with targets.open(folder) as store:
        work(cat=store["small"], turn=0, share=1, store=store)  # loads the code
        catalog = store["survey"]
        return [timed(lambda n=n: work(cat=catalog, turn=n, share=share, store=store)).seconds for n in range(turns)]


def _run(home, source, copies, rows):
    print(f"\n{rows * copies:,} rows{'':<18}first       later   private GB   open files", flush=True)
    times = {}

    def measure(name, work, *args):
        (first, *later), usage = _watched(work, Path(folder), *args)
        times[name] = first, statistics.median(later) if later else np.nan
        verdict = "" if usage.memory < MOST_BYTES else "  MISSED"
        print(f"{name:<28}{first:>10.3f} s{times[name][1]:>10.4f} s".replace("nan s", "     "), end="")
        print(f"{usage.memory / 1e9:>13.2f}{usage.files:>13}{verdict}", flush=True)
        return usage

    with tempfile.TemporaryDirectory(dir=home) as folder:
        peak = measure("Ingest", _ingest, [source] * copies, rows * copies).disk
        given, kept = copies * source.stat().st_size, folder_bytes(Path(folder))
        print(f"    disk: input {given / 1e9:.2f} GB, store {kept / 1e9:.2f} GB ({kept / given:.2f}x),", end="")
        print(f" peak {peak / 1e9:.2f} GB ({peak / given:.2f}x)", flush=True)
        for name in WORKS:
            measure(name, _work, name, 1 / copies)
    return times


@click.command()
@click.option("--rows", type=click.IntRange(1_000_000), default=500_000_000, show_default=True)
@click.option(
    "--folder",
    type=click.Path(path_type=Path),
    default="benchmarks/work",
    show_default=True,
    help=f"It needs {_DISK_BYTES_A_ROW} bytes a row, and is left as it was.",
)
def main(rows, folder):
    folder.mkdir(parents=True, exist_ok=True)
    if (free := psutil.disk_usage(str(folder)).free) < rows * _DISK_BYTES_A_ROW:
        raise click.ClickException(f"{folder} has room for {free // _DISK_BYTES_A_ROW:,} rows; lower --rows")
    print(f"The whole is one ingest of {_COPIES} Parquet files, which are all the same file; the tenth is that file.")
    print("'first' includes reading and checking blocks; 'later' is the median of the other requests, each a new one.")
    print("Each process first does its work on a small catalog, so no time includes imports.")
    with tempfile.TemporaryDirectory(dir=folder.absolute()) as home:
        write_survey(source := Path(home, "survey.parquet"), rows // _COPIES, _SEED)
        tenth, whole = (_run(home, source, copies, rows // _COPIES) for copies in (1, _COPIES))
    print(f"\n{'The whole over the tenth':<35}first       later")
    for name, (first, later) in whole.items():
        print(f"{name:<28}{first / tenth[name][0]:>12.1f}{later / tenth[name][1]:>12.1f}".replace("nan", "").rstrip())


if __name__ == "__main__":
    main()
