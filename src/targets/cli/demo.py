"""A tour on real galaxies."""

import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from targets.cli.asking import preview
from targets.cli.options import open_store, store_folder
from targets.cli.terminal import say

CREDIT = "Data: OpenNGC by Mattia Verga, CC-BY-SA-4.0, read from the pyongc package"
_NAME = "demo_galaxies"
_CRITERIA = ("dec > 0 AND redshift < 0.02", "dec > -20 AND redshift < 0.03")


@click.command()
@click.option("--output", "-o", type=click.Path(path_type=Path), default="targets-demo.png", show_default=True)
def demo(output: Path) -> None:
    """Pull absolute magnitudes of real galaxies for two overlapping selections, and draw a map."""
    store = open_store(create=True)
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
    command = f"targets --store {shlex.quote(str(store_folder()))}"
    say(f"  {command} explain {_NAME} -a name,abs_K --where 'comoving_distance < 50'")


def _openngc() -> Any:
    import pyarrow as pa
    from pyongc import DBPATH

    columns = "name, ra AS ra_rad, dec AS dec_rad, hubble, redshift, bmag AS B, kmag AS K"
    query = f"SELECT {columns} FROM objects WHERE type = 'G' ORDER BY id"
    with closing(sqlite3.connect(f"{Path(DBPATH).as_uri()}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        return pa.Table.from_pylist([dict(row) for row in connection.execute(query)])
