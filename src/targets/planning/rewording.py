"""An expression on one version of a catalog, as the same words give it on another, by today's definitions.

The graph holds expressions in their bound form. The word for a part is found by trying: it is the name that gives
that very part on the old catalog, by the old definitions.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from targets.errors import TargetsError
from targets.expressions.crossing import BRANCH, LEFT, inside, is_crossing
from targets.expressions.text import name_of, render
from targets.expressions.tree import Call, Expr, Name, Ref
from targets.memo import cached_property
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.combined import RANK, Combined, Matched, branch
from targets.model.definitions import Definition
from targets.model.graph import Catalog, dependencies_first, owners, parameters_of
from targets.model.parameters import Required, Value, same
from targets.model.populations import Population, population
from targets.model.segments import INPUT_ROW
from targets.planning.discovery import Discovery
from targets.planning.placing import placed


@dataclass
class Vocabulary:
    """What the steps of one request share."""

    today: Mapping[str, Definition]
    registered: Collection[tuple[str, str]]  # the old definitions that were found by name, and not written inline
    given: Collection[str]  # the parameters that were passed, even if equal to their defaults
    chosen: dict[str, Value] = field(default_factory=dict)  # by the steps so far; the others take today's defaults
    used: dict[str, str] = field(default_factory=dict)  # today's definitions that were resolved


def calculations_in(exprs: Iterable[Expr]) -> list[Calculate]:
    found = (step for owner in owners(exprs) for step in dependencies_first(owner, lambda each: not each.parent))
    return [each for each in dict.fromkeys(found) if isinstance(each, Calculate)]


class Rewording:
    """For the expressions of one step."""

    def __init__(self, old: Catalog, new: Catalog, exprs: Iterable[Expr], vocabulary: Vocabulary) -> None:
        self._old, self._new, self._exprs, self._vocabulary = old, new, list(exprs), vocabulary
        calculations, values = calculations_in(self._exprs), parameters_of(self._exprs)
        self._registered = {
            name: each.definition
            for each in calculations
            for name in each.outputs
            if (name, each.definition.id) in vocabulary.registered
        }
        defaults = [pair for each in calculations for pair in each.definition.defaults]
        for name, value in values.items():
            is_default = any(
                key == name and not isinstance(own, Required) and same(own, value) for key, own in defaults
            )
            is_inherited = name in old.parameter_values and same(value, old.parameter_values[name])
            if is_inherited and name in new.parameter_values:
                continue
            if name in vocabulary.given or not (is_inherited or (is_default and name not in old.parameter_values)):
                vocabulary.chosen[name] = value
        self._was = Discovery(old, self._registered, values)
        self._now = Discovery(new, vocabulary.today, dict(vocabulary.chosen))
        self._now.versions = vocabulary.used
        self._done: dict[Expr, Expr] = {}

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self._done:
            self._done[expr] = self._by_name(expr) or self._by_parts(expr)
            _ = self._done[expr].type  # checks it
        return self._done[expr]

    def column(self, name: str, expr: Expr) -> Expr:
        return self.attribute(name) if name in self._held.get(expr, ()) else self(expr)

    def attribute(self, name: str) -> Expr:
        return self._now.resolve(Name(name))

    def is_held(self, name: str, expr: Expr) -> bool:
        """Whether it is the old catalog's attribute of this name."""
        return name in self._held.get(expr, ())

    @cached_property
    def _held(self) -> dict[Expr, list[str]]:
        """The old catalog's names for its attributes, its own before its ancestors'."""
        names: dict[Expr, list[str]] = {}
        for name in {**self._old.outputs, **self._old.scope}:
            with suppress(TargetsError):
                names.setdefault(self._was.rederive(self._old.scope[name]), []).append(name)
        return names

    def _by_name(self, expr: Expr) -> Expr | None:
        if names := self._held.get(expr):
            return self.attribute(next((name for name in names if name in self._new.scope), names[0]))
        if not (isinstance(ref := inside(expr), Ref) and isinstance(ref.owner, Calculate)):
            return None
        name, definition = name_of(expr) or ref.name, ref.owner.definition
        if _gives(expr, partial(self._was.resolve, Name(name, "quoted"))):
            return self._now.resolve(Name(name, "quoted"))
        if _gives(expr, lambda: self._was.derive(definition)[ref.name]):
            return self._now.derive(self._today(ref.name, definition))[ref.name]
        return None

    def _today(self, name: str, definition: Definition) -> Definition:
        if self._registered.get(name) != definition:
            return definition
        if name not in self._vocabulary.today:
            raise TargetsError(f"the definition of {name!r} has been removed; define it again, or restore it")
        self._vocabulary.used[name] = self._vocabulary.today[name].id
        return self._vocabulary.today[name]

    def _by_parts(self, expr: Expr) -> Expr:
        bottom = population(self._new)
        if isinstance(expr, Call):
            if expr.op == "picked":
                _require_same_sources(population(self._old), bottom)
                return Call(expr.op, (bottom.scope[INPUT_ROW], *expr.args[1:]))
            return self._crossed(expr) if is_crossing(expr) else Call(expr.op, tuple(map(self, expr.args)))
        if not isinstance(expr, Ref):
            return expr
        if not isinstance(owner := expr.owner, Calculate):
            return Discovery(bottom, {}, {}).resolve(Name(expr.name, "role" if expr.name in bottom.roles else "bare"))
        if (definition := self._today(expr.name, owner.definition)) != owner.definition:
            return self._now.derive(definition)[expr.name]
        return placed(Calculate(bottom, definition, tuple(map(self, owner.inputs)), owner.parameters))[expr.name]

    def _crossed(self, call: Call) -> Expr:
        if call.op == BRANCH:
            return branch([side(arg) for side, arg in zip(self._sides, call.args, strict=True)])
        inner = self._sides[call.op != LEFT](call.args[0])
        return cast(Matched, population(self._new)).on(call.op, inner)

    @cached_property
    def _sides(self) -> list["Rewording"]:
        old, new = population(self._old), population(self._new)
        if not (isinstance(old, Combined) and isinstance(new, type(old)) and len(old.sides) == len(new.sides)):
            raise TargetsError(
                f"{render(self._exprs[0])} reads a part of the {old.label}, which is now another kind of catalog; "
                "make the request anew"
            )
        return [Rewording(*pair, self._exprs, self._vocabulary) for pair in zip(old.sides, new.sides, strict=True)]


def require_same_pairs(criterion_refs: Iterable[Ref], old: Population, new: Population) -> None:
    """A picked pair of a match with all partners is known by its rank, which other partners would change."""
    if any(ref.name == RANK for ref in criterion_refs) and _partners(old) != _partners(new):
        raise TargetsError("its rows were picked among all partners in a catalog that has changed; pick them anew")


def _partners(bottom: Population) -> list[str]:
    if not isinstance(bottom, Combined):
        return []
    own = [bottom.right.id] if isinstance(bottom, Matched) and bottom.rank_bits else []
    return own + [id for side in bottom.sides for id in _partners(population(side))]


def _require_same_sources(old: Population, new: Population) -> None:
    """Appends and edits keep each source in its place."""
    if not (isinstance(old, Ingested) and isinstance(new, Ingested)) or any(
        ours != theirs for ours, theirs in zip(old.segments, new.segments, strict=False)
    ):
        raise TargetsError(
            "its rows were picked from a catalog that has since been replaced, and cannot be found in the new one; "
            "pick them anew, or select them by a criterion"
        )


def _gives(expr: Expr, attempt: Callable[[], Expr]) -> bool:
    try:
        return attempt() == expr
    except TargetsError:
        return False
