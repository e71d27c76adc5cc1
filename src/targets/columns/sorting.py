"""The order of numbers and of texts."""

import numpy as np

from targets.columns.column import Array, Column, pooled
from targets.columns.loading import kernels_pay

_FEW, _MOST = 2048, 1 << 31  # rows; with more, their places would leave a key too few bits
_SPARE_BITS = 12


def radix_pays(rows: int) -> bool:
    return _FEW <= rows < _MOST and kernels_pay(16 * rows)


def text_order(column: Column, descending: bool) -> Array:
    """As `stable_order`, of texts without nulls: by their first bytes, and ties by the next. It loads Numba."""
    from targets.columns.lookup import sort_keys

    order, skipped = np.arange(len(column)), 0
    tied, runs = np.arange(len(column)), np.zeros(len(column), np.uint64)
    while len(tied):
        keys = sort_keys(column, order[tied] if skipped else order, skipped)
        if keys.min() < keys.max():
            own = stable_order(keys, descending)
            own = own[stable_order(runs[own])] if runs[0] < runs[-1] else own
            order[tied], keys = order[tied][own], keys[own]
        still, runs = _ties((keys[1:] == keys[:-1]) & (runs[1:] == runs[:-1]) & (keys[1:].astype(np.uint8) == 8))
        tied, skipped = tied[still], skipped + 7
    return order


def stable_order(values: Array, descending: bool = False) -> Array:
    """As a stable `np.argsort` of values without NaN. Equals keep their order in either direction."""
    if values.dtype.kind == "f":  # with the other bits of negative ones reversed, they compare as integers do
        values = (values + 0.0).view(f"i{values.itemsize}")
        values ^= (values >> 8 * values.itemsize - 1) & np.iinfo(values.dtype).max
    values = ~values if descending else values
    if not radix_pays(len(values)):
        return np.argsort(values, kind="stable")
    keys = pooled(len(values), np.uint64)
    np.copyto(keys, values, "unsafe")
    keys -= keys[values.argmin()]
    return _radix_order(keys)


def _radix_order(keys: Array) -> Array:
    """By as many leading bits as tell most rows apart, and then the rows that tie there by the rest."""
    from targets.columns.row_kernels import sort_by_bits

    place_bits, key_bits = len(keys).bit_length(), max(int(keys.max()).bit_length(), 1)
    bits = min(key_bits, place_bits + _SPARE_BITS, 64 - place_bits)
    rest = key_bits - bits
    words = sort_by_bits(keys, rest, bits, pooled(len(keys), np.uint64), pooled(len(keys), np.uint64))
    leading = np.right_shift(words, 64 - bits, pooled(len(keys), np.uint64)) if rest else words[:0]
    words &= np.uint64((1 << place_bits) - 1)
    order: Array = words.view(np.int64)
    if (is_tied := leading[1:] == leading[:-1]).any():
        tied, runs = _ties(is_tied)
        rows = order[tied]
        order[tied] = rows[_radix_order(runs << np.uint64(rest) | keys[rows] & np.uint64((1 << rest) - 1))]
    return order


def _ties(is_tied: Array) -> tuple[Array, Array]:
    """Given which rows tie with the next: the places of all that tie, and a number for each run of them."""
    follows = np.append(False, is_tied)
    tied = np.flatnonzero(follows | np.append(is_tied, False))
    return tied, np.cumsum(~follows[tied], dtype=np.uint64)
