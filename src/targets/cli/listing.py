"""The commands that say what a store holds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import targets
from targets.cli.options import has_store, json_option, open_store, store_folder
from targets.cli.terminal import note, say, say_json, table

if TYPE_CHECKING:
    from targets.api.versions import Entry
    from targets.model.definitions import Definition


@click.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the named Targets and the definitions."""
    found = []
    if has_store():
        store = open_store()
        found = [each._asdict() | {"created": each.created.isoformat(timespec="seconds")} for each in store.listing()]
        found += [_definition_summary(store.history(name, definition=True)[-1]) for name in store.definitions]
    if as_json:
        say_json(found)
    elif found:
        keys = ("name", "kind", "id", "author", "created", "state", "what")
        say(table([[key.upper() for key in keys], *([_short(key, each.get(key)) for key in keys] for each in found)]))
    else:
        note(f"nothing in {store_folder()} yet; try `targets demo` or `targets ingest`")


@click.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Describe a Target, by name or id, or a definition, with its code. Nothing runs."""
    from targets.api.versions import definition_for

    store = open_store()
    version = None if name in store else definition_for(store._session, name)
    details = _definition_details(version) if version else _details(name, store[name])
    if as_json:
        say_json(details)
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
    causes = {"moved": list(map(str, target.moved)), "invalid": list(map(str, target.invalid))}
    return {
        "name": name,
        "kind": kind,
        "id": target.id,
        "what": target.label,
        **origin,
        "state": target.state,
        **causes,
    }


def _definition_summary(version: "Entry") -> dict[str, Any]:
    summary = {
        "name": version.name,
        "kind": "definition",
        "id": version.id,
        "what": str(version.definition or "removed"),
    }
    origin = {"author": version.author, "created": version.time.isoformat(timespec="seconds")}
    return summary | origin | {"state": "invalid" if version.invalid else "current" if version.is_current else "stale"}


def _details(name: str, target: "targets.Target[Any]") -> dict[str, Any]:
    from targets.api.recipes import uses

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
    return details | {"parameters": target.parameters, "dependencies": dependencies} | _code(*uses(target._node))


def _code(definitions: list["Definition"], parameters: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    from targets.api.recipes import code_of, snapshots_of

    libraries = sorted({name for each in snapshots_of(definitions, parameters) for name in each.libraries})
    return {"libraries": libraries, "code": code} if (code := code_of(definitions, parameters)) else {}


def _definition_details(version: "Entry") -> dict[str, Any]:
    details = _definition_summary(version) | {"version": version.number, "reason": version.reason}
    if (definition := version.definition) is None:
        return details
    provides = [{"name": each.name, "unit": each.unit, "description": each.description} for each in definition.provides]
    details |= {"invalid": version.invalid, "provides": provides, "parameters": dict(definition.defaults)}
    return details | _code([definition], definition.defaults)


def _short(key: str, value: Any) -> Any:
    return value[:12] if key == "id" else value[:10] if key == "created" and value else value
