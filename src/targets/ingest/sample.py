"""The first rows of an input, which tell how its angles are written."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import pyarrow as pa

from targets.columns import Column
from targets.errors import TargetsError
from targets.formats import Reading

# They are read only if asked for, since a view of a running ingest should not wait for them.
Sample: TypeAlias = Callable[[], Mapping[str, Column]]
_ROWS = 1000


class Lookahead(Iterator[pa.RecordBatch]):
    """A reading's batches, whose first rows can be seen beforehand."""

    def __init__(self, reading: Reading) -> None:
        self._batches, self._schema, self._held = reading.batches, reading.schema, list[pa.RecordBatch]()
        self._fault: TargetsError | None = None

    def first_rows(self) -> pa.RecordBatch:
        if not self._held:
            self._held.append(next(filter(len, self), None) or self._no_rows())
        return self._held[0][:_ROWS]

    def _no_rows(self) -> pa.RecordBatch:
        return pa.record_batch([pa.nulls(0, kind) for kind in self._schema.types], schema=self._schema)

    def __next__(self) -> pa.RecordBatch:
        if self._fault:  # A guess may have passed over it, and the batches would now seem to have ended.
            raise self._fault
        try:
            return self._held.pop() if self._held else next(self._batches)
        except TargetsError as fault:
            self._fault = fault
            raise
