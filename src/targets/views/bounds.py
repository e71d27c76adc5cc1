"""Ranges for axes that were given none: all the values, but for those far beyond the bulk."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from targets.columns import Array, Column
from targets.errors import TargetsError
from targets.model.longitudes import TURN, is_longitude, ucd_of
from targets.model.views import Axis
from targets.views.cells import numbers

_TAIL = 0.01  # of the distinct values, at each end, is no part of the bulk
_WIDE_TAIL, _GULF = 0.1, 10  # a share of the rows, and how many times the others' span parts it from them
_FEW = 16  # distinct values; so few are kept off the frame's edges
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
        axis if axis.range else replace(axis, range=_span(numbers(keys[place])[drawn], axis, limits, place))
        for place, axis in enumerate(axes)
    )


@np.errstate(all="ignore")
def _span(values: Array, axis: Axis, limits: Sequence[Limits] | None, place: int) -> tuple[float, float]:
    log, (distinct, rows) = axis.log, np.unique(values, return_counts=True)
    distinct, is_angle = distinct.astype(float), is_longitude(axis.expression)
    if not len(distinct):
        return (1.0, 10.0) if log else (0.0, 1.0)
    forward, back = (np.log10, lambda each: 10.0**each) if log else (np.positive, np.positive)
    if not (is_angle or ucd_of(axis.expression).startswith(("pos.eq.", "pos.gal"))):  # fields may lie far apart
        real = slice(None) if log else ~_stand_ins(distinct, rows)
        distinct = distinct[real][_before_gulfs(forward(distinct[real]), rows[real])]
    # Distinct values, so that a stand-in is one of many however often it comes
    scaled = forward(distinct)
    if len(scaled) > 2:
        tail = max(int(len(scaled) * _TAIL), 1)
        low, high = scaled[tail], scaled[-1 - tail]
        reach = (high - low or np.diff(scaled).min()) * (1 + 100 / len(scaled))  # few values tell less
        distinct = distinct[(scaled >= low - reach) & (scaled <= high + reach)]
    ends = distinct[[0, -1]]
    span = np.diff(forward(ends))[0]
    if limits is not None:  # the other rows reach a little further, and a sample may miss a flag's rare value
        known = np.array(limits[place] or (np.nan, np.nan), float)
        wider = back(forward(ends) + np.array([-1, 1]) * _MARGIN * span) if span else ends
        ends = np.where(np.abs(forward(known) - forward(ends)) <= (_NEAR * span or 1), known, wider)
    if forward(ends[0]) == forward(ends[1]):
        ends = back(forward(ends) + np.array([-1, 1]) * max(0.5, abs(forward(ends[0])) * 1e-9))
    elif len(distinct) <= _FEW:
        is_whole = not log and (distinct == np.rint(distinct)).all()
        ends = back(forward(ends) + np.array([-1, 1]) * max(0.05 * span, 0.5 * is_whole))
    if is_angle and distinct[0] >= 0 and distinct[-1] <= TURN:  # as a given range, one beyond would wrap
        ends = ends.clip(0, TURN)
    if not np.isfinite(ends[1] - ends[0]) or (log and ends[0] <= 0):
        raise TargetsError(
            f"the values run from {distinct[0]} to {distinct[-1]}, which no picture can span; give the range"
        )
    return float(ends[0]), float(ends[1])


def _stand_ins(distinct: Array, rows: Array) -> Array:
    """Values near 999, 9999 and so on, of either sign, that dwarf the rest: such as g - r where g is -9999."""
    digits = np.log10(np.abs(distinct))
    found: Array = (digits > 2.9) & (np.abs(digits - np.rint(digits)) < 0.02)
    if not found.any() or np.count_nonzero(~found) < 2:
        return np.zeros(len(distinct), bool)
    usual = np.quantile(np.abs(distinct[~found]), 1 - _TAIL, weights=rows[~found], method="inverted_cdf")
    return found & (np.abs(distinct) > 20 * usual)  # type: ignore[no-any-return]


def _before_gulfs(scaled: Array, rows: Array) -> slice:
    """From the middle rows outward, up to a gap that dwarfs all before it and the clump behind it."""
    total = np.cumsum(rows)
    first, last = np.searchsorted(total, [int(total[-1] * _WIDE_TAIL) + 1, total[-1] - int(total[-1] * _WIDE_TAIL)])
    if first == last:
        return slice(None)

    def reach(outward: Array, start: int) -> int:
        places = np.arange(start + 1, len(outward))
        gaps, within = np.abs(np.diff(outward[start:])), np.abs(outward[start:-1] - outward[0])
        is_gulf = gaps > (_GULF + 100 / places) * within  # few values tell less
        is_clump = np.abs(outward[(places + len(outward) - 1) // 2] - outward[places]) < gaps / 4
        return start + int(np.append(is_gulf & is_clump, True).argmax())

    return slice(last - reach(scaled[last::-1], last - first), first + reach(scaled[first:], last - first) + 1)
