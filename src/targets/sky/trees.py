"""Finding the points near other points. They are unit vectors, so the poles, RA 0 and cell edges are nothing special.

A tree is a heap of boxes around runs of consecutive points. Any order gives the right answer, and sky order gives it
quickly. Distances are squared chords. A point that is NaN is near nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from targets.compiling import kernel
from targets.sky.regions import Array

NEAREST, COUNT, COLLECT = range(3)
_LEAF, _RUN, _GROUP, _MOST_NEAR = 8, 64, 512, 32768  # points: to a leaf, put on a grid together, asking, on one grid
_FINENESS = 8  # cells of a grid for each point, where the radius is small
_RADIAN, _ARCSEC = math.pi / 180, 648000 / math.pi
_EDGE = 1e-9  # arcsec, more than rounding: a pair at exactly the radius is within it


class Tree(NamedTuple):
    points: Array  # (3, n)
    boxes: Array  # the least x, y, z and the greatest. Node 1 is the root, and the second half are the leaves.
    sizes: Array  # points in each node


class Among(NamedTuple):
    """The points that are searched."""

    tree: Tree
    keys: Array
    identities: Array  # empty, as `own` is, where no point can meet itself


class Results(NamedTuple):
    """NEAREST keeps each asking point's best in `found` and `squared`; of equally near ones, the lowest key.

    COUNT adds to `tally`. COLLECT writes each pair at `tally`, which moves on.
    """

    tally: Array
    found: Array
    squared: Array


def squared_chord(arcsec: float) -> float:
    return 5.0 if arcsec >= 648000 else (2 * math.sin((arcsec + _EDGE) / _ARCSEC / 2)) ** 2


@kernel()
def arcseconds(squared: Array, most: float) -> Array:
    """NaN for infinity."""
    result = np.empty(len(squared))
    for row in range(len(squared)):
        s = squared[row]
        angle = _ARCSEC * np.sqrt(s) * (1 + s * (1 / 24 + s * (3 / 640 + s * (5 / 7168))))
        result[row] = (angle if angle < most else most) if s <= 5 else np.nan
    for row in range(len(squared) if most > 6000 else 0):  # where the series would not do
        if 1e-3 < squared[row] <= 5:
            result[row] = min(2 * _ARCSEC * math.asin(min(math.sqrt(squared[row]) / 2, 1.0)), most)
    return result


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Unlike the system's, these vectorise, and give the same pairs on every machine."""
    turns = np.rint(degrees * (1 / 90))
    x = (degrees - 90 * turns) * _RADIAN
    s = x * x
    sine = 1 - s * (1 / 110) * (1 - s * (1 / 156) * (1 - s * (1 / 210) * (1 - s * (1 / 272))))
    sine = x * (1 - s * (1 / 6) * (1 - s * (1 / 20) * (1 - s * (1 / 42) * (1 - s * (1 / 72) * sine))))
    cosine = 1 - s * (1 / 90) * (1 - s * (1 / 132) * (1 - s * (1 / 182) * (1 - s * (1 / 240))))
    cosine = 1 - s * (1 / 2) * (1 - s * (1 / 12) * (1 - s * (1 / 30) * (1 - s * (1 / 56) * cosine)))
    quadrant = turns - 4 * np.floor(turns * 0.25)
    is_odd = (quadrant == 1) | (quadrant == 3)
    first, second = (cosine if is_odd else sine), (sine if is_odd else cosine)
    return (-first if quadrant >= 2 else first), (-second if (quadrant == 1) | (quadrant == 2) else second)


@kernel()
def vectors(ra: Array, dec: Array) -> Array:
    points = np.empty((3, len(ra)))
    xs, ys, zs = points[0], points[1], points[2]
    for row in range(len(ra)):
        (east, front), (up, flat) = _sine_and_cosine(ra[row]), _sine_and_cosine(dec[row])
        xs[row], ys[row], zs[row] = flat * front, flat * east, up + 0 * east
    return points


def tree(points: Array) -> Tree:
    return Tree(points, *_grow(points))


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _enclose(points: Array, first: int, last: int, box: Array) -> None:
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    for row in range(np.uint64(first), np.uint64(last)):
        x, y, z = points[0, row], points[1, row], points[2, row]
        x0, y0, z0 = (x if x < x0 else x0), (y if y < y0 else y0), (z if z < z0 else z0)
        x1, y1, z1 = _larger(x, x1), _larger(y, y1), _larger(z, z1)
    box[0], box[1], box[2], box[3], box[4], box[5] = x0, y0, z0, x1, y1, z1


