"""Requests and exports with caveats and edits, beside the same without; and how long `caveats` and `why` take."""

import statistics
import tempfile
import time
from pathlib import Path

import click

import targets
from benchmarks.results import report
from benchmarks.survey import write_survey

ATTRIBUTES = ["id", "ra", "dec", "abs_mag_r"]
SELECTIONS = {
    "all rows": None,
    "a criterion on the caveated attribute": "redshift < 0.1",
    "a few rows from all over": "mag_r < 14",
    "a cone": "cone(150, 20, 2)",
}


def median_seconds(clock, work, *arguments):
    times = []
    for _ in range(6):
        started = clock()
        work(*arguments)
        times.append(clock() - started)
    return statistics.median(times[1:])


@click.command()
@click.option("--rows", default=10_000_000, show_default=True)
@click.option("--edits", default=1000, show_default=True)
@click.option("--cpu", is_flag=True, help="Count processor time, for a busy machine.")
def main(rows, edits, cpu):
    clock = time.process_time if cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as name, targets.open(Path(name, "store")) as store:
        write_survey(source := Path(name, "survey.parquet"), rows, seed=1)
        plain = edited = store.ingest(source)
        for number in range(edits):
            edited = edited.edit("redshift", 0.05, where=f"id = {number * (rows // edits)}", reason=f"reason {number}")
        marked = {"a caveat": plain.caveat("redshift", "redshift > 1", "far"), f"{edits:,} edits": edited}

        def pull(catalog, where):
            return catalog.pull(ATTRIBUTES, where, save=False)

        works = {
            "fetch": lambda *request: pull(*request).to_arrow(),
            "write": lambda *request: pull(*request).write(Path(name, "out.fits"), overwrite=True),
        }
        for kind, catalog in marked.items():
            print(f"\nWith {kind}")
            for title, where in SELECTIONS.items():
                for verb, work in works.items():
                    ours, theirs = (median_seconds(clock, work, each, where) for each in (catalog, plain))
                    report(f"{verb} {title}", ours, "without", theirs, target=1 / 1.5)
            asked = {
                "caveats()": lambda own: own.caveats(),
                "why, last row": lambda own: own.why(rows - 1, "abs_mag_r"),
            }
            for title, ask in asked.items():
                seconds = median_seconds(clock, lambda ask, catalog: ask(pull(catalog, None)), ask, catalog)
                print(f"{title:<50}{seconds * 1000:>7.1f} ms")


if __name__ == "__main__":
    main()
