"""From a store to viewers: writing a VOTable, loading it into TOPCAT, and following clicks.

It needs `tests` on the path, for the desktop, and runs in a network with loopback alone: TOPCAT listens everywhere.
"""

import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import click
import desktop
import numpy as np
from astropy.io import votable
from astropy.table import Table
from desktop import FITS, VOTABLE, Viewer

import targets
from benchmarks.results import report, same_rows, timed
from benchmarks.survey import write_survey

ROWS = 1_000_000
CLICKS, RADII_DEG = 40, (0.1, 1.0)
WORKS = ("votable", "topcat", "clicks")


def verdict(work, seconds, target):
    middle, worst = statistics.median(seconds), max(seconds)
    print(
        f"{work:<62}median {middle * 1000:6.0f} ms, first {seconds[0] * 1000:.0f}, worst {worst * 1000:.0f}"
        f"  target {target * 1000:.0f} ms: {'met' if middle < target else 'MISSED'}",
        flush=True,
    )


def check(table, catalog):
    same_rows(catalog.to_arrow(), table)


def writing(store, home):
    """Ours includes reading the store. astropy is handed the table, and writes each of its two encodings once."""
    million = store["survey"].pull(limit=ROWS)
    ours = statistics.median(timed(million.write, home / f"{turn}.vot").seconds for turn in range(5))
    check(Table.read(home / "0.vot"), million)
    document = votable.from_table(million.to_table())
    for encoding in ("tabledata", "binary2"):
        theirs, _ = timed(lambda each=encoding: document.to_xml(str(home / "astropy.vot"), tabledata_format=each))
        report(f"{million.count():,} rows by six columns as VOTable", ours, f"astropy, {encoding}", theirs, 20)


def loading(store, home):
    """Through JSAMP's hub, to a bridge in another process. TOPCAT answers a table's call once it has loaded it."""
    with (
        desktop.jsamp_hub(),
        desktop.screen() as display,
        Viewer("script", takes=[]) as script,
        desktop.topcat(script, display) as topcat,
        desktop.bridge_command(store.folder).says("joined"),
    ):
        for mtype in (FITS, VOTABLE):
            with Viewer("relay", takes=[mtype]) as relay:  # it fixes the format, and sees TOPCAT's answer
                seconds = []
                for turn in range(5):
                    started = time.perf_counter()
                    target_id = relay.pull([], f"dec > {turn - 90}", limit=str(ROWS))
                    relay.ask(mtype, params := relay.next().params, topcat)
                    seconds.append(time.perf_counter() - started)
            loaded = Table.read(io.BytesIO(script.held_by(topcat, params["table-id"])), format="fits", hdu=1)
            check(loaded, store[target_id])
            verdict(f"catalog.pull to {len(loaded):,} rows in TOPCAT, {mtype}", seconds, 2)


def clicking(store, home):
    """Each at a new place, through the bridge's own hub, and timed by the viewer."""
    rng, survey = np.random.default_rng(1), store["survey"]
    for radius in RADII_DEG:
        options = ["--follow", "survey", "--radius-deg", str(radius)]
        with desktop.bridge_command(store.folder, *options).says("joined") as bridge, Viewer() as viewer:
            seconds, sizes, to = [], [], viewer.bridge
            for ra, dec in zip(
                rng.uniform(0, 360, CLICKS), np.degrees(np.arcsin(rng.uniform(-1, 1, CLICKS))), strict=True
            ):
                started = time.perf_counter()
                viewer.samp.notify(
                    to, {"samp.mtype": "coord.pointAt.sky", "samp.params": {"ra": str(ra), "dec": str(dec)}}
                )
                sent = viewer.next()
                seconds.append(time.perf_counter() - started)
                check(table := sent.table(), survey.pull(where=f"cone({ra}, {dec}, {radius})", save=False))
                sizes.append(len(table))
                time.sleep(0.45)  # quicker clicks are held back on purpose
            bridge.stop()
        verdict(
            f"A click on {survey.count():,} rows, {radius}\N{DEGREE SIGN}, about {np.median(sizes):,.0f} sent",
            seconds,
            0.1,
        )


@click.command()
@click.option(
    "--store",
    "folder",
    type=click.Path(exists=True, path_type=Path),
    help="One with the catalog `survey`, as `make benchmark` leaves it. Targets are saved in it.",
)
@click.option("--rows", type=click.IntRange(ROWS), default=50_000_000, show_default=True, help="Of a new store.")
@click.option("--only", multiple=True, type=click.Choice(WORKS))
def main(folder, rows, only):
    if os.getpid() != 1:
        os.execvp(desktop.ISOLATED[0], [*desktop.ISOLATED, sys.executable, "-m", "benchmarks.samp", *sys.argv[1:]])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(desktop.variables(home := Path(scratch)), TMPDIR=scratch, XDG_CONFIG_HOME=scratch)
        with targets.open(folder or home / "store") as store:
            if not folder:
                write_survey(home / "survey.parquet", rows, seed=1)
                store.ingest(home / "survey.parquet", name="survey")
            for name, work in zip(WORKS, (writing, loading, clicking), strict=True):
                if name in only or not only:
                    work(store, home)


if __name__ == "__main__":
    main()
