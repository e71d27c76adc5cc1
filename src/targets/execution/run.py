"""Processing one transient graph."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from functools import partial as bound
from typing import Any, TypeVar, cast

import numpy as np

from targets.columns import Array, Column, Rows
from targets.errors import TargetsError
from targets.execution import chunks, ordering
from targets.execution.chunks import Chunk, Task
from targets.execution.completing import completed
from targets.execution.computation import Computation
from targets.execution.invocation import Outputs
from targets.execution.job import Job
from targets.execution.pieces import Piece, Report, piece_in_order, piece_of
from targets.execution.shelving import Ledger
from targets.execution.spaces import IngestedSpace, Reader, Selection, Space, StackedSpace
from targets.expressions.tree import Expr, Ref
from targets.model.attached import Fetched
from targets.model.catalogs import Filter, Ordered, Select
from targets.model.graph import Catalog, ancestry
from targets.model.populations import Population
from targets.planning.transient import Completed, Listed, Matching, Partial, Scan, Stacking
from targets.progress import Progress
from targets.storage.folder import Storage
from targets.threads import ordered_map

Result = TypeVar("Result")
_FEW_ROWS = 1 << 17


class Run:
    def __init__(self, root: Select, storage: Storage, computations: dict[str, Computation], job: Job) -> None:
        self.root, self.storage, self._computations, self.job = root, storage, computations, job
        self.before_matching: Callable[[], None] = lambda: None  # it may refuse
        self.only_stores = False  # its values are not looked at
        self.fetched: list[Fetched] = []
        self._made: dict[tuple[str, int], Any] = {}
        self._making: dict[tuple[str, int], threading.Lock] = {}
        self._ledgers: dict[str, tuple[Population, str, Ledger]] = {}

    def results(self, finish: Callable[[Piece], Result], *, keep_all: bool = False) -> Iterator[Result]:
        """In row order, and at least one. `finish` runs on the task's thread."""
        with self.working():
            sources = self.root.parent
            if self.only_stores and self._computations and isinstance(_unfiltered(sources)[0], Scan | Listed):
                yield from self._stream(sources, (), lambda piece: finish(self._stored(piece)), keep_all=keep_all)
            else:
                yield from self._stream(sources, self.root.expressions, finish, keep_all=keep_all)

    def _stored(self, piece: Piece) -> Piece:
        """With columns that tell only the types, so that stored values need not be put together."""
        chunk = cast(Chunk, piece.sources)
        reader, stored, columns = self.space.reader(chunk.part), dict[Completed, Outputs](), []
        for expr in self.root.expressions:
            if isinstance(expr, Ref) and isinstance(owner := expr.owner, Completed):
                if owner not in stored:
                    stored[owner] = self.complete(owner.partial, reader, chunk.rows, is_read=False)
                column = stored[owner][expr.name]
                columns.append(column if expr.type.is_open else column.cast(expr.type))
            else:
                columns.append(reader.evaluator.values(expr, chunk.rows))
        return Piece(chunk, columns)

    @property
    def space(self) -> Space:
        return self._space(self.root.parent)

    @property
    def chunk_rows(self) -> int:
        return self.space.most_rows(chunks.chunk_rows(self.root, False))

    def candidates(self) -> tuple[chunks.Candidates, list[Expr]]:
        """For a consumer that picks its own tasks: the rows that may lead to the result, and what they must pass."""
        selection = self.select(self.root.parent)
        if selection.listed is None:
            return chunks.Candidates.of_blocks(selection.blocks), list(selection.criteria)
        listed = zip(selection.listed, self.space.population.parts, strict=True)
        positions = [np.unique(numbers >> part.bits) for numbers, part in listed]
        return chunks.Candidates.of_positions(positions), list(selection.criteria)

    def nothing(self, exprs: Sequence[Expr] | None = None) -> Piece:
        """No rows, in the right types."""
        return self.evaluate(0, Rows.between(0, 0), self.root.expressions if exprs is None else exprs)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Ends the job, however the work ends."""
        failure = None
        try:
            yield
        except BaseException as error:
            failure = error
            if self.job.was_cancelled and isinstance(error, CancelledError):
                what = f"the job {self.job.id:.12}" if self.job.id else "the request"
                raise TargetsError(f"{what} was cancelled; the finished rows are stored") from None
            raise
        finally:
            self.job.end(failure)
            del failure  # it holds this frame
            for computation in self._computations.values():
                computation.close()
            for each in self.fetched:
                each.release()
            self._made.clear()  # they refer back to the run, and may hold large arrays

    def report(self, rows: int) -> Report:
        computed: Counter[str] = Counter()
        reused: Counter[str] = Counter()
        ledgers = [(own.name, each.ledger) for each in self._computations.values() for own in each.calculator.provides]
        for match, name, ledger in self._ledgers.values():
            is_ours = match == getattr(ancestry(self.root)[0], "population", None)
            ledgers.append((name if is_ours else getattr(match, "prefix", "") + name, ledger))
        for name, ledger in ledgers:
            new, old = ledger.totals()
            computed[name], reused[name] = computed[name] + new, reused[name] + old
        return Report(rows, +computed, +reused)

    def process(self, task: Task, criteria: Sequence[Expr], exprs: Sequence[Expr]) -> Piece:
        return self._process(self.select(self.root.parent), task, criteria, exprs)

    def evaluate(self, part: int, rows: Rows, exprs: Sequence[Expr]) -> Piece:
        """For sources that are known to be in the result."""
        return piece_of(self.space.reader(part), rows, exprs)

    def select(self, sources: Catalog) -> Selection:
        def selection() -> Selection:
            (bottom, criteria), space = _unfiltered(sources), self._space(sources)
            if isinstance(bottom, Ordered):
                keys = np.sort(self._ranked(bottom))
                return Selection(space, criteria, chunks.numbers_by_part(keys, space.population.first_keys))
            return Selection(space, criteria, bottom.members.arrays() if isinstance(bottom, Listed) else None)

        return self._once("selection", sources, selection)

    def columns(self, sources: Catalog, exprs: Sequence[Expr]) -> Iterator[tuple[Chunk, list[Column]]]:
        """From within a task: in sky order."""
        return self._scan(
            self.select(sources), exprs, lambda piece: (cast(Chunk, piece.sources), piece.columns), nested=True
        )

    def ledger(self, key: str, match: Population, attribute: str) -> Ledger:
        return self._ledgers.setdefault(key + attribute, (match, attribute, Ledger()))[2]

    def complete(self, partial: Partial, reader: Reader, rows: Rows, is_read: bool = True) -> Outputs:
        around = None
        if partial.calculator.scope == "neighbours":
            from targets.execution.matching.surroundings import Surroundings  # it loads Numba

            around = self._once("surroundings", partial, lambda: Surroundings(self, partial))
        return completed(partial, self._computations[partial.stored.key], reader, rows, around, is_read)

    def _once(self, kind: str, node: Catalog, make: Callable[[], Result]) -> Result:
        if (key := (kind, id(node))) not in self._made:
            with self._making.setdefault(key, threading.Lock()):
                if key not in self._made:
                    self._made[key] = make()
        return cast(Result, self._made[key])

    def _space(self, sources: Catalog) -> Space:
        while not isinstance(sources, Scan | Matching | Stacking):
            sources = cast(Catalog, sources.parent)
        return self._once("space", sources, bound(self._opened, sources))

    def _opened(self, bottom: Scan | Matching | Stacking) -> Space:
        if isinstance(bottom, Matching):
            from targets.execution.matching.matches import MatchSpace  # it loads Numba

            return MatchSpace(self, bottom)
        return IngestedSpace(self, bottom) if isinstance(bottom, Scan) else StackedSpace(self, bottom)

    def _process(self, selection: Selection, task: Task, criteria: Sequence[Expr], exprs: Sequence[Expr]) -> Piece:
        """The chunk task."""
        reader = selection.space.bundle_reader(task.bundle) if task.bundle else selection.space.reader(task.part)
        piece = piece_of(reader, selection.admit(reader, task.runs, criteria), exprs)
        return Piece(piece.keys(), piece.columns) if task.bundle else piece

    def _stream(
        self,
        sources: Catalog,
        exprs: Sequence[Expr],
        finish: Callable[[Piece], Result],
        *,
        keep_all: bool = False,
        until: int | None = None,
    ) -> Generator[Result, None, None]:
        """With `until`, the consumer stops at that many rows, and little more than it needs is processed."""
        ordered, criteria = _unfiltered(sources)
        if not isinstance(ordered, Ordered):
            return self._scan(self.select(sources), exprs, finish, keep_all=keep_all, until=until)
        keys, most, space = self._ranked(ordered), chunks.chunk_rows(self.root, False), self._space(sources)
        size = min(most, max(until, 64)) if until else most
        tasks = (keys[start : start + size] for start in range(0, len(keys), size))
        process = bound(piece_in_order, space, criteria=criteria, exprs=exprs)
        return self._run(space, exprs, process, tasks, len(keys), finish, keep_all, until, False)

    def _scan(
        self,
        selection: Selection,
        exprs: Sequence[Expr],
        finish: Callable[[Piece], Result],
        *,
        keep_all: bool = False,
        until: int | None = None,
        nested: bool = False,
    ) -> Generator[Result, None, None]:
        space = selection.space
        most = space.most_rows(chunks.chunk_rows(self.root, keep_all and not until and space.is_plain))
        is_by_segment = nested or until or self._computations  # as stored values are
        bundles = [] if is_by_segment or not space.bundles else selection.bundles(exprs, self.chunk_rows)
        tasks = chunks.scan_tasks(selection.blocks, most, bundles=bundles)
        process = bound(self._process, selection, criteria=selection.criteria, exprs=exprs)
        tasks = chunks.gradually(tasks, until) if until else tasks
        return self._run(space, exprs, process, tasks, selection.rows, finish, keep_all, until, nested)

    def _run(
        self,
        space: Space,
        exprs: Sequence[Expr],
        process: Callable[[Any], Piece],
        tasks: Iterator[Any],
        total: int,
        finish: Callable[[Piece], Result],
        keep_all: bool,
        until: int | None,
        nested: bool,
    ) -> Generator[Result, None, None]:
        if not total or until == 0:
            yield finish(piece_of(space.reader(0), Rows.between(0, 0), exprs))
            return

        is_small = total <= _FEW_ROWS and space.is_plain and not self._computations  # as many appends make many tasks

        def step(task: Any) -> Result:
            if self.job.stop.done():
                raise CancelledError
            piece = process(task)
            progress.advance(len(task))
            return finish(piece)

        with closing(Progress("scanning", total)) as progress:
            # Inside a task, cancelling would let an earlier task's CancelledError hide the real error
            cancel = (lambda: None) if nested else self.job.cancel
            threads, helping = 1 if until or is_small else None, keep_all and space.is_plain and not self._computations
            yield from ordered_map(
                step, tasks, threads=threads, ahead=64 if keep_all else 2, cancel=cancel, helping=helping
            )

    def _ranked(self, ordered: Ordered) -> Array:
        """The keys of its sources, in its order."""
        limit, descending = ordered.limit, [down for _, down in ordered.keys]
        if descending and limit != 0:

            def finish(piece: Piece) -> list[Column]:
                if (places := ordering.contenders(piece.columns, descending, limit)) is not None:
                    return [*(column.take(places) for column in piece.columns), Column.of(piece.keys_at(places))]
                return [*piece.columns, Column.of(piece.keys())]

            return ordering.ranked(self._stream(ordered.parent, ordered.expressions, finish), descending, limit)
        found: list[Array] = []
        with closing(self._stream(ordered.parent, [], Piece.keys, until=limit)) as stream:
            for keys in stream:
                found.append(keys)
                if limit is not None and sum(map(len, found)) >= limit:
                    break
        return np.concatenate(found)[:limit]


def _unfiltered(sources: Catalog) -> tuple[Catalog, list[Expr]]:
    criteria: list[Expr] = []
    while isinstance(sources, Filter):
        criteria.insert(0, sources.criterion)
        sources = sources.parent
    return sources, criteria
