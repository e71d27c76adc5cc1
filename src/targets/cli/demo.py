"""A tour on real galaxies, or a large survey to feel the speed on."""

import shlex
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from targets.cli.delivering import preview
from targets.cli.options import open_store, store_folder
from targets.cli.terminal import say
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Store

CREDIT = "Data: OpenNGC by Mattia Verga, CC-BY-SA-4.0, read from the pyongc package"
_NAME, _SURVEY = "demo_galaxies", "demo_survey"
_BYTES_PER_ROW = 130  # of the survey, while it is ingested
_CRITERIA = ("dec > 0 AND redshift < 0.02", "dec > -20 AND redshift < 0.03")


@click.command()
@click.option("--output", "-o", type=click.Path(path_type=Path), default="targets-demo.png", show_default=True)
@click.option(
    "--rows", type=click.IntRange(1), metavar="N", help="Make a synthetic survey instead, such as 50_000_000."
)
@click.option("--explore/--no-explore", default=None, help="End in the explorer.  [default: ask, on a terminal]")
@click.pass_context
def demo(ctx: click.Context, output: Path, rows: int | None, explore: bool | None) -> None:
    """Pull absolute magnitudes of real galaxies for two overlapping selections, draw a map, and offer the explorer."""
    store, command = open_store(create=True), f"targets --store {shlex.quote(str(store_folder()))}"
    if rows:
        _make_survey(store, rows)
    else:
        _tour(store, output)
        say(f"  {command} explain {_NAME} -a name,abs_K --where 'comoving_distance < 50'")
    say(f"  {command} explore {(name := _SURVEY if rows else _NAME)}")
    if explore is None and sys.stdin.isatty() and sys.stdout.isatty():
        explore = click.confirm("\nOpen the explorer now?", default=True)
    if explore:
        ctx.invoke(cast(Any, ctx.find_root().command).get_command(ctx, "explore"), name=name)


def _make_survey(store: "Store", rows: int) -> None:
    from targets.cli.survey import write_survey

    if (needed := rows * _BYTES_PER_ROW) > (free := shutil.disk_usage(store.folder).free):
        raise TargetsError(
            f"{rows:,} rows need {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free; ask for fewer"
        )
    say(f"Making {rows:,} synthetic sources: an even background, a crowded band, and clusters")
    with tempfile.TemporaryDirectory(dir=store.folder, prefix="demo-") as scratch:
        write_survey(file := Path(scratch, "survey.parquet"), rows, seed=1)
        started = time.monotonic()
        store.ingest(file, _SURVEY, units={"mag_r": "mag", "mag_g": "mag"}, replace=True)
    say(f"Ingested them as {_SURVEY!r} in {time.monotonic() - started:.1f} s. Now try:\n")


def _tour(store: "Store", output: Path) -> None:
    units = {"ra_rad": "rad", "dec_rad": "rad", "B": "mag", "K": "mag"}
    galaxies = store.ingest(_openngc(), _NAME, roles={"ra": "ra_rad", "dec": "dec_rad"}, units=units, replace=True)
    say(f"{CREDIT}\n\nIngested the NGC and IC galaxies as {_NAME!r}: {galaxies.report}")
    say("\nThe catalog has no absolute magnitudes. They are derived from redshifts, for the rows asked for.")
    for title, criterion in zip(("A first selection", "An overlapping one"), _CRITERIA, strict=True):
        selection = galaxies.pull(["name", "ra", "dec", "redshift", "B", "abs_B"], where=criterion)
        report = selection.process()
        computed, reused = report.computed["distance_modulus"], report.reused["distance_modulus"]
        say(f"\n{title}: abs_B where {criterion}\n  {report.rows:,} rows: {computed:,} computed, {reused:,} reused")
    say(f"\nThe most luminous of them:\n{preview(selection.pull(order_by='abs_B', limit=5), 5)}")
    sky = galaxies.density("ra", "dec", width=360, height=180, x_range=(0, 360), y_range=(-90, 90))
    sky.save(output, title="NGC and IC galaxies (OpenNGC, CC-BY-SA-4.0)")
    say(f"\nWrote a map of the sky to {output}. Now try:\n")


def _openngc() -> Any:
    import pyarrow as pa
    from pyongc import DBPATH

    columns = "name, ra AS ra_rad, dec AS dec_rad, hubble, redshift, bmag AS B, kmag AS K"
    query = f"SELECT {columns} FROM objects WHERE type = 'G' ORDER BY id"
    with closing(sqlite3.connect(f"{Path(DBPATH).as_uri()}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        return pa.Table.from_pylist([dict(row) for row in connection.execute(query)])
