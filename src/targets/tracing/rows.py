"""One source, whose values and caveats are read one at a time."""

from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple, cast

import numpy as np

from targets.columns import Column
from targets.errors import TargetsError
from targets.execution.pieces import Piece
from targets.expressions.tree import Call, Expr, Literal
from targets.model.catalogs import Filter
from targets.model.graph import Catalog
from targets.model.populations import population
from targets.planning.identities import identified, identity, leading
from targets.tracing.lookout import Lookout, holding
from targets.tracing.marker import Marker
from targets.tracing.marks import Marked, Marks, both, flag, unconditional


class Source(NamedTuple):
    criterion: Expr  # that holds it alone
    key: int | None = None  # none lasts in an attached table


class Row:
    def __init__(self, marker: Marker, source: Source) -> None:
        self.marker, self.source, self.population = marker, source, marker.population
        self._alone = Filter(self.population, source.criterion)
        self._values: dict[Expr, Any] = {}
        self._sides: dict[int, Row | None] = {}

    def values(self, exprs: list[Expr]) -> list[Any]:
        if new := [each for each in dict.fromkeys(exprs) if each not in self._values]:
            pieces = self.marker.lookout.results(self._alone, new, lambda piece: piece)
            if not (found := [piece.columns for piece in pieces if len(piece)]):
                raise TargetsError("the row has just gone from the attached table; ask again")
            self._values |= zip(new, map(_first, found[0]), strict=True)
        return [self._values[each] for each in exprs]

    def value(self, expr: Expr) -> Any:
        return self.values([expr])[0]

    def passes(self, condition: Expr) -> bool:
        return bool(self.value(flag(condition)))

    def messages(self, marks: Marks) -> list[str]:
        return list(self.marker.lookout.count(Marked(self._alone, unconditional(marks))))

    def side(self, place: int) -> "Row | None":
        """In a combined catalog, the source of one side that the row stems from, or is paired with."""
        if place not in self._sides:
            marker = self.marker.sides[place]
            exprs = identity(marker.population)
            values = self.values([self.marker.crossed(place, expr) for expr in exprs])
            source = Source(both(*(Call("=", (e, Literal(value))) for e, value in zip(exprs, values, strict=True))))
            if None not in values and not marker.population.attached:  # its key spares a scan for each value
                source = source_at(marker.lookout, Filter(marker.population, source.criterion), 0)
            self._sides[place] = None if None in values else Row(marker, source)
        return self._sides[place]


def source_at(lookout: Lookout, catalog: Catalog, row: int) -> Source:
    """The search stops at that row."""
    passed, bottom = 0, population(catalog)
    exprs = identity(bottom) if bottom.attached else []
    # Without a limit, calculators in the criteria would run ahead
    is_limited = bottom.attached or row < 1 << 20
    pieces = lookout.results(leading(catalog, row + 1) if is_limited else catalog, exprs, lambda p: p, in_order=True)
    with closing(cast(Generator[Piece, None, None], pieces)) as stream:
        for piece in stream:
            if (place := row - passed) < len(piece):
                if bottom.attached:
                    return Source(identified(exprs, [column.take(np.array([place])) for column in piece.columns]))
                key = int(piece.keys_at(np.array([place]))[0])
                return Source(holding(bottom, np.array([key])), key)
            passed += len(piece)
    raise TargetsError(f"no row {row}: this catalog has {passed:,} row{'s' * (passed != 1)}, counted from 0")


def _first(column: Column) -> Any:
    """A float32 has the digits that it prints with."""

    def short(value: Any) -> Any:
        return list(map(short, value)) if isinstance(value, list) else value and float(str(np.float32(value)))

    value = column.to_arrow()[0].as_py()
    return short(value) if column.type.dtype == "float32" else value
