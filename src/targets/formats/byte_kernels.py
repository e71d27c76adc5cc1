"""Loops over bytes that NumPy cannot do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from targets.compiling import kernel
from targets.formats.arrays import offsets_of

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_SPACE, _PAD, _INVALID = 64, 65, 66
_SEXTETS = np.full(256, _INVALID, np.uint8)
_SEXTETS[list(_ALPHABET + b" \t\r\n=")] = [*range(64), *[_SPACE] * 4, _PAD]


@kernel()
def decode_base64(text: Bytes, out: Bytes, state: Integers) -> int:
    """Gives the bytes written, or -1 for text that is not base64. `state` carries spare bits to the next call."""
    spare, bits = state[0], state[1]
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)  # Unsigned indices are not checked.
    at, written, size = np.uint64(0), np.uint64(0), np.uint64(len(text))
    while at < size:
        while bits == 0 and at + four <= size:
            a, b = _SEXTETS[text[at]], _SEXTETS[text[at + one]]
            c, d = _SEXTETS[text[at + two]], _SEXTETS[text[at + three]]
            if (a | b | c | d) >= _SPACE:
                break
            out[written], out[written + one], out[written + two] = a << 2 | b >> 4, b << 4 | c >> 2, c << 6 | d
            at, written = at + four, written + three
        if at == size:
            break
        sextet = _SEXTETS[text[at]]
        at += one
        if sextet == _INVALID:
            return -1
        if sextet == _PAD:
            bits = 0
        elif sextet != _SPACE:
            spare, bits = (spare << 6 | sextet) & 0xFFF, bits + 6
            if bits >= 8:
                bits -= 8
                out[written] = spare >> bits
                written += one
    state[0], state[1] = spare, bits
    return np.int64(written)  # type: ignore[return-value]


@kernel()
def split_rows(data: Bytes, runs: Integers, item_bits: Integers, most: int, fixed: Bytes, starts: Integers) -> Any:
    """Walks rows in which runs of fixed width alternate with arrays whose length ends the run before them.

    The runs go to `fixed`, and where each array starts to `starts`. Gives the whole rows, the bytes that they take,
    and the array, if any, that claims more than `most` bytes, with that size.
    """
    end = 0
    for row in range(len(fixed)):
        at, filled = end, 0
        for run in range(len(runs)):
            if at + runs[run] > len(data):
                return row, end, -1, 0
            for step in range(runs[run]):
                fixed[row, np.uint64(filled + step)] = data[np.uint64(at + step)]
            at, filled = at + runs[run], filled + runs[run]
            if run < len(item_bits):
                count = np.int64(data[at - 4]) << 24 | np.int64(data[at - 3]) << 16 | data[at - 2] << 8 | data[at - 1]
                size = (count * item_bits[run] + 7) // 8
                if size > most:
                    return row, end, run, size
                starts[run, row] = at
                at += size
        end = at
    return len(fixed), end, -1, 0


def gathered(data: Bytes, starts: Integers, sizes: Integers) -> tuple[Bytes, Integers]:
    """These stretches of `data`, which must lie within it, end to end; and their offsets."""
    offsets = offsets_of(sizes)
    out = np.empty(offsets[-1], np.uint8)
    if len(out):
        _gather(data, np.ascontiguousarray(starts), offsets, out)
    return out, offsets


@kernel()
def _gather(data: Bytes, starts: Integers, offsets: Integers, out: Bytes) -> None:
    for cell in range(len(starts)):
        start, offset = starts[cell], offsets[cell]
        for step in range(offsets[cell + 1] - offset):
            out[np.uint64(offset + step)] = data[np.uint64(start + step)]


def gathered_bits(data: Bytes, starts: Integers, counts: Integers) -> NDArray[np.bool_]:
    """Arrays of bits, each of which starts a byte, end to end."""
    packed, offsets = gathered(data, starts, (counts + 7) // 8)
    return gathered(np.unpackbits(packed), 8 * offsets[:-1], counts)[0].view(bool)
