"""Reading the segments of an edited catalog: its patches, merged for each column, over the stored files."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from targets.columns import BOOL, INTEGER, Array, Column, Rows, concatenate
from targets.model.edits import DROPPED, Edited, Patched, marked
from targets.model.segments import INPUT_ROW, Segment
from targets.storage.blobs import BlobFolder
from targets.storage.column_reader import ColumnReader
from targets.storage.overlays import ColumnSource, PatchedColumn, Unmarked, zones_around
from targets.storage.patches import read_patch

_MOST_PATCHES, _SHORTEST_RUN = 8192, 2048
_MOST_COLUMNS = 96  # each may hold descriptors, and copies of the pages that it changes


class EditedSegments:
    def __init__(self, blobs: BlobFolder, stored: Callable[[Segment, int], ColumnReader]) -> None:
        self._stored = stored
        self._patch = lru_cache(_MOST_PATCHES)(partial(read_patch, blobs))
        self._merged = lru_cache(_MOST_COLUMNS)(self._merge)
        self._columns = lru_cache(_MOST_COLUMNS)(self._open)

    def close(self) -> None:
        for cache in (self._patch, self._merged, self._columns):
            cache.cache_clear()

    def column(self, segment: Patched, name: str) -> ColumnSource:
        if (places := marked(name)) is not None:
            return self.marks(segment, places)
        if (place := segment.places[name]) in segment.catalog.changes and len(
            self._within(segment, frozenset([place]))[0]
        ):
            return self._columns(segment, place)
        return self._stored(segment.stored, place)

    def marks(self, segment: Patched, places: frozenset[int], counted: bool = False) -> PatchedColumn:
        """See `Edited.mark`. If `counted`, dropped rows have their version too."""
        positions, own = self._within(segment, places)
        type_ = BOOL if places == {DROPPED} and not counted else INTEGER
        below = Unmarked(self._stored(segment.stored, segment.places[INPUT_ROW]).block_rows, segment.rows, type_)
        versions = self._merged(segment.catalog, places)[1][own]
        return PatchedColumn(below, positions, Column.of(versions.astype(type_.dtype, copy=False)))

    def without_dropped(self, segment: Segment, runs: list[Rows]) -> Iterator[Rows]:
        """A range with few holes is cut at them, so that it is still read without a copy."""
        if not (isinstance(segment, Patched) and segment.catalog.is_kept):
            yield from runs
            return
        dropped = self.marks(segment, frozenset([DROPPED]))
        for run in runs:
            holes = dropped.among(run)[0]
            if isinstance(run.index, slice) and len(holes) * _SHORTEST_RUN <= len(run):
                yield from (run.part(a + 1, b) for a, b in pairwise([-1, *holes.tolist(), len(run)]) if b > a + 1)
            elif len(holes) < len(run):
                yield run.take(np.delete(np.arange(len(run)), holes))

    def moved(self, segment: Patched) -> Array:
        """The positions of the sources that are no longer where sky order has them."""
        return self._within(segment, segment.catalog.position)[0]

    def added_zones(self, segment: Patched) -> Array:
        rows, size = Rows(self.moved(segment)), self.column(segment, INPUT_ROW).block_rows
        ra, dec = (self.column(segment, role).read(rows) for role in ("ra", "dec"))
        return zones_around(ra, dec, *np.unique(rows.positions() // size, return_index=True))

    def _within(self, segment: Patched, places: frozenset[int]) -> tuple[Array, slice]:
        keys = self._merged(segment.catalog, places)[0]
        own = slice(*np.searchsorted(keys, [segment.first_key, segment.first_key + segment.rows]))
        return keys[own] - segment.first_key if segment.first_key else keys[own], own

    def _merge(self, catalog: Edited, places: frozenset[int]) -> tuple[Array, Array, Array]:
        """The keys that corrections of these columns touch; the version of each; and its place in their patches."""
        patches = [self._patch(catalog.corrections[number].patch).keys for number in catalog.numbers(places)]
        keys = np.concatenate([np.zeros(0, np.int64), *patches])
        distinct, from_the_end = np.unique(keys[::-1], return_index=True)
        latest = len(keys) - 1 - from_the_end
        return distinct, np.searchsorted(np.cumsum(list(map(len, patches))), latest, "right") + 1, latest

    def _open(self, segment: Patched, place: int) -> ColumnSource:
        catalog, name = segment.catalog, segment.columns[place].attribute.name
        type_, places = catalog.attribute(name).type, frozenset([place])
        patches = (self._patch(catalog.corrections[number].patch) for number in catalog.changes[place])
        values = concatenate([patch.values[name].cast(type_) for patch in patches])
        positions, own = self._within(segment, places)
        below, values = self._stored(segment.stored, place), values.take(self._merged(catalog, places)[2][own])
        patched = PatchedColumn(below, positions, values)
        if type_.is_text or type_ != segment.attributes[name].type:
            return patched
        return below.overwritten(positions, values, patched.statistics(type_))
