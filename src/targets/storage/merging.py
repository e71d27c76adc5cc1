"""Merging neighbouring small fragments, so that a read opens few files and repeated rows are kept once."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pyroaring import BitMap
from sqlalchemy import bindparam, select

from dbschema.statements import InsertNew, Link
from dbschema.tables import fragments
from targets.columns import Rows, assemble
from targets.errors import TargetsError
from targets.storage import by_inputs
from targets.storage.cache import ON_SHELF_IN_SPAN, Shelf, delete_rows, fragment_row
from targets.storage.files import sync
from targets.storage.folder import Storage
from targets.storage.fragments import deserialized, serialized

_SMALL_BYTES = 1 << 20
_MERGED_BYTES = 4 << 20  # a reader of one row checks the whole file first
_MOST_PARTS = 1000  # each is mapped


class _Small(NamedTuple):
    id: str
    key: str
    segment_id: str
    shelf: str
    bytes: int
    checksum: int
    seconds: float
    used_at: float


class _OvertakenError(Exception):
    """A part has been evicted, forgotten or merged by someone else."""


_SMALL = (
    select(*(fragments.c[name] for name in _Small._fields))
    .where(fragments.c.bytes < _SMALL_BYTES, fragments.c.shelf != by_inputs.SHELF)  # those merge as they are read
    .order_by(fragments.c.key, fragments.c.segment_id, fragments.c.shelf, fragments.c.start)
)
_SMALL_WITHIN = _SMALL.where(*ON_SHELF_IN_SPAN)
_SOURCES = select(fragments.c.sources).where(fragments.c.id == bindparam("id"))


def merge_small(storage: Storage) -> int:
    """Counts the fragments that were replaced."""
    return _merge_all(storage, storage.database.rows(_SMALL))


def merge_within(storage: Storage, key: str, shelf: Shelf, span: tuple[int, int]) -> None:
    _merge_all(storage, storage.database.rows(_SMALL_WITHIN, **shelf.overlapping(key, span)))


def _merge_all(storage: Storage, small: Iterable[Any]) -> int:
    alike = itertools.groupby(itertools.starmap(_Small, small), lambda each: (each.key, each.segment_id, each.shelf))
    return sum(_merge(storage, group) for _, found in alike for group in _groups(found) if len(group) > 1)


def _groups(neighbours: Iterable[_Small]) -> Iterator[list[_Small]]:
    group: list[_Small] = []
    size = 0
    for each in neighbours:
        if size + each.bytes > _MERGED_BYTES or len(group) == _MOST_PARTS:
            yield group
            group, size = [], 0
        group.append(each)
        size += each.bytes
    yield group


def _merge(storage: Storage, group: list[_Small]) -> int:
    files, covered, seconds = storage.cache.files, BitMap(), 0.0
    names, parts = [], []
    for each in group:
        saved, data = storage.database.value(_SOURCES, id=each.id), files.read(each.id, each.bytes, each.checksum)
        if saved is None or data is None:
            storage.cache.drop([each.id])
            continue
        columns = deserialized(data)
        if sum(column.to_arrow(keep_nan=True).nbytes for column in columns.values()) > max(each.bytes, _SMALL_BYTES):
            continue  # it is compressed, and not small
        names.append(each.id)
        if new := (sources := BitMap.deserialize(saved)) - covered:
            places = Rows.from_bitmap(sources).places_of(rows := Rows.from_bitmap(new))
            parts.append((rows, {name: column.take(places) for name, column in columns.items()}))
            covered |= new
            seconds += each.seconds * len(new) / len(sources)
    if len(names) < 2 or not parts:
        return 0
    whole = Rows.from_bitmap(covered)
    placed = [(whole.places_of(rows), columns) for rows, columns in parts]
    try:
        data = serialized({name: assemble(len(whole), [(p, each[name]) for p, each in placed]) for name in parts[0][1]})
    except TargetsError:  # no one type holds them all
        return 0
    row = fragment_row(group[0].key, group[0].segment_id, group[0].shelf, covered, data)
    row |= {"seconds": seconds, "used_at": max(each.used_at for each in group)}

    def replace_parts(link: Link) -> None:
        if link.value(_SOURCES, id=row["id"]) is None:  # else it was done before an outage
            if delete_rows(link, names) != len(names):
                raise _OvertakenError
            link.change(InsertNew(fragments), row)

    try:
        with files.unpublished(data) as row["id"]:
            sync(files.path(row["id"]))  # the parts may have been safe on disk for long
            storage.database.write(replace_parts, durable=True, lock=row["key"])
    except _OvertakenError:
        return 0
    files.delete(names)
    return len(names)
