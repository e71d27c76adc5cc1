"""The marks on an aggregate's rows, from those on the sources of each group."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from targets.columns import Array, Column
from targets.execution.pieces import Piece
from targets.memo import cached_property
from targets.model.populations import Population
from targets.model.views import Aggregate
from targets.tracing.marks import Marked, Marks, union

if TYPE_CHECKING:
    from targets.tracing.marker import Marker


class Grouping:
    def __init__(self, marker: "Marker", rows: Population, aggregate: Aggregate) -> None:
        """`rows` is the aggregate, or the ingested copy of it, in which some attributes may have other names."""
        self._rows, self._aggregate, self._lookout = rows, aggregate, marker.lookout
        self._bottom, self._sources = marker.population, marker.on(aggregate.grouped)

    def of(self, name: str) -> Marks:
        aggregate = self._aggregate
        if name not in self._rows.outputs:
            return ()
        if (place := list(self._rows.outputs).index(name)) < len(aggregate.by):
            return self._by_group(self._sources.of(aggregate.keys[place]))
        expr = aggregate.reductions[place - len(aggregate.by)].expression
        return union(self._by_group(self._sources.of(expr)) if expr else (), self._of_members)

    def presence(self) -> tuple[Marks, tuple[Marked, ...]]:
        absent = self._sources.presence.absent
        if not self._aggregate.by:  # it has its one row whatever happens
            return (), absent
        return self._by_group(union(self._moving.marks, self._sources.presence.doubts)), (*absent, self._moving)

    @cached_property
    def _moving(self) -> Marked:
        """The sources that might be in any other group."""
        return Marked(self._aggregate.grouped, union(*map(self._sources.of, self._aggregate.keys)))

    @cached_property
    def _of_members(self) -> Marks:
        doubts, absent = self._sources.presence
        return union(self._by_group(doubts), self._lookout.everywhere(self._moving, *absent))

    def _by_group(self, marks: Marks) -> Marks:
        marked, keys = Marked(self._aggregate.grouped, marks), self._aggregate.keys
        if not (self._lookout.executor and keys and marks):
            return self._lookout.everywhere(marked)
        places = self._places

        def groups(piece: Piece, rows: Array) -> Array:
            distinct, spread = _distinct([column.take(rows) for column in piece.columns[: len(keys)]])
            found: Array = np.array([places[each] for each in distinct], np.int64)[spread]
            return found

        return self._lookout.listed(self._bottom, self._lookout.gathered(marked, keys, groups))

    @cached_property
    def _places(self) -> dict[tuple[object, ...], int]:
        """Of each group among the rows."""
        exprs = list(self._rows.outputs.values())[: len(self._aggregate.by)]
        pieces = self._lookout.results(self._rows, exprs, lambda piece: _tuples(piece.columns))
        return {key: place for place, key in enumerate(key for piece in pieces for key in piece)}


def _tuples(columns: Sequence[Column]) -> list[tuple[object, ...]]:
    return list(zip(*(column.to_arrow().to_pylist() for column in columns), strict=True))


def _distinct(columns: list[Column]) -> tuple[list[tuple[object, ...]], Array]:
    """The distinct rows, and which of them each row is."""
    if not len(columns[0]):
        return [], np.zeros(0, np.int64)
    arrays = [each.to_arrow() for each in columns]
    codes = [own.dictionary_encode("encode").indices.to_numpy() for own in arrays if own.type != pa.null()]
    joined = np.stack([np.zeros(len(columns[0]), np.int32), *codes], axis=1)
    _, firsts, spread = np.unique(joined, axis=0, return_index=True, return_inverse=True)
    return _tuples([column.take(firsts) for column in columns]), spread
