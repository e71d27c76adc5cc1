"""Leave out the rows that corrections have dropped, before anything that could fail or cost looks at them.

Before: filter mag < 10 <- drop 3 rows <- catalog
After:  filter not dropped <- filter mag < 10 <- drop 3 rows <- catalog
"""

from targets.expressions.tree import Call
from targets.model.catalogs import Filter, Select
from targets.model.edits import DROPPED, Edited
from targets.model.graph import ancestry, relink
from targets.planning.passes.context import Context
from targets.planning.passes.split_criteria import leading_filters


def hide_dropped(root: Select, context: Context) -> Select:
    catalog, *steps = ancestry(root)
    if not (isinstance(catalog, Edited) and DROPPED in catalog.changes):
        return root
    filters, kept = leading_filters(steps), Filter(catalog, Call("not", (catalog.mark([DROPPED]),)))
    return relink([catalog, *filters, kept, *steps[len(filters) :]])
