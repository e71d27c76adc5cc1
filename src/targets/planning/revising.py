"""A pull, taken apart to give it another criterion."""

from collections.abc import Mapping
from dataclasses import dataclass

from targets.expressions.signatures import MEMBERSHIPS
from targets.expressions.tree import Expr, walk
from targets.model.catalogs import Filter, Ordered, Select
from targets.model.definitions import Definition
from targets.model.graph import Catalog, relink
from targets.planning.discovery import Discovery
from targets.planning.requests import Answer, document, filters


@dataclass(frozen=True)
class Pulled:
    """What a pull started from and added. A Target that no pull made starts from itself, and adds nothing."""

    start: Catalog
    criterion: Expr | None
    order: Ordered | None

    @staticmethod
    def of(target: Catalog) -> "Pulled":
        below = target.parent if isinstance(target, Select) else target
        order = below if isinstance(below, Ordered) else None
        below = order.parent if order else below
        if not isinstance(below, Filter) or any(
            getattr(each, "op", "") in MEMBERSHIPS for each in walk([below.criterion])
        ):
            return Pulled(below, None, order)
        return Pulled(below.parent, below.criterion, order)


def with_criterion(target: Catalog, where: str, definitions: Mapping[str, Definition]) -> Answer:
    """Its attributes and order keep their versions of the definitions; the new criterion takes the current ones."""
    pulled = Pulled.of(target)
    discovery = Discovery(pulled.start, definitions, target.parameter_values)
    new = {name: expr for name, expr in target.outputs.items() if name not in pulled.start.scope}
    steps = [*filters(pulled.start, where, discovery, new), *([pulled.order] if pulled.order else [])]
    columns = tuple(target.outputs.items())
    if steps or columns != tuple(pulled.start.outputs.items()):
        steps.append(Select(pulled.start, columns))
    details = {"WithCriterion": {"where": where}, "definitions": discovery.versions}
    return Answer(relink([pulled.start, *steps]), document(target, {}, details), discovery.notes)
