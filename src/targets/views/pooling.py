"""What to draw while the sweep has made part of the sky exact, and the rest is still a sample.

Cell by cell, the sampled part has gaps and spikes that the exact part has not, and the eye reads them as density.
"""

import numpy as np

from targets.columns import Array
from targets.model.reductions import Reduction
from targets.model.views import Density
from targets.views.cells import SkyCells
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
            weights = counts * ~np.isnan(layers[0]) if reduction.function == "mean" else np.ones(len(counts))
            pooled = np.array([_means(pools, layer, weights) for layer in layers]).T.reshape(values.shape)
            return frame, pooled, _means(pools, counts, np.ones(len(counts))).reshape(shape)
        frame = Frame(frame.node, summary.sample_alone()) if summary.sample_alone else frame
    return frame, frame.values(reduction.name), frame.summary.counts.reshape(shape)


def _pools(frame: Frame, variances: Array) -> Array:
    """Each cell's pool. The sources' own scatter counts as noise, so that exact and sampled pools look alike."""
    counts, cells = frame.summary.counts, frame.summary.cells
    pools, is_open = np.arange(len(counts)), np.ones(len(counts), bool)
    for level in range(min(_LEVELS, cells.order) if isinstance(cells, SkyCells) else _LEVELS, 0, -1):
        if isinstance(cells, SkyCells):
            blocks = np.cumsum(np.diff(cells.numbers >> 2 * level, prepend=-1) > 0)
        else:
            rows, columns = np.indices(cells.shape, sparse=True)
            blocks = ((rows >> level) * cells.shape[1] + (columns >> level)).ravel()
        total = np.bincount(blocks, counts)
        stays = is_open & (total**2 <= _ENOUGH * (total + np.bincount(blocks, variances)))[blocks]
        pools[stays] = pools.max() + 1 + blocks[stays]
        is_open &= ~stays
    return pools


@np.errstate(invalid="ignore")
def _means(pools: Array, values: Array, weights: Array) -> Array:
    means: Array = np.bincount(pools, np.where(weights > 0, values, 0) * weights) / np.bincount(pools, weights)
    return means[pools]
