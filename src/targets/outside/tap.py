"""A table at a TAP service."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa

from targets.columns import Column
from targets.errors import TargetsError
from targets.expressions.tree import Call, Expr, Ref, conjuncts, refs
from targets.formats.downloads import shown
from targets.formats.parts import bounded
from targets.outside import keyed, tap_tables
from targets.outside.adql import AdqlTranslator
from targets.outside.protocol import Address, Backend, Fetch, Grouping, Outline, Query, TooManyRowsError
from targets.outside.tap_rows import Puller, Select
from targets.outside.tap_service import Service
from targets.outside.tap_tables import Layout
from targets.outside.translation import Condition, regions
from targets.passwords import without_password

_QUICK_ROWS = 5_000_000  # that a service can search without an index while a client waits
_REPLY_ROWS = 1_000_000


class TapBackend(Backend):
    most_rows = 2_000_000

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._service = Service(address.url, address.credentials, _REPLY_ROWS)
        self._table = address.table or ""
        self._layout = Layout(**json.loads(address.hints)) if address.hints else Layout()
        self._is_counted = False

    def outline(self) -> Outline:
        with self._blaming():
            outline = tap_tables.describe(self._service, self.address.table)
        self._table, self._layout, self._is_counted = outline.table or "", Layout(**json.loads(outline.hints)), True
        return outline

    def size(self) -> int | None:
        if not self._is_counted:
            with self._blaming():
                rows = tap_tables.row_count(tap_tables.listing(self._service, self._table))
            self._layout, self._is_counted = replace(self._layout, rows=rows), True
        return self._layout.rows

    def plan(self, query: Query) -> Fetch:
        condition, limit = AdqlTranslator(self._layout).criterion(query.criterion), query.limit
        keys = [key for key, _ in query.order if isinstance(key, Ref) and not key.type.width] if limit else []
        wanted = [self._spelled(expr) for _, expr in query.columns]
        select = self._select([expr for _, expr in query.columns], condition)
        order = [(self._spelled(key), down) for key, (_, down) in zip(keys, query.order, strict=False)]
        sortable = self._select([*(expr for _, expr in query.columns), *keys], condition)
        is_sorted = bool(limit and keys and len(keys) == len(query.order) and sortable.can_sort(order))
        is_sorted = is_sorted and keys[0].name not in self._layout.opaque
        if limit is not None and not (limit and query.order):
            select = replace(select, top=limit)

        def tables(puller: Puller) -> Iterator[pa.Table]:
            if not (select.where or is_sorted or select.top is not None or self._layout.rows or not puller.most_rows):
                puller.check_size(*puller.counts(select, "*"))
            for table in [puller.first(sortable, order, limit)] if is_sorted and limit else puller.whole(select):
                yield table.select(wanted).rename_columns([name for name, _ in query.columns])

        is_cut = is_sorted or select.top is not None
        is_quick = is_cut and not select.where and all(key.name in self._layout.indexed for key in keys[:1])
        text = str(sortable.opening(order, limit) if is_sorted and limit else select)
        batches = self._batches(tables, not is_quick and self._is_long(query.criterion), query.most_rows)
        return Fetch(text, batches, condition.is_exact, is_cut, condition.is_narrowed)

    def plan_groups(self, grouping: Grouping) -> Fetch | None:
        """For integers. A NaN would count, and a service's sum may overflow."""
        translator = AdqlTranslator(self._layout)
        condition = translator.criterion(grouping.criterion)
        if not condition.is_exact:
            is_count = not grouping.keys and grouping.reductions == (("count", None),)
            doubt = is_count and grouping.criterion and translator.doubt(grouping.criterion)
            return self._count(grouping.criterion, condition, doubt) if doubt and grouping.criterion else None
        subjects = [*grouping.keys, *(expr for _, expr in grouping.reductions if expr)]
        if any(function == "sum" for function, _ in grouping.reductions) or not all(map(_is_integer, subjects)):
            return None
        select, keys = self._select(grouping.keys, condition), [self._spelled(key) for key in grouping.keys]
        reductions = {
            f"{function.upper()}({self._spelled(expr) if expr else '*'}) AS r{place}": (
                pa.int64() if function == "count" or not expr else Column.nulls(0, expr.type).to_arrow().type
            )
            for place, (function, expr) in enumerate(grouping.reductions)
        }
        select = replace(select, columns=select.columns | dict.fromkeys(reductions), groups=tuple(select.columns))

        def tables(puller: Puller) -> Iterator[pa.Table]:
            reply = puller.ask(select)
            if reply.may_be_cut and keys:
                groups = replace(select, table=f"({select}) AS grouped", where=())
                if puller.counts(groups, "*") != [len(reply.table)]:
                    raise TargetsError(f"the service sends only {len(reply.table):,} groups; ask for fewer")
            if not keys and len(reply.table) != 1:
                raise TargetsError(f"the service gave no count of {select.table}; try again later")
            arrays = [reply.table[key] for key in keys] + [reply.table[r].cast(kind) for r, kind in reductions.items()]
            yield pa.table(arrays, list(map(str, range(len(arrays)))))

        return Fetch(str(select), self._batches(tables, self._is_long(grouping.criterion)), is_exact=True)

    def close(self) -> None:
        self._service.close()

    def _count(self, criterion: Expr, condition: Condition, doubt: str) -> Fetch:
        """The service counts the rows that surely pass, and sends the few at the edges."""
        columns = {ref.name: self._spelled(ref) for ref in refs([criterion])}
        select = self._select(refs([criterion]), condition)
        sure, edges = select.only(f"NOT ({doubt})"), select.only(doubt)

        def tables(puller: Puller) -> Iterator[pa.Table]:
            [count] = puller.counts(sure, "*")
            for table in puller.whole(edges):
                rows = {name: Column.from_arrow(table[each].combine_chunks()) for name, each in columns.items()}
                count += keyed.length(keyed.sifted(rows, criterion))
            yield pa.table({"count": [count]})

        batches = self._batches(tables, self._is_long(criterion), self.most_rows)
        return Fetch(f"{sure.counting('*')}; {edges}", batches, is_exact=True)

    def _spelled(self, column: Expr) -> str:
        assert isinstance(column, Ref)
        return self._layout.spelled(column.name)

    def _select(self, columns: Iterable[Expr], condition: Condition) -> Select:
        where = (condition.text,) * condition.is_narrowed
        return Select(self._table, {self._spelled(each): each.type for each in columns}, where)

    def _is_long(self, criterion: Expr | None) -> bool:
        """Whether to start a job at once, rather than after waiting in vain."""

        def has_index(part: Expr) -> bool:
            match part:
                case Call("or", parts):
                    return all(map(has_index, parts))
                case Call("=" | "in", (Ref(_, name), *_)):
                    return name in self._layout.indexed
            return isinstance(part, Call) and regions.covering(part, True) is not None

        return (self._layout.rows or 0) > _QUICK_ROWS and not (criterion and any(map(has_index, conjuncts(criterion))))

    def _batches(
        self, tables: Callable[[Puller], Iterator[pa.Table]], is_long: bool, most_rows: int | None = None
    ) -> Callable[[Future[None]], Iterator[pa.RecordBatch]]:
        pager = self._layout.pager and self._layout.spelled(self._layout.pager)

        def batches(cancelled: Future[None]) -> Iterator[pa.RecordBatch]:
            with self._blaming():
                for table in tables(Puller(self._service, cancelled, is_long, pager, most_rows)):
                    for batch in table.to_batches():
                        yield from bounded(batch)

        return batches

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        """A service may quote the request in its own message."""
        try:
            yield
        except TooManyRowsError:
            raise
        except TargetsError as error:
            said = without_password(str(error), of=self.address.url)
            for _, token in parse_qsl(urlsplit(self.address.url).query):
                said = said.replace(token, "***") if len(token) > 3 else said
            raise TargetsError(f"{shown(self.address.url)}: {said}") from None


def _is_integer(expr: Expr) -> bool:
    return isinstance(expr, Ref) and expr.type.is_integer and not expr.type.width
