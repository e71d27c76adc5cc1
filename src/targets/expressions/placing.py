"""The operations that place a point: in a HEALPix cell, or within an outline on a plane."""

import numpy as np

from targets.columns import FLOAT, Column
from targets.errors import TargetsError
from targets.expressions.text import render
from targets.expressions.tree import Call, Literal, constants
from targets.sky.regions import in_outline


def healpix_order(call: Call) -> int:
    order = call.args[0]
    if not (isinstance(order, Literal) and type(order.value) is int and 0 <= order.value <= 29):
        raise TargetsError(f"in {render(call)}: the order comes first, and is a whole number from 0 to 29")
    return order.value


@np.errstate(invalid="ignore")
def placed(call: Call, args: list[Column]) -> Column:
    if call.op == "outline":
        x, y = (arg.cast(FLOAT).values for arg in args[:2])
        return Column.of(in_outline(x, y, np.reshape(constants(call.args[2:]) or [], (-1, 2))))
    from targets.sky import healpix  # it loads Numba

    order, (longitude, latitude) = healpix_order(call), (arg.cast(FLOAT).values for arg in args[1:3])
    cells = healpix.cells(Column.of(longitude % 360).frozen(), Column.of(latitude).frozen())
    numbers, known = cells >> 2 * (healpix.ORDER - order), cells != healpix.NO_CELL
    if call.op == "healpix_index":
        return Column.of(numbers, known)
    disc = healpix.cells_within(order, *constants(call.args[3:]) or ())
    return Column.of(disc.take(np.searchsorted(disc, numbers), mode="clip") == numbers)
