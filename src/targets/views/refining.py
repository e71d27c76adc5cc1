"""Making a view: first from ever larger uniform samples, and then in one sweep over all the rows.

`exact` is the same sweep, with no samples unless an axis needs its range, so the last frame equals it to the bit.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from targets.columns import Array
from targets.execution.chunks import Chunk, Task
from targets.execution.computation import OutOfTimeError
from targets.execution.executor import Executor
from targets.execution.pieces import Piece, Report
from targets.execution.spaces import stored_limits
from targets.expressions.evaluation import is_plain_test
from targets.expressions.selection import GROUP_ROWS
from targets.expressions.tree import Expr, Ref, conjunction, conjuncts, refs
from targets.model.catalogs import Ingested
from targets.model.views import Axis, Binned, Reducing
from targets.planning.transient import reads
from targets.progress import Progress
from targets.threads import core_count, ordered_map
from targets.views import bounds, sampling
from targets.views.cells import Cells, Pixels, cells_of
from targets.views.framing import in_ranges, rows_in_view
from targets.views.sampling import Placed, Sample
from targets.views.summary import Summary
from targets.views.tally import Tally
from targets.views.tempo import FRAME_SECONDS, Tempo

UNIT_ROWS = 1 << 19  # lanes take these in turn
BOUNDS_ROWS, BOUNDS_LEVEL = 8192, 3  # ranges come from the first sample with more rows, down to one row in 4**3
_FIRST_ROWS = 16
_SURE_ROWS = 256  # so many are read however long that takes
_MOST_PLAIN = 1 << 19  # to sample where no calculator runs, since the sweep is then quick
_ALWAYS_SAMPLED = 1 << 14  # rows; with more, the first frame is a sample however quick the rest
_LANE_BYTES = 1 << 30  # for all lanes' cells


class Refinement:
    def __init__(self, view: Reducing, executor: Executor) -> None:
        self._view, self._storage = view, executor.storage
        self._run = executor.run(rows_in_view(view), keep_order=False)
        self._exprs, self._keys = self._run.root.expressions, len(view.keys)
        self._axes: tuple[Axis, ...] = view.axes if isinstance(view, Binned) else ()
        self._tally: Tally | None = None  # until the ranges are known
        self._waiting: list[list[Placed]] = []  # each lane's rows, while there is no tally
        self._provisional: tuple[int, Cells] | None = None
        self._is_awaited = False  # its first frame
        self._sample_alone: Callable[[], Summary] | None = None

    def cancel(self) -> None:
        """From any thread."""
        self._run.job.cancel()

    def report(self) -> Report:
        return self._run.report(0)

    def worth(self, seconds: float) -> float:
        """Those of the seconds that it took which keeping it would save. Few rows are slow only while code loads."""
        return seconds if self._run.job.rows_done else min(seconds, self._total * 1e-6)

    def exact(self) -> Summary:
        with self._run.working():
            self._begin(first_rows=4 * BOUNDS_ROWS)
            while self._needs_bounds():
                self._sample_more(self._total)
            with closing(Progress("scanning", self._total)) as progress:
                self._sweep(self._total, progress)
            return self._finish()

    def frames(self, first_seconds: float) -> Iterator[Summary]:
        tempo, self._is_awaited = Tempo(_FIRST_ROWS, first_seconds), True
        with self._run.working():
            self._begin(first_rows=_FIRST_ROWS)
            if first_seconds < FRAME_SECONDS and not self._is_costly:
                self._hurry(tempo)
            while min(self._cursors) < self._total:
                was_sampling = self._is_sampling()
                self._step(tempo, was_sampling)
                is_last_chance = was_sampling and not self._is_sampling() and self._total > _ALWAYS_SAMPLED
                if min(self._cursors) < self._total and self._sample.complete_level and tempo.is_due(is_last_chance):
                    started, self._is_awaited = time.monotonic(), False
                    frame = self._estimate()
                    tempo.pause(time.monotonic() - started)
                    yield frame
                    tempo.resume()
            last = self._finish()
        yield last

    def _hurry(self, tempo: Tempo) -> None:
        """There is no time to feel the way up from a few rows. Whole levels follow, unless reads are slow."""
        self._sample, self._run.job.deadline = Sample(self._total, _SURE_ROWS), tempo.deadline
        with suppress(OutOfTimeError):
            while self._sample.taken <= BOUNDS_ROWS // 4 and self._sample.level > 2:
                self._sample_more(self._total)
        tempo.rows = max(16 * self._sample.taken, _SURE_ROWS) if self._sample.complete_level else 8 * BOUNDS_ROWS

    def _begin(self, first_rows: int) -> None:
        self._candidates, criteria = self._run.candidates()
        is_kept = getattr(self._run.space.population, "is_kept", None)
        tested = self._worth_testing([each for each in criteria if each != is_kept])
        self._criteria, self._total = list(tested), len(self._candidates)
        if is_kept in criteria:
            self._criteria.insert(criteria.index(is_kept), is_kept)
        self._is_costly = not self._run.space.is_plain or any(expr.costly for expr in (*criteria, *self._exprs))
        stored = [expr for expr in self._exprs if isinstance(expr, Ref) and isinstance(expr.owner, Ingested)]
        self._stored = stored if len(stored) == len(self._exprs) and not tested else []  # all that it reads
        cells = cells_of(self._view)
        affordable = _LANE_BYTES // (32 * len(self._view.reductions) * max(math.prod(cells.shape), 1))
        most = min(self._run.chunk_rows, UNIT_ROWS)
        lanes = max(min(core_count(), 2 * self._total // most, affordable), 1)
        units = lanes * max(-(-self._total // (lanes * most)), 1)  # as many for each lane
        self._unit = min(most, (self._total // (units * GROUP_ROWS) + 1) * GROUP_ROWS)
        self._cursors, self._waiting = [0] * lanes, [[] for _ in range(lanes)]
        self._sample = Sample(self._total, first_rows)
        if all(axis.range for axis in self._axes):
            self._tally = Tally(self._view, cells, lanes)

    def _worth_testing(self, criteria: list[Expr]) -> list[Expr]:
        """Without the ranges, where they would spare nothing: pixels leave those rows out anyway."""
        if not (
            self._axes and all(axis.range for axis in self._axes) and isinstance(self._run.space.population, Ingested)
        ):
            return criteria
        ranges, reduced = in_ranges(self._axes, self._exprs), self._exprs[self._keys :]
        calculated = {ref for ref in refs(self._exprs) if ref.costly}
        while criteria and all(isinstance(expr, Ref) for expr in reduced):
            rest = [part for part in conjuncts(criteria[-1]) if part not in ranges]
            if not (calculated <= set(refs(criteria)) and all(map(is_plain_test, rest))):
                break
            if rest:
                return [*criteria[:-1], conjunction(rest)]
            criteria = criteria[:-1]
        return criteria

    def _needs_bounds(self) -> bool:
        return self._tally is None and self._sample.level >= BOUNDS_LEVEL

    def _is_sampling(self) -> bool:
        if self._needs_bounds() or not self._sample.is_between_levels:
            return True
        level, most = self._sample.level, sampling.MOST_HELD
        if not self._is_costly:
            return level >= 2 and self._total >> 2 * level <= _MOST_PLAIN
        return level >= 1 and 4 * self._sample.rows <= most and self._total >> 2 * level <= 8 * most

    def _step(self, tempo: Tempo, is_sampling: bool) -> None:
        job, started = self._run.job, time.monotonic()
        job.deadline, computed = tempo.deadline, job.rows_done
        if job.stop.done():
            raise CancelledError
        try:
            rows = self._sample_more(tempo.rows) if is_sampling else self._sweep(min(self._cursors) + tempo.rows)
        except OutOfTimeError:  # from rows that were stored, or left out, into rows that cost more
            tempo.overran(job.rows_done - computed if self._is_costly else _SURE_ROWS)
        else:
            tempo.record(rows, time.monotonic() - started, computed=job.rows_done > computed)

    def _sample_more(self, rows: int) -> int:
        done = self._sample.grow(rows, self._fetched)
        if self._tally is None and self._sample.is_between_levels and self._sample.complete_level >= BOUNDS_LEVEL:
            keys = self._sample.of_complete_level.columns[: self._keys]
            if np.count_nonzero(bounds.drawable(self._axes, keys)) > BOUNDS_ROWS:
                self._tally = Tally(self._view, self._sampled_pixels(), len(self._cursors))
        return done

    def _fetched(self, places: Array) -> list[Placed]:
        if self._is_awaited:
            self._read_ahead(places)
        pieces = self._process_all(self._candidates.tasks_at(places, self._unit))
        return [self._hold(piece) for piece in pieces] or [self._nothing()]

    def _read_ahead(self, places: Array) -> None:
        """Gives up as soon as it shows that the stored inputs of these rows cannot be read before the deadline.

        In a large catalog each sampled row has a block to itself, which may have yet to be read from disk and checked.
        """
        inputs = [ref for ref in reads(self._run.root) if ref.owner == self._run.space.population]
        done, rows = 0, _SURE_ROWS
        while inputs and self._run.space.is_plain and len(places) > _SURE_ROWS and done < len(places):
            started = time.monotonic()
            for task in self._candidates.tasks_at(places[done : done + rows], self._unit):
                self._run.evaluate(task.part, task.runs[0], inputs)
            done, now = done + rows, time.monotonic()
            next_rows = min(
                4 * _SURE_ROWS, len(places) - done
            )  # few, since quick rows may be ones that were read before
            if next_rows > 0 and now + (now - started) * next_rows / rows > self._run.job.deadline:
                raise OutOfTimeError
            rows = next_rows

    def _process_all(self, tasks: list[Task]) -> list[Piece]:
        def attempt(task: Task) -> Piece | None:
            with suppress(OutOfTimeError):
                return self._run.process(task, self._criteria, self._exprs)
            return None

        pieces = [piece for piece in ordered_map(attempt, tasks, ahead=8, cancel=self.cancel) if piece is not None]
        if len(pieces) < len(tasks):
            raise OutOfTimeError
        return pieces

    def _sampled_pixels(self) -> Cells:
        if not self._provisional or self._provisional[0] != self._sample.complete_level:
            limits = [stored_limits(self._storage, key) for key in self._exprs[: self._keys]]
            axes = bounds.bounded(self._axes, self._sample.of_complete_level.columns, limits)
            self._provisional = self._sample.complete_level, Pixels(axes)
        return self._provisional[1]

    def _sweep(self, limit: int, progress: Progress | None = None) -> int:
        """Every lane up to this place among the candidates."""
        start, limit = min(self._cursors), min(limit, self._total)
        failures: list[BaseException] = []

        def sweep_lane(lane: int) -> None:
            try:
                for first, last in self._stretches(lane, limit):
                    self._add(lane, first, last)
                    self._cursors[lane] = last
                    if progress:
                        progress.advance(last - first)
                self._cursors[lane] = max(self._cursors[lane], limit)
            except Exception as error:
                failures.append(error)
                if not isinstance(error, OutOfTimeError):
                    self.cancel()

        list(ordered_map(sweep_lane, range(len(self._cursors)), cancel=self.cancel, helping=not self._is_costly))
        if failures:
            raise min(
                failures, key=lambda each: 2 if isinstance(each, OutOfTimeError) else isinstance(each, CancelledError)
            )
        return limit - start

    def _stretches(self, lane: int, limit: int) -> Iterator[tuple[int, int]]:
        lanes, cursor = len(self._cursors), self._cursors[lane]
        unit = cursor // self._unit
        for start in range((unit + (lane - unit) % lanes) * self._unit, limit, lanes * self._unit):
            if max(start, cursor) < min(start + self._unit, limit):
                yield max(start, cursor), min(start + self._unit, limit)

    def _add(self, lane: int, first: int, last: int) -> None:
        if self._run.job.stop.done():
            raise CancelledError
        if self._tally and self._stored:
            self._add_stored(self._tally, lane, self._candidates.tasks(first, last, apart=False))
            return
        tasks = self._candidates.tasks(first, last, apart=not (self._criteria or self._is_costly))
        for piece in [self._run.process(task, self._criteria, self._exprs) for task in tasks]:  # all, or none
            if self._tally is None:
                self._waiting[lane].append(self._hold(piece))
            elif len(piece):
                self._tally.add(piece.columns, len(piece), lane)

    def _add_stored(self, tally: Tally, lane: int, tasks: list[Task]) -> None:
        """A zoom has a dozen short runs, and a chunk task for each would take a fifth of its time."""
        segments, catalog = self._storage.segments, cast(Ingested, self._run.space.population)
        bundles = {part: bundle for bundle in catalog.bundles for part in bundle}
        for bundle, own in itertools.groupby(tasks, lambda task: bundles.get(task.part)):
            positions = []
            for task in own:
                segment = catalog.parts[task.part].segment
                runs = segments.edited.without_dropped(segment, task.runs)
                if bundle:
                    first = catalog.first_keys[task.part] - catalog.first_keys[bundle.start]
                    positions += [run.positions() + first for run in runs]
                    continue
                readers = [(segments.column(segment, ref.name).read, ref.type) for ref in self._stored]
                for run in runs:
                    tally.add([read(run).cast(type_) for read, type_ in readers], len(run), lane)
            if positions:
                index = np.concatenate(positions)
                tally.add(
                    [segments.bundled(catalog, bundle, ref.name).take(index) for ref in self._stored], len(index), lane
                )

    def _hold(self, piece: Piece) -> Placed:
        chunk = cast(Chunk, piece.sources)
        positions = chunk.rows.positions() >> self._run.space.population.parts[chunk.part].bits
        return Placed(self._candidates.places(chunk.part, positions), piece.columns)

    def _nothing(self) -> Placed:
        return self._hold(self._run.nothing())

    def _finish(self) -> Summary:
        if self._tally is None:
            everything = Placed.join([each for lane in self._waiting for each in lane] or [self._nothing()])
            everything = everything.take(np.argsort(everything.places, kind="stable"))
            self._tally = Tally(self._view, Pixels(bounds.bounded(self._axes, everything.columns, None)))
            self._tally.add(everything.columns, len(everything.places))
        if not self._tally.rows:
            self._tally.add(self._nothing().columns, 0)  # for their types
        return self._tally.summary()

    def _estimate(self) -> Summary:
        (sample, rate), done = self._sample.even(), min(self._cursors)
        swept = sample.places < np.array(self._cursors)[sample.places // self._unit % len(self._cursors)]
        everything = Placed.join([sample, *(each for lane in self._waiting for each in lane)])
        uniform = np.arange(len(everything.places)) < len(swept)
        weights = np.concatenate([np.where(swept, 0, rate), np.ones(len(uniform) - len(swept))])
        fraction = min(
            (done + (self._total - done) * self._sample.taken / self._total) / self._total, math.nextafter(1, 0)
        )
        tally = self._tally or Tally(self._view, self._sampled_pixels())
        if max(self._cursors) and not self._sample_alone:
            view, cells, rates = self._view, tally.cells, np.full(len(swept), rate)
            self._sample_alone = cache(lambda: Tally(view, cells).estimate(sample.columns, rates, rates > 0, fraction))
        return replace(tally.estimate(everything.columns, weights, uniform, fraction), sample_alone=self._sample_alone)
