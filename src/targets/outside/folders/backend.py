"""Queries on files. Targets' own evaluator runs them, so every expression can go, and answers are exact."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Column
from targets.expressions.text import render
from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.formats.downloads import is_url, shown
from targets.memo import cached_property
from targets.outside.folders.grouping import grouped
from targets.outside.folders.listing import place_at
from targets.outside.folders.outlining import outline, sample
from targets.outside.folders.places import Stop, end
from targets.outside.folders.scanning import Scan
from targets.outside.folders.table import Table
from targets.outside.protocol import ROW_NUMBER, Backend, Fetch, Grouping, Outline, Query

Batches = Generator[pa.RecordBatch, None, None]


class FolderBackend(Backend):
    @cached_property
    def _table(self) -> Table:
        return Table(place_at(self.address.url, self.address.credentials))

    def outline(self) -> Outline:
        with _stopping() as stop:
            return outline(self._table, stop)

    def size(self) -> int | None:
        with _stopping() as stop:
            listing = self._table.listing(stop)
            if listing.hats and listing.hats.rows is not None:
                return listing.hats.rows
            files = sample(self._table, listing, stop)
        return round(sum(file.rows for file in files) * max(len(listing.names) / max(len(files), 1), 1))

    def evaluates(self, expr: Expr) -> bool:
        return True

    def plan(self, query: Query) -> Fetch:
        names, wanted = [name for name, _ in query.columns], [expr for _, expr in query.columns]
        order, limit = query.order if query.limit is not None else (), query.limit
        if any(key.type.width is not None for key, _ in order):
            order, limit = (), None
        if order and isinstance(key := order[0][0], Ref) and key.name == ROW_NUMBER and not order[0][1]:
            order = ()  # Rows come in that order.

        def batch(count: int, columns: list[Column]) -> pa.RecordBatch:
            if not columns:
                return pa.record_batch([pa.nulls(count)], ["rows"]).select([])
            return pa.record_batch([each.to_arrow() for each in columns], [*names, *["key"] * len(order)])

        def best(rows: pa.RecordBatch) -> pa.RecordBatch:
            keys = rows.select(range(len(names), rows.num_columns)).rename_columns(list(map(str, range(len(order)))))
            directions = [(str(n), "descending" if down else "ascending") for n, (_, down) in enumerate(order)]
            return rows.take(pc.sort_indices(keys, sort_keys=directions)[:limit])

        def first_in_order(stop: Stop) -> Batches:
            scan, held = Scan(self._table, query.criterion, wanted + [key for key, _ in order], stop), None
            with closing(scan.results(lambda *found: best(batch(*found)))) as results:
                for rows in results:
                    held = rows if held is None else best(pa.concat_batches([held, rows]))
                    if held.num_rows == limit != 0 and (last := held.column(len(names))[-1].as_py()) is not None:
                        scan.bound = Call(">=" if order[0][1] else "<=", (order[0][0], Literal(last)))
            if held is not None:
                yield held.select(range(len(names)))

        def as_filed(stop: Stop) -> Batches:
            left = limit
            with closing(Scan(self._table, query.criterion, wanted, stop).results(batch, limit)) as results:
                for rows in results if left != 0 else ():
                    yield rows.slice(0, min(left or rows.num_rows, rows.num_rows))
                    if left is not None and (left := left - rows.num_rows) <= 0:
                        break

        text = self._text(query.criterion, ", ".join(map(render, wanted)) or "rows")
        if order:
            text += " ordered by " + ", ".join(render(key) + " DESC" * down for key, down in order)
        if limit is not None:
            text += f" limit {limit}"
        batches = _stoppable(first_in_order if order else as_filed)
        return Fetch(text, batches, is_exact=True, is_cut=limit is not None)

    def plan_groups(self, grouping: Grouping) -> Fetch | None:
        values = [expr for _, expr in grouping.reductions if expr is not None]
        if any(expr.type.width is not None for expr in (*grouping.keys, *values)):
            return None
        reductions = [f"{name}({'*' if expr is None else render(expr)})" for name, expr in grouping.reductions]
        text = self._text(grouping.criterion, ", ".join(reductions) or "groups")
        if grouping.keys:
            text += " by " + ", ".join(map(render, grouping.keys))
        return Fetch(text, _stoppable(lambda stop: grouped(self._table, grouping, stop)), is_exact=True)

    def _text(self, criterion: Expr | None, what: str) -> str:
        place = shown(self.address.url) if is_url(self.address.url) else self.address.url
        return f"read {what} from {place}" + ("" if criterion is None else f" where {render(criterion)}")

    def close(self) -> None:
        if "_table" in vars(self):
            self._table.place.close()


@contextmanager
def _stopping() -> Iterator[Stop]:
    """Ends a request's threads when the request ends, however it does."""
    stop: Stop = Future()
    try:
        yield stop
    finally:
        end(stop)


def _stoppable(batches: Callable[[Stop], Batches]) -> Callable[[Future[None]], Iterator[pa.RecordBatch]]:
    def run(cancelled: Future[None]) -> Batches:
        with _stopping() as stop:
            cancelled.add_done_callback(lambda _: end(stop))
            yield from batches(stop)

    return run
