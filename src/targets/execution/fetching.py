"""Splitting a request on attached tables: selection runs at the source, and the rest here, on the rows that came."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from targets.columns import FLOAT, Attribute, Column
from targets.execution.outside_tables import OutsideTable, Wanted
from targets.expressions.membership import cells_of
from targets.expressions.text import render
from targets.expressions.tree import Call, Expr, Ref, conjunction, conjuncts, refs
from targets.model.attached import Attached, Fetched
from targets.model.calculations import Calculate, expand
from targets.model.catalogs import Filter, Ordered, Select
from targets.model.graph import Catalog, Target, ancestry, dependencies_first, relink
from targets.model.populations import Population, population
from targets.model.segments import INPUT_ROW
from targets.outside import keyed
from targets.outside.backends import Backends
from targets.outside.keyed import Columns
from targets.outside.protocol import Grouping, Query
from targets.planning import partners
from targets.planning.demands import Demand, Partnered, Way, demands, names_read, parts_in, unlimited
from targets.planning.rebasing import rebased
from targets.planning.translating import FALSE, TRUE, either, every
from targets.storage.folder import Storage

Convert = Callable[[Attached, Columns, Iterable[str]], Columns]  # from the source's columns to these attributes
Gather = Callable[[Select], list[Column]]
_SMALL_TABLE = 100_000  # rows; it is quicker to fetch it than to ask for partners


@dataclass(frozen=True)
class _Share:
    """Of the work, that a request's own table takes over."""

    sieve: Expr | None = None
    order: tuple[tuple[Expr, bool], ...] = ()
    limit: int | None = None
    computed: tuple[tuple[Expr, Expr], ...] = ()  # here, and at the source


