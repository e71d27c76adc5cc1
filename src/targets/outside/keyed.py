"""Rows of an outside table, by the names of its columns, which their keys tell apart."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow.compute as pc

from targets.columns import Array, Column, Rows, concatenate
from targets.expressions.evaluation import Evaluator
from targets.expressions.tree import Expr
from targets.storage.by_inputs import hashes

Columns: TypeAlias = dict[str, Column]


def length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def size(columns: Columns) -> int:
    """In bytes."""
    return sum(column.values.nbytes for column in columns.values())


def nothing(columns: Iterable[tuple[str, Expr]]) -> Columns:
    return {name: Column.nulls(0, expr.type) for name, expr in columns}


def taken(columns: Mapping[str, Column], index: Array | slice) -> Columns:
    return {name: column.take(index) for name, column in columns.items()}


def stacked(parts: list[Columns], names: Iterable[str]) -> Columns:
    return {name: concatenate([part[name] for part in parts]) for name in names}


def evaluator_of(columns: Columns) -> Evaluator:
    return Evaluator(lambda ref, rows: columns[ref.name].take(rows.index))


def sifted(columns: Columns, criterion: Expr | None) -> Columns:
    if criterion is None:
        return columns
    passing = evaluator_of(columns).where(criterion, Rows.between(0, length(columns)))
    return columns if passing.all() else taken(columns, np.flatnonzero(passing))


def numbers(key: Column) -> Array:
    """Each source's `input_row`."""
    found: Array = hashes(key).view(np.int64) if key.type.is_text else key.values.astype(np.int64, copy=False)
    return found


def key_order(key: Column) -> Array | slice:
    if key.type.is_text:
        order: Array = pc.sort_indices(key.values).to_numpy().astype(np.int64)
        return order
    return slice(None) if (key.values[1:] > key.values[:-1]).all() else np.argsort(key.values)


def distinct(columns: Columns, key: str) -> Columns:
    """Each source once, in the order of their numbers."""
    return taken(columns, np.unique(numbers(columns[key]), return_index=True)[1])


def joined(first: Columns, second: Columns, key: str) -> Columns:
    """The sources that both have."""
    _, ours, theirs = np.intersect1d(numbers(first[key]), numbers(second[key]), return_indices=True)
    return taken(first, ours) | taken(second, theirs)
