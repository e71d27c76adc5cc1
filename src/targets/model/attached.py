"""A table that stays where it is, and the rows that one request fetched from it."""

import uuid
from dataclasses import dataclass, field, replace
from typing import cast

from targets.columns import Attribute, Column
from targets.memo import cached_property
from targets.model.catalogs import Ingested
from targets.model.identity import canonical, digest, record
from targets.model.populations import Part
from targets.model.segments import INPUT_ROW, Role, Segment, StoredColumn


@record
@dataclass(frozen=True, eq=False, kw_only=True)
class Attached(Ingested):
    """Its one segment has its attributes and roles, and no rows. A source's `input_row` is its key, or a hash of it."""

    url: str  # without secrets
    choice: str = ""  # a digest of what the URL's query chose
    edition: str = ""  # of a frozen table's local files, as they were when it was attached
    table: str | None = None
    hints: str = ""  # its backend's
    key: str  # as the source names it
    factors: tuple[tuple[str, float], ...] = ()  # of the converted roles that are one column times a number
    declared: str = "{}"  # the roles, units and frame as they were given, in JSON
    frozen: bool = False
    max_rows: int | None = None

    @property
    def shape(self) -> Segment:
        return self.segments[0]

    @property
    def attached(self) -> tuple["Attached", ...]:
        return (self,)

    @cached_property
    def origin_id(self) -> str:
        """The same for all that fetch the same rows."""
        return digest(canonical([self.url, self.choice, self.edition, self.table, self.key, self.shape.id]))

    @cached_property
    def converted(self) -> dict[str, Role]:
        return {role.attribute.name: role for role in self.shape.roles if role.converted}

    @cached_property
    def originals(self) -> dict[str, Attribute]:
        """The source's own columns, as it names them, by their names here."""
        own = (each for each in self.shape.columns if each.attribute.name not in (INPUT_ROW, *self.converted))
        return {c.attribute.name: replace(c.attribute, name=c.original_name or c.attribute.name) for c in own}

    def original(self, name: str) -> Attribute | None:
        """None for an attribute that is worked out here."""
        return self.originals.get(self.shape.columns[self.places[name]].attribute.name)

    def made_from(self, name: str) -> list[str]:
        """The source's columns that an attribute needs."""
        if original := self.original(name):
            return [original.name]
        if name == INPUT_ROW:
            return [self.key]
        roles = [name] if name in dict(self.factors) else ["ra", "dec"]
        parts = (part for role in roles for part, _ in self.converted[role].parts)
        known = {each.name for each in self.originals.values()}
        return [
            *(self.originals[self.converted[role].source].name for role in roles),
            *filter(known.__contains__, parts),
        ]

    @property
    def title(self) -> str:
        return f"{self.table} at {self.url}" if self.table else self.url

    @property
    def label(self) -> str:
        return f"attached table {self.title}" + ", frozen" * self.frozen


@dataclass(frozen=True, eq=False, kw_only=True)
class Held(Segment):
    """Fetched rows, in memory for as long as their request runs."""

    shape: Segment
    values: dict[int, Column] = field(repr=False)  # by place; only those that the request reads
    is_in_sky_order: bool = False  # otherwise in the order of their keys

    @cached_property
    def id(self) -> str:
        return uuid.uuid4().hex


@dataclass(frozen=True, eq=False, kw_only=True)
class Fetched(Ingested):
    """Stands where an attached table stood. Never saved; what rests on it is reused only by its inputs."""

    source: Attached
    query: str

    @staticmethod
    def of(
        source: Attached, values: dict[str, Column], computed: list[Attribute], query: str, is_in_sky_order: bool
    ) -> "Fetched":
        """`computed` are the expressions that the source worked out."""
        shape, rows = source.shape, len(values[INPUT_ROW])
        columns = (*shape.columns, *(StoredColumn(each, "", listed=False) for each in computed))
        held = Held(rows, columns, shape.roles, shape=shape, values={}, is_in_sky_order=is_in_sky_order)
        held.values.update((held.places[name], column) for name, column in values.items())
        return Fetched((held,), source.epoch, source=source, query=query)

    @cached_property
    def id(self) -> str:
        return digest(f"fetched from {self.source.id}")

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return (Part(self, self.segments[0], is_passing=True),)

    def release(self) -> None:
        """Graphs refer to themselves, and are remembered by caches; its rows need not wait for those."""
        cast(Held, self.segments[0]).values.clear()

    @property
    def label(self) -> str:
        return f"fetch from {self.source.url}: {self.query}"