class Fetcher:
    def __init__(self, storage: Storage) -> None:
        self.backends, self._cache = Backends(storage.id), storage.cache
        self.convert: Convert | None = None  # set by whoever knows how ingest converts roles
        self._tables: dict[str, OutsideTable] = {}

    def table(self, attached: Attached) -> OutsideTable:
        if attached.id not in self._tables:
            self._tables[attached.id] = OutsideTable(attached, self.backends, self._cache)
        return self._tables[attached.id]

    def settled(self, request: Select, gather: Gather | None) -> tuple[Select, list[Fetched]]:
        """The same request on fetched rows. Without `gather` there are none, and only the queries show."""
        if isinstance(bottom := population(request), Attached) and not _reads_other_rows(request):
            way, (request, share) = Way(tuple(parts_in(unlimited(request.parent)))), self._shared(request, bottom)
            shown = (expr for expr in request.expressions if expr not in dict(share.computed))
            pending = {bottom: Demand([way], names_read(request.parent, shown))}
        else:
            pending, share = demands(request), _Share()
        moves: dict[Population, Population] = {}
        while pending:
            attached = next((each for each in pending if _awaited(pending[each]) <= moves.keys()), None)
            attached = attached or next(iter(pending))
            moves[attached] = self._fetched(attached, pending.pop(attached), share, moves, gather)
        moved = rebased(request, moves)
        if share.computed:
            names = {expr: Ref(moves[bottom], _name(expr)) for expr, _ in share.computed}
            columns = zip(request.expressions, moved.columns, strict=True)
            moved = replace(moved, columns=tuple((name, names.get(old, new)) for old, (name, new) in columns))
        return moved, [each for each in moves.values() if isinstance(each, Fetched)]

    def grouping(
        self, sources: Catalog, keys: Sequence[Expr], reductions: Sequence[tuple[str, Expr | None]]
    ) -> tuple[OutsideTable, Grouping] | None:
        """In the source's terms, for a selection of one attached table by its own columns."""
        if not isinstance(bottom := population(sources), Attached) or unlimited(sources)[-1] is not sources:
            return None
        table, parts = self.table(bottom), parts_in(ancestry(sources))
        exprs = [*parts, *keys, *(expr for _, expr in reductions if expr)]
        there = {expr: found for expr in exprs if (found := table.translator.exact(expand(expr)))}
        if there.keys() != set(exprs):
            return None
        criterion = conjunction([there[part] for part in parts]) if parts else None
        reduced = tuple((function, expr and there[expr]) for function, expr in reductions)
        return table, Grouping(criterion, tuple(there[key] for key in keys), reduced)

    def count(self, catalog: Catalog) -> int | None:
        """None unless the source can count them."""
        found = self.grouping(catalog, (), [("count", None)])
        return int(counts[0].values[0]) if found and (counts := found[0].groups(found[1])) else None

    def _shared(self, request: Select, attached: Attached) -> tuple[Select, _Share]:
        """The request without what the source does for it."""
        table, steps = self.table(attached), ancestry(request)
        translate, first = table.translator.exact, unlimited(request.parent)
        there = {part: translate(part) for part in parts_in(first)}
        kept: list[Target] = []
        for step in first:
            if not isinstance(step, Filter):
                kept.append(step)
            elif rest := [part for part in conjuncts(expand(step.criterion)) if not there[part]]:
                kept.append(Filter(step.parent, conjunction(rest)))
        request = relink([*kept, *steps[len(first) :]])
        sent = list(filter(None, there.values()))
        share = _Share(conjunction(sent) if sent else None)
        if isinstance(cut := steps[len(first)], Ordered) and len(sent) == len(there):
            keys = [key for step in [cut, *reversed(first)] if isinstance(step, Ordered) for key in step.keys]
            order = [(found, down) for key, down in keys if (found := translate(expand(key)))]
            if len(order) == len(keys):
                share = replace(share, order=(*order, (table.translator.key, False)), limit=cut.limit)
        return request, share if attached.frozen else replace(share, computed=_worth_computing(request, table))

    def _fetched(
        self,
        attached: Attached,
        demand: Demand,
        share: _Share,
        moves: dict[Population, Population],
        gather: Gather | None,
    ) -> Fetched:
        assert self.convert
        table, ways = self.table(attached), list(dict.fromkeys(demand.ways))
        names = [*demand.names, INPUT_ROW]
        sources = (source for name in names for source in attached.made_from(name))
        columns = {name: table.translator.outline.column(name) for name in sources}
        asked = (*columns.items(), *((_name(expr), there) for expr, there in share.computed))

        def wanted(criterion: Expr) -> Wanted:
            return Wanted(Query(asked, None if criterion == TRUE else criterion, share.order, share.limit), share.sieve)

        own = {way: every([table.translator.wider(part) for part in way.criteria]) for way in ways}
        parts, text = list[Columns](), ""
        if gather:
            may_narrow = TRUE not in (own[way] for way in ways if not way.partnered)
            narrowed = {way: self._partners(table, way, moves, gather) for way in ways if way.partnered and may_narrow}
            criteria = [either([own[way] for way in ways if narrowed.get(way) is None])]
            if criteria != [TRUE]:
                criteria += [every([own[way], each]) for way, found in narrowed.items() for each in found or ()]
            parts += table.rows([wanted(each) for each in criteria if each != FALSE and share.limit != 0])
        else:
            text = table.text(wanted(either(list(own.values()))))
            text += ", narrowed to partners of the other side where that pays" * any(way.partnered for way in ways)
        raw = keyed.stacked(parts, dict(asked)) if parts else keyed.nothing(asked)
        if len(parts) > 1:
            raw = keyed.distinct(raw, attached.key)
            raw = keyed.taken(raw, keyed.key_order(raw[attached.key]))
        computed = [Attribute(_name(expr), expr.type) for expr, _ in share.computed]
        values = self.convert(attached, raw, names) | {each.name: raw[each.name] for each in computed}
        if in_sky_order := all(way.is_searched for way in ways):
            cells = cells_of(values["ra"].cast(FLOAT), values["dec"].cast(FLOAT))
            values = keyed.taken(values, np.argsort(cells, kind="stable"))
        return Fetched.of(attached, values, computed, text, in_sky_order)

    @staticmethod
    def _partners(
        table: OutsideTable, way: Way, moves: dict[Population, Population], gather: Gather
    ) -> list[Expr] | None:
        partnered, translate = way.partnered, table.translator.wider
        assert isinstance(partnered, Partnered)
        if (size := table.size()) is not None and size <= min(_SMALL_TABLE, table.most_rows):
            return None
        others = rebased(partnered.others, moves)
        if not population(others).attached:  # else it is matched with itself, and a limit would lift max_rows
            others = replace(others, parent=Ordered(others.parent, (), partners.MOST_OTHERS + 1))
        if len((found := gather(others))[0]) > partners.MOST_OTHERS:
            return None
        criteria = partners.criteria_for(partnered, found, size, size is not None and size <= table.most_rows)
        there: list[Expr] = [TRUE] if criteria is None else [translate(expand(each)) for each in criteria]
        return None if TRUE in there else there


def _awaited(demand: Demand) -> set[Attached]:
    """The tables whose rows tell which of this one's are needed."""
    return {each for way in demand.ways if way.partnered for each in population(way.partnered.others).attached}


def _reads_other_rows(request: Select) -> bool:
    return any(isinstance(each, Calculate) and each.reach != "row" for each in dependencies_first(request))


def _worth_computing(request: Select, table: OutsideTable) -> tuple[tuple[Expr, Expr], ...]:
    """The expression attributes that the source can give, if fewer columns then have to come."""
    formulas = {expr: there for expr in request.expressions if isinstance(there := expand(expr), Call)}
    if not formulas:
        return ()
    translated = {expr: table.translator.exact(formula) for expr, formula in formulas.items()}
    there_too = {expr: found for expr, found in translated.items() if found and table.backend.evaluates(found)}
    spared = {ref.name for expr in there_too for ref in refs([formulas[expr]])}
    spared -= names_read(request.parent, (expr for expr in request.expressions if expr not in there_too)).keys()
    return tuple(there_too.items()) if len(spared) > len(there_too) else ()


def _name(expr: Expr) -> str:
    return f"{render(expand(expr))[:24]} #{expr.digest.hex()[:8]}"
