"""Names and definitions through time: finding a version, giving a name, moving one back, and marking one invalid."""

import re
from dataclasses import dataclass
from typing import Any

from targets.api.handles import handle
from targets.api.ingesting import check_name, check_reason
from targets.api.session import Session
from targets.api.target import Target
from targets.errors import TargetsError, suggestion
from targets.model import graph
from targets.model.caveats import Caveat
from targets.model.definitions import Definition
from targets.model.edits import Edited
from targets.model.views import first_ingested
from targets.planning.standing import Standing, spine
from targets.storage.history import Version
from targets.storage.registry import Registry

_ADDRESS = re.compile(r"(.+)@(\d{1,9})")
_MOST_REASONS = 3


@dataclass(frozen=True)
class Entry(Version):
    """A version, with what it stands for."""

    invalid: str | None  # why it was marked so
    is_current: bool
    _session: Session

    @property
    def target(self) -> Any:
        """None for a definition."""
        return looked_up(self._session, self.name, self.number) if self.kind == "name" else None

    @property
    def definition(self) -> Definition | None:
        is_one = self.kind == "definition"
        return self._session.storage.registry.definition(self.id) if is_one and self.id else None

    def __repr__(self) -> str:
        return f"<{self}{', invalid' * bool(self.invalid)}>"


def history(session: Session, name: str, definition: bool = False) -> list[Entry]:
    registry = session.storage.registry
    present, name = registry.history.present(), check_name(name)
    versions = (not definition and present.versions(name)) or present.versions(name, "definition")
    if not versions:
        hint = suggestion(name, [*present.defined, *([] if definition else registry.some_names())])
        raise TargetsError(f"no {'definition' if definition else 'name or definition'} {name!r} in this store{hint}")
    marks = {id: mark.reason for id, mark in present.invalid.items()}
    return [
        Entry(**vars(each), invalid=marks.get(each.id or ""), is_current=each.id == versions[-1].id, _session=session)
        for each in versions
    ]


def version(session: Session, name: str, number: Any, definition: bool = False) -> Entry:
    last = (entries := history(session, name, definition))[-1].number
    if isinstance(number, bool) or not hasattr(number, "__index__") or not 1 <= number <= last:
        raise TargetsError(f"{name!r} has the versions 1 to {last}, and no {number!r}; see its history")
    for entry in entries:
        if entry.number == number:
            return entry
    raise TargetsError(f"version {number} of {name!r} has been removed; see its history")


def looked_up(session: Session, name: str, number: int | None = None) -> Any:
    """By name, by name@number or by id; None if there is none."""
    registry = session.storage.registry
    if naming := registry.history.naming(name, number):
        return handle(session, registry.load(naming.id), naming.basis or Standing(registry).basis_named(naming))
    if number is None and (address := _ADDRESS.fullmatch(name)):
        return looked_up(session, address[1], int(address[2])) if int(address[2]) else None
    return None if number or not (node := registry.identified(name)) else handle(session, node)


def target_for(session: Session, name: str) -> Any:
    if (found := looked_up(session, check_name(name))) is not None:
        return found
    if (address := _ADDRESS.fullmatch(name)) and session.storage.registry.history.naming(address[1]):
        version(session, address[1], int(address[2]))  # says which there are
    return handle(session, session.storage.registry.find(name))


def definition_for(session: Session, name: str) -> Entry | None:
    """By name or by name@number."""
    present = session.storage.registry.history.present()
    if name in present.defined:
        return history(session, name, definition=True)[-1]
    if (address := _ADDRESS.fullmatch(name)) and present.versions(address[1], "definition"):
        return version(session, address[1], int(address[2]), definition=True)
    return None


