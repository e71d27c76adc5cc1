"""A catalog's rows to a file or to PostgreSQL, with its id, its recipe, and a mark on the columns of its position."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from targets import formats
from targets.api.recipes import publishable
from targets.api.tracing import mentions
from targets.columns import Type
from targets.errors import TargetsError
from targets.formats.arrays import properties, with_declarations
from targets.model import graph
from targets.model.populations import population
from targets.planning.relations import by_role

if TYPE_CHECKING:
    from targets.api.handles import Catalog
    from targets.api.target import Target

_POSITION = ("ra", "dec")
_MOST_MENTIONED = 100


@dataclass(frozen=True, repr=False)  # a URL may hold a password
class Destination:
    place: str | os.PathLike[str]
    format: str | None
    overwrite: bool
    table: str | None = None

    @property
    def is_database(self) -> bool:
        return isinstance(self.place, str) and bool(re.match(r"postgres(ql(\+psycopg)?)?://", self.place))

    def check(self) -> str:
        """Raise what `write` would, before any work is spent on the rows. Gives the format's name."""
        if not self.is_database:
            if self.table is not None:
                raise TargetsError("a table is named only for PostgreSQL; write to postgresql://user@host/database")
            return formats.check_destination(self.place, self.format, self.overwrite)
        if self.format is not None:
            raise TargetsError("a format is for a file; leave it out to write to PostgreSQL")
        from targets.outside.databases import postgresql_writer

        postgresql_writer.check_destination(str(self.place), self.table, self.overwrite)
        return "postgresql"

    def write(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        if self.is_database:
            from targets.outside.databases import postgresql_writer

            postgresql_writer.write(str(self.place), self.table, schema, batches, _keys(schema), self.overwrite)
        else:
            formats.write(self.place, schema, batches, format=self.format, overwrite=self.overwrite)


def write_catalog(catalog: "Catalog", destination: Destination) -> None:
    rows = catalog
    if destination.check() == "hats" and "ra" in catalog.roles:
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
    destination.write(with_recipe(schema, catalog), batches)


def with_recipe(schema: pa.Schema, target: "Target[Any]") -> pa.Schema:
    return schema.with_metadata({"target": target.id, "recipe": "\n".join([target.recipe, *caveat_lines(target)])})


def caveat_lines(target: "Target[Any]") -> list[str]:
    return [f"Caveat: {publishable(line)}" for line in mentions(target, _MOST_MENTIONED)]


def _keys(schema: pa.Schema) -> list[str]:
    """The attributes that may tell the sources apart."""
    types = {field: Type.from_arrow(field.type) for field in schema}
    fit = [field for field, type_ in types.items() if type_.is_text or (type_.is_integer and not type_.width)]
    declared = [field.name for field in fit if properties(field).get("ucd", "").lower() == "meta.id;meta.main"]
    return declared or [field.name for field in fit if re.fullmatch(r"(source|obj(ect)?)?_?id", field.name.lower())]


def _position_columns(node: graph.Catalog) -> dict[str, str]:
    """The roles ra and dec, by the first attribute that holds each unchanged."""
    sources = population(node)
    roles = {
        by_role(sources.scope[role]): role for role in _POSITION if role in sources.roles and role in sources.scope
    }
    return {name: roles.pop(own) for name, expr in node.outputs.items() if (own := by_role(expr)) in roles}
