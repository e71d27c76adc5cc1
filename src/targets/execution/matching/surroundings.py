"""Giving a calculator the neighbours of its rows, wherever in the population those are."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from pyroaring import BitMap

from targets.columns import INTEGER, Column, Rows
from targets.execution.matching.pairs import refuse_absurd, stems
from targets.execution.matching.searching import Searcher
from targets.execution.neighbours import Neighbourhoods
from targets.execution.shelving import Growth, Shelved
from targets.execution.spaces import Host, Reader, Scattered
from targets.model.catalogs import Ingested
from targets.model.combined import Nearby
from targets.planning.transient import Partial

_PORTION_PAIRS = 1 << 22
_SAMPLE, _MOST_EACH = 64, 10_000


class Surroundings:
    def __init__(self, host: Host, partial: Partial) -> None:
        assert partial.everyone
        self._partial, self._everyone = partial, host.select(partial.everyone)
        self._searcher = Searcher(self._everyone, Nearby(float(partial.stored.calculation.radius_arcsec)))

    def growths(self, reader: Reader) -> list[Growth]:
        return [self._searcher.growth(reader.part)] if isinstance(reader.space.population, Ingested) else []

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
