"""Values in memory: their types, their nulls, and sets of rows."""

from targets.columns.column import Array, Column, assemble, concatenate, keep_freed_pages, pooled
from targets.columns.loading import kernels_pay
from targets.columns.rows import Rows, stretches
from targets.columns.sorting import stable_order
from targets.columns.types import BOOL, FLOAT, INTEGER, NULL, TEXT, UNKNOWN, Attribute, Type, promote, same_unit

__all__ = [
    "BOOL",
    "FLOAT",
    "INTEGER",
    "NULL",
    "TEXT",
    "UNKNOWN",
    "Array",
    "Attribute",
    "Column",
    "Rows",
    "Type",
    "assemble",
    "concatenate",
    "keep_freed_pages",
    "kernels_pay",
    "pooled",
    "promote",
    "same_unit",
    "stable_order",
    "stretches",
]
