"""Evaluating marks, by ordinary requests."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow.compute as pc
from pyroaring import BitMap

from targets.columns import Array, Column, Rows, concatenate
from targets.errors import CalculatorError, TargetsError
from targets.execution.chunks import key_chunks
from targets.execution.executor import Executor
from targets.execution.pieces import Piece
from targets.expressions.comparison import holds
from targets.expressions.crossing import RIGHT
from targets.expressions.tree import Call, Expr, Literal
from targets.model.calculations import Calculate
from targets.model.catalogs import Select
from targets.model.combined import EqualKeys, Matched, Nearby
from targets.model.graph import Catalog, dependencies_first
from targets.model.populations import Population, population
from targets.planning.identities import identified, identity
from targets.planning.subsets import among, lot
from targets.tracing import few_rows
from targets.tracing.marks import (
    TRUE,
    Listing,
    Mark,
    Marked,
    Marks,
    carried,
    flag,
    grouped,
    messages_of,
    on_all,
    restricted,
)

Result = TypeVar("Result")
Hits = dict[str, Array]  # for each message, the places of the rows that have it


class Lookout:
    """Without an executor it reads no row, and presumes that every mark that could touch one does."""

    def __init__(self, executor: Executor | None = None) -> None:
        self.executor = executor

    def results(
        self, catalog: Catalog, exprs: Iterable[Expr], finish: Callable[[Piece], Result], *, in_order: bool = False
    ) -> Iterator[Result]:
        assert self.executor
        request = Select(catalog, tuple((str(place), expr) for place, expr in enumerate(exprs)))
        # A worker finds a calculation by its id
        self.executor.storage.registry.save(t for t in dependencies_first(request) if isinstance(t, Calculate))
        return self.executor.run(request, keep_order=in_order).results(finish)

    def counts(self, catalog: Catalog, marks: Mapping[str, Marks]) -> dict[str, Counter[str]]:
        """For each name, the rows with each message; all in one pass over the marked rows."""
        totals = {own: Counter[str]() for own in marks.values() if own}
        every = [mark for own in totals for mark in own]
        if not self.executor:
            totals = {own: Counter(messages_of(own)) for own in totals}
        elif every:
            rows = Marked(catalog, tuple(every)).rows
            is_one_gate = len({mark.gate for mark in every}) == 1  # then all those rows pass it
            asked = {_column(mark): (mark.key or TRUE) if is_one_gate else _column(mark) for mark in every}

            def count(piece: Piece) -> list[dict[str, int]]:
                columns = dict(zip(asked, piece.columns, strict=True))
                return [_counted(own, columns) for own in totals]

            few = few_rows.pieces(rows, list(asked.values()), self.executor.storage.segments)
            for found in self.results(rows, asked.values(), count) if few is None else map(count, few):
                for total, own in zip(totals.values(), found, strict=True):
                    total.update(own)
        return {name: totals.get(own, Counter()) for name, own in marks.items()}

    def row_numbers(self, catalog: Catalog, marks: Mapping[str, Marks]) -> dict[str, dict[str, BitMap]]:
        """For each name, the rows of the result that have each message."""
        found = {own: defaultdict[str, BitMap](BitMap) for own in marks.values()}
        exprs, start = list(dict.fromkeys(_column(mark) for own in found for mark in own)), 0

        def finish(piece: Piece) -> tuple[int, list[Hits]]:
            columns = dict(zip(exprs, piece.columns, strict=True))
            return len(piece), [_hits(own, columns) for own in found]

        for rows, hits in self.results(catalog, exprs, finish, in_order=True) if exprs else ():
            for numbers, own in zip(found.values(), hits, strict=True):
                for message, places in own.items():
                    numbers[message] |= Rows(places + start).bitmap()
            start += rows
        return {name: found[own] for name, own in marks.items()}

    def count(self, marked: Marked) -> Counter[str]:
        return self.counts(marked.catalog, {"": marked.marks})[""]

    def count_beyond(self, marked: Marked) -> Mapping[str, int | None]:
        """Of rows that the user did not ask for. An attached table may have too many to fetch, and gives None."""
        if marked.counts and self.executor:
            return dict(marked.counts)
        try:
            return self.count(marked) if self.executor else dict.fromkeys(messages_of(marked.marks))
        except TargetsError:
            if not population(marked.catalog).attached:
                raise
            return dict.fromkeys(messages_of(marked.marks))

    def everywhere(self, *several: Marked) -> Marks:
        """On all rows, the messages that any of these has."""
        return on_all(message for marked in several for message in self.count_beyond(marked))

    def gathered(
        self, marked: Marked, exprs: Sequence[Expr], read: Callable[[Piece, Array], Array]
    ) -> dict[str, Array]:
        """For each message, the distinct integers that `read` gives for its rows. A piece starts with the `exprs`."""
        own, found = list(dict.fromkeys(map(_column, marked.marks))), defaultdict(list)

        def finish(piece: Piece) -> Hits:
            hits = _hits(marked.marks, dict(zip(own, piece.columns[len(exprs) :], strict=True)))
            places = np.concatenate([np.zeros(0, np.int64), *hits.values()])
            return dict(
                zip(hits, np.split(read(piece, places), np.cumsum(list(map(len, hits.values())))), strict=False)
            )

        for hits in self.results(marked.rows, [*exprs, *own], finish) if own else ():
            for message, numbers in hits.items():
                found[message].append(numbers)
        return {message: np.unique(np.concatenate(parts)) for message, parts in found.items()}

    def keys(self, marked: Marked) -> dict[str, Array]:
        return self.gathered(marked, [], lambda piece, places: piece.keys()[places])

    def listed(self, bottom: Population, keys: Mapping[str, Array]) -> Marks:
        """On the sources with these keys."""
        if not (keys := {message: own for message, own in keys.items() if len(own)}):
            return ()
        gate = holding(bottom, np.unique(np.concatenate(list(keys.values()))))
        if len(keys) == 1:
            return (Mark(gate, tuple(keys)),)
        pieces = self.results(restricted(bottom, [gate]), [lot(bottom)], lambda p: (p.keys(), p.columns[0].values))
        held, lots = map(np.concatenate, zip(*pieces, strict=True))
        numbers = {}
        for message, own in keys.items() if len(held) else ():
            places = np.minimum(np.searchsorted(held, own), len(held) - 1)
            numbers[message] = lots[places[held[places] == own]]  # some may have been dropped since
        return (Mark(gate, tuple(keys), lot(bottom), Listing(numbers)),) if numbers else ()

    def near(self, sources: Catalog, others: Marked, rule: Nearby | EqualKeys) -> Marks:
        """On each of the sources, the messages of all the others that it could pair up with."""
        if not (self.executor and others.marks) or population(sources).attached or population(others.catalog).attached:
            return self.everywhere(others)
        try:
            rule = replace(rule, include_self=True) if isinstance(rule, Nearby) else rule
            match = Matched(Select(sources, ()), Select(others.rows, ()), rule, "", "inner", "all")
            pairs = self.keys(Marked(match, carried(others.marks, lambda expr: match.on(RIGHT, expr))))
        except CalculatorError:
            raise
        except TargetsError:  # too many pairs, or parameters that do not agree
            return self.everywhere(others)
        bottom = population(sources)
        return self.listed(bottom, {message: keys >> match.rank_bits for message, keys in pairs.items()})

    def members(self, catalog: Catalog) -> Expr:
        """The criterion that holds its sources."""
        if not self.executor:
            return TRUE
        if (bottom := population(catalog)).attached:
            pieces = self.results(catalog, exprs := identity(bottom), lambda piece: piece.columns)
            return identified(exprs, list(map(concatenate, zip(*pieces, strict=True))))
        return holding(bottom, np.sort(np.concatenate(list(self.results(catalog, [], Piece.keys)))))


def holding(bottom: Population, keys: Array) -> Expr:
    """For ascending keys."""
    return among(bottom, {chunk.part: chunk.rows.positions() for chunk in key_chunks(keys, bottom.first_keys)})


def _column(mark: Mark) -> Expr:
    return flag(mark.gate) if mark.key is None else Call("case", (mark.gate, mark.key, Literal(None)))


def _counted(marks: Marks, columns: Mapping[Expr, Column]) -> dict[str, int]:
    if len(marks) == 1 and (listing := marks[0].listing):
        numbers = columns[_column(marks[0])]
        return listing.count(numbers.values[~numbers.null_rows()])
    return {text: len(places) for text, places in _hits(marks, columns).items()}


def _hits(marks: Marks, columns: Mapping[Expr, Column]) -> Hits:
    found = defaultdict[str, list[Array]](list)
    for mark in marks:
        for message, places in _messages(mark, columns[_column(mark)]):
            found[message] += [places] * bool(len(places))
    return {text: own[0] if len(own) == 1 else np.unique(np.concatenate(own)) for text, own in found.items() if own}


def _messages(mark: Mark, column: Column) -> Iterator[tuple[str, Array]]:
    if not len(places := np.flatnonzero(holds(column) if mark.key is None else ~column.null_rows())):
        return
    if mark.key is None:
        yield from ((message, places) for message in mark.messages)
    elif mark.listing:
        yield from ((message, places[own]) for message, own in mark.listing.find(column.values[places]))
    else:
        texts = pc.dictionary_encode(column.take(places).values)
        for code, own in grouped(texts.indices.to_numpy()):
            yield from ((message, places[own]) for message in texts.dictionary[code].as_py().split("\n"))
