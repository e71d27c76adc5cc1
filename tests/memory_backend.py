"""A backend of someone else's, for tables in memory. It notes what it is asked, and can do less than it is asked."""

from importlib.metadata import EntryPoint, EntryPoints, entry_points

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets import formats
from targets.columns import Column, Rows
from targets.errors import TargetsError
from targets.expressions.evaluation import Evaluator
from targets.expressions.text import render
from targets.expressions.tree import conjuncts
from targets.outside import backends
from targets.outside.protocol import Backend, Fetch, Outline

SITES = {}
in_order = pc.sort_indices


class Site:
    """With `sloppy`, only the first part of a criterion is applied."""

    def __init__(self, table, sloppy=False):
        self.table, self.sloppy, self.is_up, self.asked = table, sloppy, True, []
        self.url = f"memory://site/{len(SITES)}"
        SITES[self.url] = self

    def arrow(self):
        if not self.is_up:
            raise TargetsError("offline")
        reading = formats.read(self.table)
        return pa.Table.from_batches(list(reading.batches), reading.schema).combine_chunks()

    def take(self):
        """The columns and the number of rows of each answer since the last look."""
        asked, self.asked = self.asked, []
        return asked

    def rows_sent(self):
        return sum(rows for _, rows in self.take())


class MemoryBackend(Backend):
    most_rows = 1_000_000

    @property
    def site(self):
        return SITES[backends.public(self.address.url).replace("me@", "")]

    def outline(self):
        return Outline(self.site.arrow().schema, key="id" if "id" in self.site.table.colnames else None)

    def size(self):
        return len(self.site.arrow())

    def evaluates(self, expr):
        return True

    def plan(self, query):
        parts = conjuncts(query.criterion) if query.criterion else []
        applied = parts[:1] if self.site.sloppy else parts

        def batches(stop):
            evaluator, rows = self._passing(applied)
            if query.limit is not None:
                keys = pa.table(
                    {str(at): evaluator.values(key, rows).to_arrow() for at, (key, _) in enumerate(query.order)}
                )
                order = [(str(at), "descending" if down else "ascending") for at, (_, down) in enumerate(query.order)]
                first = in_order(keys, order).to_numpy() if order else np.arange(len(rows))
                rows = rows.take(np.sort(first[: query.limit]).astype(int))
            self.site.asked.append(([name for name, _ in query.columns], len(rows)))
            batch = pa.record_batch({name: evaluator.values(expr, rows).to_arrow() for name, expr in query.columns})
            batch = batch.take(np.random.default_rng(0).permutation(len(batch)))
            yield from (batch[: len(batch) // 2], batch[len(batch) // 2 :])

        text = f"give {', '.join(render(e) for _, e in query.columns)} where {' & '.join(map(render, applied))}"
        return Fetch(text, batches, applied == parts, query.limit is not None)

    def plan_groups(self, grouping):
        if self.site.sloppy or grouping.keys or grouping.reductions != (("count", None),):
            return None

        def batches(stop):
            self.site.asked.append((["count"], 1))
            yield pa.record_batch({"n": [len(self._passing(filter(None, [grouping.criterion]))[1])]})

        return Fetch("count", batches, True)

    def _passing(self, criteria):
        table = self.site.arrow()
        evaluator = Evaluator(lambda ref, rows: Column.from_arrow(table[ref.name].chunk(0)).take(rows.index))
        rows = Rows.between(0, len(table))
        for criterion in criteria:
            rows = rows.where(evaluator.where(criterion, rows))
        return evaluator, rows


def install(monkeypatch):
    added = EntryPoint("memory", "memory_backend:MemoryBackend", "targets.backends")
    monkeypatch.setattr(backends, "entry_points", lambda group: EntryPoints([*entry_points(group=group), added]))
