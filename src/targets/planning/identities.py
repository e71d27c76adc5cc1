"""Telling sources apart by their keys, for catalogs on attached tables, where positions do not last."""

from collections import defaultdict
from itertools import zip_longest
from typing import Any

from targets.columns import Column
from targets.expressions.crossing import BRANCH, LEFT
from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.model.attached import Attached
from targets.model.catalogs import Ordered
from targets.model.combined import RANK, Combined, Matched
from targets.model.graph import Catalog
from targets.model.populations import Population, population
from targets.model.segments import INPUT_ROW
from targets.planning.translating import either, every


def identity(bottom: Population) -> list[Expr]:
    """No two sources agree in all these, and none is null. All but the first take few values."""
    names = {each.name: name for name, each in bottom.originals.items()} if isinstance(bottom, Attached) else {}
    if isinstance(bottom, Attached) and bottom.key in names:  # as itself, so that the source can look it up
        return [bottom.scope[names[bottom.key]]]
    if isinstance(bottom, Matched) and bottom.how != "outer":
        return [*(Call(LEFT, (each,)) for each in identity(population(bottom.left))), *_rank(bottom)]
    return _numbers(bottom)


def identified(exprs: list[Expr], columns: list[Column]) -> Expr:
    """The criterion that holds the sources with these values of `identity`."""
    alike: defaultdict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for first, *rest in sorted(zip(*(column.to_arrow().to_pylist() for column in columns), strict=True)):
        alike[tuple(rest)].append(first)
    options = []
    for others, firsts in alike.items():
        equal: list[Expr] = [Call("=", (expr, Literal(value))) for expr, value in zip(exprs[1:], others, strict=True)]
        options.append(every([Call("in", (exprs[0], *map(Literal, firsts))), *equal]))
    return either(options)


def stem_key(below: Population, table: Attached) -> Expr | None:
    """The key of the source of the table that each source stems from, or null. None if none does."""
    if not isinstance(below, Combined):
        return identity(table)[0] if below == table else None
    sides = [stem_key(population(side), table) for side in below.sides]
    if isinstance(below, Matched) and below.how != "outer":
        return sides[0] and Call(LEFT, (sides[0],))
    return Call(BRANCH, tuple(each or Literal(None) for each in sides)) if any(sides) else None


def leading(catalog: Catalog, rows: int) -> Catalog:
    """At least its first rows. With a limit, an archive would choose among keys of text by its own collation."""
    bottom = population(catalog)
    has_text_key = isinstance(bottom, Attached) and identity(bottom)[0].type.is_text
    return catalog if has_text_key else Ordered(catalog, (), rows)


def _numbers(bottom: Population) -> list[Expr]:
    """As integers, which all members of a concatenation have."""
    if not isinstance(bottom, Combined):
        return [bottom.scope[INPUT_ROW]]
    sides = [_numbers(population(side)) for side in bottom.sides]
    if isinstance(bottom, Matched) and bottom.how != "outer":
        return [*(Call(LEFT, (each,)) for each in sides[0]), *_rank(bottom)]
    members = tuple(Literal(place) for place in range(len(sides)))
    return [*(Call(BRANCH, each) for each in (*zip_longest(*sides, fillvalue=Literal(0)), members)), *_rank(bottom)]


def _rank(bottom: Population) -> list[Expr]:
    is_ranked = isinstance(bottom, Matched) and bottom.rank_bits
    return [Call("coalesce", (Ref(bottom, RANK), Literal(0)))] if is_ranked else []
