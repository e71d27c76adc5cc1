"""Requests that put catalogs together, or rename their attributes."""

from collections.abc import Mapping
from dataclasses import dataclass

from targets.errors import TargetsError, suggestion
from targets.expressions.crossing import LEFT
from targets.expressions.tree import Call
from targets.model.catalogs import Ordered, Select
from targets.model.combined import Concatenated, EqualKeys, Matched, Nearby
from targets.model.definitions import Definition
from targets.model.graph import Catalog, Target, ancestry
from targets.planning.discovery import Discovery
from targets.planning.requests import Answer, document


def matched(left: Catalog, right: Catalog, rule: Nearby | EqualKeys, prefix: str, how: str, find: str) -> Answer:
    """In the left's order."""
    result: Catalog = Matched(left, right, rule, prefix, how, find)
    for step in ancestry(left):
        if isinstance(step, Ordered) and step.keys:
            result = Ordered(result, tuple((Call(LEFT, (key,)), descending) for key, descending in step.keys))
    return Answer(result, document(left, {}, {"Match": {"with": right.id}}))


def keys(
    left: Catalog, right: Catalog, on: tuple[str, str], definitions: Mapping[str, Definition]
) -> tuple[EqualKeys, dict[str, str]]:
    """With the versions of the definitions that they use."""
    found, versions = [], dict[str, str]()
    for name, side, text in zip(("left", "right"), (left, right), on, strict=True):
        try:
            found.append((discovery := Discovery(side, definitions, {})).bind_text(text))
            versions |= discovery.versions
        except TargetsError as error:
            raise TargetsError(f"in the {name} catalog: {error}") from None
    return EqualKeys(*found), versions


def concatenated(members: list[Catalog]) -> Answer:
    return Answer(Concatenated(tuple(members)), document(members[0], {}, {"Concatenate": {}}))


@dataclass(frozen=True)
class Rename:
    names: dict[str, str]

    def build(self, catalog: Catalog, discovery: Discovery) -> list[Target]:
        for old in self.names.keys() - catalog.outputs.keys():
            raise TargetsError(f"no attribute {old!r} to rename{suggestion(old, catalog.outputs)}")
        names = [self.names.get(name, name) for name in catalog.outputs]
        for taken in {name for name in self.names.values() if names.count(name) > 1}:
            raise TargetsError(f"two attributes would be called {taken!r}; rename both, or leave one out with pull")
        return [Select(catalog, tuple(zip(names, catalog.outputs.values(), strict=True)))]