@kernel()
def _grow(points: Array) -> tuple[Array, Array]:
    count, leaves = points.shape[1], 1
    while leaves * _LEAF < count:
        leaves *= 2
    boxes, sizes = np.empty((2 * leaves, 6)), np.zeros(2 * leaves, np.int64)
    xs = points[0]
    width, used = leaves, -(-count // _LEAF)
    for node in range(leaves, leaves + used):
        first = (node - leaves) * _LEAF
        last = min(first + _LEAF, count)
        _enclose(points, first, last, boxes[node])
        for row in range(first, last):
            sizes[node] += xs[row] == xs[row]
    while True:
        if used < width:  # the one empty node of this level that a search can reach
            boxes[width + used, :3], boxes[width + used, 3:] = np.inf, -np.inf
        if width == 1:
            return boxes, sizes
        width, used = width // 2, (used + 1) // 2
        for node in range(width, width + used):
            sizes[node] = sizes[2 * node] + sizes[2 * node + 1]
            for axis in range(3):
                boxes[node, axis] = min(boxes[2 * node, axis], boxes[2 * node + 1, axis])
                boxes[node, axis + 3] = max(boxes[2 * node, axis + 3], boxes[2 * node + 1, axis + 3])


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _gap(boxes: Array, node: int, x0: float, y0: float, z0: float, x1: float, y1: float, z1: float) -> float:
    """Between a node and a box. It rounds as the distance between points does, and so never exceeds that."""
    at = np.uint64(node)
    x = _larger(_larger(boxes[at, 0] - x1, x0 - boxes[at, 3]), 0.0)
    y = _larger(_larger(boxes[at, 1] - y1, y0 - boxes[at, 4]), 0.0)
    z = _larger(_larger(boxes[at, 2] - z1, z0 - boxes[at, 5]), 0.0)
    return float(x * x + y * y + z * z)


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _farthest(boxes: Array, node: int, x: float, y: float, z: float) -> float:
    a = _larger(boxes[node, 3] - x, x - boxes[node, 0])
    b = _larger(boxes[node, 4] - y, y - boxes[node, 1])
    c = _larger(boxes[node, 5] - z, z - boxes[node, 2])
    return float(a * a + b * b + c * c)


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _record(mode: int, point: int, key: int, distance: float, tally: Array, found: Array, squared: Array) -> None:
    if mode == COUNT:
        tally[point] += 1
    elif mode == COLLECT:
        found[tally[point]], squared[tally[point]] = key, distance
        tally[point] += 1
    elif distance < squared[point] or (distance == squared[point] and key < found[point]):
        found[point], squared[point] = key, distance


def search(mode: int, asking: Array, own: Array, among: Among, limit: float, results: Results) -> None:
    """Goes on from the results for other trees. A point does not find the one whose identity is its `own`."""
    pending = np.ones(asking.shape[1], bool)
    _on_grids(mode, asking, own, among, limit, results, pending)
    if pending.any():
        _descend(mode, asking, own, among, limit, results, pending)


@kernel(error_model="numpy")
def _on_grids(
    mode: int, asking: Array, own: Array, among: Among, limit: float, results: Results, pending: Array
) -> None:
    """The quick way, for consecutive points that lie close together: a flat grid of the other points around them."""
    (points, boxes, _), keys, identities = among
    tally, found, squared = results
    # Each cell is a chain of slots, which 0 ends. Cell 0 takes the points that are off the grid.
    heads, links = np.empty((_FINENESS + 3) * _MOST_NEAR, np.uint16), np.empty(_MOST_NEAR + 1, np.uint16)
    firsts, cells, stack = np.empty(_MOST_NEAR // _RUN, np.uint64), np.empty(_RUN, np.uint32), np.empty(80, np.int64)
    box, excludes, xs, ys, zs = np.empty(6), len(own) > 0, points[0], points[1], points[2]
    first, group = 0, _GROUP
    while first < asking.shape[1]:
        last = min(first + group, asking.shape[1])
        _enclose(asking, first, last, box)
        # The grid leaves out the axis that points most nearly at the box, which can only shorten distances
        heights = abs(box[0] + box[3]), abs(box[1] + box[4]), abs(box[2] + box[5])
        u, v = (1, 2) if heights[0] >= max(heights[1], heights[2]) else (0, 2) if heights[1] >= heights[2] else (0, 1)
        width, height = box[u + 3] - box[u], box[v + 3] - box[v]
        reach = min(limit, (width + height) ** 2 / group) if mode == NEAREST else limit
        runs = _runs_near(boxes, box, reach, stack, firsts[: group // 2] if mode == NEAREST else firsts[: 4 * group])
        if runs < 0 and group > _GROUP // 16:  # sky order has jumped, or the others are much denser
            group //= 2
            continue
        if runs > 0:
            margin = math.sqrt(reach) + 1e-15
            width, height = width + 2 * margin, height + 2 * margin
            spacing = math.sqrt(width * height / (runs * _RUN))
            reach = min(reach, 2 * spacing**2) if mode == NEAREST else reach  # few have their nearest further away
            radius = math.sqrt(reach) + 1e-15
            scale = 1 / max(
                spacing / math.sqrt(_FINENESS), min(radius, spacing), radius / 3, (width + height) / _MOST_NEAR
            )
            u0, v0, columns, lines = box[u] - margin, box[v] - margin, int(width * scale) + 1, int(height * scale) + 1
            heads[: columns * lines + 1] = 0
            for run in range(runs):
                us, vs = points[u, firsts[run] : firsts[run] + _RUN], points[v, firsts[run] : firsts[run] + _RUN]
                for place in range(len(us)):
                    a, b = (us[place] - u0) * scale, (vs[place] - v0) * scale
                    is_on = (a >= 0) & (a < columns) & (b >= 0) & (b < lines)
                    cell = np.int32(b if is_on else 0.0) * np.int32(columns) + np.int32(a if is_on else -1.0)
                    cells[place] = cell + 1
                for place in range(len(us)):
                    slot = np.uint64(run * _RUN + place + 1)
                    links[slot], heads[cells[place]] = heads[cells[place]], slot
            us, vs = asking[u], asking[v]
            for point in range(np.uint64(first), np.uint64(last)):
                x, y, z, a, b = asking[0, point], asking[1, point], asking[2, point], us[point], vs[point]
                west, east = _bin(a - radius - u0, scale, columns), _bin(a + radius - u0, scale, columns) + 1
                for line in range(_bin(b - radius - v0, scale, lines), _bin(b + radius - v0, scale, lines) + 1):
                    for column in range(west, east):
                        link = heads[np.uint64(line * columns + column + 1)]
                        while link:
                            row = firsts[np.uint64((link - 1) // _RUN)] + np.uint64((link - 1) % _RUN)
                            distance = (xs[row] - x) ** 2 + (ys[row] - y) ** 2 + (zs[row] - z) ** 2
                            if mode == COUNT and not excludes:
                                tally[point] += distance <= reach
                            elif distance <= reach and not (excludes and identities[row] == own[point]):
                                _record(mode, point, keys[row], distance, tally, found, squared)
                            link = links[link]
        for point in range(first, last if runs >= 0 else first):
            pending[point] = reach < limit and squared[point] > reach
        first, group = last, min(2 * group, _GROUP)


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _bin(offset: float, scale: float, count: int) -> int:
    return int(-_larger(-_larger(offset * scale, 0.0), 1.0 - count))


@njit  # type: ignore[untyped-decorator]
def _runs_near(boxes: Array, box: Array, reach: float, stack: Array, firsts: Array) -> int:
    """Lists the first point of each run within reach of a box, and counts them; -1 if they do not fit."""
    leaves, span = len(boxes) // 2, _RUN // _LEAF
    stack[0], top, count = 1, int(box[0] <= box[3]), 0
    while top:
        top -= 1
        node = stack[top]
        if _gap(boxes, node, box[0], box[1], box[2], box[3], box[4], box[5]) > reach:
            continue
        if node * span < leaves:
            stack[top], stack[top + 1] = 2 * node + 1, 2 * node
            top += 2
        elif count == len(firsts):
            return -1
        else:
            firsts[count] = (node * span - leaves) * _LEAF * (node > 1)
            count += 1
    return count


@kernel()
def _descend(
    mode: int, asking: Array, own: Array, among: Among, limit: float, results: Results, pending: Array
) -> None:
    """The general way: each point by itself, from the root."""
    (points, boxes, sizes), keys, identities = among
    tally, found, squared = results
    leaves, excludes, stack = len(sizes) // 2, len(own) > 0, np.empty(80, np.int64)
    for point in np.flatnonzero(pending):
        x, y, z = asking[0, point], asking[1, point], asking[2, point]
        stack[0], top = 1, int(x == x)
        while top:
            top -= 1
            node = stack[top]
            gap = _gap(boxes, node, x, y, z, x, y, z)
            if gap > (min(limit, squared[point]) if mode == NEAREST else limit):
                continue
            if mode == COUNT and _farthest(boxes, node, x, y, z) <= limit and not (excludes and gap == 0):
                tally[point] += sizes[node]
            elif node < leaves:
                is_low_nearer = _gap(boxes, 2 * node, x, y, z, x, y, z) <= _gap(boxes, 2 * node + 1, x, y, z, x, y, z)
                stack[top], stack[top + 1] = 2 * node + is_low_nearer, 2 * node + 1 - is_low_nearer
                top += 2
            else:
                for row in range((node - leaves) * _LEAF, min((node - leaves + 1) * _LEAF, points.shape[1])):
                    distance = (points[0, row] - x) ** 2 + (points[1, row] - y) ** 2 + (points[2, row] - z) ** 2
                    if distance <= limit and not (excludes and identities[row] == own[point]):
                        _record(mode, point, keys[row], distance, tally, found, squared)


@kernel()
def touch(among: Tree, others: Array, limit: float, labels: Array, stamps: Array) -> Array:
    """Which of the other boxes have a point nearby. With `labels`, each point is stamped with the highest near it."""
    points, boxes, sizes = among
    leaves, stack, touched = len(sizes) // 2, np.empty(80, np.int64), np.zeros(len(others), np.bool_)
    for other in range(len(others)):
        x0, y0, z0 = others[other, 0], others[other, 1], others[other, 2]
        x1, y1, z1 = others[other, 3], others[other, 4], others[other, 5]
        stack[0], top = 1, int(x0 <= x1)
        while top and (len(labels) or not touched[other]):
            top -= 1
            node = stack[top]
            if _gap(boxes, node, x0, y0, z0, x1, y1, z1) > limit:
                continue
            if node < leaves:
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
                continue
            for row in range((node - leaves) * _LEAF, min((node - leaves + 1) * _LEAF, points.shape[1])):
                x, y, z = points[0, row], points[1, row], points[2, row]
                if x == x and _gap(others, other, x, y, z, x, y, z) <= limit:
                    touched[other] = True
                    if len(labels):
                        stamps[row] = max(stamps[row], labels[other])
    return touched


@kernel()
def sort_lists(starts: Array, found: Array, squared: Array) -> None:
    """Each asking point's pairs: the nearest first, and of equally near ones the lowest key."""
    for first, last in zip(starts[:-1], starts[1:]):  # noqa: B905, RUF007
        if last - first > 32:
            order = np.argsort(found[first:last]) + first
            order = order[np.argsort(squared[order], kind="mergesort")]
            found[first:last], squared[first:last] = found[order], squared[order]
            continue
        for row in range(first + 1, last):
            key, distance, at = found[row], squared[row], row
            while at > first and (squared[at - 1], found[at - 1]) > (distance, key):
                found[at], squared[at] = found[at - 1], squared[at - 1]
                at -= 1
            found[at], squared[at] = key, distance


def boxes_around(ra_min: Array, ra_max: Array, dec_min: Array, dec_max: Array) -> Array:
    """In space, for boxes on the sky that lie to one side of RA 180. An empty one, from +inf to -inf, becomes NaN."""
    west, east, south, north = (
        np.radians(np.where((ra_min <= ra_max) & (dec_min <= dec_max), e, np.nan))
        for e in (ra_min, ra_max, dec_min, dec_max)
    )
    widths = np.stack([np.cos(south), np.cos(north), np.cos(np.clip(0, south, north))])
    turns = np.stack([west, east, *(np.clip(quarter * np.pi / 2, west, east) for quarter in (1, 2, 3))])
    across = [(widths[:, None] * wave(turns)).reshape(15, -1) for wave in (np.cos, np.sin)]
    lows = np.stack([*(each.min(0) for each in across), np.sin(south)], axis=1)
    highs = np.stack([*(each.max(0) for each in across), np.sin(north)], axis=1)
    return np.concatenate([lows - 1e-12, highs + 1e-12], axis=1)
