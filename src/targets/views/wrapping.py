"""Longitudes brought into an axis's turn, as `longitudes.wrapped` does to the bit, but in one pass."""

from collections.abc import Sequence

import numpy as np

from targets.columns import FLOAT, Array, Column
from targets.compiling import kernel
from targets.model.views import Axis
from targets.views.cells import numbers


def on_axes(axes: Sequence[Axis], keys: Sequence[Column]) -> list[Column]:
    return [
        Column(FLOAT, _wrapped(numbers(key), axis.range[0])) if axis.range and axis.wraps else key
        for axis, key in zip(axes, keys, strict=True)
    ]


@kernel(error_model="numpy")
def _wrapped(values: Array, low: float) -> Array:
    moved = np.empty(len(values))
    for row in range(len(values)):
        value = np.float64(values[row])
        moved[row] = max(value + 360 * np.ceil((low - value) / 360), low) if abs(value) <= 360 else np.nan
    return moved
