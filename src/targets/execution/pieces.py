"""What a request gives: pieces of its result, and a report of the work."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Column, Rows
from targets.execution.chunks import Chunk
from targets.execution.spaces import Reader, Scattered, Space
from targets.expressions.tree import Expr


@dataclass(frozen=True)
class Piece:
    """Some sources of a result, with the values that were asked for."""

    sources: Chunk | Array  # or their keys
    columns: list[Column]

    def __len__(self) -> int:
        return len(self.sources.rows if isinstance(self.sources, Chunk) else self.sources)

    def keys(self) -> Array:
        return self.sources.keys() if isinstance(self.sources, Chunk) else self.sources

    def keys_at(self, places: Array) -> Array:
        """For ascending places."""
        if isinstance(chunk := self.sources, Chunk):
            return chunk.rows.take(places).positions() + chunk.first_key
        return np.take(chunk, places)

    def places_of(self, keys: Array) -> Array:
        """Where those of these ascending keys stand that it holds. A range of rows is not listed for that."""
        if isinstance(chunk := self.sources, Chunk) and isinstance(chunk.rows.index, slice):
            start, stop = (end + chunk.first_key for end in chunk.rows.span)
            return keys[np.searchsorted(keys, start) : np.searchsorted(keys, stop)] - start
        own = self.keys()
        return np.flatnonzero(keys[np.searchsorted(keys, own, "right") - 1] == own) if len(keys) else keys


@dataclass(frozen=True)
class Report:
    """Rows by attribute, for those whose values are stored. An attribute that is not listed counts 0."""

    rows: int
    computed: Counter[str]
    reused: Counter[str]

    def __str__(self) -> str:
        names = dict.fromkeys([*self.computed, *self.reused])
        lines = [f"{name}: {self.computed[name]:,} computed, {self.reused[name]:,} reused" for name in names]
        return "\n".join([f"{self.rows:,} row{'s' * (self.rows != 1)}", *lines])


def piece_of(reader: Reader, rows: Rows, exprs: Sequence[Expr]) -> Piece:
    return Piece(reader.chunk(rows), [reader.evaluator.values(expr, rows) for expr in exprs])


def piece_in_order(space: Space, keys: Array, criteria: Sequence[Expr], exprs: Sequence[Expr]) -> Piece:
    def passes(reader: Reader, rows: Rows) -> Column:
        flags = np.zeros(len(rows), bool)
        flags[rows.places_of(reader.passing(rows, criteria))] = True
        return Column.of(flags)

    if criteria:
        keys = keys[Scattered(space, keys).gathered(passes).values]
    return Piece(keys, list(map(Scattered(space, keys).values, exprs)))
