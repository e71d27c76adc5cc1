"""Computed values, kept row by row in fragments: files written once and then published in SQL."""

import errno
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pyroaring import BitMap
from sqlalchemy import bindparam, select

from dbschema.statements import InsertNew, Link
from dbschema.tables import calculations, fragments
from targets.columns import NULL, Array, Column, Rows, Type, promote
from targets.errors import TargetsError
from targets.model.segments import Segment
from targets.storage.budget import USE_RESOLUTION_SECONDS, Budget
from targets.storage.database import Database
from targets.storage.fragment_rows import LISTING, Fragment, delete_rows, fragment_row
from targets.storage.fragments import FragmentFolder, deserialized, serialized, types_from, types_text
from targets.storage.merging import Merger

_ENTRY = select(calculations.c.types, calculations.c.probed).where(calculations.c.key == bindparam("key"))
_IN_SPAN = (
    fragments.c.key == bindparam("key"),
    fragments.c.segment_id == bindparam("segment"),
    fragments.c.start < bindparam("stop"),
    fragments.c.stop > bindparam("start"),
)
_OVERLAPPING = LISTING.where(*_IN_SPAN, fragments.c.shelf == bindparam("shelf"))
_HELD = select(fragments.c.segment_id, fragments.c.shelf, fragments.c.sources).where(
    fragments.c.key == bindparam("key")
)
_SHELVES = select(fragments.c.shelf).where(*_IN_SPAN)
_ON_SHELF = (
    select(calculations.c.key, calculations.c.target_id)
    .join(fragments)
    .where(fragments.c.shelf == bindparam("shelf"))
    .order_by(fragments.c.used_at.desc())
)
_FRAGMENTS_OF = select(fragments.c.id).where(fragments.c.key == bindparam("key"))
_CHANGE_ENTRY = calculations.update().where(calculations.c.key == bindparam("of"))
_COUNT = _CHANGE_ENTRY.values(
    computed=calculations.c.computed + bindparam("new"), reused=calculations.c.reused + bindparam("old")
)
_NOTE_USE = fragments.update().where(fragments.c.id == bindparam("name"))
_MOST_READ = 50  # fragments; more are merged first, so that the next request reads few
_LOOKS = 3  # at the list of fragments, which merging may change under a reader

Part = tuple[Rows, dict[str, Column]]  # places among some rows, and the outputs there


class Shelf(NamedTuple):
    """Where values of a segment's sources are filed. Those that depend on other segments too have a name for which."""

    segment: Segment
    name: str = ""
    is_passing: bool = False  # its sources are numbered for one request, so nothing is kept on it

    def overlapping(self, key: str, span: tuple[int, int]) -> dict[str, Any]:
        return {"key": key, "segment": self.segment.id, "shelf": self.name, "start": span[0], "stop": span[1]}


@dataclass(frozen=True)
class Entry:
    """What is known of a calculation as a whole."""

    types: dict[str, Type] = field(default_factory=dict)  # wide enough for all its fragments
    probed: bool = False