def thing_for(session: Session, given: Any, definition: bool = False) -> tuple[str, Any]:
    """A Target's handle or a definition, with a title for it. A name stands for its current version."""
    if isinstance(given, Target | Definition):
        return (given.title if isinstance(given, Definition) else given.id[:12]), given
    entry = given if isinstance(given, Entry) else None
    if entry is None and (definition or looked_up(session, check_name(given)) is None):
        entry = definition_for(session, check_name(given))
    if entry is None and (definition or session.storage.registry.history.naming(given)):
        entry = history(session, given, definition)[-1]
    if entry is None:
        return (given if _ADDRESS.fullmatch(given) else given[:12]), target_for(session, given)
    if entry.id is None:
        raise TargetsError(f"{entry.address} is the removal of a definition; choose another version")
    return entry.address, entry.definition or entry.target


def set_name(session: Session, name: str, target: Any, reason: str | None) -> None:
    registry = session.storage.registry
    if not isinstance(target, Target):
        raise TargetsError(f"only a Target can be given a name, not a {type(target).__name__}; see ingest")
    if not registry.holds(first_ingested(target._node)):
        raise TargetsError("this Target's catalog is in another store, or was removed; ingest it here, and pull again")
    old = registry.named(check_name(name))
    reason = check_reason(reason) or _own_reasons(target._node, old, registry)
    basis = Standing(registry).as_named(name, target._node, target._own_basis)
    is_correction = isinstance(target._node, Edited | Caveat) and name in {a.name for a in target._own_basis.anchors}

    def keeps_others_work(current: str | None) -> None:
        if is_correction and current not in (target.id, old and old.id):
            raise TargetsError(f"the name {name!r} was just changed by another program; refresh this, and name that")

    if is_correction and old and session.namings.get(name) != old.id:
        _require_latest(registry, name, target)
    registry.set_name(name, target._node, basis, reason, keeps_others_work)
    target._was_named(name, basis)


def _require_latest(registry: Registry, name: str, target: Target[Any]) -> None:
    """A correction of an earlier version would silently undo all that was done to the name since."""
    if any(each.name == name for each in registry.history.namings_of(target.id)):
        return  # it moves back on purpose
    for move in Standing(registry).moves(target._node, target._own_basis):
        if (move.now.kind, move.name) == ("name", name):
            cure = f"name its refresh() instead, or first restore version {move.was.number}"
            raise TargetsError(f"{move}. This was made from the earlier one, and would undo that; {cure}")


def restore(session: Session, name: str, number: Any, reason: str | None, definition: bool) -> None:
    registry, entry = session.storage.registry, version(session, name, number, definition)
    reason = check_reason(reason) or f"back to version {entry.number}"
    _, thing = thing_for(session, entry)
    Standing(registry).require_valid([thing.id])
    if isinstance(thing, Definition):
        registry.define(thing, reason)
    else:
        set_name(session, name, thing, reason)


def mark(session: Session, given: Any, reason: str | None, definition: bool) -> None:
    """As invalid; without a reason, as valid again."""
    registry, (title, thing) = session.storage.registry, thing_for(session, given, definition)
    if reason is None and thing.id not in registry.history.present().invalid:
        raise TargetsError(f"{title} is not marked invalid; its history shows which versions are")
    if isinstance(thing, Target):
        registry.save([thing._node])
    registry.history.mark(thing.id, f"the definition {title}" if isinstance(thing, Definition) else title, reason)


def _own_reasons(new: graph.Target, old: graph.Target | None, registry: Registry) -> str | None:
    """Those of the edits that the new version adds, or else its caveat."""
    known, reasons = old and first_ingested(old), list[str]()
    for step in spine(first_ingested(new)):
        correction = step.correction if isinstance(step, Edited) else None
        if (
            not correction
            or step == known
            or len(reasons) > _MOST_REASONS
            or (not old and registry.first_name(step.id))
        ):
            break
        reasons += [correction.reason] * (correction.reason not in reasons)
    text = "; ".join(["..."] * (len(reasons) > _MOST_REASONS) + reasons[:_MOST_REASONS][::-1])
    text = text or (new.message if isinstance(new, Caveat) else "")
    return "".join(each if each.isprintable() else " " for each in text) or None
