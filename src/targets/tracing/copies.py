"""The caveats on a catalog, stated again on a copy of its rows that is ingested anew."""

from collections.abc import Iterator

import numpy as np
from pyroaring import BitMap

from targets.columns import Array, Rows
from targets.execution.executor import Executor
from targets.expressions.tree import Call, Literal
from targets.model.catalogs import Ingested
from targets.model.caveats import Caveat, LeftOut
from targets.model.graph import Catalog, ancestry, relink, with_ids
from targets.model.segments import INPUT_ROW, Segment
from targets.planning.subsets import among
from targets.storage.folder import Storage
from targets.tracing import findings
from targets.tracing.marker import may_have_caveats
from targets.tracing.marks import both, messages_of

_STEP_ROWS = 1 << 22


class CopiedCaveats:
    def __init__(self, original: Catalog, executor: Executor, destination: Storage) -> None:
        self._storage = destination
        self._marked: list[tuple[str, str, BitMap | None]] = []  # an attribute, a message, and its rows; None: all
        self._left_out: dict[str, int | None] = {}
        if not may_have_caveats(original):
            return
        is_read = not findings.reads_outside(original)  # asked again, an attached table may give other rows
        marker = findings.marker_for(original, executor if is_read else None)
        marks, self._left_out = findings.marks_by_attribute(marker), findings.left_out(marker)
        if is_read:
            numbers = marker.lookout.row_numbers(marker.catalog, marks)
            self._marked = [(name, text, own[text]) for name, own in numbers.items() for text in sorted(own)]
        else:
            self._marked = [(name, text, None) for name, own in marks.items() for text in messages_of(own)]

    def onto(self, catalog: Catalog) -> Catalog:
        """The copy is its last segment. It gains none that it has already."""
        bottom, *steps = ancestry(catalog)
        held = {step.with_parent(bottom) for step in steps}
        return with_ids(relink([catalog, *(each for each in self._caveats(bottom) if each not in held)]))

    def _caveats(self, bottom: Ingested) -> Iterator[Caveat]:
        segment, input_row = bottom.segments[-1], bottom.scope[INPUT_ROW]
        own = (column for column in segment.columns if column.listed)
        subjects = {each.original_name or each.attribute.name: bottom.scope[each.attribute.name] for each in own}
        first = bottom.rows - segment.rows
        everyone = both(Call(">=", (input_row, Literal(first))), Call("<", (input_row, Literal(bottom.rows))))
        numbers, positions = self._placed(segment, first)
        for name, message, rows in self._marked:
            if rows is None or len(rows) == segment.rows:
                criterion = everyone
            else:
                found = positions[np.searchsorted(numbers, Rows.from_bitmap(rows).positions())]
                criterion = among(bottom, {len(bottom.segments) - 1: np.sort(found)})
            yield Caveat(bottom, message, subjects.get(name), criterion)
        yield from (LeftOut(bottom, message, rows=rows) for message, rows in self._left_out.items())

    def _placed(self, segment: Segment, first_row: int) -> tuple[Array, Array]:
        """The marked rows' ascending numbers in the original, and their positions in the copy."""
        if not (some := [rows for *_, rows in self._marked if rows and len(rows) < segment.rows]):
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        is_marked, column = np.zeros(segment.rows, bool), self._storage.segments.column(segment, INPUT_ROW)
        is_marked[Rows.from_bitmap(BitMap().union(*some)).index] = True
        found = []
        for start in range(0, segment.rows, _STEP_ROWS):
            own = column.read(Rows.between(start, min(start + _STEP_ROWS, segment.rows))).values - first_row
            places = np.flatnonzero(is_marked[own])
            found.append((own[places], start + places))
        numbers, positions = map(np.concatenate, zip(*found, strict=True))
        return numbers[order := np.argsort(numbers)], positions[order]
