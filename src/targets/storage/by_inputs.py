"""Values that are found by their source's key and a hash of their inputs, since the source's row may have changed."""

import numpy as np

from targets.columns import Array, Column, Rows
from targets.expressions.membership import scrambled
from targets.model.segments import Segment
from targets.storage.cache import Cache, Entry, Part, Shelf
from targets.storage.fragment_rows import BY_INPUTS, KEYS, PRINTS, key_span

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class ByInputs:
    """For some rows of one calculation. A fragment is sorted by print, and is listed under its range of keys."""

    def __init__(
        self, cache: Cache, key: str, target_id: str, home: Segment, keys: Array, inputs: list[Column]
    ) -> None:
        self._cache, self._key, self._target_id, self._shelf = cache, key, target_id, Shelf(home, BY_INPUTS)
        self._keys, self._prints = keys, prints(keys, inputs)

    def read(self, places: Array) -> list[Part]:
        """The stored values of those among these rows that have them."""
        parts: list[Part] = []
        places = places[np.argsort(self._prints[places])]
        for columns in self._cache.within(self._key, self._shelf, key_span(self._keys[places])):
            held, keys = columns[PRINTS].values, columns[KEYS].values
            at = np.searchsorted(held, wanted := self._prints[places]).clip(max=len(held) - 1)
            is_found = (held[at] == wanted) & (keys[at] == self._keys[places])
            if is_found.any():
                order = np.argsort(found := places[is_found])
                outputs = {name: each.take(at[is_found][order]) for name, each in columns.items() if name[0] != "\0"}
                parts.append((Rows(found[order]), outputs))
                places = places[~is_found]
        return parts

    def add(self, places: Array, outputs: dict[str, Column], seconds: float, probed: bool) -> Entry:
        own = {KEYS: Column.of(self._keys[places]), PRINTS: Column.of(self._prints[places])}
        _, order = np.unique(own[PRINTS].values, return_index=True)
        columns = {name: column.take(order) for name, column in (own | outputs).items()}
        rows, span = Rows.between(0, len(order)), key_span(self._keys[places])
        return self._cache.add(self._key, self._target_id, self._shelf, rows, columns, seconds, probed, span=span)


def hashes(column: Column) -> Array:
    """64 bits for each row, or for each element of a vector."""
    if column.type.is_text:
        from pandas.util import hash_array

        found: Array = hash_array(column.values.fill_null("").to_numpy(zero_copy_only=False), categorize=False)
        return found
    return np.ascontiguousarray(column.values).view(f"u{column.values.itemsize}").astype(np.uint64)


def prints(keys: Array, inputs: list[Column]) -> Array:
    """64 bits for each row, from its key and its values."""
    state = _mixed(keys.astype(np.uint64))
    for column in inputs:
        words, known = hashes(column).reshape(len(keys), -1), column.known()
        state += np.uint64(int.from_bytes(column.type.dtype.encode()[-8:], "little"))  # a calculator's may vary
        for element in range(words.shape[1]):
            is_null = False if known is None else ~known.reshape(words.shape)[:, element]
            state = _mixed(_mixed(state ^ np.where(is_null, np.uint64(0), words[:, element])) + is_null)
    return state


def _mixed(state: Array) -> Array:
    return scrambled(state + _GOLDEN)
