"""How many rows each step of a transient graph has, and how many are missing, without running a calculator."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from pyroaring import BitMap

from targets.columns import Rows
from targets.execution.chunks import key_chunks
from targets.execution.computation import Computation
from targets.execution.executor import Executor
from targets.execution.invocation import cache_key
from targets.execution.run import Run
from targets.expressions.tree import Call, Expr, walk
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Ingested, Ordered, Select
from targets.model.edits import Patched
from targets.model.graph import Catalog, Target, ancestry, owners
from targets.model.populations import population
from targets.model.segments import Segment
from targets.planning.transient import Completed, Opened, Partial, Scan, partials
from targets.storage.cache import Cache, Shelf
from targets.storage.folder import Storage

_LAZY = ("and", "or", "case", "coalesce")


@dataclass(frozen=True)
class Count:
    rows: int
    exact: bool = True  # else an upper bound

    def __str__(self) -> str:
        return f"{'' if self.exact or not self.rows else 'at most '}{self.rows:,} row{'s' * (self.rows != 1)}"


def survey(executor: Executor, root: Select) -> dict[Target, Count]:
    """Steps are evaluated as far up as stored values allow. Above that, counts are upper bounds."""
    catalog, known, *above = ancestry(root)
    if not isinstance(catalog, Ingested):
        return _survey_combined(executor, root)
    counts: dict[Target, Count] = {}
    count = Count(known.rows)
    while above[0] is not root and (rows := _count_from_stored(executor, above[0])) is not None:
        known = above.pop(0)
        counts[known] = count = Count(rows)

    needs = _Needs(executor.storage)
    stops_early = any(isinstance(step, Ordered) and (not step.keys or step.limit == 0) for step in above)
    if any(expr.costly for step in above for expr in step.expressions):
        for chunks in _dry_run(executor, known).results(
            lambda piece: key_chunks(np.sort(piece.keys()), catalog.first_keys)
        ):
            for chunk in chunks:
                exact = not stops_early
                for step in above:
                    needs.add(step.expressions, catalog.parts[chunk.part].segment, chunk.rows.bitmap(), exact)
                    exact &= isinstance(step, Ordered) and step.limit is None
    for step in above:
        limit = step.limit if isinstance(step, Ordered) and step.limit is not None else count.rows
        counts[step] = count = Count(min(count.rows, limit), count.exact and not isinstance(step, Filter))

    for partial in partials(root):
        missing = sum(map(len, needs.missing[partial].values()))
        most = counts.get(partial.parent, Count(missing)).rows
        counts[partial] = Count(min(missing, most), partial not in needs.bounded)
        counts[partial.stored] = Count(stored_rows(executor.storage.cache, partial.stored.calculation))
    for partial in partials(root):
        if partial.calculator.scope == "neighbours":  # it reads its inputs beyond the selection
            counts = {step: count for step, count in counts.items() if step not in partials(partial)}
    return counts


def stored_rows(cache: Cache, calculation: Calculate) -> int:
    key, segments = cache_key(calculation), [part.segment for part in calculation.parent.parts]
    if calculation.reach == "neighbours" or not isinstance(calculation.parent, Ingested):
        return cache.held(key, segments)
    return sum(len(cache.covered(key, Shelf(segment), (0, segment.rows))) for segment in segments)


def _survey_combined(executor: Executor, root: Select) -> dict[Target, Count]:
    """Only the steps that stored matches and values settle have counts; for the others, not even a bound is cheap."""
    counts: dict[Target, Count] = {}
    pending = [root]
    for plan in pending:
        steps = ancestry(plan)
        pending += steps[0].plans if isinstance(steps[0], Opened) else []
        for step in (
            each for each in steps if not isinstance(each, Ingested | Scan) and (each is root or each is not plan)
        ):
            if (rows := _count_from_stored(executor, step.parent if step is root else step)) is None:
                break
            counts[step] = Count(rows)
    for partial in partials(root):
        counts[partial.stored] = Count(stored_rows(executor.storage.cache, partial.stored.calculation))
    return counts


class _WouldComputeError(Exception):
    pass


def _refuse() -> NoReturn:
    raise _WouldComputeError


class _Refusing(Computation):
    def compute_rows(self, *_: Any) -> NoReturn:
        raise _WouldComputeError

    def compute_whole(self, *_: Any) -> NoReturn:
        raise _WouldComputeError


def _dry_run(executor: Executor, step: Catalog) -> Run:
    run = executor.run_plan(Select(step, ()), lambda partial, job: _Refusing(partial, executor.storage, job))
    run.before_matching = _refuse
    return run


def _count_from_stored(executor: Executor, step: Catalog) -> int | None:
    try:
        return sum(_dry_run(executor, step).results(len))
    except _WouldComputeError:
        return None


class _Needs:
    """The sources that each partial Target may have to compute."""

    def __init__(self, storage: Storage) -> None:
        self._cache, self._edited = storage.cache, storage.segments.edited
        self.missing: defaultdict[Partial, defaultdict[Segment, BitMap]] = defaultdict(lambda: defaultdict(BitMap))
        self.bounded: set[Partial] = set()

    def add(self, exprs: tuple[Expr, ...], segment: Segment, sources: BitMap, exact: bool) -> None:
        exact &= not any(isinstance(expr, Call) and expr.op in _LAZY and expr.costly for expr in walk(exprs))
        for partial in (owner.partial for owner in owners(exprs) if isinstance(owner, Completed)):
            missing = {segment: self._lacking(partial, segment, sources)}
            if missing[segment] and partial.calculator.scope == "catalog":
                missing = {
                    each: BitMap(range(each.rows)) for each in (part.segment for part in population(partial).parts)
                }
            for where, lacking in missing.items():
                if new := lacking - self.missing[partial][where]:
                    self.missing[partial][where] |= new
                    self.bounded |= set() if exact else {partial}
                    self.add(partial.inputs, where, new, exact)

    def _lacking(self, partial: Partial, segment: Segment, sources: BitMap) -> BitMap:
        if not sources or partial.calculator.scope == "neighbours":
            self.bounded |= {partial} if sources else set()
            return sources
        key, span = partial.stored.key, (sources.min(), sources.max() + 1)
        lacking, reads = (
            sources - self._cache.covered(key, Shelf(segment), span),
            partial.stored.calculation.edited_reads,
        )
        if not (reads and isinstance(segment, Patched) and partial.calculator.scope == "row"):
            return lacking
        touched = sources & Rows(self._edited.marks(segment, reads[0].places).positions).bitmap()
        versions = segment.catalog.versions(reads[0].places)
        anew = touched - self._cache.covered(key, Shelf(segment, f".{versions[-1]}.0"), span)
        self.bounded |= {partial} if anew and len(versions) > 1 else set()  # an earlier version may have them
        return (lacking - touched) | anew
