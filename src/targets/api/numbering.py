"""Between the row numbers of a result and the sources in those rows."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from targets.columns import Array, Column
from targets.errors import TargetsError
from targets.execution.chunks import key_chunks
from targets.execution.executor import Executor
from targets.execution.pieces import Piece
from targets.expressions.tree import Call, Expr
from targets.model.attached import Attached
from targets.model.catalogs import Filter, Ingested, Select
from targets.model.graph import Catalog
from targets.model.populations import Population, population
from targets.model.views import Aggregate
from targets.planning.identities import identified, identity, leading, stem_key
from targets.planning.implication import failing
from targets.planning.subsets import Sources, among, of_sources
from targets.storage.by_inputs import prints


def share_sources(first: Catalog, second: Catalog) -> bool:
    """An append keeps the earlier segments, so its catalog shares sources with the earlier one."""
    ours, theirs = population(first), population(second)
    if isinstance(ours, Ingested) and isinstance(theirs, Ingested) and not (ours.attached or theirs.attached):
        return not set(ours.segments).isdisjoint(theirs.segments)
    return ours == theirs and not isinstance(ours, Aggregate)


def sources_of(catalog: Catalog, executor: Executor, within: Population) -> Sources:
    """Numbered as in another population: its own, or an ingested one that its sources stem from."""
    own, run = of_sources(catalog), executor.run(Select(catalog, ()), keep_order=False)
    own = run.space.population if own.attached else own  # the fetched rows have numbers too
    found = _by_part(own, np.concatenate(list(run.results(Piece.keys))))
    if own == within:
        return found
    places, stems = {part.segment.id: place for place, part in enumerate(within.parts)}, dict[int, Array]()
    for part, numbers in ((own.parts[place], numbers) for place, numbers in found.items()):
        if (place := places.get(part.segment.id)) is not None:
            stems[place] = np.union1d(stems.get(place, numbers[:0]), numbers >> part.bits)
    return stems


def picked(catalog: Catalog, executor: Executor, rows: Any = None) -> Expr:
    """The criterion that holds the sources in these rows of its result, or in all."""
    own = of_sources(catalog)
    if not own.attached:
        return among(own, sources_of(catalog, executor, own) if rows is None else sources_at(catalog, executor, rows))
    numbers = None if rows is None else _row_numbers(rows)
    first = catalog if numbers is None else leading(catalog, int(numbers.max(initial=-1)) + 1)
    columns = _identities(first, executor)
    if numbers is not None:
        _require_rows(numbers, len(columns[0]))
        columns = [column.take(numbers) for column in columns]
    return identified(identity(own), columns)


def stemming(catalog: Catalog, executor: Executor, table: Attached) -> Expr | None:
    """The criterion that holds the sources of the table that its own stem from. None if they cannot."""
    if not (key := stem_key(of_sources(catalog), table)):
        return None
    known = Filter(catalog, Call("not", (Call("is null", (key,)),)))
    return identified(identity(table), executor.columns(Select(known, (("key", key),))))


def row_keys(catalog: Catalog, executor: Executor) -> Array | None:
    if isinstance(own := population(catalog), Aggregate) or not own.is_volatile:
        return None
    columns = _identities(catalog, executor)
    return prints(np.zeros(len(columns[0]), np.int64), columns) if len(columns[0]) else np.zeros(0, np.uint64)


def _identities(catalog: Catalog, executor: Executor) -> list[Column]:
    exprs = identity(population(catalog))
    return executor.columns(Select(catalog, tuple((str(place), expr) for place, expr in enumerate(exprs))))


def rows_passing(catalog: Catalog, executor: Executor, criterion: Expr) -> Array:
    (fails,) = executor.columns(Select(catalog, (("fails", failing(criterion)),)))
    return np.flatnonzero(fails.values == 0)


def sources_at(catalog: Catalog, executor: Executor, rows: Any) -> Sources:
    own, numbers = of_sources(catalog), _row_numbers(rows)
    found, start = [np.zeros(0, np.int64)], 0
    for piece in _pieces(catalog, executor) if len(numbers) else ():
        first, last = np.searchsorted(numbers, [start, start + len(piece)])
        found.append(piece.keys_at(numbers[first:last] - start))
        start += len(piece)
    _require_rows(numbers, start)
    return _by_part(own, np.concatenate(found))


def _require_rows(numbers: Array, rows: int) -> None:
    if len(numbers) and numbers[-1] >= rows:
        raise TargetsError(f"no row {numbers[-1]}: this catalog has {rows:,} row{'s' * (rows != 1)}, counted from 0")


def rows_with(catalog: Catalog, executor: Executor, sources: Sources) -> Array:
    """In ascending order."""
    first_keys = of_sources(catalog).first_keys
    wanted = np.concatenate([[-1], *(numbers + first_keys[part] for part, numbers in sorted(sources.items()))])
    found, start = [], 0
    for piece in _pieces(catalog, executor):
        found.append(piece.places_of(wanted) + start)
        start += len(piece)
    return np.concatenate(found)


def _pieces(catalog: Catalog, executor: Executor) -> Iterator[Piece]:
    """With no attributes, so only the criteria and the order are processed."""
    return executor.run(Select(catalog, ())).results(lambda piece: piece)


def _by_part(own: Population, keys: Array) -> Sources:
    return {chunk.part: chunk.rows.positions() for chunk in key_chunks(np.sort(keys, kind="stable"), own.first_keys)}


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
    if not (numbers[1:] > numbers[:-1]).all():
        numbers = np.sort(numbers)
        numbers = numbers[np.append(True, numbers[1:] != numbers[:-1])]
    if numbers[0] < 0 or numbers[-1] >= 2**63:
        raise TargetsError(f"no row {numbers[0 if numbers[0] < 0 else -1]}: rows are counted from 0")
    return numbers.astype(np.int64, copy=False)


def _not_numbers(kind: str) -> TargetsError:
    cure = "; for a mask, pass numpy.flatnonzero(mask)" if kind == "bool" else ""
    return TargetsError(f"row numbers are integers, not {kind}{cure}")
