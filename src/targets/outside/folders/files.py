"""One version of one Parquet file: its attributes, the statistics of its row groups, and their values."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from targets.columns import Column, Type
from targets.errors import TargetsError
from targets.expressions.pruning import Statistics, possible_blocks
from targets.expressions.tree import Expr, Ref
from targets.formats.hats_reader import INDEX
from targets.formats.parquet import named_range_index
from targets.formats.parts import Part, blaming, rows_per_batch
from targets.memo import cached_property
from targets.outside.folders.cells import Cover
from targets.outside.folders.layouts import Conversion, Layout, Layouts, Stored
from targets.outside.folders.places import Place, Stamp, Stop, check

PIECE_ROWS = 1 << 18


class File:
    def __init__(self, place: Place, name: str, stamp: Stamp, layouts: Layouts, stop: Stop) -> None:
        self.place, self.name, self.stamp, self.layouts = place, name, stamp, layouts
        self.label = place.label(name)
        with place.opened(name, stamp, stop) as source:
            file = pq.ParquetFile(source)
            self.footer, self.schema = file.metadata, file.schema_arrow
        self.rows: int = self.footer.num_rows
        self._groups = [self.footer.row_group(group) for group in range(self.footer.num_row_groups)]
        self.starts = np.cumsum([0, *(group.num_rows for group in self._groups)]).tolist()
        if self.starts[-1] != self.rows:
            raise TargetsError(f"the file declares {self.rows} rows and holds {self.starts[-1]}; write it again")
        self._conversions: dict[Stored, Conversion] = {}
        self._statistics: dict[tuple[int, str, bool], Statistics] = {}

    @cached_property
    def layout(self) -> Layout:
        with blaming(self.label):
            return self.layouts.of(self.schema, self.range_index["name"] if self.range_index else None)

    @cached_property
    def range_index(self) -> dict[str, Any] | None:
        return named_range_index(self.schema, self.rows)

    def conversion(self, stored: Stored, stop: Stop) -> Conversion:
        if not stored.conversion.depends_on_values:
            return stored.conversion

        def survey() -> Iterator[pa.RecordBatch]:
            with self.reader(stop) as read:
                for group in range(len(self._groups)):
                    yield from (batches[0] for batches in read(group, [stored], None))

        if stored not in self._conversions:
            self._conversions[stored] = Conversion(stored.schema, survey)
        return self._conversions[stored]

    def stored_bytes(self, stored: Stored) -> int:
        return sum(end - start for group in range(len(self._groups)) for start, end in self._spans(group, [stored]))

    def part(self, name: str, stop: Stop) -> Part:
        """One attribute, as ingest would find it."""
        stored, member = self.layout.origins[name]
        with blaming(self.label):
            own = self.conversion(stored, stop).part
        field, padded = self.layout.part.schema.field(name), own.padded.get(own.schema.names[member])
        schema = pa.schema([field.with_type(own.schema.types[member])])
        return replace(own, label=self.label, schema=schema, padded={name: padded} if padded else {})

    def possible_groups(self, criterion: Expr | None, roles: dict[str, str], keys: dict[str, pa.Array]) -> list[int]:
        """`keys` has the values that its folders' names give."""
        possible = np.diff(self.starts) > 0
        if criterion is None:
            return list(np.flatnonzero(possible).tolist())

        def statistics(ref: Ref) -> Statistics | None:
            stored = self.layout.origins[ref.name][0] if ref.name in self.layout.origins else None
            if stored is None and ref.name in keys:
                value = Column.from_arrow(keys[ref.name]).take(np.zeros(len(possible), np.int64))
                return Statistics(value.null_rows(), ~value.null_rows(), None if ref.type.is_text else (value, value))
            if stored is None or not stored.places or not stored.is_numeric or ref.type.is_text:
                return None
            return self._statistics_of(stored.leaves[0], ref.type, is_masked=len(stored.places) > 1)

        possible &= possible_blocks(criterion, statistics, len(possible))
        if roles and len(possible) > 1 and possible.any() and self._cover:  # one alone has its partition's cell
            possible &= self._cover.possible(criterion, roles)
        return list(np.flatnonzero(possible).tolist())

    @cached_property
    def _cover(self) -> Cover | None:
        if self.schema.get_field_index(INDEX) < 0 or self.schema.field(INDEX).type != pa.int64():
            return None
        known = self._statistics_of(self.layout.first_leaves[INDEX], Type("int64"), is_masked=False)
        assert known.bounds
        return None if known.has_nulls.any() else Cover(*(bound.values for bound in known.bounds))

    def _statistics_of(self, leaf: int, type_: Type, is_masked: bool) -> Statistics:
        if (key := (leaf, type_.dtype, is_masked)) in self._statistics:
            return self._statistics[key]
        if type_.is_integer:
            least, most = np.iinfo(type_.dtype).min, np.iinfo(type_.dtype).max
        else:
            least, most = (-np.inf, np.inf) if type_.is_float else (False, True)  # type: ignore[assignment]
        rows = []
        for group in self._groups:
            known = group.column(leaf).statistics
            nulls = known.null_count if known is not None and known.has_null_count else None
            low, high = (known.min, known.max) if known is not None and known.has_min_max else (least, most)
            if not least <= low <= high <= most:  # Some writers let a NaN in.
                low, high = least, most
            # Parquet does not count NaN among the nulls.
            rows.append((nulls != 0 or type_.is_float or is_masked, nulls != group.num_rows, low, high))
        kinds = bool, bool, type_.dtype, type_.dtype
        has_nulls, has_values, lows, highs = (np.array([row[n] for row in rows], kinds[n]) for n in range(4))
        self._statistics[key] = Statistics(has_nulls, has_values, (Column.of(lows), Column.of(highs)))
        return self._statistics[key]

    def _spans(self, group: int, columns: Sequence[Stored]) -> list[tuple[int, int]]:
        chunks = [self._groups[group].column(leaf) for stored in columns for leaf in stored.leaves]
        starts = [min(each.dictionary_page_offset or each.data_page_offset, each.data_page_offset) for each in chunks]
        return [(start, start + each.total_compressed_size) for start, each in zip(starts, chunks, strict=True)]

    @contextmanager
    def reader(self, stop: Stop) -> Iterator[Callable[[int, list[Stored], int | None], Iterator[list[pa.RecordBatch]]]]:
        """Gives a function that reads a row group in pieces, each with a batch for each of the stored columns.

        Its last argument says about how many rows will be wanted, if not all.
        """
        with self.place.opened(self.name, self.stamp, stop) as source:
            # A page that is larger than the buffer is read without a copy
            options = {
                "buffer_size": 1 << (14 if self.place.is_near else 18),
                "pre_buffer": False,
                "page_checksum_verification": True,
            }
            reader = pq.ParquetFile(source, metadata=self.footer, **options).reader

            def read(group: int, columns: list[Stored], wanted: int | None) -> Iterator[list[pa.RecordBatch]]:
                rows, done = self._groups[group].num_rows, 0
                spans = self._spans(group, columns)
                if hasattr(source, "expect") and (wanted is None or wanted > rows // 8):
                    source.expect(spans)
                order = sorted(place for stored in columns for place in stored.places)
                leaves = sorted(leaf for stored in columns for leaf in stored.leaves)
                width = max(8 * len(leaves), sum(end - start for start, end in spans) / max(rows, 1))
                needed = max(wanted or rows, 1024)
                step = math.ceil(needed / math.ceil(needed / min(rows_per_batch(width), PIECE_ROWS)))  # none too many
                # Arrow's threads must not call a file that is written in Python.
                threads = len(leaves) > 1 and isinstance(source, pa.NativeFile)
                for batch in reader.iter_batches(step, [group], leaves, threads) if rows else ():
                    check(stop)
                    done += batch.num_rows
                    yield [batch.select([order.index(place) for place in stored.places]) for stored in columns]
                if done != rows:
                    raise TargetsError(f"a row group declares {rows} rows and holds {done}; fetch or write it again")

            yield read
