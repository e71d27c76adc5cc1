"""Removing a name or a Target, with all that only it needs."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from sqlalchemy import Column, bindparam, select

from dbschema import tables
from dbschema.statements import Link
from targets.errors import TargetsError
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.graph import dependencies_first
from targets.storage.blob_uses import delete_released_blobs, has_released_blobs, release_blobs
from targets.storage.database import MissingRowError
from targets.storage.folder import Storage
from targets.storage.fragment_rows import delete_rows
from targets.storage.history import note_removal
from targets.storage.leases import Lease

_ATTEMPTS = 5


def _deletion(column: Column[Any]) -> Any:
    return column.table.delete().where(column == bindparam("of"))


def _of_class(name: str) -> Any:
    return select(tables.targets.c.id, tables.targets.c.document).where(tables.targets.c.document.like(f'{{"{name}"%'))


_names, _fragments = tables.target_names.c, tables.fragments.c
_VERSIONS = select(_names.name, _names.target_id).order_by(_names.serial)
_EDGES = select(tables.dependencies.c.target_id, tables.dependencies.c.dependency_id)
_CATALOGS = [_of_class(name) for name in ("Ingested", "Edited", "Attached")]  # all that hold segments
_CALCULATES = _of_class("Calculate")
_KEYS = select(tables.calculations.c.key, tables.calculations.c.target_id)
_HOLD_SEGMENT = select(tables.segments.c.id).where(tables.segments.c.id == bindparam("of")).with_for_update()
_OF_SEGMENT = select(_fragments.id).where(_fragments.segment_id == bindparam("of"))
_OF_KEY = select(_fragments.id).where(_fragments.key == bindparam("of"))
_DROP_NAME = _deletion(_names.name)
_DROP_SEGMENT = [_deletion(tables.inputs.c.segment_id), _deletion(tables.segments.c.id)]
_DROP_TARGET = [
    _deletion(column)
    for column in (
        _names.target_id,
        tables.requests.c.target_id,
        tables.dependencies.c.target_id,
        tables.invalid.c.id,
        tables.targets.c.id,
    )
]


@dataclass(frozen=True)
class Removed:
    name: str | None
    targets: list[str] = field(default_factory=list)  # this and the next two are ids
    segments: list[str] = field(default_factory=list)
    fragments: list[str] = field(default_factory=list)


def remove(storage: Storage, name_or_id: str) -> Removed:
    registry, leases = storage.registry, storage.segments.leases
    names = registry.names()
    if name_or_id not in names and name_or_id in registry.definitions():
        registry.retire(name_or_id)
        return Removed(name_or_id)
    target_id = registry.find(name_or_id).id
    own = [name_or_id] if name_or_id in names else [name for name, found in names.items() if found == target_id]
    if len(own) > 1:
        raise TargetsError(f"{name_or_id} has the names {_listed(own)}; remove it by each of them")
    try:
        with leases.take(registry.holds_segment) as lease, leases.turn():
            removed = _commit(storage, own[0] if own else None, target_id, lease)
        storage.cache.files.delete(removed.fragments)
        clear_blobs(storage)
    except OSError as error:
        raise TargetsError(f"cannot write to the store {storage.folder}: {error}") from error
    registry.forget([*removed.targets, *removed.segments])
    storage.segments.close()
    return removed


def clear_blobs(storage: Storage) -> None:
    """Those that removals left without a use. While a program may need them, they wait for the next call."""
    if has_released_blobs(storage.database):
        with suppress(BlockingIOError), storage.segments.leases.deleting_blobs():
            storage.registry.history.change(lambda link: delete_released_blobs(link, storage.blobs))


def _commit(storage: Storage, name: str | None, target_id: str, lease: Lease) -> Removed:
    def steps(link: Link) -> Removed:
        doomed = _doomed(link, name, target_id)
        segments = _segments_only_of(link, doomed)
        for each in segments:
            link.rows(_HOLD_SEGMENT, of=each)  # so that no more values are filed under it
        found = [link.rows(_OF_SEGMENT, of=each) for each in segments]
        found += [link.rows(_OF_KEY, of=key) for key in _useless_keys(storage, link, doomed)]
        delete_rows(link, fragments := {fragment for rows in found for (fragment,) in rows})
        note_removal(link, name, doomed)
        release_blobs(link, doomed)
        link.change(_DROP_NAME, {"of": name})
        for statement in _DROP_TARGET:
            link.change(statement, *({"of": each} for each in doomed))
        for statement in _DROP_SEGMENT:
            link.change(statement, *({"of": each} for each in segments))
        lease.cover(segments)
        return Removed(name, sorted(doomed), segments, sorted(fragments))

    for _ in range(_ATTEMPTS):
        with suppress(MissingRowError):  # a pull, which takes no lock, saved a dependent meanwhile
            return storage.registry.history.change(steps)
    raise TargetsError(f"others keep pulling from {name or target_id[:12]}; remove it when they are done")


def _doomed(link: Link, name: str | None, target_id: str) -> set[str]:
    versions = link.rows(_VERSIONS)
    current = dict(versions)
    if current.pop(name, target_id) != target_id:
        raise TargetsError(f"the name {name!r} was just changed by another program; try again")
    kept = {found for other, found in versions if other != name}
    if name and target_id in kept:
        return set()
    dependents = defaultdict(list)
    for dependent, dependency in link.rows(_EDGES):
        dependents[dependency].append(dependent)
    doomed = _reached([target_id], dependents)
    if users := sorted(other for other, found in current.items() if found in doomed):
        cure = "depends on it; remove that" if len(users) == 1 else "depend on it; remove those"
        raise TargetsError(f"cannot remove {name or target_id[:12]!r}: {_listed(users)} {cure} first")
    for earlier in (found for other, found in versions if other == name):
        if not (above := _reached([earlier], dependents)) & kept:
            doomed |= above
    return doomed


def _reached(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    reached, pending = set(), list(starts)
    while pending:
        if (each := pending.pop()) not in reached:
            reached.add(each)
            pending += edges.get(each, ())
    return reached


def _segments_only_of(link: Link, doomed: set[str]) -> list[str]:
    going: set[str] = set()
    staying: set[str] = set()
    for catalog, document in (row for query in _CATALOGS for row in link.rows(query)):
        (fields,) = json.loads(document).values()
        (going if catalog in doomed else staying).update(each["segment"] for each in fields["segments"])
    return sorted(going - staying)


def _useless_keys(storage: Storage, link: Link, doomed: set[str]) -> list[str]:
    """Row-by-row values outlive their catalog for as long as their segment does: another catalog may ask for them."""

    def calculation(target_id: str) -> Calculate:
        return cast(Calculate, storage.registry.load(target_id))

    calculates = {each for each, _ in link.rows(_CALCULATES)}
    served = {key: first for key, first in link.rows(_KEYS) if first in doomed}
    views = [key for key, first in served.items() if first not in calculates]
    going = {key: calculation(first) for key, first in served.items() if first in calculates}
    going = {key: each for key, each in going.items() if each.parent.id not in doomed or _sees_whole_catalog(each)}
    staying = map(calculation, calculates - doomed if going else ())
    recipes = {each.recipe for each in staying if each.costly}
    return views + [key for key, each in going.items() if each.recipe not in recipes]


def _sees_whole_catalog(calculation: Calculate) -> bool:
    upstream = (each for each in dependencies_first(calculation) if isinstance(each, Calculate))
    return any(each.reach == "catalog" or not isinstance(each.parent, Ingested) for each in upstream)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
