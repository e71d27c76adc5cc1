"""Making a view: first from ever larger uniform samples, and then in one sweep over all the rows.

`exact` is the same sweep, with no samples unless an axis needs its range, so the last frame equals it to the bit.
"""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

import numpy as np

from targets.columns import Array, Column, concatenate
from targets.execution.chunks import Chunk, Task
from targets.execution.computation import OutOfTimeError
from targets.execution.executor import Executor
from targets.execution.run import Piece, Report
from targets.execution.spaces import stored_limits
from targets.expressions.evaluation import is_plain_test
from targets.expressions.selection import GROUP_ROWS
from targets.expressions.tree import Expr, Ref, conjunction, conjuncts, refs
from targets.model.catalogs import Ingested
from targets.model.views import Axis, Binned, Reducing
from targets.progress import Progress
from targets.threads import core_count, ordered_map
from targets.views import bounds, kernels
from targets.views.cells import Cells, Pixels, cells_of
from targets.views.framing import in_ranges, rows_in_view
from targets.views.summary import Summary
from targets.views.tally import Tally
from targets.views.tempo import FRAME_SECONDS, Tempo

UNIT_ROWS = 1 << 19  # lanes take these in turn
BOUNDS_ROWS, BOUNDS_LEVEL = 8192, 3  # ranges come from the first sample with these rows, down to one row in 4**3
_FIRST_ROWS = 16
_MOST_HELD = 1 << 21  # rows of the sample
_MOST_PLAIN = 1 << 19  # to sample where no calculator runs, since the sweep is then quick
_ALWAYS_SAMPLED = 1 << 14  # rows; with more, the first frame is a sample however quick the rest
_SHORT_ROWS = 1 << 12
_LANE_BYTES = 1 << 30  # for all lanes' cells


@dataclass(frozen=True)
class _Held:
    """Rows that passed, with their places among all candidates."""

    places: Array
    columns: list[Column]
    is_whole_level: bool = False

    @staticmethod
    def join(parts: list["_Held"], is_whole_level: bool = False) -> "_Held":
        columns = zip(*(each.columns for each in parts), strict=True)
        return _Held(np.concatenate([each.places for each in parts]), list(map(concatenate, columns)), is_whole_level)

    def take(self, chosen: Array) -> "_Held":
        return _Held(self.places[chosen], [column.take(chosen) for column in self.columns])


