"""What was fetched from a frozen table, kept in the cache: pieces, each with all the rows that pass some criterion."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from targets.columns import Column, Rows
from targets.errors import TargetsError
from targets.expressions.tree import Expr, Name, Ref, substitute
from targets.model.attached import Attached
from targets.model.identity import canonical, decode, digest, encode
from targets.outside.keyed import Columns, length
from targets.outside.protocol import Outline
from targets.storage.cache import Cache, Shelf

_ONE = Rows.between(0, 1)


@dataclass(frozen=True)
class Piece:
    key: str
    criterion: Expr
    names: frozenset[str]
    rows: int


class Kept:
    """A piece is two fragments: its rows, and a label that says what they are."""

    def __init__(self, cache: Cache, attached: Attached, outline: Outline) -> None:
        self._cache, self._attached, self._outline = cache, attached, outline
        self._labels, self._rows = (
            Shelf(attached.shape, f"{what} of {attached.origin_id}") for what in ("label", "rows")
        )
        self._known: dict[str, Piece | None] = {}

    def pieces(self) -> list[Piece]:
        """The last used first."""
        keys = self._cache.on_shelf(self._labels.name)
        self._known = {key: self._known.get(key) or self._piece(key) for key in keys}
        return list(filter(None, self._known.values()))

    def load(self, key: str) -> Columns | None:
        """None if its rows were evicted, or damaged."""
        return next(map(dict, self._cache.within(key, self._rows, _ONE.span)), None)

    def holds(self, key: str) -> bool:
        return self._rows.name in self._cache.shelves(key, self._rows.segment, _ONE.span)

    def add_piece(self, criterion: Expr, columns: Columns, seconds: float) -> None:
        label = canonical([spelled(criterion), sorted(columns), length(columns)])
        self.add(key := self.key_of(label), columns, seconds)
        if not self._cache.covered(key, self._labels, _ONE.span):
            packed = Column.of(np.frombuffer(label.encode(), np.uint8)[None])
            self._add(key, self._labels, {"\0label": packed}, seconds)

    def add(self, key: str, columns: Columns, seconds: float) -> None:
        self._add(key, self._rows, columns, seconds)

    def forget(self, piece: Piece) -> None:
        self._cache.forget(piece.key)

    def key_of(self, *facts: Any) -> str:
        return digest(canonical([self._attached.origin_id, *facts]))

    def _add(self, key: str, shelf: Shelf, columns: Columns, seconds: float) -> None:
        with suppress(TargetsError):  # the request itself has its rows
            rows = Rows.between(0, length(columns))
            self._cache.add(key, self._attached.id, shelf, rows, columns, seconds, probed=True, span=_ONE.span)

    def _piece(self, key: str) -> Piece | None:
        def column(leaf: Expr) -> Expr:
            return self._outline.column(leaf.text) if isinstance(leaf, Name) else leaf

        for columns in self._cache.within(key, self._labels, _ONE.span):
            criterion, names, rows = json.loads(columns["\0label"].values.tobytes())
            return Piece(key, substitute(decode(criterion, _no_nodes), column), frozenset(names), rows)
        return None


def spelled(expr: Expr | None) -> Any:
    """As plain data."""
    return expr and encode(substitute(expr, lambda leaf: Name(leaf.name) if isinstance(leaf, Ref) else leaf))


def _no_nodes(family: str, node_id: str) -> NoReturn:
    raise AssertionError(family)
