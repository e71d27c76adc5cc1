"""Where a source's values are filed, when they depend on other rows than its own.

Each goes under the earliest version of the other catalog that gives it the same partners or neighbours: the segments up
to the last one that has a source near it. So an append leaves all other sources on their shelves.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap

from targets.columns import Array, Rows
from targets.model.identity import digest
from targets.model.populations import Part
from targets.storage.cache import Shelf

PAGE_BITS = 32  # that a bitmap holds. Sources with higher numbers are on further shelves.


class Versions(NamedTuple):
    names: list[str]
    codes: Array | None = None  # each row's place among the names; None if all have the first

    def take(self, places: Array | None) -> "Versions":
        return self if self.codes is None or places is None else Versions(self.names, self.codes[places])

    def joined(self, other: "Versions") -> "Versions":
        if UNVERSIONED is self or UNVERSIONED is other:
            return other if self is UNVERSIONED else self
        codes = (0 if self.codes is None else self.codes) * len(other.names) + (
            0 if other.codes is None else other.codes
        )
        used, places = np.unique(codes, return_inverse=True)
        pairs = (divmod(code, len(other.names)) for code in used.tolist())
        names = [digest(self.names[first] + other.names[second])[:32] for first, second in pairs]
        return Versions(names or [""], places if len(used) > 1 else None)


UNVERSIONED = Versions([""])


class Shelved(NamedTuple):
    shelf: Shelf
    rows: Rows  # numbered as on the shelf
    places: Array | None  # among the rows that were shelved; None for all
    offset: int = 0

    def numbers(self, rows: Rows) -> Rows:
        """Of rows on this shelf, in their part."""
        return Rows(rows.positions() + self.offset) if self.offset else rows


def shelved(part: Part, rows: Rows, versions: Versions) -> Iterator[Shelved]:
    """At least one."""

    def on(code: int, page: int, own: Rows, places: Array | None) -> Shelved:
        name = f"{part.tag}.{versions.names[code]}.{page}" if part.tag or versions.names[code] else ""
        offset = page << PAGE_BITS
        return Shelved(Shelf(part.segment, name), Rows(own.positions() - offset) if page else own, places, offset)

    start, stop = rows.span
    if not len(rows) or (versions.codes is None and start >> PAGE_BITS == (stop - 1) >> PAGE_BITS):
        yield on(0, start >> PAGE_BITS, rows, None)
        return
    labels = (rows.positions() >> PAGE_BITS) * len(versions.names) + (0 if versions.codes is None else versions.codes)
    order = np.argsort(labels, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        page, code = divmod(int(labels[places[0]]), len(versions.names))
        yield on(code, page, rows.take(places), places)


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
