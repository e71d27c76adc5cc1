"""The Targets that hold or choose sources."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from targets.columns import Attribute, promote
from targets.errors import TargetsError
from targets.expressions.binding import require_condition
from targets.expressions.text import name_of, render
from targets.expressions.tree import Expr, Ref
from targets.memo import cached_property
from targets.model.graph import Catalog, Target
from targets.model.identity import record
from targets.model.populations import Part, Population
from targets.model.segments import Segment

_SMALL_ROWS, _BUNDLED_ROWS, _FEWEST_BUNDLED = 1 << 14, 1 << 17, 4


@record
@dataclass(frozen=True, eq=False)
class Ingested(Population):
    """The first segment names the attributes and roles; each type is wide enough for all segments."""

    segments: tuple[Segment, ...]
    epoch: float | str | None = None  # a year, or the attribute that holds it
    nulls: tuple[tuple[str, tuple[float | str, ...]], ...] = ()  # as declared, for appends
    origin: Target | None = None  # the aggregate whose rows these are

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return tuple(Part(self, segment) for segment in self.segments)

    @cached_property
    def bundles(self) -> tuple[range, ...]:
        """The places of runs of small segments, as many appends leave. Each run is quicker to read as one."""
        found, start, rows = [], 0, 0
        for place, segment in enumerate(self.segments):
            if segment.rows > _SMALL_ROWS or rows + segment.rows > _BUNDLED_ROWS:
                found.append(range(start, place))
                start, rows = place + (segment.rows > _SMALL_ROWS), 0
            rows += segment.rows * (place >= start)
        return tuple(each for each in (*found, range(start, len(self.segments))) if len(each) >= _FEWEST_BUNDLED)

    @property
    def rows(self) -> int:
        return sum(segment.rows for segment in self.segments)

    @cached_property
    def dependencies(self) -> tuple[Target, ...]:
        return (self.origin,) if self.origin else ()

    @property
    def places(self) -> dict[str, int]:
        return self.segments[0].places

    @cached_property
    def roles(self) -> dict[str, str]:
        return {role.attribute.name: role.source for role in self.segments[0].roles}

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        listed = (column.attribute.name for column in self.segments[0].columns if column.listed)
        return {name: self.scope[name] for name in listed}

    @cached_property
    def scope(self) -> dict[str, Expr]:
        return {name: Ref(self, name) for name in self._attributes}

    def attribute(self, name: str) -> Attribute:
        return self._attributes[name]

    @cached_property
    def _attributes(self) -> dict[str, Attribute]:
        return {
            name: replace(attribute, type=promote(segment.attributes[name].type for segment in self.segments))
            for name, attribute in self.segments[0].attributes.items()
        }

    @property
    def label(self) -> str:
        return f"ingested catalog of {self.rows:,} rows"


@record
@dataclass(frozen=True, eq=False)
class Filter(Catalog):
    parent: Catalog
    criterion: Expr

    def __post_init__(self) -> None:
        require_condition(self.criterion)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.criterion,)

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, criterion=change(self.criterion))

    @property
    def label(self) -> str:
        return f"filter {render(self.criterion)}"


@record
@dataclass(frozen=True, eq=False)
class Ordered(Catalog):
    """Sorted, with nulls last and ties in the parent's order; then cut to a limit."""

    parent: Catalog
    keys: tuple[tuple[Expr, bool], ...] = ()  # the flag says descending
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.limit is not None and (type(self.limit) is not int or self.limit < 0):
            raise TargetsError(f"limit is a number of rows, 0 or more, not {self.limit!r}")
        for key in self.expressions:
            if key.type.width is not None:
                raise TargetsError(f"cannot order by the vector {render(key)}; pick an element, such as flux[0]")

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(key for key, _ in self.keys)

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, keys=tuple((change(key), descending) for key, descending in self.keys))

    @property
    def label(self) -> str:
        keys = ", ".join(render(key) + " DESC" * descending for key, descending in self.keys)
        return " ".join([f"order by {keys}"] * bool(keys) + [f"limit {self.limit}"] * (self.limit is not None))


@record
@dataclass(frozen=True, eq=False)
class Select(Catalog):
    """Attributes from any Targets of the population, under these names, for the parent's sources."""

    parent: Catalog
    columns: tuple[tuple[str, Expr], ...]

    def __post_init__(self) -> None:
        names = [name for name, _ in self.columns]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise TargetsError(f"{twice!r} is asked for twice; rename one with AS")

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        return dict(self.columns)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(expr for _, expr in self.columns)

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, columns=tuple((name, change(expr)) for name, expr in self.columns))

    @property
    def label(self) -> str:
        entries = [name if name_of(expr) == name else f"{render(expr)} AS {name}" for name, expr in self.columns[:8]]
        rest = f" and {len(self.columns) - 8} more" if len(self.columns) > 8 else ""
        return f"select {', '.join(entries) or 'sources'}{rest}"