class Cache:
    def __init__(self, folder: Path, database: Database) -> None:
        self._database, self._store = database, folder.parent
        self.files, self.budget = FragmentFolder(folder), Budget(folder.parent, database)
        self.merger, self._merging = Merger(self.files, database), threading.Lock()
        self._checked: set[str] = set()

    def entry(self, key: str) -> Entry:
        return _entry(self._database.rows(_ENTRY, key=key))

    def covered(self, key: str, shelf: Shelf, span: tuple[int, int]) -> BitMap:
        """At least the stored sources within the span."""
        present = (each for each in self._overlapping(key, shelf, span) if self.files.path(each.id).exists())
        return BitMap.union(BitMap(), *(each.sources for each in present))

    def held(self, key: str, segments: Iterable[Segment]) -> int:
        """How many values it lists for these segments, on any shelf."""
        ids, shelves = {segment.id for segment in segments}, defaultdict[tuple[str, str], BitMap](BitMap)
        for segment_id, shelf, sources in self._database.rows(_HELD, key=key):
            shelves[segment_id, shelf] |= BitMap.deserialize(sources) if segment_id in ids else BitMap()
        return sum(map(len, shelves.values()))

    def shelves(self, key: str, segment: Segment, span: tuple[int, int]) -> set[str]:
        """The names of those with fragments in the span."""
        return {
            name for (name,) in self._database.rows(_SHELVES, key=key, segment=segment.id, start=span[0], stop=span[1])
        }

    def on_shelf(self, name: str) -> dict[str, str]:
        """The keys that have something there, each with its Target's id; the last used first."""
        return dict(self._database.rows(_ON_SHELF, shelf=name))

    def read(self, key: str, shelf: Shelf, rows: Rows, wanted: BitMap) -> tuple[list[Part], BitMap]:
        """The stored values of these rows, and the rows that are missing. A damaged fragment counts as missing."""
        parts: list[Part] = []
        for _ in range(_LOOKS):
            lost, used = [], []
            for fragment in self._holding(key, shelf, rows.span, wanted):
                if not (found := wanted & fragment.sources):
                    continue
                if (columns := self._load(fragment)) is None:
                    lost.append(fragment.id)
                    continue
                wanted, subset = wanted - found, rows if len(found) == len(rows) else Rows.from_bitmap(found)
                if len(found) < len(fragment.sources):
                    places = _places(fragment.sources, subset)
                    columns = {name: column.take(places) for name, column in columns.items()}
                parts.append((rows.ranks_of(subset), columns))
                used.append(fragment)
            self._note_use(used)
            self.drop(lost)
            if not (lost and wanted):
                break
        return parts, wanted

    def within(self, key: str, shelf: Shelf, span: tuple[int, int]) -> list[dict[str, Column]]:
        """The sound fragments that overlap the span, whole."""
        for _ in range(_LOOKS):
            loaded = [(fragment, self._load(fragment)) for fragment in self._holding(key, shelf, span)]
            self.drop(lost := [fragment.id for fragment, columns in loaded if columns is None])
            if not lost:
                break
        self._note_use([fragment for fragment, columns in loaded if columns is not None])
        return [columns for _, columns in loaded if columns is not None]

    def add(
        self,
        key: str,
        target_id: str,
        shelf: Shelf,
        rows: Rows,
        columns: Mapping[str, Column],
        seconds: float,
        probed: bool,
        compress: bool = False,
        span: tuple[int, int] | None = None,
    ) -> Entry:
        """Not synced to disk: the checksum tells if a power cut tore the file, and then it is recomputed."""
        if shelf.is_passing:
            return Entry({name: column.type for name, column in columns.items()}, probed)
        data = serialized(columns, compress)
        row = fragment_row(key, shelf.segment.id, shelf.name, rows.bitmap(), data, span) | {
            "seconds": seconds,
            "used_at": time.time(),
        }

        def publish(link: Link) -> Entry:
            old = _entry(link.rows(_ENTRY, key=key))
            types = {name: promote([old.types.get(name, NULL), column.type]) for name, column in columns.items()}
            types = old.types | types
            if (entry := Entry(types, old.probed or probed)) != old:
                known = {"types": types_text(types), "probed": entry.probed}
                link.change(InsertNew(calculations), {"key": key, "target_id": target_id, **known})
                link.change(_CHANGE_ENTRY, {"of": key, **known})
            link.change(InsertNew(fragments), row)
            return entry

        def write() -> Entry:
            with self.files.unpublished(data) as row["id"]:
                return self._database.write(publish, lock=key)

        self.drop(self.budget.admit(len(data)))
        try:
            try:
                return write()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
            self.free_disk(4 * len(data))
            return write()
        except OSError as error:
            raise TargetsError(f"cannot write to the store {self._store}: {error.strerror}") from error

    def free_disk(self, size: int = 0) -> int:
        """For a full disk: evicts a quarter of the cache, or this many bytes if that is more."""
        victims = self.budget.least_valuable(max(size, self.budget.usage().used // 4))
        self.files.delete(victims)  # first, since the database may need room to drop their rows
        return self.drop(victims)

    def stored(self, link: Link, key: str, shelf: Shelf, span: tuple[int, int]) -> BitMap:
        """As `covered`, within a transaction, and without looking at the files."""
        found = () if shelf.is_passing else link.rows(_OVERLAPPING, **shelf.overlapping(key, span))
        return BitMap.union(BitMap(), *(BitMap.deserialize(row[-1]) for row in found))

    def count(self, key: str, computed: int, reused: int) -> None:
        """Adds a request's rows to the calculation's totals."""
        self._database.write(lambda link: link.change(_COUNT, {"of": key, "new": computed, "old": reused}))

    def forget(self, key: str) -> None:
        """All values of a calculation that turned out to be unsound."""

        def steps(link: Link) -> list[str]:
            delete_rows(link, names := [name for (name,) in link.rows(_FRAGMENTS_OF, key=key)])
            return names

        self.files.delete(self._database.write(steps, lock=key))  # under the lock, no merge brings them back

    def drop(self, names: Collection[str]) -> int:
        """Counts those that were still listed."""
        dropped = self._database.write(lambda link: delete_rows(link, names)) if names else 0
        self.files.delete(names)
        return dropped

    def _holding(self, key: str, shelf: Shelf, span: tuple[int, int], wanted: BitMap | None = None) -> list[Fragment]:
        def listed() -> list[Fragment]:
            overlapping = self._overlapping(key, shelf, span)
            return [each for each in overlapping if wanted is None or wanted.intersect(each.sources)]

        if len(found := listed()) <= _MOST_READ:
            return found
        with self._merging, suppress(TargetsError, OSError):  # in turn, as tasks share fragments
            self.merger.merge(key, shelf.segment.id, shelf.name, listed())
        return listed()

    def _overlapping(self, key: str, shelf: Shelf, span: tuple[int, int]) -> Iterator[Fragment]:
        rows = () if shelf.is_passing else self._database.rows(_OVERLAPPING, **shelf.overlapping(key, span))
        return map(Fragment.of, rows)

    def _load(self, fragment: Fragment) -> dict[str, Column] | None:
        data = self.files.read(fragment.id, fragment.bytes, None if fragment.id in self._checked else fragment.checksum)
        if data is None:
            return None
        self._checked.add(fragment.id)
        return deserialized(data)

    def _note_use(self, used: list[Fragment]) -> None:
        now = time.time()
        if due := sorted(each.id for each in used if now - each.used_at > USE_RESOLUTION_SECONDS):
            with suppress(TargetsError):  # it only orders eviction, and must not fail a read
                self._database.write(lambda link: link.change(_NOTE_USE, *({"name": n, "used_at": now} for n in due)))


def _entry(found: Any) -> Entry:
    if not found:
        return Entry()
    types, probed = found[0]
    return Entry(types_from(types), bool(probed))


def _places(sources: BitMap, subset: Rows) -> slice | Array:
    """Where a subset stands in a fragment, unpacking only the stretch of the bitmap that it spans."""
    start, stop = subset.span
    first = int(sources.rank(start)) - 1
    if sources.range_cardinality(start, stop) == len(subset):
        return slice(first, first + len(subset))
    return Rows.from_bitmap(sources & BitMap(range(start, stop))).places_of(subset) + first
