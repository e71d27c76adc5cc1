"""What a user asks for, and the persistent graph that answers it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Protocol

from targets.columns import Attribute
from targets.errors import TargetsError, suggestion
from targets.expressions.parser import parse, parse_entry, parse_ordering
from targets.expressions.tree import Expr, Name
from targets.model.basis import Basis
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Ingested, Ordered, Select
from targets.model.combined import Combined
from targets.model.definitions import Definition, Formula
from targets.model.graph import Catalog, Target, ancestry, dependencies_first, parameters_of, relink, with_ids
from targets.model.identity import encode
from targets.model.parameters import Value, same
from targets.model.populations import Population, population
from targets.model.views import Aggregate
from targets.planning.discovery import Discovery
from targets.planning.rebasing import moved_expression, rebased


class Request(Protocol):
    def build(self, catalog: Catalog, discovery: Discovery) -> list[Target]:
        """The steps above the catalog."""


@dataclass(frozen=True)
class Pull:
    attributes: tuple[str, ...] | None = None
    where: str | None = None
    order_by: tuple[str, ...] = ()
    limit: int | None = None

    def build(self, catalog: Catalog, discovery: Discovery) -> list[Target]:
        steps: list[Catalog] = [catalog]
        if self.attributes is None:
            columns = tuple((name, discovery.rederive(expr)) for name, expr in catalog.outputs.items())
        else:
            columns = tuple(_column(entry, discovery) for entry in self.attributes)
        new = {name: expr for name, expr in columns if name not in catalog.scope}
        steps += filters(catalog, self.where, discovery, new)
        if self.order_by or self.limit is not None:
            keys = tuple(self._key(text, dict(columns), discovery) for text in self.order_by)
            steps.append(Ordered(steps[-1], keys, self.limit))
        return [*steps[1:], Select(steps[-1], columns)]

    @staticmethod
    def _key(text: str, columns: dict[str, Expr], discovery: Discovery) -> tuple[Expr, bool]:
        """As in SQL, a key may name an attribute of the result."""
        key, descending = (
            (Name(text), False) if text in columns or discovery.knows(Name(text)) else parse_ordering(text)
        )
        return discovery.bind(key, columns), descending


@dataclass(frozen=True)
class Answer:
    target: Any
    request: dict[str, Any]  # saved beside the Target, and outside its id
    notes: list[str] = field(default_factory=list)


def answer(
    request: Request, catalog: Catalog, definitions: Mapping[str, Definition], given: Mapping[str, Value]
) -> Answer:
    discovery = Discovery(catalog, definitions, given)
    steps = request.build(catalog, discovery)
    taken = parameters_of(expr for step in steps for expr in step.expressions)
    for name in given.keys() & catalog.parameter_values.keys() - taken.keys():
        raise TargetsError(f"nothing in this pull takes {name!r}; to change it for the selection, use with_parameters")
    for name, value in _fixed_parameters(population(catalog)).items():
        if not same(value, given.get(name, value)):
            raise TargetsError(f"the aggregate was made with {name}={value!r}; to change that, use with_parameters")
    _refuse_unused(given, [*taken, *discovery.accepted])
    target = steps[-1]
    if isinstance(target, Select) and len(steps) == 1 and target.columns == tuple(catalog.outputs.items()):
        target = catalog
    details = {type(request).__name__: vars(request), "definitions": discovery.versions}
    return Answer(target, document(catalog, given, details), discovery.notes)


def with_parameters(target: Target, given: Mapping[str, Value]) -> Answer:
    """Every step again, criteria included, by the same definitions."""
    accepted: set[str] = set()
    result = _again(target, given, accepted, {})
    _refuse_unused(given, [*accepted, *(name for each in dependencies_first(result) for name in each.parameter_values)])
    return Answer(result, document(target, given, {"WithParameters": {}}))


def basis_under(target: Target, basis: Basis, given: Mapping[str, Value]) -> Basis:
    """That of `with_parameters` on the same Target."""
    steps = {each.id: each for top in (target, *basis.held()) for each in dependencies_first(top)}

    @cache
    def change(step_id: str) -> Target | None:
        return _again(steps[step_id], given, set(), {}) if step_id in steps else None

    return basis.mapped(change, given)


def narrowed(view: Target, criterion: Expr) -> Answer:
    """The sources of a view that pass a criterion, with their attributes under the view's parameters."""
    assert view.parent
    sources = Filter(view.parent, criterion)
    discovery = Discovery(view.parent, {}, view.parameter_values)
    columns = tuple((name, discovery.rederive(expr)) for name, expr in sources.outputs.items())
    return Answer(Select(sources, columns), document(view, {}, {"SourcesOf": {}}))


