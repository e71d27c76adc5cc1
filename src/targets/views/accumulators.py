"""Reductions as parts that merge. Each thread adds rows to its own, and a frame adds a guess at the rows to come."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import psutil

from targets.columns import FLOAT, INTEGER, NULL, Array, Column, pooled, promote
from targets.errors import TargetsError
from targets.execution.ordering import sorted_places
from targets.model.reductions import Reduction
from targets.model.views import MOST_PIXELS, Aggregate, Reducing
from targets.threads import core_count, ordered_map
from targets.views import kernels
from targets.views.cells import numbers
from targets.views.codes import Codes
from targets.views.kernels import SPARE

MOST_CATEGORIES = 256
_LONG_SUMS = 1 << 14  # cells; with fewer, each may sum so many values that rounding would show
_FEWEST_TO_SHARE = 1 << 18  # values; fewer are not worth a thread


@dataclass(frozen=True)
class Guess:
    """Sampled rows, each standing for `weights` rows."""

    cells: Array
    weights: Array
    uniform: Array  # which of them make a sample of all rows at one rate
    size: int

    def total(self, values: Any) -> Array:
        return self._by_cell(self.weights * values)

    def variance(self, values: Any) -> Array:
        """Of that total."""
        return self._by_cell(self.weights * (self.weights - 1) * np.square(values, dtype=float))

    def _by_cell(self, values: Array) -> Array:
        return np.bincount(self.cells, values, self.size).astype(float, copy=False)


class Accumulator:
    """`counts` is always the number of rows in each cell, and `size` the number of cells with the spare ones."""

    def add(self, cells: Array, column: Column, size: int) -> None:
        raise NotImplementedError

    def merged(self, other: Self, size: int) -> Self:
        """Leaves both as they are."""
        raise NotImplementedError

    def result(self, reduction: Reduction, counts: Array) -> Column:
        raise NotImplementedError

    def estimate(self, reduction: Reduction, counts: Array, guess: Guess, column: Column) -> tuple[Array, Array | None]:
        """The values, and their variances where a sample can tell."""
        raise NotImplementedError

    def _with(self, **state: Any) -> Self:
        new = copy.copy(self)
        vars(new).update(state)
        return new


def grown(state: Array, size: int) -> Array:
    if len(state) >= size:
        return state
    larger = np.zeros((size, *state.shape[1:]), state.dtype)
    larger[: len(state)] = state
    return larger


class Present(Accumulator):
    """count(expression), and any(expression), for which a condition must also be true."""

    def __init__(self, only_true: bool) -> None:
        self._only_true, self._counts = only_true, np.zeros(0, np.int64)

    def add(self, cells: Array, column: Column, size: int) -> None:
        self._counts = grown(self._counts, size)
        kernels.count_cells(cells * self._counted(column), self._counts)

    def merged(self, other: Self, size: int) -> Self:
        return self._with(_counts=_added(self._counts, other._counts))

    def result(self, reduction: Reduction, counts: Array) -> Column:
        own = grown(self._counts, len(counts))
        return Column.of(own > 0 if self._only_true else own)

    def estimate(self, reduction: Reduction, counts: Array, guess: Guess, column: Column) -> tuple[Array, Array | None]:
        total = grown(self._counts, len(counts)) + guess.total(counted := self._counted(column))
        return (total > 0, None) if self._only_true else (total, guess.variance(counted))

    def _counted(self, column: Column) -> Array:
        known = ~column.null_rows()
        return known & column.values if self._only_true and column.type.dtype == "bool" else known


class Total(Accumulator):
    """sum and mean. Integers are also summed as such, which is exact wherever the float total shows that they fit."""

    def __init__(self, exact_integers: bool, in_order: bool = True) -> None:
        self._in_order = in_order
        self._totals, self._lost, self._nulls = np.zeros((0, 2)), np.zeros(0), np.zeros(0, np.int64)
        self._integers = np.zeros(0, np.int64) if exact_integers else None

    def add(self, cells: Array, column: Column, size: int) -> None:
        if len(self._lost) or (not len(self._totals) and self._has_long_sums(cells, size)):
            self._lost = grown(self._lost, size)
        self._totals, self._nulls = grown(self._totals, size), grown(self._nulls, 0 if column.complete else size)
        kernels.add_totals(cells, numbers(column), self._totals, self._lost, self._nulls, self._in_order)
        if column.type.is_float:
            self._integers = None
        elif self._integers is not None and not column.type.is_open:
            values = column.values if column.valid is None else column.values * column.valid
            self._integers = grown(self._integers, size)
            kernels.add_integers(cells, Column.of(values.astype(np.int64, copy=False)).frozen(), self._integers)

    def _has_long_sums(self, cells: Array, size: int) -> bool:
        """Groups go by a lane's own first rows, since how many other lanes have found by then is a matter of chance."""
        return size <= _LONG_SUMS or (not self._in_order and len(np.flatnonzero(np.bincount(cells))) <= _LONG_SUMS)

    def merged(self, other: Self, size: int) -> Self:
        integers = None
        if self._integers is not None and other._integers is not None:
            integers = _added(self._integers, other._integers)
        sums = {name: _added(getattr(self, name), getattr(other, name)) for name in ("_totals", "_lost", "_nulls")}
        if len(sums["_lost"]):  # what rounding takes here
            both = sums["_totals"][:, 0]
            mine, theirs = (grown(each._totals, len(both))[:, 0] for each in (self, other))
            sums["_lost"] = _added(sums["_lost"], (mine - (both - (both - mine))) + (theirs - (both - mine)))
        return self._with(**sums, _integers=integers)

    def known(self, counts: Array) -> Array:
        return grown(self._totals, len(counts))[:, 1]

    def rows(self, size: int) -> Array:
        """It has counted them anyway, which spares the tally a pass."""
        known = grown(self._totals, size)[:, 1].astype(np.int64)
        return _added(known, self._nulls) if len(self._nulls) else known

    def result(self, reduction: Reduction, counts: Array) -> Column:
        total = self._total(len(counts))
        if reduction.function == "mean":
            return Column.of(total / self.known(counts))
        if self._integers is None or reduction.attribute.type == FLOAT:
            return Column.of(total)
        integers = grown(self._integers, len(counts))
        if (np.abs(total - integers)[SPARE:] > 2.0**62).any():
            raise TargetsError(f"integer overflow in {reduction}; multiply by 1.0 first to work in floating point")
        return Column(INTEGER, integers)

    def estimate(self, reduction: Reduction, counts: Array, guess: Guess, column: Column) -> tuple[Array, Array | None]:
        values, known = _filled(column)
        total = self._total(len(counts)) + guess.total(values)
        if reduction.function == "sum":
            return total, guess.variance(values)
        mean = total / (rows := self.known(counts) + guess.total(known))
        variance = guess.variance(np.where(known, values - mean[guess.cells], 0)) / rows**2
        seen = self.known(counts) + np.bincount(guess.cells, known, guess.size)
        return mean, np.where(seen > 1, variance * seen / (seen - 1), np.nan)

    def _total(self, size: int) -> Array:
        total = grown(self._totals, size)[:, 0]
        return np.where(np.isfinite(total), _added(total, self._lost), total) if len(self._lost) else total


