"""Reaching the sources of a population while a request runs. Each kind of population has a `Space` and a `Reader`."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, Protocol

import numpy as np

from targets.columns import Array, Column, Rows, Type, concatenate, pooled, stable_order
from targets.errors import TargetsError
from targets.execution.chunks import Chunk, key_chunks
from targets.execution.invocation import Outputs
from targets.execution.job import Job
from targets.execution.shelving import Growth, Ledger
from targets.expressions.evaluation import Evaluator
from targets.expressions.selection import passing
from targets.expressions.text import render
from targets.expressions.tree import Call, Expr, Ref, walk
from targets.memo import cached_property
from targets.model.catalogs import Ingested
from targets.model.combined import type_conflict
from targets.model.graph import Catalog
from targets.model.populations import Population
from targets.planning.transient import Blocks, Completed, Partial, Scan, Stacking
from targets.storage.folder import Storage

_DENSE = 4  # places for each key


class Host(Protocol):
    """The run, as far as spaces need it."""

    storage: Storage
    job: Job
    before_matching: Callable[[], None]

    def select(self, sources: Catalog) -> "Selection": ...

    def columns(self, sources: Catalog, exprs: Sequence[Expr]) -> Iterator[tuple[Chunk, list[Column]]]: ...

    def complete(self, partial: Partial, reader: "Reader", rows: Rows) -> Outputs: ...

    def ledger(self, key: str, match: Population, attribute: str) -> Ledger: ...


class Space:
    population: Population
    blocks: Sequence[Blocks]  # of each part's segment: those that may lead to wanted sources
    bundles: Sequence[range] = ()  # of parts that one reader can take together
    is_plain = False  # its sources are the segments' rows, and need no work

    def __init__(self, host: Host) -> None:
        self.host = host

    def reader(self, part: int) -> "Reader":
        raise NotImplementedError

    def bundle_reader(self, bundle: range) -> "Reader":
        raise NotImplementedError

    def most_rows(self, most: int) -> int:
        """The rows of a segment that give about this many sources."""
        return most


class Reader:
    """One part of a population, for one task. It remembers what the task may ask for again."""

    def __init__(self, space: Space, part: int) -> None:
        self.space, self.place, self.part = space, part, space.population.parts[part]
        self._latest: dict[Completed, tuple[Rows, Outputs]] = {}  # a calculator's outputs come together
        itself = weakref.proxy(self)  # a cycle would keep the task's arrays until the next garbage collection
        self.evaluator = Evaluator(lambda expr, rows: itself._read(expr, rows))

    def admit(self, runs: list[Rows], criteria: Sequence[Expr]) -> Rows:
        """The sources that stem from these rows of its segment, and pass."""
        raise NotImplementedError

    def read(self, expr: Expr, rows: Rows) -> Column:
        """One of the population's own attributes, or a crossing."""
        raise NotImplementedError

    def growths(self) -> list[Growth]:
        """Of the other catalogs that its sources' attributes depend on."""
        return []

    def passing(self, rows: Rows, criteria: Sequence[Expr]) -> Rows:
        for criterion in criteria:
            rows = rows.where(self.evaluator.where(criterion, rows))
        return rows

    def chunk(self, rows: Rows) -> Chunk:
        return Chunk(self.place, rows, int(self.space.population.first_keys[self.place]))

    def _read(self, expr: Expr, rows: Rows) -> Column:
        if self.space.host.job.stop.done():
            raise CancelledError
        if not (isinstance(expr, Ref) and isinstance(owner := expr.owner, Completed)):
            column = self.read(expr, rows)
        else:
            if owner not in self._latest or self._latest[owner][0] is not rows:
                self._latest[owner] = rows, self.space.host.complete(owner.partial, self, rows)
            column = self._latest[owner][1][expr.name]
        return column if expr.type.is_open else column.cast(expr.type)


