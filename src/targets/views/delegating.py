"""Views of an attached table, for which the source groups the rows and only the groups come."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from targets.columns import FLOAT, INTEGER, Array, Column
from targets.execution.executor import Executor
from targets.execution.outside_tables import OutsideTable
from targets.expressions.tree import Call, Expr, Literal, conjunction
from targets.model.attached import Attached
from targets.model.catalogs import Filter, Select
from targets.model.graph import Catalog
from targets.model.populations import population
from targets.model.reductions import Reduction
from targets.model.segments import INPUT_ROW
from targets.model.views import MOST_VALUES, Aggregate, Binned, Reducing, SkyMap
from targets.outside.protocol import Grouping
from targets.views import bounds
from targets.views.accumulators import Categories, Extreme, Total
from targets.views.cells import MOST_GROUPS, Cells, Pixels, SkyCells, cells_of
from targets.views.framing import around_disc, between
from targets.views.kernels import SPARE
from targets.views.pixel_keys import PixelKey, pixel_keys, place_along
from targets.views.summary import Summary
from targets.views.tally import exact_summary

MOST_FETCHED = 1 << 19  # rows, to choose ranges from all of them; as in the store, more are sampled
SAMPLED_ROWS = 1 << 15

Part = tuple[str, Expr | None]  # a reduction as a source knows it
_ROWS: Part = ("count", None)


@dataclass(frozen=True)
class _Question:
    table: OutsideTable
    grouping: Grouping
    locate: Callable[[Sequence[Column], int], Array]  # each group's cell, from the first keys


class Delegation:
    def __init__(self, view: Reducing, executor: Executor) -> None:
        self._view, self._executor = view, executor
        self._axes = view.axes if isinstance(view, Binned) else ()
        self._needs_bounds = not all(axis.range for axis in self._axes)
        needs = [_parts_of(each) for each in view.reductions]
        self._is_possible = isinstance(population(view.sources), Attached) and None not in needs
        self._parts = list(dict.fromkeys([_ROWS, *(part for each in needs for part in each or ())]))
        counted_by = (each.expression for each in view.reductions if each.function == "count_by")
        self._categories = list(dict.fromkeys(filter(None, counted_by)))

    def summary(self) -> Summary | None:
        """None where the rows have to be fetched."""
        if not self._is_possible:
            return None
        cells, placeable = cells_of(self._view), 0
        if self._needs_bounds:
            # A frozen table's answers may be kept, though its server cannot say now what it could do.
            is_worth_trying = not population(self._view.sources).is_volatile or self._example()
            if not (is_worth_trying and (found := self._sampled_pixels())):
                return None
            cells, placeable = found
        most = MOST_GROUPS if isinstance(self._view, Aggregate) else MOST_VALUES
        for question in self._questions(cells):
            if (columns := question.table.groups(question.grouping, most)) is not None:
                return self._assembled(cells, question, columns, placeable)
        return None

    def steps(self) -> list[str]:
        """For `explain`, which asks no source anything. Empty where the rows have to be fetched."""
        if not self._is_possible:
            return []
        if not self._needs_bounds:
            return [f"group at the source: {text}" for text in [self._text(cells_of(self._view))] if text]
        census = self._census()
        if not (self._example() and census and (text := census[0].groups_text(census[1]))):
            return []
        return [
            f"count at the source: {text}",
            f"fetch the rows if they are at most {min(MOST_FETCHED, census[0].most_rows):,}; "
            "otherwise fetch a sample for the ranges, and group at the source",
        ]

    def _text(self, cells: Cells) -> str | None:
        return next(filter(None, (each.table.groups_text(each.grouping) for each in self._questions(cells))), None)

    def _example(self) -> str | None:
        """Whether the source could do it, once the ranges are known."""
        return self._text(Pixels(tuple(axis.spanning(axis.range or (1.0, 2.0)) for axis in self._axes)))

    def _questions(self, cells: Cells) -> Iterator[_Question]:
        """The ways to ask, of which the source may be able to answer one."""
        for criteria, keys, locate in self._ways(cells):
            sources = _narrowed(self._view.sources, criteria)
            if found := self._executor.fetcher.grouping(sources, [*keys, *self._categories], self._parts):
                yield _Question(*found, locate)

    def _ways(self, cells: Cells) -> Iterator[tuple[list[Expr], Sequence[Expr], Callable[..., Array]]]:
        view = self._view
        if isinstance(view, SkyMap) and isinstance(cells, SkyCells):
            number = Call("healpix_index", (Literal(view.order), *view.position))

            def on_sky(keys: Sequence[Column], rows: int) -> Array:
                return np.where(keys[0].null_rows(), np.int32(0), cells.numbered(keys[0].values))

            yield [around_disc(view)] if view.disc else [], [number], on_sky
        elif isinstance(cells, Pixels):
            framed = list(zip(self._axes, cells.edges, strict=True))
            ranges = [part for axis, edges in framed for part in between(axis, axis.expression, edges[0], edges[-1])]
            options = [pixel_keys(place_along(axis), edges, axis.log) for axis, edges in framed]
            for chosen in itertools.product(*options):
                yield ranges, [key.expression() for key in chosen], _in_pixels(chosen, cells)
        else:
            yield [], view.keys, cells.locate

    def _census(self) -> tuple[OutsideTable, Grouping] | None:
        """How many rows have a place on every axis, and their extremes."""
        keys = self._view.keys
        extremes = [(function, key) for key in keys for function in ("min", "max")]
        return self._executor.fetcher.grouping(self._placeable(), (), [_ROWS, *extremes])

    def _placeable(self) -> Catalog:
        places = [axis.along(axis.expression) for axis in self._axes]
        return _narrowed(self._view.sources, [Call("not", (Call("is null", (place,)),)) for place in places])

    def _sampled_pixels(self) -> tuple[Cells, int] | None:
        """And the number of rows with a place. None if they are few, or cannot be sampled there."""
        if not ((census := self._census()) and (found := census[0].groups(census[1]))):
            return None
        table, rows = census[0], int(found[0].values[0])
        number = table.attached.scope[INPUT_ROW]
        if rows <= min(MOST_FETCHED, table.most_rows) or not table.translator.exact(number):
            return None
        # A prime, since the low bits of an identifier are seldom random
        every = _prime_from(math.ceil(rows / max(min(SAMPLED_ROWS, table.most_rows // 2), 1)))
        is_sampled = Call("=", (Call("mod", (number, Literal(every))), Literal(0)))
        columns = tuple((f"value {place}", key) for place, key in enumerate(self._view.keys))
        sample = self._executor.columns(Select(_narrowed(self._placeable(), [is_sampled]), columns))
        if not sample or np.count_nonzero(bounds.drawable(self._axes, sample)) < rows / every / 16:
            return None
        ends = [float(column.cast(FLOAT).values[0]) for column in found[1:]]
        return Pixels(bounds.bounded(self._axes, sample, list(zip(ends[::2], ends[1::2], strict=True)))), rows

    @np.errstate(all="ignore")
    def _assembled(self, cells: Cells, question: _Question, columns: list[Column], placeable: int) -> Summary:
        view, keys = self._view, question.grouping.keys
        own = len(keys) - len(self._categories)
        groups = [column.cast(key.type) for key, column in zip(keys, columns, strict=False)]
        places = question.locate(groups[:own], len(columns[-1]))
        merged = _Merged(
            places, SPARE + math.prod(cells.shape), dict(zip(self._parts, columns[len(keys) :], strict=True))
        )
        counts, values, categories = merged.count(None), {}, {}
        for each in view.reductions:
            if each.function == "count_by" and each.expression:
                category = groups[own + self._categories.index(each.expression)]
                column, categories[each.name] = merged.by_category(each, category)
            else:
                column = merged.result(each, sums_to_null=isinstance(view, Aggregate))
            values[each.name] = column
        return exact_summary(view, cells, counts, values, categories, placeable)


class _Merged:
    """The source's groups in the view's cells. Several may share one."""

    def __init__(self, places: Array, size: int, parts: dict[Part, Column]) -> None:
        self._places, self._size, self._parts = places, size, parts

    def count(self, expr: Expr | None) -> Array:
        counts = np.zeros(self._size, np.int64)
        np.add.at(counts, self._places, self._parts["count", expr].cast(INTEGER).values)
        return counts

    def result(self, reduction: Reduction, sums_to_null: bool) -> Column:
        function, expr = cast(list[Part], _parts_of(reduction))[0]
        if function == "count":
            return Column.of(self.count(expr) > 0 if reduction.function == "any" else self.count(expr))
        assert expr
        column, counts = self._parts[function, expr], self.count(None)
        if function != "sum":
            extreme = Extreme(function == "max")
            extreme.add(self._places, column.cast(expr.type), self._size)
            return extreme.result(reduction, counts)
        known, column = self.count(expr), column.cast(FLOAT if expr.type.is_float else INTEGER)
        total = Total(exact_integers=True)
        total.add(self._places, column, self._size)
        sums = total.result(Reduction(reduction.name, "sum", expr), counts).values
        if column.type.is_float:  # Infinities of both signs sum to null there too.
            sums = sums.copy()
            sums[self._places[column.null_rows() & (self._parts["count", expr].values > 0)]] = np.nan
        if reduction.function == "mean":
            return Column.of(sums / known)
        return Column.of(sums, known > 0 if sums_to_null else None)

    def by_category(self, reduction: Reduction, column: Column) -> tuple[Column, list[object]]:
        categories = Categories(Categories.codes(reduction, self._size))
        categories.add(self._places, column, self._size, self._parts[_ROWS].cast(INTEGER).values)
        return categories.result(reduction, self.count(None)), categories.labels()


def _parts_of(reduction: Reduction) -> list[Part] | None:
    """None for a median or quantile, and for std, which sums of squares give with too few digits."""
    function, expr = reduction.function, reduction.expression
    if expr is None or function == "count_by":
        return [_ROWS]
    if expr.type.is_open:
        return None
    if function == "any" and expr.type.dtype == "bool":
        return [("count", Call("case", (expr, Literal(1), Literal(None))))]
    if function in ("count", "any", "min", "max"):
        return [("count" if function == "any" else function, expr)]
    if function not in ("sum", "mean"):
        return None
    if expr.type != FLOAT and (expr.type.is_float or function == "mean"):  # A mean of identifiers must not overflow.
        expr = Call("as double", (expr,))
    elif expr.type.dtype == "bool":
        expr = Call("as integer", (expr,))
    return [("sum", expr), ("count", expr)]


def _in_pixels(keys: Sequence[PixelKey], cells: Pixels) -> Callable[[Sequence[Column], int], Array]:
    def locate(columns: Sequence[Column], rows: int) -> Array:
        pixels = [key.pixels(column) for key, column in zip(keys, columns, strict=True)]
        return np.asarray(SPARE + np.ravel_multi_index(pixels[::-1], cells.shape), np.int32)

    return locate


def _narrowed(sources: Catalog, criteria: list[Expr]) -> Catalog:
    return Filter(sources, conjunction(criteria)) if criteria else sources


def _prime_from(least: int) -> int:
    return next(n for n in itertools.count(max(least, 3)) if all(n % d for d in range(2, math.isqrt(n) + 1)))
