"""Views that were slow to make are kept in the cache, each as a fragment of one row."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from targets.columns import Column, Rows
from targets.errors import TargetsError
from targets.execution.invocation import versions
from targets.model.calculations import software_of
from targets.model.caveats import plain_id
from targets.model.identity import canonical, digest
from targets.model.populations import population
from targets.model.views import Binned, Reducing, first_ingested
from targets.storage.cache import Shelf
from targets.storage.folder import Storage
from targets.storage.fragments import deserialized, serialized
from targets.views.cells import Cells, Pixels, cells_of
from targets.views.summary import Summary

VERSION = 4  # raise it when a view's values or this layout change
SLOW_SECONDS = 0.25
_BYTES_PER_SECOND = 5e7  # of work saved; a larger result is not worth its room
_MOST_BYTES = 1 << 30
_ROW, _COUNTS, _HEADER = Rows.between(0, 1), "", 8


class Keeper:
    def __init__(self, view: Reducing, storage: Storage) -> None:
        self._view, self._cache, self._shelf = view, storage.cache, Shelf(first_ingested(view).segments[0])
        self._shelf = self._shelf._replace(is_passing=population(view).is_volatile)
        self._key = digest(canonical([plain_id(view), VERSION, versions(software_of(view))]))

    def is_stored(self) -> bool:
        return bool(self._cache.covered(self._key, self._shelf, _ROW.span))

    def load(self) -> Summary | None:
        parts, _ = self._cache.read(self._key, self._shelf, _ROW, _ROW.bitmap())
        if not parts:
            return None
        data = parts[0][1]["summary"].values[0]
        end = _HEADER + int.from_bytes(data[:_HEADER].tobytes(), "little")
        ranges, categories, outside = json.loads(data[_HEADER:end].tobytes())
        values = deserialized(pa.py_buffer(data[end:]))
        return Summary(self._cells(ranges), values.pop(_COUNTS).values, values, categories, outside)

    def keep(self, summary: Summary, seconds: float) -> None:
        if seconds < SLOW_SECONDS or summary.counts.size * 8 * len(summary.values) > seconds * _BYTES_PER_SECOND:
            return
        ranges = [axis.range for axis in summary.cells.axes] if isinstance(summary.cells, Pixels) else []
        header = json.dumps([ranges, summary.categories, summary.outside]).encode()
        header += b" " * (-len(header) % 8)
        body = serialized({**summary.values, _COUNTS: Column.of(summary.counts)})
        if len(body) <= _MOST_BYTES:
            data = np.frombuffer(b"".join([len(header).to_bytes(_HEADER, "little"), header, body]), np.uint8)
            with suppress(TargetsError, OSError):  # the view itself is made
                columns = {"summary": Column.of(data[None])}
                self._cache.add(self._key, self._view.id, self._shelf, _ROW, columns, seconds, probed=True)

    def _cells(self, ranges: list[list[float]]) -> Cells:
        if isinstance(view := self._view, Binned):
            return Pixels(
                tuple(replace(a, range=(low, high)) for a, (low, high) in zip(view.axes, ranges, strict=True))
            )
        return cells_of(view)
