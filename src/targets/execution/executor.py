"""The local executor: plans a request and runs it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import entry_points
from typing import Any, TypeVar, cast

import pyarrow as pa

from targets.columns import UNKNOWN, Attribute, Column, Rows, Type, concatenate, keep_freed_pages, promote
from targets.errors import TargetsError
from targets.execution.chunks import Chunk, key_chunks
from targets.execution.computation import Computation
from targets.execution.fetching import Fetcher
from targets.execution.invocation import cache_key, selection_key
from targets.execution.job import Job, SilentJob
from targets.execution.lanes import Lanes
from targets.execution.local import LocalComputation
from targets.execution.pace import Pace
from targets.execution.pieces import Piece, Report
from targets.execution.run import Run
from targets.expressions.evaluation import is_plain_test
from targets.model.calculations import Calculate, expand
from targets.model.catalogs import Filter, Ingested, Ordered, Select
from targets.model.graph import Catalog, ancestry, dependencies_first
from targets.model.populations import population
from targets.model.views import Aggregate
from targets.planning import planner
from targets.planning.passes.context import Context
from targets.planning.rebasing import rebased
from targets.planning.transient import Partial, partials
from targets.storage.folder import Storage
from targets.storage.selections import Selections
from targets.threads import core_count

Result = TypeVar("Result")
_SLOW_SECONDS, _MANY_ROWS, _MOST_KEPT_ROWS = 0.05, 1 << 17, 1 << 23  # for a selection
_field = lru_cache(maxsize=4096)(Attribute.to_field)


class Executor:
    def __init__(self, storage: Storage, cores: int | None = None) -> None:
        keep_freed_pages()
        self.storage = storage
        self.materialise: Callable[[Aggregate], Ingested] | None = None  # set by whoever can make and ingest one
        self.fetcher = Fetcher(storage)
        self._selections = Selections(storage.cache, storage.registry, selection_key)
        self._lanes = Lanes(cores or core_count())
        self._paces: defaultdict[str, Pace] = defaultdict(Pace)

    def context(self, *, keep_order: bool = True) -> Context:
        return Context(self.storage.segments, cache_key, self._selections, planner.plan, keep_order)

    def run(self, request: Select, *, keep_order: bool = True) -> Run:
        if isinstance(bottom := ancestry(request)[0], Aggregate):
            assert self.materialise
            request = rebased(request, {bottom: self.materialise(bottom)})
            self.storage.registry.save(each for each in dependencies_first(request) if isinstance(each, Calculate))
        request, fetched = self.fetcher.settled(request, self.columns) if bottom.attached else (request, [])
        run = self.run_plan(planner.plan(request, self.context(keep_order=keep_order)))
        run.fetched = fetched
        return run

    def run_plan(self, transient: Select, instead: Callable[[Partial, Job], Computation] | None = None) -> Run:
        """`instead` makes computations of another kind, for a run that is not a user's request."""
        every = partials(transient)
        distinct = {each.stored.key: each for each in every}
        title = ", ".join(dict.fromkeys(each.calculator.title for each in distinct.values()))
        job = (SilentJob if instead else Job)(self.storage, title)
        here = {each.stored.key for each in every if each.stored.calculation.parent.parts[0].is_passing}
        computations = {
            key: (instead or (self.local_computation if key in here else self.computation))(partial, job)
            for key, partial in distinct.items()
        }
        return Run(transient, self.storage, computations, job)

    def computation(self, partial: Partial, job: Job) -> Computation:
        """Where missing rows are computed: the one thing in which executors differ."""
        return self.local_computation(partial, job)

    def local_computation(self, partial: Partial, job: Job, seconds: float | None = None) -> Computation:
        return LocalComputation(partial, self.storage, job, self._lanes, self._paces[partial.stored.key], seconds)

    def broker_status(self) -> dict[str, Any] | None:
        return None

    def count(self, catalog: Catalog) -> int:
        if population(catalog).attached and (counted := self.fetcher.count(catalog)) is not None:
            return counted
        return sum(self._results(self.run(Select(catalog, ()), keep_order=False), catalog, len))

    def process(self, catalog: Catalog) -> Report:
        return self._calculate(catalog, keeps_selection=True)[0]

    def table(self, catalog: Catalog) -> pa.Table:
        return as_table(catalog, self._results(self.run(everything(catalog)), catalog, _at_hand))

    def batches(self, catalog: Catalog) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """In bounded memory. Calculators run first where the schema needs their types."""
        types = {name: expr.type for name, expr in catalog.outputs.items()}
        if UNKNOWN in types.values() and population(catalog).attached:  # a second fetch could give other rows
            return (table := self.table(catalog)).schema, iter(table.to_batches())
        if UNKNOWN in types.values():
            types |= self._calculate(catalog)[1]
        ordered = list(types.values())
        schema = _schema(catalog, ordered)
        batches = self.run(everything(catalog)).results(lambda piece: _batch(piece.columns, schema, ordered))
        return schema, (batch for batch in batches if len(batch))

    def close(self) -> None:
        self._lanes.close()
        self.fetcher.backends.close()

    def columns(self, request: Select) -> list[Column]:
        pieces = self.run(request).results(_at_hand, keep_all=True)
        return list(map(concatenate, zip(*pieces, strict=True)))

    def _results(
        self, run: Run, catalog: Catalog, finish: Callable[[Piece], Result], keep: bool = False
    ) -> list[Result]:
        """All of them. Which sources passed is stored if that was slow to find, or if `keep` asks for it."""
        bottom, *steps = ancestry(run.root)
        criteria = [step.criterion for step in steps if isinstance(step, Filter)]
        keep &= not any(each.costly for each in criteria)  # their values are stored instead
        may_pay = keep or (not all(map(is_plain_test, criteria)) and getattr(steps[0], "rows", 0) >= _MANY_ROWS)
        if not (may_pay and criteria and bottom is population(catalog)) or any(isinstance(s, Ordered) for s in steps):
            return list(run.results(finish, keep_all=True))
        passed: list[tuple[int, Rows]] = []
        started, room = time.monotonic(), _MOST_KEPT_ROWS

        def noting(piece: Piece) -> Result:
            nonlocal room
            if (room := room - len(piece)) >= 0:
                own = piece.sources
                chunks = [own] if isinstance(own, Chunk) else key_chunks(own, bottom.first_keys)
                passed.extend((chunk.part, chunk.rows) for chunk in chunks)
            return finish(piece)

        found = list(run.results(lambda piece: (len(piece), noting(piece)), keep_all=True))
        is_slow = (seconds := time.monotonic() - started) >= _SLOW_SECONDS and not run.job.rows_done
        if (keep or is_slow) and sum(len(rows) for _, rows in passed) == sum(count for count, _ in found):
            self._selections.keep(catalog, cast(Ingested, bottom), passed, seconds)
        return [result for _, result in found]

    def _calculate(self, catalog: Catalog, keeps_selection: bool = False) -> tuple[Report, dict[str, Type]]:
        """Have every stored value that the catalog needs; gives the types that they showed."""
        keeps_rows = any(table.frozen for table in population(catalog).attached)
        costly = {name: expr for name, expr in catalog.outputs.items() if keeps_rows or expand(expr).costly}
        run = self.run(Select(catalog, tuple(costly.items())), keep_order=not _sorts_cheaply(catalog))
        run.only_stores = True
        found = self._results(
            run, catalog, lambda piece: (len(piece), [each.type for each in piece.columns]), keeps_selection
        )
        types = map(promote, zip(*(types for _, types in found), strict=True))
        return run.report(sum(rows for rows, _ in found)), dict(zip(costly, types, strict=True))


