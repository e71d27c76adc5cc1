"""The versions of names and definitions, and the marks on those that are invalid."""

import getpass
import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import count
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Select, Table, bindparam, func, select

from dbschema import tables
from dbschema.statements import InsertNew, Link
from targets.memo import cached_property
from targets.model.basis import Basis
from targets.model.identity import digest
from targets.storage.database import Database

Result = TypeVar("Result")
NAMES_LOCK = "names"
_CHANGE = "last change"  # a setting, which takes a new value whenever a name, a definition or a mark does
_MOMENT_SECONDS = 0.02
_changed_at = 0.0  # by this process, in any store
usual_reason: ContextVar[str | None] = ContextVar("reason", default=None)


def latest(names: Table, *columns: Any) -> Select[Any]:
    """Of each name's last row."""
    last = select(func.max(names.c.serial)).group_by(names.c.name)
    return select(names.c.name, *columns).where(names.c.serial.in_(last)).order_by(names.c.name)


def _versions(names: Table, pointer: str) -> Select[Any]:
    columns = (names.c[each] for each in (pointer, "author", "created_at", "reason"))
    return select(*columns).where(names.c.name == bindparam("name")).order_by(names.c.serial)


_names, _defined, _invalid = tables.target_names.c, tables.definition_names.c, tables.invalid.c
_NOTE_CHANGE = tables.settings.update().where(tables.settings.c.name == _CHANGE)
_SETTING = select(tables.settings.c.value).where(tables.settings.c.name == bindparam("of"))
_HOLD = _SETTING.with_for_update()
_UNSET = tables.settings.delete().where(tables.settings.c.name == bindparam("of"))
_VERSIONS = {
    "name": _versions(tables.target_names, "target_id"),
    "definition": _versions(tables.definition_names, "definition_id"),
}
_DEFINED = latest(tables.definition_names, _defined.definition_id, _defined.author)
_EVER_DEFINED = select(_defined.name, _defined.definition_id).where(_defined.definition_id.is_not(None))
_NAMINGS = select(_names.name, _names.target_id, _names.serial, _names.created_at, _names.basis)
_NAMINGS_OF_TARGET = _NAMINGS.where(_names.target_id == bindparam("id")).order_by(_names.serial)
_NAMINGS_OF_NAME = _NAMINGS.where(_names.name == bindparam("name"))
_NTH_NAMING = _NAMINGS_OF_NAME.order_by(_names.serial).limit(1).offset(bindparam("skipped"))
_LAST_NAMING = _NAMINGS_OF_NAME.order_by(_names.serial.desc()).limit(1)
CHANGE_NAMING = tables.target_names.update().where(_names.serial == bindparam("of"))
_MARKS = select(_invalid.id, _invalid.title, _invalid.reason, _invalid.author, _invalid.created_at)
_UNMARK = tables.invalid.delete().where(_invalid.id == bindparam("of"))
_INTRODUCED = select(tables.introductions.c.definition_id).where(tables.introductions.c.reader == bindparam("reader"))


@dataclass(frozen=True)
class Version:
    kind: str  # "name" or "definition"
    name: str
    number: int  # from 1
    id: str | None  # None: it was removed
    author: str | None
    time: datetime
    reason: str | None

    @property
    def address(self) -> str:
        """By which a store finds it."""
        return f"{self.name}@{self.number}"

    def __str__(self) -> str:
        by = f" by {self.author}" if self.author else ""
        return f"{self.address}{by} on {self.time:%Y-%m-%d}" + (f": {self.reason}" if self.reason else "")


@dataclass(frozen=True)
class Invalid:
    id: str
    title: str
    reason: str
    author: str
    time: datetime

    def __str__(self) -> str:
        return f"{self.title} was marked invalid by {self.author} on {self.time:%Y-%m-%d} ({self.reason})"


class Naming(NamedTuple):
    name: str
    id: str
    serial: int
    time: str | datetime  # as the database gives it
    document: str | None  # of its basis; an earlier format has none

    @property
    def basis(self) -> Basis | None:
        return None if self.document is None else Basis.decoded(json.loads(self.document))


class RemovedVersions(NamedTuple):
    """Of a name. What was stale because of them stays so."""

    versions: list[Version]  # as they went; one without an id is the removal of the name itself
    final: str | None  # the id that the name had when it last went


