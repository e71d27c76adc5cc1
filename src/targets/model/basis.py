"""What a Target was built from, in its user's terms: names and definitions, each at a version.

It is no part of the id, since several requests may lead to one Target. Each handle, request and name has its own.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from targets.memo import cached_property
from targets.model.graph import Target, ancestry

_MOST_OPERANDS = 500  # nested ones included; beyond that, the graph alone tells how to repeat a combination
_MOST_NESTED = 50


class Anchor(NamedTuple):
    name: str
    version: str  # the id that the name had
    step: str  # what stands for that in the graph: itself, or itself refreshed or under other parameters


@dataclass(frozen=True)
class Operand:
    id: str
    basis: "Basis"
    node: Target | None = field(default=None, compare=False)  # held until it is saved


@dataclass(frozen=True)
class Link:
    """A step that was made from several Targets, or from one that its graph does not show."""

    result: str
    operation: str
    operands: tuple[Operand, ...]

    @cached_property
    def size(self) -> int:
        return sum(1 + (each.basis.link.size if each.basis.link else 0) for each in self.operands)

    @cached_property
    def depth(self) -> int:
        return 1 + max(each.basis.link.depth if each.basis.link else 0 for each in self.operands)


@dataclass(frozen=True)
class Basis:
    anchors: frozenset[Anchor] = frozenset()  # these three include those of the link's operands
    definitions: frozenset[tuple[str, str]] = frozenset()  # name and id
    given: frozenset[str] = frozenset()  # the parameters that were not left to their defaults
    link: Link | None = None  # the last

    @staticmethod
    def of_name(name: str, target_id: str) -> "Basis":
        return Basis(frozenset([Anchor(name, target_id, target_id)]))

    @staticmethod
    def linking(result: str, operation: str, operands: Iterable[Operand]) -> "Basis":
        link = Link(result, operation, tuple(operands))
        merged = Basis().merged(*(each.basis for each in link.operands))
        return replace(merged, link=link if link.size <= _MOST_OPERANDS and link.depth <= _MOST_NESTED else None)

    def merged(self, *others: "Basis") -> "Basis":
        """With its own link."""
        return Basis(
            self.anchors.union(*(each.anchors for each in others)),
            self.definitions.union(*(each.definitions for each in others)),
            self.given.union(*(each.given for each in others)),
            self.link,
        )

    def extended(self, definitions: Iterable[tuple[str, str]], given: Iterable[str] = ()) -> "Basis":
        return Basis(self.anchors, self.definitions.union(definitions), self.given.union(given), self.link)

    def edited(self, catalog: Target, result: str) -> "Basis":
        """An edit moves a selection's steps onto the new catalog, and so takes the old ones out of the graph."""
        bottom, *moved = (step.id for step in ancestry(catalog))
        if not moved:
            return self
        operands: Iterable[Operand] = [Operand(catalog.id, self, catalog)]
        is_named = any(each.step == catalog.id for each in self.anchors)
        if self.link and (self.link.operation, self.link.result) == ("edit", catalog.id) and not is_named:
            operands = self.link.operands  # edits in a row share one link
        # These serve if the link is too deep to keep
        lowered = frozenset(each._replace(step=bottom) if each.step in moved else each for each in self.anchors)
        return Basis.linking(result, "edit", operands).merged(replace(self, anchors=lowered))

    def anchored(self, anchor: Anchor) -> "Basis":
        """A name is never resolved again inside its own Target."""
        rest = self.without({anchor.name})
        return replace(rest, anchors=rest.anchors | {anchor})

    def without(self, names: Collection[str]) -> "Basis":
        if not any(each.name in names for each in self.anchors):
            return self
        link = self.link and replace(
            self.link, operands=tuple(replace(each, basis=each.basis.without(names)) for each in self.link.operands)
        )
        return replace(self, anchors=frozenset(each for each in self.anchors if each.name not in names), link=link)

    def mapped(self, change: Callable[[str], Target | None], given: Iterable[str]) -> "Basis":
        """For the same steps under other parameters. `change` gives what became of a step, if it is still there."""

        def new_id(old: str) -> str:
            return new.id if (new := change(old)) else old

        def operand(old: Operand) -> Operand:
            return Operand(new_id(old.id), old.basis.mapped(change, given), change(old.id))

        link = self.link and Link(
            new_id(self.link.result), self.link.operation, tuple(map(operand, self.link.operands))
        )
        anchors = frozenset(each._replace(step=new_id(each.step)) for each in self.anchors)
        return Basis(anchors, self.definitions, self.given.union(given), link)

    def held(self) -> Iterator[Target]:
        """The operands that must be saved with it."""
        for operand in self.link.operands if self.link else ():
            yield from [operand.node] if operand.node else []
            yield from operand.basis.held()

    def encoded(self) -> dict[str, Any]:
        link = self.link and [
            self.link.result,
            self.link.operation,
            [[each.id, each.basis.encoded()] for each in self.link.operands],
        ]
        parts = {"names": sorted(self.anchors), "definitions": sorted(self.definitions), "given": sorted(self.given)}
        return {key: value for key, value in (parts | {"link": link}).items() if value}

    @staticmethod
    def decoded(parts: dict[str, Any]) -> "Basis":
        link = None
        if "link" in parts:
            result, operation, operands = parts["link"]
            link = Link(result, operation, tuple(Operand(id, Basis.decoded(basis)) for id, basis in operands))
        return Basis(
            frozenset(map(Anchor._make, parts.get("names", ()))),
            frozenset(map(tuple, parts.get("definitions", ()))),
            frozenset(parts.get("given", ())),
            link,
        )
