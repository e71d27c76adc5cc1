"""Searches among points in awkward patterns, against every distance."""

import os

import numpy as np
import pytest

from targets.sky import trees

SEEDS = range(int(os.environ.get("TARGETS_TEST_SEEDS", 12)))
NO_INTEGERS = np.zeros(0, np.int64)


def pattern(rng, centre, degrees):
    """Scattered, on a lattice with many ties, on a line, or in one spot; in some order, and with some NaN."""
    count = rng.choice([1, 9, 600, 1500])
    offsets = rng.uniform(-1, 1, (2, count)) * rng.choice([[1, 1], [1, 1], [1, 1], [1, 0], [0, 1], [0, 0]])[:, None]
    offsets = [offsets, offsets**5, np.round(offsets * 8) / 8][rng.integers(3)]
    offsets = offsets[:, np.lexsort(np.round(offsets * rng.choice([0, 3, 100])))]
    ra, dec = np.array(centre)[:, None] + offsets * degrees
    ra[rng.random(count) < rng.choice([0, 0.05])] = np.nan
    return trees.vectors(ra, dec)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_nearest_the_counts_and_the_pairs(seed):
    rng = np.random.default_rng(seed)
    centre = rng.choice([(0, 0), (45, 35.26), (90, 45), (10, 90), (200, -70)])
    degrees, is_self = rng.choice([1e-6, 0.01, 2, 80]), rng.random() < 0.3
    asking = pattern(rng, centre, degrees)
    points = asking if is_self else pattern(rng, centre, degrees * rng.choice([0.1, 1, 1, 5]))
    count, keys = asking.shape[1], rng.permutation(points.shape[1])
    own = np.arange(count) if is_self else NO_INTEGERS
    among = trees.Among(trees.tree(points), keys, own)
    squared = sum((a[:, None] - b) ** 2 for a, b in zip(asking, points, strict=True))
    squared[own, own] = np.nan
    squared = squared[:, np.argsort(keys)]
    for share in (0, 0.003, 0.05, 0.4, 3):
        within = squared <= (limit := trees.squared_chord(share * degrees * 3600))
        best = trees.Results(NO_INTEGERS, np.full(count, -1), np.full(count, np.inf))
        trees.search(trees.NEAREST, asking, own, among, limit, best)
        assert np.array_equal(best.found, np.where(within.any(1), np.where(within, squared, 9).argmin(1), -1))
        counts = np.zeros(count, np.int64)
        trees.search(trees.COUNT, asking, own, among, limit, trees.Results(counts, NO_INTEGERS, np.zeros(0)))
        assert np.array_equal(counts, within.sum(1))
        pairs = trees.Results(np.cumsum(counts) - counts, np.full(counts.sum(), -1), np.zeros(counts.sum()))
        trees.search(trees.COLLECT, asking, own, among, limit, pairs)
        owners = np.repeat(np.arange(count), counts)
        assert np.array_equal(pairs.squared, squared[owners, pairs.found])
        within[owners, pairs.found] = False
        assert not within.any()
