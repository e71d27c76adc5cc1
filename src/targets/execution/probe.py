"""Catching a function whose value for a row depends on the other rows, before it can poison the cache."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from targets.columns import Array, Column, concatenate
from targets.errors import CalculatorError
from targets.execution.child import BatchError
from targets.execution.invocation import Outputs, live_rows
from targets.model.definitions import Calculator

_MOST_ALONE = 40
_ENOUGH = 4  # rows, to tell anything
_SINGLE, _DOUBLE = 3e-4, 1.5e-8  # half the digits of each precision
_PARTLY_SINGLE = 1e-6  # a few roundings of a float32 input
_CURE = (
    "If it needs other rows (a mean, a rank, clipping, imputation), pass scope='catalog'. It must not be random. "
    "If it is only good to a few digits (an iteration's tolerance), return float32"
)


def probe(
    calculator: Calculator,
    inputs: list[Column],
    outputs: Outputs,
    call: Callable[[list[Column]], Outputs],
    name_rows: Callable[[Array], str],
) -> bool:
    """Reruns at most 64 rows. Raises on a disagreement; says whether there were enough rows to be sure."""
    live = live_rows(calculator, inputs).positions()
    if not len(live):
        return False
    places = _telling_rows(inputs, live)
    single_precision = any(column.type.dtype == "float32" for column in inputs)

    def require_same(place: int, batch: Outputs, batch_place: int, alone: Outputs) -> None:
        for name, column in batch.items():
            first, second = column.take(np.array([batch_place])), alone[name]
            if not _agree(first, second, outputs[name], single_precision):
                shown = [each.to_arrow()[0].as_py() for each in (first, second)]
                raise CalculatorError(
                    f"the calculator {calculator.name!r} does not work row by row: for {name_rows(np.array([place]))} "
                    f"it gave {name} = {shown[0]!r} among other rows, and {shown[1]!r} alone. {_CURE}"
                )

    for place in places:
        try:
            alone = call([column.take(np.array([place])) for column in inputs])
        except BatchError as error:
            rows = name_rows(np.array([place]))
            raise CalculatorError(f"the calculator {calculator.name!r}, given only {rows}, {error}. {_CURE}") from error
        require_same(place, outputs, place, alone)

    few = [column.take(places[:_ENOUGH]) for column in inputs]
    if calculator.scope == "neighbours":  # no rows can be made up
        return len(live) >= _ENOUGH
    try:
        if len(live) < _ENOUGH or all(_is_constant(column.take(places)) for column in inputs):
            company = call([concatenate([column, *_neighbours(column)]) for column in few])
            require_same(places[0], company, 0, {name: column.take(places[:1]) for name, column in outputs.items()})
        elif calculator.nulls == "pass" and all(column.known() is None for column in inputs):
            company = call([concatenate([Column.nulls(1), column]) for column in few])
            require_same(places[0], company, 0, call([Column.nulls(1, column.type) for column in few]))
    except BatchError:
        pass  # made-up rows may lie outside what the function accepts
    return len(live) >= _ENOUGH


def _telling_rows(inputs: list[Column], live: Array) -> Array:
    """Each input's nulls and extremes, which show imputation and clipping, and a few rows from all over."""
    picks = np.linspace(0, len(live) - 1, _ENOUGH).astype(int).tolist()
    for column in (each.take(live) for each in inputs):
        known = column.known()
        if known is not None:
            picks.append(int(known.reshape(len(live), -1).all(axis=1).argmin()))
        values = Column.from_arrow(pc.binary_length(column.values)) if column.type.is_text else column
        masked = np.ma.MaskedArray(values.values, False if known is None else ~known).reshape(len(live), -1)
        picks += [int(place) for pair in zip(masked.argmin(0), masked.argmax(0), strict=True) for place in pair][:12]
    chosen: Array = live[list(dict.fromkeys(picks))[:_MOST_ALONE]]
    return chosen


def _is_constant(column: Column) -> bool:
    return len(set(map(repr, column.to_arrow().to_pylist()))) == 1


def _neighbours(column: Column) -> list[Column]:
    """Made-up company for rows that are too few or too alike."""
    if column.type.is_float:
        return [Column(column.type, column.values * factor) for factor in (0.5, 0.75)]
    if column.type.is_integer:
        return [Column(column.type, column.values // divisor, column.valid) for divisor in (2, 3)]
    return [column, column]


def _agree(first: Column, second: Column, batch: Column, single_precision: bool) -> bool:
    if first.null_rows()[0] and second.null_rows()[0]:
        return True
    if first.type.is_text or second.type.is_text or not (first.type.is_float or second.type.is_float):
        return bool(first.to_arrow().to_pylist() == second.to_arrow().to_pylist())
    if first.type.width != second.type.width:
        return False
    a, b, sample = (
        Column.of(c.values[:4096].astype(float), c.take(slice(4096)).valid).values for c in (first, second, batch)
    )
    sample = np.abs(sample[np.isfinite(sample)])
    with np.errstate(over="ignore"):
        # Results that float32 holds exactly were most likely computed in it
        coarse = np.array_equal(sample, sample.astype(np.float32))
    tolerance = _SINGLE if coarse else _PARTLY_SINGLE if single_precision else _DOUBLE
    typical = float(np.median(sample)) if len(sample) else 0.0  # near zero, rounding follows the terms' size
    return bool(np.isclose(a, b, rtol=tolerance, atol=tolerance * typical, equal_nan=True).all())
