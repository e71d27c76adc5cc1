"""Run the cheap parts of criteria first, so that each calculator sees only the survivors.

Before: filter evolved_r < -20 AND z < 0.1 <- filter comoving_distance < 300 <- catalog
After:  filter evolved_r < -20 <- filter comoving_distance < 300 <- filter z < 0.1 <- catalog

Users' calculators keep their written order, since an earlier one may guard a later one.
"""

from itertools import groupby

from targets.expressions.evaluation import is_plain_test
from targets.expressions.tree import Call, Expr, conjunction, conjuncts
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Select
from targets.model.definitions import Calculator
from targets.model.graph import Target, ancestry, dependencies_first, owners, relink
from targets.planning.passes.context import Context


def split_criteria(root: Select, context: Context) -> Select:
    steps: list[Target] = []
    for are_filters, group in groupby(ancestry(root), lambda step: isinstance(step, Filter)):
        if not are_filters:
            steps += group
            continue
        filters = list(group)
        parts = sorted(dict.fromkeys(part for each in filters for part in conjuncts(each.criterion)), key=_cost)
        cheap = [part for part in parts if not part.costly]
        criteria = ([conjunction(cheap)] if cheap else []) + parts[len(cheap) :]
        steps += [Filter(filters[0].parent, criterion) for criterion in criteria]
    return relink(steps)


def _cost(part: Expr) -> int:
    if isinstance(part, Call) and part.op == "picked":  # it reads no values
        return -1
    if not part.costly:
        return 0 if is_plain_test(part) else 1 if isinstance(part, Call) and part.op == "cone" else 2
    upstream = (each for owner in owners([part]) for each in dependencies_first(owner) if isinstance(each, Calculate))
    definitions = (each.definition for each in upstream)
    return 4 if any(isinstance(d, Calculator) and not d.is_builtin for d in definitions) else 3
