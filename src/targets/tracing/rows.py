"""One source, whose values and caveats are read one at a time."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, cast

import numpy as np

from targets.columns import Column
from targets.errors import TargetsError
from targets.execution.chunks import Chunk
from targets.execution.run import Piece
from targets.expressions.tree import Call, Expr, Literal
from targets.model.catalogs import Filter
from targets.model.graph import Catalog
from targets.tracing.lookout import Lookout, holding
from targets.tracing.marker import Marker
from targets.tracing.marks import Marked, Marks, flag


class Row:
    def __init__(self, marker: Marker, key: int) -> None:
        self.marker, self.key, self.population = marker, key, marker.population
        self._alone = Filter(self.population, holding(self.population, np.array([key])))
        self._values: dict[Expr, Any] = {}

    @staticmethod
    def where(marker: Marker, expr: Expr, number: int) -> "Row":
        """The source of the marker's population that has this number."""
        found = Filter(marker.population, Call("=", (expr, Literal(number))))
        return Row(marker, key_at(marker.lookout, found, 0))

    def value(self, expr: Expr) -> Any:
        if expr not in self._values:
            pieces = self.marker.lookout.results(self._alone, [expr], lambda piece: _python(piece.columns[0]))
            (self._values[expr],) = [value for piece in pieces for value in piece]
        return self._values[expr]

    def passes(self, condition: Expr) -> bool:
        return bool(self.value(flag(condition)))

    def messages(self, marks: Marks) -> list[str]:
        return list(self.marker.lookout.count(Marked(self._alone, tuple(each for each in marks if not each.awaits))))


def key_at(lookout: Lookout, catalog: Catalog, row: int) -> int:
    """It stops at that row."""
    passed = 0
    with closing(cast(Any, lookout.results(catalog, [], lambda piece: piece, in_order=True))) as pieces:
        for piece in cast(Iterator[Piece], pieces):
            if (place := row - passed) < len(piece):
                if isinstance(chunk := piece.sources, Chunk):
                    return int(chunk.rows.part(place, place + 1).positions()[0]) + chunk.first_key
                return int(chunk[place])
            passed += len(piece)
    raise TargetsError(f"no row {row}: this catalog has {passed:,} row{'s' * (passed != 1)}, counted from 0")


def _python(column: Column) -> list[Any]:
    """A float32 has the digits that it prints with."""

    def short(value: Any) -> Any:
        return list(map(short, value)) if isinstance(value, list) else value and float(str(np.float32(value)))

    values: list[Any] = column.to_arrow().to_pylist()
    return list(map(short, values)) if column.type.dtype == "float32" else values
