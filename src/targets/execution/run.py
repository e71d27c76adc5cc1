"""Processing one transient graph."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from targets.columns import Array, Column, Rows, concatenate
from targets.errors import TargetsError
from targets.execution import chunks, ordering
from targets.execution.chunks import Chunk, Task
from targets.execution.computation import Computation, Need
from targets.execution.invocation import Outputs
from targets.execution.job import Job
from targets.expressions.evaluation import Evaluator
from targets.expressions.selection import passing
from targets.expressions.tree import Expr, Ref
from targets.model.catalogs import Filter, Ordered, Select, population
from targets.model.graph import Catalog
from targets.model.segments import Segment
from targets.planning.transient import Completed, Partial, Scan
from targets.progress import Progress
from targets.storage.folder import Storage
from targets.threads import ordered_map

Result = TypeVar("Result")


@dataclass(frozen=True)
class Piece:
    """Some sources of a result, with the values that were asked for."""

    sources: Chunk | Array  # or their keys
    columns: list[Column]

    def __len__(self) -> int:
        return len(self.sources.rows if isinstance(self.sources, Chunk) else self.sources)

    def keys(self) -> Array:
        return self.sources.keys() if isinstance(self.sources, Chunk) else self.sources

    def chunks(self) -> list[Chunk]:
        return [self.sources] if isinstance(self.sources, Chunk) else chunks.key_chunks(np.sort(self.sources))


@dataclass(frozen=True)
class Report:
    """Rows by attribute, for those whose values are stored. An attribute that is not listed counts 0."""

    rows: int
    computed: Counter[str]
    reused: Counter[str]

    def __str__(self) -> str:
        names = dict.fromkeys([*self.computed, *self.reused])
        lines = [f"{name}: {self.computed[name]:,} computed, {self.reused[name]:,} reused" for name in names]
        return "\n".join([f"{self.rows:,} rows", *lines])


class Run:
    def __init__(self, root: Select, storage: Storage, computations: dict[str, Computation], job: Job) -> None:
        self.root, self._storage, self._computations, self.job = root, storage, computations, job
        self._segments = population(root).segments

    def results(self, finish: Callable[[Piece], Result], *, keep_all: bool = False) -> Iterator[Result]:
        """In row order, and at least one. `finish` runs on the task's thread."""
        with self.working():
            yield from self._stream(self.root.parent, self.root.expressions, finish, keep_all=keep_all)

    @property
    def chunk_rows(self) -> int:
        return chunks.chunk_rows(self.root, False)

    def candidates(self) -> tuple[chunks.Candidates, list[Expr]]:
        """For a consumer that picks its own tasks: the sources that may be in the result, and what they must pass."""
        sources, criteria = _unfiltered(self.root.parent)
        if isinstance(sources, Ordered):
            return chunks.Candidates.of_keys(self._ranked(sources)), criteria
        assert isinstance(sources, Scan)
        return chunks.Candidates.of_scan(sources), criteria

    def nothing(self, exprs: Sequence[Expr] | None = None) -> Piece:
        """No rows, in the right types."""
        return self.process(Task(0, [Rows.between(0, 0)]), [], self.root.expressions if exprs is None else exprs)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Ends the job, however the work ends."""
        failure = None
        try:
            yield
        except BaseException as error:
            failure = error
            if self.job.was_cancelled and isinstance(error, CancelledError):
                raise TargetsError(f"the job {self.job.id:.12} was cancelled; the finished rows are stored") from None
            raise
        finally:
            self.job.end(failure)
            del failure  # it holds this frame
            for computation in self._computations.values():
                computation.close()

    def report(self, rows: int) -> Report:
        computed: Counter[str] = Counter()
        reused: Counter[str] = Counter()
        for each in self._computations.values():
            for counts, total in zip((computed, reused), each.totals(), strict=True):
                counts.update(dict.fromkeys((attribute.name for attribute in each.calculator.provides), total))
        return Report(rows, +computed, +reused)

    def process(self, task: Task, criteria: Sequence[Expr], exprs: Sequence[Expr]) -> Piece:
        """The chunk task: all that any executor has to run."""
        segment = self._segments[task.segment]
        evaluator, runs = self._evaluator(segment), task.runs

        def extremes(ref: Ref, rows: Rows) -> tuple[Column, Column] | None:
            return self._storage.segments.column(segment, ref.name).extremes(rows, ref.type)

        if criteria and not criteria[0].costly:
            runs, criteria = [passing(criteria[0], run, evaluator, extremes) for run in runs], criteria[1:]
        rows = Rows.join(runs)
        for criterion in criteria:
            rows = rows.where(evaluator.where(criterion, rows))
        return Piece(Chunk(task.segment, rows), [evaluator.values(expr, rows) for expr in exprs])

    def _evaluator(self, segment: Segment) -> Evaluator:
        latest: dict[Completed, tuple[Rows, Outputs]] = {}  # a calculator's outputs come together

        def read(ref: Ref, rows: Rows) -> Column:
            if self.job.stop.done():
                raise CancelledError
            if not isinstance(ref.owner, Completed):
                return self._storage.segments.column(segment, ref.name).read(rows).cast(ref.type)
            if ref.owner not in latest or latest[ref.owner][0] is not rows:
                latest[ref.owner] = rows, self._complete(ref.owner.partial, segment, rows)
            column = latest[ref.owner][1][ref.name]
            return column if ref.type.is_open else column.cast(ref.type)

        return Evaluator(read)

    def _stream(
        self,
        sources: Catalog,
        exprs: Sequence[Expr],
        finish: Callable[[Piece], Result],
        *,
        keep_all: bool = False,
        until: int | None = None,
        nested: bool = False,
    ) -> Generator[Result, None, None]:
        """With `until`, the consumer stops at that many rows, and little more than it needs is processed."""
        sources, criteria = _unfiltered(sources)
        most = chunks.chunk_rows(self.root, keep_all and not until and isinstance(sources, Scan))
        tasks: Iterator[Any]  # or keys in the order that is wanted
        if isinstance(sources, Ordered):
            keys = self._ranked(sources)
            size = min(most, max(until, 64)) if until else most
            tasks, total = (keys[start : start + size] for start in range(0, len(keys), size)), len(keys)
        else:
            assert isinstance(sources, Scan)
            scanned, total = chunks.scan_tasks(sources, most), sources.rows
            tasks = chunks.gradually(scanned, until) if until else scanned
        if not total or until == 0:
            yield finish(self.nothing(exprs))
            return

        def step(task: Any) -> Result:
            piece = (self.process if isinstance(task, Task) else self._process_in_order)(task, criteria, exprs)
            progress.advance(len(task))
            return finish(piece)

        with closing(Progress("scanning", total)) as progress:
            # Inside a task, cancelling would let an earlier task's CancelledError hide the real error
            cancel = (lambda: None) if nested else self.job.cancel
            yield from ordered_map(
                step, tasks, threads=1 if until else None, ahead=64 if keep_all else 2, cancel=cancel
            )

    def _process_in_order(self, keys: Array, criteria: Sequence[Expr], exprs: Sequence[Expr]) -> Piece:
        order = np.argsort(keys)
        ascending = keys[order]
        pieces = [self.process(Task(c.segment, [c.rows]), criteria, exprs) for c in chunks.key_chunks(ascending)]
        kept = np.concatenate([piece.keys() for piece in pieces])
        back = np.argsort(order[np.searchsorted(ascending, kept)])
        columns = zip(*(piece.columns for piece in pieces), strict=True)
        return Piece(kept[back], [concatenate(parts).take(back) for parts in columns])

    def _ranked(self, ordered: Ordered) -> Array:
        """The keys of its sources, in its order."""
        limit, descending = ordered.limit, [down for _, down in ordered.keys]
        if descending and limit != 0:

            def finish(piece: Piece) -> list[Column]:
                return ordering.contenders([*piece.columns, Column.of(piece.keys())], descending, limit)

            return ordering.ranked(self._stream(ordered.parent, ordered.expressions, finish), descending, limit)
        found: list[Array] = []
        with closing(self._stream(ordered.parent, [], Piece.keys, until=limit)) as stream:
            for keys in stream:
                found.append(keys)
                if limit is not None and sum(map(len, found)) >= limit:
                    break
        return np.concatenate(found)[:limit]

    def _complete(self, partial: Partial, segment: Segment, rows: Rows) -> Outputs:
        """The stored values for these rows, and the partial Target's for the rest."""

        def inputs(missing: Rows) -> list[Column]:
            evaluator = self._evaluator(segment)
            return [evaluator.values(expr, missing) for expr in partial.inputs]

        def all_inputs() -> Iterator[list[Column]]:
            return self._stream(partial.parent, partial.inputs, lambda piece: piece.columns, nested=True)

        return self._computations[partial.stored.key].complete(Need(segment, rows, inputs, all_inputs, rows.bitmap()))


def _unfiltered(sources: Catalog) -> tuple[Catalog, list[Expr]]:
    criteria: list[Expr] = []
    while isinstance(sources, Filter):
        criteria.insert(0, sources.criterion)
        sources = sources.parent
    return sources, criteria
