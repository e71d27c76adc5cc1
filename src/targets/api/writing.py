"""A catalog's rows to a file, with its id, its recipe, and a mark on the columns that are its position."""

import os
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from targets import formats
from targets.formats.arrays import with_declarations
from targets.model import graph
from targets.model.populations import population
from targets.planning.relations import by_role

if TYPE_CHECKING:
    from targets.api.handles import Catalog
    from targets.api.target import Target

_POSITION = ("ra", "dec")


def write_catalog(catalog: "Catalog", path: str | os.PathLike[str], format: str | None, overwrite: bool) -> None:
    rows = catalog
    if formats.check_destination(path, format, overwrite) == "hats" and "ra" in catalog.roles:
        held = [*_position_columns(catalog._node).values(), *catalog.attributes]
        rows = catalog.pull([*catalog.attributes, *(role for role in _POSITION if role not in held)], save=False)
    schema, batches = rows._batches()
    for name, role in _position_columns(rows._node).items():
        epoch, *others = {part.base.epoch for part in population(rows._node).parts}
        epoch = None if others else epoch
        marked = with_declarations(
            schema.field(name), role=role, epoch=f"J{epoch}" if isinstance(epoch, float) else None
        )
        schema = schema.set(schema.get_field_index(name), marked)
    formats.write(path, with_recipe(schema, catalog), batches, format=format, overwrite=overwrite)


def with_recipe(schema: pa.Schema, target: "Target[Any]") -> pa.Schema:
    return schema.with_metadata({"target": target.id, "recipe": target.recipe})


def _position_columns(node: graph.Catalog) -> dict[str, str]:
    """The roles ra and dec, by the first attribute that holds each unchanged."""
    sources = population(node)
    roles = {
        by_role(sources.scope[role]): role for role in _POSITION if role in sources.roles and role in sources.scope
    }
    return {name: roles.pop(own) for name, expr in node.outputs.items() if (own := by_role(expr)) in roles}
