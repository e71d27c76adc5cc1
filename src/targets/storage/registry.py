"""Saved Targets, their names, and definitions."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast
from weakref import WeakValueDictionary

from sqlalchemy import bindparam, select

from dbschema import tables
from dbschema.statements import InsertNew, Link
from targets.errors import TargetsError, suggestion
from targets.model.basis import Basis
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.definitions import Calculator, Definition
from targets.model.edits import Edited
from targets.model.graph import Catalog, Target, dependencies_first
from targets.model.identity import Node, canonical, decode, digest
from targets.model.segments import Segment
from targets.storage.blob_uses import require_blobs
from targets.storage.blobs import BlobFolder
from targets.storage.database import Database, MissingRowError
from targets.storage.history import CHANGE_NAMING, NAMES_LOCK, History, author, latest, moment, usual_reason

_TABLES = {"segment": tables.segments, "definition": tables.definitions, "target": tables.targets}
_DOCUMENT = {family: select(t.c.document).where(t.c.id == bindparam("id")) for family, t in _TABLES.items()}
_IDS_BETWEEN = select(tables.targets.c.id).where(tables.targets.c.id.between(bindparam("low"), bindparam("high")))
_ORIGIN = select(tables.targets.c.created_at, tables.targets.c.author).where(tables.targets.c.id == bindparam("id"))
_SHORTEST_ID = 8
_DEEP = 8  # a graph that goes further down is fetched in one query
_edges = tables.dependencies.c
_below = select(_edges.dependency_id).where(_edges.target_id == bindparam("id")).cte(recursive=True)
_below = _below.union(select(_edges.dependency_id).join(_below, _edges.target_id == _below.c.dependency_id))
_DOCUMENTS_BELOW = select(tables.targets.c.id, tables.targets.c.document).where(tables.targets.c.id.in_(select(_below)))
_TARGET_NAMES = latest(tables.target_names, tables.target_names.c.target_id)
_DEFINITION_NAMES = latest(tables.definition_names, tables.definition_names.c.definition_id)
_REQUESTS = (
    select(tables.requests.c.document)
    .where(tables.requests.c.target_id == bindparam("id"))
    .order_by(tables.requests.c.created_at, tables.requests.c.id)
)
_INPUTS = select(tables.inputs.c.document).where(tables.inputs.c.segment_id == bindparam("id"))
_MOST_SUGGESTED_FROM = 2000
_SOME_NAMES = _TARGET_NAMES.limit(_MOST_SUGGESTED_FROM)


@dataclass
class _NotLoadedError(Exception):
    target_id: str


class Registry:
    def __init__(self, database: Database, blobs: BlobFolder) -> None:
        self._database, self._blobs = database, blobs
        self._saved: WeakValueDictionary[str, Node] = WeakValueDictionary()
        self.history = History(database)
        self._definitions: tuple[object, dict[str, Definition]] = None, {}  # the current ones, and as of when

    def save(self, targets: Iterable[Target], request: dict[str, Any] | None = None) -> None:
        """With all that they depend on. The request is the last one's."""
        targets = list(targets)
        new = _derived(self._unsaved(targets))

        def steps(link: Link) -> None:
            require_blobs(link, self._blobs, new)
            _insert(link, new)
            if request:
                row = {"target_id": targets[-1].id, "document": canonical(request)}
                row["created_at"] = datetime.now(UTC).isoformat(" ")  # SQLite's own has whole seconds
                link.change(InsertNew(tables.requests), {**row, "id": digest(row["document"])})

        try:
            if new or request:
                self._database.write(steps)
        except MissingRowError:  # removed by another process; what is derived can be saved again
            new = _derived(nodes_of(targets))
            self._database.write(steps)
        self._saved.update((node.id, node) for node in new)

    def requests(self, target_id: str) -> list[dict[str, Any]]:
        """Those that led to it, the earliest first."""
        return [json.loads(text) for (text,) in self._database.rows(_REQUESTS, id=target_id)]

    def inputs(self, segment_id: str) -> dict[str, Any] | None:
        """The names of the `files` that it was first ingested from, and the `options`; None if that is not known."""
        return next((json.loads(text) for (text,) in self._database.rows(_INPUTS, id=segment_id)), None)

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

    def add_catalog(
        self,
        catalog: Ingested,
        name: str | None,
        check: Callable[[str | None], None],
        reason: str | None = None,
        inputs: dict[str, Any] | None = None,
        named: Target | None = None,
    ) -> None:
        """`check` sees the id that the name has now, under the write lock, and may refuse.

        `inputs` are those of the last segment. `named` stands on the catalog, and takes the name in its place.
        """

        def first(link: Link) -> None:
            check(self._current(name, link))
            _insert(link, list(catalog.segments))
            if inputs:
                row = {"segment_id": catalog.segments[-1].id, "document": canonical(inputs)}
                link.change(InsertNew(tables.inputs), row)

        def nodes(found: list[Node]) -> list[Node]:
            return list(dict.fromkeys([*_derived(found), catalog]))

        named = named or catalog
        self._point(name, named, Basis.of_name(name or "", named.id), reason, nodes, first)

    def set_name(
        self, name: str, target: Target, basis: Basis, reason: str | None, check: Callable[[str | None], None]
    ) -> None:
        """`check` is as for a catalog."""
        self._point(name, target, basis, reason, _derived, lambda link: check(self._current(name, link)))

    def _current(self, name: str | None, link: Link) -> str | None:
        return naming.id if name and (naming := self.history.naming(name, link=link)) else None

    def _point(
        self,
        name: str | None,
        target: Target,
        basis: Basis,
        reason: str | None,
        chosen: Callable[[list[Node]], list[Node]],
        first: Callable[[Link], None],
    ) -> None:
        roots = [*basis.held(), target]
        nodes, details = chosen(self._unsaved(roots)), naming_details(target, basis)
        row = {"name": name, "target_id": target.id, "author": author(), "reason": reason, **details}

        def steps(link: Link) -> None:
            first(link)
            require_blobs(link, self._blobs, nodes)
            _insert(link, nodes)
            if name is not None and (last := self.history.naming(name, link=link)) and last.id == target.id:
                link.change(CHANGE_NAMING, {"of": last.serial, **details})
            elif name is not None:
                link.change(InsertNew(tables.target_names), row)

        try:
            self.history.change(steps)
        except MissingRowError:  # as in `save`
            nodes = chosen(nodes_of(roots))
            self.history.change(steps)
        self._saved.update((node.id, node) for node in nodes)

    def names(self) -> dict[str, str]:
        return dict(self._database.rows(_TARGET_NAMES))

    def some_names(self) -> list[str]:
        """Few enough to suggest one from."""
        return [name for name, _ in self._database.rows(_SOME_NAMES)]

    def names_of(self, target_id: str) -> list[str]:
        """Those that it has now."""
        present = self.history.present()
        ever = {each.name for each in self.history.namings_of(target_id)}
        return sorted(name for name in ever if present.current(name) == target_id)

    def first_name(self, target_id: str) -> str | None:
        """Even if that has moved on."""
        return next((each.name for each in self.history.namings_of(target_id)), None)

    def named(self, name: str) -> Target | None:
        return self.load(naming.id) if (naming := self.history.naming(name)) else None

    def find(self, name_or_id: str) -> Target:
        """By name, by id, or by the start of an id."""
        if target := self.named(name_or_id) or self.identified(name_or_id):
            return target
        hint = suggestion(name_or_id, self.some_names()) or "; nothing has been ingested yet"
        raise TargetsError(f"no Target {name_or_id!r} in this store{hint}")

    def identified(self, start: str) -> Target | None:
        if not re.fullmatch(f"[0-9a-f]{{{_SHORTEST_ID},64}}", start):
            return None
        found = self._database.rows(_IDS_BETWEEN, low=start.ljust(64, "0"), high=start.ljust(64, "f"))
        if len(found) > 1:
            raise TargetsError(f"several Targets have an id that starts with {start}; give more of it")
        return self.load(found[0][0]) if found else None

    def load(self, target_id: str) -> Target:
        # A stack in place of recursion, since pulls may be chained to any length
        pending, loaded, documents = [target_id], [], dict[str, str]()
        while pending:
            try:
                loaded.append(self._node("target", pending[-1], documents.get(pending[-1])))
                pending.pop()
            except _NotLoadedError as missing:
                pending.append(missing.target_id)
                if len(pending) > _DEEP and not documents:
                    documents = dict(self._database.rows(_DOCUMENTS_BELOW, id=missing.target_id))
        return cast(Target, loaded[-1])

    def definitions(self) -> dict[str, Definition]:
        """The current version of each."""
        present, (known, definitions) = self.history.present(), self._definitions
        if known is not present:
            definitions = {name: self.definition(id) for name, (id, _) in present.defined.items()}
            self._definitions = present, definitions
        return definitions

    def definition(self, definition_id: str) -> Definition:
        return cast(Definition, self._node("definition", definition_id))

    def define(self, definition: Definition, reason: str | None = None) -> None:
        provided = {attribute.name: definition.id for attribute in definition.provides}

        def steps(link: Link) -> None:
            current = {name: self.definition(id) for name, id in link.rows(_DEFINITION_NAMES) if id}
            superseded = [old for name in provided if _is_earlier_version(old := current.get(name), definition)]
            retired = {name: None for name, old in current.items() if old in superseded}
            require_blobs(link, self._blobs, [definition])
            _insert(link, [definition])
            for name, new_id in (retired | provided).items():
                if name not in current or current[name].id != new_id:
                    _add_version(link, name, new_id, reason)

        self.history.change(steps)

    def retire(self, name: str, reason: str | None = None) -> None:
        """Saved Targets keep the definition that it had."""
        self.history.change(lambda link: _add_version(link, name, None, reason))

    def _node(self, family: str, node_id: str, document: str | None = None) -> Node:
        if (node := self._saved.get(node_id)) is None:
            if (document := document or self._database.value(_DOCUMENT[family], id=node_id)) is None:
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
        return [node for node in nodes_of(roots, lambda each: each.id in self._saved) if node.id not in self._saved]


