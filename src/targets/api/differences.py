"""What differs between two Targets, or two definitions."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from targets.api.recipes import code_of, details, uses
from targets.expressions.text import render
from targets.model.catalogs import Ingested
from targets.model.definitions import Calculator, Definition, Formula
from targets.model.edits import Edited
from targets.model.graph import Target, dependencies_first
from targets.model.parameters import Numbers


@dataclass(frozen=True)
class Difference:
    """It is false if there is none. Lines start with "-" for the first, "+" for the second and " " for both."""

    steps: list[str]
    parameters: dict[str, tuple[str | None, str | None]]  # the values in each; None where it has no such parameter
    code: list[str]

    def __bool__(self) -> bool:
        return bool(self.steps or self.parameters or self.code)

    def __str__(self) -> str:
        values = [f"{name}: {old or '(none)'} -> {new or '(none)'}" for name, (old, new) in self.parameters.items()]
        parts = {"Steps": self.steps, "Parameters": values, "Code": self.code}
        shown = ("\n  ".join([title, *lines]) for title, lines in parts.items() if lines)
        return "\n".join(shown) or "no difference"

    __repr__ = __str__


def difference(first: Target | Definition, second: Target | Definition) -> Difference:
    (old_steps, old, old_code), (new_steps, new, new_code) = _parts(first), _parts(second)
    parameters = {name: (old.get(name), new.get(name)) for name in sorted(old | new) if old.get(name) != new.get(name)}
    steps = _changes(old_steps, new_steps, context=0)
    code = _changes(old_code, new_code, context=3)
    if first != second and not (steps or parameters or code):
        # Such as other picked rows, or the sides of a match the other way round
        before, after = ([f"{_label(each)} [{each.id[:12]}]" for each in _nodes(top)] for top in (first, second))
        steps = _changes(before, after, context=0)
    return Difference(steps, parameters, code)


def _nodes(top: Target | Definition) -> list[Any]:
    return [top] if isinstance(top, Definition) else list(dependencies_first(top, history=True))


def _label(node: Target | Definition) -> str:
    if isinstance(node, Definition):
        return f"{node.title} = {render(node.expression, whole=True) if isinstance(node, Formula) else node}"
    is_ingested = isinstance(node, Ingested) and not (isinstance(node, Edited) and node.correction)
    return node.label + f" [{node.id[:12]}]" * is_ingested


def _parts(top: Target | Definition) -> tuple[list[str], dict[str, str], list[str]]:
    definitions, parameters = ([top], list(top.defaults)) if isinstance(top, Definition) else uses(top)
    steps = []
    for node in _nodes(top):
        steps += [_label(node), *(f"  {line}" for line in (() if isinstance(node, Definition) else details(node)))]
        definition = getattr(node, "definition", node)
        steps += (f"  {line}" for line in (_settings(definition) if isinstance(definition, Definition) else ()))
    values: dict[str, dict[str, None]] = {}
    for name, value in parameters:
        values.setdefault(name, {})[repr(list(value.values) if isinstance(value, Numbers) else value)] = None
    return steps, {name: ", ".join(own) for name, own in values.items()}, code_of(definitions, parameters).splitlines()


def _settings(definition: Definition) -> Iterable[str]:
    for each in definition.provides:
        yield from [f"{each.name} is in {each.unit}"] if each.unit else []
        yield from [f"{each.name}: {each.description}"] if each.description else []
    if isinstance(definition, Calculator):
        yield f"scope={definition.scope}, nulls={definition.nulls}"


def _changes(old: list[str], new: list[str], context: int) -> list[str]:
    lines = list(difflib.unified_diff(old, new, n=context, lineterm=""))[3:]
    return ["..." if each.startswith("@@") else f"{each[0]} {each[1:]}" for each in lines if context or each[0] != "@"]
