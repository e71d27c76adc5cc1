"""Each writer, from a store to a file, beside a peer that already holds the table in memory."""

import os
import shutil
import statistics
import warnings
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq

import targets
from benchmarks.results import report, timed
from benchmarks.survey import write_survey

# How many rows the slow peers write. Their time is scaled to the whole table.
SLICES = {"vot": 20_000, "ecsv": 100_000, "mrt": 5_000, "tex": 100_000}
FORMATS = ("fits", "parquet", "h5", "hats", "csv", *SLICES)


def survey(folder, rows):
    """Six numbers a row, then a name and an integer with nulls."""
    write_survey(folder / "survey.parquet", rows, seed=1)
    table, rng = pq.read_table(folder / "survey.parquet"), np.random.default_rng(1)
    (folder / "survey.parquet").unlink()
    names = pc.binary_join_element_wise("J", table["id"].cast(pa.string()), "")
    visits = pa.array(rng.integers(0, 99, rows, "i2"), mask=rng.random(rows) < 0.1)
    return table.append_column("name", names).append_column("visits", visits)


def peer(extension, catalog):
    """Its name, and its quickest way of writing the catalog's rows."""
    if extension in ("parquet", "csv", "hats"):
        table = catalog.to_arrow()
        if extension == "parquet":
            return "pyarrow, no dictionaries", lambda path: pq.write_table(table, path, use_dictionary=False)
        if extension == "csv":
            return "pyarrow", lambda path: pyarrow.csv.write_csv(table, path)
        return "pyarrow's dataset, cells given", _partitioner(table)
    rows = SLICES.get(extension)
    table = catalog.pull(limit=rows, save=False).to_table()
    if extension in ("fits", "h5"):
        table.convert_unicode_to_bytestring()
    if extension == "mrt":  # astropy fails on float32
        for name in (name for name in table.colnames if table[name].dtype == np.float32):
            table[name] = table[name].astype(float)
    options = {
        "h5": {"path": "data", "serialize_meta": True},
        "vot": {"format": "votable", "tabledata_format": "binary2"},
        "mrt": {"format": "ascii.mrt"},
    }.get(extension, {})
    return "astropy" + (f", scaled from {len(table):,} rows" if rows else ""), lambda path: table.write(path, **options)


def _partitioner(table):
    """pyarrow has no HATS writer. This is the files alone, with every row's HEALPix cell worked out beforehand."""
    from astropy import units
    from astropy_healpix import lonlat_to_healpix

    ra, dec = (table[name].to_numpy() * units.deg for name in ("ra", "dec"))
    cells = lonlat_to_healpix(ra, dec, 2**29, order="nested")
    table = table.append_column("_healpix_29", pa.array(cells)).append_column("Npix", pa.array(cells >> 56))
    options = pyarrow.dataset.ParquetFileFormat().make_write_options(use_dictionary=False)
    return lambda path: pyarrow.dataset.write_dataset(
        table, path, format="parquet", file_options=options, partitioning=["Npix"], preserve_order=True
    )


def seconds(write, path):
    taken = timed(write, path).seconds
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    return taken


@click.command()
@click.option("--rows", type=click.IntRange(1000), default=10_000_000, show_default=True)
@click.option("--folder", type=click.Path(path_type=Path), default="benchmarks/work", show_default=True)
@click.option("--only", multiple=True, type=click.Choice(FORMATS))
def main(rows, folder, only):
    folder = folder / f"writing-{rows}"
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    print(f"{rows:,} rows, {os.cpu_count()} cores, astropy {version('astropy')}, pyarrow {version('pyarrow')}")
    with targets.open(folder / "store") as store:
        mixed = store["survey"] if "survey" in store else store.ingest(survey(folder, rows), name="survey")
        mixed.to_arrow()  # mapped and checked, as the peers' tables are in memory
        for kind, catalog in (("numbers", mixed.pull(mixed.attributes[:6])), ("with text and nulls", mixed)):
            for extension in only or FORMATS:
                (name, theirs), path = peer(extension, catalog), folder / f"out.{extension}"
                turns = [(seconds(catalog.write, path), seconds(theirs, path))]
                if sum(turns[0]) < 4 and extension not in SLICES:  # the first turn only warms them up
                    turns = [(seconds(catalog.write, path), seconds(theirs, path)) for _ in range(3)]
                ours, others = map(statistics.median, zip(*turns, strict=True))
                scale = max(rows / SLICES.get(extension, rows), 1)
                report(f"Write .{extension}, {kind}", ours, name, others * scale, 1)


if __name__ == "__main__":
    main()
