"""Cutting a set of sources into chunks that one task can hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Rows
from targets.expressions.selection import GROUP_ROWS
from targets.expressions.tree import Ref
from targets.model.catalogs import Select
from targets.planning.transient import Blocks, Scan, partials, reads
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
    segment: int  # its place in the catalog
    rows: Rows

    def keys(self) -> Array:
        """One integer to a source, ascending in row order."""
        return self.rows.positions() + (self.segment << _POSITION_BITS)


@dataclass(frozen=True)
class Task:
    """Runs of rows from one segment. They are filtered one by one, with no copy, before the survivors are joined."""

    segment: int
    runs: list[Rows]

    def __len__(self) -> int:
        return sum(map(len, self.runs))


def chunk_rows(root: Select, keep_all: bool) -> int:
    """Fewer where rows are wide; more where a task holds nothing that the consumer would not."""
    if keep_all and all(isinstance(expr, Ref) for expr in root.expressions) and not partials(root):
        return _PLAIN_FACTOR * MOST_ROWS
    row_bytes = sum(_TEXT_BYTES if ref.type.is_text else 8 * (ref.type.width or 1) for ref in reads(root))
    return min(MOST_ROWS, max(_MOST_BYTES // max(row_bytes, 1), 256))


def scan_tasks(scan: Scan, most: int) -> Iterator[Task]:
    """In row order, and as many for each core."""
    rounds = -(-scan.rows // (most * core_count()))
    most = min(most, max(-(-scan.rows // max(rounds * core_count(), 1)), _FEWEST_TO_SHARE))
    most += -most % GROUP_ROWS * (most > _FEWEST_TO_SHARE)
    for place, blocks in enumerate(scan.blocks):
        runs: list[Rows] = []
        held = 0
        for first, last in _runs(blocks).tolist():
            for start in range(first, last, most):
                rows = Rows.between(start, min(start + most, last))
                if runs and held + len(rows) > most:
                    yield Task(place, runs)
                    runs, held = [], 0
                runs.append(rows)
                held += len(rows)
        if runs:
            yield Task(place, runs)


def key_chunks(keys: Array) -> list[Chunk]:
    """For ascending keys."""
    groups = np.split(keys, np.flatnonzero(np.diff(keys >> _POSITION_BITS)) + 1) if len(keys) else []
    return [Chunk(int(group[0]) >> _POSITION_BITS, Rows(group & ((1 << _POSITION_BITS) - 1))) for group in groups]


def gradually(tasks: Iterable[Task], size: int) -> Iterator[Task]:
    """In pieces that double, for a search that may end early."""
    for task in tasks:
        for start, end in (run.span for run in task.runs):
            while start < end:
                stop = min(start + size, end)
                yield Task(task.segment, [Rows.between(start, stop)])
                start, size = stop, size + stop - start


class Candidates:
    """The sources that a run may visit, numbered in row order, to be taken in any stretches or samples."""

    def __init__(self, first_keys: Array, lengths: Array) -> None:
        """As runs of consecutive sources."""
        self._first_keys, self._starts = first_keys, np.concatenate([[0], np.cumsum(lengths)])

    @staticmethod
    def of_scan(scan: Scan) -> "Candidates":
        runs = [_runs(blocks) + (place << _POSITION_BITS) for place, blocks in enumerate(scan.blocks)]
        first, last = np.concatenate(runs).T
        return Candidates(first, last - first)

    @staticmethod
    def of_keys(keys: Array) -> "Candidates":
        return Candidates(np.sort(keys), np.ones(len(keys), np.int64))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def keys(self, places: Array) -> Array:
        run = np.searchsorted(self._starts, places, "right") - 1
        keys: Array = self._first_keys[run] + (places - self._starts[run])
        return keys

    def places(self, keys: Array) -> Array:
        run = np.searchsorted(self._first_keys, keys, "right") - 1
        places: Array = self._starts[run] + (keys - self._first_keys[run])
        return places

    def tasks(self, start: int, stop: int, *, apart: bool) -> list[Task]:
        """With `apart`, each run is a task, and is read without a copy."""
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right").tolist()
        if last - first > max((stop - start) // _SHORTEST_RUN, 4):
            return [Task(chunk.segment, [chunk.rows]) for chunk in key_chunks(self.keys(np.arange(start, stop)))]
        edges, tasks = self._starts[first - 1 : last + 1].tolist(), list[Task]()
        for key, low, high in zip(self._first_keys[first - 1 : last].tolist(), edges, edges[1:], strict=False):
            segment, position = divmod(key, 1 << _POSITION_BITS)
            if apart or not tasks or tasks[-1].segment != segment:
                tasks.append(Task(segment, []))
            tasks[-1].runs.append(Rows.between(position + max(start - low, 0), position + min(stop, high) - low))
        return tasks


def _runs(blocks: Blocks) -> Array:
    """The first position of each run of wanted blocks, and one past its last."""
    wanted = np.zeros(len(blocks.wanted) + 2, bool)
    wanted[1:-1] = blocks.wanted
    edges: Array = np.minimum(np.flatnonzero(wanted[1:] != wanted[:-1]) * blocks.size, blocks.segment.rows)
    return edges.reshape(-1, 2)
