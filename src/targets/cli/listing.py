"""The commands that say what a store holds."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

import targets
from targets.cli.options import has_store, json_option, open_store, store_folder
from targets.cli.terminal import note, say, table

if TYPE_CHECKING:
    from targets.model.definitions import Definition


@click.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the named Targets and the definitions."""
    found = []
    if has_store():
        store = open_store()
        found = [_summary(name, store[name]) for name in store]
        found += [_definition_summary(name, definition) for name, definition in store.definitions.items()]
    if as_json:
        click.echo(json.dumps(found, indent=1))
    elif found:
        keys = ("name", "kind", "id", "author", "created", "what")
        say(table([[key.upper() for key in keys], *([_short(key, each.get(key)) for key in keys] for each in found)]))
    else:
        note(f"nothing in {store_folder()} yet; try `targets demo` or `targets ingest`")


@click.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Describe a Target, by name or id, or a definition, with its code. Nothing runs."""
    store = open_store()
    definition = None if name in store else store.definitions.get(name)
    details = _definition_details(name, definition) if definition else _details(name, store[name])
    if as_json:
        click.echo(json.dumps(details, indent=1, default=_plain))
        return
    say(f"{details.pop('name')}: {details.pop('kind')}, {details.pop('what')}")
    for key, value in details.items():
        title = key.replace("_", " ")
        if isinstance(value, list) and value and isinstance(value[0], dict):
            say(f"{title}:\n" + table([[_short(k, v) for k, v in row.items()] for row in value], "  "))
        elif isinstance(value, dict) and value:
            say(f"{title}: " + ", ".join(f"{k}={v}" for k, v in value.items()))
        elif value:
            say(f"{title}: {', '.join(value) if isinstance(value, list) else value}")


def _summary(name: str, target: "targets.Target[Any]") -> dict[str, Any]:
    kind = "catalog" if isinstance(target, targets.Catalog) else "map"
    origin = {"author": target.author, "created": (when := target.created) and when.isoformat(timespec="seconds")}
    return {"name": name, "kind": kind, "id": target.id, "what": target.label, **origin}


def _definition_summary(name: str, definition: "Definition") -> dict[str, Any]:
    return {"name": name, "kind": "definition", "id": definition.id, "what": str(definition)}


def _details(name: str, target: "targets.Target[Any]") -> dict[str, Any]:
    details = _summary(name, target)
    if isinstance(target, targets.Catalog):
        if not target.dependencies:
            details |= {key: getattr(target.report, key) for key in ("rows", "rows_without_position", "epoch")}
        attributes = [
            {
                "name": each.name,
                "type": str(each.type),
                "unit": each.unit,
                "ucd": each.ucd,
                "description": each.description,
            }
            for each in target.schema.values()
        ]
        details |= {"roles": target.roles, "attributes": attributes, "derivable": target.derivable}
    dependencies = [{"id": each.id, "what": each.label} for each in target.dependencies]
    return details | {"parameters": target.parameters, "dependencies": dependencies} | _code(*_used_by(target))


def _used_by(target: "targets.Target[Any]") -> tuple[list["Definition"], list[tuple[str, Any]]]:
    """The definitions and parameters in its whole graph."""
    from targets.model.calculations import Calculate
    from targets.model.graph import dependencies_first

    steps = [each for each in dependencies_first(target._node) if isinstance(each, Calculate)]
    return [each.definition for each in steps], [pair for each in steps for pair in each.parameters]


def _code(definitions: list["Definition"], parameters: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """All that would run: calculators, their setups and stored objects. It is only read."""
    from targets.model.definitions import Calculator
    from targets.model.parameters import StoredObject
    from targets.snapshots import Snapshot, source_text

    titles = {value.snapshot: f"parameter {name}" for name, value in parameters if isinstance(value, StoredObject)}
    for each in definitions:
        if isinstance(each, Calculator) and isinstance(each.code, Snapshot):
            titles[each.code] = str(each)
        if isinstance(each, Calculator) and each.setup:
            titles[each.setup.code] = f"setup of {each.name}"
    code = "".join(f"\n# {title}\n{source_text(snapshot)}" for snapshot, title in titles.items())
    return {"libraries": sorted({name for each in titles for name in each.libraries}), "code": code} if code else {}


def _definition_details(name: str, definition: "Definition") -> dict[str, Any]:
    provides = [{"name": each.name, "unit": each.unit, "description": each.description} for each in definition.provides]
    details = _definition_summary(name, definition) | {"provides": provides, "parameters": dict(definition.defaults)}
    return details | _code([definition], definition.defaults)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _short(key: str, value: Any) -> Any:
    return value[:12] if key == "id" else value[:10] if key == "created" and value else value
