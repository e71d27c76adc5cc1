"""Partners by key. The other side's keys are read once in a request, and held in a table."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from targets.columns import INTEGER, Array, Column, Rows, Type, concatenate, stable_order, stretches
from targets.columns.lookup import Lookup
from targets.errors import TargetsError
from targets.execution.chunks import Chunk
from targets.execution.matching.pairs import Lists, Pairs, require_room
from targets.execution.matching.serial import SerialKeys
from targets.execution.shelving import Growth
from targets.execution.spaces import Host, Reader, stored_limits
from targets.expressions.comparison import compare_with_literal
from targets.model.catalogs import Select
from targets.model.populations import Part
from targets.threads import ordered_map

_LOPSIDED, _MANY = 4, 1 << 20


class _Index(NamedTuple):
    values: Lookup | SerialKeys
    starts: Array | None  # where each distinct value's sources are among the keys, and one more; None if each has one
    keys: Array


class KeyPartners:
    def __init__(self, host: Host, own: Select, other: Select) -> None:
        """Each plan selects its key."""
        self._host, self._own, self._other = host, own, other
        self._is_unsigned = any(plan.expressions[0].type.dtype == "uint64" for plan in (own, other))
        self._index: _Index | None = None
        self._lock = threading.Lock()

    def nearest(self, reader: Reader, rows: Rows) -> Pairs:
        (sources, matched, firsts, _), keys = self._find(reader, rows), np.full(len(rows), -1)
        keys[matched] = sources[firsts]
        return Pairs(keys, np.full(len(rows), np.nan))

    def lists(self, reader: Reader, rows: Rows) -> tuple[Array, Lists]:
        sources, matched, firsts, counts = self._find(reader, rows)
        require_room(total := int(counts.sum()), len(rows), "join on a key that fewer sources share")
        places = firsts if total == len(firsts) else stretches(firsts, counts)
        return matched, Lists.of(counts, Pairs(Column.of(sources).take(places).values, np.full(total, np.nan)))

    def counts(self, reader: Reader, rows: Rows, *, keep: bool = True) -> Array:
        (_, matched, _, counts), every = self._find(reader, rows), np.zeros(len(rows), np.int64)
        every[matched] = counts
        return every

    def growths(self, part: Part) -> list[Growth]:
        return []

    def _find(self, reader: Reader, rows: Rows) -> tuple[Array, Array, Array, Array]:
        """The index's keys; the places of the rows with partners; where theirs start among the keys; and how many."""
        values, none = self._comparable(reader.evaluator.values(self._own.expressions[0], rows)), np.zeros(0, np.int64)
        if _is_all_null(values):
            return none, none, none, none
        with self._lock:
            index = self._index = self._index or self._built()
        matched, found = _among(values, index.values)
        if index.starts is None:
            return index.keys, matched, found.astype(np.int64, copy=False), np.ones(len(found), np.int64)
        return index.keys, matched, (firsts := index.starts[found]), index.starts[found + 1] - firsts

    def _built(self) -> _Index:
        host = self._host
        host.before_matching()
        may_match = self._sifter()

        def kept(piece: tuple[Chunk, list[Column]]) -> tuple[Array, Column]:
            chunk, values = piece[0], self._comparable(piece[1][0])
            places = may_match(values)
            return chunk.rows.take(places).positions() + chunk.first_key, values.take(places)

        keys, parts = zip(*ordered_map(kept, host.columns(self._other.parent, self._other.expressions)), strict=True)
        column, sources = concatenate(parts), np.concatenate(keys)
        if serial := SerialKeys.of(column):
            (ranked := np.empty_like(sources))[serial.among(column)[1]] = sources
            return _Index(serial, None, ranked)
        values = Lookup(column)
        if len(values.distinct) == len(sources):
            return _Index(values, None, sources)
        starts = np.concatenate([[0], np.cumsum(np.bincount(values.places))])
        return _Index(values, starts, sources[stable_order(values.places)])

    def _sifter(self) -> Callable[[Column], Array]:
        """Gives the places of those of the other side's keys that are worth holding."""
        host, key = self._host, self._own.expressions[0]
        if wanted := self._few_own_keys():
            return lambda values: _among(values, wanted)[0]
        if self._other.expressions[0].type.is_integer and (limits := stored_limits(host.storage, key)):
            low, high = limits
            return lambda keys: np.flatnonzero(
                compare_with_literal(">=", keys, low) & compare_with_literal("<=", keys, high)
            )
        return lambda values: np.flatnonzero(~values.null_rows())

    def _few_own_keys(self) -> Lookup | None:
        """If they are far fewer than the other side's. Criteria may make them so."""
        own, most = self._host.select(self._own.parent), self._host.select(self._other.parent).rows // _LOPSIDED
        is_worth_trying = own.criteria and not own.is_costly and _LOPSIDED**2 * most > max(own.rows, _MANY)
        if own.rows >= most and not is_worth_trying:
            return None
        found = []
        for _, (column,) in self._host.columns(self._own.parent, self._own.expressions):
            found.append(self._comparable(column))
            if sum(map(len, found)) > most:
                return None
        return Lookup(concatenate(found))

    def _comparable(self, column: Column) -> Column:
        """In the type that both sides share, and null where a key can equal none."""
        if column.type.is_text or column.type.is_open:
            return column
        if not column.type.is_integer or column.type.width is not None:
            raise TargetsError(f"a key is an integer or text, not {column.type}")
        if self._is_unsigned:
            return Column.of(column.values, ~column.null_rows() & (column.values >= 0)).cast(Type("uint64"))
        return column.cast(INTEGER)


def _among(values: Column, others: Lookup | SerialKeys) -> tuple[Array, Array]:
    """The places of the values that are among the others, here and there."""
    if values.type != others.distinct.type:
        if not (_is_all_null(values) or _is_all_null(others.distinct)):
            raise TargetsError("cannot join text with integers; give both sides keys of one kind")
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    return others.among(values)


def _is_all_null(column: Column) -> bool:
    return not len(column) or ((known := column.known()) is not None and not known.any())
