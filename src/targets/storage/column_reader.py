"""Reading one column of a segment straight from its mapped files, checking each block on first use."""

import copy
import json
from itertools import pairwise
from pathlib import Path

import google_crc32c
import numpy as np

from targets.columns import INTEGER, Array, Column, Rows, Type
from targets.columns.stored_texts import StoredTexts
from targets.expressions.pruning import Statistics
from targets.expressions.selection import GROUP_ROWS
from targets.storage import layout
from targets.storage.files import fetch_ahead, mapped
from targets.storage.layout import HIGHS, LOWS, STARTS, VALID, VALUES
from targets.storage.records import damaged, read_records, with_checksum

_NEAR = 8  # blocks; for so few, the system's own reading around them will do
_FETCHED = 64  # blocks, which the disk reads while as many are checked


class ColumnReader:
    def __init__(self, segment: Path, array: str, type_: Type) -> None:
        self._type = type_
        self._records = read_records(layout.blocks_path(segment, array))
        self.block_rows = int(self._records["rows"][0]) if len(self._records) else 1
        self._unchecked = bytearray([1]) * len(self._records)
        self._paths = {
            part: layout.shard_path(layout.array_folder(segment, array, part), layout.part_type(part, type_))
            for part in layout.PARTS
            if len(self._records) and f"{part}_end" in (self._records.dtype.names or ())
        }
        self._bytes = {part: self._map(part) for part in self._paths}
        self._arrays = {part: self._typed(part) for part in self._paths if not (part == VALUES and type_.is_text)}
        self._complete = type_.width is None and not self._records["nulls"].any()
        self._statistics: dict[Type, Statistics] = {}

    def statistics(self, type_: Type) -> Statistics:
        """With bounds in the catalog's type, which an append may have widened."""
        if type_ not in self._statistics:
            records, bounds = self._records, None
            if not type_.is_text and type_.width is None:
                low, high = (Column.of(records[end].copy()).cast(type_) for end in ("min", "max"))
                bounds = low, high
            self._statistics[type_] = Statistics(records["nulls"] > 0, records["nulls"] < records["rows"], bounds)
        return self._statistics[type_]

    def read(self, rows: Rows) -> Column:
        if not len(rows):
            return Column.nulls(0, self._type)
        self._check(rows)
        if self._type.is_text:
            starts = Column(INTEGER, self._arrays[STARTS], self._arrays.get(VALID), self._complete)
            return StoredTexts(self._type, self._bytes[VALUES], starts.take(rows.index))  # Zarr's index follows
        return Column(self._type, self._arrays[VALUES], self._arrays.get(VALID), self._complete).take(rows.index)

    def extremes(self, rows: Rows, type_: Type) -> tuple[Column, Column] | None:
        """The least and greatest of each group of a range that starts with one, where they are stored."""
        start, stop = rows.span
        if LOWS not in self._arrays or type_ != self._type or start % GROUP_ROWS:
            return None
        self._check(rows)
        groups = slice(start // GROUP_ROWS, -(-stop // GROUP_ROWS))
        return Column(type_, self._arrays[LOWS][groups]), Column(type_, self._arrays[HIGHS][groups])

    def overwritten(self, positions: Array, new: Column, statistics: Statistics) -> "ColumnReader":
        """With other numbers at these positions. Only the pages that change are copied; the files stay as they are."""
        other = copy.copy(self)
        other._arrays, other._statistics = dict(self._arrays), {self._type: statistics}
        other._complete = self._complete and new.known() is None

        def private(part: str) -> Array:
            below = self._arrays[part]
            other._arrays[part] = np.asarray(np.memmap(self._paths[part], below.dtype, "c", shape=below.shape))
            return other._arrays[part]

        private(VALUES)[positions] = new.values
        if VALID in self._arrays:
            private(VALID)[positions] = True if new.valid is None else new.valid
        elif new.valid is not None:
            other._arrays[VALID] = np.ones(self._arrays[VALUES].shape, bool)
            other._arrays[VALID][positions] = new.valid
        for part, wider in ((LOWS, np.fmin), (HIGHS, np.fmax)) if LOWS in self._arrays else ():
            wider.at(private(part), positions // GROUP_ROWS, new.values)
        return other

    def verify(self) -> None:
        """Every block, and what only other Zarr readers use."""
        if rows := int(self._records["rows"].sum()):
            self._check(Rows.between(0, rows))
        for part, path in self._paths.items():
            index = mapped(path)[len(self._bytes[part]) :].to_pybytes()
            if with_checksum(index[: -layout.CHECKSUM_BYTES]) != index:
                raise damaged(path, "its index fails its checksum")
            verify_node(path.parent)

    def _check(self, rows: Rows) -> None:
        start, stop = rows.span
        if self._unchecked.find(1, start // self.block_rows, (stop - 1) // self.block_rows + 1) < 0:
            return
        blocks = [block for block in rows.blocks(self.block_rows) if self._unchecked[block]]
        batches = [blocks[first : first + _FETCHED] for first in range(0, len(blocks), _FETCHED)]
        for own, following in pairwise([[], *batches, []]):
            for part in self._bytes if following and len(blocks) > _NEAR else ():
                fetch_ahead(self._paths[part], self._spans(part, following))
            for part, data in self._bytes.items() if own else ():
                sums = self._records[f"{part}_crc"][own].tolist()
                for block, (first, end), expected in zip(own, self._spans(part, own), sums, strict=True):
                    if google_crc32c.value(data[first:end]) != expected:
                        raise damaged(self._paths[part], f"block {block} fails its checksum")
        for block in blocks:
            self._unchecked[block] = 0

    def _spans(self, part: str, blocks: list[int]) -> list[tuple[int, int]]:
        ends = self._records[f"{part}_end"]
        return [(int(ends[block - 1]) if block else 0, int(ends[block])) for block in blocks]

    def _map(self, part: str) -> Array:
        path, size = self._paths[part], int(self._records[f"{part}_end"][-1])
        expected = size + 16 * len(self._records) + layout.CHECKSUM_BYTES  # Zarr's index follows the blocks
        try:
            if (found := path.stat().st_size) != expected:
                raise damaged(path, f"it has {found:,} bytes instead of {expected:,}")
            return np.frombuffer(mapped(path), np.uint8, size)
        except FileNotFoundError:
            raise damaged(path, "it is missing") from None

    def _typed(self, part: str) -> Array:
        type_ = layout.part_type(part, self._type)
        flat = self._bytes[part].view(type_.dtype)
        return flat if type_.width is None else flat.reshape(-1, type_.width)


def verify_node(folder: Path) -> None:
    """Zarr's description of an array or group has no checksum, but must be there and be JSON."""
    try:
        json.loads((folder / "zarr.json").read_bytes())
    except (FileNotFoundError, ValueError):
        raise damaged(folder / "zarr.json", "it is missing or is not JSON") from None