class Present:
    """The store between two changes. Each part is read when it is first needed."""

    def __init__(self, database: Database, change: str | None) -> None:
        self._database, self.change = database, change
        self._current: dict[str, str | None] = {}
        self._versions: dict[tuple[str, str], list[Version]] = {}
        self.memo: dict[Any, Any] = {}  # for whatever else holds until the next change

    def current(self, name: str) -> str | None:
        if name not in self._current:
            self._current[name] = next((row[1] for row in self._database.rows(_LAST_NAMING, name=name)), None)
        return self._current[name]

    def learn(self, current: Iterable[tuple[str, str]]) -> None:
        self._current.update(current)

    def versions(self, name: str, kind: str = "name") -> list[Version]:
        if (kind, name) not in self._versions:
            self._versions[kind, name] = _read_versions(self._database, name, kind)
        return self._versions[kind, name]

    def removed(self, name: str) -> "RemovedVersions":
        if (key := ("removed", name)) not in self.memo:
            self.memo[key] = _removed_versions(self._database, name)
        found: RemovedVersions = self.memo[key]
        return found

    def last_version(self, name: str, kind: str = "name") -> Version:
        """For a name that has gone, its removal."""
        return (self.versions(name, kind) or self.removed(name).versions)[-1]

    @cached_property
    def defined(self) -> dict[str, tuple[str, str | None]]:
        """The id and author of each attribute's definition."""
        return {name: (id, who) for name, id, who in self._database.rows(_DEFINED) if id}

    def definition_id(self, name: str) -> str | None:
        return self.defined[name][0] if name in self.defined else None

    @cached_property
    def ever_defined(self) -> frozenset[tuple[str, str]]:
        return frozenset(map(tuple, self._database.rows(_EVER_DEFINED)))

    @cached_property
    def invalid(self) -> dict[str, Invalid]:
        rows = self._database.rows(_MARKS)
        return {id: Invalid(id, title, why, who, moment(when)) for id, title, why, who, when in rows}


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._present: Present | None = None
        self._read_at = 0.0
        self._introduced: set[tuple[str, str]] = set()

    def present(self, *, lately: bool = False) -> Present:
        """It takes one query. With `lately`, the one that a request has just made will do."""
        now, known = time.monotonic(), self._present
        if lately and known and _changed_at < self._read_at > now - _MOMENT_SECONDS:
            return known
        change = self._database.value(_SETTING, of=_CHANGE)
        if known is None or known.change != change:
            known = Present(self._database, change)
        self._present, self._read_at = known, now
        return known

    def change(self, steps: Callable[[Link], Result]) -> Result:
        """The one way to write names, definitions and marks."""
        global _changed_at

        def noted(link: Link) -> Result:
            if not link.change(_NOTE_CHANGE, value := {"value": uuid.uuid4().hex}):
                link.change(InsertNew(tables.settings), {"name": _CHANGE, **value})
            return steps(link)

        try:
            return self._database.write(noted, durable=True, lock=NAMES_LOCK)
        finally:
            _changed_at = time.monotonic()

    def naming(self, name: str, number: int | None = None, link: Link | None = None) -> Naming | None:
        """The last, unless a version's number is given."""
        read = (link or self._database).rows
        if not number:
            rows = read(_LAST_NAMING, name=name)
        elif number in (gaps := _gaps(link or self._database, name)):
            rows = []
        else:
            rows = read(_NTH_NAMING, name=name, skipped=number - 1 - sum(gap < number for gap in gaps))
        return Naming(*rows[0]) if rows else None

    def namings_of(self, target_id: str) -> list[Naming]:
        return [Naming(*row) for row in self._database.rows(_NAMINGS_OF_TARGET, id=target_id)]

    def complete(self, naming: Naming, details: dict[str, str]) -> None:
        """For a row of an earlier format."""
        row = {"of": naming.serial, **details}
        self._database.write(lambda link: link.change(CHANGE_NAMING, row))

    def mark(self, id: str, title: str, reason: str | None) -> None:
        """As invalid; without a reason, as valid again."""

        def steps(link: Link) -> None:
            link.change(_UNMARK, {"of": id})
            if reason:
                link.change(InsertNew(tables.invalid), {"id": id, "title": title, "reason": reason, "author": author()})

        self.change(steps)

    def introduce(self, definition_id: str) -> bool:
        """Whether this user meets the definition for the first time."""
        if (pair := (author(), definition_id)) in self._introduced:
            return False
        self._introduced.update((pair[0], id) for (id,) in self._database.rows(_INTRODUCED, reader=pair[0]))
        row = {"reader": pair[0], "definition_id": definition_id}
        return pair not in self._introduced and bool(
            self._database.write(lambda link: link.change(InsertNew(tables.introductions), row))
        )


