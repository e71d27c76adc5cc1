"""The order of numbers."""

import numpy as np

from targets.columns.column import Array, pooled
from targets.columns.loading import kernels_pay

_FEW, _MOST = 2048, 1 << 31  # rows; with more, their places would leave a key too few bits
_SPARE_BITS = 12


def stable_order(values: Array, descending: bool = False) -> Array:
    """As a stable `np.argsort` of values without NaN. Equals keep their order in either direction."""
    if values.dtype.kind == "f":  # with the other bits of negative ones reversed, they compare as integers do
        values = (values + 0.0).view(f"i{values.itemsize}")
        values ^= (values >> 8 * values.itemsize - 1) & np.iinfo(values.dtype).max
    values = ~values if descending else values
    if not _FEW <= len(values) < _MOST or not kernels_pay(16 * len(values)):
        return np.argsort(values, kind="stable")
    keys = pooled(len(values), np.uint64)
    np.copyto(keys, values, "unsafe")
    keys -= keys[values.argmin()]
    return _radix_order(keys)


def _radix_order(keys: Array) -> Array:
    """By as many leading bits as tell most rows apart, and then the rows that tie there by the rest."""
    from targets.columns.kernels import sort_by_bits

    place_bits, key_bits = len(keys).bit_length(), max(int(keys.max()).bit_length(), 1)
    bits = min(key_bits, place_bits + _SPARE_BITS, 64 - place_bits)
    rest = key_bits - bits
    words = sort_by_bits(keys, rest, bits, pooled(len(keys), np.uint64), pooled(len(keys), np.uint64))
    leading = np.right_shift(words, 64 - bits, pooled(len(keys), np.uint64)) if rest else words[:0]
    words &= np.uint64((1 << place_bits) - 1)
    order: Array = words.view(np.int64)
    if (is_tied := leading[1:] == leading[:-1]).any():
        follows = np.append(False, is_tied)
        tied = np.flatnonzero(follows | np.append(is_tied, False))
        runs, rows = np.cumsum(~follows[tied], dtype=np.uint64), order[tied]
        order[tied] = rows[_radix_order(runs << np.uint64(rest) | keys[rows] & np.uint64((1 << rest) - 1))]
    return order
