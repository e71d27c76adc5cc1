"""Cutting a set of sources into chunks that one task can hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Rows
from targets.expressions.tree import refs
from targets.model.catalogs import Ingested
from targets.model.graph import Target, dependencies_first
from targets.planning.transient import Scan

MOST_ROWS = 1 << 21
_MOST_BYTES = 64 << 20
_TEXT_BYTES = 48  # a guess
_LONG_RUN = 1 << 15  # rows; shorter runs of blocks are joined, since each task has a fixed cost
_POSITION_BITS = 32


@dataclass(frozen=True)
class Chunk:
    segment: int  # its place in the catalog
    rows: Rows

    def keys(self) -> Array:
        """One integer to a source, ascending in row order."""
        return self.rows.positions() + (self.segment << _POSITION_BITS)


def chunk_rows(root: Target) -> int:
    """Fewer where rows are wide."""
    read = {ref for target in dependencies_first(root, _is_ingested) for ref in refs(target.expressions)}
    row_bytes = sum(_TEXT_BYTES if ref.type.is_text else 8 * (ref.type.width or 1) for ref in read)
    return min(MOST_ROWS, max(_MOST_BYTES // max(row_bytes, 1), 256))


def scan_chunks(scan: Scan, most: int) -> Iterator[Chunk]:
    """In row order."""
    for place, blocks in enumerate(scan.blocks):
        edges = np.flatnonzero(np.diff(blocks.wanted, prepend=False, append=False)) * blocks.size
        short: list[Rows] = []
        held = 0
        for first, last in np.minimum(edges, blocks.segment.rows).reshape(-1, 2).tolist():
            for start in range(first, last, most):
                rows = Rows.between(start, min(start + most, last))
                if short and (len(rows) >= _LONG_RUN or held + len(rows) > most // 8):
                    yield Chunk(place, _joined(short))
                    short, held = [], 0
                if len(rows) >= _LONG_RUN:
                    yield Chunk(place, rows)
                else:
                    short.append(rows)
                    held += len(rows)
        if short:
            yield Chunk(place, _joined(short))


def key_chunks(keys: Array) -> list[Chunk]:
    """For ascending keys."""
    groups = np.split(keys, np.flatnonzero(np.diff(keys >> _POSITION_BITS)) + 1) if len(keys) else []
    return [Chunk(int(group[0]) >> _POSITION_BITS, Rows(group & ((1 << _POSITION_BITS) - 1))) for group in groups]


def gradually(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    """In pieces that double, for a search that may end early."""
    for chunk in chunks:
        start = 0
        while start < len(chunk.rows):
            stop = min(start + size, len(chunk.rows))
            yield Chunk(chunk.segment, chunk.rows.take(np.arange(start, stop)))
            start, size = stop, size + stop - start


def _joined(runs: list[Rows]) -> Rows:
    return runs[0] if len(runs) == 1 else Rows(np.concatenate([run.positions() for run in runs]))


def _is_ingested(target: Target) -> bool:
    return isinstance(target, Ingested)
