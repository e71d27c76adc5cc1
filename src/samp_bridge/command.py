"""The `targets samp` command. It is loaded for `targets --help`, so pyvo is imported late."""

import os
import signal
import sys
import threading

import click

from samp_bridge.limits import MAX_ROWS
from targets.cli.options import open_store, parameters, set_option, split_list, where_option
from targets.cli.terminal import note


@click.command()
@click.option("--follow", metavar="NAME", help="Pull from this catalog wherever a viewer points at the sky.")
@click.option("--attributes", "-a", multiple=True, metavar="A,B", help="Names, or `expression AS name`.")
@click.option("--radius-deg", type=click.FloatRange(0, 180, min_open=True), help="Around a click.  [default: 0.1]")
@where_option
@set_option
@click.option("--to", metavar="VIEWER", help="Send results to this viewer, and not to the one that asked.")
@click.option("--max-rows", type=click.IntRange(1), default=MAX_ROWS, show_default=True, help="Refuse larger tables.")
@click.option("--no-hub", is_flag=True, help="Wait for a hub, and never start one.")
def samp(
    follow: str | None,
    attributes: tuple[str, ...],
    radius_deg: float | None,
    where: str | None,
    settings: list[tuple[str, str]],
    to: str | None,
    max_rows: int,
    no_hub: bool,
) -> None:
    """Serve the store to TOPCAT, Aladin and other SAMP viewers, until stopped."""
    if follow is None and (attributes or radius_deg or where or settings):
        raise click.UsageError("-a, --radius-deg, --where and --set say what a click pulls; give --follow NAME too")
    from samp_bridge.bridge import Bridge
    from samp_bridge.following import Follow

    pulled = follow and Follow(follow, radius_deg or 0.1, split_list(attributes), where, parameters(settings))
    store = open_store()
    bridge = Bridge(store, pulled or None, to=to, max_rows=max_rows, may_start_hub=not no_hub, log=note)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # On a thread, since the signal may come while this one holds the event's lock
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    bridge.run(stop)
    if any(thread.name == "samp-lane" for thread in threading.enumerate()):
        sys.stderr.flush()
        os._exit(0)  # Python would wait for the calculator that is still running
