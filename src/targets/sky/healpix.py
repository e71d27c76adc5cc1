"""Nested HEALPix cells (Gorski et al. 2005), which give catalogs their order."""

import math
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from targets.compiling import deferred_kernel
from targets.sky.regions import Array, separation

ORDER = 29
_LAST = np.int32((1 << ORDER) - 1)
NO_CELL = 12 << (2 * ORDER)  # sorts after every real cell


@deferred_kernel(error_model="numpy")
def cells(ra: npt.NDArray[np.float64], dec: npt.NDArray[np.float64]) -> npt.NDArray[np.int64]:
    """The order-29 cell of each position, with RA in [0, 360]. Both zones are worked out, to spare a branch."""

    def spread(bits: np.int64) -> np.int64:
        """Put a zero between each two bits."""
        bits = (bits | (bits << 16)) & 0x0000FFFF0000FFFF
        bits = (bits | (bits << 8)) & 0x00FF00FF00FF00FF
        bits = (bits | (bits << 4)) & 0x0F0F0F0F0F0F0F0F
        bits = (bits | (bits << 2)) & 0x3333333333333333
        return (bits | (bits << 1)) & 0x5555555555555555

    def sine_of(x: float) -> float:
        """Up to 0.73 rad. Unlike the system's, it vectorises, and gives the same row order on every machine."""
        s = x * x
        high = 1 - s * (1 / 110) * (1 - s * (1 / 156) * (1 - s * (1 / 210) * (1 - s * (1 / 272))))
        return x * (1 - s * (1 / 6) * (1 - s * (1 / 20) * (1 - s * (1 / 42) * (1 - s * (1 / 72) * high))))

    side = float(1 << ORDER)
    result = np.empty(len(ra), np.int64)
    for row in range(len(ra)):
        placed = (ra[row] >= 0.0) & (abs(dec[row]) <= 90.0)
        quadrant, latitude = (ra[row] / 90.0 if placed & (ra[row] < 360.0) else 0.0), (dec[row] if placed else 0.0)
        in_belt = abs(latitude) <= 41.810314895778596  # |sin(dec)| <= 2/3
        sine = sine_of(math.radians(latitude if in_belt else (90.0 - abs(latitude)) * 0.5))

        rising, falling = 0.5 + quadrant - 0.75 * sine, 0.5 + quadrant + 0.75 * sine
        rising_face, falling_face = np.int32(rising), np.int32(falling)
        # Just below RA 360, rounding can carry a corner into a fifth quadrant, which is the first
        belt_face = rising_face & 3 if rising_face < falling_face else (falling_face & 3) + 8
        belt_face = rising_face | 4 if rising_face == falling_face else belt_face
        belt_x, belt_y = np.int32((falling - falling_face) * side), _LAST - np.int32((rising - rising_face) * side)

        reach = side * math.sqrt(6.0) * sine  # sqrt(3 (1 - |sin dec|)), in a form that keeps its digits at the pole
        cap = np.int32(quadrant)
        east, west = (
            min(np.int32((quadrant - cap) * reach), _LAST),
            min(np.int32((1.0 - quadrant + cap) * reach), _LAST),
        )
        north = latitude > 0

        face = np.int64(belt_face if in_belt else cap if north else cap + 8)
        x = np.int64(belt_x if in_belt else _LAST - west if north else east)
        y = np.int64(belt_y if in_belt else _LAST - east if north else west)
        result[row] = (face << (2 * ORDER)) | spread(x) | (spread(y) << 1) if placed else NO_CELL
    return result


def reach(order: int) -> float:
    """No point of a cell is further from its centre, in degrees."""
    return 62.0 / (1 << order)


def centres(order: int, numbers: Array) -> tuple[Array, Array]:
    from astropy_healpix import healpix_to_lonlat

    longitude, latitude = healpix_to_lonlat(numbers, 2**order, order="nested")
    return longitude.deg, latitude.deg


@lru_cache(maxsize=2)
def cells_within(order: int, longitude: float, latitude: float, radius: float) -> Array:
    """In ascending order, those whose centres lie in a disc, and the one that holds the disc's centre."""
    own = cells(np.array([longitude % 360]), np.array([float(latitude)])) >> 2 * (ORDER - order)
    runs, undecided = [], np.arange(12)
    for level in range(order + 1):
        distance = separation(*centres(level, undecided), np.array([longitude]), np.array([latitude]))
        margin, parts = reach(level) * (level < order), 4 ** (order - level)
        inside = undecided[distance <= radius - margin]
        runs.append(np.stack([inside * parts, np.full(len(inside), parts)]))
        undecided = (undecided[np.abs(distance - radius) <= margin][:, None] * 4 + np.arange(4)).ravel()
    firsts, lengths = np.concatenate(runs, axis=1)
    if not ((firsts <= own) & (own < firsts + lengths)).any():
        firsts, lengths = np.append(firsts, own), np.append(lengths, 1)
    ascending = np.argsort(firsts)
    firsts, lengths = firsts[ascending], lengths[ascending]
    numbers: Array = np.arange(lengths.sum()) + np.repeat(firsts - np.cumsum(lengths) + lengths, lengths)
    return numbers
