"""Reducing each row group by itself and merging the results, so that only the groups are held."""

from collections.abc import Generator
from contextlib import closing

import numpy as np
import pyarrow as pa

from targets.columns import FLOAT, INTEGER, Column
from targets.errors import TargetsError
from targets.outside.folders.places import Stop
from targets.outside.folders.scanning import Scan
from targets.outside.folders.table import Table
from targets.outside.protocol import Grouping

_MERGED_ROWS = 1 << 16
_WIDE = pa.decimal128(38, 0)  # Arrow lets a sum of integers wrap round.


def grouped(table: Table, grouping: Grouping, stop: Stop) -> Generator[pa.RecordBatch, None, None]:
    keys = [f"key {place}" for place in range(len(grouping.keys))]
    names = [f"reduction {place}" for place in range(len(grouping.reductions))]
    functions = [function for function, _ in grouping.reductions]
    values = list(dict.fromkeys(expr for _, expr in grouping.reductions if expr is not None))

    def reduced(rows: pa.Table, functions: list[str]) -> pa.Table:
        steps = [([] if each == "count_all" else name, each) for name, each in zip(names, functions, strict=True)]
        result = rows.group_by(keys, use_threads=False).aggregate(steps)
        return result.rename_columns(keys + names)

    def of_group(count: int, columns: list[Column]) -> pa.Table:
        if not columns:
            return pa.table({name: [count] for name in names})
        arrays = dict(zip(keys, map(_key, columns), strict=False))
        for name, (function, expr) in zip(names, grouping.reductions, strict=True):
            if expr is not None:
                column = columns[len(keys) + values.index(expr)]
                arrays[name] = _summand(column) if function == "sum" else column.to_arrow()
        steps = ["count_all" if expr is None else function for function, expr in grouping.reductions]
        return reduced(pa.table(arrays), steps)

    def merged(parts: list[pa.Table]) -> pa.Table:
        return reduced(pa.concat_tables(parts), ["sum" if each == "count" else each for each in functions])

    wanted = [*grouping.keys, *values]
    held = [of_group(0, [Column.nulls(0, expr.type) for expr in wanted])]
    with closing(Scan(table, grouping.criterion, wanted, stop).results(of_group)) as results:
        for part in results:
            held.append(part)
            if sum(map(len, held[1:])) > len(held[0]) + _MERGED_ROWS or len(held) > 1000:
                held = [merged(held)]
    whole = merged(held)
    try:
        columns = [each.cast(pa.int64()) if each.type == _WIDE else each for each in whole.columns]
    except pa.ArrowInvalid:
        raise TargetsError("integer overflow: a sum does not fit in int64; multiply the values by 1.0") from None
    yield from pa.table(columns, whole.column_names).to_batches()


def _key(column: Column) -> pa.Array:
    """Arrow would tell 0 from -0."""
    return (Column(column.type, column.values + 0) if column.type.is_float else column).to_arrow()


def _summand(column: Column) -> pa.Array:
    if column.type.is_float or column.type.is_open:
        return column.cast(FLOAT).to_arrow()
    return (column.cast(INTEGER) if column.values.dtype == np.bool_ else column).to_arrow().cast(_WIDE)
