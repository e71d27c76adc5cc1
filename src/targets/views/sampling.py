"""Nested uniform samples of a view's rows. A level has one row in 4**level, and holds the level above it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Column, concatenate, stable_order
from targets.views import kernels

MOST_HELD = 1 << 21  # rows


@dataclass(frozen=True)
class Placed:
    """Rows that passed, with their places among all candidates."""

    places: Array
    columns: list[Column]

    @staticmethod
    def join(parts: list["Placed"]) -> "Placed":
        columns = zip(*(each.columns for each in parts), strict=True)
        return Placed(np.concatenate([each.places for each in parts]), list(map(concatenate, columns)))

    def take(self, chosen: Array) -> "Placed":
        return Placed(self.places[chosen], [column.take(chosen) for column in self.columns])


class Sample:
    def __init__(self, total: int, first_rows: int) -> None:
        """Of so many candidates. Its first level has at most `first_rows` of them."""
        self._total, self._parts = total, list[Placed]()
        self.level = max((((total - 1) // first_rows).bit_length() + 1) // 2, 1)  # the one that is being filled
        self.complete_level, self.taken = 0, 0  # the last that was filled, if any; the candidates so far
        self._next_run, self._even = 0, (0, 0)  # `taken` and the number of parts when a pass last ended

    @property
    def rows(self) -> int:
        return sum(len(each.places) for each in self._parts)

    @property
    def is_between_levels(self) -> bool:
        return bool(self.complete_level and not self._next_run)

    @property
    def of_complete_level(self) -> Placed:
        return self._parts[0]

    def even(self) -> tuple[Placed, float]:
        """Whole passes alone, which are as dense in one part of the sky as in another; and what a row stands for."""
        taken, parts = self._even
        return Placed.join(self._parts[:parts]), self._total / max(taken, 1)

    def grow(self, rows: int, fetch: Callable[[Array], list[Placed]]) -> int:
        """By about so many rows of its level, unless `fetch` fails, which gives at least one part. Says how many."""
        per_pass = max(-(-self._total // (kernels.PASSES * 4**self.level)), 1)
        runs = kernels.PASSES * per_pass
        stop = min(self._next_run + min(rows, MOST_HELD), runs)
        if stop - stop % per_pass > self._next_run:
            stop -= stop % per_pass
        places = kernels.sample_of(self._next_run, stop, per_pass, self.level, bool(self.complete_level), self._total)
        self._parts += fetch(places[stable_order(places)])
        done, self._next_run, self.taken = stop - self._next_run, stop, self.taken + len(places)
        if stop == runs:
            self._parts = [Placed.join(self._parts)]
            self.complete_level, self.level, self._next_run = self.level, self.level - 1, 0
        if stop % per_pass == 0:
            self._even = self.taken, len(self._parts)
        return done
