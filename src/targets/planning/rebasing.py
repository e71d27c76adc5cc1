"""The same steps on another population that has the same attributes."""

from functools import cache
from typing import Any, TypeVar, cast

from targets.expressions.tree import Expr, Ref, substitute
from targets.model.graph import Catalog, Target, ancestry, relink
from targets.model.views import Aggregate

Top = TypeVar("Top", bound=Target)


def rebased(target: Top, population: Catalog) -> Top:
    return relink([population, *(moved(step, population) for step in ancestry(target)[1:])])


def moved(step: Top, population: Catalog) -> Top:
    """With its expressions reading that population, and its parent as it was."""

    @cache
    def owner(old: Any) -> Catalog:
        return cast(Catalog, old.with_parent(population).with_expressions(change)) if old.parent else population

    def reference(old: Any, name: str) -> Ref:
        if isinstance(old, Aggregate):  # by place, since ingest changes some names, such as input_row
            name = list(population.outputs)[list(old.outputs).index(name)]
        return Ref(owner(old), name)

    def change(expr: Expr) -> Expr:
        return substitute(expr, lambda leaf: reference(leaf.owner, leaf.name) if isinstance(leaf, Ref) else leaf)

    return step.with_expressions(change)
