"""The sources whose inputs were edited. Their values go on shelves of their own, and all others share the parent's."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from targets.columns import INTEGER, Array, Rows
from targets.execution.shelving import Growth
from targets.execution.spaces import Reader
from targets.expressions.tree import Expr
from targets.model.calculations import Calculate
from targets.model.edits import Patched


class Touched(NamedTuple):
    places: Array  # among the rows
    growths: list[Growth]

    @staticmethod
    def by(growths: Sequence[Growth], rows: Rows) -> "Touched":
        """A growth's `last_near` is -1 for a source that no correction touched."""
        is_touched = np.logical_or.reduce([growth.last_near(rows) >= 0 for growth in growths])
        return Touched(np.flatnonzero(is_touched), list(growths))


def touched(calculation: Calculate, reader: Reader, rows: Rows) -> Touched:
    """For a calculation that works row by row, and reads edited columns."""

    def last(mark: Expr, some: Rows) -> Array:
        column = reader.evaluator.values(mark, some).cast(INTEGER)
        found: Array = np.where(column.null_rows(), 0, column.values) - 1
        return found

    reads = calculation.edited_reads
    growths = [Growth(read.versions, partial(last, read.mark)) for read in reads]
    if reads[0].path or not isinstance(segment := reader.part.segment, Patched):
        return Touched.by(growths, rows)
    marks = reader.space.host.storage.segments.edited.marks(segment, reads[0].places)  # so that few need no pass
    return Touched(marks.among(rows)[0], growths)
