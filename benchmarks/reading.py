"""Ingest of the synthetic survey from each format that comes large: `python -m benchmarks.reading`."""

import shutil
import statistics
from dataclasses import dataclass, field
from pathlib import Path

import click
import pyarrow as pa

from benchmarks.ingest import _alone, with_targets
from benchmarks.results import report, timed
from benchmarks.survey import write_survey


@dataclass(frozen=True)
class Peer:
    """astropy's `Table.read`, which only reads. It is timed on `most_rows` at most, and its time scaled up."""

    label: str
    options: dict
    most_rows: int
    target: float | None = None


@dataclass(frozen=True)
class Case:
    label: str
    peers: list[Peer] = field(default_factory=list)
    against_parquet: float | None = None


_SEED = 1
_POSITION = {name: {"role": name, "unit": "deg"} for name in ("ra", "dec")}
_FAST_CSV = {"format": "ascii.csv", "guess": False, "fast_reader": {"use_fast_converter": True}}
CASES = {
    "parquet": Case("Parquet"),
    "fits": Case("FITS", against_parquet=1),
    "hats": Case("HATS", against_parquet=1),
    "hdf5": Case("HDF5"),
    "votable": Case("VOTable (BINARY2)", [Peer("astropy", {"format": "votable"}, 100_000, 5)]),
    "csv": Case(
        "CSV",
        [
            Peer("astropy by default", {"format": "ascii.csv"}, 10_000_000),
            Peer("astropy, fast converter", _FAST_CSV, 10_000_000, 3),
            Peer("astropy on pyarrow", {"format": "pyarrow.csv"}, 10_000_000),
        ],
    ),
    "ecsv": Case("ECSV", [Peer("astropy", {"format": "ascii.ecsv"}, 200_000)]),
}


def _write(folder, rows, format):
    from targets import formats

    survey = folder / "survey.parquet"
    if not survey.exists():
        write_survey(survey, rows, _SEED)
    if format != "parquet":
        reading = formats.read(survey)
        fields = [each.with_metadata(_POSITION.get(each.name, {})) for each in reading.schema]
        formats.write(folder / f"survey.{format}", pa.schema(fields), reading.batches, format=format)


def _input(work, rows, format):
    folder = work / f"{rows}-{_SEED}"
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / f"survey.{format}").exists():
        _alone(_write, folder, rows, format)
    return folder / f"survey.{format}"


def _with_astropy(path, options):
    import pyarrow.csv  # noqa: F401
    from astropy.table import Table

    return timed(lambda: len(Table.read(path, **options)))  # without the imports, which would be scaled up too


def _ingest(source, store, rows):
    shutil.rmtree(store, ignore_errors=True)
    seconds, peak, count = _alone(with_targets, source, store)
    shutil.rmtree(store)
    assert count == rows
    return seconds, peak


def _run(work, rows, names, repeats, with_peers):
    """Gives each format's peak memory."""
    sources = {name: _input(work, rows, name) for name in names}
    runs = {name: [] for name in names}
    for _ in range(repeats):  # in turns, so that a slow spell of the machine is shared
        for name in names:
            runs[name].append(_ingest(sources[name], work / "reading-store", rows))
    seconds = {name: statistics.median(each for each, _ in runs[name]) for name in names}
    for name in names:
        case, what = CASES[name], f"Ingest from {CASES[name].label}"
        report(what, seconds[name], "Targets, from Parquet", seconds["parquet"], case.against_parquet)
        for peer in case.peers * with_peers:
            some = min(rows, peer.most_rows)
            theirs, _, count = _alone(_with_astropy, _input(work, some, name), peer.options)
            assert count == some
            label = f"{peer.label} reads" + f", scaled from {some:,}" * (some < rows)
            report(what, seconds[name], label, theirs * rows / some, peer.target)
    return {name: max(peak for _, peak in runs[name]) for name in names}


@click.command()
@click.option(
    "--rows",
    type=click.IntRange(1000),
    multiple=True,
    default=[10_000_000],
    show_default=True,
    help="Repeat it to compare the peak memory at several sizes.",
)
@click.option("--only", multiple=True, type=click.Choice(list(CASES)), help="Parquet is always run, for comparison.")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
@click.option("--peers/--no-peers", default=True)
@click.option(
    "--folder",
    type=click.Path(path_type=Path),
    default="benchmarks/work",
    show_default=True,
    help="About 450 bytes a row for all formats. The inputs are kept there for the next run.",
)
def main(rows, only, repeats, peers, folder):
    names = [name for name in CASES if name in (*only, "parquet") or not only]
    peaks = []
    for size in rows:
        print(f"\n{size:,} rows. Each ingest is a new process, and its time includes the imports.")
        peaks.append(_run(folder.absolute(), size, names, repeats, peers))
    print(f"\n{'Peak memory in GB, by rows':<30}" + "".join(f"{size:>14,}" for size in rows))
    for name in names:
        print(f"{CASES[name].label:<30}" + "".join(f"{each[name] / 1e9:>14.2f}" for each in peaks))


if __name__ == "__main__":
    main()
