"""The same request on today's versions: each step again, above the highest name that has moved."""

from collections import Counter
from dataclasses import replace
from itertools import takewhile
from typing import Any, cast

from targets.api import combining, editing
from targets.api.handles import Catalog as Handle
from targets.api.session import Session
from targets.errors import TargetsError
from targets.expressions.text import render
from targets.expressions.tree import Call, Expr, conjuncts, refs, walk
from targets.model.basis import Anchor, Basis, Operand
from targets.model.calculations import Calculate, criteria_of
from targets.model.catalogs import Filter, Ingested, Select
from targets.model.caveats import Caveat
from targets.model.combined import Combined, Concatenated, EqualKeys, Matched
from targets.model.edits import Correction, Edited
from targets.model.graph import Catalog, Target, ancestry, owners
from targets.model.populations import population
from targets.model.views import Aggregate
from targets.planning import requests, subsets
from targets.planning.combining import matched
from targets.planning.rebasing import rebased
from targets.planning.rewording import Rewording, Vocabulary, calculations_in, require_same_pairs
from targets.planning.standing import Standing, is_append, spine

Made = tuple[Any, Basis]


def refreshed(session: Session, target: Target, basis: Basis) -> Made:
    try:
        return _Refresh(session).of(target, basis)
    except TargetsError as error:
        raise TargetsError(f"cannot refresh {target.id[:12]}: {error}") from None


