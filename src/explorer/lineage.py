"""The graphs of a view, as a page draws them."""

from typing import Any

from explorer.wire import Answer
from targets import Catalog, View


def graphs(target: Catalog | View) -> Answer:
    found = []
    for graph in target.explain().graphs:
        arrows = graph.arrows()
        levels = [[_step(step, arrows[step.mark]) for step in level] for level in graph.levels()]
        found.append({"title": graph.title, "levels": levels})
    return {"graphs": found}


def _step(step: Any, inputs: list[str]) -> Answer:
    return {
        "mark": step.mark,
        "label": step.label,
        "note": step.note,
        "kind": step.kind,
        "inputs": inputs,
        "parameters": {name: str(value) for name, value in step.parameters.items()},
    }
