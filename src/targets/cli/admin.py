"""The commands that look after a store."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from targets.cli.options import json_option, open_store
from targets.cli.terminal import note, say, say_json, table

_MOST_ENDED_JOBS = 50


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Report on the database, broker, workers, jobs, disk and reuse."""
    found = open_store().status()
    if as_json:
        say_json(found)
    else:
        say(table(_status_lines(found)))
    if not all(found[part]["reachable"] for part in ("database", "broker") if found[part]):
        click.get_current_context().exit(1)


@click.command()
@click.option("--all", "ended", is_flag=True, help="Also the latest that have ended.")
@json_option
def jobs(ended: bool, as_json: bool) -> None:
    """List the requests that are computing rows."""
    listed = enumerate(open_store().jobs(ended=ended))
    found = [job for place, job in listed if place < _MOST_ENDED_JOBS or job.state == "running"]
    if as_json:
        say_json([asdict(job) for job in found])
    elif found:
        rows = [("ID", "STATE", "AUTHOR", "STARTED", "ROWS", "WHAT")]
        for job in found:
            started = f"{datetime.fromtimestamp(job.started_at):%Y-%m-%d %H:%M:%S}"
            what = ": ".join([job.title, *(job.error or "").splitlines()[:1]])
            rows.append((job.id[:12], job.state, job.author, started, f"{job.rows_done:,} of {job.rows_total:,}", what))
        say(table(rows))
    else:
        note("no jobs" if ended else "no job is running; --all lists those that have ended")


@click.command()
@click.argument("job")
def cancel(job: str) -> None:
    """Stop a job, by its id or the start of it. Its finished rows stay stored."""
    cancelled = open_store().cancel(job)
    note(f"cancelled {cancelled.id[:12]}: {cancelled.title}")


@click.command()
@json_option
def verify(as_json: bool) -> None:
    """Check every file, and repair the cache.

    The status is 1 if a file that cannot be recomputed is damaged.
    """
    found = open_store().verify()
    lines = [f"checked {_some(found.segments, 'segment')} and {_some(found.fragments, 'fragment')}"]
    lines += [f"dropped {_some(found.dropped, 'damaged fragment')}, to be recomputed"] * bool(found.dropped)
    lines += ["nothing is damaged"] * found.clean
    _report(found, lines + found.damaged, as_json)
    if found.damaged:
        click.get_current_context().exit(1)


@click.command()
@click.option("--budget", metavar="SIZE", help="Save the cache's budget first: such as 50GB, or default.")
@json_option
def gc(budget: str | None, as_json: bool) -> None:
    """Delete orphans, merge small fragments, and evict down to the budget."""
    done = open_store().gc(budget=budget)
    lines = [
        f"cleared {_some(done.orphans, 'orphan')} and {_some(done.leases, 'expired lease')}",
        f"evicted {_some(done.evicted, 'fragment')} and merged {done.merged:,}",
        f"the cache holds {_size(done.cache_bytes)} of {_size(done.budget_bytes)}",
    ]
    _report(done, lines, as_json)


@click.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a Target, by name or id, or a definition.

    Its earlier versions, its unnamed dependents, and the data that only they need go too. This cannot be undone.
    """
    done = open_store().remove(name)
    counts = {"Target": done.targets, "segment": done.segments, "fragment": done.fragments}
    parts = [f"the name {done.name!r}"] * bool(done.name) + [_some(len(v), k) for k, v in counts.items() if v]
    say(f"removed {', '.join(parts)}")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--database", metavar="URL", help="An empty PostgreSQL database for the copy, in place of SQLite.")
def backup(folder: Path, database: str | None) -> None:
    """Copy the store, which may be in use, to a new folder."""
    open_store().backup(folder, database=database)
    note(f"copied the store to {folder}; it opens {'with' if database else 'without'} --database")


def _report(outcome: Any, lines: list[str], as_json: bool) -> None:
    if as_json:
        say_json(asdict(outcome))
    else:
        say("\n".join(lines))


def _status_lines(found: dict[str, Any]) -> list[tuple[str, str]]:
    def server(part: dict[str, Any]) -> str:
        return f"{part['url']}, {'reachable' if part['reachable'] else 'NOT reachable'}"

    database = found["database"]
    lines = [
        ("store", f"{found['folder']}, {'trusted' if found['trusted'] else 'not trusted: its code does not run'}"),
        ("database", server(database) + f", format {database['format']}" * database["reachable"]),
        ("broker", server(found["broker"]) if found["broker"] else "none: calculators run here"),
    ]
    if not database["reachable"]:
        return lines
    disk, rows = {name: _size(size) for name, size in found["disk"].items()}, found["rows"]
    return [
        *lines,
        ("workers", ", ".join(f"{name} ({_some(n, 'slot')})" for name, n in found["workers"].items()) or "none"),
        ("jobs", f"{len(found['jobs']):,} running"),
        ("disk", f"segments {disk['segments']}, blobs {disk['blobs']}, free {disk['free']}"),
        ("cache", f"{disk['cache']} of {disk['budget']}"),
        ("rows", f"{rows['computed']:,} computed, {rows['reused']:,} reused"),
    ]


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _size(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 5)
    return f"{size / 1000**power:.1f} {' kMGTP'[power]}B" if power else f"{size} B"