class Spread(Accumulator):
    """std. Values are taken from the first in their cell, so that a large mean costs no digits."""

    def __init__(self) -> None:
        self._moments = np.zeros((0, 4))

    def add(self, cells: Array, column: Column, size: int) -> None:
        self._moments = grown(self._moments, size)
        kernels.add_moments(cells, numbers(column), self._moments)

    def merged(self, other: Self, size: int) -> Self:
        mine, (count, first, offsets, squares) = grown(self._moments, size).T, grown(other._moments, size).T
        origin = np.where(mine[0] > 0, mine[1], first)
        shift = np.where(count > 0, first - origin, 0)
        sums = mine[2] + offsets + count * shift, mine[3] + squares + shift * (2 * offsets + count * shift)
        return self._with(_moments=np.stack([mine[0] + count, origin, *sums], axis=1))

    def result(self, reduction: Reduction, counts: Array) -> Column:
        count, _, offsets, squares = grown(self._moments, len(counts)).T
        return Column.of(np.sqrt(np.maximum(squares / count - (offsets / count) ** 2, 0)))

    def estimate(self, reduction: Reduction, counts: Array, guess: Guess, column: Column) -> tuple[Array, Array | None]:
        (values, known), first = _filled(column), np.zeros(guess.size)
        first[guess.cells[known]] = values[known]
        offsets = np.where(known, values - first[guess.cells], 0)
        sampled = np.stack([guess.total(known), first, guess.total(offsets), guess.total(offsets**2)], axis=1)
        both = self.merged(self._with(_moments=sampled), guess.size)
        spread = both.result(reduction, counts).values
        variance = spread**2 / 2 * guess.variance(known) / both._moments[:, 0] ** 2  # as for normal values
        return spread, np.where(spread > 0, variance, np.nan)


