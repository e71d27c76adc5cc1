"""The commands that add catalogs and definitions."""

import ast
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from targets.cli.options import address, open_store, pairs, parameters, reason_option, set_option, split_list, value_of
from targets.cli.terminal import note, say
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Store

Pairs = list[tuple[str, str]]


def describing(command: Any) -> Any:
    """The options that say what a catalog's columns hold."""
    for option in (
        click.option("--frame", help="Of the positions, if the input omits it: galactic, B1950, 'FK5 J1975'."),
        click.option("--epoch", metavar="YEAR|COLUMN", help="The epoch of the positions."),
        _repeated("--null", "COLUMN=VALUE", "A value for none; * is all columns."),
        _repeated("--unit", "COLUMN=UNIT", "A unit that the input omits."),
        _repeated("--role", "ROLE=COLUMN", "Such as redshift=Z, or ra=H,M,S."),
    ):
        command = option(command)
    return command


def _repeated(name: str, metavar: str, help: str) -> Any:
    return click.option(name, multiple=True, metavar=metavar, callback=pairs, help=help)


def described(role: Pairs, unit: Pairs, null: Pairs, epoch: str | None, frame: str | None) -> dict[str, Any]:
    return {
        "roles": {key: _role_columns(key, text) for key, text in role},
        "units": dict(unit),
        "nulls": {column: [text for key, text in null if key == column] for column, _ in null},
        "epoch": epoch and value_of(epoch),
        "frame": frame,
    }


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--name", "-n", required=True, help="What to call the catalog.")
@describing
@click.option("--table", metavar="NAME|NUMBER", help="Which of several tables in a file.")
@click.option("--append", is_flag=True, help="Add the rows to the catalog of this name.")
@click.option("--replace", is_flag=True, help="Move the name to the new catalog.")
@reason_option
def ingest(
    files: tuple[str, ...],
    name: str,
    table: str | None,
    append: bool,
    replace: bool,
    reason: str | None,
    **columns: Any,
) -> None:
    """Copy catalog files or URLs into the store, as one catalog. --role, --unit and --null may be repeated."""
    catalog = open_store(create=True).ingest(
        list(files) if len(files) > 1 else files[0],
        name,
        **described(**columns),
        table=int(table) if table and table.isdecimal() else table,
        append=append,
        replace=replace,
        reason=reason,
    )
    say(f"{name} ({catalog.id[:12]}): {catalog.report}")


@click.command()
@click.argument("url")
@click.option("--name", "-n", required=True, help="What to call the catalog.")
@click.option("--table", help="Of a database or a TAP service, such as gaiadr3.gaia_source.")
@click.option("--key", help="A unique column, if the table declares none.")
@click.option("--frozen", is_flag=True, help="It never changes, so keep the rows that are fetched.")
@click.option("--max-rows", type=int, help="The most that one request may fetch.")
@describing
@click.option("--replace", is_flag=True, help="Move the name to the new catalog.")
def attach(
    url: str,
    name: str,
    table: str | None,
    key: str | None,
    frozen: bool,
    max_rows: int | None,
    replace: bool,
    **columns: Any,
) -> None:
    """Use a table where it is: in PostgreSQL, SQLite, a TAP service, or a HATS or Parquet folder."""
    catalog = open_store(create=True).attach(
        url, name, table=table, key=key, frozen=frozen, max_rows=max_rows, replace=replace, **described(**columns)
    )
    say(f"{name} ({catalog.id[:12]}): {catalog.report}")


def _role_columns(role: str, text: str) -> str | list[str] | None:
    if role in ("ra", "dec") and "," in text:
        return [name.strip('"') for name in split_list((text,)) or ()]
    return text or None


@click.command(context_settings={"ignore_unknown_options": True})  # an expression may start with a minus
@click.argument("name", required=False)
@click.argument("expression", required=False)
@click.option("--unit", help="The attribute's unit.")
@click.option("--description", help="One line about it.")
@set_option
@click.option("--file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Python with calculators.")
@reason_option
def define(
    name: str | None,
    expression: str | None,
    unit: str | None,
    description: str | None,
    settings: list[tuple[str, str]],
    file: Path | None,
    reason: str | None,
) -> None:
    """Define an attribute by an expression, or several by a Python file.

    The file runs with `store` already open, to use `@store.calculator` and `store.define`. If it uses neither, each
    of its functions becomes a calculator, except `main` and those whose names start with an underscore.
    """
    from targets.api.ingesting import check_reason
    from targets.storage.history import for_reason

    if (name or unit or description or settings) if file else not (name and expression):
        raise click.UsageError("give NAME and EXPRESSION, or only --file")
    if mistyped := [word for word in (name, expression) if word and word.startswith("--")]:
        raise click.NoSuchOption(mistyped[0])
    store = open_store(create=True)
    before = store.definitions
    if file:
        with for_reason(check_reason(reason)):
            _define_from(file, store)
    elif name and expression:
        store.define(
            name, expression, unit=unit, description=description, parameters=parameters(settings), reason=reason
        )
    changed = [key for key, definition in store.definitions.items() if before.get(key) != definition]
    note(f"defined {', '.join(changed)}" if changed else f"nothing new to define in {store.folder}")


def _define_from(file: Path, store: "Store") -> None:
    # For a file that calls targets.open() itself
    os.environ.update(TARGETS_STORE=str(store.folder), TARGETS_DATABASE=address().database)
    sys.path.insert(0, str(file.parent.absolute()))
    try:
        tree = ast.parse(file.read_bytes(), str(file))
        namespace: dict[str, Any] = runpy.run_path(str(file), {"store": store}, "__calculators__")
    except TargetsError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f", line {lines[-1]}" if lines else ""
        raise TargetsError(f"{file}{place}: {type(error).__name__}: {error}") from None
    if not any(isinstance(node, ast.Attribute) and node.attr in ("calculator", "define") for node in ast.walk(tree)):
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and node.name != "main":
                store.calculator(namespace[node.name])
