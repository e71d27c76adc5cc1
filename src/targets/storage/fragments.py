"""The cache's files. A writer holds a lock on its file until the row is published, which tells it from an orphan."""

import fcntl
import json
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa

from targets.columns import Column, Type
from targets.storage.files import mapped

_NAME = re.compile("[0-9a-f]{32}")


class FragmentFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str) -> Path:
        """Names come from the database. One that we cannot have made stands for a missing file."""
        name = name if _NAME.fullmatch(name) else "misnamed"
        return Path(self._folder, name[:2], f"{name}.arrows")

    @contextmanager
    def unpublished(self, data: pa.Buffer) -> Iterator[str]:
        """A new file's name, to publish within the block. The file goes if that fails."""
        while True:
            path = self.path(name := uuid.uuid4().hex)
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with path.open("xb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    if not path.exists():  # swept in the moment before the lock
                        continue
                    file.write(data)
                    file.flush()
                    yield name
                    return
            except Exception:
                path.unlink(missing_ok=True)
                raise

    def read(self, name: str, size: int, expected: int | None) -> pa.Buffer | None:
        """None if it is missing, or has another size or checksum."""
        try:
            data = mapped(self.path(name))
        except FileNotFoundError:
            return None
        return data if len(data) == size and (expected is None or checksum(data) == expected) else None

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def sweep(self, published: Collection[str], is_published: Callable[[str], bool]) -> int:
        """Deletes and counts the files that have neither a row nor a living writer."""
        paths = self._folder.glob("??/*.arrows")
        suspects = [path for path in paths if path.stem not in published and path == self.path(path.stem)]
        deleted = 0
        for path in suspects:
            with suppress(BlockingIOError, FileNotFoundError, PermissionError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if not is_published(path.stem):  # asked again, now that its writer is known to be done
                    path.unlink()
                    deleted += 1
        return deleted


def checksum(data: pa.Buffer) -> int:
    return int(google_crc32c.value(np.frombuffer(data, np.uint8)))


def types_text(types: Mapping[str, Type]) -> str:
    return json.dumps({name: [type_.dtype, type_.width, type_.unit] for name, type_ in types.items()})


def types_from(text: str | bytes) -> dict[str, Type]:
    return {name: Type(*fields) for name, fields in json.loads(text).items()}


def serialized(columns: Mapping[str, Column], compress: bool = False, *, plain: bool = False) -> pa.Buffer:
    """`plain` is for bytes that are part of an id, which nothing may be added to."""
    notes = {"types": types_text({name: column.type for name, column in columns.items()})}
    if not plain:
        notes["complete"] = json.dumps([name for name, column in columns.items() if column.known() is None])
    arrays = [column.to_arrow(keep_nan=True) for column in columns.values()]
    batch = pa.RecordBatch.from_arrays(arrays, list(columns), metadata=notes)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False) if compress else None
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def deserialized(data: pa.Buffer) -> dict[str, Column]:
    batch = pa.ipc.open_stream(data).read_next_batch()
    columns, notes = {}, batch.schema.metadata
    for name, type_, is_complete in _described(notes[b"types"], notes.get(b"complete", b"[]")):
        column = Column.from_arrow(batch.column(name))
        columns[name] = Column(type_, column.values, column.valid, is_complete)
    return columns


@lru_cache(maxsize=64)
def _described(types: bytes, complete: bytes) -> list[tuple[str, Type, bool]]:
    return [(name, type_, name in json.loads(complete)) for name, type_ in types_from(types).items()]