class Refinement:
    def __init__(self, view: Reducing, executor: Executor) -> None:
        self._view, self._storage = view, executor.storage
        self._run = executor.run(rows_in_view(view), keep_order=False)
        self._exprs, self._keys = self._run.root.expressions, len(view.keys)
        self._axes: tuple[Axis, ...] = view.axes if isinstance(view, Binned) else ()
        self._tally: Tally | None = None  # until the ranges are known
        self._sample: list[_Held] = []
        self._waiting: list[list[_Held]] = []  # each lane's rows, while there is no tally
        self._level, self._next_run, self._complete_level = 0, 0, 0  # a level samples one row in 4**level
        self._provisional: tuple[int, Cells] | None = None
        self._taken, self._even = 0, (0, 0)  # candidates sampled; that and the sample's parts when a pass last ended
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
        tempo = Tempo(_FIRST_ROWS, first_seconds)
        with self._run.working():
            self._begin(first_rows=_FIRST_ROWS)
            if first_seconds < FRAME_SECONDS and not self._is_costly:  # no time to feel the way up from a few rows
                self._level, tempo.rows = self._level_for(4 * BOUNDS_ROWS), 8 * BOUNDS_ROWS
            while min(self._cursors) < self._total:
                was_sampling = self._is_sampling()
                self._step(tempo, was_sampling)
                is_last_chance = was_sampling and not self._is_sampling() and self._total > _ALWAYS_SAMPLED
                if min(self._cursors) < self._total and self._complete_level and tempo.is_due(is_last_chance):
                    started = time.monotonic()
                    frame = self._estimate()
                    tempo.pause(time.monotonic() - started)
                    yield frame
                    tempo.resume()
            last = self._finish()
        yield last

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
        self._level = self._level_for(first_rows)
        if all(axis.range for axis in self._axes):
            self._tally = Tally(self._view, cells, lanes)

    def _level_for(self, most_rows: int) -> int:
        return max((((self._total - 1) // most_rows).bit_length() + 1) // 2, 1)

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
        return self._tally is None and self._level >= BOUNDS_LEVEL

    def _is_sampling(self) -> bool:
        if self._needs_bounds() or self._next_run or not self._complete_level:
            return True
        if not self._is_costly:
            return self._level >= 2 and self._total >> 2 * self._level <= _MOST_PLAIN
        held = sum(len(each.places) for each in self._sample)
        return self._level >= 1 and 4 * held <= _MOST_HELD and self._total >> 2 * self._level <= 8 * _MOST_HELD

    def _step(self, tempo: Tempo, is_sampling: bool) -> None:
        job, started = self._run.job, time.monotonic()
        job.deadline, computed = tempo.deadline, job.rows_done
        if job.stop.done():
            raise CancelledError
        try:
            rows = self._sample_more(tempo.rows) if is_sampling else self._sweep(min(self._cursors) + tempo.rows)
        except OutOfTimeError:  # from rows that were stored, or left out, into rows that cost more
            tempo.overran(job.rows_done - computed, time.monotonic() - started)
        else:
            tempo.record(rows, time.monotonic() - started, computed=job.rows_done > computed)

    def _sample_more(self, rows: int) -> int:
        per_pass = max(-(-self._total // (kernels.PASSES * 4**self._level)), 1)
        runs = kernels.PASSES * per_pass
        stop = min(self._next_run + min(rows, _MOST_HELD), runs)
        if stop - stop % per_pass > self._next_run:
            stop -= stop % per_pass
        is_later = bool(self._complete_level)
        places = np.sort(kernels.sample_of(self._next_run, stop, per_pass, self._level, is_later, self._total))
        tasks = self._candidates.tasks_at(places, self._unit)
        self._sample += [self._hold(piece) for piece in self._process_all(tasks)]
        done, self._next_run = stop - self._next_run, stop
        if stop == runs:
            self._sample = [_Held.join(self._sample or [self._nothing()], is_whole_level=True)]
            self._complete_level, self._level, self._next_run = self._level, self._level - 1, 0
            self._settle_bounds()
        self._taken += len(places)
        if stop % per_pass == 0:
            self._even = self._taken, len(self._sample)
        return done

    def _process_all(self, tasks: list[Task]) -> list[Piece]:
        def attempt(task: Task) -> Piece | None:
            with suppress(OutOfTimeError):
                return self._run.process(task, self._criteria, self._exprs)
            return None

        pieces = [piece for piece in ordered_map(attempt, tasks, ahead=8, cancel=self.cancel) if piece is not None]
        if len(pieces) < len(tasks):
            raise OutOfTimeError
        return pieces

    def _settle_bounds(self) -> None:
        keys = self._sample[0].columns[: self._keys]
        is_open = self._tally is None and self._complete_level >= BOUNDS_LEVEL
        if is_open and np.count_nonzero(bounds.drawable(self._axes, keys)) >= BOUNDS_ROWS:
            self._tally = Tally(self._view, self._sampled_pixels(), len(self._cursors))

    def _sampled_pixels(self) -> Cells:
        if not self._provisional or self._provisional[0] != self._complete_level:
            limits = [stored_limits(self._storage, key) for key in self._exprs[: self._keys]]
            self._provisional = (
                self._complete_level,
                Pixels(bounds.bounded(self._axes, self._sample[0].columns, limits)),
            )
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

        list(ordered_map(sweep_lane, range(len(self._cursors)), cancel=self.cancel))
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
        short: list[list[Column]] = []  # as appends have them; they are added together

        def add(parts: list[list[Column]]) -> None:
            if parts:
                tally.add(columns := list(map(concatenate, zip(*parts, strict=True))), len(columns[0]), lane)

        for task in tasks:
            segment = self._run.space.population.parts[task.part].segment
            readers = [(self._storage.segments.column(segment, ref.name).read, ref.type) for ref in self._stored]
            for run in self._storage.segments.edited.without_dropped(segment, task.runs):
                columns = [read(run).cast(type_) for read, type_ in readers]
                if len(run) < _SHORT_ROWS:
                    short.append(columns)
                else:
                    add(short)
                    add([columns])
                    short.clear()
        add(short)

    def _hold(self, piece: Piece) -> _Held:
        chunk = cast(Chunk, piece.sources)
        positions = chunk.rows.positions() >> self._run.space.population.parts[chunk.part].bits
        return _Held(self._candidates.places(chunk.part, positions), piece.columns)

    def _nothing(self) -> _Held:
        return self._hold(self._run.nothing())

    def _finish(self) -> Summary:
        if self._tally is None:
            everything = _Held.join([each for lane in self._waiting for each in lane] or [self._nothing()])
            everything = everything.take(np.argsort(everything.places, kind="stable"))
            self._tally = Tally(self._view, Pixels(bounds.bounded(self._axes, everything.columns, None)))
            self._tally.add(everything.columns, len(everything.places))
        if not self._tally.rows:
            self._tally.add(self._nothing().columns, 0)  # for their types
        return self._tally.summary()

    def _estimate(self) -> Summary:
        """From whole passes alone, so that the sample is as dense in one part of the sky as in another."""
        (taken, parts), done = self._even, min(self._cursors)
        sample, rate = _Held.join(self._sample[:parts]), self._total / max(taken, 1)
        swept = sample.places < np.array(self._cursors)[sample.places // self._unit % len(self._cursors)]
        everything = _Held.join([sample, *(each for lane in self._waiting for each in lane)])
        uniform = np.arange(len(everything.places)) < len(swept)
        weights = np.concatenate([np.where(swept, 0, rate), np.ones(len(uniform) - len(swept))])
        fraction = min((done + (self._total - done) * self._taken / self._total) / self._total, math.nextafter(1, 0))
        tally = self._tally or Tally(self._view, self._sampled_pixels())
        if max(self._cursors) and not self._sample_alone:
            view, cells, rates = self._view, tally.cells, np.full(len(swept), rate)
            self._sample_alone = cache(lambda: Tally(view, cells).estimate(sample.columns, rates, rates > 0, fraction))
        return replace(tally.estimate(everything.columns, weights, uniform, fraction), sample_alone=self._sample_alone)
