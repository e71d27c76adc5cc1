"""The commands that make a request."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from targets.cli.history import require_free
from targets.cli.options import find_catalog, open_store, parameters, set_option, split_list, where_option
from targets.cli.terminal import note, say, table
from targets.cli.tracing import mention_caveats
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Catalog, Store

_ROWS_SHOWN = 30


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
@click.option("--save-as", metavar="NAME", help="Give the result a name in the store.")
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


def deliver(
    store: "Store",
    result: "Catalog",
    output: Path | str | None,
    overwrite: bool,
    save_as: str | None,
    send: Callable[[], list[str]] | None = None,
    format: str | None = None,
    is_shown: bool = True,
    table_name: str | None = None,
) -> None:
    from targets import formats
    from targets.api.writing import Destination

    if output:
        Destination(output, format, overwrite, table_name).check()
    require_free(store, save_as, result, overwrite)
    if send:  # first, so that no work is spent on a result that is refused
        note(f"sent Target {result.id[:12]} to {', '.join(send())}")
        if not output and save_as is None:
            mention_caveats(result)
            return
    report = result.process()
    if save_as is not None:
        store[save_as] = result
    if output:
        result.write(output, format, overwrite, table=table_name)
    elif is_shown and sys.stdout.isatty() and not send:
        say(preview(result, _ROWS_SHOWN))
        if report.rows > _ROWS_SHOWN:
            note(f"the first {_ROWS_SHOWN} rows are shown; use -o FILE or a pipe for all")
    elif is_shown and not send:
        batches = result.to_batches()
        formats.write_csv(sys.stdout.buffer, batches.schema, batches)
        sys.stdout.buffer.flush()
    note(f"Target {result.id[:12]}: {report}")
    mention_caveats(result)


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


def preview(catalog: "Catalog", rows: int) -> str:
    from targets.api.handles import Groups

    is_small = isinstance(catalog, Groups)
    first = catalog.to_arrow()[:rows] if is_small else catalog.pull(limit=rows, save=False).to_arrow()
    units = [(field.metadata or {}).get(b"unit", b"").decode() for field in first.schema]
    cells = ([_cell(value, str(column.type)) for value in column.to_pylist()] for column in first.columns)
    return table([first.column_names, *[units] * any(units), *zip(*cells, strict=True)])


def _cell(value: Any, type_name: str) -> str:
    if isinstance(value, list):
        return "[" + " ".join(_cell(each, type_name) for each in value[:5]) + " ...]"[0 if len(value) > 5 else -1 :]
    if isinstance(value, float):
        return f"{value:.{10 if 'double' in type_name else 7}g}"
    return "--" if value is None else str(value)
