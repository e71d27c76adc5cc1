"""Replace each calculation on the whole population by its stored part and a partial Target for the rest.

Before: select evolved_r <- (filter z < 0.1, calculate evolved_r for all)
After:  select evolved_r <- merge <- (stored part, partial evolved_r <- filter z < 0.1)

The partial Target stands on the sources of the first step that needs it, which hold those of all later steps.
"""

from targets.expressions.tree import Expr, Ref, substitute
from targets.model.calculations import Calculate, expand
from targets.model.catalogs import Select
from targets.model.graph import Catalog, ancestry
from targets.planning.passes.context import Context
from targets.planning.transient import Completed, Partial, Stored, Transient


def substitute_partials(root: Select, context: Context) -> Select:
    if not any(expr.costly for step in ancestry(root) for expr in step.expressions):
        return root
    completed: dict[tuple[Calculate, bool], Completed] = {}

    def rewrite(expr: Expr, sources: Catalog, whole: bool = False) -> Expr:
        def leaf(ref: Expr) -> Expr:
            if isinstance(ref, Ref) and isinstance(ref.owner, Calculate):
                return Ref(complete(ref.owner, sources, whole), ref.name)
            return ref

        return substitute(expr, leaf)

    def complete(calculation: Calculate, sources: Catalog, whole: bool) -> Completed:
        whole |= calculation.reach == "catalog"  # no selection reaches below it
        if (calculation, whole) not in completed:
            everyone = (
                None if calculation.reach == "row" else context.plan(Select(calculation.parent, ()), context).parent
            )
            sources = everyone if everyone and calculation.reach == "catalog" else sources
            inputs = tuple(rewrite(expand(expr), sources, whole) for expr in calculation.inputs)
            stored = Stored(calculation, context.cache_key(calculation))
            completed[calculation, whole] = Completed(Partial(sources, stored, inputs, everyone))
        return completed[calculation, whole]

    top, *steps = ancestry(root)
    while isinstance(steps[0], Transient):  # a scan, which reads nothing
        top = steps.pop(0)
    for step in steps:
        top = step.with_parent(top).with_expressions(lambda expr, sources=top: rewrite(expr, sources))
    assert isinstance(top, Select)
    return top
