"""The least and greatest of each few rows."""

import numpy as np

from targets.columns import Array
from targets.compiling import kernel


@kernel()
def group_extremes(for_lows: Array, for_highs: Array) -> tuple[Array, Array]:
    """Of each row of two 2-D arrays, passing over NaN."""
    lows, highs = np.empty(len(for_lows), for_lows.dtype), np.empty(len(for_lows), for_lows.dtype)
    for group in range(len(lows)):
        low, high = for_lows[group, 0], for_highs[group, 0]
        for place in range(1, for_lows.shape[1]):
            low = for_lows[group, place] if (for_lows[group, place] < low) | (low != low) else low
            high = for_highs[group, place] if (for_highs[group, place] > high) | (high != high) else high
        lows[group], highs[group] = low, high
    return lows, highs
