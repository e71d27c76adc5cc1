"""The same steps on other populations that have the same attributes."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from targets.expressions.tree import Expr, Ref, substitute
from targets.model.combined import Combined
from targets.model.graph import Target, ancestry, relink
from targets.model.populations import Population
from targets.model.views import Aggregate

Top = TypeVar("Top", bound=Target)
Moves = Mapping[Population, Population]


def rebased(target: Top, moves: Moves) -> Top:
    return cast(Top, _Mover(moves).chain(target))


def moved_expression(expr: Expr, moves: Moves) -> Expr:
    return _Mover(moves).change(expr)


class _Mover:
    def __init__(self, moves: Moves) -> None:
        self._moves = moves
        self._owners: dict[Target, Any] = {}

    def chain(self, target: Target) -> Any:
        bottom, *steps = ancestry(target)
        return relink([self._owner(bottom), *(step.with_expressions(self.change) for step in steps)])

    def change(self, expr: Expr) -> Expr:
        return substitute(expr, lambda leaf: self._reference(leaf.owner, leaf.name) if isinstance(leaf, Ref) else leaf)

    def _owner(self, old: Any) -> Any:
        if old not in self._owners:
            if old.parent:
                new = old.with_parent(self._owner(old.parent)).with_expressions(self.change)
            elif old in self._moves or not isinstance(old, Combined):
                new = self._moves.get(old, old)
            else:
                sides = [self.chain(side) for side in old.sides]
                new = old if tuple(sides) == old.sides else old.rebuilt(sides, self.change)
            self._owners[old] = new
        return self._owners[old]

    def _reference(self, old: Any, name: str) -> Ref:
        if isinstance(old, Aggregate):  # by place, since ingest changes some names, such as input_row
            name = list(self._owner(old).outputs)[list(old.outputs).index(name)]
        return Ref(self._owner(old), name)
