"""Getting all the rows, or the first in an order, from a service that may cut a result short and has no NULLS LAST."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Column, Type
from targets.errors import TargetsError
from targets.outside.adql_names import text_literal
from targets.outside.protocol import TooManyRowsError
from targets.outside.tap_service import Reply, Service

Order: TypeAlias = Sequence[tuple[str, bool]]  # columns as ADQL spells them; the flag says descending
_MOST_SPARE_ROWS = 100_000  # to get past ties


@dataclass(frozen=True)
class Select:
    table: str
    columns: dict[str, Type | None]  # as ADQL spells them, with the types that they must come in
    where: tuple[str, ...] = ()
    top: int | None = None
    order: Order = ()
    groups: tuple[str, ...] = ()

    def __str__(self) -> str:
        order = ", ".join(name + " DESC" * down for name, down in self.order)
        clauses = {"WHERE": " AND ".join(self.where), "GROUP BY": ", ".join(self.groups), "ORDER BY": order}
        start = f"SELECT {'' if self.top is None else f'TOP {self.top} '}{', '.join(self.columns)} FROM {self.table}"
        return start + "".join(f" {word} {text}" for word, text in clauses.items() if text)

    def only(self, *conditions: str) -> "Select":
        return replace(self, where=(*self.where, *conditions))

    def counting(self, *subjects: str) -> "Select":
        return Select(self.table, {f"COUNT({each}) AS n{at}": None for at, each in enumerate(subjects)}, self.where)

    def can_sort(self, order: Order) -> bool:
        """Text sorts by the service's own rules, which will do for a key that only makes the choice of rows steady."""
        kind = self.columns[order[0][0]]
        return bool(kind and (kind.is_integer or kind.is_float or (kind.is_text and len(order) == 1)))

    def opening(self, order: Order, limit: int) -> "Select":
        """The first query for the first rows. Where nulls go is unknown, so only the key may follow the first term."""
        last = self.columns[order[-1][0]]
        is_total = len(order) == 1 or (len(order) == 2 and bool(last and last.is_integer))
        terms = list(order) if is_total and order[0][0] != order[-1][0] else order[:1]
        return replace(
            self.only(f"{order[0][0]} IS NOT NULL"), order=terms, top=limit + (1 if is_total else limit + 100)
        )


@dataclass(frozen=True)
class Puller:
    """For one request."""

    service: Service
    cancelled: Future[None]
    is_long: bool
    pager: str | None  # a column of integers or text, as ADQL spells it
    most_rows: int | None

    def ask(self, select: Select) -> Reply:
        """With the columns under their spellings, and NaN as null."""
        reply = self.service.run(str(select), self.cancelled, is_long=self.is_long)
        if len(reply.table.schema) != len(select.columns):
            raise TargetsError(f"the service sent other columns of {select.table} than were asked for")
        arrays = {}
        for (name, kind), chunks in zip(select.columns.items(), reply.table.columns, strict=True):
            column = (
                Column.from_arrow(chunks.combine_chunks()) if len(chunks) else Column.nulls(0, kind or Type("int64"))
            )
            if kind and column.type != kind:
                raise TargetsError(f"{name} of {select.table} was {kind}, and is now {column.type}; attach it again")
            arrays[name] = column.to_arrow()
        is_full = select.top is not None and len(reply.table) >= select.top
        return replace(reply, table=pa.table(arrays)[: select.top], may_be_cut=reply.may_be_cut and not is_full)

    def counts(self, select: Select, *subjects: str) -> list[int]:
        rows = self.ask(select.counting(*subjects)).table.to_pylist()
        if len(rows) != 1:
            raise TargetsError(f"the service gave no count of {select.table}; try again later")
        return list(map(int, rows[0].values()))

    def check_size(self, rows: int) -> None:
        if self.most_rows is not None and rows > self.most_rows:
            raise TooManyRowsError(rows)

    def whole(self, select: Select) -> Iterator[pa.Table]:
        """With a `top`, any that many."""
        reply = self.ask(select)
        if not reply.may_be_cut:
            yield reply.table
            return
        total, paged = self.counts(select, "*", self.pager or "*")
        if total == len(reply.table):
            yield reply.table
            return
        left, size = min(total, select.top or total), len(reply.table)
        del reply
        self.check_size(left)
        for page in self._pages(replace(select, top=None), size, total, paged):
            yield page.select(list(select.columns))[:left]
            if (left := left - len(page)) <= 0 and select.top:
                return

    def first(self, select: Select, order: Order, limit: int) -> pa.Table:
        asked, leader = select.opening(order, limit), order[0][0]
        while not (reply := self.ask(asked)).may_be_cut:
            rows, top = reply.table, asked.top or 0
            known = rows.drop_columns([name for name in rows.column_names if name not in dict(asked.order)])
            known = known.filter(known[leader].is_valid())
            if len(rows) < top and len(known) < limit:  # then nulls follow; NaN has come already
                rest, lacking = select.only(f"{leader} IS NULL"), limit - len(known)
                if len(order) > 1 and rest.can_sort(order[1:]):
                    return _cut([rows, self.first(rest, order[1:], lacking)], order, limit)
                return _cut([rows, *self.whole(rest)], order, limit)
            if len(rows) < top or (len(known) > limit and known[limit - 1 : limit] != known[len(known) - 1 :]):
                return _cut([rows], order, limit)
            if top > limit + _MOST_SPARE_ROWS:
                break
            asked = replace(asked, top=limit + 16 * (top - limit) + 100)
        return _cut(list(self.whole(select)), order, limit)

    def _pages(self, select: Select, size: int, total: int, paged: int) -> Iterator[pa.Table]:
        """Each starts at the last value of the one before, which therefore need not be unique. They must add up."""
        said = f"the service sends {size:,} of the {total:,} rows at a time"
        if not (pager := self.pager) or not size:
            raise TargetsError(f"{said}, and no column of integers or text can split them; ask for fewer")
        select = replace(select, columns={pager: None} | select.columns)
        if total > paged:
            nulls = self.ask(select.only(f"{pager} IS NULL")).table
            if len(nulls) != total - paged:
                raise TargetsError(f"{said}, and {pager} is null in too many to split them; ask for fewer")
            yield nulls
        start = f"{pager} IS NOT NULL"
        while paged:
            reply = self.ask(replace(select.only(start), order=[(pager, False)], top=size))
            if len(page := reply.table) == paged and (paged < size or self.counts(select.only(start), "*") == [paged]):
                yield page
                return
            if len(page) >= paged or not len(page) or (len(page) < size and not reply.may_be_cut):
                raise TargetsError(f"{said}, and the parts do not add up; if the table was changing, ask again")
            last = page[pager][-1].as_py()
            if last is None or not len(page := page.filter(pc.not_equal(page[pager], last).fill_null(True))):
                raise TargetsError(f"{said}, and too many have the same {pager} to split them; ask for fewer")
            yield page
            paged, start = paged - len(page), f"{pager} >= {text_literal(last) if isinstance(last, str) else last}"


def _cut(parts: list[pa.Table], order: Order, limit: int) -> pa.Table:
    keys = [(name, "descending" if down else "ascending") for name, down in order]
    rows = pa.concat_tables(parts)
    return rows.take(pc.sort_indices(rows, [(pc.field(name), way) for name, way in keys])[:limit])
