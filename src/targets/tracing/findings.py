"""The caveats that touch a result: counted, flagged row by row, or in a few lines."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from targets.execution.executor import Executor
from targets.expressions.text import name_of, render
from targets.model.attached import Attached
from targets.model.catalogs import Select
from targets.model.graph import Catalog, Target, dependencies_first
from targets.model.populations import population
from targets.model.views import Aggregate, Reducing
from targets.planning.rebasing import rebased
from targets.tracing.lookout import Lookout
from targets.tracing.marker import Marker, may_have_caveats
from targets.tracing.marks import Marks, any_of, flag, union

ROWS, LEFT_OUT = "(rows)", "(rows left out)"
_MOST_NAMED = 4


class Finding(NamedTuple):
    attribute: str
    message: str
    rows: int | None  # None: not counted


def findings(target: Target, executor: Executor | None) -> list[Finding]:
    """Without an executor no row is read, and it lists all that could touch the result."""
    if not may_have_caveats(target):
        return []
    marker, found = marker_for(target, executor), list[Finding]()
    for name, counts in marker.lookout.counts(marker.catalog, marks_by_attribute(marker)).items():
        found += [Finding(name, message, rows if executor else None) for message, rows in _most_first(counts)]
    return found + [Finding(LEFT_OUT, message, rows) for message, rows in _most_first(left_out(marker))]


def left_out(marker: Marker) -> dict[str, int | None]:
    """For each message, the most rows that it may have kept out."""
    totals: dict[str, int | None] = {}
    for absent in marker.presence.absent:
        for message, rows in marker.lookout.count_beyond(absent).items():
            earlier = totals.get(message, 0)
            totals[message] = None if rows is None or earlier is None else rows + earlier
    return totals


def flags(catalog: Catalog, executor: Executor) -> pa.Table:
    """A boolean for each value, and one for each row."""
    marker = marker_for(catalog, executor)
    marks = marks_by_attribute(marker)
    whole = [each for each in marks[ROWS] if each.is_whole]
    gates = {name: flag(any_of([*own, *whole])) for name, own in marks.items()}
    distinct = list(dict.fromkeys(gates.values()))
    pieces = list(marker.lookout.results(marker.catalog, distinct, lambda piece: piece.columns, in_order=True))
    columns = {
        gate: pa.chunked_array([each.to_arrow().cast(pa.bool_()).fill_null(False) for each in parts])
        for gate, parts in zip(distinct, zip(*pieces, strict=True), strict=True)
    }
    return pa.table({name: columns[gate] for name, gate in gates.items()})


def mentions(found: list[Finding], most: int) -> list[str]:
    """A line for each message, as in "too faint [mag: 12 rows; 3 rows perhaps left out]"."""
    by_message: dict[str, list[Finding]] = {}
    for each in found:
        by_message.setdefault(each.message, []).append(each)
    lines = [f"{message} [{_extent(tuple(own))}]" for message, own in islice(by_message.items(), most)]
    return lines + [f"and {len(by_message) - most:,} more"] * (len(by_message) > most)


def reads_outside(target: Target) -> bool:
    return any(isinstance(step, Attached) for step in dependencies_first(target))


def marker_for(target: Target, executor: Executor | None) -> Marker:
    """A view stands for its sources, with its axes and reductions as attributes."""
    if not isinstance(target, Catalog):
        assert isinstance(target, Reducing)
        target = _sources_in(target)
    if executor and executor.materialise and isinstance(bottom := population(target), Aggregate):
        target = rebased(Select(target, tuple(target.outputs.items())), {bottom: executor.materialise(bottom)})
    return Marker(target, Lookout(executor))


def _sources_in(view: Reducing) -> Catalog:
    from targets.views.framing import rows_in_view

    columns = {name_of(expr) or render(expr): expr for expr in view.expressions}
    return Select(rows_in_view(view).parent, tuple(columns.items()))


def marks_by_attribute(marker: Marker) -> dict[str, Marks]:
    values = {name: marker.of(expr) for name, expr in marker.catalog.outputs.items()}
    return values | {ROWS: union(marker.presence.doubts, marker.order)}


def _most_first(counts: Mapping[str, int | None]) -> list[tuple[str, int | None]]:
    return sorted(counts.items(), key=lambda each: (-(each[1] or 0), each[0]))


@lru_cache(1024)  # the files from an edited catalog repeat them
def _extent(found: tuple[Finding, ...]) -> str:
    by_count: dict[int | None, list[str]] = {}
    for each in (each for each in found if each.attribute not in (ROWS, LEFT_OUT)):
        by_count.setdefault(each.rows, []).append(each.attribute)
    parts = [_some(names) + f": {_rows(rows)}" * bool(rows) for rows, names in list(by_count.items())[:_MOST_NAMED]]
    parts += ["..."] * (len(by_count) > _MOST_NAMED)
    parts += [f"{_rows(each.rows)} in doubt" for each in found if each.attribute == ROWS]
    return "; ".join(parts + [f"{_rows(each.rows)} perhaps left out" for each in found if each.attribute == LEFT_OUT])


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


def _rows(count: int | None) -> str:
    return "rows" if count is None else f"{count:,} row{'s' * (count != 1)}"
