"""Temporary files that readers need for as long as their rows may be read."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from targets.formats.parts import Part


class ScratchFile:
    """A path in a private folder, which goes when nothing refers to this object any more."""

    def __init__(self, name: str, label: str) -> None:
        folder = tempfile.mkdtemp(prefix="targets-")
        self.path, self._label = Path(folder, name), label
        self._remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)

    @contextmanager
    def filling(self) -> Iterator[Path]:
        """Removes the file at once if the block fails."""
        try:
            yield self.path
        except BaseException:
            self._remove()
            raise

    def held_by(self, part: Part) -> Part:
        """The part under the name of the file's source, keeping the file alive."""

        def batches(keep: ScratchFile = self) -> Iterator[pa.RecordBatch]:
            yield from part.batches()

        return replace(part, label=part.label.replace(str(self.path), self._label), batches=batches)
