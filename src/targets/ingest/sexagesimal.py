"""Angles written as text: 12:30:45.6, -00 30.5, 12h30m45s.6, 41°16'03", or a plain number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Array
from targets.formats.arrays import scalar

# What a cell holds: no digit, nonsense, one number, numbers with no letter, or numbers led by h or by d.
# The compiled kernel holds these numbers, so they must not change.
BLANK, UNREADABLE, NUMBER, UNMARKED, HOURS, DEGREES = range(6)
_IN_ASCII = {"-": "\u2212\u2013\u2014", " ": "\u00a0\u2009\u202f", "h": "ʰ", "d": "°º˚ᵈ", "m": "\u2032\u2019ᵐ"}
_IN_ASCII |= {"s": "\u2033\u201d\u02e2"}
# The second angle starts at its sign. Without one, it is the second half of the words.
_PAIRS = [
    r"^\s*(?P<ra>\d[^+\-\x{2212}\x{2013}]*?)[\s,;]*(?P<dec>[+\-\x{2212}\x{2013}].*)$",
    *(rf"^\s*(?P<ra>(?:\S+\s+){{{more}}}\S+?)[,;]?\s+(?P<dec>(?:\S+\s+){{{more}}}\S+)\s*$" for more in (2, 0)),
]


def half_of_pair(text: pa.Array, role: str) -> pa.Array:
    """The "ra" or "dec" of cells that hold both. Any other cell with a digit becomes one that is no angle."""
    halves = (pc.struct_field(pc.extract_regex(text, pattern), role) for pattern in _PAIRS)
    return pc.coalesce(*halves, pc.replace_substring_regex(text, r"\d", "?0"))


def read_angles(text: pa.Array) -> tuple[Array, Array]:
    """Each cell's value, in the unit of its first number and NaN where it has none; and what the cell holds."""
    from targets.ingest.angle_kernels import read_cells

    if pc.string_is_ascii(text).false_count:
        for plain, others in _IN_ASCII.items():
            text = pc.replace_substring_regex(text, f"[{others}]", plain)
        text = pc.replace_substring(text, "mm", "s")  # two primes
    text = text.fill_null(scalar(""))
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets or bytes(8), np.int64)[text.offset : text.offset + len(text) + 1]
    characters = np.frombuffer(data or b"", np.uint8)
    ends.flags.writeable = characters.flags.writeable = False  # or Numba would compile for each kind
    found: tuple[Array, Array] = read_cells(characters, ends)
    return found