class Extreme(Accumulator):
    """min or max, in the values' own type."""

    def __init__(self, greatest: bool) -> None:
        self._greatest, self._type = greatest, NULL
        self._best, self._seen = np.zeros(0, bool), np.zeros(0, bool)

    def add(self, cells: Array, column: Column, size: int) -> None:
        self._seen = grown(self._seen, size)
        if not column.type.is_open:
            self._type = promote([self._type, column.type])
            self._best = grown(self._best.astype(self._type.dtype, copy=False), size)
            cells = cells if column.valid is None else np.where(column.valid, cells, np.int32(0))
            kernels.keep_extremes(cells, column.cast(self._type).frozen(), self._greatest, self._best, self._seen)

    def merged(self, other: Self, size: int) -> Self:
        return self._including(np.arange(size, dtype=np.int32), other._column(size), size)

    def result(self, reduction: Reduction, counts: Array) -> Column:
        return self._column(len(counts))

    def estimate(self, reduction: Reduction, counts: Array, guess: Guess, column: Column) -> tuple[Array, Array | None]:
        return numbers(self._including(guess.cells, column, guess.size)._column(guess.size)), None

    def _including(self, cells: Array, column: Column, size: int) -> Self:
        new = self._with(_best=self._best.copy(), _seen=self._seen.copy())
        new.add(cells, column, size)
        return new

    def _column(self, size: int) -> Column:
        if self._type.is_open:
            return Column.nulls(size)
        found = Column.of(grown(self._best, size), grown(self._seen, size))
        return Column(self._type, found.values, found.valid)


