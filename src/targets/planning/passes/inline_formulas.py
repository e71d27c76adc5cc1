"""Write out expression attributes, which are never stored, so that later passes see through them.

Before: filter bright, where bright = mag < 10
After:  filter mag < 10
"""

from targets.model.calculations import expand
from targets.model.catalogs import Select
from targets.model.graph import ancestry, relink
from targets.planning.passes.context import Context


def inline_formulas(root: Select, context: Context) -> Select:
    return relink(step.with_expressions(expand) for step in ancestry(root))
