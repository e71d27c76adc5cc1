"""Sorting sources by keys, holding no more than a limit needs."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Array, Column, concatenate, stable_order
from targets.errors import TargetsError
from targets.expressions.comparison import compare_with_literal

_MERGE_ROWS = 1 << 18
_SORTED_ROWS = 2048  # fewer are sorted sooner than narrowed down


def contenders(columns: list[Column], descending: Sequence[bool], limit: int | None) -> Array | None:
    """The places of the rows that may be among the first `limit`; None for all."""
    first = columns[0]
    if not limit or len(first) <= 4 * limit or first.type.is_open:
        return None
    # The last of a sample's first rows is no earlier than that of all
    sample = first.take(np.arange(0, len(first), math.isqrt(len(first) // limit)))
    last = sample.take(_first_places([sample], descending[:1], limit)[-1:])
    if last.null_rows()[0]:
        return None
    bound = last.to_arrow()[0].as_py()
    places = np.flatnonzero(compare_with_literal(">=" if descending[0] else "<=", first, bound))
    if len(places) > 4 * limit:
        narrow = _first_places if 2 * len(places) < len(first) else _sorted_first  # ties may leave most of them
        places = np.sort(places[narrow([column.take(places) for column in columns], descending, limit)])
    return places


def _first_places(columns: list[Column], descending: Sequence[bool], limit: int) -> Array:
    if len(columns[0]) < _SORTED_ROWS or (places := contenders(columns, descending, limit)) is None:
        return _sorted_first(columns, descending, limit)
    first: Array = places[_sorted_first([column.take(places) for column in columns], descending, limit)]
    return first


def _sorted_first(columns: list[Column], descending: Sequence[bool], limit: int) -> Array:
    return sorted_places(columns, descending)[:limit]


def ranked(pieces: Iterable[list[Column]], descending: Sequence[bool], limit: int | None) -> Array:
    """Each piece holds the sort keys and then the sources' keys. Gives the latter, in order."""
    held: list[list[Column]] = []
    for piece in pieces:
        held.append(piece)
        if limit is not None and sum(len(each[0]) for each in held) > 2 * limit + _MERGE_ROWS:
            columns = [concatenate(parts) for parts in zip(*held, strict=True)]
            best = sorted_places(columns, descending)[:limit]
            held = [[column.take(best) for column in columns]]
    columns = [concatenate(parts) for parts in zip(*held, strict=True)]
    keys: Array = columns[-1].values[sorted_places(columns, descending)[:limit]]
    return keys


def sorted_places(columns: list[Column], descending: Sequence[bool]) -> Array:
    """Stable, with nulls last."""
    if any(column.type.width is not None for column in columns):
        raise TargetsError("cannot order by a vector; pick an element, such as flux[0]")
    if len(descending) == 1 and not (first := columns[0]).type.is_text:
        if (known := first.known()) is None:
            return stable_order(first.values, descending[0])
        places = np.flatnonzero(known)
        return np.concatenate([places[stable_order(first.values[places], descending[0])], np.flatnonzero(~known)])
    keys = {str(place): column.to_arrow() for place, column in enumerate(columns[: len(descending)])}
    directions = [(name, "descending" if down else "ascending") for name, down in zip(keys, descending, strict=True)]
    return Column.from_arrow(pc.sort_indices(pa.record_batch(keys), sort_keys=directions)).values.astype(np.int64)  # type: ignore[no-any-return]
