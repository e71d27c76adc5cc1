import numpy as np
import pytest

from targets.ingest.sorting import _radix_sort, stably_sorted
from targets.sky.healpix import NO_CELL

CELLS = {
    "the whole sky": lambda rng, rows: rng.integers(0, NO_CELL, rows),
    "one place": lambda rng, rows: np.full(rows, 7),
    "repeated places": lambda rng, rows: rng.choice(rng.integers(0, NO_CELL, rows // 10 + 1), rows),
    "crowds within crowds": lambda rng, rows: rng.integers(0, NO_CELL, rows) >> rng.integers(0, 62, rows),
    "a field, and rows without a position": lambda rng, rows: np.where(
        rng.random(rows) < 0.3, NO_CELL, rng.integers(0, 10_000, rows)
    ),
    "backwards": lambda rng, rows: np.arange(rows, 0, -1) ** 3,
}


@pytest.mark.parametrize("kind", CELLS)
def test_cells_are_sorted_as_by_a_stable_argsort(kind):
    for rows in (1, 2, 25, 1000, 150_000):
        cells = CELLS[kind](np.random.default_rng(rows), rows)
        expected = np.argsort(cells, kind="stable")
        ordered, places = stably_sorted(cells)
        np.testing.assert_array_equal(places, expected)
        np.testing.assert_array_equal(ordered, cells[expected])


@pytest.mark.parametrize("kind", CELLS)
def test_the_sort_gives_the_same_as_plain_python(kind):
    cells = CELLS[kind](np.random.default_rng(1), 2000)
    _radix_sort.__wrapped__(cells, np.empty_like(cells), places := np.empty(len(cells), np.uint32))
    np.testing.assert_array_equal(places, np.argsort(cells, kind="stable"))
