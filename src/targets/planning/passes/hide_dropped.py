"""Leave out the rows that corrections have dropped: after the quick criteria, but before any that can fail or cost.

Before: filter evolved_r < -20 <- filter mag < 10 <- drop 3 rows <- catalog
After:  filter evolved_r < -20 <- filter not dropped <- filter mag < 10 <- drop 3 rows <- catalog
"""

from targets.expressions.tree import Call, walk
from targets.model.catalogs import Filter, Select
from targets.model.edits import Edited
from targets.model.graph import Target, ancestry, relink
from targets.planning.passes.context import Context


def hide_dropped(root: Select, context: Context) -> Select:
    catalog, *steps = ancestry(root)
    if not (isinstance(catalog, Edited) and catalog.is_kept):
        return root
    steps.insert(int(_is_harmless(steps[0])), Filter(catalog, catalog.is_kept))
    return relink([catalog, *steps])


def _is_harmless(step: Target) -> bool:
    """Of the operations on stored values, only integer arithmetic can fail."""
    if not isinstance(step, Filter) or step.criterion.costly:
        return False
    return not any(isinstance(each, Call) and each.type.is_integer for each in walk([step.criterion]))
