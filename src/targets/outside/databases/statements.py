"""What the SQL databases share: a query or a grouping as a SELECT, on the table's columns as they are now."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from sqlalchemy.engine.default import DefaultDialect

from targets.columns import FLOAT, INTEGER, Type
from targets.errors import TargetsError, suggestion
from targets.expressions.tree import Call, Expr, Ref, conjunction, refs
from targets.outside.protocol import Backend, Fetch, Grouping, Query
from targets.outside.translation import Condition, Dialect, Translator

quoted: Callable[[str], str] = DefaultDialect(paramstyle="named").identifier_preparer.quote_identifier


class UnreachableError(TargetsError):
    """The database does not answer, or does not let us in."""


@dataclass(frozen=True)
class Reading:
    """How a column gives values of one of our types."""

    value: str
    bare: str | None = None  # as `Dialect.bare` has it, where that differs


class TableDialect(Dialect):
    """For one statement on one table."""

    has_case = True
    exact_text = True

    def __init__(self, table: str, readings: Mapping[str, Reading], is_unicode: bool) -> None:
        self.table, self.readings, self._is_unicode = table, readings, is_unicode

    def column(self, ref: Ref) -> str | None:
        """Text in another encoding than UTF-8 sorts and matches in other ways."""
        return self.readings[ref.name].value if self._is_unicode or not ref.type.is_text else None

    def bare(self, ref: Ref) -> str | None:
        return self.readings[ref.name].bare or self.column(ref)

    def output(self, text: str, type_: Type) -> str:
        return text

    def shown(self, statement: str) -> str:
        return statement


class SqlBackend(Backend):
    """Planning looks up the columns that it needs, which takes a fraction of a millisecond, and is never stale."""

    def evaluates(self, expr: Expr) -> bool:
        try:
            return isinstance(expr, Ref) or Translator(self._dialect(_columns([expr]))).value(expr) is not None
        except UnreachableError:
            return False

    def plan(self, query: Query) -> Fetch:
        order = () if query.limit is None else query.order
        columns = _columns([*dict(query.columns).values(), query.criterion, *dict(order)])
        try:
            dialect = (query.may_presume and self._presumed_dialect(columns)) or self._dialect(columns)
        except UnreachableError as error:  # a frozen table can still be explained
            return Fetch("a query, once the database answers", partial(_failing, str(error)))
        translator = Translator(dialect)
        outputs = [
            dialect.output(dialect.readings[x.name].value if isinstance(x, Ref) else str(translator.value(x)), x.type)
            for _, x in query.columns
        ]
        condition = translator.criterion(query.criterion)
        keys = None if query.limit is None else translator.ordering(order)
        statement = _select(outputs, dialect, condition)
        if keys is not None:
            limit = f" LIMIT {min(query.limit or 0, 2**63 - 1):d}"
            parts = [
                _select(outputs, dialect, own) + " ORDER BY " * bool(terms) + ", ".join(terms) + limit
                for own, terms in _by_index(query, translator) or [(condition, keys)]
            ]
            union = " UNION ALL ".join(f"SELECT * FROM ({part}) AS part" for part in parts)
            statement = union + limit if len(parts) > 1 else parts[0]
        batches = partial(self._batches, statement, dialect, [(name, expr.type) for name, expr in query.columns])
        return Fetch(dialect.shown(statement), batches, condition.is_exact, keys is not None, condition.is_narrowed)

    def plan_groups(self, grouping: Grouping) -> Fetch | None:
        reductions = [
            (function, Call("as double", (x,)) if x and function == "sum" and x.type.is_float else x)
            for function, x in grouping.reductions
        ]
        try:
            dialect = self._dialect(_columns([grouping.criterion, *grouping.keys, *(x for _, x in reductions)]))
        except UnreachableError:
            return None
        translator = Translator(dialect)
        condition = translator.criterion(grouping.criterion)
        values = {x: translator.value(x, comparable=True) for x in (*grouping.keys, *(x for _, x in reductions if x))}
        if not condition.is_exact or None in values.values():
            return None
        outputs = [(str(values[key]), key.type) for key in grouping.keys]
        for function, x in reductions:
            own = INTEGER if x is None or function == "count" else x.type
            type_ = own if function != "sum" else FLOAT if own.is_float else INTEGER
            subject = "*" if x is None else "CAST(NULL AS integer)" if values[x] == "NULL" else values[x]
            outputs.append((f"{function}({subject})", type_))
        statement = _select([dialect.output(*each) for each in outputs], dialect, condition)
        if grouping.keys:
            statement += " GROUP BY " + ", ".join(str(place + 1) for place in range(len(grouping.keys)))
        columns = [(f"value {place + 1}", type_) for place, (_, type_) in enumerate(outputs)]
        batches = partial(self._batches, statement, dialect, columns)
        return Fetch(dialect.shown(statement), batches, is_exact=True, is_narrowed=condition.is_narrowed)

    def _dialect(self, columns: Mapping[str, Type]) -> TableDialect:
        raise NotImplementedError

    def _presumed_dialect(self, columns: Mapping[str, Type]) -> TableDialect | None:
        """Without asking the database. `_batches` must then check that it still holds."""
        return None

    def _batches(
        self, statement: str, dialect: TableDialect, columns: Sequence[tuple[str, Type]], stop: Future[None]
    ) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError


def chosen(given: str | None, tables: Mapping[str, Sequence[str]], place: str) -> str:
    """The full name of the table that is meant. Each has other names too, the best first."""
    if given is None:
        if len(tables) == 1:
            return next(iter(tables))
        listed = ", ".join(list(tables)[:30]) + ", ..." * (len(tables) > 30)
        raise TargetsError(
            f"{place} has {len(tables)} tables; name one with table=: {listed}"
            if tables
            else f"{place} has no table that you may read"
        )
    if given in tables:
        return given
    for fold in (str, str.casefold):
        found = {full: list(map(fold, names)) for full, names in tables.items() if fold(given) in map(fold, names)}
        best = min((names.index(fold(given)) for names in found.values()), default=0)
        if len(matches := [full for full, names in found.items() if names.index(fold(given)) == best]) == 1:
            return matches[0]
        if matches:
            raise TargetsError(f"{given!r} may mean {' or '.join(matches)}; give one of those as the table")
    raise TargetsError(f"{place} has no table {given!r} that you may read{suggestion(given, tables)}")


def changed(table: str, name: str, type_: Type, now: str | None) -> TargetsError:
    what = "has gone" if now is None else f"was {type_} when it was attached, and now holds {now}"
    return TargetsError(f"column {name!r} of {table} {what}; attach the table again")


def _by_index(query: Query, translator: Translator) -> list[tuple[Condition, list[str]]]:
    """Where an index may hold the first key, but with its nulls and NaN elsewhere: the numbers, and then the others."""
    if not query.order or not isinstance(key := query.order[0][0], Ref) or key.type.is_text:
        return []
    is_down, bare, null = query.order[0][1], translator.dialect.bare(key), Call("is null", (key,))
    if not is_down and bare == translator.value(key, comparable=True):
        return []
    rest, passes = translator.ordering(query.order[1:]) or [], list(filter(None, [query.criterion]))
    numbers, others = (translator.criterion(conjunction([*passes, part])) for part in (Call("not", (null,)), null))
    if not (numbers.is_narrowed and others.is_narrowed):  # too long for the source
        return []
    return [(numbers, [f"{bare}{' DESC' * is_down}", *rest]), (others, rest)]


def _columns(exprs: Iterable[Expr | None]) -> dict[str, Type]:
    return {ref.name: ref.type for ref in refs(filter(None, exprs))}


def _select(outputs: list[str], dialect: TableDialect, condition: Condition) -> str:
    return f"SELECT {', '.join(outputs)} FROM {dialect.table}" + f" WHERE {condition.text}" * condition.is_narrowed


def _failing(message: str, stop: Future[None]) -> Iterator[pa.RecordBatch]:
    raise UnreachableError(message)
