"""The text of a pull's criterion, which the graph holds only in its bound form."""

from targets.expressions.text import render
from targets.model.graph import Catalog
from targets.planning.revising import Pulled
from targets.storage.registry import Registry


def criterion_text(target: Catalog, registry: Registry, typed: str | None) -> str | None:
    """As it was typed, where that is known; otherwise written out from the graph."""
    criterion = Pulled.of(target).criterion
    if criterion is None:
        return None
    return (typed or "").strip() or _saved(target.id, registry) or render(criterion, whole=True)


def _saved(target_id: str, registry: Registry) -> str | None:
    ids = [target_id]
    for each in ids:
        for request in registry.requests(each):
            if where := ((request.get("Pull") or request.get("WithCriterion") or {}).get("where") or "").strip():
                return where
            earlier = request["from"] if "WithParameters" in request else request.get("Refresh", {}).get("of")
            if earlier and earlier not in ids:
                ids.append(earlier)
    return None
