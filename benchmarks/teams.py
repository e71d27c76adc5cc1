"""Celery workers beside the local executor, on throwaway servers. It needs `tests` on the path, for those."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import click
import numpy as np
import psutil
import psycopg
import pyarrow as pa
import servers

import targets
from benchmarks.results import race, report, timed

ROWS = 1_000_000
_new = count()


def spinning(id, *, turns, version):
    """Holds the GIL."""
    return np.array([sum(step * step for step in range(turns)) + int(each) for each in id])


def long_job(store, turns):
    """100,000 rows that no one has computed."""
    request = store["survey"].pull(["id", "spinning"], "id < 100000", {"turns": turns, "version": next(_new)})
    seconds, table = timed(request.to_arrow)
    assert np.array_equal(table["spinning"], np.asarray(table["id"]) + sum(step * step for step in range(turns)))
    return seconds


def scaling(local, team, turns):
    with servers.Worker(team.folder, 1):
        one = long_job(team, turns)
        with servers.Worker(team.folder, 1):
            two = long_job(team, turns)
    report("CPU-bound job on two workers", two, "one worker", one, 1.8)
    report("CPU-bound job on two workers", two, "the local executor", long_job(local, turns), 0.91)


def small_request(store, start, version):
    criterion = f"id BETWEEN {start} AND {start + 99}"
    return store["survey"].pull(["spinning"], criterion, {"turns": 1, "version": version}).to_arrow()


def latency(local, team):
    def same(ours, theirs):
        assert ours["spinning"].equals(theirs["spinning"])

    with servers.Worker(team.folder, 2):
        for title, version in (("new rows", lambda: 0), ("new parameters", lambda: next(_new) + 1)):
            contenders = {
                "team": lambda start, version=version: small_request(team, start, 2 * version()),
                "local": lambda start, version=version: small_request(local, start, 2 * version() + 1),
            }
            seconds = race(contenders, range(0, 10_000, 100), same)
            report(f"100 uncached rows through Celery, {title}", seconds["team"], "locally", seconds["local"])
            print(f"    {(seconds['team'] - seconds['local']) * 1000:.1f} ms more (target: under 50)")


def recovery(team, turns):
    jobs = team._storage.jobs
    with servers.Worker(team.folder, 1) as doomed, servers.Worker(team.folder, 1), ThreadPoolExecutor(1) as pool:
        job = pool.submit(long_job, team, turns // 3)
        time.sleep(3)
        doomed.kill()
        killed, job_id = time.monotonic(), jobs.listing()[0].id
        held = {task.id for task in jobs.tasks(job_id).values() if task.state == "running"}
        while held & jobs.tasks(job_id).keys():
            time.sleep(0.05)
        print(f"A killed worker's rows were done by another after {time.monotonic() - killed:.1f} s (target: 30)")
        job.result()


def throughput(team, postgresql, tasks=1000):
    """Each request is one tiny task, so the figures include a job's and a Target's share."""

    def database_work():
        time.sleep(11)  # idle connections publish their statistics every ten seconds
        server = psutil.Process(postgresql.process_id)
        seconds = sum(server.cpu_times()[:4])
        for child in server.children():
            with suppress(psutil.NoSuchProcess):
                seconds += sum(child.cpu_times()[:2])
        with psycopg.connect(os.environ["TARGETS_DATABASE"]) as connection:
            query = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"
            return np.array([seconds, connection.execute(query).fetchone()[0]])

    with servers.Worker(team.folder, 2), ThreadPoolExecutor(4) as pool:
        small_request(team, 0, -1)
        before = database_work()
        seconds, _ = timed(
            lambda: list(pool.map(lambda step: small_request(team, 100 * step, -1), range(1, tasks + 1)))
        )
        processor, commits = database_work() - before
    print(f"With everything on this machine: {tasks / seconds:.0f} tasks/s and {commits / seconds:.0f} commits/s")
    print(f"    a task costs {commits / tasks:.1f} commits and {processor / tasks * 1000:.1f} ms of the database's CPU")


@click.command()
@click.option("--seconds", default=30.0, show_default=True, help="Of one core, for the CPU-bound job.")
@click.option("--only", multiple=True, type=click.Choice(["scaling", "latency", "recovery", "throughput"]))
def main(seconds, only):
    turns = int(seconds / 100_000 / timed(lambda: spinning(range(200), turns=5000, version=0))[0] * 1e6)
    with servers.PostgreSQL() as postgresql, servers.Redis() as redis, tempfile.TemporaryDirectory() as folder:
        os.environ.update(TARGETS_DATABASE=postgresql.new_database(), TARGETS_BROKER=redis.url, XDG_CONFIG_HOME=folder)
        with targets.open(Path(folder, "store"), broker="") as local, targets.open(local.folder) as team:
            local.ingest(pa.table({"id": np.arange(ROWS)}), name="survey")
            local.calculator(spinning)
            works = {
                "scaling": lambda: scaling(local, team, turns),
                "latency": lambda: latency(local, team),
                "recovery": lambda: recovery(team, turns),
                "throughput": lambda: throughput(team, postgresql),
            }
            for name in only or works:
                works[name]()


if __name__ == "__main__":
    main()
