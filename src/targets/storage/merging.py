"""Merging neighbouring small fragments, so that a read opens few files and repeated rows are kept once."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pyroaring import BitMap
from sqlalchemy import bindparam, func, select

from dbschema.statements import InsertNew, Link
from dbschema.tables import fragments
from targets.columns import Column, Rows, concatenate, promote
from targets.errors import TargetsError
from targets.storage.database import Database
from targets.storage.files import sync
from targets.storage.fragment_rows import (
    BY_INPUTS,
    KEYS,
    LISTING,
    PRINTS,
    Fragment,
    delete_rows,
    fragment_row,
    key_span,
)
from targets.storage.fragments import FragmentFolder, deserialized, serialized

_SMALL_BYTES = 1 << 20
_MERGED_BYTES = 4 << 20  # a reader of one row checks the whole file first
_MOST_PARTS = 1000  # each is mapped
_PLACE = {name: fragments.c[name] for name in ("key", "segment_id", "shelf")}
_IS_SMALL = fragments.c.bytes < _SMALL_BYTES
_SHELVES = select(*_PLACE.values()).where(_IS_SMALL).group_by(*_PLACE.values()).having(func.count() > 1)
_SMALL = LISTING.where(_IS_SMALL, *(column == bindparam(name) for name, column in _PLACE.items()))
_LISTED = select(fragments.c.id).where(fragments.c.id == bindparam("id"))


class _OvertakenError(Exception):
    """A part has been evicted, forgotten or merged by someone else."""


class Merger:
    def __init__(self, files: FragmentFolder, database: Database) -> None:
        self._files, self._database = files, database

    def merge_all(self) -> int:
        """Counts the fragments that were replaced."""
        places = (dict(zip(_PLACE, each, strict=True)) for each in self._database.rows(_SHELVES))
        return sum(self.merge(**at, listed=map(Fragment.of, self._database.rows(_SMALL, **at))) for at in places)

    def merge(self, key: str, segment_id: str, shelf: str, listed: Iterable[Fragment]) -> int:
        small = sorted(
            (each for each in listed if each.bytes < _SMALL_BYTES), key=lambda each: next(iter(each.sources), 0)
        )
        return sum(self._merge((key, segment_id, shelf), group) for group in _groups(small) if len(group) > 1)

    def _merge(self, place: tuple[str, str, str], group: list[Fragment]) -> int:
        """Damaged fragments go with those that are replaced."""
        loaded = {each.id: self._files.read(each.id, each.bytes, each.checksum) for each in group}
        parts = [(each, deserialized(data)) for each in group if (data := loaded[each.id]) is not None]
        names = [name for name, data in loaded.items() if data is None]
        parts = [(each, columns) for each, columns in parts if _unpacked_bytes(columns) <= _SMALL_BYTES]
        if len(parts) < 2:
            return 0
        by_inputs = place[2] == BY_INPUTS
        identities = np.concatenate(
            [own[PRINTS].values if by_inputs else Rows.from_bitmap(each.sources).positions() for each, own in parts]
        )
        firsts = np.unique(identities, return_index=True)[1]
        try:
            columns = {name: _joined([own[name] for _, own in parts]).take(firsts) for name in parts[0][1]}
        except TargetsError:  # no one type holds them all
            return 0
        sources = BitMap(range(len(firsts))) if by_inputs else BitMap.union(*(each.sources for each, _ in parts))
        data = serialized(columns)
        row = fragment_row(*place, sources, data, key_span(columns[KEYS].values) if by_inputs else None)
        row["seconds"] = sum(each.seconds for each, _ in parts) * len(firsts) / max(len(identities), 1)
        row["used_at"] = max(each.used_at for each, _ in parts)
        return len(parts) if self._replace(names + [each.id for each, _ in parts], row, data) else 0

    def _replace(self, names: list[str], row: dict[str, Any], data: Any) -> bool:
        def replace_parts(link: Link) -> None:
            if link.value(_LISTED, id=row["id"]) is None:  # else it was done before an outage
                if delete_rows(link, names) != len(names):
                    raise _OvertakenError
                link.change(InsertNew(fragments), row)

        try:
            with self._files.unpublished(data) as row["id"]:
                sync(self._files.path(row["id"]))  # the parts may have been safe on disk for long
                self._database.write(replace_parts, durable=True, lock=row["key"])
        except _OvertakenError:
            return False
        self._files.delete(names)
        return True


def _groups(neighbours: Iterable[Fragment]) -> Iterator[list[Fragment]]:
    group: list[Fragment] = []
    size = 0
    for each in neighbours:
        if size + each.bytes > _MERGED_BYTES or len(group) == _MOST_PARTS:
            yield group
            group, size = [], 0
        group.append(each)
        size += each.bytes
    yield group


def _unpacked_bytes(columns: dict[str, Column]) -> int:
    """A small file may be a compressed one."""
    return sum(column.values.nbytes for column in columns.values())


def _joined(columns: list[Column]) -> Column:
    type_ = promote(column.type for column in columns)
    return concatenate([column.widened(type_) for column in columns])
