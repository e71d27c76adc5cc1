"""Reducing each row group by itself and merging the results, so that only the groups are held."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import FLOAT, INTEGER, Array, Column, concatenate
from targets.errors import TargetsError
from targets.outside.folders.places import Stop
from targets.outside.folders.scanning import Scan
from targets.outside.folders.table import Table
from targets.outside.protocol import Grouping

MOST_GROUPS = 1 << 26  # as many as a picture may have pixels
_MERGED_GROUPS = 1 << 18
_FEW_CODES = 1 << 20
_LEAST_ROWS = 1 << 18  # that are reduced together; fewer have nearly as many pixels as rows
_WIDE = pa.decimal128(38, 0)  # Arrow lets a sum of integers wrap round.


@dataclass(frozen=True)
class _Groups:
    keys: list[Column]
    rows: Array
    reduced: pa.Table  # a column for each reduction of values


def grouped(table: Table, grouping: Grouping, stop: Stop) -> Generator[pa.RecordBatch, None, None]:
    of_values = [(function, expr) for function, expr in grouping.reductions if expr is not None]
    functions, keys = [function for function, _ in of_values], len(grouping.keys)

    def of_row_group(count: int, columns: list[Column]) -> _Groups:
        pairs = zip(functions, columns[keys:], strict=True)
        values = [_summand(column) if function == "sum" else column.to_arrow() for function, column in pairs]
        return _reduced(columns[:keys], count, None, values, functions)

    def merged(parts: list[_Groups]) -> _Groups:
        rows = np.concatenate([each.rows for each in parts])
        joined = [concatenate(columns) for columns in zip(*(each.keys for each in parts), strict=True)]
        values = pa.concat_tables(each.reduced for each in parts).columns
        whole = _reduced(joined, len(rows), rows, values, ["sum" if each == "count" else each for each in functions])
        if len(whole.rows) > MOST_GROUPS:
            raise TargetsError(f"there are over {MOST_GROUPS:,} groups; group by a coarser expression")
        return whole

    wanted = [*grouping.keys, *(expr for _, expr in of_values)]
    held = [of_row_group(0, [Column.nulls(0, expr.type) for expr in wanted])]
    with closing(Scan(table, grouping.criterion, wanted, stop).results(of_row_group, None, _LEAST_ROWS)) as results:
        for part in results:
            held.append(part)
            if sum(len(each.rows) for each in held) > 2 * len(held[0].rows) + _MERGED_GROUPS or len(held) > 100:
                held = [merged(held)]
    whole = merged(held)
    try:
        reduced = iter([each.cast(pa.int64()) if each.type == _WIDE else each for each in whole.reduced.columns])
    except pa.ArrowInvalid:
        raise TargetsError("integer overflow in a sum; multiply by 1.0 first to work in floating point") from None
    columns = [key.to_arrow() for key in whole.keys]
    columns += [pa.array(whole.rows) if expr is None else next(reduced) for _, expr in grouping.reductions]
    yield from pa.table(columns, list(map(str, range(len(columns))))).to_batches()


def _reduced(keys: list[Column], count: int, rows: Array | None, values: list[pa.Array], steps: list[str]) -> _Groups:
    """`rows` says how many each of these stands for."""
    names = list(map(str, range(len(values))))
    table, aggregates = pa.table(values, names), list(zip(names, steps, strict=True))
    if not keys:
        reduced = table.group_by([], use_threads=False).aggregate(aggregates) if values else table
        return _Groups([], np.array([count if rows is None else rows.sum()]), reduced.rename_columns(names))
    codes, size = _codes(keys)
    counts, examples = np.bincount(codes, rows, size).astype(np.int64, copy=False), np.empty(size, np.int64)
    examples[codes], present = np.arange(count), np.flatnonzero(counts > 0)
    if values:  # By integers, since Arrow takes quadratic time to group by whole floats.
        by_code = table.append_column("code", pa.array(codes)).group_by("code", use_threads=False)
        table = by_code.aggregate(aggregates).sort_by("code").drop_columns("code").rename_columns(names)
    return _Groups([key.take(examples[present]) for key in keys], counts[present], table)


def _codes(keys: list[Column]) -> tuple[Array, int]:
    """A number for each distinct set of keys, and one that is above them all."""
    codes, size = _numbered(keys[0])
    for own, distinct in map(_numbered, keys[1:]):
        codes *= distinct
        codes += own
        size *= distinct
        if size > max(_FEW_CODES, len(codes)):
            codes, size = _numbered(Column.of(codes))
    return codes, size


def _numbered(key: Column) -> tuple[Array, int]:
    if len(key) and not key.type.is_text and key.valid is None and key.type.dtype != "bool":
        least, most = key.values.min().item(), key.values.max().item()
        if most - least < _FEW_CODES and abs(most) < 2**52:  # as pixels are; false for NaN
            whole = key.values.astype(np.int64)
            if key.type.is_integer or np.array_equal(whole, key.values):
                whole -= int(least)
                return whole, int(most - least) + 1
    values = Column(key.type, key.values + 0) if key.type.is_float else key  # Arrow would tell 0 from -0.
    encoded = pc.dictionary_encode(values.to_arrow(), null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)


def _summand(column: Column) -> pa.Array:
    if column.type.is_float or column.type.is_open:
        return column.cast(FLOAT).to_arrow()
    return (column.cast(INTEGER) if column.type.dtype == "bool" else column).to_arrow().cast(_WIDE)
