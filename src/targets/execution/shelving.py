"""Where a source's values are filed, when they depend on other rows than its own.

They go on a shelf that names the version of each other catalog. A value on an earlier version's shelf still holds if no
segment appended since has a source near it, and no correction made since has touched what it reads.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap

from targets.columns import Array, Rows
from targets.model.populations import Part
from targets.storage import cache
from targets.storage.cache import Cache, Shelf

PAGE_BITS = 32  # that a bitmap holds. Sources with higher numbers are on further shelves.


class Growth(NamedTuple):
    """Of a catalog that values depend on."""

    versions: list[str]  # a name for its segments up to each
    last_near: Callable[[Rows], Array]  # for each source, the last segment that may matter to it

    def through(self, stems: Callable[[Rows], tuple[Rows, Array | None]]) -> "Growth":
        """For sources that stem from ours."""

        def last_near(rows: Rows) -> Array:
            own, spread = stems(rows)
            return self.last_near(own) if spread is None else self.last_near(own)[spread]

        return Growth(self.versions, last_near)


class Shelved(NamedTuple):
    """Some sources of a part, all on one page."""

    shelf: Shelf
    rows: Rows  # numbered as on the shelf
    places: slice  # among the rows that were shelved
    offset: int
    growths: Sequence[Growth]
    consulted: list[str]  # the earlier shelves that reading went through

    def numbers(self, rows: Rows) -> Rows:
        """Of rows on this shelf, in their part."""
        return Rows(rows.positions() + self.offset) if self.offset else rows

    def read(self, store: Cache, key: str, wanted: BitMap) -> tuple[list[cache.Part], BitMap]:
        """As the cache does, and from the shelves of earlier versions too."""
        parts, missing = store.read(key, self.shelf, self.rows, wanted)
        if not missing or self.shelf.is_passing or not (earlier := self._earlier(store, key)):
            return parts, missing
        rows = Rows.from_bitmap(missing)
        needed = np.stack([growth.last_near(self.numbers(rows)) for growth in self.growths], axis=1)
        for versions, name in earlier:
            shelf = Shelf(self.shelf.segment, name)
            if not missing or (versions < needed.min(axis=0)).any():
                continue
            if not (held := missing & store.covered(key, shelf, rows.span)):
                continue
            candidates = Rows.from_bitmap(held)
            valid = candidates.where(np.asarray((needed[rows.places_of(candidates)] <= versions).all(axis=1))).bitmap()
            found, lost = store.read(key, shelf, self.rows, valid)
            parts, missing = parts + found, missing - (valid - lost)
            self.consulted.append(name)
        return parts, missing

    def _earlier(self, store: Cache, key: str) -> list[tuple[list[int], str]]:
        """The shelves that hold anything, each with its version of every catalog; the latest first."""
        if all(len(growth.versions) == 1 for growth in self.growths):
            return []
        found, (tag, _, page) = [], self.shelf.name.split(".")
        places = [{version: place for place, version in enumerate(growth.versions)} for growth in self.growths]
        for name in store.shelves(key, self.shelf.segment, self.rows.span) - {self.shelf.name}:
            if name.startswith(f"{tag}.") and name.endswith(f".{page}"):
                theirs = name.split(".")[1].split("+")
                if len(theirs) == len(places) and all(map(dict.__contains__, places, theirs)):
                    found.append(([known[version] for known, version in zip(places, theirs, strict=True)], name))
        return sorted(found, reverse=True)


def shelved(part: Part, rows: Rows, growths: Sequence[Growth]) -> Iterator[Shelved]:
    """At least one."""
    (start, stop), versions = rows.span, "+".join(growth.versions[-1] for growth in growths)
    cuts = [0, len(rows)]
    if len(rows) and start >> PAGE_BITS != (stop - 1) >> PAGE_BITS:
        cuts[1:1] = (np.flatnonzero(np.diff(rows.positions() >> PAGE_BITS)) + 1).tolist()
    for first, last in pairwise(cuts):
        own = rows if len(cuts) == 2 else rows.part(first, last)
        offset = (page := own.span[0] >> PAGE_BITS) << PAGE_BITS
        shelf = Shelf(part.segment, f"{part.tag}.{versions}.{page}" if part.tag or versions else "", part.is_passing)
        yield Shelved(shelf, Rows(own.positions() - offset) if page else own, slice(first, last), offset, growths, [])


def unshelved(parts: tuple[Part, ...], segment_id: str, shelf: str, sources: BitMap) -> tuple[int, Rows]:
    """The part that a shelf's sources are in, and their numbers there."""
    tag, _, page = shelf.split(".") if shelf else ("", "", "0")
    place = [(part.segment.id, part.tag) for part in parts].index((segment_id, tag))
    rows = Rows.from_bitmap(sources)
    return place, Rows(rows.positions() + (int(page) << PAGE_BITS)) if int(page) else rows


class Ledger:
    """The sources for which a request needed a stored value, and those for which it computed one."""

    def __init__(self) -> None:
        self._needed: defaultdict[Shelf, BitMap] = defaultdict(BitMap)
        self._computed: defaultdict[Shelf, BitMap] = defaultdict(BitMap)
        self._lock = threading.Lock()
        self.all_at_once = 0  # rows that a worker computed, for a whole catalog

    def needed(self, shelf: Shelf, sources: BitMap) -> None:
        with self._lock:
            self._needed[shelf].update(sources)

    def computed(self, shelf: Shelf, sources: BitMap) -> None:
        with self._lock:
            self._computed[shelf].update(sources)

    def totals(self) -> tuple[int, int]:
        """Rows computed and rows reused."""
        if self.all_at_once:
            return self.all_at_once, 0
        reused = sum(len(sources - self._computed[shelf]) for shelf, sources in self._needed.items())
        return sum(map(len, self._computed.values())), reused
