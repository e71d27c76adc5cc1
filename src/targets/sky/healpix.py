"""Nested HEALPix cells (Gorski et al. 2005), which give catalogs their order."""

import math

import numpy as np
import numpy.typing as npt
from numba import njit

ORDER = 29
NO_CELL = 12 << (2 * ORDER)  # sorts after every real cell


@njit(inline="always")  # type: ignore[untyped-decorator]
def _spread(bits: int) -> int:
    """Put a zero between each two bits."""
    bits = (bits | (bits << 16)) & 0x0000FFFF0000FFFF
    bits = (bits | (bits << 8)) & 0x00FF00FF00FF00FF
    bits = (bits | (bits << 4)) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | (bits << 2)) & 0x3333333333333333
    return (bits | (bits << 1)) & 0x5555555555555555


@njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def cells(ra: npt.NDArray[np.float64], dec: npt.NDArray[np.float64]) -> npt.NDArray[np.int64]:
    """The order-29 cell of each position, with RA in [0, 360]."""
    side = 1 << ORDER
    result = np.empty(len(ra), np.int64)
    for row in range(len(ra)):
        if not (math.isfinite(ra[row]) and math.isfinite(dec[row])):
            result[row] = NO_CELL
            continue
        quadrant = ra[row] / 90.0 if ra[row] < 360.0 else 0.0
        if abs(dec[row]) <= 41.810314895778596:  # |sin(dec)| <= 2/3: the equatorial belt
            along, across = side * (0.5 + quadrant), side * 0.75 * math.sin(math.radians(dec[row]))
            rising, falling = int(along - across), int(along + across)
            rising_face, falling_face = rising >> ORDER, falling >> ORDER
            if rising_face == falling_face:
                face = rising_face | 4
            else:
                face = rising_face if rising_face < falling_face else falling_face + 8
            x, y = falling & (side - 1), side - 1 - (rising & (side - 1))
        else:
            face = min(int(quadrant), 3)
            # sqrt(3 (1 - |sin dec|)), in a form that keeps its digits at the pole
            reach = side * math.sqrt(6.0) * math.sin(math.radians(90.0 - abs(dec[row])) / 2)
            x = min(int((quadrant - face) * reach), side - 1)
            y = min(int((1.0 - quadrant + face) * reach), side - 1)
            if dec[row] > 0:
                x, y = side - 1 - y, side - 1 - x
            else:
                face += 8
        result[row] = (face << (2 * ORDER)) | _spread(x) | (_spread(y) << 1)
    return result
