"""How a Target stands today: which of the names and definitions behind it have moved on, or are invalid."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from targets.errors import TargetsError
from targets.model.basis import Anchor, Basis, Link, Operand
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.combined import Combined
from targets.model.edits import Edited
from targets.model.graph import Target, dependencies_first
from targets.model.populations import population
from targets.model.views import Aggregate
from targets.storage.database import MissingRowError
from targets.storage.history import Invalid, Naming, Present, Version, moment
from targets.storage.registry import Registry, naming_details

_MOST_REMEMBERED = 200_000


@dataclass(frozen=True)
class Move:
    """A name or definition that is no longer at the version that a Target was built from."""

    was: Version
    now: Version

    @property
    def name(self) -> str:
        return self.now.name

    def __str__(self) -> str:
        what = f"the definition of {self.name!r}" if self.now.kind == "definition" else repr(self.name)
        if self.now.id is None:
            return f"{what} has been removed"
        return f"{what} has moved from version {self.was.number} to {self.now}"


def state_of(moves: Collection[object], is_invalid: bool) -> str:
    return "invalid" if is_invalid else "stale" if moves else "current"


def spine(top: Target) -> Iterator[Target]:
    """From a Target down to where its sources were ingested or combined."""
    step: Target | None = top
    while step:
        yield step
        if isinstance(step, Ingested):
            step = step.earlier if isinstance(step, Edited) else step.origin
        else:
            step = step.grouped if isinstance(step, Aggregate) else step.parent


def is_append(step: Target) -> bool:
    """To an edited catalog. Like any ingest, it is never repeated."""
    return isinstance(step, Edited) and not step.correction


def definitions_in(top: Target) -> set[tuple[str, str]]:
    """Each name that one provides, with its id."""
    calculations = (each for each in dependencies_first(top, is_append, history=True) if isinstance(each, Calculate))
    return {(name, each.definition.id) for each in calculations for name in each.outputs}


class Standing:
    def __init__(self, registry: Registry, present: Present | None = None) -> None:
        self.registry, self.present = registry, present or registry.history.present()

    def basis_of(self, target: Target) -> Basis:
        """For one that is known only by its id: that of the first request that led to it."""
        saved = (request["basis"] for request in self.registry.requests(target.id) if "basis" in request)
        return self._inferred(target) if (found := next(saved, None)) is None else Basis.decoded(found)

    def basis_named(self, naming: Naming) -> Basis:
        if (basis := naming.basis) is None:
            target = self.registry.load(naming.id)
            basis = self.as_named(naming.name, target, self.basis_of(target))
            self.registry.history.complete(naming, naming_details(target, basis))
        return basis

    def as_named(self, name: str, target: Target, basis: Basis) -> Basis:
        """A second name keeps a version, and so does not follow the first."""
        basis = self.settled(target, basis.without({name}))
        basis = basis.without({each.name for each in basis.anchors if each.version == target.id})
        return basis.anchored(Anchor(name, target.id, target.id))

    def moves(self, target: Target, basis: Basis) -> list[Move]:
        return self.apparent_moves(self.settled(target, basis)) if self.apparent_moves(basis) else []

    def apparent_moves(self, basis: Basis) -> list[Move]:
        """Without a look at the graph, and so exact only for a basis that is settled."""
        moved = [("name", each.name, each.version) for each in basis.anchors if self.has_moved(each)]
        moved += [("definition", name, id) for name, id in basis.definitions if self.present.definition_id(name) != id]
        found = []
        for kind, name, id in sorted(moved, reverse=True):
            if was := self._last_version(kind, name, id):
                found.append(Move(was, self.present.last_version(name, kind)))
        return found

    def has_moved(self, anchor: Anchor) -> bool:
        """Removing a name, or a version of it, leaves each Target as current or as stale as it was."""
        name, own = anchor.name, (anchor.version, anchor.step)
        if self.present.current(name) in own or not (was := self._last_version("name", name, anchor.version)):
            return False
        return not (self._is_removed(was) and self.present.removed(name).final in own)

    def settled(self, target: Target, basis: Basis) -> Basis:
        """With only what is in the graph, and with each name at the latest of its versions there."""
        steps: list[Target] = []
        below = Basis()
        for step in spine(target):
            steps.append(step)
            if basis.link and basis.link.result == step.id and (operands := self.operands(basis.link)):
                own = [Operand(node.id, self.settled(node, each), node) for node, each in operands]
                linked = Basis.linking(step.id, basis.link.operation, own)
                if basis.link.operation != "edit" or linked.anchors:  # without a name, the graph tells all
                    below = linked
                    break
            if isinstance(step, Combined):
                below = below.merged(*(self.settled(side, replace(basis, link=None)) for side in step.sides))
        places = {step.id: place for place, step in enumerate(steps)}
        anchors = frozenset(each for each in basis.anchors if each.step in places)
        used = basis.definitions and basis.definitions & definitions_in(target)
        result = below.merged(Basis(anchors, used, basis.given))
        for anchor in sorted(filter(self.has_moved, result.anchors)):
            result = self._reanchored(result, anchor, steps[: places.get(anchor.step)])
        return result

    def operands(self, link: Link) -> list[tuple[Target, Basis]]:
        """None at all if one has been removed."""
        try:
            return [(each.node or self.registry.load(each.id), each.basis) for each in link.operands]
        except MissingRowError:
            return []

    def invalid(self, target: Target) -> list[Invalid]:
        """The marks on it and on all that it rests on."""
        if not (marks := self.present.invalid):
            return []
        if len(known := self.present.memo.setdefault("invalid", {})) > _MOST_REMEMBERED:
            known = self.present.memo["invalid"] = {}
        for step in dependencies_first(target, lambda each: each.id in known, history=True):
            inherited = {id for each in step.dependencies for id in known[each.id] if step.id not in self.heirs(id)}
            own = marks.keys() & {step.id, step.definition.id if isinstance(step, Calculate) else None}
            known[step.id] = tuple(inherited | own | {id for id in marks if step.id in self.later(id)[1]})
        return [marks[id] for id in sorted(known[target.id])]

    def heirs(self, marked_id: str) -> set[str | None]:
        """The later versions of its names. Each is judged on its own, since it may be the correction."""
        return self.later(marked_id)[0]

    def later(self, marked_id: str) -> tuple[set[str | None], set[str]]:
        """Its heirs; and the versions that only append to it, which correct nothing."""
        if (key := ("later", marked_id)) not in self.present.memo:
            names = {each.name for each in self.registry.history.namings_of(marked_id)}
            histories = [[each.id for each in self.present.versions(name)] for name in names]
            onward = [ids[ids.index(marked_id) :] for ids in histories if marked_id in ids]
            appends = {new for ids in onward for _, new in takewhile(self._is_appended, pairwise(filter(None, ids)))}
            self.present.memo[key] = {id for ids in onward for id in ids} - appends, appends
        found: tuple[set[str | None], set[str]] = self.present.memo[key]
        return found

    def _is_appended(self, ids: tuple[str, str]) -> bool:
        old, new = (population(self.registry.load(id)) for id in ids)
        return isinstance(old, Ingested) and isinstance(new, Ingested) and new.segments[:-1] == old.segments

    def require_valid(self, ids: Iterable[str]) -> None:
        for mark in filter(None, map(self.present.invalid.get, ids) if self.present.invalid else ()):
            raise TargetsError(f"{mark}; make a new version, restore an earlier one, or revalidate it")

    def inside(self, name: str) -> tuple[set[str], set[str]]:
        """The ids in the graph of a name's current Target: those of its spine, and all."""
        if (key := ("inside", name)) not in self.present.memo:
            current = self.registry.load(self.present.current(name) or "")
            everything = {each.id for each in dependencies_first(current, history=True)}
            self.present.memo[key] = {each.id for each in spine(current)}, everything
        found: tuple[set[str], set[str]] = self.present.memo[key]
        return found

    def _reanchored(self, basis: Basis, anchor: Anchor, above: list[Target]) -> Basis:
        """The steps above the anchor may have become part of the name, and must not be applied to it again."""
        if not (above and anchor in basis.anchors and self.present.current(anchor.name)):
            return basis
        was = self._last_version("name", anchor.name, anchor.version)
        since = was.number if was and not self._is_removed(was) else 0
        later = {each.id for each in self.present.versions(anchor.name) if each.number > since}
        of_spine, everything = self.inside(anchor.name)
        if above[0].id in everything and above[0].id not in later:
            return basis.without({anchor.name})
        for step in above:
            if step.id in later or step.id in of_spine:
                return basis.anchored(Anchor(anchor.name, step.id if step.id in later else anchor.version, step.id))
        return basis

    def _last_version(self, kind: str, name: str, id: str) -> Version | None:
        found = self._by_id(kind, name).get(id)
        if found or kind != "name":
            return found
        return next((each for each in reversed(self.present.removed(name).versions) if each.id == id), None)

    def _is_removed(self, version: Version) -> bool:
        return version.id not in self._by_id("name", version.name)

    def _by_id(self, kind: str, name: str) -> dict[str | None, Version]:
        if (key := (kind, name, "by id")) not in self.present.memo:
            self.present.memo[key] = {each.id: each for each in self.present.versions(name, kind)}
        found: dict[str | None, Version] = self.present.memo[key]
        return found

    def _inferred(self, target: Target) -> Basis:
        """From the graph alone: a catalog goes by its first name, and another step by one that it had at the time."""
        origin = self.registry.origin(target)
        basis = Basis(definitions=self.present.ever_defined & definitions_in(target))
        pending = [target]
        while pending:
            for step in spine(pending.pop()):
                pending += step.sides if isinstance(step, Combined) else ()
                namings = self.registry.history.namings_of(step.id)
                if not isinstance(step, Ingested):
                    namings = (
                        [] if step is target else [n for n in namings if not origin or moment(n.time) <= origin[1]]
                    )
                if namings and namings[0].name not in {each.name for each in basis.anchors}:
                    basis = basis.merged(namings[0].basis or Basis.of_name(namings[0].name, step.id))
                if namings and namings[0].basis:
                    break
        return basis
