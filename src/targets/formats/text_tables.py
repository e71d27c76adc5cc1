"""From blocks of text to a part whose types hold every value.

Each block is parsed once, on any core, into the types that its own cells ask for, and spooled. The types of the whole
are known after the last block. Only if a column of numbers has turned out to be text is the file parsed again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetsError
from targets.formats.arrays import TEXT, from_numpy, null_where, scalar, shaped
from targets.formats.limits import check_columns
from targets.formats.parts import Part
from targets.formats.text_files import Block, TextFile
from targets.formats.text_spool import BlockSpool
from targets.formats.text_types import Evidence, examined, parsed
from targets.threads import core_count, ordered_map

UNDECLARED = pa.null()
_MOST_THREADS = 8  # each holds a few blocks in memory
_LONG_FILE_ROWS = 1000  # Shorter ones are often typed, and left without a last line end.


def parsing_threads() -> int:
    return min(core_count(), _MOST_THREADS)


@dataclass(frozen=True)
class _Surveyed:
    batch: pa.RecordBatch
    evidence: list[Evidence]
    is_open_ended: bool


@dataclass(frozen=True)
class TextTable:
    """A field's type is what the header declares: TEXT, int64 for integers, float64, or UNDECLARED."""

    file: TextFile
    fields: Sequence[pa.Field]
    blocks: Callable[[], Iterator[Block]]
    split: Callable[[Block], list[pa.Array]]
    may_have_decimal_commas: bool = False

    def part(self) -> Part:
        check_columns(len(self.fields))
        spool, evidence, rows, open_ended = BlockSpool(), [Evidence() for _ in self.fields], 0, False
        for block in ordered_map(self._surveyed, self.blocks(), threads=parsing_threads()):
            spool.add(block.batch)
            rows, open_ended = rows + len(block.batch), block.is_open_ended
            for total, own in zip(evidence, block.evidence, strict=True):
                total.merge(own)
        decimal_comma = self.may_have_decimal_commas and self._has_decimal_commas(evidence)
        notes = [*self.file.notes, *["commas in numbers are read as decimal marks"] * decimal_comma]
        fields = {}
        for index, (field, each) in enumerate(zip(self.fields, evidence, strict=True)):
            is_filled = each.cells or each.has_marks
            kind, note = each.verdict(decimal_comma) if is_filled and field.type != TEXT else (field.type, None)
            if field.name or is_filled:  # A delimiter at the end of each line makes no column.
                fields[index] = field.with_type(kind)
            if note:
                notes.append(f"column {field.name!r} {note}")
        if open_ended and rows >= _LONG_FILE_ROWS:
            notes.append("the last line has no line end; check that the file was not cut short")
        schema = pa.schema(fields.values())
        if not all(_converts(each.types[index], fields[index].type) for each in set(spool.schemas) for index in fields):
            spool.drop()

        def converted(columns: list[pa.Array]) -> pa.RecordBatch:
            arrays = [_converted(columns[index], field.type, decimal_comma) for index, field in fields.items()]
            return pa.record_batch(arrays, schema=schema)

        def batches() -> Iterator[pa.RecordBatch]:
            if spool.is_whole:
                return (converted(batch.columns) for batch in spool.batches())
            return ordered_map(lambda block: converted(self._cells(block)), self.blocks(), threads=parsing_threads())

        untyped = frozenset(field.name for field in self.fields if field.type == UNDECLARED)
        is_open = self.may_have_decimal_commas and not any(each.has_points for each in evidence if not each.word)
        commas = decimal_comma or (None if is_open else False)
        return Part(str(self.file.path), schema, rows, batches, tuple(notes), {}, untyped, commas)

    def _cells(self, block: Block) -> list[pa.Array]:
        return [
            cells if field.type in (UNDECLARED, TEXT) else _without_fillers(cells)
            for field, cells in zip(self.fields, self.split(block), strict=True)
        ]

    def _surveyed(self, block: Block) -> _Surveyed:
        evidence, arrays = [], []
        for field, cells in zip(self.fields, self._cells(block), strict=True):
            found, values = examined(cells, field.type, self.may_have_decimal_commas)
            if field.type != UNDECLARED and (word := found.word or found.comma):
                raise not_as_declared(block, max(pc.index(cells, word).as_py(), 0), field.name, word, "a number")
            evidence.append(found)
            arrays.append(values)
        return _Surveyed(pa.record_batch(arrays, names=[""] * len(arrays)), evidence, block.is_open_ended)

    def _has_decimal_commas(self, evidence: list[Evidence]) -> bool:
        """Only a file without decimal points can have them: elsewhere "1,2" is likelier a list of references."""
        numeric = [each for each in evidence if not each.word]
        example = next((each.comma for each in numeric if each.comma), None)
        if example is None or any(each.point_is_decimal for each in numeric):
            return False
        if any(each.has_points for each in numeric) or not any(each.comma_is_decimal for each in numeric):
            lines = (block.line_with(example) for block in self.blocks() if example.encode() in block.data)
            raise TargetsError(
                f"commas and points may mark decimals or thousands here ({example!r} on {next(lines, 'a line')}); "
                "save the file with decimal points and no thousands separators"
            )
        return True


def not_as_declared(block: Block, row: int, name: str, cell: str, expected: str) -> TargetsError:
    return TargetsError(
        f"{block.line_with(cell, row)} has {cell[:60]!r} in column {name!r}, where the header declares {expected}; "
        "mend that line or the header, or fetch the file again if it is truncated"
    )


def _without_fillers(cells: pa.Array) -> pa.Array:
    """Where a number is declared, dashes stand for none, and Fortran writes stars for one that does not fit."""
    return null_where(cells, pc.equal(pc.ascii_ltrim(cells, "-*."), scalar("")))


def _converts(held: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether values of one type give those of another, as their text would."""
    return held in (TEXT, wanted) or (held == pa.int64() and wanted in (pa.uint64(), pa.float64()))


def _converted(values: pa.Array, kind: pa.DataType, decimal_comma: bool) -> pa.Array:
    return parsed(values, kind, decimal_comma) if values.type == TEXT else values.cast(kind, safe=False)


def with_vectors(part: Part, sizes: Sequence[int]) -> Part:
    """The part with runs of so many columns each made one, under the first one's name. A run of 1 stays a scalar."""
    starts = [0, *np.cumsum(sizes).tolist()]
    fields = []
    for start, size in zip(starts, sizes, strict=False):
        kinds = set(part.schema.types[start : start + size]) - {pa.null()}
        kind = TEXT if TEXT in kinds else kinds.pop() if len(kinds) == 1 else pa.float64()
        first = part.schema.field(start)
        fields.append(first.with_type(pa.list_(kind, size)) if size > 1 else first)
    schema = pa.schema(fields)

    def vector(columns: list[pa.Array], kind: pa.DataType) -> pa.Array:
        if len(columns) == 1:
            return columns[0]
        values = pa.concat_arrays([column.cast(kind.value_type, safe=False) for column in columns])
        by_row = np.arange(len(values)).reshape(len(columns), -1).T.ravel()
        return shaped(values.take(from_numpy(by_row)), len(columns))

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in part.batches():
            runs = (batch.columns[start : start + size] for start, size in zip(starts, sizes, strict=False))
            yield pa.record_batch(list(map(vector, runs, schema.types)), schema=schema)

    return replace(part, schema=schema, batches=batches)


def noted(part: Part, *notes: str) -> Part:
    return replace(part, notes=(*notes, *part.notes))
