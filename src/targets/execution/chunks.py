"""Cutting a set of sources into chunks that one task can hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Rows
from targets.expressions.selection import GROUP_ROWS
from targets.expressions.tree import Ref
from targets.model.catalogs import Select
from targets.planning.transient import Scan, partials, reads
from targets.threads import core_count

MOST_ROWS = 1 << 21
_PLAIN_FACTOR = 16
_FEWEST_TO_SHARE = 1 << 18  # rows; fewer are not worth a thread
_MOST_BYTES = 64 << 20
_TEXT_BYTES = 48  # a guess
_POSITION_BITS = 32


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
        wanted = np.zeros(len(blocks.wanted) + 2, bool)
        wanted[1:-1] = blocks.wanted
        edges = np.minimum(np.flatnonzero(wanted[1:] != wanted[:-1]) * blocks.size, blocks.segment.rows).tolist()
        runs: list[Rows] = []
        held = 0
        for first, last in zip(edges[::2], edges[1::2], strict=True):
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