class Selection:
    """Some sources of a population: those that pass the criteria, among the listed ones if there is a list."""

    def __init__(self, space: Space, criteria: Sequence[Expr], listed: Sequence[Array] | None = None) -> None:
        self.space, self.criteria, self.listed = space, criteria, listed

    @cached_property
    def blocks(self) -> Sequence[Blocks]:
        if self.listed is None:
            return self.space.blocks
        narrowed = []
        for blocks, part, numbers in zip(self.space.blocks, self.space.population.parts, self.listed, strict=True):
            edges = np.searchsorted(numbers, np.arange(len(blocks.wanted) + 1) * blocks.size << part.bits)
            narrowed.append(Blocks(blocks.segment, blocks.size, blocks.wanted & (np.diff(edges) > 0)))
        return narrowed

    @property
    def rows(self) -> int:
        """Of its segments, that it has to look at."""
        return sum(each.rows for each in self.blocks)

    @property
    def is_costly(self) -> bool:
        return not self.space.is_plain or any(criterion.costly for criterion in self.criteria)

    def bundles(self, exprs: Sequence[Expr], most_rows: int) -> list[range]:
        """Those to take whole: a chunk holds them, and much of them is wanted. Lists and picks go by segment."""
        picks = (each for each in walk([*self.criteria, *exprs]) if isinstance(each, Call) and each.op == "picked")
        if self.listed is not None or next(picks, None):
            return []
        keys = self.space.population.first_keys
        fitting = (each for each in self.space.bundles if keys[each.stop] - keys[each.start] <= most_rows)
        return [each for each in fitting if 4 * sum(bool(self.blocks[at].rows) for at in each) >= len(each)]

    def admit(self, reader: Reader, runs: list[Rows], criteria: Sequence[Expr] | None = None) -> Rows:
        criteria = self.criteria if criteria is None else criteria
        if self.listed is None:
            return reader.admit(runs, criteria)
        numbers, bits, found = self.listed[reader.place], reader.part.bits, []
        for run in runs:
            near = numbers[slice(*np.searchsorted(numbers, np.array(run.span) << bits))]
            found.append(Rows(near if isinstance(run.index, slice) else near[np.isin(near >> bits, run.index)]))
        return reader.passing(Rows.join(found), criteria)


class Scattered:
    """Keys in any order, repeated, or -1 for none: as ascending rows of each part, and the way back."""

    def __init__(self, space: Space, keys: Array) -> None:
        distinct, self._index = _distinct(keys)
        self._absent = bool(len(distinct) and distinct[0] < 0)
        chunks = key_chunks(distinct, space.population.first_keys) or [Chunk(0, Rows.between(0, 0), 0)]
        self._parts = [(space.reader(chunk.part), _as_range(chunk.rows)) for chunk in chunks]

    def values(self, expr: Expr) -> Column:
        return self.gathered(lambda reader, rows: reader.evaluator.values(expr, rows))

    def gathered(self, read: Callable[[Reader, Rows], Column]) -> Column:
        """Null for none."""
        columns = [read(reader, rows) for reader, rows in self._parts]
        return concatenate([Column.nulls(1)] * self._absent + columns).take(self._index)


