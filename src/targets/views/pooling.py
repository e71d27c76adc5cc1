"""What to draw while the sweep has made part of the sky exact, and the rest is still a sample.

Cell by cell, the sampled part has gaps and spikes that the exact part has not, and the eye reads them as density.
"""

from collections.abc import Iterator

import numpy as np

from targets.columns import Array
from targets.model.reductions import Reduction
from targets.model.views import Density
from targets.views.cells import Cells, SkyCells
from targets.views.frame import Frame

_CROWDED = 5  # sources in a typical source's cell; fewer look like points
_LEVELS = 4  # a pool has up to 4**4 cells
_ENOUGH = 32  # independent rows, for a pool to be split in four


def evened(frame: Frame, reduction: Reduction, *, samples_too: bool = False) -> tuple[Frame, Array, Array]:
    """The frame whose values are drawn, those values, and the sources in each cell."""
    summary, shape = frame.summary, frame.summary.cells.shape
    if (summary.sample_alone or samples_too) and summary.count_variances is not None:
        counts, variances = summary.counts, summary.count_variances
        is_crowded = np.square(counts).sum() - variances.sum() > _CROWDED * counts.sum()
        is_points = isinstance(frame.node, Density) and frame.node.points
        if is_crowded and not is_points and reduction.function in ("count", "count_by", "sum", "mean"):
            pools, values = _pools(frame, variances), frame.values(reduction.name)
            layers = values.reshape(len(counts), -1).T
            weights = counts * ~np.isnan(layers[0]) if reduction.function == "mean" else None
            pooled = np.array([_means(pools, layer, weights) for layer in layers]).T.reshape(values.shape)
            is_count = reduction.function == "count" and not reduction.expression
            return frame, pooled, pooled if is_count else _means(pools, counts).reshape(shape)
        frame = Frame(frame.node, summary.sample_alone()) if summary.sample_alone else frame
    return frame, frame.values(reduction.name), frame.summary.counts.reshape(shape)


def _pools(frame: Frame, variances: Array) -> Array:
    """Each cell's pool. The sources' own scatter counts as noise, so that exact and sampled pools look alike."""
    totals, levels = frame.summary.counts, []
    for parents in _quartered(frame.summary.cells):
        totals, variances = np.bincount(parents, totals), np.bincount(parents, variances)
        levels.append((parents, totals**2 <= _ENOUGH * (totals + variances)))
    pools, is_whole = np.arange(len(totals)), np.zeros(len(totals), bool)
    for parents, is_noisy in reversed(levels):
        is_whole, first = (is_whole | is_noisy)[parents], pools.max() + 1
        pools = np.where(is_whole, pools[parents], first + np.cumsum(~is_whole, dtype=np.int32))
    return pools


def _quartered(cells: Cells) -> Iterator[Array]:
    """Each cell's block of four; then each block's block, and so on."""
    if isinstance(cells, SkyCells):
        numbers = cells.numbers
        for _ in range(min(_LEVELS, cells.order)):
            numbers = numbers >> 2
            is_new = np.append(True, numbers[1:] != numbers[:-1])
            numbers = numbers[firsts := np.flatnonzero(is_new)]
            yield np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(is_new)))
        return
    height, width = cells.shape
    for _ in range(_LEVELS):
        rows, columns = np.indices((height, width), sparse=True)
        height, width = -(-height // 2), -(-width // 2)
        yield (rows // 2 * width + columns // 2).ravel()


@np.errstate(invalid="ignore")
def _means(pools: Array, values: Array, weights: Array | None = None) -> Array:
    weighted = values if weights is None else np.where(weights > 0, values, 0) * weights
    means: Array = np.bincount(pools, weighted) / np.bincount(pools, weights)
    return means[pools]