class Categories(Accumulator):
    """count_by: a count for each cell and category."""

    def __init__(self, codes: Codes) -> None:
        self._codes, self._counts = codes, np.zeros(0, np.int64)  # category by category

    @staticmethod
    def codes(reduction: Reduction, size: int) -> Codes:
        most = min(MOST_CATEGORIES, max(2 * MOST_PIXELS // size, 2))
        cure = "group them with CASE or round()" + (", or ask for fewer pixels" if most < MOST_CATEGORIES else "")
        return Codes(most, f"{reduction} finds over {most} categories; {cure}")

    def add(self, cells: Array, column: Column, size: int, rows: Array | None = None) -> None:
        """`rows` says how many each stands for."""
        inside = np.flatnonzero(cells >= SPARE)
        places = self._codes.of(column.take(inside)) * np.int32(size) + cells[inside]
        self._counts = self._table(size).ravel()
        if rows is None:
            kernels.count_cells(places, self._counts)
        else:
            np.add.at(self._counts, places, rows[inside])

    def merged(self, other: Self, size: int) -> Self:
        return self._with(_counts=(self._table(size) + other._table(size)).ravel())

    def labels(self) -> list[Any]:
        labels: list[Any] = self._codes.values.take(self._order()).to_arrow().to_pylist()
        return labels

    def result(self, reduction: Reduction, counts: Array) -> Column:
        return Column.of(self._by_cell(self._table(len(counts))))

    def estimate(self, reduction: Reduction, counts: Array, guess: Guess, column: Column) -> tuple[Array, Array | None]:
        inside = np.flatnonzero(guess.cells >= SPARE)
        places = self._codes.of(column.take(inside)) * guess.size + guess.cells[inside]
        table = self._table(guess.size)
        flat = Guess(places, guess.weights[inside], guess.uniform[inside], table.size)
        total, variance = (each.reshape(table.shape) for each in (flat.total(1), flat.variance(1)))
        return self._by_cell(table + total), self._by_cell(variance)

    def _table(self, size: int) -> Array:
        count = len(self._codes.values)
        return grown(self._counts, count * size).reshape(count, size)

    def _order(self) -> Array:
        return sorted_places([self._codes.values], [False])

    def _by_cell(self, table: Array) -> Array:
        return np.ascontiguousarray(table[self._order()].T)


class Held(Accumulator):
    """median and quantile, which need all the values."""

    def __init__(self, lanes: int = 1) -> None:
        self._parts: list[tuple[Array, Array]] = []
        self._counts, self._others = np.zeros(0, np.int64), list[Held]()
        self._room = psutil.virtual_memory().total // (3 * lanes)
        self._gathered: tuple[Array, Array] | None = None

    def add(self, cells: Array, column: Column, size: int) -> None:
        values, self._gathered, self._counts = numbers(column), None, grown(self._counts, size)
        if not (kept := (cells >= SPARE) & (values == values)).all():
            cells, values = cells[kept], values[kept]
        self._parts.append((cells, values))
        kernels.count_cells(cells, self._counts)
        self._room -= cells.nbytes + values.nbytes
        if self._room < 0:
            raise TargetsError("the values of a median or quantile do not fit in memory; select fewer sources")

    def merged(self, other: Self, size: int) -> Self:
        return self._with(_others=[*self._others, other, *other._others], _gathered=None)

    def result(self, reduction: Reduction, counts: Array) -> Column:
        self._gathered = self._gathered or self._by_cell(len(counts))
        values, bounds = self._gathered
        filled = np.flatnonzero(np.diff(bounds))
        starts, stops, ends = bounds[filled], bounds[filled + 1], np.empty((len(filled), 2))
        share, whole = np.modf((stops - starts - 1) * reduction.fraction)

        def select(own: slice) -> None:
            kernels.select(values, starts[own], stops[own], whole[own].astype(np.int64), ends[own])

        shares = max(min(2 * core_count(), len(values) // _FEWEST_TO_SHARE), 1)
        cuts = np.unique(np.searchsorted(starts, np.linspace(0, len(values), shares + 1)))
        list(ordered_map(select, map(slice, cuts, cuts[1:]), helping=True))
        lower, upper, found = ends[:, 0], np.where(share > 0, ends[:, 1], ends[:, 0]), np.full(len(counts), np.nan)
        between = np.where(np.isinf(lower) | np.isinf(upper), lower + upper, lower + (upper - lower) * share)
        found[filled] = np.where(lower == upper, lower, between)
        return Column.of(found)

    def estimate(self, reduction: Reduction, counts: Array, guess: Guess, column: Column) -> tuple[Array, Array | None]:
        sample, places = Held(), np.flatnonzero(guess.uniform)
        sample.add(guess.cells[places], column.take(places), guess.size)
        return sample.result(reduction, counts).values, None

    def _by_cell(self, size: int) -> tuple[Array, Array]:
        """The values, cell after cell, and where each cell's start."""
        lanes = [self, *self._others]
        counts = np.array([grown(lane._counts, size) for lane in lanes])
        bounds = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
        next_places = bounds[:-1] + np.cumsum(counts, axis=0) - counts
        types = {part.dtype for lane in lanes for _, part in lane._parts}
        values = pooled(bounds[-1], np.result_type(np.float32, *types))

        def gather(lane: int) -> None:
            own = next_places[lane].copy()  # or threads would share lines of the processor's cache
            for cells, part in lanes[lane]._parts:
                kernels.gather_by_cell(cells, Column.of(part).frozen(), own, values)

        list(ordered_map(gather, range(len(lanes)), helping=True))
        return values, bounds


def accumulators(view: Reducing, size: int, lanes: int) -> list[dict[str, Accumulator]]:
    """For each lane, by the reductions' names. Those that need the same of one expression share one."""
    reductions = view.reductions
    summed = {each.expression for each in reductions if each.function == "sum"}
    codes = {each.expression: Categories.codes(each, size) for each in reductions if each.function == "count_by"}

    def new(reduction: Reduction) -> Accumulator:
        match reduction.function:
            case "count" | "any":
                return Present(reduction.function == "any")
            case "sum" | "mean":
                has_frames = not isinstance(view, Aggregate)
                return Total(reduction.expression in summed, in_order=has_frames)
            case "std":
                return Spread()
            case "min" | "max":
                return Extreme(reduction.function == "max")
            case "count_by":
                return Categories(codes[reduction.expression])
        return Held(lanes)

    def lane() -> dict[str, Accumulator]:
        shared: dict[Any, Accumulator] = {}
        kinds = {"mean": "sum", "median": "quantile"}
        return {
            each.name: shared.setdefault((kinds.get(each.function, each.function), each.expression), new(each))
            for each in reductions
            if each.expression
        }

    return [lane() for _ in range(lanes)]


def _added(first: Array, second: Array) -> Array:
    both: Array = grown(first, len(second)) + grown(second, len(first))
    return both


def _filled(column: Column) -> tuple[Array, Array]:
    """With 0 for null, and which are not null."""
    known = (values := numbers(column)) == values
    return np.where(known, values, np.float64(0)), known
