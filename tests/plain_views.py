"""Reductions cell by cell with NumPy, and a table with every kind of value to reduce."""

import numpy as np
import pyarrow as pa

from targets.execution import chunks
from targets.views import refining

_PLAIN = {"sum": np.sum, "mean": np.mean, "std": np.std, "min": np.min, "max": np.max, "median": np.median}


def split_into_lanes(monkeypatch, rows=97):
    """Three threads share the rows, however few those are and however many cores there are."""
    monkeypatch.setattr(refining, "UNIT_ROWS", rows)
    monkeypatch.setattr(refining, "core_count", lambda: 3)
    monkeypatch.setattr(chunks, "MOST_ROWS", 4 * rows)


def mixed(count, seed=0):
    """Nulls in all but `id`. `x` has values on the edges of whole numbers, and beyond them all."""
    rng = np.random.default_rng(seed)

    def holed(values, share=0.15):
        return pa.array(values, mask=rng.random(count) < share)

    x = np.where(rng.random(count) < 0.2, rng.choice([*range(11), np.inf, -np.inf], count), rng.normal(4, 3, count))
    return pa.table(
        {
            "id": np.arange(count),
            "ra": rng.uniform(0, 360, count),
            "dec": rng.uniform(-90, 90, count),
            "x": holed(x, 0.05),
            "y": holed(rng.exponential(1.2, count).astype("float32"), 0.05),
            "double": holed(rng.normal(3, 10, count)),
            "single": holed(rng.normal(18, 2, count).astype("float32")),
            "small": holed(rng.integers(-100, 100, count, "int8")),
            "rare": holed(rng.integers(0, 3, count, "uint16"), 0.95),
            "flag": holed(rng.random(count) < 0.1),
            "kind": holed(rng.choice(["star", "galaxy", "quasar", "étoile"], count)),
        }
    )


def floats(column):
    """With NaN for null."""
    return np.array(column.to_pylist(), float)


def pixels(*axes):
    """Each row's place in the flat grid, or -1. An axis is its values and its edges, and x comes first."""
    places, stride, inside = 0, 1, True
    for values, edges in axes:
        inside &= (values >= edges[0]) & (values <= edges[-1])
        places += stride * (np.minimum(np.searchsorted(edges, values, "right"), len(edges) - 1) - 1)
        stride *= len(edges) - 1
    return np.where(inside, places, -1)


def reduced(function, values, cells, size, fraction=None):
    """Nulls are left out. A cell without values has 0 for counts and sums, and else NaN."""
    known = ~np.isnan(values) & (cells >= 0)
    counts = np.bincount(cells[known], minlength=size)
    if function in ("count", "any"):
        return counts if function == "count" else counts > 0
    found = np.full(size, 0.0 if function == "sum" else np.nan)
    for cell in np.flatnonzero(counts):
        own = values[known & (cells == cell)]
        with np.errstate(invalid="ignore"):
            found[cell] = np.quantile(own, fraction) if function == "quantile" else _PLAIN[function](own)
    return found
