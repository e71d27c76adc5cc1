"""The Targets that turn sources into pictures."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from targets.errors import TargetsError
from targets.expressions.text import render
from targets.expressions.tree import Expr
from targets.model.graph import Catalog, Target
from targets.model.identity import record

MOST_PIXELS = 2**26


@record
@dataclass(frozen=True)
class Axis:
    expression: Expr
    bins: int
    range: tuple[float, float] | None = None  # None: as far as the finite values go

    def __post_init__(self) -> None:
        type_ = self.expression.type
        if type_.is_text or type_.width is not None:
            raise TargetsError(f"an axis needs one number for each source, and {render(self.expression)} is {type_}")
        if type(self.bins) is not int or self.bins < 1:
            raise TargetsError(f"width and height are numbers of pixels, 1 or more, not {self.bins!r}")
        if self.range and not (self.range[0] < self.range[1] and math.isfinite(self.range[1] - self.range[0])):
            raise TargetsError(f"a range is two finite numbers, the lower first, not {self.range}")


@record
@dataclass(frozen=True, eq=False)
class Density(Target):
    """How many sources fall in each pixel."""

    parent: Catalog
    x: Axis
    y: Axis

    def __post_init__(self) -> None:
        if self.x.bins * self.y.bins > MOST_PIXELS:
            raise TargetsError(f"{self.x.bins:,} x {self.y.bins:,} is over the limit of {MOST_PIXELS:,} pixels")

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.x.expression, self.y.expression

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        x, y = (replace(axis, expression=change(axis.expression)) for axis in (self.x, self.y))
        return replace(self, x=x, y=y)

    @property
    def label(self) -> str:
        return f"density of {' and '.join(map(render, self.expressions))}, {self.x.bins} x {self.y.bins}"
