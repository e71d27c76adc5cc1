"""Parts of the sky as cones that hold them."""

import math

import numpy as np

from targets.columns import Array
from targets.expressions import geometry, membership
from targets.expressions.tree import Call, Expr, Literal, constants
from targets.sky.coverage import ORDER, Coverage
from targets.sky.regions import Cone

MARGIN = 1e-6  # degrees
_MOST_CELLS = 64


def covering(call: Call, want: bool) -> tuple[Expr, Expr, list[Cone]] | None:
    """A position, and cones that hold every row in which the call is `want`."""
    match call.op, call.args, want:
        case "cone" | "polygon", (x, y, *_), True:
            region = geometry.region_of(call)
            return x, y, [region if isinstance(region, Cone) else region.cover]
        case "in_moc", (x, y, *_), True:
            return x, y, _around(membership.coverage_of(call))
        case "healpix_within", (Literal(int() as order), x, y, *disc), True:
            from targets.sky.healpix import reach  # it loads Numba

            longitude, latitude, radius = constants(disc) or []
            return x, y, [Cone(longitude, latitude, max(radius, reach(order)) + reach(order))]
        case "=" | "in", (Call("healpix_index", (Literal(int() as order), x, y)), *_), True if call.options:
            cells = np.array([n for n in call.options if n is not None and 0 <= n < 12 << 2 * order], np.int64)
            return x, y, _around(Coverage.of(cells << 2 * (ORDER - order), (cells + 1) << 2 * (ORDER - order)))
        case "<" | "<=" | ">" | ">=", (Call("distance", (a, b, c, d)), Literal(int() | float() as radius)), _:
            for (x, y), centre in (((a, b), constants([c, d])), ((c, d), constants([a, b]))):
                is_position = centre and None not in centre and abs(centre[1]) <= 90 and math.isfinite(centre[0])
                if centre and is_position and want == (call.op[0] == "<"):
                    return x, y, [Cone(centre[0], centre[1], max(radius, 0))]
    return None


def _around(coverage: Coverage) -> list[Cone]:
    """One for each cell that it touches, at the finest order at which those are few."""
    from targets.sky import healpix

    order, cells = 0, _touched(coverage, 0, np.arange(12))
    while order < ORDER and len(cells):
        finer = _touched(coverage, order + 1, (cells[:, None] * 4 + np.arange(4)).ravel())
        if len(finer) > _MOST_CELLS:
            break
        order, cells = order + 1, finer
    return [Cone(float(x), float(y), healpix.reach(order)) for x, y in zip(*healpix.centres(order, cells), strict=True)]


def _touched(coverage: Coverage, order: int, cells: Array) -> Array:
    shift = 2 * (ORDER - order)
    touched: Array = cells[coverage.meets(cells << shift, ((cells + 1) << shift) - 1)[0]]
    return touched
