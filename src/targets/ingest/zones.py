"""Tight boxes around the positions in each block.

Sky order jumps, and RA wraps, so one box to a block would make a small cone read a dozen blocks from all over the sky.
Parting each block at its longest jump, and at RA 180, leaves boxes that are compact.
"""

import numpy as np

from targets.columns import FLOAT, Array, Column
from targets.compiling import deferred_kernel
from targets.storage.layout import ZONE


def zones(ra: Column, dec: Column, first_row: int, block_rows: int) -> Array:
    """For consecutive rows of a segment."""
    edges = np.unique(np.concatenate([[0, len(ra)], np.arange(-first_row % block_rows, len(ra), block_rows)]))
    boxes = np.empty((len(edges) - 1, 4, 4))
    boxes[:] = np.inf, -np.inf, np.inf, -np.inf
    used = np.zeros(boxes.shape[:2], bool)
    _measure(ra.cast(FLOAT).frozen(), dec.cast(FLOAT).frozen(), edges, boxes, used)
    found: Array = np.zeros(used.sum(), ZONE)
    found["block"] = (first_row + edges[np.nonzero(used)[0]]) // block_rows
    for name, bounds in zip(("ra_min", "ra_max", "dec_min", "dec_max"), boxes[used].T, strict=True):
        found[name] = bounds
    return found


@deferred_kernel()
def _measure(ra: Array, dec: Array, edges: Array, boxes: Array, used: Array) -> None:
    for piece in range(len(edges) - 1):
        x, y = ra[edges[piece] : edges[piece + 1]], dec[edges[piece] : edges[piece + 1]]
        jump, longest = 0, 0.0
        for row in range(1, len(x)):
            step = 180 - abs(180 - abs(x[row] - x[row - 1])) + abs(y[row] - y[row - 1])
            if step > longest:
                jump, longest = row, step
        for row in range(len(x)):
            part = 2 * (row >= jump) + (x[row] >= 180)
            used[piece, part] = True
            for side, value in ((0, x[row]), (2, y[row])):
                if value < boxes[piece, part, side]:
                    boxes[piece, part, side] = value
                if value > boxes[piece, part, side + 1]:
                    boxes[piece, part, side + 1] = value
