"""The neighbours of a batch of rows: as they travel to a calculator, and as it sees them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from targets.columns import Array, Column, stretches
from targets.errors import TargetsError, suggestion
from targets.memo import cached_property


@dataclass(frozen=True, slots=True, eq=False)
class Neighbourhoods(Column):
    """How many each row has; null for a row without a position."""

    pairs: tuple[Column, ...] = ()  # the separations, and then the calculator's inputs

    def take(self, index: slice | Array) -> "Neighbourhoods":
        counts = self.values[index]
        places = stretches(np.cumsum(self.values)[index] - counts, counts)
        valid = None if self.valid is None else self.valid[index]
        return Neighbourhoods(self.type, counts, valid, False, tuple(column.take(places) for column in self.pairs))


class Neighbours:
    """The other sources within the radius of each row, in flat arrays: row after row, and the nearest first.

    `neighbours["flux"]` has their values of the calculator's argument `flux`.
    """

    def __init__(self, count: Array, separation: Array, values: Mapping[str, Any]) -> None:
        self.count = count  # for each row
        self.separation = separation  # in arcsec
        self._values = values

    def __getitem__(self, argument: str) -> Any:
        if argument not in self._values:
            hint = suggestion(str(argument), self._values) or "; add it to the calculator's arguments"
            raise TargetsError(f"the neighbours have no {argument!r}{hint}")
        return self._values[argument]

    @cached_property
    def row(self) -> Array:
        """The row that each belongs to: `mag[neighbours.row] - neighbours["mag"]` compares the two."""
        return np.repeat(np.arange(len(self.count)), self.count)

    def sum(self, values: Any) -> Array:
        """For each row, over one value for each neighbour. This and the next three leave out nulls."""
        numbers = self._numbers(values)
        return np.bincount(self.row, np.where(np.isnan(numbers), 0, numbers), len(self.count)).astype(float)

    def mean(self, values: Any) -> Array:
        known = self.sum(~np.isnan(self._numbers(values)))
        return self.sum(values) / np.where(known > 0, known, np.nan)

    def min(self, values: Any) -> Array:
        return self._reduced(np.fmin, values)

    def max(self, values: Any) -> Array:
        return self._reduced(np.fmax, values)

    def nth(self, values: Any, n: int = 1) -> Any:
        """The value of each row's nth nearest, from 1; masked where there are fewer."""
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise TargetsError(f"a neighbour's rank is a whole number from 1, not {n!r}")
        values, has_it = np.ma.asanyarray(values), self.count >= n
        result = np.ma.MaskedArray(np.zeros((len(self.count), *values.shape[1:]), values.dtype), True)
        result[has_it] = values[self._firsts[has_it] + (n - 1)] if has_it.any() else values[:0]
        return result

    def split(self, values: Any) -> list[Any]:
        """An array for each row."""
        return np.split(values, self._firsts[1:])

    @cached_property
    def _firsts(self) -> Array:
        firsts: Array = np.cumsum(self.count) - self.count
        return firsts

    def _numbers(self, values: Any) -> Array:
        numbers: Array = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
        if numbers.shape != self.separation.shape:
            raise TargetsError(
                f"give one number for each of the {len(self.separation):,} neighbours, not {numbers.shape}"
            )
        return numbers

    def _reduced(self, function: np.ufunc, values: Any) -> Array:
        result, has_any = np.full(len(self.count), np.nan), self.count > 0
        result[has_any] = function.reduceat(self._numbers(values), self._firsts[has_any])
        return result
