"""When to use kernels in place of NumPy and Arrow. Both ways give the same results."""

import sys

from targets.compiling import loaded_njit

# Loading Numba takes half a second, so a process does without it until it has scanned this many rows.
ROWS_BEFORE_KERNELS = 60_000_000
_HEAD_START = 60  # where a view or a match has loaded it
_scanned = 0


def kernels_pay(rows: int) -> bool:
    """Counts work that a kernel would shorten, as the rows of a plain cut that would gain as much."""
    global _scanned
    _scanned += rows
    return _scanned * (_HEAD_START if "numba" in sys.modules else 1) > ROWS_BEFORE_KERNELS and bool(loaded_njit())
