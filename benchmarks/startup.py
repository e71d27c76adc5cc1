"""Whole processes on a small catalog: what someone at a shell waits for. Each pull finds nothing stored."""

import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
from astropy.table import Table

import targets
from benchmarks.results import race, report

PEER = "import astropy.table as t; a = t.Table.read('in.fits'); a[a['mag'] < 18].write('out.fits', overwrite=True)"
IN_PYTHON = "import targets; targets.open('targets-store')['small'].pull(where='mag < 18.{run}').to_arrow()"
PULL = "targets pull small"
# The most seconds that each may take; {run} makes each request a new one
WORKS = {
    "import targets": (0.2, "python -c 'import targets'"),
    "targets --help": (0.2, "targets --help"),
    "pull, a criterion, to CSV": (1, f"{PULL} --where 'mag < 18.{{run}}'"),
    "pull, a cone, to FITS": (1, f"{PULL} --where 'cone(10.{{run}}, 20, 30)' -o out.fits --overwrite"),
    "pull, a built-in distance": (1, f"{PULL} -a comoving_distance --where 'id % 100 = {{run}}'"),
    "pull, a calculator, to FITS": (1, f"{PULL} -a evolved --set q=1.{{run}}1 -o out.fits --overwrite"),
    "pull in Python, to Arrow": (1, f"python -c {shlex.quote(IN_PYTHON)}"),
    "list": (1, "targets list"),
    "explain": (1, "targets explain small -a evolved"),
    "define": (1, "targets define scaled 'mag * {run}'"),
    "aggregate": (None, "targets aggregate small 'mean(mag + {run})'"),
    "crossmatch": (None, "targets crossmatch small small --radius 1.{run}1 --prefix b_"),
    "ingest": (None, "targets ingest in.fits --name again{run} --epoch 20{run}0"),
    "plot": (None, "targets plot small ra 'dec + {run}' -o out.png --overwrite"),
}


def prepare(rows):
    rng = np.random.default_rng(1)
    ranges = {"ra": (0, 360), "dec": (-90, 90), "redshift": (0.01, 0.5), "mag": (14, 22)}
    columns = {name: rng.uniform(*limits, rows) for name, limits in ranges.items()}
    Table({"id": np.arange(rows), **columns}, units={"ra": "deg", "dec": "deg", "mag": "mag"}).write("in.fits")
    with targets.open("targets-store") as store:
        store.ingest("in.fits", name="small")

        @store.calculator(unit="mag")
        def evolved(abs_mag, redshift, *, q=1.6):
            return abs_mag + q * redshift


def execute(command, run):
    program, *arguments = shlex.split(command.format(run=run))
    done = subprocess.run([Path(sys.executable).with_name(program), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@click.command()
@click.option("--rows", type=click.IntRange(100), default=1000, show_default=True)
@click.option("--runs", type=click.IntRange(1, 9), default=5, show_default=True)
def main(rows, runs):
    for name in ("PYTHONDONTWRITEBYTECODE", "TARGETS_STORE", "TARGETS_DATABASE", "TARGETS_BROKER"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_CONFIG_HOME"] = scratch
        prepare(rows)
        commands = {name: command for name, (_, command) in WORKS.items()} | {"peer": f"python -c {shlex.quote(PEER)}"}
        seconds = race({name: partial(execute, each) for name, each in commands.items()}, range(runs + 1), None, 0)
    for name, (most, _) in WORKS.items():
        verdict = f" ({'under' if seconds[name] < most else 'MISSED'} {most:g} s)" if most else ""
        report(name + verdict, seconds[name], "astropy: read, cut, write FITS", seconds["peer"])


if __name__ == "__main__":
    main()
