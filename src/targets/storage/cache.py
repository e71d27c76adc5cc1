"""Computed values, kept row by row in fragments: files written once and then published in SQL."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
from pyroaring import BitMap
from sqlalchemy import Row, bindparam, select

from dbschema.tables import calculations, fragments
from targets.columns import NULL, Array, Column, Rows, Type, promote
from targets.model.segments import Segment
from targets.storage.database import Database
from targets.storage.files import mapped

_ENTRY = select(calculations.c.types, calculations.c.probed).where(calculations.c.key == bindparam("key"))
_OVERLAPPING = select(fragments.c.id, fragments.c.bytes, fragments.c.checksum, fragments.c.sources).where(
    fragments.c.key == bindparam("key"),
    fragments.c.segment_id == bindparam("segment"),
    fragments.c.start < bindparam("stop"),
    fragments.c.stop > bindparam("start"),
)
_NEW_FRAGMENT = fragments.insert()

Part = tuple[Array, dict[str, Column]]  # places among some rows, and the outputs there


@dataclass(frozen=True)
class Entry:
    """What is known of a calculation as a whole."""

    types: dict[str, Type] = field(default_factory=dict)  # wide enough for all its fragments
    probed: bool = False


class Cache:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database = folder, database
        self._checked: set[str] = set()

    def entry(self, key: str) -> Entry:
        return _entry(self._database.rows(_ENTRY, key=key))

    def covered(self, key: str, segment: Segment, span: tuple[int, int]) -> BitMap:
        """At least the stored sources within the span."""
        return BitMap.union(BitMap(), *(sources for _, sources in self._overlapping(key, segment, span)))

    def read(self, key: str, segment: Segment, rows: Rows, wanted: BitMap) -> tuple[list[Part], BitMap]:
        """The stored values of these rows, and the rows that are missing. A damaged fragment counts as missing."""
        parts: list[Part] = []
        for fragment, sources in self._overlapping(key, segment, rows.span):
            if (found := wanted & sources) and (columns := self._load(fragment)) is not None:
                wanted, subset = wanted - found, Rows.from_bitmap(found)
                if len(found) < len(sources):
                    places = _places(sources, subset)
                    columns = {name: column.take(places) for name, column in columns.items()}
                parts.append((rows.places_of(subset), columns))
        return parts, wanted

    def add(
        self,
        key: str,
        target_id: str,
        segment: Segment,
        rows: Rows,
        columns: Mapping[str, Column],
        seconds: float,
        probed: bool,
    ) -> Entry:
        """Not synced to disk: the checksum tells if a power cut tore the file, and then it is recomputed."""
        name, data, sources = uuid.uuid4().hex, _serialized(columns), rows.bitmap()
        sources.run_optimize()
        path = self._path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        row = {"id": name, "key": key, "segment_id": segment.id, "start": rows.span[0], "stop": rows.span[1]}
        row |= {"bytes": len(data), "checksum": _checksum(data), "seconds": seconds, "sources": sources.serialize()}
        try:
            path.write_bytes(data)
            with self._database.writing() as connection:
                known = connection.execute(_ENTRY, {"key": key}).all()
                old = _entry(known)
                types = {name: promote([old.types.get(name, NULL), column.type]) for name, column in columns.items()}
                if (entry := Entry(types, old.probed or probed)) != old:
                    text = json.dumps({name: astuple(type_) for name, type_ in types.items()})
                    change = calculations.update().where(calculations.c.key == key)
                    statement = change if known else calculations.insert().values(key=key, target_id=target_id)
                    connection.execute(statement, {"types": text, "probed": entry.probed})
                connection.execute(_NEW_FRAGMENT, row)
        except Exception:
            path.unlink(missing_ok=True)
            raise
        return entry

    def forget(self, key: str) -> None:
        """All values of a calculation that turned out to be unsound."""
        self._drop(fragments.c.key == key)

    def _overlapping(self, key: str, segment: Segment, span: tuple[int, int]) -> Iterator[tuple[Row[Any], BitMap]]:
        for row in self._database.rows(_OVERLAPPING, key=key, segment=segment.id, start=span[0], stop=span[1]):
            yield row, BitMap.deserialize(row.sources)

    def _load(self, fragment: Row[Any]) -> dict[str, Column] | None:
        with suppress(FileNotFoundError):
            data = mapped(self._path(fragment.id))
            if len(data) == fragment.bytes and (fragment.id in self._checked or _checksum(data) == fragment.checksum):
                self._checked.add(fragment.id)
                return _deserialized(data)
        self._drop(fragments.c.id == fragment.id)
        return None

    def _drop(self, condition: Any) -> None:
        with self._database.writing() as connection:
            names = connection.execute(select(fragments.c.id).where(condition)).scalars().all()
            connection.execute(fragments.delete().where(condition))
        for name in names:
            with suppress(FileNotFoundError):
                os.remove(self._path(name))

    def _path(self, name: str) -> Path:
        return self._folder / name[:2] / f"{name}.arrows"


def _entry(found: Any) -> Entry:
    if not found:
        return Entry()
    return Entry({name: Type(*fields) for name, fields in json.loads(found[0].types).items()}, found[0].probed)


def _places(sources: BitMap, subset: Rows) -> Array:
    """Where a subset stands in a fragment, unpacking only the stretch of the bitmap that it spans."""
    start, stop = subset.span
    return Rows.from_bitmap(sources & BitMap(range(start, stop))).places_of(subset) + (int(sources.rank(start)) - 1)


def _checksum(data: pa.Buffer) -> int:
    return int(google_crc32c.value(np.frombuffer(data, np.uint8)))


def _serialized(columns: Mapping[str, Column]) -> pa.Buffer:
    types = json.dumps({name: astuple(column.type) for name, column in columns.items()})
    arrays = [column.to_arrow(keep_nan=True) for column in columns.values()]
    batch = pa.RecordBatch.from_arrays(arrays, list(columns), metadata={"types": types})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _deserialized(data: pa.Buffer) -> dict[str, Column]:
    batch = pa.ipc.open_stream(data).read_next_batch()
    columns = {}
    for name, fields in json.loads(batch.schema.metadata[b"types"]).items():
        column = Column.from_arrow(batch.column(name))
        columns[name] = Column(Type(*fields), column.values, column.valid)
    return columns
