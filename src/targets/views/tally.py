"""A view's running totals."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import cast

import numpy as np

from targets.columns import Array, Column
from targets.execution.ordering import sorted_places
from targets.model.views import Aggregate, Binned, Reducing
from targets.views import kernels, wrapping
from targets.views.accumulators import Accumulator, Categories, Guess, Total, accumulators, grown
from targets.views.cells import Cells, Groups, Pixels
from targets.views.kernels import SPARE
from targets.views.summary import Summary

_MOST_COUNT = 2**32 - 1


class _Lane:
    """One thread's part."""

    def __init__(self, own: dict[str, Accumulator]) -> None:
        self.accumulators, self.rows, self.placeable = own, 0, 0
        self.counts = np.zeros(0, np.uint32)  # narrow, to stay in the processor's cache

    def make_room(self, rows: int, size: int) -> None:
        self.rows += rows
        self.counts = grown(self.counts.astype(np.int64, copy=False) if self.rows > _MOST_COUNT else self.counts, size)


class Tally:
    """A cell's sum depends only on the order of the rows within each lane, and not on how they were cut up."""

    def __init__(self, view: Reducing, cells: Cells, lanes: int = 1) -> None:
        self.cells, self._view, self._keys = cells, view, len(view.keys)
        self._lanes = [_Lane(each) for each in accumulators(view, self._size, lanes)]
        reduced = view.expressions[self._keys :]
        self._inputs = {r.name: self._keys + reduced.index(r.expression) for r in view.reductions if r.expression}
        self._counter = next(
            (name for name, own in self._lanes[0].accumulators.items() if isinstance(own, Total)), None
        )
        self._axes = view.axes if isinstance(view, Binned) else ()
        self._counts_outside = not all(axis.range for axis in self._axes)
        self._wraps = any(axis.wraps for axis in self._axes)

    def add(self, columns: Sequence[Column], rows: int, lane: int = 0) -> None:
        """The columns are the view's expressions."""
        own, keys = self._lanes[lane], self._keys_of(columns)
        if isinstance(self.cells, Pixels):
            own.make_room(rows, 0 if self._counter else self._size)
            cells = self.cells.count(keys, own.counts, locate=bool(self._inputs))
        else:
            cells = self.cells.locate(keys, rows)
            own.make_room(rows, 0 if self._counter else self._size)
            kernels.count_cells(cells[: 0 if self._counter else rows], own.counts)
        if self._counts_outside:
            own.placeable += rows if (known := _placeable(keys)) is None else int(np.count_nonzero(known))
        self._require_types(columns)
        for accumulator, place in {own.accumulators[name]: place for name, place in self._inputs.items()}.items():
            accumulator.add(cells, columns[place], self._size)

    @np.errstate(all="ignore")
    def summary(self) -> Summary:
        (counts, merged), values = self._merged(), {}
        for each in self._view.reductions:
            if each.name not in merged:
                column = Column.of(counts > 0 if each.function == "any" else counts)
            else:
                column = (accumulator := merged[each.name]).result(each, counts)
                if isinstance(accumulator, Total) and isinstance(self._view, Aggregate):  # as in SQL: null, not 0
                    column = Column.of(column.values, accumulator.known(counts) > 0)
            values[each.name] = column
        placeable = self._placeable if self._counts_outside else 0
        return exact_summary(self._view, self.cells, counts, values, _categories(merged), placeable)

    @np.errstate(all="ignore")
    def estimate(self, columns: Sequence[Column], weights: Array, uniform: Array, fraction: float) -> Summary:
        """With sampled rows that stand for those not yet added."""
        self._require_types(columns)
        (counts, merged), keys = self._merged(), self._keys_of(columns)
        guess = Guess(self.cells.locate(keys, len(weights)), weights, uniform, len(counts))
        expected, variance = counts + guess.total(1), guess.variance(1)
        values, variances = {}, {}
        for each in self._view.reductions:
            found: tuple[Array, Array | None] = (expected > 0, None) if each.function == "any" else (expected, variance)
            if each.name in merged:
                found = merged[each.name].estimate(each, counts, guess, columns[self._inputs[each.name]])
            values[each.name] = Column.of(found[0][SPARE:])
            variances[each.name] = None if found[1] is None else found[1][SPARE:]
        expected, outside = expected[SPARE:], 0.0
        if self._counts_outside:
            known = _placeable(keys)
            outside = self._placeable + weights.sum(where=True if known is None else known) - expected.sum()
        variance = variance[SPARE:]
        error = math.sqrt(variance.sum() / squares) if (squares := np.square(expected).sum()) else math.nan
        return Summary(self.cells, expected, values, _categories(merged), outside, fraction, variances, error, variance)

    @property
    def rows(self) -> int:
        return sum(lane.rows for lane in self._lanes)

    @property
    def _size(self) -> int:
        return SPARE + math.prod(self.cells.shape)

    @property
    def _placeable(self) -> int:
        return sum(lane.placeable for lane in self._lanes)

    def _keys_of(self, columns: Sequence[Column]) -> Sequence[Column]:
        keys = columns[: self._keys]
        return wrapping.on_axes(self._axes, keys) if self._wraps else keys

    def _require_types(self, columns: Sequence[Column]) -> None:
        for each in self._view.reductions:
            if each.expression:
                each.require(columns[self._inputs[each.name]].type)

    def _merged(self) -> tuple[Array, dict[str, Accumulator]]:
        size, (first, *rest) = self._size, [lane for lane in self._lanes if lane.rows] or self._lanes[:1]
        merged: dict[Accumulator, Accumulator] = {}
        for name, own in first.accumulators.items():
            if own not in merged:
                merged[own] = reduce(lambda a, b: a.merged(b, size), (lane.accumulators[name] for lane in rest), own)
        named = {name: merged[own] for name, own in first.accumulators.items()}
        if self._counter:
            return cast(Total, named[self._counter]).rows(size), named
        counts = grown(first.counts, size)
        for lane in rest:
            counts = np.add(counts, grown(lane.counts, size), dtype=np.uint32 if self.rows <= _MOST_COUNT else np.int64)
        return counts, named


def exact_summary(
    view: Reducing,
    cells: Cells,
    counts: Array,
    values: dict[str, Column],
    categories: dict[str, list[object]],
    placeable: int,
) -> Summary:
    """Without the spare cells. Groups are put in order, with their keys among the values."""
    kept: slice | Array = slice(SPARE, None)
    named = {}
    if isinstance(view, Aggregate) and isinstance(cells, Groups) and (keys := cells.keys()):
        order = sorted_places(keys, [False] * len(keys))
        kept, named = order + SPARE, {name: key.take(order) for name, key in zip(dict(view.by), keys, strict=True)}
    counts, named = counts[kept], named | {name: column.take(kept) for name, column in values.items()}
    return Summary(cells, counts, named, categories, placeable and max(placeable - int(counts.sum()), 0))


def _placeable(keys: Sequence[Column]) -> Array | None:
    """Which rows have a value on every axis; None for all."""
    masks = [known for key in keys if (known := key.known()) is not None]
    return reduce(np.logical_and, masks) if masks else None


def _categories(merged: dict[str, Accumulator]) -> dict[str, list[object]]:
    return {name: each.labels() for name, each in merged.items() if isinstance(each, Categories)}
