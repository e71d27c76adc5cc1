"""Cutting a set of sources into chunks that one task can hold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Rows
from targets.expressions.selection import GROUP_ROWS
from targets.expressions.tree import Ref
from targets.model.catalogs import Select
from targets.planning.transient import Blocks, partials, reads
from targets.threads import core_count

MOST_ROWS = 1 << 21
_PLAIN_FACTOR = 16
_FEWEST_TO_SHARE = 1 << 18  # rows; fewer are not worth a thread
_MOST_BYTES = 64 << 20
_TEXT_BYTES = 48  # a guess
_POSITION_BITS = 32
_SHORTEST_RUN = 1024  # rows, on average; shorter runs are gathered


@dataclass(frozen=True)
class Chunk:
    part: int  # its place in the population
    rows: Rows
    first_key: int

    def keys(self) -> Array:
        """One integer to a source, ascending in row order."""
        return self.rows.positions() + self.first_key


@dataclass(frozen=True)
class Task:
    """Runs of rows from one segment. They are filtered one by one, with no copy, before the survivors are joined."""

    part: int
    runs: list[Rows]
    bundle: range | None = None  # then the rows are numbered through all of its segments

    def __len__(self) -> int:
        return sum(map(len, self.runs))


def chunk_rows(root: Select, keep_all: bool) -> int:
    """Fewer where rows are wide; more where a task holds nothing that the consumer would not."""
    if keep_all and all(isinstance(expr, Ref) for expr in root.expressions) and not partials(root):
        return _PLAIN_FACTOR * MOST_ROWS
    row_bytes = sum(_TEXT_BYTES if ref.type.is_text else 8 * (ref.type.width or 1) for ref in reads(root))
    return min(MOST_ROWS, max(_MOST_BYTES // max(row_bytes, 1), 256))


def scan_tasks(
    scan: Sequence[Blocks], most: int, cores: int | None = None, bundles: Sequence[range] = ()
) -> Iterator[Task]:
    """In row order, and as many for each core. A bundle is one task."""
    whole = {each.start: each for each in bundles}
    inside = {place for each in whole.values() for place in each}
    total, cores = sum(blocks.rows for blocks in scan), cores or core_count()
    rounds = -(-total // (most * cores))
    most = min(most, max(-(-total // max(rounds * cores, 1)), _FEWEST_TO_SHARE))
    most += -most % GROUP_ROWS * (most > _FEWEST_TO_SHARE)
    for place, blocks in enumerate(scan):
        if bundle := whole.get(place):
            yield Task(place, [Rows.between(0, sum(scan[at].segment.rows for at in bundle))], bundle)
        if place in inside:
            continue
        runs: list[Rows] = []
        held = 0
        for first, last in _runs(blocks).tolist() if blocks.rows else ():
            for start in range(first, last, most):
                rows = Rows.between(start, min(start + most, last))
                if runs and held + len(rows) > most:
                    yield Task(place, runs)
                    runs, held = [], 0
                runs.append(rows)
                held += len(rows)
        if runs:
            yield Task(place, runs)


def key_chunks(keys: Array, first_keys: Array) -> list[Chunk]:
    """For ascending keys."""
    edges = np.searchsorted(keys, first_keys)
    used = np.flatnonzero(np.diff(edges)).tolist()
    return [Chunk(at, Rows(keys[edges[at] : edges[at + 1]] - first_keys[at]), int(first_keys[at])) for at in used]


def numbers_by_part(keys: Array, first_keys: Array) -> list[Array]:
    found = {chunk.part: chunk.rows.positions() for chunk in key_chunks(keys, first_keys)}
    return [found.get(part, keys[:0]) for part in range(len(first_keys) - 1)]


def gradually(tasks: Iterable[Task], size: int) -> Iterator[Task]:
    """In pieces that double, for a search that may end early."""
    for task in tasks:
        for start, end in (run.span for run in task.runs):
            while start < end:
                stop = min(start + size, end)
                yield Task(task.part, [Rows.between(start, stop)])
                start, size = stop, size + stop - start


class Candidates:
    """The rows of segments that a run may visit, numbered in row order, to be taken in any stretches or samples."""

    def __init__(self, first_keys: Array, lengths: Array) -> None:
        """As runs of consecutive sources."""
        self._first_keys, self._starts = first_keys, np.concatenate([[0], np.cumsum(lengths)])

    @staticmethod
    def of_blocks(scan: Sequence[Blocks]) -> "Candidates":
        runs = [_runs(blocks) + (place << _POSITION_BITS) for place, blocks in enumerate(scan)]
        first, last = np.concatenate(runs).T
        return Candidates(first, last - first)

    @staticmethod
    def of_positions(parts: list[Array]) -> "Candidates":
        keys = np.concatenate([positions + (place << _POSITION_BITS) for place, positions in enumerate(parts)])
        return Candidates(keys, np.ones(len(keys), np.int64))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def tasks_at(self, places: Array, most: int) -> list[Task]:
        """For ascending places."""
        run = np.searchsorted(self._starts, places, "right") - 1
        keys = self._first_keys[run] + (places - self._starts[run])
        parts = np.arange(2 + (keys.max(initial=0) >> _POSITION_BITS)) << _POSITION_BITS
        return [
            Task(chunk.part, [chunk.rows.part(start, start + most)])
            for chunk in key_chunks(keys, parts)
            for start in range(0, len(chunk.rows), most)
        ]

    def places(self, part: int, positions: Array) -> Array:
        keys = positions + (part << _POSITION_BITS)
        run = np.searchsorted(self._first_keys, keys, "right") - 1
        places: Array = self._starts[run] + (keys - self._first_keys[run])
        return places

    def tasks(self, start: int, stop: int, *, apart: bool) -> list[Task]:
        """With `apart`, each run is a task, and is read without a copy."""
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right").tolist()
        if last - first > max((stop - start) // _SHORTEST_RUN, 4):
            return self.tasks_at(np.arange(start, stop), stop - start)
        edges, tasks = self._starts[first - 1 : last + 1].tolist(), list[Task]()
        for key, low, high in zip(self._first_keys[first - 1 : last].tolist(), edges, edges[1:], strict=False):
            part, position = divmod(key, 1 << _POSITION_BITS)
            if apart or not tasks or tasks[-1].part != part:
                tasks.append(Task(part, []))
            tasks[-1].runs.append(Rows.between(position + max(start - low, 0), position + min(stop, high) - low))
        return tasks


def _runs(blocks: Blocks) -> Array:
    """The first position of each run of wanted blocks, and one past its last."""
    wanted = np.zeros(len(blocks.wanted) + 2, bool)
    wanted[1:-1] = blocks.wanted
    edges: Array = np.minimum(np.flatnonzero(wanted[1:] != wanted[:-1]) * blocks.size, blocks.segment.rows)
    return edges.reshape(-1, 2)
