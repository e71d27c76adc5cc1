"""Which HEALPix cells may hold a row that passes a criterion."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from targets.columns import Array, Column, stretches
from targets.expressions.pruning import Statistics, possible_blocks
from targets.expressions.tree import Call, Expr, Ref, substitute
from targets.outside.protocol import Outline

ORDER = 29
_MARGIN = 1e-4  # degrees; more than float32 rounds a position by
_RINGS = np.repeat([2, 3, 4], 4)
_MERIDIANS = np.array([1, 3, 5, 7, 0, 2, 4, 6, 1, 3, 5, 7])
_TURNS = (-360, 0, 360)  # HATS files a row by its position, and leaves an RA such as -10 as it is.
_ON_SKY = Outline(pa.schema([("RA from 0 to 360", pa.float64())])).column("RA from 0 to 360")
_PIECES, _BOXES = 64, 2048  # about the most cells that cover one range, and all of them


@dataclass(frozen=True)
class Boxes:
    """Around cells. Each has two, for the sides of RA 0, and those again for each turn by which RA may be written."""

    count: int
    ra_on_sky: Statistics
    ra: Statistics
    dec: Statistics

    @staticmethod
    def around(orders: Array, cells: Array) -> "Boxes":
        face, side = cells >> 2 * orders, 0.5**orders
        within = cells - (face << 2 * orders)
        x, y = _even_bits(within) * side, _even_bits(within >> 1) * side
        south, north = _latitude(face, x + y) - _MARGIN, _latitude(face, x + y + 2 * side) + _MARGIN
        west, east = _longitude(face, x, y + side) - _MARGIN, _longitude(face, x + side, y) + _MARGIN
        west, east = west % 360, east % 360
        is_split = west > east
        lows = np.concatenate([west, np.where(is_split, 0, west)])
        highs = np.concatenate([np.where(is_split, 360, east), east])
        lows, highs = (np.tile(each, len(_TURNS)) for each in (lows, highs))
        turns, everywhere = np.repeat(_TURNS, 2 * len(cells)), np.ones(len(lows), bool)

        def between(low: Array, high: Array) -> Statistics:
            return Statistics(everywhere, everywhere, (Column.of(low), Column.of(high)))

        dec = between(*(np.tile(each, 2 * len(_TURNS)) for each in (south, north)))
        return Boxes(len(cells), between(lows, highs), between(lows + turns, highs + turns), dec)

    def possible(self, criterion: Expr, roles: dict[str, str]) -> Array:
        known = {name: getattr(self, role) for name, role in roles.items()}
        ra = next((name for name, role in roles.items() if role == "ra"), None)

        def statistics(ref: Ref) -> Statistics | None:
            return self.ra_on_sky if ref is _ON_SKY else known.get(ref.name)

        found = possible_blocks(_with_regions_on_sky(criterion, ra), statistics, len(self.dec.has_values))
        return np.asarray(found.reshape(2 * len(_TURNS), self.count).any(axis=0))


@lru_cache(maxsize=16)
def _with_regions_on_sky(criterion: Expr, ra: str | None) -> Expr:
    def rebuilt(op: str, args: tuple[Expr, ...]) -> Expr:
        if op in ("cone", "polygon", "distance"):
            args = tuple(_ON_SKY if isinstance(arg, Ref) and arg.name == ra else arg for arg in args)
        return Call(op, args)

    return substitute(criterion, lambda leaf: leaf, rebuilt)


class Cover:
    """Of closed ranges of the finest cells, such as partitions or row groups. A box fits a single cell loosely."""

    def __init__(self, lows: Array, highs: Array) -> None:
        lows, highs = (np.clip(each, 0, (12 << 2 * ORDER) - 1) for each in (lows, highs))
        pieces = np.clip(_BOXES / max(len(lows), 1), 1, _PIECES)
        coarser = np.clip(np.log2(np.maximum(highs - lows, 1) / pieces) / 2 + 0.5, 0, ORDER).astype(np.int64)
        first = lows >> 2 * coarser
        counts = np.maximum((highs >> 2 * coarser) - first + 1, 0)
        self._count, self._owners = len(lows), np.repeat(np.arange(len(lows)), counts)
        self._boxes = Boxes.around(ORDER - coarser[self._owners], stretches(first, counts))

    def possible(self, criterion: Expr, roles: dict[str, str]) -> Array:
        return np.bincount(self._owners[self._boxes.possible(criterion, roles)], minlength=self._count) > 0


def _even_bits(bits: Array) -> Array:
    places = np.arange((int(bits.max(initial=0)).bit_length() + 1) // 2)
    return np.asarray((((bits[:, None] >> 2 * places) & 1) << places).sum(axis=1))


def _from_pole(face: Array, height: Array) -> Array:
    """1 at the edge of a polar cap, and throughout the belt."""
    return np.asarray(np.minimum(2 - np.abs(_RINGS[face] - height - 2), 1))


def _latitude(face: Array, height: Array) -> Array:
    north, near = 2 - _RINGS[face] + height, _from_pole(face, height)
    in_cap = np.sign(north) * (90 - 2 * np.degrees(np.arcsin(near / np.sqrt(6))))
    return np.asarray(np.where(near < 1, in_cap, np.degrees(np.arcsin(np.clip(north, -1, 1) * 2 / 3))))


def _longitude(face: Array, x: Array, y: Array) -> Array:
    return np.asarray(45 * (_MERIDIANS[face] + (x - y) / _from_pole(face, x + y)))
