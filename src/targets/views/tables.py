"""A view as a table, with a row for each cell."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from targets.columns import Attribute, Column
from targets.sky import healpix
from targets.views.cells import Pixels, SkyCells
from targets.views.frame import Frame
from targets.views.labels import attribute_of


def table(frame: Frame) -> pa.Table:
    cells, columns = frame.summary.cells, list[tuple[Attribute, Column]]()
    if isinstance(cells, Pixels):
        places = np.indices(cells.shape).reshape(len(cells.shape), -1)[::-1]
        for axis, edges, own in zip(cells.axes, cells.edges, places, strict=True):
            along, low, high = attribute_of(axis.expression), edges[:-1], edges[1:]
            middle = np.sqrt(low) * np.sqrt(high) if axis.log else low + (high - low) / 2
            columns.append((along, Column.of(middle[own])))
            for end, values in (("low", low), ("high", high)):
                columns.append((Attribute(f"{along.name}_{end}", unit=along.unit), Column.of(values[own])))
    else:
        assert isinstance(cells, SkyCells)
        number = Attribute("healpix", ucd="pos.healpix", description=f"Nested, of order {cells.order}")
        centres = map(Column.of, healpix.centres(cells.order, cells.numbers))
        columns += [(number, Column.of(cells.numbers)), *zip(map(attribute_of, frame.node.keys), centres, strict=True)]
    for each in frame.node.reductions:
        column = frame.summary.values[each.name]
        if each.function == "count_by":
            for label, counts in zip(frame.summary.categories[each.name], column.values.T, strict=True):
                name = f"{each.name}={'null' if label is None else label}"
                columns.append((replace(each.attribute, name=name), Column.of(counts)))
        else:
            columns.append(
                (each.attribute, column if each.attribute.type.is_open else column.cast(each.attribute.type))
            )
    fields: dict[str, pa.Field] = {}
    for attribute, column in columns:
        name = attribute.name
        while name in fields:
            name += "_"
        fields[name] = replace(attribute, name=name, type=column.type).to_field()
    schema = pa.schema(fields.values(), {"target": frame.node.id})
    return pa.Table.from_arrays([column.to_arrow() for _, column in columns], schema=schema)
