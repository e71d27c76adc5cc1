"""Which blobs the saved documents refer to, and deleting those that a removal left without a use.

No other blob is ever deleted, so opening a folder with an older database costs no data.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import or_, select

from dbschema import tables
from dbschema.statements import Link
from targets.errors import TargetsError
from targets.model.identity import Node
from targets.storage.blobs import BlobFolder
from targets.storage.database import Database
from targets.storage.history import hold_changes, listed_setting, set_listed_setting

BLOB_KEY = re.compile(r"[0-9a-f]{64}(\.[^/\0]*)?")
_RELEASED = "released blobs"  # a setting
_SIGNS = ('"StoredFile"', '"Correction"', '"Snapshot"')
_USERS = [
    select(table.c.id, table.c.document).where(or_(*(table.c.document.like(f"%{sign}%") for sign in _SIGNS)))
    for table in (tables.targets, tables.definitions)
]


def blobs_of(documents: Iterable[str]) -> set[str]:
    users = (each for each in documents if any(sign in each for sign in _SIGNS))
    return {key for each in users for key in _keys(json.loads(each))}


def require_blobs(link: Link, blobs: BlobFolder, nodes: Iterable[Node]) -> None:
    """Before they are saved: a handle may outlive the removal of its Target."""
    if keys := blobs_of(each.document for each in nodes):
        hold_changes(link)  # so that none is deleted before the commit
        if not all((blobs.folder / key).exists() for key in keys):
            raise TargetsError(
                "an edit, file or object that this rests on has been removed from the store, or is in another; "
                "make the edit, or pass the parameter, again"
            )


def release_blobs(link: Link, target_ids: set[str]) -> None:
    """Before these Targets go."""
    if keys := blobs_of(document for id, document in link.rows(_USERS[0]) if id in target_ids):
        set_listed_setting(link, _RELEASED, sorted(keys.union(listed_setting(link, _RELEASED))))


def has_released_blobs(database: Database) -> bool:
    return bool(listed_setting(database, _RELEASED))


def delete_released_blobs(link: Link, blobs: BlobFolder) -> None:
    """Within a change, and a later one than that which released them: it could have been rolled back."""
    used = blobs_of(document for query in _USERS for _, document in link.rows(query))
    for key in filter(BLOB_KEY.fullmatch, set(listed_setting(link, _RELEASED)) - used):
        (blobs.folder / key).unlink(missing_ok=True)
    set_listed_setting(link, _RELEASED, [])


def _keys(encoded: Any) -> Iterator[str]:
    pending = [encoded]
    while pending:
        match pending.pop():
            case {"StoredFile": {"key": key}} | {"Correction": {"patch": key}}:
                yield key
            case {"Snapshot": {"blobs": keys}}:
                yield from keys
            case dict(fields):
                pending += fields.values()
            case list(items):
                pending += items
