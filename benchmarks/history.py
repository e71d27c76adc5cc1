"""Histories: refreshing after an edit, requests on edited and caveated catalogs, and a store of many Targets."""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import click
import numpy as np

import targets
from benchmarks.results import race, report, timed
from benchmarks.survey import write_survey

WORKS = ("refresh", "edits", "many")
INTERACTIVE_SECONDS = 1.0


def define_slow(store):
    """About a microsecond of arithmetic for each row."""
    sample = np.random.default_rng(0).uniform(0, 1, 50_000)
    turns = max(1, round(1e-6 * len(sample) / min(timed(np.sin, sample).seconds for _ in range(9))))

    @store.calculator
    def slow(mag_r):
        values = mag_r / 30.0 + np.zeros(len(mag_r))
        for _ in range(turns):
            values = np.sin(values) + 0.1
        return values


def refreshing(store, rows):
    computing, first = timed((old := store["survey"].pull(["id", "slow"])).process)
    assert first.computed == {"slow": rows}
    edits, refreshes = [], []
    for turn in range(5):
        where = f"id IN ({turn}, {rows // 2 + turn}, {rows - 1 - turn})"
        started = time.perf_counter()
        store["survey"] = store["survey"].edit("mag_r", 15.0 + turn, where=where, reason="blended")
        edits.append(time.perf_counter() - started)
        seconds, done = timed(lambda: old.refresh().process())
        assert done.computed == {"slow": 3}, done
        refreshes.append(seconds)
    refresh, edit = statistics.median(refreshes), statistics.median(edits)
    report(f"refresh {rows:,} rows after a three-row edit", refresh, "computing them", computing, 100)
    report("the same, with making and naming the edit", refresh + edit, "computing them", computing)
    store.restore("survey", 1)


def requests_on_edits(store, rows, count):
    rng, plain = np.random.default_rng(1), store["survey"]
    store["edited"], started = plain, time.perf_counter()
    for turn, id in enumerate(rng.choice(rows, count, replace=False).tolist()):
        values = [{"mag_r": 20.0}, {"redshift": 0.1}, {"mag_g": None}, {"dec": "-dec"}, None][turn % 5]
        before, how = store["edited"], {"where": f"id = {id}", "reason": f"check {turn}"}
        store["edited"] = before.edit(values, **how) if values else before.drop(**how)
    print(f"{count:,} edits, each named: {(time.perf_counter() - started) / count * 1000:.1f} ms each", flush=True)
    caveated = plain.caveat("mag_r", "mag_r > 23", "near the limit").caveat("redshift", "redshift > 1", "uncalibrated")
    catalogs = {"plain": plain, f"{count:,} edits": store["edited"], "caveats": caveated}
    for each in catalogs.values():
        each.pull(["slow"]).process()

    def cone(turn):
        return f"cone({turn * 37 % 360}, {turn * 13 % 120 - 60}, 0.5)"

    def written(cat, where):
        cat.pull(where=where).write(store.folder.parent / "written.fits", overwrite=True)
        return 0

    works = {
        "a cone": (41, lambda cat, turn: cat.pull(where=cone(turn)).to_arrow()),
        "a cone of a stored attribute": (41, lambda cat, turn: cat.pull(["slow"], where=cone(turn)).to_arrow()),
        "a cone, written to FITS": (41, lambda cat, turn: written(cat, cone(turn))),
        "a few from all over, to FITS": (11, lambda cat, turn: written(cat, f"mag_r < {15 + turn / 99}")),
        "all rows, to FITS": (4, lambda cat, turn: written(cat, f"id > {turn}")),
        "count of a cut": (11, lambda cat, turn: cat.pull(where=f"mag_g - mag_r > {1 + turn / 99}").count()),
        "a stored attribute of a tenth": (
            11,
            lambda cat, turn: cat.pull(["slow"], f"mag_r < {21 + turn / 99}").to_arrow(),
        ),
        "a map": (11, lambda cat, turn: cat.density("ra", "dec", 1024 + turn, 512, (0, 360), (-90, 90)).grid()),
    }

    def nearly(ours, theirs):
        sizes = [
            each if isinstance(each, int) else each.sum() if hasattr(each, "sum") else len(each)
            for each in (ours, theirs)
        ]
        assert abs(sizes[0] - sizes[1]) <= count

    for title, (turns, work) in works.items():
        contenders = {name: lambda turn, cat=cat, work=work: work(cat, turn) for name, cat in catalogs.items()}
        seconds = race(contenders, list(range(turns)), nearly, checked=2)
        for name in list(catalogs)[1:]:
            report(f"{title}, {name}", seconds[name], "plain", seconds["plain"], round(1 / 1.5, 3))
    for name, cat in list(catalogs.items())[1:]:
        verdict(f"caveats() of all rows, {name}", lambda cat=cat: cat.pull(["abs_mag_r"]).caveats())
        verdict(f"why of a late row, {name}", lambda cat=cat: cat.why(rows - count, "abs_mag_r"))


