"""The commands that make a request."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from targets.cli.options import find_catalog, open_store, parameters, set_option, split_list, where_option
from targets.cli.terminal import note, say, table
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
        click.option("--limit", type=click.IntRange(0), metavar="N", help="At most this many rows."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _pulled(store: "Store", name: str, attributes: Any, settings: Any, order_by: Any, **rest: Any) -> "Catalog":
    catalog = find_catalog(store, name)
    return catalog.pull(split_list(attributes), parameters=parameters(settings), order_by=split_list(order_by), **rest)


@click.command()
@_request_options
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A .fits, .parquet, .csv, .ecsv or .vot file.")
@click.option("--overwrite", is_flag=True, help="Replace the file, or move the name, if it exists.")
@click.option("--save-as", metavar="NAME", help="Give the result a name in the store.")
def pull(output: Path | None, overwrite: bool, save_as: str | None, **request: Any) -> None:
    """Get attributes of the sources that pass a criterion: a table on a terminal, CSV in a pipe."""
    from targets import formats

    if output:
        formats.check_destination(output, overwrite=overwrite)
    store = open_store()
    result = _pulled(store, **request)
    if save_as is not None and not overwrite and save_as in store and store[save_as] != result:
        raise TargetsError(f"the name {save_as!r} is in use; choose another, or pass --overwrite")
    report = result.process()
    if save_as is not None:
        store[save_as] = result
    if output:
        result.write(output, overwrite=overwrite)
    elif sys.stdout.isatty():
        say(preview(result, _ROWS_SHOWN))
        if report.rows > _ROWS_SHOWN:
            note(f"the first {_ROWS_SHOWN} rows are shown; use -o FILE or a pipe for all")
    else:
        batches = result.to_batches()
        formats.write_csv(sys.stdout.buffer, batches.schema, batches)
        sys.stdout.buffer.flush()
    note(f"Target {result.id[:12]}: {report}")


@click.command()
@_request_options
@click.option("--passes", is_flag=True, help="Show the graph after each of the planner's passes too.")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A .svg file for a drawing.")
def explain(passes: bool, output: Path | None, **request: Any) -> None:
    """Show how a pull would be processed, and what is stored already. No calculator runs."""
    explanation = _pulled(open_store(), **request, save=False).explain(passes)
    if output:
        explanation.save(output)
    say(explanation)


@click.command()
@click.argument("name")
@click.argument("x")
@click.argument("y")
@where_option
@set_option
@click.option("--width", type=int, default=1024, show_default=True, help="In pixels.")
@click.option("--height", type=int, default=512, show_default=True, help="In pixels.")
@click.option("--x-range", type=(float, float), metavar="LOW HIGH")
@click.option("--y-range", type=(float, float), metavar="LOW HIGH")
@click.option("--title")
@click.option("--output", "-o", type=click.Path(path_type=Path), required=True, help="A .png, .pdf or .svg file.")
def plot(name: str, where: str | None, settings: Any, title: str | None, output: Path, **frame: Any) -> None:
    """Draw how many sources fall in each pixel of X against Y, which are attributes or expressions."""
    find_catalog(open_store(), name).density(**frame, where=where, parameters=parameters(settings)).save(output, title)
    note(f"wrote {output}")


def preview(catalog: "Catalog", rows: int) -> str:
    first = catalog.pull(limit=rows, save=False).to_arrow()
    units = [(field.metadata or {}).get(b"unit", b"").decode() for field in first.schema]
    cells = ([_cell(value, str(column.type)) for value in column.to_pylist()] for column in first.columns)
    return table([first.column_names, *[units] * any(units), *zip(*cells, strict=True)])


def _cell(value: Any, type_name: str) -> str:
    if isinstance(value, list):
        return "[" + " ".join(_cell(each, type_name) for each in value[:5]) + " ...]"[0 if len(value) > 5 else -1 :]
    if isinstance(value, float):
        return f"{value:.{10 if 'double' in type_name else 7}g}"
    return "--" if value is None else str(value)
