"""The commands that give a catalog a new version: with a caveat, an edit, or fewer rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from targets.cli.naming import is_name, require_free
from targets.cli.options import find_catalog, open_store, pairs, parameters, set_option, split_list, where_option
from targets.cli.terminal import note, say
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Catalog


def _naming_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--overwrite", is_flag=True, help="Move that name, if it exists.")(command)
    return click.option("--save-as", metavar="NAME", help="Leave NAME as it is, and give the result this one.")(command)


def _correcting_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--reason", required=True, help="It stays with the rows as a caveat.")(
        _naming_options(command)
    )
    return click.option("--where", "-w", required=True, metavar="CRITERION", help="The rows to change.")(command)


def _revise(name: str, change: Callable[["Catalog"], "Catalog"], save_as: str | None, overwrite: bool) -> None:
    """The name moves on to the result; an id has nothing to move."""
    store = open_store()
    result = change(old := find_catalog(store, name))
    require_free(store, save_as, result, overwrite or save_as == name)
    if called := save_as or (is_name(store, name) and name):
        store[called] = result
        note(f"{called!r} is now Target {result.id[:12]}, made from {old.id[:12]}")
    say(result.id)


@click.command()
@click.argument("name")
@click.argument("attributes", nargs=-1)
@where_option
@click.option("--message", "-m", required=True, help="What users of these values should know.")
@set_option
@_naming_options
def caveat(name: str, attributes: Any, where: str | None, message: str, settings: Any, **naming: Any) -> None:
    """Tie a message to some attributes' values, or with none to whole rows. NAME moves on to the result."""
    given = parameters(settings)
    _revise(name, lambda old: old.caveat(split_list(attributes), where, message, given), **naming)


@click.command()
@click.argument("name")
@click.argument("assignments", nargs=-1, required=True, metavar="ATTRIBUTE=EXPRESSION", callback=pairs)
@_correcting_options
def edit(name: str, assignments: list[tuple[str, str]], where: str, reason: str, **naming: Any) -> None:
    """Set attributes for the rows of a criterion. NAME moves on to the result; the ingested data stays untouched."""
    if len(values := dict(assignments)) < len(assignments):
        raise TargetsError("an attribute is given two values; give each one")
    _revise(name, lambda old: old.edit(values, where=where, reason=reason), **naming)


@click.command()
@click.argument("name")
@_correcting_options
def drop(name: str, where: str, reason: str, **naming: Any) -> None:
    """Drop the rows of a criterion. NAME moves on to the result; the ingested data stays untouched."""
    _revise(name, lambda old: old.drop(where=where, reason=reason), **naming)
