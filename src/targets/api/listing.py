"""The names in a store with their states, and the dependents of a version, from the database's rows alone."""

import json
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import bindparam, select

from dbschema import tables
from targets.model.basis import Basis
from targets.planning.standing import Standing, state_of
from targets.storage.folder import Storage
from targets.storage.history import Naming, latest, moment
from targets.storage.registry import kind_of

_names, _targets, _edges = tables.target_names.c, tables.targets.c, tables.dependencies.c
_LISTED = latest(
    tables.target_names,
    *(_names[each] for each in ("target_id", "serial", "created_at", "basis", "kind", "label")),
    *(_targets[each] for each in ("author", "created_at")),
).join(tables.targets)
_first = select(_edges.target_id, _edges.dependency_id).where(_edges.dependency_id == bindparam("id"))
_reached = _first.cte(recursive=True)
_next = select(_edges.target_id, _edges.dependency_id).join(_reached, _edges.dependency_id == _reached.c.target_id)
_EDGES_ABOVE = select(_reached.union(_next))
_CALCULATING = select(_targets.id).where(_targets.document.like(bindparam("start")))


class Listed(NamedTuple):
    name: str
    kind: str
    id: str
    what: str
    author: str | None  # who first saved the Target, and when
    created: datetime
    state: str
    moved: list[str]  # the names and definitions that make it stale


def listing(storage: Storage) -> list[Listed]:
    registry, standing = storage.registry, Standing(storage.registry)
    rows = storage.database.rows(_LISTED)
    standing.present.learn(row[:2] for row in rows)
    tainted = set().union(*(above(storage, standing, id) | {id} for id in standing.present.invalid))
    entangled: dict[str, set[str]] = {}
    known: dict[str, list[str]] = {}

    def apparent(naming: Naming) -> list[str]:
        """Many have one basis, but for their own names."""
        parts = json.loads(naming.document) if naming.document else standing.basis_named(naming).encoded()
        names = [each for each in parts["names"] if each[0] != naming.name]
        if (key := repr((names, definitions := parts.get("definitions", ())))) not in known:
            moves = standing.apparent_moves(Basis.decoded({"names": names, "definitions": definitions}))
            known[key] = list(dict.fromkeys(each.name for each in moves))
        return known[key]

    def is_entangled(target_id: str, name: str) -> bool:
        """Whether it is part of the name's current Target, or the other way round."""
        if name not in entangled:
            current = standing.present.current(name)
            entangled[name] = (
                standing.inside(name)[1] | above(storage, standing, current) | {current} if current else set()
            )
        return target_id in entangled[name]

    found = []
    for *first, kind, label, author, created in rows:
        moved = apparent(naming := Naming(*first))
        if kind is None or any(is_entangled(naming.id, name) for name in moved):
            target = registry.load(naming.id)
            moved = list(dict.fromkeys(each.name for each in standing.moves(target, standing.basis_named(naming))))
            kind, label = kind_of(target), target.label
        state = state_of(moved, naming.id in tainted)
        found.append(Listed(naming.name, kind, naming.id, label, author, moment(created), state, moved))
    return found


def above(storage: Storage, standing: Standing, id: str) -> set[str]:
    """The saved Targets that rest on a Target or a definition; on an invalid one, but for its later versions."""
    is_target = storage.registry.identified(id) is not None
    start = '{"Calculate":{"definition":{"definition":"' + id + "%"
    found = set() if is_target else {each for (each,) in storage.database.rows(_CALCULATING, start=start)}
    found |= standing.later(id)[1] if id in standing.present.invalid else set()
    pending, dependents = [id, *found], defaultdict(list)
    for each in pending:
        for dependent, dependency in storage.database.rows(_EDGES_ABOVE, id=each):
            dependents[dependency].append(dependent)
    spared = standing.heirs(id) if id in standing.present.invalid else set()
    while pending:
        new = set(dependents.pop(pending.pop(), ())) - found - spared
        found |= new
        pending += new
    return found


def dependents(storage: Storage, id: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {each: [] for each in sorted(above(storage, Standing(storage.registry), id))}
    for name, target_id in storage.registry.names().items():
        found.get(target_id, []).append(name)
    return found
