"""Where several pixels share a dot, one that stands out from the others is drawn."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from scipy import ndimage

from targets.columns import Array

_PLACE_BITS = 26  # these and a priority's fit in the float64 that the filter works in


@np.errstate(all="ignore")
def priorities(function: str, amounts: Array, counts: Array, filled: Array) -> Array:
    """Above 0 in the filled pixels, on a scale where a difference of 1 stands out. An average goes by its sources."""
    if function in ("min", "max"):
        own = amounts * (1 if function == "max" else -1)
        known = own[filled & np.isfinite(own)]
        own = (own - known.min()) / (np.ptp(known) or 1) * 1e4 if len(known) else own
    elif function == "sum":
        own = np.log2(np.abs(amounts * 1.0)) + 1100
    else:  # four times the scatter of a count
        own = np.sqrt(amounts if function in ("count", "count_by") else counts, dtype=float) / 2
    return np.where(filled, np.clip(own, 1e-30, 1e30), 0).astype(np.float32)


def stands_out(priority: Array, other: Array) -> Array:
    """Always to take the greater would make noise look like density."""
    found: Array = priority > other + (other > 0)
    return found


class PeakKeeper(Artist):
    """Acts just before its image is drawn, since only then are the axes' size and limits known."""

    zorder = -math.inf

    def __init__(self, drawn: Any, image: Array, priority: Array, corners: Array) -> None:
        super().__init__()
        self._drawn, self._image, self._priority, self._corners = drawn, image, priority, corners
        self._window = (1, 1)
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        shape = self._priority.shape
        dots = np.ptp(self._drawn.axes.transData.transform(self._corners), axis=0)[::-1]
        with np.errstate(all="ignore"):
            shared = np.nan_to_num(shape / (dots * renderer.get_image_magnification()))
        height, width = np.ceil(shared - 1e-6).clip(1, shape).astype(int).tolist()
        if (height, width) != self._window:
            self._window = height, width
            ranks = self._priority.view(np.int32).astype(np.int64) >> 5 << _PLACE_BITS
            own = np.arange(ranks.size).reshape(shape)
            best = ndimage.maximum_filter(ranks + own, self._window)
            best &= (1 << _PLACE_BITS) - 1
            shown = np.where(stands_out(self._priority.take(best), self._priority), best, own)
            self._drawn.set_array(self._image[np.unravel_index(shown, shape)])
