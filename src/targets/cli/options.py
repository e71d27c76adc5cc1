"""Reading what is typed on the command line."""

import ast
import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import targets

if TYPE_CHECKING:
    from targets import Catalog, Store

# Quoted text is one token, so that its commas and brackets do not count
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)


class Address(NamedTuple):
    folder: Path
    database: str
    broker: str


def address() -> Address:
    found: Address = click.get_current_context().obj
    return found


def store_folder() -> Path:
    return address().folder


def has_store() -> bool:
    return any((store_folder() / name).exists() for name in ("targets.json", "targets.sqlite"))


def names_file(name: str) -> bool:
    """Or a folder; but a name in the store comes first."""
    return os.path.exists(name) and not (has_store() and name in open_store())


def open_store(*, create: bool = False) -> "Store":
    if not create and not has_store():
        raise targets.TargetsError(f"there is no store in {store_folder()}; ingest a catalog first, or give --store")
    return click.get_current_context().with_resource(targets.open(*address()))


def find_catalog(store: "Store", name: str) -> "Catalog":
    if os.path.isfile(name) and name not in store:
        raise targets.TargetsError(f"{name} is a file; first run `targets ingest {shlex.quote(name)} --name NAME`")
    if not isinstance(target := store[name], targets.Catalog):
        raise targets.TargetsError(f"{name!r} is a view, not a catalog; see `targets list`")
    return target


def pairs(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    if wrong := [text for text in given if "=" not in text[1:]]:
        raise click.BadParameter(f"{wrong[0]!r} is not {option.metavar}")
    return [(name.strip(), value.strip()) for name, value in (text.split("=", 1) for text in given)]


def value_of(text: str) -> Any:
    """A number, a list, True or False where it reads as one; else the text."""
    try:
        text = text.capitalize() if text.lower() in ("true", "false") else text
        return float(text) if text.lstrip("+-") in ("inf", "nan") else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def split_list(given: tuple[str, ...]) -> list[str] | None:
    """At the commas that are not inside brackets or quotes."""
    entries = []
    for text in given:
        entries.append("")
        depth = 0
        for token in _TOKENS.findall(text):
            depth += (token in "([") - (token in ")]")
            if token == "," and not depth:
                entries.append("")
            else:
                entries[-1] += token
    return [entry.strip() for entry in entries if entry.strip()] if given else None


set_option = click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", callback=pairs, help="A parameter's value. Repeatable."
)
where_option = click.option("--where", "-w", metavar="CRITERION", help="Only the sources that pass it.")
save_as_option = click.option("--save-as", metavar="NAME", help="Give the result a name in the store.")
reason_option = click.option("--reason", metavar="TEXT", help="Why, for the history.")
json_option = click.option("--json", "as_json", is_flag=True, help="For programs to read.")


def parameters(settings: list[tuple[str, str]]) -> dict[str, Any]:
    return {name: value_of(text) for name, text in settings}
