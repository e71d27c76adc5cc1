"""Saved Targets, their names, and definitions."""

import getpass
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any, cast
from weakref import WeakValueDictionary

from sqlalchemy import Select, Table, bindparam, func, select

from dbschema import tables
from dbschema.statements import InsertNew, Link
from targets.errors import TargetsError, suggestion
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.definitions import Calculator, Definition
from targets.model.edits import Edited
from targets.model.graph import Target, dependencies_first
from targets.model.identity import Node, canonical, decode, digest
from targets.model.segments import Segment
from targets.storage.database import Database, MissingRowError

_TABLES = {"segment": tables.segments, "definition": tables.definitions, "target": tables.targets}
_DOCUMENT = {family: select(t.c.document).where(t.c.id == bindparam("id")) for family, t in _TABLES.items()}
_IDS_BETWEEN = select(tables.targets.c.id).where(tables.targets.c.id.between(bindparam("low"), bindparam("high")))
_ORIGIN = select(tables.targets.c.created_at, tables.targets.c.author).where(tables.targets.c.id == bindparam("id"))
_SHORTEST_ID = 8
NAMES_LOCK = "names"


def _current(names: Table, pointer: str) -> Select[Any]:
    last = select(func.max(names.c.serial)).group_by(names.c.name)
    return select(names.c.name, names.c[pointer]).where(names.c.serial.in_(last)).order_by(names.c.name)


_TARGET_NAMES = _current(tables.target_names, "target_id")
_DEFINITION_NAMES = _current(tables.definition_names, "definition_id")
_EVER_NAMED = select(tables.target_names.c.target_id, tables.target_names.c.name).order_by(tables.target_names.c.serial)
_NAMED = (
    select(tables.target_names.c.target_id)
    .where(tables.target_names.c.name == bindparam("name"))
    .order_by(tables.target_names.c.serial.desc())
    .limit(1)
)


@dataclass
class _NotLoadedError(Exception):
    target_id: str


