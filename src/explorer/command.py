"""The `targets explore` command. It is loaded for `targets --help`, so the server is imported late."""

import os
import signal
import sys
import threading
import time
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from targets import StaleWarning
from targets.cli.options import find_catalog, names_file, open_store, pairs, parameters, set_option, where_option
from targets.cli.terminal import note, say


@click.command()
@click.argument("name", required=False, metavar="[NAME | FILE]")
@where_option
@set_option
@click.option("--name", "-n", "ingest_as", help="What to call a file's catalog.  [default: as the file]")
@click.option("--role", multiple=True, metavar="ROLE=COLUMN", callback=pairs, help="Of a file, such as redshift=Z.")
@click.option("--port", type=click.IntRange(0, 65535), help="On 127.0.0.1.  [default: the first free one from 8642]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def explore(
    name: str | None,
    where: str | None,
    settings: list[tuple[str, str]],
    ingest_as: str | None,
    role: list[tuple[str, str]],
    port: int | None,
    no_browser: bool,
) -> None:
    """Look around in a browser, until stopped. A file is ingested, and shown while it is read."""
    from explorer.browser import open_page
    from explorer.catalogs import Catalogs
    from explorer.server import Server
    from explorer.warming import warm_up

    file = Path(name) if name and names_file(name) else None
    if not file and (ingest_as or role):
        raise click.UsageError("--name and --role say how a file is ingested; give a FILE too")
    store, ingestions = open_store(create=bool(file)), {}
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if file:
            name = ingest_as or file.resolve().name.partition(".")[0]
            ingestions[name] = store.start_ingest(file, name, roles=dict(role))
            stack.callback(ingestions[name].cancel)
            _ = ingestions[name].attributes  # a file that cannot be read is reported here
        elif name:
            find_catalog(store, name)
        warnings.simplefilter("ignore", StaleWarning)  # the page says so
        sys.setswitchinterval(0.001)  # a move's first frame would wait 5 ms for the GIL, again and again
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        server = stack.enter_context(Server(catalogs := Catalogs(store, ingestions), port))
        warm_up(catalogs, name)
        say(url := server.url({"catalog": name, "where": where, "parameters": parameters(settings)}))
        note("The explorer is at this address, which is a secret. Ctrl-C stops it.")
        if not no_browser:
            stack.enter_context(open_page(url))
        while True:
            time.sleep(3600)
    for thread in [each for each in threading.enumerate() if each.name.startswith("explorer")]:
        thread.join(0.5)
        if thread.is_alive():
            sys.stderr.flush()
            os._exit(0)  # Python would wait for the calculator that is still running
