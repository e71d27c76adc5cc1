"""Describing an outside table as an ingest would, and converting its rows when they come."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from targets.columns import FLOAT, Column
from targets.errors import TargetsError
from targets.expressions.tree import Call, Expr, Literal
from targets.formats import Reading
from targets.ingest.angles import Angle, limit_of
from targets.ingest.description import Description, Options
from targets.ingest.frames import Frame
from targets.ingest.positions import POSITION, Extent, Position
from targets.ingest.roles import Assignment
from targets.ingest.sentinels import masked
from targets.model.attached import Attached
from targets.model.segments import INPUT_ROW
from targets.outside.keyed import Columns, numbers, sifted
from targets.outside.protocol import Outline

Peek = Callable[[list[str], Expr | None], pa.RecordBatch]  # some of the rows that pass, with these columns
_HOURS = 24


def described(outline: Outline, options: Options, peek: Peek, may_scan: bool) -> Description:
    """An ingest learns from all the rows whether RA runs from 0 to 360; here the source is asked for exceptions."""
    reading = Reading(outline.schema, 0, iter(()), outline.notes)
    description = Description(reading, lambda: peek(outline.schema.names, None), options, None)
    if not ((position := description.roles.position) and position.is_plain and position.angles["ra"].factor == 1):
        return description
    names = [description.roles.assigned[role].column for role in POSITION]

    def some(*tests: tuple[str, float]) -> list[Column]:
        parts = tuple(Call(op, (outline.column(names[0]), Literal(edge))) for op, edge in tests)
        criterion = Call("or", parts) if parts else None
        rows = sifted(_of(peek(names, criterion)), criterion)
        return [masked(rows[name], description.nulls.get(name, ())).cast(FLOAT) for name in names]

    samples = [some(), *([some(("<", 0), (">=", 360))] if may_scan else [])]
    if may_scan and not (samples[0][0].values > _HOURS).any():
        samples.append(some((">", _HOURS)))
    extent = Extent.around([Extent.of(ra.values, dec.values) for ra, dec in samples])
    description.settle_extent(extent)
    return description


def _of(batch: pa.RecordBatch) -> Columns:
    return {name: Column.from_arrow(batch[name]) for name in batch.schema.names}


def factors_of(description: Description, converted: Iterable[str]) -> tuple[tuple[str, float], ...]:
    assigned = description.roles.assigned
    return tuple((role, float(assigned[role].factor)) for role in converted if not assigned[role].worked_out)


def converted(attached: Attached, raw: Columns, names: Iterable[str]) -> Columns:
    """These attributes, from the source's columns."""
    nulls, factors = dict(attached.nulls), dict(attached.factors)
    inputs = {name: masked(column, nulls[name]) if name in nulls else column for name, column in raw.items()}
    found: Columns = {}
    for name in names:
        if original := attached.original(name):
            found[name] = inputs[original.name]
        elif name == INPUT_ROW:
            found[name] = Column.of(numbers(raw[attached.key]))
        elif name in factors:
            (source,) = attached.made_from(name)
            found[name] = Assignment(source, factors[name]).convert(name, inputs[source]).cast(FLOAT)
        elif name not in found:
            for role, values in zip(POSITION, _position(attached).in_icrs(inputs, 0), strict=True):
                found[role] = Assignment(role, 1).convert(role, Column.of(values))
    for role in (role for role in POSITION if role in attached.roles):
        for column in (column for name, column in found.items() if attached.places[name] == attached.places[role]):
            _require_in_range(attached, role, column)
    return found


def _position(attached: Attached) -> Position:
    roles = {role: attached.converted[role] for role in POSITION}
    angles = {name: Angle(name, attached.originals[role.source], role.form, role.parts) for name, role in roles.items()}
    position = Position(angles, Frame.named(roles["ra"].frame or "icrs"))
    return replace(position, epoch=attached.epoch) if isinstance(attached.epoch, float) else position


def _require_in_range(attached: Attached, role: str, column: Column) -> None:
    values, limit = column.cast(FLOAT).values, limit_of(role)
    outside = (values < 0) | (values >= limit) if role == "ra" else np.abs(values) > limit
    if outside.any():
        value, name = values[outside][0], attached.made_from(role)[0]
        cure = "attach it again" if abs(value) <= limit else "attach it with nulls= if that stands for no value"
        ends = f"{0 if role == 'ra' else -limit} to {limit}"
        raise TargetsError(
            f"{name!r} of {attached.title} has the role {role}, and holds {value}, outside {ends}; {cure}"
        )
