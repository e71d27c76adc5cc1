"""The commands for versions: listing, comparing, restoring, refreshing, marking and reproducing them."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from targets.cli.naming import is_name, require_free
from targets.cli.options import json_option, open_store, reason_option
from targets.cli.terminal import note, say, say_json, table
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Store

_definition_option = click.option("--definition", is_flag=True, help="The definition, if a Target has that name too.")


@click.command()
@click.argument("name")
@_definition_option
@json_option
def history(name: str, definition: bool, as_json: bool) -> None:
    """List the versions of a name or a definition. Other commands take one as NAME@NUMBER."""
    rows = [
        {"version": each.number, "id": each.id, "author": each.author, "time": each.time.isoformat(timespec="seconds")}
        | {"reason": each.reason, "invalid": each.invalid}
        for each in open_store().history(name, definition=definition)
    ]
    if as_json:
        say_json(rows)
        return
    keys = [key for key in rows[0] if key != "invalid" or any(row[key] for row in rows)]
    shown = (row | {"id": str(row["id"] or "removed")[:12]} for row in rows)
    say(table([[key.upper() for key in keys], *([row[key] for key in keys] for row in shown)]))


@click.command()
@click.argument("first")
@click.argument("second", required=False)
@_definition_option
@json_option
def diff(first: str, second: str | None, definition: bool, as_json: bool) -> None:
    """Show the steps, parameters and code in which two Targets or definitions differ.

    With one name, its last two versions are compared.
    """
    store = open_store()
    if second is None and len(versions := store.history(first, definition=definition)) < 2:
        raise TargetsError(f"{first!r} has only one version; give a second Target to compare it with")
    found = store.diff(*(versions[-2:] if second is None else (first, second)), definition=definition)
    if as_json:
        say_json(asdict(found))
    else:
        say(found)


@click.command("name")
@click.argument("name")
@click.argument("target")
@reason_option
@click.option("--overwrite", is_flag=True, help="Move the name, if it is in use.")
def name_(name: str, target: str, reason: str | None, overwrite: bool) -> None:
    """Give a name to a Target, which is a name, NAME@NUMBER or an id."""
    found = (store := open_store())[target]
    require_free(store, name, found, overwrite)
    store.name(name, found, reason=reason)
    note(f"{name} is now {found.id[:12]}")


@click.command()
@click.argument("name")
@click.argument("version", type=int)
@reason_option
@_definition_option
def restore(name: str, version: int, reason: str | None, definition: bool) -> None:
    """Move a name or a definition back to an earlier version. That is a new version, so nothing is lost."""
    (store := open_store()).restore(name, version, reason=reason, definition=definition)
    note(store.history(name, definition=definition)[-1])


@click.command()
@click.argument("names", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every name that is stale.")
@click.option("--process", is_flag=True, help="Also compute the rows that the changes reach.")
@reason_option
def refresh(names: tuple[str, ...], everything: bool, process: bool, reason: str | None) -> None:
    """Repeat requests on today's names and definitions. A name moves to the result; an id only gives its id."""
    if bool(names) == everything:
        raise click.UsageError("give names, or --all")
    store, failed = open_store(), False
    for name in names or [each.name for each in store.listing() if each.moved]:
        try:
            _refresh(store, name, process, reason)
        except TargetsError as error:
            note(f"error: {name}: {error}")
            failed = True
    if failed:
        click.get_current_context().exit(1)


def _refresh(store: "Store", name: str, process: bool, reason: str | None) -> None:
    old = store[name]
    moves, new = old.moved, old.refresh()
    report = f": {new.process()}" if process else ""
    if moves and is_name(store, name):
        store.name(name, new, reason=reason or f"refreshed for {', '.join(each.now.address for each in moves)}")
    say(f"{name} {'is refreshed as' if moves else 'is current,'} {new.id[:12]}{report}")


@click.command()
@click.argument("version")
@click.option("--reason", help="What is wrong with it.")
@click.option("--revoke", is_flag=True, help="Mark it as valid again.")
@_definition_option
def invalidate(version: str, reason: str | None, revoke: bool, definition: bool) -> None:
    """Mark a catalog or a definition as invalid, and list its dependents. VERSION is NAME, NAME@NUMBER or an id."""
    if bool(reason) == revoke:
        raise click.UsageError("give either --reason or --revoke")
    store = open_store()
    if reason:
        _list(store.invalidate(version, reason, definition=definition))
    else:
        store.revalidate(version, definition=definition)
    note(f"{version} is marked {'invalid' if reason else 'valid again'}")


@click.command()
@click.argument("version")
@_definition_option
@json_option
def dependents(version: str, definition: bool, as_json: bool) -> None:
    """List the saved Targets that rest on a Target or a definition."""
    found = open_store().dependents(version, definition=definition)
    if as_json:
        say_json([{"id": id, "names": names} for id, names in found.items()])
    else:
        _list(found)


def _list(found: dict[str, list[str]]) -> None:
    if named := sorted((name, id[:12]) for id, names in found.items() for name in names):
        say(table([("DEPENDENT", "ID"), *named]))
    note(f"dependents: {len(named):,} named, {sum(not names for names in found.values()):,} without a name")


@click.command()
@click.argument("name")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A file, from which `load` makes it again.")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def recipe(name: str, output: Path | None, overwrite: bool) -> None:
    """Show how a Target is made, or write its whole recipe to a file."""
    target = open_store()[name]
    if output:
        target.export_recipe(output, overwrite=overwrite)
        note(f"wrote {output}, Target {target.id[:12]}")
    else:
        say(target.recipe)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", "-n", help="What to call the Target.")
@click.option("--inputs", type=click.Path(path_type=Path), help="The input files' folder; by default, the recipe's.")
@click.option("--trust", is_flag=True, help="Let its code run, for all who use the store. Read it first.")
def load(file: Path, name: str | None, inputs: Path | None, trust: bool) -> None:
    """Make a recipe's Target in this store, and ingest the input files that it lacks. Prints the id."""
    say(open_store(create=True).load_recipe(file, name, inputs=inputs, trust=trust).id)