class _Refresh:
    def __init__(self, session: Session) -> None:
        self._session, self._registry = session, session.storage.registry
        self._standing, self._today = Standing(self._registry), self._registry.definitions()

    def of(self, target: Target, basis: Basis) -> Made:
        if not self._standing.apparent_moves(basis) and not self._standing.present.invalid:
            return target, basis
        basis = self._standing.settled(target, basis)
        current = frozenset(pair for pair in basis.definitions if not self._has_moved(*pair))
        self._standing.require_valid(id for _, id in current)
        anchors: dict[str, list[Anchor]] = {}
        for anchor in sorted(basis.anchors):
            anchors.setdefault(anchor.step, []).append(anchor)
        vocabulary = Vocabulary(self._today, basis.definitions, basis.given)
        (old, *steps), (new, made) = self._bottom(target, basis, anchors, vocabulary)
        held = _surplus(old, new) if any(isinstance(each, Edited) for each in steps) else Counter()
        for step in (old, *steps):
            if step is not old:
                new, old = self._step(step, old, new, held, vocabulary), step
            for anchor in anchors.get(step.id, ()):
                if not self._standing.has_moved(anchor):
                    self._standing.require_valid([version := self._standing.present.current(anchor.name) or ""])
                    made = made.anchored(Anchor(anchor.name, version if version == step.id else anchor.version, new.id))
            _ = new.id  # from the bottom up, which needs no recursion
        self._standing.require_valid(vocabulary.used.values())
        return new, made.extended([*current, *vocabulary.used.items()], basis.given)

    def _bottom(
        self, target: Target, basis: Basis, anchors: dict[str, list[Anchor]], vocabulary: Vocabulary
    ) -> tuple[list[Target], Made]:
        """The steps to repeat, from the bottom up, and what the first of them has become."""
        steps: list[Target] = []
        passed: set[str] = set()  # the names that the steps so far are inside of
        made = None
        for step in spine(target):
            steps.append(step)
            own = [each for each in anchors.get(step.id, ()) if each.name not in passed]
            passed.update(each.name for each in own)
            if moved := next(filter(self._standing.has_moved, own), None):
                made = self._current(moved, step, basis, passed)
            elif basis.link and basis.link.result == step.id:
                operands = self._standing.operands(basis.link)
                sides = [(node, own.without(passed)) for node, own in operands]
                if basis.link.operation == "edit":
                    made = self._edited(step, sides[0], vocabulary)
                else:
                    made = self._combined(step, basis.link.operation, sides, vocabulary)
            elif isinstance(step, Combined):
                rest = replace(basis.without(passed), link=None)
                made = self._combined(step, "combine", [(side, rest) for side in step.sides], vocabulary)
            if made or is_append(step):
                break
        return steps[::-1], made or (steps[-1], Basis())

    def _current(self, anchor: Anchor, step: Target, basis: Basis, passed: set[str]) -> Made:
        """The name's Target, itself refreshed, under the parameters that the request had changed."""
        naming = self._registry.history.naming(anchor.name)
        if naming is None:
            raise TargetsError(f"the name {anchor.name!r} has been removed; give it to the Target to follow")
        self._standing.require_valid([naming.id])
        own = self._standing.basis_named(naming).without(passed - {anchor.name})
        new, made = self.of(self._registry.load(naming.id), own)
        was = (step if step.id == anchor.version else self._registry.load(anchor.version)).parameter_values
        changed = {name: value for name, value in step.parameter_values.items() if name in basis.given}
        if changed := {n: v for n, v in changed.items() if n in new.parameter_values and was.get(n, v) != v}:
            return requests.with_parameters(new, changed).target, requests.basis_under(new, made, changed)
        return new, made

    def _combined(self, step: Target, operation: str, operands: list[Made], vocabulary: Vocabulary) -> Made:
        made = [self.of(*each) for each in operands]
        handles = [Handle(self._session, _as_catalog(node), own) for node, own in made]
        if operation == "combine":
            result = self._recombined(step, handles, vocabulary)
        elif [node for node, _ in made] == [node for node, _ in operands]:
            result = step
        else:
            result = combining.SET_OPERATIONS[operation](*handles).target
        return result, Basis.linking(result.id, operation, (Operand(node.id, own, node) for node, own in made))

    def _recombined(self, step: Target, handles: list[Handle], vocabulary: Vocabulary) -> Target:
        old, sides = population(step), [combining.with_sources(each._node, each) for each in handles]
        if not isinstance(old, Matched):
            return Concatenated(tuple(sides))
        keys = (
            Rewording(was, now, [key], vocabulary)(key)
            for was, now, key in zip(old.sides, sides, old.expressions, strict=False)
        )
        rule = EqualKeys(*keys) if old.expressions else old.rule
        result: Target = matched(sides[0], sides[1], rule, old.prefix, old.how, old.find).target
        return population(result) if step is old else result

    def _step(self, step: Target, old: Any, new: Any, held: Counter[Any], vocabulary: Vocabulary) -> Target:
        """`old` is what it stands on, and `new` what that has become."""
        if new == old and not self._reads_moved(step, vocabulary):
            return step
        if isinstance(step, Edited) and step.correction:
            return self._edit(step, step.correction.criterion, old, _as_catalog(new), held, vocabulary)
        if isinstance(step, Ingested):
            return combining.with_sources(new, Handle(self._session, new))
        new = _as_catalog(new)
        if isinstance(step, Calculate):
            output = next(iter(step.outputs.values()))
            return owners([Rewording(old, new, [output], vocabulary)(output)])[0]
        rewording = Rewording(old, new, step.expressions, vocabulary)
        if isinstance(step, Select):
            return Select(new, self._columns(step, new, rewording))
        if isinstance(step, Filter):
            if isinstance(step.criterion, Call) and step.criterion.op == "sampled":
                return cast(Target, subsets.sampled(new, *cast(Any, step.criterion.options)[:2]).target)
            if any(getattr(each, "op", None) == "picked" for each in walk([step.criterion])):
                require_same_pairs(refs([step.criterion]), population(old), population(new))
        step = step.with_expressions(rewording)
        if isinstance(step, Caveat) and _holds(new, step) and not _holds(old, step):
            return _as_catalog(new)  # it has become part of the name
        return replace(step, grouped=new) if isinstance(step, Aggregate) else step.with_parent(new)

    def _columns(self, step: Select, new: Catalog, rewording: Rewording) -> tuple[tuple[str, Expr], ...]:
        """A pull of all attributes, and a rename, give all that the catalog has now."""
        old = step.parent.outputs
        if (
            list(old) != list(new.outputs)
            and len(old) == len(step.columns)
            and all(rewording.is_held(name, expr) for name, (_, expr) in zip(old, step.columns, strict=True))
            and not self._was_listed(step)
        ):
            renamed = dict(zip(old, step.outputs, strict=True))
            return tuple((renamed.get(name, name), rewording.attribute(name)) for name in new.outputs)
        return tuple((name, rewording.column(name, expr)) for name, expr in step.columns)

    def _was_listed(self, step: Select) -> bool:
        return any(each.get("Pull", {}).get("attributes") for each in self._registry.requests(step.id)[:1])

    def _edited(self, result: Target, operand: Made, vocabulary: Vocabulary) -> Made:
        """The corrections that lead from a selection to the result, on what that selection has become."""
        (old, _), (start, own) = operand, self.of(*operand)
        bottom, new, held = population(old), _as_catalog(start), _surplus(old, start)
        has_criteria = criteria_of(old) != []
        for step in reversed(list(takewhile(lambda each: each != bottom, spine(population(result))))):
            assert isinstance(step, Edited) and step.correction
            where = step.correction.criterion.args[-1] if has_criteria else step.correction.criterion
            new = self._edit(step, where, rebased(old, {bottom: step.earlier}), new, held, vocabulary)
        return new, Basis.linking(
            new.id, "edit", [Operand(start.id, own, start)]
        ) if new.parent and new != start else own

    def _edit(
        self, step: Edited, where: Expr, old: Catalog, new: Catalog, held: Counter[Any], vocabulary: Vocabulary
    ) -> Catalog:
        """`held` are the corrections that the new catalog has gained, which must not be applied twice."""
        assert step.correction
        if held and held[words := _words(step.correction)] > 0:
            held[words] -= 1
            return new
        rewording = Rewording(old, new, [where, *dict(step.correction.values).values()], vocabulary)
        return editing.repeated(self._session, step.correction, where, new, rewording)

    def _reads_moved(self, step: Target, vocabulary: Vocabulary) -> bool:
        edit = step.correction if isinstance(step, Edited) else None
        exprs = [edit.criterion, *dict(edit.values).values()] if edit else step.expressions
        calculations = [*calculations_in(exprs), *([step] if isinstance(step, Calculate) else [])]
        used = {(name, each.definition.id) for each in calculations for name in each.outputs}
        return any(pair in vocabulary.registered and self._has_moved(*pair) for pair in used)

    def _has_moved(self, name: str, definition_id: str) -> bool:
        return self._standing.present.definition_id(name) != definition_id


def _surplus(old: Target, new: Target) -> Counter[Any]:
    before, after = (Counter(map(_words, getattr(population(each), "corrections", ()))) for each in (old, new))
    return after - before


def _holds(catalog: Catalog, caveat: Caveat) -> bool:
    alike = (each for each in ancestry(catalog) if isinstance(each, Caveat) and each.message == caveat.message)
    words = [render(each, whole=True) for each in caveat.expressions]
    return any([render(each, whole=True) for each in step.expressions] == words for step in alike)


def _words(correction: Correction) -> Any:
    """The same on any version of the catalog, and under any selection."""
    values = tuple((name, render(value, whole=True)) for name, value in correction.values)
    return correction.reason, values, render(conjuncts(correction.criterion)[-1], whole=True)


def _as_catalog(node: Target) -> Catalog:
    if not isinstance(node, Catalog):
        raise TargetsError(f"a name that it was built from now stands for a view, the {node.label}; restore the name")
    return node
