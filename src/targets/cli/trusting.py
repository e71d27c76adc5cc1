"""The commands that make a store one's own."""

import click

from targets.cli.options import open_store
from targets.cli.terminal import note


@click.command()
def init() -> None:
    """Create the store if it is absent, as for workers to start on."""
    note(f"the store {open_store(create=True).folder} is ready")


@click.command()
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
def trust(revoke: bool) -> None:
    """Let the code in a store that someone else made run as you.

    This covers whatever anyone who can write to the store adds later. Read its code first, with `list` and `show`.
    """
    store = open_store()
    store.trust(not revoke)
    note(f"the code in {store.folder} {'no longer runs' if revoke else 'now runs'} as you")