def many_targets(home, count, names):
    write_survey(home / "small.parquet", 10_000, seed=2)
    with targets.open(home / "many") as store, targets.open(home / "few") as few:
        for each in (store, few):
            each.ingest(home / "small.parquet", name="survey")
            each.define("colour", "mag_g - mag_r")
        cat, pulls = store["survey"], count // 2  # each saves a criterion and a choice of attributes
        for turn in range(pulls):
            pulled = cat.pull(["id", "colour"], where=f"id > {turn}")
            if turn % max(pulls // names, 1) == 0:
                store[f"result {turn}"] = pulled

        def planning(of):
            return lambda turn: of["survey"].pull(["abs_mag_r", "colour"], where=f"id < {turn}").explain()

        seconds = race({"many": planning(store), "few": planning(few)}, list(range(41)), lambda *_: None, checked=0)
        report(f"pull and explain among {count:,} Targets", seconds["many"], "an empty store", seconds["few"])
        listed = len(store.listing())
        verdict(f"listing {listed:,} names", store.listing)
        store["survey"] = cat.edit("mag_r", 20.0, where="id = 1", reason="blended")
        assert sum(each.state == "stale" for each in store.listing()) == listed - 1
        verdict("the same, when all are stale", store.listing)
        verdict("state and refresh of one", lambda: (store["result 0"].state, store["result 0"].refresh()))
        verdict("history of a name", lambda: store.history("survey"))
        verdict("all the dependents of a version", lambda: store.dependents("survey@1"), target=None)
    for folder in ("few", "many"):
        command = [sys.executable, "-m", "targets", "--store", home / folder, "list"]
        verdict(
            f"targets list, with starting Python: {folder}",
            lambda line=command: subprocess.run(line, check=True, capture_output=True),
            None,
        )


def verdict(work, action, target=INTERACTIVE_SECONDS):
    seconds = statistics.median(timed(action).seconds for _ in range(3))
    met = f"  target {target:g} s: {'met' if seconds < target else 'MISSED'}" if target else ""
    print(f"{work:<50}{seconds * 1000:>7.0f} ms{met}", flush=True)


@click.command()
@click.argument("works", nargs=-1, type=click.Choice(WORKS))
@click.option("--rows", default=10_000_000, show_default=True)
@click.option("--edits", default=1000, show_default=True)
@click.option("--targets", "count", default=100_000, show_default=True)
@click.option("--names", default=10_000, show_default=True, help="How many of the Targets have one.")
def main(works, rows, edits, count, names):
    warnings.simplefilter("ignore", targets.StaleWarning)
    works = works or WORKS
    (Path(__file__).parent / "work").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent / "work") as folder:
        home = Path(folder)
        if "refresh" in works or "edits" in works:
            write_survey(home / "survey.parquet", rows, seed=1)
            with targets.open(home / "store") as store:
                store.ingest(home / "survey.parquet", name="survey")
                define_slow(store)
                if "refresh" in works:
                    refreshing(store, rows)
                if "edits" in works:
                    requests_on_edits(store, rows, edits)
        if "many" in works:
            many_targets(home, count, names)


if __name__ == "__main__":
    main()
