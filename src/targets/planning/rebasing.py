"""The same steps on other populations that have the same attributes."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from targets.expressions.tree import Expr, Ref, substitute
from targets.model.graph import Target, ancestry, relink
from targets.model.populations import Population, population
from targets.model.views import Aggregate

Top = TypeVar("Top", bound=Target)
Moves = Mapping[Population, Population]


def rebased(target: Top, moves: Moves) -> Top:
    bottom, change = population(target), _mover(moves)
    return relink([moves.get(bottom, bottom), *(step.with_expressions(change) for step in ancestry(target)[1:])])


def moved_expression(expr: Expr, moves: Moves) -> Expr:
    return _mover(moves)(expr)


def _mover(moves: Moves) -> Callable[[Expr], Expr]:
    @cache
    def owner(old: Any) -> Any:
        if not old.parent:
            return moves.get(old, old)
        return old.with_parent(owner(old.parent)).with_expressions(change)

    def reference(old: Any, name: str) -> Ref:
        if isinstance(old, Aggregate):  # by place, since ingest changes some names, such as input_row
            name = list(owner(old).outputs)[list(old.outputs).index(name)]
        return Ref(owner(old), name)

    def change(expr: Expr) -> Expr:
        return substitute(expr, lambda leaf: reference(leaf.owner, leaf.name) if isinstance(leaf, Ref) else leaf)

    return change
