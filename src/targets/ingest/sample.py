"""The first rows of an input, which tell how its angles are written."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import pyarrow as pa

from targets.columns import Column
from targets.formats import Reading

# They are read only if asked for, since a view of a running ingest should not wait for them.
Sample: TypeAlias = Callable[[], Mapping[str, Column]]
_ROWS = 1000


class Lookahead(Iterator[pa.RecordBatch]):
    """A reading's batches, whose first rows can be seen beforehand."""

    def __init__(self, reading: Reading) -> None:
        self._batches, self._schema, self._held = reading.batches, reading.schema, list[pa.RecordBatch]()

    def first_rows(self) -> pa.RecordBatch:
        if not self._held:
            self._held.append(next(filter(len, self._batches), pa.RecordBatch.from_pylist([], self._schema)))
        return self._held[0][:_ROWS]

    def __next__(self) -> pa.RecordBatch:
        return self._held.pop() if self._held else next(self._batches)
