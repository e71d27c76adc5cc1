"""The `targets worker` command. It is loaded for `targets --help`, so Celery is imported late."""

import click

from targets.cli.options import address, open_store
from targets.errors import TargetsError
from targets.threads import core_count


@click.command()
@click.option("--processes", "-p", type=click.IntRange(1), help="How many tasks to run at once.  [default: one a core]")
def worker(processes: int | None) -> None:
    """Run calculators for everyone who uses this store and broker, until stopped."""
    if not address().broker:
        raise TargetsError("a worker needs a broker; give --broker, or set TARGETS_BROKER")
    store = open_store()
    if not store.trusted:
        raise TargetsError(
            "a worker runs the store's code, and this user does not trust it; see `targets trust --help`"
        )
    store.close()
    from workers.service import serve

    serve(address(), store._storage.id, processes or core_count())
