"""A calculation's values for some sources of a task: those that are stored, and the partial Target's for the rest."""

from collections.abc import Iterator
from functools import partial as bound
from typing import TYPE_CHECKING

import numpy as np

from targets.columns import Array, Column, Rows, concatenate, promote
from targets.execution.computation import Computation, Need
from targets.execution.invocation import Outputs
from targets.execution.shelving import Growth, Shelved, shelved
from targets.execution.spaces import Reader
from targets.execution.touched import touched
from targets.model.attached import Held
from targets.model.segments import INPUT_ROW
from targets.planning.transient import Partial
from targets.storage.by_inputs import ByInputs
from targets.storage.overlays import overlaid

if TYPE_CHECKING:
    from targets.execution.matching.surroundings import Surroundings

_NONE = np.zeros(0, np.int64)


def completed(
    partial: Partial, computation: Computation, reader: Reader, rows: Rows, around: "Surroundings | None", is_read: bool
) -> Outputs:
    host = reader.space.host

    def inputs(own: Shelved, missing: Rows) -> list[Column]:
        fresh, numbers = reader.space.reader(reader.place), own.numbers(missing)
        columns = [fresh.evaluator.values(expr, numbers) for expr in partial.inputs]
        return [*columns, around.neighbourhoods(fresh, numbers)] if around else columns

    def all_inputs() -> Iterator[tuple[list[Shelved], list[Column]]]:
        for chunk, columns in host.columns(partial.parent, partial.inputs):
            other = host.select(partial.parent).space.reader(chunk.part)
            yield list(shelved(other.part, chunk.rows, other.growths())), columns

    def input_rows(own: Shelved, some: Rows) -> list[int]:
        column = host.storage.segments.column(reader.part.segment, INPUT_ROW)
        positions = own.numbers(some).positions() >> reader.part.bits
        return [int(column.read(Rows.between(at, at + 1)).values[0]) for at in positions.tolist()]

    def values(some: Rows, growths: list[Growth], spared: Array = _NONE) -> Outputs:
        parts = []
        for own in shelved(reader.part, some, growths):
            need = Need(partial.stored, own, bound(inputs, own), all_inputs, bound(input_rows, own), own.rows.bitmap())
            need.is_read = is_read
            if len(spared):
                first, last = np.searchsorted(spared, [own.places.start, own.places.stop])
                need.spared = own.rows.take(spared[first:last] - own.places.start).bitmap()
            if own.shelf.is_passing and partial.calculator.scope == "row" and len(own.rows):
                _look_up_by_inputs(need, reader)
            parts.append(computation.complete(need, bound(around.portions, reader, own) if around else None))
        return {name: concatenate([each[name] for each in parts]) for name in parts[0]}

    growths, edited = reader.growths() + (around.growths(reader) if around else []), None
    if len(rows) and not reader.part.is_passing and (calculation := partial.stored.calculation).reach != "catalog":
        edited = (
            around.touched(reader, rows) if around else calculation.edited_reads and touched(calculation, reader, rows)
        )
    if not (edited and len(edited.places)):
        return values(rows, growths)
    if len(edited.places) == len(rows):
        return values(rows, growths + edited.growths)
    old, new = values(rows, growths, edited.places), values(rows.take(edited.places), growths + edited.growths)
    if not is_read:
        return {name: concatenate([column, new[name]]) for name, column in old.items()}
    types = {name: promote([column.type, new[name].type]) for name, column in old.items()}
    return {name: overlaid(old[name].widened(to), edited.places, new[name].widened(to)) for name, to in types.items()}


def _look_up_by_inputs(need: Need, reader: Reader) -> None:
    storage, home, columns = reader.space.host.storage, reader.part.segment, need.inputs(need.rows)
    keys = need.shelved.numbers(need.rows).positions() >> reader.part.bits
    if isinstance(home, Held):
        keys, home = home.values[home.places[INPUT_ROW]].values[keys], home.shape
    need.by_inputs = ByInputs(storage.cache, need.stored.key, need.stored.calculation.id, home, keys, columns)
    need.inputs = lambda some: [column.take(need.rows.places_of(some)) for column in columns]
