"""The order of numbers, from sorts of plain integers, for which NumPy has vector instructions."""

import numpy as np

from targets.columns.column import Array

_FEW = 1024


def stable_order(values: Array, descending: bool = False) -> Array:
    """As a stable `np.argsort` of values without NaN, and several times quicker."""
    if values.dtype.kind == "f":  # with the other bits of negative ones reversed, they compare as integers do
        values = (values + 0.0).view(f"i{values.itemsize}")
        values ^= (values >> 8 * values.itemsize - 1) & np.iinfo(values.dtype).max
    values = ~values if descending else values
    if len(values) < _FEW:
        return np.argsort(values, kind="stable")
    keys = values.astype(np.uint64)
    keys -= keys[values.argmin()]
    place_bits, places, order = len(keys).bit_length(), np.arange(len(keys), dtype=np.uint64), None
    for done in range(0, int(keys.max()).bit_length(), 64 - place_bits):  # the low digits first, each with its place
        packed = (keys if order is None else keys[order]) >> done
        packed <<= place_bits
        packed |= places
        packed.sort()
        packed &= (1 << place_bits) - 1
        order = packed.view(np.int64) if order is None else order[packed.view(np.int64)]
    return places.view(np.int64) if order is None else order
