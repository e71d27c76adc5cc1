"""Which positions are in a cone or a polygon, by polynomials that vectorise. Those near an edge are left undecided."""

import math

import numpy as np
from numba import njit

from targets.columns import FLOAT, Array, Column, pooled
from targets.compiling import kernel
from targets.sky.regions import Cone, Polygon

OUTSIDE, INSIDE, UNDECIDED = 0, 1, 2
_HALF_RADIAN = math.pi / 360
_PIECE = 256  # rows that meet all of a polygon's sides before the next do


def verdicts(region: Cone | Polygon, ra: Column, dec: Column) -> Array:
    found, position = pooled(len(ra), np.uint8), (ra.cast(FLOAT).frozen(), dec.cast(FLOAT).frozen())
    if isinstance(region, Cone):
        _in_cone(*position, float(region.ra), float(region.dec), min(float(region.radius), 180.0), found)
    else:
        _in_polygon(*position, region.cover.ra, region.cover.dec, region.cover.radius, region.outline, found)
    return found


@kernel(fastmath={"contract"}, error_model="numpy")
def _in_cone(ra: Array, dec: Array, centre_ra: float, centre_dec: float, radius: float, found: Array) -> None:
    limit, width = math.sin(radius * _HALF_RADIAN) ** 2, math.sin(math.radians(90 - abs(centre_dec)))
    for row in range(len(found)):
        along, across = _half_sine(dec[row] - centre_dec), _half_sine(_turn(ra[row] - centre_ra))
        haversine = along * along + width * _half_sine(180 - 2 * abs(dec[row])) * across * across
        is_sure = (abs(haversine - limit) > 1e-5 * limit + 1e-30) & _is_ordinary(ra[row], dec[row])
        found[row] = (haversine <= limit) if is_sure else UNDECIDED


@kernel(fastmath={"contract"}, error_model="numpy")
def _in_polygon(
    ra: Array, dec: Array, centre_ra: float, centre_dec: float, radius: float, outline: Array, found: Array
) -> None:
    """The outline is in the gnomonic projection about the centre of a cone that covers it."""
    sine, cosine = math.sin(math.radians(centre_dec)), math.cos(math.radians(centre_dec))
    lowest = math.cos(math.radians(radius)) - 1e-5
    x, y, up, margin = np.empty(_PIECE), np.empty(_PIECE), np.empty(_PIECE), np.empty(_PIECE)
    flags = np.empty(_PIECE, np.int64)
    for start in range(0, len(found), _PIECE):
        own_ra, own_dec, own = ra[start : start + _PIECE], dec[start : start + _PIECE], found[start : start + _PIECE]
        is_near = False
        for row in range(len(own)):
            turn = _turn(own_ra[row] - centre_ra)
            half, height, width = (
                _half_sine(turn),
                _half_sine(2 * own_dec[row]),
                _half_sine(180 - 2 * abs(own_dec[row])),
            )
            forward = width * (1 - 2 * half * half)
            up[row] = forward * cosine + height * sine
            is_near |= up[row] >= lowest
            scale = 1 / up[row]
            x[row] = 2 * width * half * _half_sine(180 - abs(turn)) * scale
            y[row] = (height * cosine - forward * sine) * scale
            margin[row], flags[row] = 4e-6 * scale * scale, OUTSIDE
        for side in range(len(outline) if is_near else 0):
            x1, y1, x2, y2 = outline[side, 0], outline[side, 1], outline[side - 1, 0], outline[side - 1, 1]
            length = math.hypot(x2 - x1, y2 - y1)
            for row in range(len(own)):
                leftward = (x2 - x1) * (y[row] - y1) - (y2 - y1) * (x[row] - x1)
                crosses = ((y1 > y[row]) != (y2 > y[row])) & ((leftward > 0) == (y2 > y1))
                flags[row] = (flags[row] ^ crosses) | (UNDECIDED * (abs(leftward) < margin[row] * length))
        for row in range(len(own)):
            verdict = OUTSIDE if up[row] < lowest else min(flags[row], UNDECIDED) if up[row] > 1e-3 else UNDECIDED
            own[row] = verdict if _is_ordinary(own_ra[row], own_dec[row]) else UNDECIDED


@njit(forceinline=True, fastmath={"contract"})  # type: ignore[untyped-decorator]
def _half_sine(degrees: float) -> float:
    """Of half an angle up to 180 degrees, good to one part in ten million."""
    x = degrees * _HALF_RADIAN
    square = x * x
    return x * (
        1
        + square
        * (-1 / 6 + square * (1 / 120 + square * (-1 / 5040 + square * (1 / 362880 - square * (1 / 39916800)))))
    )


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _turn(degrees: float) -> float:
    return float(degrees - 360 * np.rint(degrees * (1 / 360)))


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _is_ordinary(ra: float, dec: float) -> bool:
    return (abs(ra) <= 720) & (abs(dec) <= 90)
