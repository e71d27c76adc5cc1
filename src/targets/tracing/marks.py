"""Marks: which rows a message may concern, as criteria that the engine can evaluate."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from targets.columns import Array, stretches
from targets.expressions.evaluation import is_plain_test
from targets.expressions.tree import Call, Expr, Literal, conjunction
from targets.model.calculations import expand
from targets.model.catalogs import Filter
from targets.model.graph import Catalog
from targets.planning.implication import failing

TRUE, FALSE = Literal(True), Literal(False)
_LARGE = 400  # nodes; a gate of this size is left wider than it need be


class Listing:
    """The messages of numbered sources, however many: one lookup serves a thousand edits."""

    def __init__(self, numbers: Mapping[str, Array]) -> None:
        self.messages = tuple(numbers)
        joined = np.concatenate(list(numbers.values()))
        order = np.argsort(joined, kind="stable")
        self._numbers = joined[order]
        self._codes = np.repeat(np.arange(len(numbers)), list(map(len, numbers.values())))[order]

    def find(self, numbers: Array) -> Iterator[tuple[str, Array]]:
        """Each message, with the places of the numbers that have it."""
        codes, counts = self._codes_of(numbers)
        places = np.repeat(np.arange(len(numbers)), counts)
        for code, among in grouped(codes):
            yield self.messages[code], places[among]

    def count(self, numbers: Array) -> dict[str, int]:
        """How many of them have each message, where any has."""
        totals = np.bincount(self._codes_of(numbers)[0]).tolist()
        return {message: total for message, total in zip(self.messages, totals, strict=False) if total}

    def _codes_of(self, numbers: Array) -> tuple[Array, Array]:
        """End to end, and how many each number has."""
        firsts = np.searchsorted(self._numbers, numbers)
        counts = np.searchsorted(self._numbers, numbers, "right") - firsts
        return self._codes[stretches(firsts, counts)], counts


class Stated(NamedTuple):
    """A caveat step, with a gate that holds its parent's criteria too."""

    subject: Expr | None
    gate: Expr
    message: str
    above: "Stated | None" = None  # as it was stated on a combined catalog, of which this is a side


@dataclass(frozen=True)
class Mark:
    gate: Expr  # true for the rows that are marked
    messages: tuple[str, ...]  # all that they may have
    key: Expr | None = None  # tells which a row has: a number in the listing, or else the messages as lines of text
    listing: Listing | None = None
    awaits: Stated | None = None  # holds only where this caveat on a combined catalog above does
    is_whole: bool = False  # it was stated for whole rows, and so concerns each of their values


Marks = tuple[Mark, ...]


class Marked(NamedTuple):
    """Those rows of a catalog that have any of these marks."""

    catalog: Catalog
    marks: Marks
    is_anywhere: bool = False  # they only stand for others, which could be anywhere
    counts: tuple[tuple[str, int | None], ...] = ()  # for each message, if known already, or if the rows are gone

    @property
    def rows(self) -> Catalog:
        return restricted(self.catalog, [any_of(self.marks)])


def union(*several: Iterable[Mark]) -> Marks:
    """Those that differ only in their gates become one."""
    if len(every := tuple(mark for marks in several for mark in marks)) < 2:
        return every
    gates: dict[Mark, list[Expr]] = {}
    for mark in every:
        gates.setdefault(replace(mark, gate=TRUE), []).append(mark.gate)
    return tuple(replace(mark, gate=either(own)) for mark, own in gates.items())


def gated(marks: Marks, *conditions: Expr) -> Marks:
    """Only where the conditions hold, which are evaluated first."""
    return tuple(
        each
        if each.gate.size > _LARGE and not is_costly(each.gate)
        else replace(each, gate=both(*conditions, each.gate))
        for each in marks
    )


def carried(marks: Marks, cross: Callable[[Expr], Expr]) -> Marks:
    """Into a combined catalog, or onto another version."""
    return tuple(replace(each, gate=cross(flag(each.gate)), key=each.key and cross(each.key)) for each in marks)


def on_all(messages: Iterable[str]) -> Marks:
    return (Mark(TRUE, own),) if (own := tuple(dict.fromkeys(messages))) else ()


def messages_of(marks: Iterable[Mark]) -> list[str]:
    return list(dict.fromkeys(message for mark in marks for message in mark.messages))


def unconditional(marks: Marks) -> Marks:
    """A caveat on a combined catalog says nothing of the sources that are not in it."""
    return tuple(each for each in marks if not each.awaits)


def any_of(marks: Iterable[Mark]) -> Expr:
    return _factored([each.gate for each in marks])


def _factored(gates: list[Expr]) -> Expr:
    """Any of them, with what many share evaluated once: a first condition, or the number that they compare."""
    rests: dict[Expr, list[Expr]] = {}
    numbers: dict[Expr, list[Expr]] = {}
    for gate in dict.fromkeys(gates):
        match gate:
            case Call("and", (first, *rest)):
                rests.setdefault(first, []).append(both(*rest))
            case Call("=" | "in", (subject, *options)) if all(_is_whole(each) for each in options):
                numbers.setdefault(subject, []).extend(options)
            case _:
                rests.setdefault(gate, []).append(TRUE)
    lists = (Call("in" if len(own) > 1 else "=", (subject, *own)) for subject, own in numbers.items())
    return either([*lists, *(first if TRUE in own else both(first, _factored(own)) for first, own in rests.items())])


def _is_whole(expr: Expr) -> bool:
    return isinstance(expr, Literal) and type(expr.value) is int


def either(conditions: Iterable[Expr]) -> Expr:
    nested = (each.args if getattr(each, "op", None) == "or" else [each] for each in conditions)
    parts = tuple(dict.fromkeys(part for parts in nested for part in parts))
    return TRUE if TRUE in parts else Call("or", parts) if len(parts) > 1 else parts[0] if parts else FALSE


def both(*conditions: Expr) -> Expr:
    return conjunction([each for each in dict.fromkeys(conditions) if each != TRUE] or [TRUE])


def unless(condition: Expr) -> Expr:
    """True where the condition is false or null. CASE asks only where it is true, as a filter does."""
    return failing(condition) if is_plain_test(condition) else Call("case", (condition, FALSE, TRUE))


def flag(condition: Expr) -> Expr:
    """As a value. To tell false from null could run a calculator on rows that a guard keeps from it."""
    is_compound = getattr(condition, "op", None) in ("and", "or", "not")
    return Call("case", (condition, TRUE, FALSE)) if is_compound and is_costly(condition) else condition


def is_costly(expr: Expr) -> bool:
    if "_is_costly" not in vars(expr):
        vars(expr)["_is_costly"] = expand(expr).costly
    return bool(vars(expr)["_is_costly"])


def restricted(catalog: Catalog, criteria: Iterable[Expr]) -> Catalog:
    return catalog if (criterion := both(*criteria)) == TRUE else Filter(catalog, criterion)


def grouped(codes: Array) -> Iterator[tuple[int, Array]]:
    """Each code, with its places."""
    order = np.argsort(codes, kind="stable")
    distinct, firsts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)