class Registry:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._saved: WeakValueDictionary[str, Node] = WeakValueDictionary()
        self._definitions: dict[str, Definition] = {}  # keeps the current ones loaded

    def save(self, targets: Iterable[Target], request: dict[str, Any] | None = None) -> None:
        """With all that they depend on. The request is the last one's."""
        targets = list(targets)
        new = _derived(self._unsaved(targets))

        def steps(link: Link) -> None:
            _insert(link, new)
            if request:
                row = {"target_id": targets[-1].id, "document": canonical(request)}
                link.change(InsertNew(tables.requests), {**row, "id": digest(row["document"])})

        try:
            if new or request:
                self._database.write(steps)
        except MissingRowError:  # removed by another process; what is derived can be saved again
            new = _derived(self._all(targets))
            self._database.write(steps)
        self._saved.update((node.id, node) for node in new)

    def holds(self, target: Target) -> bool:
        return self._database.value(_ORIGIN, id=target.id) is not None

    def holds_segment(self, segment_id: str) -> bool:
        """Under the lock, so that it waits for a commit which a killed program has sent."""
        found = self._database.write(lambda link: link.value(_DOCUMENT["segment"], id=segment_id), lock=NAMES_LOCK)
        return found is not None

    def forget(self, ids: Iterable[str]) -> None:
        """These are no longer in the database."""
        for each in ids:
            self._saved.pop(each, None)

    def origin(self, target: Target) -> tuple[str | None, datetime] | None:
        """Who first saved it, and when."""
        for when, who in self._database.rows(_ORIGIN, id=target.id):
            return who, moment(when)
        return None

    def add_catalog(self, catalog: Ingested, name: str | None, check: Callable[[str | None], None]) -> None:
        """`check` sees the id that the name has now, under the write lock, and may refuse."""
        self._point(name, catalog, self._all([catalog]), check)

    def set_name(self, name: str, target: Target) -> None:
        self._point(name, target, _derived(self._all([target])), lambda _: None)

    def _point(self, name: str | None, target: Target, nodes: list[Node], check: Callable[[str | None], None]) -> None:
        def steps(link: Link) -> None:
            check(current := None if name is None else link.value(_NAMED, name=name))
            _insert(link, nodes)
            if name is not None and current != target.id:
                link.change(InsertNew(tables.target_names), {"name": name, "target_id": target.id})

        self._database.write(steps, durable=True, lock=NAMES_LOCK)
        self._saved.update((node.id, node) for node in nodes)

    def names(self) -> dict[str, str]:
        return dict(self._database.rows(_TARGET_NAMES))

    def names_by_target(self) -> dict[str, str]:
        """The first name that each was given, even if that has moved on."""
        return dict(reversed(self._database.rows(_EVER_NAMED)))

    def named(self, name: str) -> Target | None:
        found = self._database.value(_NAMED, name=name)
        return self.load(found) if found else None

    def find(self, name_or_id: str) -> Target:
        """By name, by id, or by the start of an id."""
        if target := self.named(name_or_id):
            return target
        if re.fullmatch(f"[0-9a-f]{{{_SHORTEST_ID},64}}", name_or_id):
            found = self._database.rows(_IDS_BETWEEN, low=name_or_id.ljust(64, "0"), high=name_or_id.ljust(64, "f"))
            if len(found) > 1:
                raise TargetsError(f"several Targets have an id that starts with {name_or_id}; give more of it")
            if found:
                return self.load(found[0][0])
        hint = suggestion(name_or_id, self.names()) or "; nothing has been ingested yet"
        raise TargetsError(f"no Target {name_or_id!r} in this store{hint}")

    def load(self, target_id: str) -> Target:
        # A stack in place of recursion, since pulls may be chained to any length
        pending, loaded = [target_id], []
        while pending:
            try:
                loaded.append(self._node("target", pending[-1]))
                pending.pop()
            except _NotLoadedError as missing:
                pending.append(missing.target_id)
        return cast(Target, loaded[-1])

    def definitions(self) -> dict[str, Definition]:
        """The current version of each."""
        self._definitions = self._loaded_definitions(self._database.rows(_DEFINITION_NAMES))
        return self._definitions

    def define(self, definition: Definition) -> None:
        provided = {attribute.name: definition.id for attribute in definition.provides}

        def steps(link: Link) -> None:
            current = self._loaded_definitions(link.rows(_DEFINITION_NAMES))
            superseded = [old for name in provided if _is_earlier_version(old := current.get(name), definition)]
            retired = {name: None for name, old in current.items() if old in superseded}
            _insert(link, [definition])
            for name, new_id in (retired | provided).items():
                if name not in current or current[name].id != new_id:
                    link.change(InsertNew(tables.definition_names), {"name": name, "definition_id": new_id})

        self._database.write(steps, durable=True, lock=NAMES_LOCK)

    def retire(self, name: str) -> None:
        """Saved Targets keep the definition that it had."""
        row = {"name": name, "definition_id": None}
        self._database.write(
            lambda link: link.change(InsertNew(tables.definition_names), row), durable=True, lock=NAMES_LOCK
        )

    def _loaded_definitions(self, rows: Iterable[Any]) -> dict[str, Definition]:
        return {name: cast(Definition, self._node("definition", found)) for name, found in rows if found}

    def _node(self, family: str, node_id: str) -> Node:
        if (node := self._saved.get(node_id)) is None:
            if (document := self._database.value(_DOCUMENT[family], id=node_id)) is None:
                raise MissingRowError(f"the {family} {node_id[:12]} has been removed from the store; ask for it again")
            node = decode(json.loads(document), self._dependency)
            vars(node).update(id=node_id, document=document)  # saves encoding it again
            self._saved[node_id] = node
        return node

    def _dependency(self, family: str, node_id: str) -> Node:
        if family == "target" and node_id not in self._saved:
            raise _NotLoadedError(node_id)
        return self._node(family, node_id)

    def _unsaved(self, roots: list[Target]) -> list[Node]:
        return [node for node in self._all(roots, lambda each: each.id in self._saved) if node.id not in self._saved]

    @staticmethod
    def _all(roots: list[Target], skip: Callable[[Target], bool] = lambda _: False) -> list[Node]:
        nodes: list[Node] = []
        for target in (each for root in roots for each in dependencies_first(root, skip, history=True)):
            nodes += target.segments if isinstance(target, Ingested) else []
            nodes += [target.definition, target] if isinstance(target, Calculate) else [target]
        return list(dict.fromkeys(nodes))


@cache
def author() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def moment(stamp: str | datetime) -> datetime:
    """A timestamp as either database gives it, in UTC."""
    when = datetime.fromisoformat(stamp) if isinstance(stamp, str) else stamp
    return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)


def _derived(nodes: list[Node]) -> list[Node]:
    """Only an ingest saves a catalog: a handle that outlives its removal must not list it again without its files."""
    return [node for node in nodes if isinstance(node, Edited) or not isinstance(node, Ingested | Segment)]


def _insert(link: Link, nodes: list[Node]) -> None:
    for family, table in _TABLES.items():
        signed = {"author": author()} if "author" in table.c else {}
        link.change(
            InsertNew(table), *({"id": n.id, "document": n.document, **signed} for n in nodes if n.family == family)
        )
    targets = (node for node in nodes if isinstance(node, Target))
    edges = ({"target_id": target.id, "dependency_id": each.id} for target in targets for each in target.dependencies)
    link.change(InsertNew(tables.dependencies), *edges)


def _is_earlier_version(old: Definition | None, new: Definition) -> bool:
    return isinstance(old, Calculator) and isinstance(new, Calculator) and old.name == new.name
