"""The order of numbers."""

import numpy as np

from targets.columns.column import Array, pooled
from targets.columns.loading import kernels_pay

_FEW = 2048


def stable_order(values: Array, descending: bool = False) -> Array:
    """As a stable `np.argsort` of values without NaN. Equals keep their order in either direction."""
    if values.dtype.kind == "f":  # with the other bits of negative ones reversed, they compare as integers do
        values = (values + 0.0).view(f"i{values.itemsize}")
        values ^= (values >> 8 * values.itemsize - 1) & np.iinfo(values.dtype).max
    values = ~values if descending else values
    if len(values) < _FEW or not kernels_pay(16 * len(values)):
        return np.argsort(values, kind="stable")
    from targets.columns.kernels import DIGIT_BITS, sort_by_digit

    pairs, spare = (pooled(2 * len(values), np.uint64).reshape(-1, 2) for _ in range(2))
    keys = values.astype(np.uint64)
    keys -= keys[values.argmin()]
    pairs[:, 0], pairs[:, 1] = keys, np.arange(len(keys))
    for shift in range(0, int(keys.max()).bit_length(), DIGIT_BITS):
        sort_by_digit(pairs, shift, spare)
        pairs, spare = spare, pairs
    return pairs[:, 1].astype(np.int64)
