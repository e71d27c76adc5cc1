"""Partners by position. They are kept source by source, and serve every match with that radius and that other side."""

import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from targets.columns import Array, Column, Rows, Type, assemble, concatenate
from targets.execution.invocation import Outputs, versions
from targets.execution.matching.pairs import Lists, Pairs, stems
from targets.execution.matching.searching import AMONG, ASKING, Searcher
from targets.execution.shelving import Growth, shelved
from targets.execution.spaces import Reader, Selection
from targets.expressions.crossing import LEFT, RIGHT
from targets.model.calculations import MATCHING, is_row_by_row, signature, software_of
from targets.model.combined import COUNT, SEPARATION, Matched, Nearby
from targets.model.identity import canonical, digest, encode
from targets.model.populations import Part, population

_PACKED = np.dtype([("key", "<i8"), ("separation", "<f8")])


class NearbyPartners:
    def __init__(self, match: Matched, side: str, among: Selection) -> None:
        """For the sources of one side, among those of the other."""
        assert isinstance(match.rule, Nearby)
        other = match.right if side == LEFT else match.left
        mover = match.mover and (ASKING if match.mover == side else AMONG)
        self._match, self._side, self._host = match, side, among.space.host
        self.searcher, self._grows = Searcher(among, match.rule, mover), is_row_by_row(other)
        software = versions(software_of(other) | {MATCHING})
        self._recipe = canonical(
            [encode((match.rule, mover, signature(other), population(other).parts[0].segment)), software]
        )

    def nearest(self, reader: Reader, rows: Rows) -> Pairs:
        def search(part: Part, missing: Rows) -> Outputs:
            return dict(zip(Pairs._fields, map(Column.of, self.searcher.nearest(part, missing)), strict=True))

        found = self._kept("nearest", reader, rows, search)
        return Pairs(found["keys"].values, found["separations"].values)

    def counts(self, reader: Reader, rows: Rows, *, keep: bool = True) -> Array:
        def search(part: Part, missing: Rows) -> Outputs:
            return {COUNT: Column.of(self.searcher.counts(part, missing))}

        if not keep:
            positions, spread = stems(rows, reader.part.bits)
            return self.searcher.counts(reader.part, positions)[slice(None) if spread is None else spread]
        counts: Array = self._kept(COUNT, reader, rows, search)[COUNT].values
        return counts

    def lists(self, reader: Reader, rows: Rows) -> tuple[Array, Lists]:
        def search(part: Part, missing: Rows) -> Outputs:
            return {"pairs": _packed(self.searcher.lists(part, missing))}

        lists = _unpacked(self._kept("all", reader, rows, search)["pairs"])
        matched = np.flatnonzero(lists.starts[1:] != lists.starts[:-1])
        return matched, Lists(np.append(lists.starts[matched], lists.starts[-1]), lists.pairs)

    def growths(self, part: Part) -> list[Growth]:
        return [self.searcher.growth(part)] if self._grows else []

    def _kept(self, kind: str, reader: Reader, rows: Rows, search: Callable[[Part, Rows], Outputs]) -> Outputs:
        positions, spread = stems(rows, reader.part.bits)
        part = Part(reader.part.base, reader.part.segment, is_passing=self._match.parts[0].is_passing)
        if not len(positions):
            return search(part, positions)
        key = digest(canonical([kind, self._recipe, self._match.epoch_of(part)]))
        name = (COUNT if kind == COUNT else SEPARATION) + f" from the {RIGHT}" * (self._side == RIGHT)
        ledger, cache = self._host.ledger(key, self._match, name), self._host.storage.cache
        parts = []
        for own in shelved(part, positions, self.growths(part)):
            ledger.needed(own.shelf, wanted := own.rows.bitmap())
            found, missing = own.read(cache, key, wanted)
            if missing:
                self._host.before_matching()
                started, lacking = time.perf_counter(), Rows.from_bitmap(missing) if found else own.rows
                outputs = search(part, own.numbers(lacking))
                seconds = time.perf_counter() - started
                cache.add(
                    key, self._match.id, own.shelf, lacking, outputs, seconds, probed=True, compress=_is_sparse(outputs)
                )
                ledger.computed(own.shelf, missing)
                found.append((own.rows.ranks_of(lacking), outputs))
            parts.append(
                {name: assemble(len(own.rows), [(at.index, each[name]) for at, each in found]) for name in found[0][1]}
            )
        joined = {name: concatenate([each[name] for each in parts]) for name in parts[0]}
        return joined if spread is None else {name: column.take(spread) for name, column in joined.items()}


def _is_sparse(outputs: Outputs) -> bool:
    """A short list against a survey finds next to nothing, which should take next to no room."""
    name, column = next(iter(outputs.items()))
    if column.type.is_text:
        return bool(column.values.total_values_length < len(column))
    hits = int(np.count_nonzero(column.values > 0 if name == COUNT else column.values >= 0))
    return hits * _PACKED.itemsize < len(column)


def _packed(lists: Lists) -> Column:
    records = np.empty(len(lists.pairs.keys), _PACKED)
    records["key"], records["separation"] = lists.pairs
    buffers = [None, pa.py_buffer(lists.starts * _PACKED.itemsize), pa.py_buffer(records.view(np.uint8))]
    return Column(Type("bytes"), pa.Array.from_buffers(pa.large_binary(), len(lists.starts) - 1, buffers))


def _unpacked(column: Column) -> Lists:
    _, offsets, data = (array := column.values).buffers()
    starts = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8) // _PACKED.itemsize
    records = np.frombuffer(data or b"", _PACKED, starts[-1])[starts[0] :]
    return Lists(starts - starts[0], Pairs(records["key"].copy(), records["separation"].copy()))
