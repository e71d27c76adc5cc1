"""Whose code may run. Trust is kept with the user, where a store cannot grant it to itself."""

import os
from collections.abc import Iterable
from pathlib import Path

from targets.errors import TargetsError
from targets.model.identity import digest
from targets.snapshots import Snapshot

_own_code: set[str] = set()  # captured by this process, so the user's whatever the store


def vouch_for(snapshot: Snapshot) -> Snapshot:
    _own_code.add(digest(snapshot.document))
    return snapshot


def is_own(snapshot: Snapshot) -> bool:
    return digest(snapshot.document) in _own_code


def is_trusted(store_id: str) -> bool:
    return _mark(store_id).exists()


def may_run(store_id: str, snapshots: Iterable[Snapshot]) -> bool:
    return all(map(is_own, snapshots)) or is_trusted(store_id)


def set_trusted(store_id: str, trusted: bool) -> None:
    mark = _mark(store_id)
    try:
        mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if trusted:
            mark.touch()
        else:
            mark.unlink(missing_ok=True)
    except OSError as error:
        raise TargetsError(f"cannot write {mark}: {error.strerror}; set XDG_CONFIG_HOME to a folder of yours") from None


def _mark(store_id: str) -> Path:
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(settings, "targets", "trusted", digest(store_id))
