"""Defining a calculation on the widest set of sources: on a side of a combined catalog, if it reads only that side."""

from targets.expressions.crossing import LEFT, RIGHT, lowered
from targets.expressions.tree import Call, Expr
from targets.model.calculations import Calculate
from targets.model.combined import Combined, Concatenated, Matched, branch
from targets.model.definitions import Calculator
from targets.model.populations import population


def placed(calculation: Calculate) -> dict[str, Expr]:
    """Its attributes, for the sources of its population."""
    combined = calculation.parent
    if not isinstance(combined, Combined) or calculation.reach != "row":
        return calculation.outputs

    def on_side(place: int, inputs: list[Expr | None]) -> dict[str, Expr] | None:
        known = tuple(each for each in inputs if each is not None)
        below = population(combined.sides[place])
        if len(known) < len(inputs):
            return None
        return placed(Calculate(below, calculation.definition, known, calculation.parameters))

    if isinstance(combined, Matched):
        for place, side in enumerate((LEFT, RIGHT)):
            inputs = [lowered(expr, side=side) for expr in calculation.inputs]
            if _is_same_on(side, calculation) and (outputs := on_side(place, inputs)):
                return {name: combined.on(side, expr) for name, expr in outputs.items()}
    if isinstance(combined, Concatenated) or getattr(combined, "how", None) == "outer":
        members = [
            on_side(place, [lowered(expr, member=place, exact=False) for expr in calculation.inputs])
            for place in range(len(combined.sides))
        ]
        if len(everywhere := [each for each in members if each]) == len(members):
            return {name: branch([each[name] for each in everywhere]) for name in calculation.outputs}
    return calculation.outputs


def _is_same_on(side: str, calculation: Calculate) -> bool:
    """Where a side is missing, its attributes are null; so a calculation there must give null for null."""
    match = calculation.parent
    assert isinstance(match, Matched)
    if match.how == "inner" or (side == LEFT and match.how != "outer"):
        return True
    skips_nulls = isinstance(calculation.definition, Calculator) and calculation.definition.nulls == "skip"
    return skips_nulls and any(isinstance(expr, Call) and expr.op == side for expr in calculation.inputs)
