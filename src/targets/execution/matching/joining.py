"""Partners by key. The other side's keys are read once in a request, and held sorted."""

import threading
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import INTEGER, Array, Column, Rows, Type, concatenate, stretches
from targets.errors import TargetsError
from targets.execution.matching.pairs import Lists, Pairs, require_room
from targets.execution.shelving import Growth
from targets.execution.spaces import Host, Reader
from targets.expressions.comparison import holds
from targets.model.catalogs import Select
from targets.model.populations import Part

_LOPSIDED, _SHORT = 4, 1 << 14


class _Index(NamedTuple):
    codes: Array  # ascending
    keys: Array  # of the sources that have them
    texts: pa.Array | None  # that the codes stand for


class KeyPartners:
    def __init__(self, host: Host, own: Select, other: Select) -> None:
        """Each plan selects its key."""
        self._host, self._own, self._other = host, own, other
        self._is_unsigned = any(plan.expressions[0].type.dtype == "uint64" for plan in (own, other))
        self._index: _Index | None = None
        self._lock = threading.Lock()

    def nearest(self, reader: Reader, rows: Rows) -> Pairs:
        index, firsts, counts = self._find(reader, rows)
        keys, matched = np.full(len(rows), -1), np.flatnonzero(counts)
        keys[matched] = index.keys[firsts[matched]]
        return Pairs(keys, np.full(len(rows), np.nan))

    def lists(self, reader: Reader, rows: Rows) -> Lists:
        index, firsts, counts = self._find(reader, rows)
        require_room(total := int(counts.sum()), len(rows), "join on a key that fewer sources share")
        return Lists.of(counts, Pairs(index.keys[stretches(firsts, counts)], np.full(total, np.nan)))

    def counts(self, reader: Reader, rows: Rows, *, keep: bool = True) -> Array:
        return self._find(reader, rows)[2]

    def growths(self, part: Part) -> list[Growth]:
        return []

    def _find(self, reader: Reader, rows: Rows) -> tuple[_Index, Array, Array]:
        """For each row, where its partners start in the index, and how many they are."""
        firsts, counts = np.zeros((2, len(rows)), np.int64)
        places, values = self._known(reader.evaluator.values(self._own.expressions[0], rows))
        if not len(places):
            return _Index(firsts, firsts, None), firsts, counts
        with self._lock:
            index = self._index = self._index or self._built()
        if len(index.codes):
            _require_alike(values, index.texts is not None)
            codes = values.values if index.texts is None else _codes(values, index.texts)
            # Searches are quick in order; and in a short index, most would be in vain
            order = np.argsort(codes) if len(index.codes) > _SHORT else _among(Column.of(codes), Column.of(index.codes))
            places, codes = places[order], codes[order]
            firsts[places] = found = np.searchsorted(index.codes, codes)
            is_hit = index.codes.take(found, mode="clip") == codes
            counts[places[is_hit]] = np.searchsorted(index.codes, codes[is_hit], "right") - found[is_hit]
        return index, firsts, counts

    def _built(self) -> _Index:
        host, wanted = self._host, None
        host.before_matching()
        if _LOPSIDED * host.select(self._own.parent).rows < host.select(self._other.parent).rows:
            own = host.columns(self._own.parent, self._own.expressions)
            wanted = concatenate([self._known(column)[1] for _, (column,) in own])
        keys, parts = [], []
        for chunk, (column,) in host.columns(self._other.parent, self._other.expressions):
            places, values = self._known(column)
            if wanted and len(values):
                _require_alike(values, wanted.type.is_text)
                hits = _among(values, wanted)
                places, values = places[hits], values.take(hits)
            keys.append(chunk.keys()[places])
            parts.append(values)
        values = concatenate(parts)
        texts = pc.unique(values.values) if values.type.is_text else None
        codes = values.values if texts is None else _codes(values, texts)
        order = np.argsort(codes)
        if not np.diff(codes[order]).all():  # equal keys stay in row order
            order = np.argsort(codes, kind="stable")
        return _Index(codes[order], np.concatenate(keys)[order], texts)

    def _known(self, column: Column) -> tuple[Array, Column]:
        """The places of the keys that can equal any, and those keys in the type that both sides share."""
        is_known = ~column.null_rows()
        if column.type.is_text or column.type.is_open:
            return np.flatnonzero(is_known), column.take(np.flatnonzero(is_known))
        if not column.type.is_integer or column.type.width is not None:
            raise TargetsError(f"a key is an integer or text, not {column.type}")
        places = np.flatnonzero(is_known & (column.values >= 0) if self._is_unsigned else is_known)
        return places, Column.of(column.values if len(places) == len(column) else column.values[places]).cast(
            Type("uint64") if self._is_unsigned else INTEGER
        )


def _among(values: Column, wanted: Column) -> Array:
    return np.flatnonzero(holds(Column.from_arrow(pc.is_in(values.to_arrow(), wanted.to_arrow()))))


def _codes(values: Column, texts: pa.Array) -> Array:
    codes: Array = Column.from_arrow(pc.index_in(values.values, texts).fill_null(-1)).values
    return codes


def _require_alike(values: Column, is_text: bool) -> None:
    if values.type.is_text != is_text:
        raise TargetsError("cannot join text with integers; give both sides keys of one kind")
