"""Parsed blocks, put aside on disk until the types of their columns are certain."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator

import pyarrow as pa

_MOST_OPEN = 64
_SHARE_OF_FREE_SPACE = 0.25  # for all spools together: the temporary folder may be in memory, or on the store's disk
_open: "weakref.WeakValueDictionary[int, BlockSpool]" = weakref.WeakValueDictionary()


class BlockSpool:
    """It only saves time, so it gives up where room or descriptors are short. Its file has no name to leave behind."""

    def __init__(self) -> None:
        self.is_whole = len(_open) < _MOST_OPEN
        self._places: list[tuple[pa.Schema, int, int]] = []
        self._size = 0

    def add(self, batch: pa.RecordBatch) -> None:
        try:
            if self.is_whole:
                self._write(batch)
        except OSError:
            self.drop()

    def _write(self, batch: pa.RecordBatch) -> None:
        if not self._places:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._close = weakref.finalize(self, self._file.close)
            _open[id(self)] = self
        data = batch.serialize()
        self._places.append((batch.schema, self._size, data.size))
        self._size += data.size
        taken = sum(spool._size for reference in _open.valuerefs() if (spool := reference()))
        room = _SHARE_OF_FREE_SPACE * (shutil.disk_usage(tempfile.gettempdir()).free + taken)
        if taken > room or os.write(self._file.fileno(), data) < data.size:
            self.drop()

    def drop(self) -> None:
        if _open.pop(id(self), None):
            self._close()
        self.is_whole, self._places = False, []

    @property
    def schemas(self) -> list[pa.Schema]:
        return [schema for schema, *_ in self._places]

    def batches(self) -> Iterator[pa.RecordBatch]:
        for schema, offset, size in self._places:
            data = pa.allocate_buffer(size)
            os.preadv(self._file.fileno(), [data], offset)
            yield pa.ipc.read_record_batch(data, schema)
