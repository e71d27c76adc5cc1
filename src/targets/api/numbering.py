"""Between the row numbers of a result and the sources in those rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from pyroaring import BitMap

from targets.columns import Array, Rows
from targets.errors import TargetsError
from targets.execution.chunks import Chunk, key_chunks
from targets.execution.executor import Executor
from targets.execution.run import Piece
from targets.model.catalogs import Ingested, Select, population
from targets.model.graph import Catalog
from targets.model.segments import Segment
from targets.planning.subsets import ingested

Sources = dict[Segment, BitMap]  # positions


def share_sources(first: Catalog, second: Catalog) -> bool:
    """An append keeps the earlier segments, so its catalog shares sources with the earlier one."""
    ours, theirs = population(first), population(second)
    both_ingested = isinstance(ours, Ingested) and isinstance(theirs, Ingested)
    return both_ingested and not set(ours.segments).isdisjoint(theirs.segments)


def sources_of(catalog: Catalog, executor: Executor) -> Sources:
    pieces = _pieces(catalog, executor, keep_order=False)
    return _gathered(catalog, (chunk for piece in pieces for chunk in piece.chunks()))


def sources_at(catalog: Catalog, executor: Executor, rows: Any) -> Sources:
    ingested(catalog)
    numbers = _row_numbers(rows)
    found: list[Chunk] = []
    start = 0
    for piece in _pieces(catalog, executor, keep_order=True) if len(numbers) else ():
        first, last = np.searchsorted(numbers, [start, start + len(piece)])
        places, held = numbers[first:last] - start, piece.sources
        if isinstance(held, Chunk):
            found.append(Chunk(held.segment, held.rows.take(places)))
        else:
            found += key_chunks(np.sort(held[places]))
        start += len(piece)
    if len(numbers) and numbers[-1] >= start:
        raise TargetsError(f"no row {numbers[-1]}: this catalog has {start:,} row{'s' * (start != 1)}, counted from 0")
    return _gathered(catalog, found)


def rows_with(catalog: Catalog, executor: Executor, sources: Sources) -> Array:
    """In ascending order."""
    wanted = [sources.get(segment, BitMap()) for segment in ingested(catalog).segments]

    def among_wanted(chunk: Chunk) -> Rows:
        return Rows.from_bitmap(chunk.rows.bitmap() & wanted[chunk.segment])

    found, start = [np.zeros(0, np.int64)], 0
    for piece in _pieces(catalog, executor, keep_order=True):
        if isinstance(held := piece.sources, Chunk):
            found.append(held.rows.places_of(among_wanted(held)) + start)
        elif len(held):
            keys = np.concatenate([Chunk(chunk.segment, among_wanted(chunk)).keys() for chunk in piece.chunks()])
            found.append(np.flatnonzero(np.isin(held, keys, assume_unique=True)) + start)
        start += len(piece)
    return np.concatenate(found)


def _pieces(catalog: Catalog, executor: Executor, keep_order: bool) -> Iterator[Piece]:
    """With no attributes, so only the criteria and the order are processed."""
    return executor.run(Select(catalog, ()), keep_order=keep_order).results(lambda piece: piece)


def _gathered(catalog: Catalog, chunks: Iterable[Chunk]) -> Sources:
    segments = ingested(catalog).segments
    sources: Sources = defaultdict(BitMap)
    for chunk in chunks:
        sources[segments[chunk.segment]] |= chunk.rows.bitmap()
    return sources


def _row_numbers(rows: Any) -> Array:
    """Ascending, and each once."""
    if np.ma.is_masked(rows):
        raise TargetsError("some row numbers are masked; leave them out")
    if hasattr(rows, "__array__"):
        numbers = np.atleast_1d(np.asarray(rows))
    else:
        items = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, str | bytes) else [rows]
        for kind in set(map(type, items)):
            if kind is bool or not issubclass(kind, Integral):
                raise _not_numbers(kind.__name__)
        try:
            numbers = np.array(items, np.int64)
        except OverflowError:
            raise TargetsError("a row number is far beyond the catalog's rows, which are counted from 0") from None
    if numbers.ndim > 1:
        raise TargetsError(f"row numbers are a flat list, not an array of shape {numbers.shape}")
    if not len(numbers):
        return np.zeros(0, np.int64)
    if numbers.dtype.kind not in "iu":
        raise _not_numbers(numbers.dtype.name)
    numbers = np.sort(numbers)
    if numbers[0] < 0 or numbers[-1] >= 2**63:
        raise TargetsError(f"no row {numbers[0 if numbers[0] < 0 else -1]}: rows are counted from 0")
    numbers = numbers.astype(np.int64, copy=False)
    distinct: Array = numbers[np.diff(numbers, prepend=-1) > 0]
    return distinct


def _not_numbers(kind: str) -> TargetsError:
    cure = "; for a mask, pass numpy.flatnonzero(mask)" if kind == "bool" else ""
    return TargetsError(f"row numbers are integers, not {kind}{cure}")
