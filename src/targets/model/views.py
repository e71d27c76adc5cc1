"""The Targets that reduce sources to a value for each cell: pictures, and catalogs of groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

from targets.columns import Attribute
from targets.errors import TargetsError, suggestion
from targets.expressions.text import render
from targets.expressions.tree import Expr, Ref
from targets.memo import cached_property
from targets.model import longitudes
from targets.model.catalogs import Ingested
from targets.model.graph import Catalog, Target, describe, owners, parameters_of
from targets.model.identity import record
from targets.model.parameters import Value
from targets.model.populations import Population, population
from targets.model.reductions import COUNT, Reduction

MOST_PIXELS = 2**26
MOST_VALUES = 2**28  # pixels times reductions
FRAMES = ("icrs", "galactic")
MOST_ORDER = 29


@record
@dataclass(frozen=True)
class Axis:
    expression: Expr
    bins: int
    range: tuple[float, float] | None = None  # None: from quantiles
    log: bool = False
    reversed: bool | None = None  # in pictures; None: as the attribute is usually drawn

    def __post_init__(self) -> None:
        type_ = self.expression.type
        if type_.is_text or type_.width is not None:
            raise TargetsError(f"an axis needs one number for each source, and {render(self.expression)} is {type_}")
        if type(self.bins) is not int or self.bins < 1:
            raise TargetsError(f"width, height and bins are whole numbers, 1 or more, not {self.bins!r}")
        if self.range and not (self.range[0] < self.range[1] and math.isfinite(self.range[1] - self.range[0])):
            raise TargetsError(f"a range is two finite numbers that differ, not {self.range}")
        if self.range and self.log and self.range[0] <= 0:
            raise TargetsError(f"a log axis needs a range above 0, not {self.range}")

    @property
    def unit(self) -> str | None:
        return describe("", self.expression).unit or ("deg" if longitudes.is_longitude(self.expression) else None)

    @cached_property
    def wraps(self) -> bool:
        """Whether it is a longitude whose range crosses 0, or lies in another turn."""
        low, high = self.range or (0, 0)
        is_beyond = (low < 0 or high > longitudes.TURN) and high - low <= longitudes.TURN + 1e-12
        return is_beyond and longitudes.is_longitude(self.expression)

    def along(self, key: Expr) -> Expr:
        """A source's place along it. The key is its expression, or the planner's copy of that."""
        return longitudes.wrapped(key, self.range[0]) if self.range and self.wraps else key

    def spanning(self, ends: tuple[float, float] | None) -> Self:
        """Ends given the higher first reverse it."""
        ends = ends and (ends[0] + 0.0, ends[1] + 0.0)  # -0.0 is 0.0, in ids too
        if ends and ends[0] > ends[1]:
            return replace(self, range=(ends[1], ends[0]), reversed=True if self.reversed is None else self.reversed)
        return replace(self, range=ends)


class Reducing(Target):
    """Puts each source in a cell, by its keys, and reduces the sources of each cell."""

    reductions: tuple[Reduction, ...]

    def __post_init__(self) -> None:
        names = [each.name for each in self.reductions]
        if not names:
            raise TargetsError("give at least one reduction, such as 'count' or 'mean(mag)'")
        if len(set(names)) < len(names):
            raise TargetsError(f"{max(names, key=names.count)!r} is asked for twice; give each reduction its own name")

    @property
    def sources(self) -> Catalog:
        return cast(Catalog, self.parent)

    @property
    def keys(self) -> tuple[Expr, ...]:
        raise NotImplementedError

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """The keys, and then all that is reduced, once each."""
        return (*self.keys, *dict.fromkeys(each.expression for each in self.reductions if each.expression))

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        reductions = tuple(each.with_expression(change) for each in self.reductions)
        return cast(Self, replace(cast(Any, self), reductions=reductions, **self._changed_keys(change)))

    def _changed_keys(self, change: Callable[[Expr], Expr]) -> dict[str, Any]:
        raise NotImplementedError

    def _require_room(self, cells: float, what: str, cure: str) -> None:
        if cells > MOST_PIXELS:
            raise TargetsError(f"{what} is over the limit of {MOST_PIXELS:,} pixels; {cure}")
        if cells * len(self.reductions) > MOST_VALUES:
            raise TargetsError(f"{what} with {len(self.reductions)} reductions is over {MOST_VALUES:,} values; {cure}")

    @property
    def _reduced(self) -> str:
        return "" if self.reductions == COUNT else ": " + ", ".join(map(str, self.reductions))


class Binned(Reducing):
    """Its cells are pixels along axes."""

    axis_names: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_room(math.prod(axis.bins for axis in self.axes), self._size, "ask for fewer")

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(getattr(self, name) for name in self.axis_names)

    @property
    def keys(self) -> tuple[Expr, ...]:
        return tuple(axis.expression for axis in self.axes)

    def _changed_keys(self, change: Callable[[Expr], Expr]) -> dict[str, Any]:
        named = zip(self.axis_names, self.axes, strict=True)
        return {name: replace(axis, expression=change(axis.expression)) for name, axis in named}

    @property
    def _size(self) -> str:
        return " x ".join(f"{axis.bins:,}" for axis in self.axes)


@record
@dataclass(frozen=True, eq=False)
class Density(Binned):
    parent: Catalog
    x: Axis
    y: Axis
    reductions: tuple[Reduction, ...] = COUNT
    points: bool = False  # drawn as a scatter plot

    axis_names = ("x", "y")

    @property
    def label(self) -> str:
        kind = "scatter" if self.points else "density"
        return f"{kind} of {' and '.join(map(render, self.keys))}, {self._size}{self._reduced}"


@record
@dataclass(frozen=True, eq=False)
class Histogram(Binned):
    parent: Catalog
    x: Axis
    reductions: tuple[Reduction, ...] = COUNT

    axis_names = ("x",)

    @property
    def label(self) -> str:
        return f"histogram of {render(self.x.expression)}, {self._size} bins{self._reduced}"


@record
@dataclass(frozen=True, eq=False)
class SkyMap(Reducing):
    """Its cells are nested HEALPix cells: all, or those whose centres lie in a disc."""

    parent: Catalog
    position: tuple[Expr, Expr]  # in its frame
    order: int
    frame: str = "icrs"
    disc: tuple[float, float, float] | None = None  # longitude, latitude and radius, in its frame
    reductions: tuple[Reduction, ...] = COUNT

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frame not in FRAMES:
            raise TargetsError(f"no frame {self.frame!r}{suggestion(self.frame, FRAMES)}")
        if type(self.order) is not int or not 0 <= self.order <= MOST_ORDER:
            raise TargetsError(f"order is a whole number from 0 to {MOST_ORDER}, not {self.order!r}")
        cure = "lower the order, or zoom with center and radius_deg"
        self._require_room(12 * 4**self.order * _sky_share(self.disc), f"order {self.order}", cure)

    @staticmethod
    def order_for(disc: tuple[float, float, float] | None) -> int:
        """Gives between 50,000 and 200,000 cells."""
        return min(int(math.log(200_000 / 12 / max(_sky_share(disc), 1e-30), 4)), MOST_ORDER)

    @property
    def keys(self) -> tuple[Expr, ...]:
        return self.position

    def _changed_keys(self, change: Callable[[Expr], Expr]) -> dict[str, Any]:
        return {"position": tuple(map(change, self.position))}

    @property
    def label(self) -> str:
        where = " within {2:g} deg of ({0:g}, {1:g})".format(*self.disc) if self.disc else ""
        return f"{'ICRS' if self.frame == 'icrs' else 'Galactic'} sky map of order {self.order}{where}{self._reduced}"


def _sky_share(disc: tuple[float, float, float] | None) -> float:
    if disc is None:
        return 1.0
    longitude, latitude, radius = disc
    if not (math.isfinite(longitude) and -90 <= latitude <= 90):
        raise TargetsError(f"({longitude}, {latitude}) is not a position: give longitude and then latitude, in degrees")
    if not 0 < radius <= 60:
        raise TargetsError(f"radius_deg is above 0 and at most 60, not {radius}; leave it out for the whole sky")
    return math.sin(math.radians(radius) / 2) ** 2


@record
@dataclass(frozen=True, eq=False)
class Aggregate(Reducing, Population):
    """A row for each group of sources. It is a population of its own, so it has no parent."""

    grouped: Catalog
    reductions: tuple[Reduction, ...]
    by: tuple[tuple[str, Expr], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self._attributes) < len(self.by) + len(self.reductions):
            raise TargetsError("two of its attributes have one name; rename a group with AS, or a reduction")
        for key in self.keys:
            if key.type.width is not None:
                raise TargetsError(f"cannot group by the vector {render(key)}; pick an element, such as flux[0]")
        if any(each.function == "count_by" for each in self.reductions):
            raise TargetsError("count_by is for pictures; here, group with by= and ask for count(*)")

    @property
    def roles(self) -> dict[str, str]:
        return {}

    @property
    def is_volatile(self) -> bool:
        return population(self.grouped).is_volatile

    @property
    def sources(self) -> Catalog:
        return self.grouped

    @property
    def keys(self) -> tuple[Expr, ...]:
        return tuple(key for _, key in self.by)

    def _changed_keys(self, change: Callable[[Expr], Expr]) -> dict[str, Any]:
        return {"by": tuple((name, change(key)) for name, key in self.by)}

    @cached_property
    def dependencies(self) -> tuple[Target, ...]:
        return tuple(dict.fromkeys([self.grouped, *owners(self.expressions)]))

    @cached_property
    def parameter_values(self) -> dict[str, Value]:
        return self.grouped.parameter_values | parameters_of(self.expressions)

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        return {name: Ref(self, name) for name in self._attributes}

    def attribute(self, name: str) -> Attribute:
        return self._attributes[name]

    @cached_property
    def _attributes(self) -> dict[str, Attribute]:
        groups = {name: describe(name, key) for name, key in self.by}
        return groups | {each.name: each.attribute for each in self.reductions}

    @property
    def label(self) -> str:
        groups = f" by {', '.join(name for name, _ in self.by)}" if self.by else ""
        return f"aggregate {', '.join(map(str, self.reductions))}{groups}"


def first_ingested(target: Target) -> Ingested:
    """The catalog that it all comes from; of several, the first."""
    while isinstance(bottom := population(target), Aggregate):
        target = bottom.grouped
    return bottom.parts[0].base
