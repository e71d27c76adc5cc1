"""Ranges for axes that were given none: all the values, but for those far beyond the bulk."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from targets.columns import Array, Column
from targets.errors import TargetsError
from targets.model.views import Axis
from targets.views.cells import numbers

_TAIL = 0.01  # of the distinct values, at each end, is no part of the bulk
_NEAR, _MARGIN = 0.1, 0.02  # of the span

Limits = tuple[float, float] | None


def drawable(axes: Sequence[Axis], keys: Sequence[Column]) -> Array:
    """Which rows have a place on every axis."""
    found = np.ones(len(keys[0]), bool)
    for axis, values in zip(axes, map(numbers, keys), strict=False):
        found &= np.isfinite(values) & (values > 0 if axis.log else True)
    return found


def bounded(axes: Sequence[Axis], keys: Sequence[Column], limits: Sequence[Limits] | None) -> tuple[Axis, ...]:
    """`limits` is None for all the rows. For a sample it has each axis's extremes, where the store knows them."""
    drawn = drawable(axes, keys)
    return tuple(
        axis if axis.range else replace(axis, range=_span(numbers(keys[place])[drawn], axis.log, limits, place))
        for place, axis in enumerate(axes)
    )


@np.errstate(all="ignore")
def _span(values: Array, log: bool, limits: Sequence[Limits] | None, place: int) -> tuple[float, float]:
    # Distinct values, so that a stand-in such as -9999 is one of many however often it comes
    distinct = np.unique(values).astype(float)
    if not len(distinct):
        return (1.0, 10.0) if log else (0.0, 1.0)
    forward, back = (np.log10, lambda each: 10.0**each) if log else (np.positive, np.positive)
    scaled = forward(distinct)
    if len(scaled) > 2:
        tail = max(int(len(scaled) * _TAIL), 1)
        low, high = scaled[tail], scaled[-1 - tail]
        reach = (high - low or np.diff(scaled).min()) * (1 + 100 / len(scaled))  # few values tell less
        distinct = distinct[(scaled >= low - reach) & (scaled <= high + reach)]
    ends = distinct[[0, -1]]
    span = np.diff(forward(ends))[0]
    if limits is not None:  # the other rows reach a little further, and a sample may miss a flag's rare value
        known = np.array(limits[place] or (np.nan, np.nan))
        wider = back(forward(ends) + np.array([-1, 1]) * _MARGIN * span) if span else ends
        ends = np.where(np.abs(forward(known) - forward(ends)) <= (_NEAR * span or 1), known, wider)
    if forward(ends[0]) == forward(ends[1]):
        ends = back(forward(ends) + np.array([-1, 1]) * max(0.5, abs(forward(ends[0])) * 1e-9))
    if not np.isfinite(ends[1] - ends[0]) or (log and ends[0] <= 0):
        raise TargetsError(
            f"the values run from {distinct[0]} to {distinct[-1]}, which no picture can span; give the range"
        )
    return float(ends[0]), float(ends[1])
