"""The commands that make a request."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from targets.cli.delivering import deliver
from targets.cli.options import (
    find_catalog,
    open_store,
    parameters,
    save_as_option,
    set_option,
    split_list,
    where_option,
)
from targets.cli.terminal import say
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Catalog, Store


def _request_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.argument("name"),
        click.option("--attributes", "-a", multiple=True, metavar="A,B", help="Names, or `expression AS name`."),
        where_option,
        set_option,
        click.option("--order-by", multiple=True, metavar="KEY", help="An expression; add DESC to reverse it."),
        click.option("--sample", type=float, metavar="FRACTION", help="Only this part of the sources, at random."),
        click.option("--limit", type=click.IntRange(0), metavar="N", help="At most this many rows."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _pulled(
    store: "Store", name: str, attributes: Any, settings: Any, order_by: Any, sample: float | None, **rest: Any
) -> "Catalog":
    catalog = find_catalog(store, name) if sample is None else find_catalog(store, name).sample(sample)
    return catalog.pull(split_list(attributes), parameters=parameters(settings), order_by=split_list(order_by), **rest)


@click.command()
@_request_options
@click.option(
    "--output", "-o", type=click.Path(), help="A file, in the format of its extension, or a postgresql:// URL."
)
@click.option("--table", "table_name", metavar="NAME", help="The table to make in PostgreSQL.")
@click.option("--format", help="fits, parquet, votable, ecsv, csv, hdf5, hats, mrt or latex, whatever the extension.")
@click.option("--overwrite", is_flag=True, help="Replace the file or table, or move the name, if it exists.")
@save_as_option
@click.option("--send", is_flag=True, help="Send it over SAMP to the viewers that are running.")
@click.option("--to", metavar="VIEWER", help="Send it to this viewer alone, such as topcat.")
@click.option("--max-rows", type=click.IntRange(1), metavar="N", help="Send this many rows at most, or else refuse.")
def pull(
    output: str | None,
    table_name: str | None,
    format: str | None,
    overwrite: bool,
    save_as: str | None,
    send: bool,
    to: str | None,
    max_rows: int | None,
    **request: Any,
) -> None:
    """Get attributes of the sources that pass a criterion: a table on a terminal, CSV in a pipe."""
    if max_rows and not (send or to):
        raise click.UsageError("--max-rows goes with --send; to cut a result short, use --limit")
    if (format or table_name) and not output:
        raise click.UsageError(f"--{'format' if format else 'table'} goes with --output")
    store = open_store()
    result = _pulled(store, **request)
    sender = partial(result.send, to, name=save_as or request["name"], max_rows=max_rows) if send or to else None
    deliver(store, result, output, overwrite, save_as, sender, format, table_name=table_name)


@click.command()
@_request_options
@click.option("--passes", is_flag=True, help="Show the graph after each of the planner's passes too.")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A .svg file for a drawing.")
def explain(passes: bool, output: Path | None, **request: Any) -> None:
    """Show how a pull or a saved view would be processed, and what is stored already. No calculator runs."""
    from targets import View

    store = open_store()
    if not isinstance(view := store[request["name"]], View):
        explanation = _pulled(store, **request, save=False).explain(passes)
    elif any(value not in (None, (), []) for option, value in request.items() if option not in ("name", "settings")):
        raise TargetsError(f"{request['name']!r} is a view, and takes only --set; explain its catalog to change more")
    else:
        settings = parameters(request["settings"])
        explanation = (view.with_parameters(**settings) if settings else view).explain(passes)
    if output:
        explanation.save(output)
    say(explanation)


@click.command()
@click.argument("name")
@click.argument("reductions", nargs=-1, required=True)
@click.option("--by", multiple=True, metavar="A,B", help="Attributes or expressions to group by.")
@where_option
@set_option
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A file, as for pull.")
@click.option("--overwrite", is_flag=True, help="Replace the file, or move the name, if it exists.")
@save_as_option
def aggregate(
    name: str, reductions: tuple[str, ...], by: Any, where: str | None, settings: Any, **delivery: Any
) -> None:
    """Reduce each group of sources to a row. A reduction is such as median(mag), or n=count(*) to name it."""
    named = {}
    for text in reductions:
        head, equals, rest = text.partition("=")
        own, reduction = (head.strip(), rest) if equals and "(" not in head else (text, text)
        if own in named:
            raise TargetsError(f"{own!r} is asked for twice; give each reduction its own name")
        named[own] = reduction
    store = open_store()
    deliver(store, find_catalog(store, name).aggregate(named, split_list(by), where, parameters(settings)), **delivery)
