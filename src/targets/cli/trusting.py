"""The commands that make a store one's own."""

import click

from targets.cli.options import open_store
from targets.cli.terminal import note


@click.command()
def init() -> None:
    """Create the store if it is absent, as for workers to start on."""
    note(f"the store {open_store(create=True).folder} is ready")


@click.command()
@click.argument("target", required=False)
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
def trust(target: str | None, revoke: bool) -> None:
    """Let the code in a store that someone else made run as you.

    This covers whatever anyone who can write to the store adds later. Read its code first, with `list` and `show`.

    Code that came in a recipe is not covered. With TARGET, that Target's is allowed, for all who trust the store.
    """
    if target and revoke:
        raise click.UsageError("--revoke is for the whole store")
    store = open_store()
    if target:
        store.trust_code(store[target])
        note(f"the code of {target} now runs for all who trust {store.folder}")
        return
    store.trust(not revoke)
    note(f"the code in {store.folder} {'no longer runs' if revoke else 'now runs'} as you")
