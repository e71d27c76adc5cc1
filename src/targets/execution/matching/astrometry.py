"""Where the rows of a segment are, at their own epoch or at another."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from targets.columns import FLOAT, Array, Column, Rows, concatenate
from targets.model.populations import MOTION, Part
from targets.model.segments import Segment
from targets.sky import trees
from targets.storage.segments import SegmentFolder

_MAS = math.pi / 648_000_000
_SMALL_SEGMENT = 1 << 16


class Placed(NamedTuple):
    """Each array has a row's values along its last axis."""

    points: Array
    epochs: Array | None = None  # only while they are needed
    velocities: Array | None = None  # in radians a year

    @staticmethod
    def join(parts: Sequence["Placed"]) -> "Placed":
        if len(parts) == 1:
            return parts[0]
        return Placed._make(None if each[0] is None else np.concatenate(each, -1) for each in zip(*parts, strict=True))

    def take(self, places: Array) -> "Placed":
        return Placed._make(None if each is None else each.take(places, -1) for each in self)

    def at(self, epoch: Array | float) -> Array:
        """Along great circles. A source without a proper motion, or without either epoch, stays."""
        if self.velocities is None:
            return self.points
        moved = self.points + self.velocities * np.nan_to_num(epoch - self.epochs, posinf=0, neginf=0)  # type: ignore[operator]
        unit: Array = moved / np.sqrt((moved * moved).sum(0))
        return unit


def placed(folder: SegmentFolder, part: Part, runs: list[Rows], *, timed: bool = False, moving: bool = False) -> Placed:
    def read(name: str) -> Array:
        return concatenate(list(map(folder.column(part.segment, name).read, runs))).cast(FLOAT).frozen()

    ra, dec = read("ra"), read("dec")
    epoch, epochs, velocities = part.base.epoch, None, np.zeros((3, len(ra))) if moving else None
    if timed or moving:
        epochs = read(epoch) if isinstance(epoch, str) else np.full(len(ra), epoch)
    if moving and part.has_motion:
        east, north = _vectors(ra + 90, np.zeros(len(ra))), _vectors(ra, dec + 90)
        with np.errstate(invalid="ignore"):
            velocities = np.nan_to_num((east * read("pmra") + north * read("pmdec")) * _MAS, posinf=0, neginf=0)
    return Placed(trees.vectors(ra, dec), epochs, velocities)


def farthest_move(folder: SegmentFolder, movers: Sequence[Part], others: Sequence[Part]) -> float:
    """No source moves more arcseconds on its way to any of the others' epochs."""

    def ends(part: Part, name: str | float | None) -> Iterable[float]:
        if not isinstance(name, str):
            return [name or 0.0]
        known = folder.column(part.segment, name).statistics(FLOAT)
        values = np.concatenate([end.values[known.has_values] for end in known.bounds or ()])
        return [float(values.min()), float(values.max())] if len(values) else []

    years = [year for part in (*movers, *others) for year in ends(part, part.base.epoch)] or [0.0]
    speeds = [max(map(abs, ends(part, name)), default=0) for part in movers if part.has_motion for name in MOTION]
    return float(np.nan_to_num(math.sqrt(2) * max(speeds, default=0) / 1000 * (max(years) - min(years)), nan=np.inf))


def footprints(folder: SegmentFolder, *segments: Segment) -> tuple[Array, Array, Array]:
    """Boxes that hold all their sources; the block of each, ascending through the segments; and each one's first block.

    A small appended segment may cover the whole sky, so its boxes are its sources themselves.
    """
    boxes, blocks, firsts = [], [], [0]
    for place, segment in enumerate(segments):
        size = folder.block_rows(segment)
        if place and segment.rows <= _SMALL_SEGMENT:
            position = (folder.column(segment, role).read(Rows.between(0, segment.rows)) for role in ("ra", "dec"))
            boxes.append(np.tile(_vectors(*(each.cast(FLOAT).values for each in position)).T, 2))
            blocks.append(np.arange(segment.rows) // size + firsts[-1])
        else:
            numbers, zones = folder.zones(segment)
            boxes.append(trees.boxes_around(*(zones[name] for name in ("ra_min", "ra_max", "dec_min", "dec_max"))))
            blocks.append(numbers.astype(np.int64) + firsts[-1])
        firsts.append(firsts[-1] - (-segment.rows // size))
    return np.ascontiguousarray(np.concatenate(boxes)), np.concatenate(blocks), np.array(firsts)


def _vectors(ra: Array, dec: Array) -> Array:
    points: Array = trees.vectors(Column.of(ra).frozen(), Column.of(dec).frozen())
    return points
