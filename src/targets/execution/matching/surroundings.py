"""Giving a calculator the neighbours of its rows, wherever in the population those are."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import numpy as np
from pyroaring import BitMap

from targets.columns import INTEGER, Array, Column, Rows
from targets.execution.matching import astrometry
from targets.execution.matching.pairs import refuse_absurd, stems
from targets.execution.matching.searching import Searcher
from targets.execution.neighbours import Neighbourhoods
from targets.execution.shelving import Growth, Shelved
from targets.execution.spaces import Host, Reader, Scattered
from targets.execution.touched import Touched
from targets.model.catalogs import Ingested
from targets.model.combined import Nearby
from targets.model.edits import DROPPED, Edited, Patched
from targets.planning.transient import Partial
from targets.sky import trees

_PORTION_PAIRS = 1 << 22
_SAMPLE, _MOST_EACH = 64, 10_000


class Surroundings:
    def __init__(self, host: Host, partial: Partial) -> None:
        assert partial.everyone
        self._partial, self._everyone = partial, host.select(partial.everyone)
        self._edits: tuple[Array, Array] | None = None
        self._searcher = Searcher(self._everyone, Nearby(float(partial.stored.calculation.radius_arcsec)))

    def growths(self, reader: Reader) -> list[Growth]:
        return [self._searcher.growth(reader.part)] if isinstance(reader.space.population, Ingested) else []

    def touched(self, reader: Reader, rows: Rows) -> Touched | None:
        """The sources near one that was dropped, or whose inputs were edited. A move is part of the recipe."""
        if not isinstance(catalog := reader.space.population, Edited):
            return None
        reads = self._partial.stored.calculation.edited_reads
        if not (places := frozenset(catalog.changes.keys() & {DROPPED}).union(*(read.places for read in reads))):
            return None
        if self._edits is None:
            self._edits = self._edited_points(catalog, places)
        (boxes, versions), folder = self._edits, reader.space.host.storage.segments
        own = folder.edited.marks(cast(Patched, reader.part.segment), places, counted=True)

        def last_near(some: Rows) -> Array:
            last: Array = own.read(some).values.copy()
            points = astrometry.placed(folder, reader.part, [some]).points
            radius = float(self._partial.stored.calculation.radius_arcsec)
            trees.touch(trees.tree(points), boxes, trees.squared_chord(radius * (1 + 1e-9) + 1e-6), versions, last)
            return last - 1

        return Touched.by([Growth(catalog.versions(places), last_near)], rows)

    def _edited_points(self, catalog: Edited, places: frozenset[int]) -> tuple[Array, Array]:
        """As boxes, each with its version."""
        folder, boxes, versions = self._everyone.space.host.storage.segments, [], []
        for part in catalog.parts:
            marks = folder.edited.marks(cast(Patched, part.segment), places, counted=True)
            boxes.append(np.tile(astrometry.placed(folder, part, [Rows(marks.positions)]).points.T, 2))
            versions.append(marks.values.values)
        return np.ascontiguousarray(np.concatenate(boxes)), np.concatenate(versions)

    def portions(self, reader: Reader, shelved: Shelved, lacking: BitMap) -> Iterator[BitMap]:
        """Of rows whose pairs fit in memory."""
        positions, spread = stems(shelved.numbers(Rows.from_bitmap(lacking)), reader.part.bits)
        if len(positions) > _SAMPLE:
            sample = positions.take(np.linspace(0, len(positions) - 1, _SAMPLE).astype(np.int64))
            each = float(self._searcher.counts(reader.part, sample).mean())
            refuse_absurd(len(lacking), each, _MOST_EACH, f"give {self._partial.calculator.title!r} a smaller radius")
        counts = self._searcher.counts(reader.part, positions)
        portions = np.cumsum(counts if spread is None else counts[spread]) // _PORTION_PAIRS
        cuts = [0, *(np.flatnonzero(np.diff(portions)) + 1).tolist(), len(lacking)]
        return (lacking[start:stop] for start, stop in pairwise(cuts))

    def neighbourhoods(self, reader: Reader, rows: Rows) -> Column:
        positions, spread = stems(rows, reader.part.bits)
        lists = self._searcher.lists(reader.part, positions).take(spread)
        others = Scattered(self._everyone.space, lists.pairs.keys) if self._partial.inputs else None
        values = [others.values(expr) for expr in self._partial.inputs] if others else []
        folder = self._everyone.space.host.storage.segments
        unplaced = np.logical_or(
            *(folder.column(reader.part.segment, r).read(positions).null_rows() for r in ("ra", "dec"))
        )
        is_placed = ~unplaced if spread is None else ~unplaced[spread]
        return Neighbourhoods(INTEGER, lists.counts, is_placed, False, (Column.of(lists.pairs.separations), *values))
