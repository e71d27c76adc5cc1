"""The folder of segments. Each is written in a leased staging folder, synced, and then moved into place."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from targets.columns import Array, Column, Rows, concatenate
from targets.errors import DamagedStoreError
from targets.model.attached import Held
from targets.model.catalogs import Ingested
from targets.model.edits import Patched
from targets.model.segments import INPUT_ROW, Segment
from targets.storage import layout
from targets.storage.blobs import BlobFolder
from targets.storage.column_reader import ColumnReader, verify_node
from targets.storage.edited import EditedSegments
from targets.storage.files import sync, sync_tree
from targets.storage.leases import Lease, Leases, segment_home
from targets.storage.overlays import ColumnSource, HeldColumn, zones_around
from targets.storage.records import read_records

_MOST_DERIVED, _MOST_BUNDLED, _MOST_BUNDLED_BYTES = 64, 256, 1 << 28
_MOST_OPEN_COLUMNS = 8192  # three mappings each at most, well under the usual limit of 65,530


class SegmentFolder:
    def __init__(self, folder: Path, staging: Path, blobs: BlobFolder) -> None:
        self._folder, self.leases = folder, Leases(staging, folder)
        self._reader = lru_cache(_MOST_OPEN_COLUMNS)(self._open)
        self._zones = lru_cache(_MOST_OPEN_COLUMNS)(self._read_zones)
        self.edited = EditedSegments(blobs, self._reader)
        self.bundled, self._bundled_bytes = lru_cache(_MOST_BUNDLED)(self._bundled), 0
        self.derived = lru_cache(_MOST_DERIVED)(lambda make, *given: make(self, *given))  # arrays worth keeping

    def column(self, segment: Segment, name: str) -> ColumnSource:
        if isinstance(segment, Held):
            return HeldColumn(segment.values[segment.places[name]])
        if isinstance(segment, Patched):
            return self.edited.column(segment, name)
        return self._reader(segment, segment.places[name])

    def zones(self, segment: Segment) -> tuple[Array, Array]:
        """Boxes that together hold a segment's positions: the block of each, and their records."""
        if isinstance(segment, Held):
            starts = np.arange(0, segment.rows, HeldColumn.block_rows)
            position = (segment.values[segment.places[role]] for role in ("ra", "dec"))
            records = zones_around(next(position), next(position), np.arange(len(starts)), starts)
            return records["block"], records
        if isinstance(segment, Patched):
            return (
                self.derived(SegmentFolder._read_zones, segment)
                if len(self.edited.moved(segment))
                else self._zones(segment.stored)
            )
        return self._zones(segment)

    def block_rows(self, segment: Segment) -> int:
        return self.column(segment, INPUT_ROW).block_rows

    def close(self) -> None:
        self.edited.close()
        self._reader.cache_clear()
        self._zones.cache_clear()
        self.derived.cache_clear()
        self.bundled.cache_clear()

    def publish(self, segment: Segment, written: Path, lease: Lease, commit: Callable[[], None]) -> None:
        """Files that are there already are replaced one by one with equal ones, which also mends damage."""
        sync_tree(written)
        self._folder.mkdir(exist_ok=True)
        home = self._folder / segment.id
        with self.leases.turn():  # until the row is there, the folder would look abandoned
            if not home.exists():
                lease.cover([segment.id])
                written.rename(home)
            else:
                for path in [each for each in written.rglob("*") if each.is_file()]:
                    (home / path.relative_to(written)).parent.mkdir(parents=True, exist_ok=True)
                    os.replace(path, home / path.relative_to(written))
                self.close()
            for folder in (self._folder, self._folder.parent):
                sync(folder)
            commit()

    def home(self, segment: Segment) -> Path:
        if (home := segment_home(self._folder, segment.id)) is None or not home.exists():
            cause = "its catalog has been removed from the store, or the folder was lost"
            raise DamagedStoreError(f"{self._folder / segment.id} is missing: {cause}. Ingest it again")
        return home

    def damage(self, segment: Segment) -> Iterator[str]:
        """Reads everything afresh, and says what is wrong with each column."""
        checks: list[Callable[[], object]] = [lambda: verify_node(self.home(segment))]
        checks += [partial(self._verify, segment, place) for place in range(len(segment.columns))]
        checks.append(partial(self._read_zones, segment))
        for check in checks:
            try:
                check()
            except (DamagedStoreError, OSError) as error:
                yield str(error)

    def _bundled(self, catalog: Ingested, bundle: range, name: str) -> Column:
        segments = (catalog.parts[place].segment for place in bundle)
        columns = (self.column(segment, name).read(Rows.between(0, segment.rows)) for segment in segments)
        whole = concatenate([column.cast(catalog.attribute(name).type) for column in columns])
        self._bundled_bytes += whole.values.nbytes
        if self._bundled_bytes > _MOST_BUNDLED_BYTES:
            self.bundled.cache_clear()
            self._bundled_bytes = whole.values.nbytes
        return whole if whole.type.is_text else replace(whole, values=whole.frozen())  # results may share it

    def _verify(self, segment: Segment, place: int) -> None:
        self._open(segment, place).verify()

    def _open(self, segment: Segment, place: int) -> ColumnReader:
        attribute = segment.columns[place].attribute
        return ColumnReader(self.home(segment), layout.array_name(place, attribute.name), attribute.type)

    def _read_zones(self, segment: Segment) -> tuple[Array, Array]:
        if not isinstance(segment, Patched):
            records = read_records(layout.zones_path(self.home(segment), len(segment.columns)))
        else:
            records = np.concatenate([self._zones(segment.stored)[1], self.edited.added_zones(segment)])
            records = records[np.argsort(records["block"], kind="stable")]
        return records["block"].copy(), records
