"""Sorting sources by keys, holding no more than a limit needs."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Array, Column, concatenate
from targets.errors import TargetsError

_MERGE_ROWS = 1 << 18


def contenders(columns: list[Column], descending: Sequence[bool], limit: int | None) -> list[Column]:
    """Drops rows that cannot be among the first `limit`, judged by the first key, and keeps the others' order."""
    first = columns[0]
    if not limit or len(first) <= limit or first.type.is_open:
        return columns
    if first.type.is_text or first.type.width is not None:
        return [column.take(np.sort(sorted_places(columns, descending)[:limit])) for column in columns]
    null = first.null_rows()
    known = first.values[~null]
    if len(known) < limit:
        return columns
    place = len(known) - limit if descending[0] else limit - 1
    last = np.partition(known, place)[place]
    places = np.flatnonzero((first.values >= last if descending[0] else first.values <= last) & ~null)
    return [column.take(places) for column in columns]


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
    keys = {str(place): column.to_arrow() for place, column in enumerate(columns[: len(descending)])}
    directions = [(name, "descending" if down else "ascending") for name, down in zip(keys, descending, strict=True)]
    return Column.from_arrow(pc.sort_indices(pa.record_batch(keys), sort_keys=directions)).values.astype(np.int64)  # type: ignore[no-any-return]
