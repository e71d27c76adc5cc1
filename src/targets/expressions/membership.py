"""The criteria that no text spells: being picked, in a sample, or in a MOC. Their arguments are in the stored format.

picked(input_row, first, stop, positions, ...)   for each segment, its range of input_row and a Roaring bitmap
sampled(input_row, fraction, seed, round)
in_moc(ra, dec, order, edges)
"""

import base64
import hashlib
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from pyroaring import BitMap

from targets.columns import FLOAT, Array, Column, Rows, kernels_pay, pooled
from targets.expressions.tree import Call, Expr, Literal, constants
from targets.sky.coverage import CELLS, Coverage

STEP = np.uint64(0x9E3779B97F4A7C15)  # of SplitMix64
_NONE = np.zeros(0, np.uint32)
_SPARSE = 64  # with rows further apart, a search for each is cheaper than a flag for every position


def picked(input_row: Expr, segments: Iterable[tuple[range, BitMap]]) -> Call:
    """Positions, unlike values of `input_row`, say which blocks to read."""
    args: list[int | str] = []
    for input_rows, positions in segments:
        if positions:
            canonical = BitMap(positions.to_array())  # its bytes would otherwise depend on how it was built
            args += [input_rows.start, input_rows.stop, base64.b64encode(canonical.serialize()).decode()]
    return Call("picked", (input_row, *map(Literal, args)))


def sampled(input_row: Expr, fraction: float, seed: int, round_: int) -> Call:
    return Call("sampled", (input_row, Literal(fraction), Literal(seed), Literal(round_)))


def in_moc(ra: Expr, dec: Expr, coverage: Coverage) -> Call:
    order, edges = coverage.packed()
    return Call("in_moc", (ra, dec, Literal(order), Literal(edges)))


def picked_positions(call: Call, input_row: int) -> Array:
    """In the segment that holds this value of `input_row`."""
    return next((positions for input_rows, positions in picks(call) if input_row in input_rows), _NONE)


@lru_cache(maxsize=8)
def coverage_of(call: Call) -> Coverage:
    return Coverage.unpacked(*constants(call.args[2:]) or ())


def cells_of(ra: Column, dec: Column) -> Array:
    from targets.sky import healpix  # it loads Numba

    cells: Array = healpix.cells(ra.cast(FLOAT).frozen(), dec.cast(FLOAT).frozen())
    return cells


def where(call: Call, rows: Rows, want: bool, values: Callable[[Expr, Rows], Column]) -> Array:
    if not len(rows):
        return np.zeros(0, bool)
    if call.op == "in_moc":
        cells = cells_of(values(call.args[0], rows), values(call.args[1], rows))
        inside = coverage_of(call).holds(cells)
        return inside if want else ~inside & (cells < CELLS)
    if call.op == "sampled":
        inside = _drawn(values(call.args[0], rows).values, *call.options or ())
    else:
        inside = _among(rows, _picked_near(call, rows, values))
    return inside if want else ~inside


def picked_within(call: Call, run: Rows, values: Callable[[Expr, Rows], Column]) -> Rows:
    near = _picked_near(call, run, values)
    return run if len(near) == len(run) else Rows(near.astype(np.int64))


def _picked_near(call: Call, rows: Rows, values: Callable[[Expr, Rows], Column]) -> Array:
    """The positions within their span."""
    positions = picked_positions(call, int(values(call.args[0], rows.part(0, 1)).values[0]))
    return positions[slice(*np.searchsorted(positions, np.array(rows.span, np.uint32)))]


def summary(call: Call) -> str:
    if call.op == "in_moc":
        return f"within a MOC of {coverage_of(call).square_degrees:.5g} deg2"
    if call.op == "sampled":
        return "in a sample of {:g} with seed {}".format(*call.options or ())
    count = sum(len(positions) for _, positions in picks(call))
    return f"among {count:,} picked source{'s' * (count != 1)}"


@lru_cache(maxsize=8)
def picks(call: Call) -> list[tuple[range, Array]]:
    args = call.options or ()
    return [
        (range(first, stop), np.frombuffer(BitMap.deserialize(base64.b64decode(text)).to_array(), np.uint32))
        for first, stop, text in zip(args[::3], args[1::3], args[2::3], strict=True)
    ]


def _among(rows: Rows, near: Array) -> Array:
    start, stop = rows.span
    if len(near) and stop - start > _SPARSE * len(rows):
        found: Array = near.take(np.searchsorted(near, rows.positions().astype(np.uint32)), mode="clip") == rows.index
        return found
    flags = np.zeros(stop - start, bool)
    flags[near - start] = True
    return flags if isinstance(rows.index, slice) else flags[rows.index - start]


def _drawn(input_rows: Array, fraction: float, seed: int, round_: int) -> Array:
    """Each source draws one number, from SplitMix64 at its place, so a larger fraction only adds sources."""
    if fraction >= 1:
        return np.ones(len(input_rows), bool)
    start = np.uint64(int.from_bytes(hashlib.sha256(f"{seed} {round_}".encode()).digest()[:8], "little"))
    limit, places = np.uint64(int(fraction * 2**64)), Column.of(input_rows.astype(np.int64, copy=False).view(np.uint64))
    if not kernels_pay(len(input_rows)):
        return scrambled(places.values * STEP + start) < limit
    from targets.expressions.kernels import draw

    draw(places.frozen(), start, limit, flags := pooled(len(places), bool))
    return flags


def scrambled(state: Array) -> Array:
    """SplitMix64's last step, in place. No two numbers give the same."""
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state