def hold_changes(link: Link) -> None:
    """No `History.change` runs until this transaction ends."""
    link.rows(_HOLD, of=_CHANGE)


def listed_setting(reader: Database | Link, key: str) -> list[Any]:
    return list(json.loads(reader.value(_SETTING, of=key) or "[]"))


def set_listed_setting(link: Link, key: str, items: list[Any]) -> None:
    link.change(_UNSET, {"of": key})
    if items:
        link.change(InsertNew(tables.settings), {"name": key, "value": json.dumps(items)})


def note_removal(link: Link, name: str | None, target_ids: set[str]) -> None:
    """Before a name goes, and all versions that stand for these Targets."""
    for other in {row[0] for id in target_ids for row in link.rows(_NAMINGS_OF_TARGET, id=id)} - {name}:
        gone = [each for each in _read_versions(link, other) if each.id in target_ids]
        set_listed_setting(link, _gaps_key(other), _gaps(link, other) + [each.number for each in gone])
        final = _removed_versions(link, other).final
        _remember(link, other, gone, None if final in target_ids else final)
    if name and (versions := _read_versions(link, name)):
        removal = Version("name", name, versions[-1].number + 1, None, author(), datetime.now(UTC), None)
        _remember(link, name, [*versions, removal], versions[-1].id)
        set_listed_setting(link, _gaps_key(name), [])


def _read_versions(reader: Database | Link, name: str, kind: str = "name") -> list[Version]:
    gaps = _gaps(reader, name) if kind == "name" else []
    rows = zip(_numbers(gaps), reader.rows(_VERSIONS[kind], name=name), strict=False)
    return [Version(kind, name, number, id, who, moment(when), why) for number, (id, who, when, why) in rows]


def _remember(link: Link, name: str, gone: list[Version], final: str | None) -> None:
    ids = {each.id for each in gone}
    versions = [*(each for each in _removed_versions(link, name).versions if each.id not in ids), *gone]
    rows = ([each.number, each.id, each.author, each.time.isoformat(), each.reason] for each in versions)
    set_listed_setting(link, _removed_key(name), [final, *rows])


def _removed_versions(reader: Database | Link, name: str) -> RemovedVersions:
    final, *rows = listed_setting(reader, _removed_key(name)) or [None]
    versions = [Version("name", name, number, id, who, moment(when), why) for number, id, who, when, why in rows]
    return RemovedVersions(versions, final)


def _removed_key(name: str) -> str:
    return digest(f"what the removed versions were of {name}")


def _gaps_key(name: str) -> str:
    """Of the setting that lists a name's removed versions, so that the others keep their numbers."""
    return digest(f"removed versions of {name}")


def _gaps(reader: Database | Link, name: str) -> list[int]:
    return listed_setting(reader, _gaps_key(name))


def _numbers(gaps: list[int]) -> Iterator[int]:
    return (number for number in count(1) if number not in gaps)


@contextmanager
def for_reason(reason: str | None) -> Iterator[None]:
    """For the definitions that are made meanwhile without one of their own."""
    token = usual_reason.set(reason)
    try:
        yield
    finally:
        usual_reason.reset(token)


def author() -> str:
    return _login(os.environ.get("LOGNAME"), os.environ.get("USER"))


@cache
def _login(*_: str | None) -> str:
    """Asked once for each setting of the variables, since it may go to a directory server."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def moment(stamp: str | datetime) -> datetime:
    """A timestamp as either database gives it, in UTC."""
    when = datetime.fromisoformat(stamp) if isinstance(stamp, str) else stamp
    return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
