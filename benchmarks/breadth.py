"""Every kind of request on awkward inputs, each beside its best peer. It needs `tests` on the path, for the servers."""

import os
import re
import resource
import statistics
import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import click
import numpy as np
import pandas as pd
import polars as pl
from astropy.table import Table
from polars.testing import assert_frame_equal

from benchmarks.breadth_cases import CASES
from benchmarks.breadth_inputs import Inputs
from benchmarks.results import duration

_SECONDS, _FEWEST_TURNS, _MOST_TURNS = 0.25, 5, 11  # for each contender, after the turn that warms it up
_HOPELESS = 3  # a peer that is this many times slower than another is timed no more
_turns = count(time.time_ns() // 10**6 % 10**7)


def cpu_time():
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + ended.ru_utime + ended.ru_stime


def as_frame(answer):
    if isinstance(answer, Table):
        answer = answer.to_pandas()
    frame = pl.from_pandas(answer) if isinstance(answer, pd.DataFrame) else pl.DataFrame(answer)
    return frame.rename({name: str(place) for place, name in enumerate(frame.columns)})


def check(ours, theirs, race):
    if isinstance(ours, np.ndarray):
        assert np.abs(ours - theirs).sum() <= race.tolerance * ours.sum() > 0
        return
    ours, theirs = as_frame(ours), as_frame(theirs)
    assert len(ours) == len(theirs) > 0, (len(ours), len(theirs))
    theirs = theirs.cast(ours.schema)
    if race.in_order:  # by the last column; equals may come in any order
        assert ours[:, -1].equals(theirs[:, -1])
    if ours.hash_rows().sum() != theirs.hash_rows().sum():
        keys = ours.columns[: 1 if ours["0"].is_unique().all() else 2]
        assert_frame_equal(ours.sort(keys), theirs.sort(keys), rel_tol=race.tolerance, abs_tol=0)


def run(race, inputs, clock):
    """Our median seconds, the best peer, and its."""

    def timed(work, digits):
        if work is race.ours or race.before == inputs.chill:
            (race.before or inputs.empty_cache)()
        started = clock()
        answer = work(digits)
        return clock() - started, answer

    def new():
        return f"{next(_turns):016}"

    ours, first = timed(race.ours, digits := new())[1], {}
    for name, work in race.peers.items():
        first[name], theirs = timed(work, digits)
        check(ours, theirs, race)
    del ours, theirs
    rivals = {name: race.peers[name] for name in first if first[name] < _HOPELESS * min(first.values()) + 0.05}
    contenders = {"": race.ours, **rivals}
    seconds = {name: [] for name in contenders}
    for turn in range(3 if race.before == inputs.chill else _MOST_TURNS):
        for name, work in contenders.items():
            if sum(seconds[name]) < _SECONDS * (8 if turn < _FEWEST_TURNS else 1):
                seconds[name].append(timed(work, new())[0])
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    return medians.pop(""), (best := min(medians, key=medians.get)), medians[best]


@click.command()
@click.option("--rows", type=click.IntRange(1_000_000), default=50_000_000, show_default=True)
@click.option(
    "--folder",
    type=click.Path(path_type=Path),
    default="benchmarks/work",
    show_default=True,
    help="About 200 bytes a row. The inputs are kept there for the next run.",
)
@click.option("--only", default="", help="A regular expression, sought in each case's 'title: catalog'.")
@click.option("--cpu", is_flag=True, help="CPU time, for a busy machine. It misses that of workers and waits for disk.")
def main(rows, folder, only, cpu):
    folder = folder.absolute() / f"breadth-{rows}"
    os.environ["XDG_CONFIG_HOME"] = str(folder)  # where the trust in these stores is noted
    inputs, lines = Inputs(folder, rows), []
    for title, name, make in CASES:
        if re.search(only, f"{title}: {name}", re.IGNORECASE):
            with ExitStack() as stack:
                ours, peer, theirs = run(make(inputs, name, stack), inputs, cpu_time if cpu else time.perf_counter)
            cells = (
                title,
                f"{name}, {inputs.size(name):,}",
                duration(ours),
                peer,
                duration(theirs),
                f"{theirs / ours:.2f}",
            )
            lines.append((theirs / ours, f"| {' | '.join(cells)} |"))
            print(lines[-1][1], file=sys.stderr)
    inputs.store.close()
    print("\n| Work | Catalog, rows | Targets | Best peer | Its time | Ratio |\n|---|---|---|---|---|---|")
    print("\n".join(line for _, line in sorted(lines)))


if __name__ == "__main__":
    main()
