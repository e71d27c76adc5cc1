"""What the sources of a cell are reduced to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from targets.columns import BOOL, FLOAT, INTEGER, UNKNOWN, Attribute, Type
from targets.errors import TargetsError
from targets.expressions.text import render
from targets.expressions.tree import Expr
from targets.model.graph import describe
from targets.model.identity import record

COUNTING = ("count", "any", "count_by")
FUNCTIONS = (*COUNTING, "sum", "mean", "std", "min", "max", "median", "quantile")


@record
@dataclass(frozen=True)
class Reduction:
    name: str
    function: str
    expression: Expr | None = None  # None: the rows themselves
    fraction: float = 0.5  # of a quantile

    def __post_init__(self) -> None:
        if self.expression is None and self.function not in ("count", "any"):
            raise TargetsError(f"{self.function} needs an attribute or expression, as in {self.function}(mag)")
        if not 0 <= self.fraction <= 1:
            raise TargetsError(f"a quantile lies between 0 and 1, not at {self.fraction}")
        if self.expression:
            self.require(self.expression.type)

    def require(self, type_: Type) -> None:
        """Checked again once a calculator's type has shown."""
        if type_.width is not None and self.function != "count":
            raise TargetsError(f"in {self}: a vector needs an element, such as flux[0]")
        if type_.is_text and self.function not in COUNTING:
            raise TargetsError(f"in {self}: text is not a number")

    def with_expression(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, expression=change(self.expression)) if self.expression else self

    @property
    def attribute(self) -> Attribute:
        if self.function in COUNTING or not self.expression:
            type_, ucd = (BOOL, None) if self.function == "any" else (INTEGER, "meta.number")
            return Attribute(self.name, type_, None, ucd, str(self))
        given, type_ = describe(self.name, self.expression), FLOAT
        if self.function in ("min", "max") or (self.function == "sum" and given.type.is_open):
            type_ = UNKNOWN if given.type.is_open else given.type
        elif self.function == "sum" and not given.type.is_float:
            type_ = INTEGER
        return Attribute(self.name, type_, given.unit, None, str(self))

    def __str__(self) -> str:
        subject = render(self.expression) if self.expression else "*"
        return f"{self.function}({subject}{f', {self.fraction:g}' * (self.function == 'quantile')})"


COUNT = (Reduction("count", "count"),)
