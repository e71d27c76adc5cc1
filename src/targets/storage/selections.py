"""Selections that are kept: which sources of an ingested catalog passed. Each is a cached fragment of one row."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np
from pyroaring import BitMap

from targets.columns import Array, Column, Rows
from targets.errors import TargetsError
from targets.model.catalogs import Ingested
from targets.model.graph import Catalog
from targets.storage.cache import Cache, Shelf
from targets.storage.database import MissingRowError
from targets.storage.registry import Registry

_ROW = Rows.between(0, 1)
_MOST = 32  # of a catalog's, that are looked at


@dataclass(frozen=True)
class Members:
    positions: list[BitMap]  # for each segment

    @property
    def count(self) -> int:
        return sum(map(len, self.positions))

    def arrays(self) -> list[Array]:
        return [Rows.from_bitmap(each).positions() for each in self.positions]


class Selections:
    def __init__(self, cache: Cache, registry: Registry, key: Callable[[Catalog], str]) -> None:
        """The key is another under other library versions."""
        self._cache, self._registry, self._key = cache, registry, key
        self._known: dict[str, Catalog | None] = {}

    def of(self, catalog: Ingested) -> list[tuple[Catalog, str]]:
        """The last used, with their keys."""
        listed = list(self._cache.on_shelf(_shelf(catalog).name).items())[:_MOST]
        for key, target_id in listed:
            if key not in self._known:
                with suppress(MissingRowError):
                    selection = cast(Catalog, self._registry.load(target_id))
                    self._known[key] = selection if self._key(selection) == key else None
        return [(found, key) for key, _ in listed if (found := self._known.get(key))]

    def load(self, key: str, catalog: Ingested) -> Members | None:
        for _, columns in self._cache.read(key, _shelf(catalog), _ROW, _ROW.bitmap())[0]:
            return Members([BitMap.deserialize(column.values.tobytes()) for column in columns.values()])
        return None

    def keep(self, selection: Catalog, catalog: Ingested, found: Iterable[tuple[int, Rows]], seconds: float) -> None:
        """`found` has the places of segments, each with some of its rows."""
        key = self._key(selection)
        if self._cache.covered(key, _shelf(catalog), _ROW.span) or not self._registry.holds(selection):
            return
        positions = [BitMap() for _ in catalog.segments]
        for place, rows in found:
            positions[place] |= rows.bitmap()
        for each in positions:
            each.run_optimize()
        packed = (np.frombuffer(each.serialize(), np.uint8)[None] for each in positions)
        columns = {str(place): Column.of(data) for place, data in enumerate(packed)}
        with suppress(TargetsError):  # the request itself has its answer
            self._cache.add(key, selection.id, _shelf(catalog), _ROW, columns, seconds, probed=True)


def _shelf(catalog: Ingested) -> Shelf:
    return Shelf(catalog.segments[-1], f"selection of {catalog.id}")
