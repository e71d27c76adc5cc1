"""The folder of segments. Each is written in a leased staging folder, synced, and then moved into place."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from targets.columns import Array
from targets.model.segments import INPUT_ROW, Segment
from targets.storage import layout
from targets.storage.column_reader import ColumnReader
from targets.storage.files import locked, sync
from targets.storage.records import read_records
from targets.threads import ordered_map

_SYNCS_AT_ONCE = 16  # they wait for the disk, which takes several in one go
_MOST_OPEN_COLUMNS = 8192  # three mappings each at most, well under the usual limit of 65,530


class SegmentFolder:
    def __init__(self, folder: Path, staging: Path) -> None:
        self._folder, self._staging = folder, staging
        self._reader = lru_cache(_MOST_OPEN_COLUMNS)(self._open)
        self._zones = lru_cache(_MOST_OPEN_COLUMNS)(self._read_zones)

    def column(self, segment: Segment, name: str) -> ColumnReader:
        return self._reader(segment, segment.places[name])

    def zones(self, segment: Segment) -> tuple[Array, Array]:
        """Boxes that together hold a segment's positions: the block of each, and their records."""
        return self._zones(segment)

    def block_rows(self, segment: Segment) -> int:
        return self.column(segment, INPUT_ROW).block_rows

    def close(self) -> None:
        self._reader.cache_clear()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder that goes when the block ends, or at the next ingest if the process is killed."""
        self._staging.mkdir(exist_ok=True)
        folder = self._staging / uuid.uuid4().hex
        with ExitStack() as lease:
            with locked(self._staging / "lock"):
                self._sweep()
                lease.enter_context(locked(folder.with_suffix(".lease")))
            try:
                folder.mkdir()
                yield folder
            finally:
                _discard(folder)

    def publish(self, segment: Segment, written: Path) -> None:
        """Files that are there already are replaced one by one with equal ones, which also mends damage."""
        list(ordered_map(sync, [written, *written.rglob("*")], threads=_SYNCS_AT_ONCE, ahead=4))
        self._folder.mkdir(exist_ok=True)
        home = self._folder / segment.id
        with locked(self._staging / "lock"):
            if not home.exists():
                written.rename(home)
            else:
                for path in [each for each in written.rglob("*") if each.is_file()]:
                    (home / path.relative_to(written)).parent.mkdir(parents=True, exist_ok=True)
                    os.replace(path, home / path.relative_to(written))
                self.close()
        for folder in (self._folder, self._folder.parent):
            sync(folder)

    def _open(self, segment: Segment, place: int) -> ColumnReader:
        attribute = segment.columns[place].attribute
        return ColumnReader(self._folder / segment.id, layout.array_name(place, attribute.name), attribute.type)

    def _read_zones(self, segment: Segment) -> tuple[Array, Array]:
        records = read_records(layout.zones_path(self._folder / segment.id, len(segment.columns)))
        return records["block"].copy(), records

    def _sweep(self) -> None:
        for lease in self._staging.glob("*.lease"):
            with suppress(BlockingIOError, PermissionError), locked(lease, wait=False):
                _discard(lease.with_suffix(""))


def _discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lease").unlink(missing_ok=True)
