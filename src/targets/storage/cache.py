"""Computed values, kept row by row in fragments: files written once and then published in SQL."""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
from pyroaring import BitMap
from sqlalchemy import bindparam, select

from dbschema.statements import InsertNew, Link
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
_FRAGMENTS_OF = select(fragments.c.id).where(fragments.c.key == bindparam("key"))
_CHANGE_ENTRY = calculations.update().where(calculations.c.key == bindparam("of"))
_COUNT = _CHANGE_ENTRY.values(
    computed=calculations.c.computed + bindparam("new"), reused=calculations.c.reused + bindparam("old")
)
_DELETE = fragments.delete().where(fragments.c.id == bindparam("name"))

Part = tuple[Array, dict[str, Column]]  # places among some rows, and the outputs there


@dataclass(frozen=True)
class Entry:
    """What is known of a calculation as a whole."""

    types: dict[str, Type] = field(default_factory=dict)  # wide enough for all its fragments
    probed: bool = False


class Fragment(NamedTuple):
    id: str
    bytes: int
    checksum: int
    sources: BitMap


class Cache:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database = folder, database
        self._checked: set[str] = set()

    def entry(self, key: str) -> Entry:
        return _entry(self._database.rows(_ENTRY, key=key))

    def covered(self, key: str, segment: Segment, span: tuple[int, int]) -> BitMap:
        """At least the stored sources within the span."""
        present = (each for each in self._overlapping(key, segment, span) if self._path(each.id).exists())
        return BitMap.union(BitMap(), *(each.sources for each in present))

    def read(self, key: str, segment: Segment, rows: Rows, wanted: BitMap) -> tuple[list[Part], BitMap]:
        """The stored values of these rows, and the rows that are missing. A damaged fragment counts as missing."""
        parts: list[Part] = []
        for fragment in self._overlapping(key, segment, rows.span):
            if (found := wanted & fragment.sources) and (columns := self._load(fragment)) is not None:
                wanted, subset = wanted - found, Rows.from_bitmap(found)
                if len(found) < len(fragment.sources):
                    places = _places(fragment.sources, subset)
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

        def publish(link: Link) -> Entry:
            old = _entry(link.rows(_ENTRY, key=key))
            types = {name: promote([old.types.get(name, NULL), column.type]) for name, column in columns.items()}
            if (entry := Entry(types, old.probed or probed)) != old:
                known = {"types": _types_text(types), "probed": entry.probed}
                link.change(InsertNew(calculations), {"key": key, "target_id": target_id, **known})
                link.change(_CHANGE_ENTRY, {"of": key, **known})
            link.change(InsertNew(fragments), row)
            return entry

        try:
            path.write_bytes(data)
            entry = self._database.write(publish, lock=key)
        except Exception:
            path.unlink(missing_ok=True)
            raise
        return entry

    def stored(self, link: Link, key: str, segment: Segment, span: tuple[int, int]) -> BitMap:
        """As `covered`, within a transaction, and without looking at the files."""
        found = link.rows(_OVERLAPPING, key=key, segment=segment.id, start=span[0], stop=span[1])
        return BitMap.union(BitMap(), *(BitMap.deserialize(row[-1]) for row in found))

    def count(self, key: str, computed: int, reused: int) -> None:
        """Adds a request's rows to the calculation's totals."""
        self._database.write(lambda link: link.change(_COUNT, {"of": key, "new": computed, "old": reused}))

    def forget(self, key: str) -> None:
        """All values of a calculation that turned out to be unsound."""
        self._drop([name for (name,) in self._database.rows(_FRAGMENTS_OF, key=key)])

    def _overlapping(self, key: str, segment: Segment, span: tuple[int, int]) -> Iterator[Fragment]:
        for *fields, sources in self._database.rows(
            _OVERLAPPING, key=key, segment=segment.id, start=span[0], stop=span[1]
        ):
            yield Fragment._make([*fields, BitMap.deserialize(sources)])

    def _load(self, fragment: Fragment) -> dict[str, Column] | None:
        with suppress(FileNotFoundError):
            data = mapped(self._path(fragment.id))
            if len(data) == fragment.bytes and (fragment.id in self._checked or _checksum(data) == fragment.checksum):
                self._checked.add(fragment.id)
                return _deserialized(data)
        self._drop([fragment.id])
        return None

    def _drop(self, names: list[str]) -> None:
        self._database.write(lambda link: link.change(_DELETE, *({"name": name} for name in names)))
        for name in names:
            self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._folder / name[:2] / f"{name}.arrows"


def _entry(found: Any) -> Entry:
    if not found:
        return Entry()
    types, probed = found[0]
    return Entry(_types(types), bool(probed))


def _types_text(types: Mapping[str, Type]) -> str:
    return json.dumps({name: [type_.dtype, type_.width, type_.unit] for name, type_ in types.items()})


def _types(text: str | bytes) -> dict[str, Type]:
    return {name: Type(*fields) for name, fields in json.loads(text).items()}


def _places(sources: BitMap, subset: Rows) -> Array:
    """Where a subset stands in a fragment, unpacking only the stretch of the bitmap that it spans."""
    start, stop = subset.span
    return Rows.from_bitmap(sources & BitMap(range(start, stop))).places_of(subset) + (int(sources.rank(start)) - 1)


def _checksum(data: pa.Buffer) -> int:
    return int(google_crc32c.value(np.frombuffer(data, np.uint8)))


def _serialized(columns: Mapping[str, Column]) -> pa.Buffer:
    types = _types_text({name: column.type for name, column in columns.items()})
    arrays = [column.to_arrow(keep_nan=True) for column in columns.values()]
    batch = pa.RecordBatch.from_arrays(arrays, list(columns), metadata={"types": types})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _deserialized(data: pa.Buffer) -> dict[str, Column]:
    batch = pa.ipc.open_stream(data).read_next_batch()
    columns = {}
    for name, type_ in _types(batch.schema.metadata[b"types"]).items():
        column = Column.from_arrow(batch.column(name))
        columns[name] = Column(type_, column.values, column.valid)
    return columns