def executor_for(storage: Storage, broker: str | None) -> Executor:
    """Other packages add one for a broker's scheme through the entry point `targets.executors`."""
    if broker is None:
        return Executor(storage)
    for found in entry_points(group="targets.executors", name=str(broker).partition("://")[0]):
        executor: Executor = found.load()(storage, broker)
        return executor
    raise TargetsError("the broker is a URL such as redis://:password@host:6379/0")


def everything(catalog: Catalog) -> Select:
    return Select(catalog, tuple(catalog.outputs.items()))


def as_table(catalog: Catalog, pieces: list[list[Column]]) -> pa.Table:
    types = [promote(column.type for column in parts) for parts in zip(*pieces, strict=True)]
    schema = _schema(catalog, types)
    return pa.Table.from_batches([_batch(piece, schema, types) for piece in pieces if len(piece[0])], schema)


def _at_hand(piece: Piece) -> list[Column]:
    return [column.at_hand() for column in piece.columns]


def _sorts_cheaply(catalog: Catalog) -> bool:
    orders = (step for step in ancestry(catalog) if isinstance(step, Ordered))
    return not any(expand(key).costly for step in orders for key in step.expressions)


def _schema(catalog: Catalog, types: list[Type]) -> pa.Schema:
    attributes = (catalog.attribute(name) for name in catalog.outputs)
    typed = (a if a.type == type_ else replace(a, type=type_) for a, type_ in zip(attributes, types, strict=True))
    return pa.schema(list(map(_field, typed)), {"target": catalog.id})


def _batch(columns: list[Column], schema: pa.Schema, types: list[Type]) -> pa.RecordBatch:
    arrays = [column.widened(type_).to_arrow() for column, type_ in zip(columns, types, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
