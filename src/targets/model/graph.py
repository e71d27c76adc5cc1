"""What every Target has, and the one traversal of a graph of them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self, TypeVar, cast

from targets.columns import Attribute
from targets.expressions.crossing import RIGHT, inside
from targets.expressions.tree import Expr, Ref, refs
from targets.memo import cached_property
from targets.model.identity import Node
from targets.model.parameters import Value

Top = TypeVar("Top", bound="Target")


class Target(Node):
    """A science product and the way to make it."""

    family = "target"
    costly = False  # its own values come from code, and are stored
    is_settled = False  # its values were worked out when it was made, so its dependencies are only its history
    parent: "Catalog | None"  # where its sources come from

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """All that it evaluates."""
        return ()

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        return self

    def with_parent(self, parent: "Catalog") -> Self:
        return self if parent is self.parent else cast(Self, replace(cast(Any, self), parent=parent))

    @cached_property
    def dependencies(self) -> tuple["Target", ...]:
        parents: list[Target] = [self.parent] if self.parent else []
        return tuple(dict.fromkeys([*parents, *owners(self.expressions)]))

    @cached_property
    def parameter_values(self) -> dict[str, Value]:
        """In force here: its parent's, overridden by those that its own expressions use."""
        return self._inherited("parameter_values") | parameters_of(self.expressions)

    @property
    def label(self) -> str:
        """One line for explanations."""
        raise NotImplementedError

    def _inherited(self, name: str) -> dict[str, Any]:
        """A property of the parent. It is worked out from the bottom up, since pulls may be chained to any length."""
        if self.parent and name not in vars(self.parent):
            for ancestor in ancestry(self.parent):
                getattr(ancestor, name)
        return getattr(self.parent, name) if self.parent else {}


class Catalog(Target):
    """A Target that is a set of sources with attributes."""

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        """Its own attributes, each as the Target that makes it gives it."""
        return self._inherited("outputs")

    @cached_property
    def scope(self) -> dict[str, Expr]:
        """Its attributes and those of its ancestors; the nearest wins."""
        return self._inherited("scope") | self.outputs

    def attribute(self, name: str) -> Attribute:
        return describe(name, self.outputs[name])


def describe(name: str, expr: Expr) -> Attribute:
    if not isinstance(source := inside(expr), Ref):
        return Attribute(name, expr.type)
    attribute = source.owner.attribute(source.name)
    if source is not expr:
        unit = next(filter(None, (describe(name, arg).unit for arg in expr.args)), None)
        ucd = describe(name, expr.args[0]).ucd or attribute.ucd
        if ucd and getattr(expr, "op", None) == RIGHT:  # the main position and id are the left's
            ucd = re.sub(r"(?i);meta\.main|_main$", "", ucd)
        return replace(attribute, name=name, type=expr.type, unit=unit, ucd=ucd)
    return attribute if attribute.name == name else replace(attribute, name=name)


def owners(exprs: Iterable[Expr]) -> list[Catalog]:
    return list(dict.fromkeys(cast(Catalog, ref.owner) for ref in refs(exprs)))


def parameters_of(exprs: Iterable[Expr]) -> dict[str, Value]:
    return {name: value for owner in owners(exprs) for name, value in owner.parameter_values.items()}


def ancestry(target: Target) -> list[Any]:
    """The chain of parents, from the catalog at the bottom up to the Target itself."""
    chain = [target]
    while chain[-1].parent:
        chain.append(chain[-1].parent)
    return chain[::-1]


def relink(chain: Iterable[Target]) -> Top:  # type: ignore[type-var]
    """Put each Target on the one before it, and give the last."""
    top, *rest = chain
    for target in rest:
        top = target.with_parent(cast(Catalog, top))
    return cast(Top, top)


def with_ids(top: Top) -> Top:
    """They are worked out from the bottom up, so that a long chain needs no recursion."""
    for step in ancestry(top):
        _ = step.id
    return top


def dependencies_first(
    root: Target, skip: Callable[[Target], bool] = lambda _: False, *, history: bool = False
) -> Iterator[Target]:
    """Each Target of a graph once, after all that it depends on. Only with `history` does it go below an edit."""
    seen: set[str] = set()
    pending = [(root, False)]
    while pending:
        target, ready = pending.pop()
        if ready:
            yield target
        elif target.id not in seen and not skip(target):
            seen.add(target.id)
            below = target.dependencies if history or not target.is_settled else ()
            pending += [(target, True), *((dependency, False) for dependency in reversed(below))]
