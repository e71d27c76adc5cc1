"""The most that a request may ask of each calculator, worked out from its persistent graph."""

from collections import defaultdict

from targets.expressions.tree import Call, Ref
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Ordered
from targets.model.definitions import Calculator


def needs(plain, node, outputs):
    """The sources of each calculation, if the expressions in `outputs` are fetched for the sources of `node`."""
    needed = defaultdict(set)

    def add(expr, sources):
        for calculation in _calculations(expr):
            whole = getattr(calculation.definition, "scope", "row") == "catalog" and sources
            own = range(plain.count) if whole else sources
            if isinstance(calculation.definition, Calculator):
                needed[calculation].update(own)
            for each in calculation.inputs:
                add(each, own)

    for expr in outputs:
        add(expr, plain.sources(node))
    while node.parent:
        sources = plain.sources(node.parent)
        if isinstance(node, Ordered):
            for key in node.expressions:
                add(key, sources)
        elif isinstance(node, Filter):
            for part in sorted(_parts(node.criterion), key=_reads_a_calculator):
                add(part, sources)
                sources = [source for source in sources if plain.values(part).rows[source] is True]
        node = node.parent
    return needed


def _calculations(expr):
    if isinstance(expr, Ref):
        return [expr.owner] if isinstance(expr.owner, Calculate) else []
    return [each for arg in expr.args for each in _calculations(arg)]


def _reads_a_calculator(expr):
    return any(
        isinstance(each.definition, Calculator) or any(map(_reads_a_calculator, each.inputs))
        for each in _calculations(expr)
    )


def _parts(criterion):
    is_conjunction = isinstance(criterion, Call) and criterion.op == "and"
    return [part for arg in criterion.args for part in _parts(arg)] if is_conjunction else [criterion]