def nodes_of(roots: list[Target], skip: Callable[[Target], bool] = lambda _: False) -> list[Node]:
    """All that is saved with them, each after what it refers to."""
    nodes: list[Node] = []
    for target in (each for root in roots for each in dependencies_first(root, skip, history=True)):
        nodes += target.segments if isinstance(target, Ingested) else []
        nodes += [target.definition, target] if isinstance(target, Calculate) else [target]
    return list(dict.fromkeys(nodes))


def naming_details(target: Target, basis: Basis) -> dict[str, str]:
    return {"basis": canonical(basis.encoded()), "kind": kind_of(target), "label": _storable(target.label)}


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", " ")


def kind_of(target: Target) -> str:
    return "catalog" if isinstance(target, Catalog) else "map"


def _derived(nodes: list[Node]) -> list[Node]:
    """Only an ingest saves a catalog: a handle that outlives its removal must not list it again without its files."""
    return [n for n in nodes if (isinstance(n, Edited) and n.correction) or not isinstance(n, Ingested | Segment)]


def _add_version(link: Link, name: str, definition_id: str | None, reason: str | None) -> None:
    row = {"name": name, "definition_id": definition_id, "author": author(), "reason": reason or usual_reason.get()}
    link.change(InsertNew(tables.definition_names), row)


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
