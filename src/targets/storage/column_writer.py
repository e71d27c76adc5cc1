"""Writing one column of a segment, block by block, with its statistics and checksums."""

import hashlib
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.columns import Array, Attribute, Column, concatenate
from targets.columns.literals import text_scalar
from targets.expressions.selection import GROUP_ROWS
from targets.storage import layout
from targets.storage.files import PagedFile
from targets.storage.layout import HIGHS, LOWS, STARTS, VALID, VALUES
from targets.storage.records import with_checksum, write_records


class ColumnWriter:
    def __init__(
        self, segment: Path, place: int, attribute: Attribute, nullable: bool, grouped: bool, block_rows: int
    ) -> None:
        self._segment, self._attribute, self._block_rows = segment, attribute, block_rows
        self._array, self._type = layout.array_name(place, attribute.name), attribute.type
        parts = [VALUES, *[VALID] * (nullable and not self._type.is_float), *[STARTS] * self._type.is_text]
        self._hashes = {part: hashlib.sha256() for part in parts}
        if grouped and self._type.width is None and (self._type.is_float or self._type.is_integer):
            parts += [LOWS, HIGHS]
        self._ends = dict.fromkeys(parts, 0)
        self._records = [np.zeros(0, layout.block_record(self._type, parts))]
        self._rest = Column.nulls(0, self._type)
        for part in parts:
            self._shard(part).parent.mkdir(parents=True)
        self._files = {part: PagedFile(self._shard(part)) for part in parts}

    def append(self, column: Column) -> None:
        fill = -len(self._rest) % self._block_rows
        if fill > len(column):
            self._rest = concatenate([self._rest, column])
            return
        self._write(concatenate([self._rest, column.take(slice(0, fill))]))
        stop = len(column) - (len(column) - fill) % self._block_rows
        self._write(column.take(slice(fill, stop)))
        self._rest = column.take(np.arange(stop, len(column)))  # a copy, which lets the large column go

    def finish(self) -> str:
        """Gives the hash of the content, which does not depend on the size of blocks."""
        self._write(self._rest)
        records, attribute = np.concatenate(self._records), self._attribute
        notes = {key: getattr(attribute, key) for key in ("name", "unit", "ucd", "description")}
        for part in self._ends:
            folder, type_ = self._shard(part).parent, layout.part_type(part, self._type)
            group = GROUP_ROWS if part in (LOWS, HIGHS) else 1
            layout.write_array(folder, type_, -(-int(records["rows"].sum()) // group), self._block_rows // group, notes)
            if part != VALUES and not (folder.parent / "zarr.json").exists():
                layout.write_group(folder.parent, {})
            if len(records):
                ends = records[f"{part}_end"]
                sizes = np.diff(ends, prepend=0)
                self._files[part].finish(with_checksum(np.stack([ends - sizes, sizes], axis=1).astype("<u8").tobytes()))
        write_records(layout.blocks_path(self._segment, self._array), records)
        return hashlib.sha256(b"".join(each.digest() for each in self._hashes.values())).hexdigest()

    def _shard(self, part: str) -> Path:
        folder = layout.array_folder(self._segment, self._array, part)
        return layout.shard_path(folder, layout.part_type(part, self._type))

    def _write(self, column: Column) -> None:
        """Whole blocks, or the last one."""
        if not (rows := len(column)):
            return
        count = -(-rows // self._block_rows)
        if padding := count * self._block_rows - rows:
            column = concatenate([column, Column.nulls(padding, self._type)])
        records: Array = np.zeros(count, self._records[0].dtype)
        known = column.known()
        records["rows"] = self._block_rows - padding
        if known is not None:
            records["nulls"] = column.null_rows().reshape(count, -1).sum(axis=1) - padding
        if self._type.is_text:
            self._write_text(column.values.fill_null(text_scalar("")), rows, records)
        else:
            self._write_numbers(column.values, known, rows, records)
        if VALID in self._ends:
            valid = np.ones(np.shape(column.values) if self._type.width else len(column), bool)
            valid = valid if known is None else np.ascontiguousarray(known)
            self._hashes[VALID].update(valid[:rows].data)
            self._write_part(VALID, valid, records)
        self._records.append(records)

    def _write_numbers(self, values: Array, known: Array | None, rows: int, records: Array) -> None:
        blank = values.dtype.type(np.nan if self._type.is_float else 0)  # equal content must give equal bytes
        values = np.ascontiguousarray(values if known is None else np.where(known, values, blank))
        low = high = values.reshape(len(records), -1)
        if known is not None and not self._type.is_float:
            low, high = (np.where(known.reshape(low.shape), low, neutral) for neutral in (low.max(), low.min()))
        if LOWS in self._ends:
            from targets.storage.extremes import group_extremes

            groups = (Column.of(each.reshape(-1, GROUP_ROWS)).frozen() for each in (low, high))
            low, high = (each.reshape(len(records), -1) for each in group_extremes(*groups))
            self._write_part(LOWS, low, records)
            self._write_part(HIGHS, high, records)
        records["min"], records["max"] = np.fmin.reduce(low, axis=1), np.fmax.reduce(high, axis=1)
        self._hashes[VALUES].update(values[:rows].data)
        self._write_part(VALUES, values, records)

    def _write_text(self, texts: pa.Array, rows: int, records: Array) -> None:
        """Zarr's vlen-utf8: a block is its number of items, then each one's length and bytes."""
        lengths = Column.from_arrow(pc.binary_length(texts)).values
        prefixes = pa.Array.from_buffers(pa.binary(4), len(texts), [None, pa.py_buffer(lengths.astype("<u4"))])
        binary = pa.large_binary()
        items = pc.binary_join_element_wise(prefixes.cast(binary), texts.cast(binary), text_scalar("").cast(binary))
        ends = np.cumsum(lengths + 4)
        data = np.frombuffer(items.buffers()[2], np.uint8, ends[-1])
        self._hashes[VALUES].update(data[: ends[rows - 1]].data)
        cuts = ends[self._block_rows - 1 :: self._block_rows]
        header = np.array([self._block_rows], "<u4").view(np.uint8)
        blocks = [piece for block in np.split(data, cuts[:-1]) for piece in (header, block)]
        starts = self._ends[VALUES] + ends - lengths + 4 * (np.arange(len(texts)) // self._block_rows + 1)
        self._write_part(STARTS, starts, records)
        self._write_part(VALUES, np.concatenate(blocks), records, cuts + 4 * np.arange(1, len(cuts) + 1))

    def _write_part(self, part: str, array: Array, records: Array, ends: Array | None = None) -> None:
        data = array.reshape(-1).view(np.uint8)
        ends = np.arange(1, len(records) + 1) * (len(data) // len(records)) if ends is None else ends
        records[f"{part}_end"] = self._ends[part] + ends
        cuts = [0, *ends.tolist()]
        records[f"{part}_crc"] = [google_crc32c.value(data[cuts[i] : cuts[i + 1]]) for i in range(len(records))]
        self._files[part].append(data.data)
        self._ends[part] += len(data)
