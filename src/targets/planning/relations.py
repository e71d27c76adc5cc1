"""How the sources of two catalogs relate, from their lineage alone."""

from targets.expressions.tree import Call, Expr, Literal, Name, Ref, conjuncts, substitute
from targets.model.calculations import expand, is_row_by_row
from targets.model.catalogs import Filter, Ingested, Ordered
from targets.model.graph import Catalog, ancestry
from targets.model.identity import canonical, encode
from targets.model.populations import population
from targets.planning.implication import excludes, implies
from targets.planning.rebasing import rebased


def relation(first: Catalog, second: Catalog) -> str:
    """Of the first to the second: equal, subset, superset, disjoint or unknown."""
    may_hold_all = [True, True]
    if population(first) != population(second):
        may_hold_all = [_is_earlier(second, first), _is_earlier(first, second)]
        if not any(may_hold_all):
            return "unknown"
        later = population(first if may_hold_all[0] else second)
        first, second = (rebased(each, {population(each): later}) for each in (first, second))
    ours, theirs = conditions(first), conditions(second)
    is_subset, is_superset = may_hold_all[1] and implies(ours, theirs), may_hold_all[0] and implies(theirs, ours)
    if is_subset or is_superset:
        return "equal" if is_subset and is_superset else "subset" if is_subset else "superset"
    return "disjoint" if excludes(ours, theirs) else "unknown"


def conditions(catalog: Catalog) -> list[Expr]:
    """A source of its population is in it if, and only if, it passes all these."""
    found: list[Expr] = []
    for step in ancestry(catalog):
        if isinstance(step, Filter):
            found += conjuncts(by_role(expand(step.criterion)))
        elif isinstance(step, Ordered) and step.limit is not None:
            place = Name(canonical(encode((step.parent, step.keys))), "place in an order")
            found.append(Call("<=", (place, Literal(step.limit))))
    return found


def by_role(expr: Expr) -> Expr:
    """A role and its column are one attribute."""

    def leaf(ref: Expr) -> Expr:
        if not (isinstance(ref, Ref) and isinstance(catalog := ref.owner, Ingested)):
            return ref
        roles = (role for role in catalog.roles if catalog.places[role] == catalog.places.get(ref.name))
        return catalog.scope.get(next(roles, ref.name), ref)

    return substitute(expr, leaf)


def _is_earlier(catalog: Catalog, other: Catalog) -> bool:
    """Whether appends lead from its population to the other's, and leave its criteria their meaning."""
    old, new = population(catalog), population(other)
    if not (isinstance(old, Ingested) and isinstance(new, Ingested) and is_row_by_row(catalog)):
        return False
    keeps_types = all(name in new.scope and expr.type == new.scope[name].type for name, expr in old.scope.items())
    keeps_values = getattr(old, "corrections", ()) == getattr(new, "corrections", ())
    return keeps_values and keeps_types and old.segments == new.segments[: len(old.segments)]
