"""The plain evaluator for catalogs with a history, and for matches of them.

A correction is made by brute force from its criterion and values. Its patch is never read.
"""

import numpy as np
import plain_matching
import pyarrow as pa
from plain_evaluator import PlainEvaluator
from plain_values import Values, from_arrow

from targets.api.handles import Catalog
from targets.expressions.tree import Call
from targets.model.catalogs import Ingested
from targets.model.combined import Matched
from targets.model.edits import Edited
from targets.model.populations import population


class PlainHistories:
    def __init__(self, functions):
        self.functions = functions  # the live calculators, by their definitions' ids
        self._segments, self._evaluators = {}, {}

    def ingested(self, catalog, table):
        """Only the order of the new segment's rows is taken from the store."""
        segments = population(catalog._node).segments
        first = sum(each.rows for each in segments[:-1])
        unedited = Catalog(catalog._session, Ingested(segments))
        order = unedited.pull(["input_row"], save=False).to_arrow()["input_row"].to_numpy()[first:]
        assert sorted(order - first) == list(range(len(table)))
        self._segments[segments[-1].id] = table.take(order - first).append_column("input_row", pa.array(order))

    def table(self, node):
        return self.of(population(node)).table(node)

    def of(self, bottom):
        if bottom not in self._evaluators:
            self._evaluators[bottom] = _Match(bottom, self) if isinstance(bottom, Matched) else self._catalog(bottom)
        return self._evaluators[bottom]

    def _catalog(self, catalog):
        if not isinstance(catalog, Edited):
            return _Columns(self._read(catalog.segments), self.functions)
        earlier, correction = self.of(catalog.earlier), catalog.correction
        if correction is None:
            added = self._read(catalog.segments[-1:])
            columns = {name: Values(own.dtype, own.rows + added[name].rows) for name, own in earlier.columns.items()}
            return _Columns(columns, self.functions)
        passes = [each is True for each in earlier.values(correction.criterion).rows]
        assert sum(passes) == correction.rows
        columns, changes = {}, dict(correction.values)
        for name, own in earlier.columns.items():
            new = earlier.values(changes[name]).rows if name in changes else own.rows
            rows = zip(passes, own.rows, new, strict=True)
            columns[name] = Values(own.dtype, [b if hit else a for hit, a, b in rows if changes or not hit])
        return _Columns(columns, self.functions)

    def _read(self, segments):
        table = pa.concat_tables(self._segments[each.id] for each in segments)
        return {name: from_arrow(table[name]) for name in table.column_names}


class _Columns(PlainEvaluator):
    def __init__(self, columns, functions):
        self.columns, self.count, self._functions = columns, len(next(iter(columns.values())).rows), functions
        self._calculated, self._values = {}, {}

    def _function(self, definition):
        return self._functions.get(definition.id) or super()._function(definition)


class _Match(_Columns):
    """By position, without proper motions. A source is never its own partner."""

    def __init__(self, match, histories):
        self._sides = [histories.of(population(side)) for side in match.sides]
        chosen = [own.sources(side) for own, side in zip(self._sides, match.sides, strict=True)]
        left, right = (
            pa.table(
                {name: pa.array([own.columns[name].rows[at] for at in rows], pa.float64()) for name in ("ra", "dec")}
            )
            for own, rows in zip(self._sides, chosen, strict=True)
        )
        apart = plain_matching.separations(left, right)
        pairs = plain_matching.matched(
            np.where(np.isnan(apart), np.inf, apart), match.rule.radius_arcsec, match.how, match.find
        )
        self._places = [[None if pair[side] is None else chosen[side][pair[side]] for pair in pairs] for side in (0, 1)]
        own = {
            "separation": Values("float64", [each[2] for each in pairs]),
            "n_matches": Values("int64", [each[3] for each in pairs]),
        }
        super().__init__(own, histories.functions)

    def sources(self, node):
        return list(range(self.count)) if isinstance(node, Matched) else super().sources(node)

    def _evaluate(self, expr, names):
        if not (isinstance(expr, Call) and expr.op in ("left", "right")):
            return super()._evaluate(expr, names)
        side = int(expr.op == "right")
        values = self._sides[side].values(expr.args[0])
        return Values(values.dtype, [None if at is None else values.rows[at] for at in self._places[side]])
