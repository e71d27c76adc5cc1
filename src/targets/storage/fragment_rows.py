"""The rows that list the cache's files."""

from collections.abc import Collection
from typing import Any, NamedTuple

import pyarrow as pa
from pyroaring import BitMap
from sqlalchemy import bindparam, select

from dbschema.statements import Link
from dbschema.tables import fragments
from targets.columns import Array
from targets.storage.fragments import checksum

BY_INPUTS = "by inputs"  # the shelf whose values are not found by position
KEYS, PRINTS = "\0keys", "\0prints"  # its columns that tell what each row is; it is sorted by the second


class Fragment(NamedTuple):
    id: str
    bytes: int
    checksum: int
    used_at: float
    seconds: float
    sources: BitMap

    @staticmethod
    def of(row: Any) -> "Fragment":
        """From a row of `LISTING`."""
        return Fragment._make([*row[:-1], BitMap.deserialize(row[-1])])


LISTING = select(*(fragments.c[name] for name in Fragment._fields))
_DELETE = fragments.delete().where(fragments.c.id == bindparam("name"))


def key_span(keys: Array) -> tuple[int, int]:
    """Under which a fragment by inputs is listed. Halved, so that the end fits in 64 bits."""
    return int(keys.min()) >> 1, (int(keys.max()) >> 1) + 1


def fragment_row(
    key: str, segment_id: str, shelf: str, sources: BitMap, data: pa.Buffer, span: tuple[int, int] | None
) -> dict[str, Any]:
    sources.run_optimize()
    start, stop = span or ((sources.min(), sources.max() + 1) if sources else (0, 0))
    place = {"key": key, "segment_id": segment_id, "start": start, "stop": stop, "sources": sources.serialize()}
    return place | {"shelf": shelf, "bytes": len(data), "checksum": checksum(data)}


def delete_rows(link: Link, names: Collection[str]) -> int:
    """In one order for all, so that two transactions cannot wait for each other."""
    return link.change(_DELETE, *({"name": name} for name in sorted(names)))
