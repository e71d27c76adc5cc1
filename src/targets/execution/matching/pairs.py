"""What a search for partners gives."""

from typing import NamedTuple, Protocol

import numpy as np

from targets.columns import Array, Rows, stretches
from targets.errors import TargetsError
from targets.execution.shelving import Growth
from targets.execution.spaces import Reader
from targets.model.populations import Part

_MOST_AT_ONCE = 1 << 27  # pairs, at 16 bytes each
_ABSURD_PAIRS = 10**8


class Pairs(NamedTuple):
    keys: Array  # of the partners; -1 for none
    separations: Array  # in arcsec; NaN for none

    def take(self, places: Array | None) -> "Pairs":
        return self if places is None else Pairs(self.keys[places], self.separations[places])

    def where(self, keep: Array) -> "Pairs":
        return Pairs(np.where(keep, self.keys, -1), np.where(keep, self.separations, np.nan))


class Lists(NamedTuple):
    """Each source's pairs: the nearest first, and then in row order."""

    starts: Array  # and one more, where the last ends
    pairs: Pairs

    @staticmethod
    def of(counts: Array, pairs: Pairs) -> "Lists":
        return Lists(np.concatenate([[0], np.cumsum(counts)]), pairs)

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    def take(self, places: Array | None) -> "Lists":
        if places is None:
            return self
        counts = self.counts[places]
        return Lists.of(counts, self.pairs.take(stretches(self.starts[places], counts)))

    def for_all(self, places: Array, rows: int) -> "Lists":
        """They are those of the sources at these places, and the others have none."""
        return Lists(np.repeat(self.starts, np.diff(places, prepend=-1, append=rows)), self.pairs)

    def nth(self, places: Array, ranks: Array | int) -> Pairs:
        """Of each of these sources' pairs, the one of a rank, from 0."""
        index = self.starts[places] + ranks
        is_there = index < self.starts[places + 1]
        if not is_there.any():
            return Pairs(np.full(len(places), -1), np.full(len(places), np.nan))
        return self.pairs.take(index * is_there).where(is_there)


class Partners(Protocol):
    """Those that sources have in another catalog."""

    def nearest(self, reader: Reader, rows: Rows) -> Pairs: ...

    def lists(self, reader: Reader, rows: Rows) -> tuple[Array, Lists]:
        """The places of the rows that have any, and theirs."""

    def counts(self, reader: Reader, rows: Rows, *, keep: bool = True) -> Array: ...

    def growths(self, part: Part) -> list[Growth]: ...


def stems(rows: Rows, bits: int) -> tuple[Rows, Array | None]:
    """The rows without their last ranks, once each; and each row's place among those, unless it is its own."""
    if not bits:
        return rows, None
    numbers = rows.positions() >> bits
    is_new = np.diff(numbers, prepend=-1) > 0
    return Rows(numbers[is_new]), np.cumsum(is_new) - 1


def refuse_absurd(sources: float, each: float, most_each: int, cure: str) -> None:
    if sources * each > _ABSURD_PAIRS and each > most_each:
        raise _too_many(sources, each, cure)


def require_room(pairs: int, sources: int, cure: str) -> None:
    if pairs > _MOST_AT_ONCE:
        raise _too_many(sources, pairs / sources, cure)


def _too_many(sources: float, each: float, cure: str) -> TargetsError:
    pairs, sources, each = (f"{float(f'{number:.2g}'):,.0f}" for number in (sources * each, sources, each))  # type: ignore[assignment]
    return TargetsError(f"this would give about {pairs} pairs, {each} for each of {sources} sources; {cure}")
