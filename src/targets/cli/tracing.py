"""The commands for caveats, and for asking why a value is what it is."""

from typing import Any

import click

from targets.cli.options import find_catalog, json_option, open_store, parameters, set_option, split_list, where_option
from targets.cli.terminal import note, say, say_json, table


@click.command()
@click.argument("name")
@click.option("--attributes", "-a", multiple=True, metavar="A,B", help="Of a pull from it; by default its own.")
@where_option
@set_option
@json_option
def caveats(name: str, attributes: Any, where: str | None, settings: Any, as_json: bool) -> None:
    """List the caveats that touch a catalog or a saved view, with the number of rows for each."""
    store = open_store()
    target = store[name]
    if attributes or where or settings:
        target = find_catalog(store, name).pull(split_list(attributes), where, parameters(settings), save=False)
    found = target._findings()
    if as_json:
        say_json([each._asdict() for each in found])
    elif found:
        lines = ((attribute, rows and f"{rows:,}", message) for attribute, message, rows in found)
        say(table([("ATTRIBUTE", "ROWS", "MESSAGE"), *lines]))
    else:
        note("no caveat touches it")


@click.command()
@click.argument("name")
@click.argument("row", type=click.IntRange(0))
@click.argument("attribute")
@where_option
@set_option
@json_option
def why(name: str, row: int, attribute: str, where: str | None, settings: Any, as_json: bool) -> None:
    """Trace a value back to the input file. ROW counts from 0, among the sources that pass --where."""
    catalog = find_catalog(open_store(), name)
    if where or settings:
        catalog = catalog.pull([attribute], where, parameters(settings), save=False)
        (attribute,) = catalog.attributes
    account = catalog.why(row, attribute)
    if as_json:
        say_json(account.as_dict())
    else:
        say(account)
