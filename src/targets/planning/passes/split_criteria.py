"""Run the cheap parts of criteria first, so that each calculator sees only the survivors.

Before: filter evolved_r < -20 AND z < 0.1 <- filter comoving_distance < 300 <- catalog
After:  filter evolved_r < -20 <- filter comoving_distance < 300 <- filter z < 0.1 <- catalog

Users' calculators keep their written order, since an earlier one may guard a later one.
"""

from collections.abc import Iterable
from itertools import groupby, takewhile
from typing import Any

from targets.expressions.evaluation import is_plain_test
from targets.expressions.tree import Call, Expr, conjunction, conjuncts
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Select
from targets.model.definitions import Calculator
from targets.model.graph import Catalog, Target, ancestry, dependencies_first, owners, relink
from targets.planning.passes.context import Context


def split_criteria(root: Select, context: Context) -> Select:
    steps: list[Target] = []
    for are_filters, group in groupby(ancestry(root), lambda step: isinstance(step, Filter)):
        if not are_filters:
            steps += group
            continue
        filters = list(group)
        parts = parts_of(filters)
        steps += filters if len(filters) == len(parts) == 1 else filters_for(filters[0].parent, parts)
    return relink(steps)


def leading_filters(steps: Iterable[Any]) -> list[Filter]:
    return list(takewhile(lambda step: isinstance(step, Filter), steps))


def parts_of(filters: Iterable[Filter]) -> list[Expr]:
    return list(dict.fromkeys(part for each in filters for part in conjuncts(each.criterion)))


def filters_for(parent: Catalog, parts: list[Expr]) -> list[Filter]:
    """To be linked in this order."""
    parts = sorted(parts, key=_cost)
    cheap = [part for part in parts if not part.costly]
    return [Filter(parent, criterion) for criterion in ([conjunction(cheap)] if cheap else []) + parts[len(cheap) :]]


def runs_users_code(part: Expr) -> bool:
    calculations = (owner for owner in owners([part]) if isinstance(owner, Calculate))
    upstream = (each for own in calculations for each in dependencies_first(own, lambda each: not each.parent))
    definitions = (each.definition for each in upstream if isinstance(each, Calculate))
    return any(isinstance(each, Calculator) and not each.is_builtin for each in definitions)


def _cost(part: Expr) -> int:
    if isinstance(part, Call) and part.op == "picked":  # it reads no values
        return -1
    if not part.costly:
        return 0 if is_plain_test(part) else 1 if isinstance(part, Call) and part.op == "cone" else 2
    return 4 if runs_users_code(part) else 3
