"""Getting rows from one attached table: from its backend, or for a frozen one from what was fetched before."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa

from targets.columns import Column
from targets.errors import TargetsError
from targets.execution.cancellation import when_cancelled
from targets.expressions.tree import Expr, conjuncts, refs
from targets.model.attached import Attached
from targets.outside import keyed
from targets.outside.backends import Backends
from targets.outside.keeping import Kept, Piece, spelled
from targets.outside.keyed import Columns
from targets.outside.protocol import Backend, Fetch, Grouping, OutdatedError, Query, TooManyRowsError
from targets.planning.implication import excludes, failing, implies
from targets.planning.translating import TRUE, Translator, either, every
from targets.progress import Progress
from targets.storage.cache import Cache

_MOST_PIECES, _LONGEST = 24, 200  # that a query leaves out, and the nodes in the criterion of one
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Wanted:
    """The rows that pass the query's criterion. Of those, the ones that fail the sieve must not come; others may."""

    query: Query
    sieve: Expr | None


class OutsideTable:
    def __init__(self, attached: Attached, backends: Backends, cache: Cache) -> None:
        self.attached, self.translator, self._backends = attached, Translator(attached), backends
        self._kept = Kept(cache, attached, self.translator.outline) if attached.frozen else None

    @property
    def backend(self) -> Backend:
        return self._backends.of(self.attached)

    @property
    def most_rows(self) -> int:
        return self.backend.most_rows if self.attached.max_rows is None else self.attached.max_rows

    def size(self) -> int | None:
        """A frozen table's is kept, so that it leads to the same queries offline."""

        def ask() -> Columns:
            return {"rows": Column.from_arrow(pa.array([self.backend.size()], pa.int64()))}

        size: int | None = self._remembered(["size"], ask)["rows"].to_arrow()[0].as_py()
        return size

    def declared(self, known: pa.Schema | None = None) -> pa.Schema:
        """The columns with all that the source says of them, such as frames and epochs. A frozen table's is kept."""

        def ask() -> Columns:
            schema = self.backend.outline().schema if known is None else known
            return {"schema": Column.of(np.frombuffer(schema.serialize(), np.uint8)[None])}

        return pa.ipc.read_schema(pa.py_buffer(self._remembered(["schema"], ask)["schema"].values.tobytes()))

    def whole(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        """These columns of all rows: those that are kept, or else streamed in any order."""
        outline = self.translator.outline
        query = Query(tuple((name, outline.column(name)) for name in names))
        if self.is_kept(with_key := _with_columns(query, self.translator.key)):
            columns = self._rows(Wanted(with_key, None))
            starts = range(0, keyed.length(columns), _BATCH_ROWS)
            return ([columns[name].take(slice(at, at + _BATCH_ROWS)).to_arrow() for name in names] for at in starts)
        return (batch.columns for batch in self.stream(self.backend.plan(query)))

    def rows(self, shares: Sequence[Wanted]) -> list[Columns]:
        """For each query of one request."""
        found: list[Columns] = []
        for wanted in shares:
            found.append(self._rows(wanted))
            if len(found) > 1 and sum(map(keyed.length, found)) > self.most_rows:
                raise self._too_many(f"over {self.most_rows:,} rows of {self.attached.title}")
            self._require_room(sum(map(keyed.size, found)))
        return found

    def _rows(self, wanted: Wanted) -> Columns:
        if not self._kept:
            return self._fetched(wanted)
        wanted = self._for_keeping(wanted)
        if wanted.query.limit is None or self.is_kept(wanted.query):
            return self._pieced(self._kept, wanted)
        return self._remembered(_facts(wanted.query), lambda: self._fetched(wanted))

    def groups(self, grouping: Grouping, most: int = 1) -> list[Column] | None:
        """None where the rows have to be fetched, or are here already."""
        exprs = _expressions(grouping)
        if self._has_rows_for(grouping):
            return None

        def ask() -> Columns:
            if not (fetch := self.backend.plan_groups(grouping)):
                raise _NotThereError
            parts, sent = [], 0
            with closing(self.stream(fetch)) as batches:  # type: ignore[type-var]
                for batch in batches:
                    if (sent := sent + len(batch)) > most:
                        raise TargetsError(f"there are over {most:,} groups; group by a coarser expression")
                    parts.append({str(place): Column.from_arrow(array) for place, array in enumerate(batch.columns)})
            return keyed.stacked(parts, map(str, range(len(exprs) - 1)))

        with suppress(_NotThereError):
            facts = [list(map(spelled, exprs)), [function for function, _ in grouping.reductions]]
            return list(self._remembered(facts, ask).values())
        return None

    def groups_text(self, grouping: Grouping) -> str | None:
        fetch = None if self._has_rows_for(grouping) else self.backend.plan_groups(grouping)
        return fetch.text if fetch else None

    def _has_rows_for(self, grouping: Grouping) -> bool:
        columns = tuple((ref.name, ref) for ref in (self.translator.key, *refs(filter(None, _expressions(grouping)))))
        return self.is_kept(Query(columns, grouping.criterion))

    def text(self, wanted: Wanted) -> str:
        """What would be asked of the source."""
        if not self._kept:
            return self._described(wanted)
        wanted = self._for_keeping(wanted)
        asked = [rest for _, _, rest in self._shares(self._kept, wanted) if rest]
        if asked and wanted.query.limit is not None:
            asked = [] if self._kept.holds(self._kept.key_of(*_facts(wanted.query))) else [wanted]
        return "; ".join(map(self._described, asked)) or "no query; the rows are kept from earlier ones"

    def is_kept(self, query: Query) -> bool:
        return bool(self._kept and not any(rest for _, _, rest in self._shares(self._kept, Wanted(query, None))))

    def stream(self, fetch: Fetch) -> Iterator[pa.RecordBatch]:
        stop: Future[None] = Future()
        when_cancelled(lambda: None if stop.done() else stop.set_result(None))
        try:
            with closing(fetch.batches(stop)) as batches, closing(Progress("fetching")) as progress:  # type: ignore[type-var]
                for batch in batches:
                    progress.advance(len(batch))
                    yield batch
        except CancelledError:
            raise TargetsError("the request was cancelled") from None
        except TooManyRowsError as error:
            raise self._too_many(f"{error.rows:,} rows of {self.attached.title}") from None

    def _planned(self, wanted: Wanted) -> tuple[Query, Fetch]:
        """With the sieve's columns, if the source cannot apply it."""
        query = replace(wanted.query, most_rows=max(self.most_rows, wanted.query.limit or 0))
        if (fetch := self.backend.plan(query)).is_exact or not wanted.sieve:
            return query, fetch
        more = _with_columns(query, wanted.sieve)
        return (query, fetch) if more == query else (more, self.backend.plan(more))

    def _described(self, wanted: Wanted) -> str:
        fetch = self._planned(wanted)[1]
        return fetch.text + " (more rows than pass; they are sifted here)" * bool(wanted.sieve and not fetch.is_exact)

    def _fetched(self, wanted: Wanted) -> Columns:
        """With a limit, at least the first that many."""
        try:
            return self._sufficient(replace(wanted, query=replace(wanted.query, may_presume=True)))
        except OutdatedError:
            return self._sufficient(wanted)

    def _sufficient(self, wanted: Wanted) -> Columns:
        limit = wanted.query.limit
        while True:
            query, fetch = self._planned(wanted)
            columns, sent = self._gathered(query, fetch, None if fetch.is_exact else wanted.sieve)
            if limit is None or query.limit is None or not fetch.is_cut:
                return columns
            if sent < query.limit or keyed.length(columns) >= limit:
                return columns
            wanted = replace(wanted, query=replace(wanted.query, limit=8 * query.limit + 64))

    def _gathered(self, query: Query, fetch: Fetch, sieve: Expr | None) -> tuple[Columns, int]:
        """And how many rows the source sent."""
        most = max(self.most_rows, query.limit or 0) if fetch.is_cut and not sieve else self.most_rows
        self._refuse_if_whole(query, fetch)
        names, parts, sent, held = [name for name, _ in query.columns], [], 0, 0
        with closing(self.stream(fetch)) as batches:  # type: ignore[type-var]
            for batch in batches:
                if (sent := sent + len(batch)) > most:
                    raise self._too_many(f"over {most:,} rows of {self.attached.title}")
                arrays = zip(names, batch.columns, strict=True)
                parts.append(keyed.sifted({name: Column.from_arrow(array) for name, array in arrays}, sieve))
                self._require_room(held := held + keyed.size(parts[-1]))
        return self._in_key_order(keyed.stacked(parts, names) if parts else keyed.nothing(query.columns)), sent

    def _require_room(self, held: int) -> None:
        if held > (room := _room()):
            raise TargetsError(
                f"this request would hold over {room / 2**30:.3g} GiB of {self.attached.title} in memory, which is "
                "too much for this machine. Ask for fewer attributes or rows; or work on a copy from "
                "store.ingest(attached), which streams"
            )

    def _refuse_if_whole(self, query: Query, fetch: Fetch) -> None:
        is_whole = not (fetch.is_cut or (query.criterion and fetch.is_narrowed))
        if is_whole and (size := self.size() or 0) > self.most_rows:
            raise self._too_many(f"all of {self.attached.title}, which has about {size:,} rows")

    def _in_key_order(self, columns: Columns) -> Columns:
        name = self.attached.key
        said = f"the key {name!r} of {self.attached.title}"
        if columns[name].known() is not None:
            raise TargetsError(f"{said} is null in some rows; attach it with a key that every row has")
        columns = keyed.taken(columns, keyed.key_order(columns[name]))
        numbers = keyed.numbers(columns[name])
        if (repeats := numbers[1:] == numbers[:-1]).any():
            value = columns[name].to_arrow()[int(repeats.argmax())].as_py()
            raise TargetsError(f"{said} is {value!r} in several rows; attach it with a key that is unique")
        return columns

    def _too_many(self, what: str) -> TargetsError:
        return TargetsError(
            f"this request would fetch {what}. Narrow it with a criterion on the table's own columns, or a limit; "
            "or ask outright, with max_rows= to attach, or by copying it with store.ingest(attached)"
        )

    def _remembered(self, facts: Sequence[object], ask: Callable[[], Columns]) -> Columns:
        """The very same question to a frozen table is asked once."""
        if not self._kept:
            return ask()
        if (columns := self._kept.load(key := self._kept.key_of(*facts))) is None:
            started, columns = time.monotonic(), ask()
            self._kept.add(key, columns, time.monotonic() - started)
        return columns

    @staticmethod
    def _for_keeping(wanted: Wanted) -> Wanted:
        """With what it takes to find a later request's rows among these."""
        return replace(wanted, query=_with_columns(wanted.query, wanted.sieve)) if wanted.sieve else wanted

    def _shares(self, kept: Kept, wanted: Wanted) -> Iterator[tuple[list[str], list[Piece], Wanted | None]]:
        """Some columns, the pieces that have them, and what is still to be fetched of them."""
        query, key = wanted.query, self.attached.key
        parts = conjuncts(query.criterion or TRUE)
        pieces = [each for each in kept.pieces() if not excludes(parts, conjuncts(each.criterion))]
        whole = sorted((p for p in pieces if implies(parts, conjuncts(p.criterion))), key=lambda each: each.rows)
        alike: defaultdict[tuple[Piece, ...], list[str]] = defaultdict(list)
        for name in [name for name, _ in query.columns if name != key] or [key]:
            best = [each for each in whole if name in each.names][:1]
            short = [each for each in pieces if name in each.names and each.criterion.size <= _LONGEST]
            alike[tuple(best or short[:_MOST_PIECES])].append(name)
        for own, names in alike.items():
            names, rest = list(dict.fromkeys([key, *names])), None
            if not (own and (own[0] in whole or implies(parts, [either([each.criterion for each in own])]))):
                remainder = every([*parts, *(failing(each.criterion) for each in own)])
                columns = tuple((name, self.translator.outline.column(name)) for name in names)
                rest = Wanted(Query(columns, None if remainder == TRUE else remainder), None)
            yield names, list(own), rest

    def _pieced(self, kept: Kept, wanted: Wanted) -> Columns:
        started, key, has_fetched = time.monotonic(), self.attached.key, False
        wanted, found = replace(wanted, query=replace(wanted.query, limit=None)), []
        for names, pieces, rest in list(self._shares(kept, wanted)):
            parts = []
            for piece in pieces:
                if (columns := kept.load(piece.key)) is None:
                    kept.forget(piece)
                    return self._pieced(kept, wanted)
                parts.append(columns)
            if rest and pieces:  # the remainder's criterion would pass for a narrow one
                self._refuse_if_whole(*self._planned(wanted))
            parts += [self._fetched(rest)] if rest else []
            has_fetched |= rest is not None
            joined = keyed.stacked(parts, names)
            found.append(joined if len(parts) == 1 else keyed.distinct(joined, key))
        columns = found[0]
        for other in found[1:]:
            columns = keyed.joined(columns, other, key)
        columns = keyed.sifted(columns, wanted.sieve)
        columns = keyed.taken(columns, keyed.key_order(columns[key]))
        if has_fetched:
            kept.add_piece(wanted.query.criterion or TRUE, columns, time.monotonic() - started)
        return columns


class _NotThereError(Exception):
    """The source cannot do it with our meaning."""


@cache
def _room() -> int:
    """Bytes. Joining, ordering and converting the rows may each make a copy."""
    import psutil

    return int(psutil.virtual_memory().total) // 4


def _facts(query: Query) -> list[object]:
    order = [(spelled(key), down) for key, down in query.order]
    return [sorted(dict(query.columns)), spelled(query.criterion), order, query.limit]


def _expressions(grouping: Grouping) -> list[Expr | None]:
    return [grouping.criterion, *grouping.keys, *(expr for _, expr in grouping.reductions)]


def _with_columns(query: Query, expr: Expr) -> Query:
    return replace(query, columns=tuple((dict(query.columns) | {ref.name: ref for ref in refs([expr])}).items()))
