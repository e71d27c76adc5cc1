"""Checking all that a store holds against its checksums."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from dbschema import tables
from targets.errors import DamagedStoreError
from targets.model.identity import decode, digest
from targets.storage.blob_uses import blobs_of
from targets.storage.folder import Storage
from targets.threads import ordered_map

DOCUMENT_TABLES = (tables.segments, tables.definitions, tables.targets)
_DOCUMENTS = {table.name: select(table.c.id, table.c.document) for table in DOCUMENT_TABLES}
_FRAGMENTS = select(tables.fragments.c.id, tables.fragments.c.bytes, tables.fragments.c.checksum)


@dataclass(frozen=True)
class Verified:
    segments: int
    fragments: int
    dropped: int  # fragments that were damaged or missing, whose rows will be recomputed
    damaged: list[str]  # what cannot be recomputed: a message for each, which names the file

    @property
    def clean(self) -> bool:
        return not (self.dropped or self.damaged)


def verify(storage: Storage) -> Verified:
    with storage.segments.leases.keeping_segments():
        with storage.database.snapshot() as link:
            documents = {name: link.rows(query) for name, query in _DOCUMENTS.items()}
        damaged = damage(storage, documents)

    def unless_sound(row: Any) -> str | None:
        return row[0] if storage.cache.files.read(*row) is None else None

    fragments = storage.database.rows(_FRAGMENTS)
    dropped = storage.cache.drop([name for name in ordered_map(unless_sound, fragments, ahead=16) if name is not None])
    return Verified(len(documents["segments"]), len(fragments), dropped, damaged)


def damage(storage: Storage, documents: Mapping[str, Iterable[Any]]) -> list[str]:
    """To these tables' ids and documents, and to the files that they refer to."""
    found: list[str] = []
    blobs: set[str] = set()
    for table, rows in documents.items():
        for node_id, document in rows:
            if digest(document) != node_id:
                found.append(f"{node_id} in the table {table} of {storage.database.label} is damaged; restore a backup")
            elif table == tables.segments.name:
                found += storage.segments.damage(decode(json.loads(document), lambda _, id: storage.registry.load(id)))
            else:
                blobs |= blobs_of([document])
    for key in sorted(blobs):
        try:
            storage.blobs.path(key)
        except (DamagedStoreError, OSError) as error:
            found.append(str(error))
    return list(dict.fromkeys(found))
