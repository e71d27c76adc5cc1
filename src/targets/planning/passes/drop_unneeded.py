"""Drop the attributes that nothing reads, and so their calculations, caveats, and any order that nothing sees.

Before: select ra <- filter z < 1 <- select ra, z, evolved_r <- catalog
After:  select ra <- filter z < 1 <- catalog
"""

from targets.model.calculations import Calculate
from targets.model.catalogs import Ordered, Select
from targets.model.caveats import Caveat
from targets.model.graph import ancestry, relink
from targets.planning.passes.context import Context


def drop_unneeded(root: Select, context: Context) -> Select:
    kept, order_matters = [], context.keep_order
    for step in reversed(ancestry(root)[:-1]):
        if isinstance(step, Ordered):
            order_matters |= step.limit is not None
            if not order_matters:
                continue
        if not isinstance(step, Select | Calculate | Caveat):
            kept.append(step)
    return relink([*reversed(kept), root])
