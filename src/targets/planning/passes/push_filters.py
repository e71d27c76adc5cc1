"""Filter before sorting. A filter never moves below a limit, which would change the rows that it lets through.

Before: filter z < 1 <- order by evolved_r <- catalog
After:  order by evolved_r <- filter z < 1 <- catalog
"""

from targets.model.catalogs import Filter, Ordered, Select
from targets.model.graph import Target, ancestry, relink
from targets.planning.passes.context import Context


def push_filters(root: Select, context: Context) -> Select:
    steps: list[Target] = []
    for step in ancestry(root):
        place = len(steps)
        while isinstance(step, Filter) and isinstance(below := steps[place - 1], Ordered) and below.limit is None:
            place -= 1
        steps.insert(place, step)
    return relink(steps)
