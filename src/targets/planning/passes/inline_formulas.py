"""Write out expression attributes, which are never stored, so that later passes see through them.

Before: filter bright, where bright = mag < 10
After:  filter mag < 10
"""

from targets.model.calculations import Calculate, expand
from targets.model.catalogs import Select
from targets.model.graph import ancestry, owners, relink
from targets.planning.passes.context import Context


def inline_formulas(root: Select, context: Context) -> Select:
    if not any(isinstance(each, Calculate) for each in owners(e for step in ancestry(root) for e in step.expressions)):
        return root
    return relink(step.with_expressions(expand) for step in ancestry(root))
