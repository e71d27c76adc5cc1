"""A segment: rows that were ingested together, in sky order. A source is a segment and a position in it."""

from dataclasses import dataclass

from targets.columns import Attribute
from targets.memo import cached_property
from targets.model.identity import Node, record

INPUT_ROW = "input_row"
MOST_ROWS = 2**32 - 1


@record
@dataclass(frozen=True)
class StoredColumn:
    attribute: Attribute
    content: str  # SHA-256 of its values and nulls
    listed: bool = True  # among the catalog's own columns, as `input_row` and converted roles are not
    original_name: str | None = None  # where it had to give way to a role or to `input_row`


@record
@dataclass(frozen=True)
class Role:
    attribute: Attribute  # under the role's name, in its unit
    source: str  # the input's column
    converted: bool = False  # stored under the role's name; otherwise the source column serves
    form: str | None = None  # the source's unit, such as "h:m:s", where it is text or had to be inferred
    parts: tuple[tuple[str, float], ...] = ()  # of an angle split over columns, each with its worth in degrees
    frame: str | None = None  # of a position that was not given in ICRS


@record
@dataclass(frozen=True, eq=False)
class Segment(Node):
    family = "segment"

    rows: int
    columns: tuple[StoredColumn, ...]
    roles: tuple[Role, ...] = ()
    rows_without_position: int = 0

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        stored = {column.attribute.name: column.attribute for column in self.columns}
        return stored | {role.attribute.name: role.attribute for role in self.roles}

    @cached_property
    def places(self) -> dict[str, int]:
        """Which column holds each attribute."""
        places = {column.attribute.name: place for place, column in enumerate(self.columns)}
        return places | {role.attribute.name: places[role.source] for role in self.roles if not role.converted}