def _distinct(keys: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse."""
    low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
    if high - low < _DENSE * len(keys):  # marking them is quicker than sorting
        offsets, is_there = keys - low if low else keys, np.zeros(high - low + 1, bool)
        is_there[offsets] = True
        if is_there.all():
            return np.arange(low, high + 1), offsets
        distinct, places = np.flatnonzero(is_there), pooled(len(is_there), np.int64)
        places[distinct] = np.arange(len(distinct))
        return distinct + low, places.take(offsets)
    sample = keys[:256][keys[:256] >= 0]
    is_nearly_sorted = np.count_nonzero(np.diff(sample) < 0) * 4 < len(sample)  # as partners by position are
    order = np.argsort(keys, kind="stable") if is_nearly_sorted else stable_order(keys)
    ascending, places = keys[order], pooled(len(keys), np.int64)
    is_new = np.diff(ascending, prepend=low - 1) > 0
    places[order] = np.cumsum(is_new) - 1
    return ascending[is_new], places


def _as_range(rows: Rows) -> Rows:
    start, stop = rows.span
    return Rows.between(start, stop) if stop - start == len(rows) else rows


def stored_limits(storage: Storage, expr: Expr) -> tuple[Any, Any] | None:
    """The least and greatest of a stored attribute's values, or wider, from the statistics of its blocks."""
    if not (isinstance(expr, Ref) and isinstance(expr.owner, Ingested)):
        return None
    known = [storage.segments.column(part.segment, expr.name).statistics(expr.type) for part in expr.owner.parts]
    if not all(each.bounds for each in known):
        return None
    ends = np.concatenate([end.values[each.has_values] for each in known for end in each.bounds or ()])
    return (np.fmin.reduce(ends).item(), np.fmax.reduce(ends).item()) if len(ends) else None


class IngestedSpace(Space):
    is_plain = True

    def __init__(self, host: Host, scan: Scan) -> None:
        super().__init__(host)
        self.population, self.blocks, self.bundles = scan.parent, scan.blocks, scan.parent.bundles

    def reader(self, part: int) -> Reader:
        return _SegmentReader(self, part)

    def bundle_reader(self, bundle: range) -> Reader:
        return _BundleReader(self, bundle)


class _SegmentReader(Reader):
    def admit(self, runs: list[Rows], criteria: Sequence[Expr]) -> Rows:
        if criteria and not criteria[0].costly:
            runs, criteria = [passing(criteria[0], runs, self.evaluator, self._extremes)], criteria[1:]
        return self.passing(Rows.join(runs), criteria)

    def read(self, expr: Expr, rows: Rows) -> Column:
        assert isinstance(expr, Ref)
        return self.space.host.storage.segments.column(self.part.segment, expr.name).read(rows)

    def _extremes(self, ref: Ref, rows: Rows) -> tuple[Column, Column] | None:
        return self.space.host.storage.segments.column(self.part.segment, ref.name).extremes(rows, ref.type)


class _BundleReader(Reader):
    """Its rows run on from the first segment's, as their keys do."""

    def __init__(self, space: Space, bundle: range) -> None:
        super().__init__(space, bundle.start)
        self._bundle = bundle

    def admit(self, runs: list[Rows], criteria: Sequence[Expr]) -> Rows:
        return self.passing(Rows.join(runs), criteria)

    def read(self, expr: Expr, rows: Rows) -> Column:
        assert isinstance(expr, Ref)
        return self.space.host.storage.segments.bundled(self.part.base, self._bundle, expr.name).take(rows.index)


class StackedSpace(Space):
    def __init__(self, host: Host, stacking: Stacking) -> None:
        super().__init__(host)
        self.population, self._members = stacking.population, [host.select(plan.parent) for plan in stacking.members]
        self.blocks = [blocks for member in self._members for blocks in member.blocks]
        self.types: dict[Expr, set[Type]] = {}
        self.is_plain = not any(member.is_costly for member in self._members)
        self._origins = [(place, part) for place, each in enumerate(self._members) for part in range(len(each.blocks))]

    def reader(self, part: int) -> Reader:
        place, own = self._origins[part]
        return _MemberReader(self, part, place, self._members[place], own)

    def most_rows(self, most: int) -> int:
        return min(member.space.most_rows(most) for member in self._members)


class _MemberReader(Reader):
    space: StackedSpace

    def __init__(self, space: StackedSpace, part: int, member: int, selection: Selection, own_part: int) -> None:
        super().__init__(space, part)
        self._member, self._selection, self._below = member, selection, selection.space.reader(own_part)

    def admit(self, runs: list[Rows], criteria: Sequence[Expr]) -> Rows:
        return self.passing(self._selection.admit(self._below, runs), criteria)

    def read(self, expr: Expr, rows: Rows) -> Column:
        column = self._below.evaluator.values(expr.args[self._member], rows)
        if expr.type.is_open and not (
            column.type.is_integer and column.fits_in_floats
        ):  # a calculator's types show only now
            (seen := self.space.types.setdefault(expr, set())).add(column.type)
            if conflict := type_conflict(seen.copy()):
                raise TargetsError(f"cannot concatenate: {render(expr)} is {conflict}")
        return column

    def growths(self) -> list[Growth]:
        return self._below.growths()