def reframed(view: Target, changed: Target) -> Answer:
    return Answer(changed, document(view, {}, {"Zoom": {}}))


def _fixed_parameters(bottom: Population) -> dict[str, Value]:
    return bottom.parameter_values if isinstance(bottom, Aggregate) else {}


def _again(target: Target, given: Mapping[str, Value], accepted: set[str], moves: dict[Population, Population]) -> Any:
    """`moves` gathers the populations that become others."""
    if isinstance(old := population(target), Aggregate | Combined) and old not in moves:
        below = [
            _again(side, given, accepted, moves) for side in (old.sides if isinstance(old, Combined) else [old.grouped])
        ]
        discovery = Discovery(population(below[0]), {}, {**old.parameter_values, **given})

        def change(expr: Expr) -> Expr:
            return discovery.rederive(moved_expression(expr, moves))

        moves[old] = (
            old.rebuilt(below, change)
            if isinstance(old, Combined)
            else replace(old.with_expressions(change), grouped=below[0])
        )
        accepted |= discovery.accepted
    elif isinstance(old, Ingested) and old.origin:
        for name in given.keys() & old.origin.parameter_values.keys():
            raise TargetsError(
                f"an aggregate in this request was made with {name!r}; change it there, and combine again"
            )
    bottom, *steps = ancestry(rebased(target, moves) if moves else target)
    changed: list[Target] = [bottom]
    for step in steps:
        discovery = Discovery(bottom, {}, {**step.parameter_values, **given})
        if isinstance(step, Calculate):
            changed.append(discovery.rederive(next(iter(step.outputs.values()))).owner)  # type: ignore[attr-defined]
        else:
            changed.append(step.with_expressions(discovery.rederive))
        accepted |= discovery.accepted
    return with_ids(relink(changed))


def document(start: Target, given: Mapping[str, Value], details: dict[str, Any]) -> dict[str, Any]:
    return {"from": start.id, "parameters": {name: encode(value) for name, value in given.items()}, **details}


def _refuse_unused(given: Iterable[str], taken: list[str]) -> None:
    for name in given:
        if name not in taken:
            raise TargetsError(f"nothing in this request takes the parameter {name!r}{suggestion(name, set(taken))}")


def filters(catalog: Catalog, where: str | None, discovery: Discovery, new: Mapping[str, Expr]) -> list[Catalog]:
    if where is None or (isinstance(where, str) and not where.strip()):
        return []
    return [Filter(catalog, discovery.bind(parse(where), new))]


def _column(entry: str, discovery: Discovery) -> tuple[str, Expr]:
    if not discovery.knows(Name(entry)):
        if re.search(r"\bas\b", entry, re.IGNORECASE):
            parsed, name = parse_entry(entry)
            if isinstance(parsed, Name):
                return name, discovery.resolve(parsed)
            return name, discovery.derive(Formula(provides=(Attribute(name),), expression=parsed))[name]
        if not re.fullmatch(r"\w*", entry):
            return _unnamed(entry, discovery)
    return entry, discovery.resolve(Name(entry))


def _unnamed(entry: str, discovery: Discovery) -> tuple[str, Expr]:
    """A quoted name is accepted. An expression is not: a misspelt "B-V" must not become B minus V."""
    try:
        parsed = parse(entry)
    except TargetsError:
        if "," in entry and all(discovery.knows(Name(each.strip())) for each in entry.split(",")):
            names = [each.strip() for each in entry.split(",")]
            raise TargetsError(f"no attribute {entry!r}; give several as a list, as in {names}") from None
        parsed = Name(entry)
    if isinstance(parsed, Name):
        return parsed.text, discovery.resolve(parsed)
    raise TargetsError(f"no attribute {entry!r}; an expression needs a name, as in '{entry} AS name'")
