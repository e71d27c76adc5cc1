"""How the columns of a Parquet file become attributes. Ingest's own conversions do it, a column at a time."""

import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from targets.errors import TargetsError
from targets.formats.arrays import element_type
from targets.formats.astropy_header import HEADER_KEY, with_astropy_header
from targets.formats.hats_reader import Hats
from targets.formats.limits import check_columns
from targets.formats.normalising import normalised
from targets.formats.parquet import described_schema
from targets.formats.parts import Part
from targets.memo import cached_property

Batches = Callable[[], Iterator[pa.RecordBatch]]


class Conversion:
    """`survey` reads the whole file's values. It is called only if the types depend on them, as those of lists do."""

    def __init__(self, schema: pa.Schema, survey: Batches = lambda: iter(())) -> None:
        self.depends_on_values = False
        self._given = threading.local()

        def batches() -> Iterator[pa.RecordBatch]:
            if (batch := vars(self._given).pop("batch", None)) is not None:
                return iter([batch])
            self.depends_on_values = True
            return survey()

        self.part = normalised(with_astropy_header(Part("", schema, None, batches)))

    def __call__(self, batch: pa.RecordBatch) -> list[pa.Array]:
        self._given.batch = batch
        pieces = list(self.part.batches())
        return list((pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)).columns)


@dataclass(frozen=True, eq=False)
class Stored:
    """A column of the file, with its mask if astropy wrote one. A struct makes several attributes."""

    places: tuple[int, ...]  # among the file's columns; none for pandas' range index
    leaves: tuple[int, ...]  # as Parquet numbers the chunks of a row group
    schema: pa.Schema
    conversion: Conversion

    @cached_property
    def is_numeric(self) -> bool:
        """Whether its statistics bound the attribute."""
        kind = self.schema.types[0]
        return pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_())


class Layout:
    """Files with the same schema share one."""

    def __init__(self, schema: pa.Schema, left_out: tuple[str, ...], index: str | None) -> None:
        starts = [0, *itertools.accumulate(map(_leaves, schema.types))]
        self.first_leaves = dict(zip(schema.names, starts, strict=False))
        masks = _masks(schema)
        chosen = [
            (place, *([masks[place]] if place in masks else []))
            for place, name in enumerate(schema.names)
            if name not in left_out and place not in masks.values()
        ]
        stored, self.notes = list[Stored](), list[str]()
        for places in [()] * (index is not None) + chosen:
            fields = [schema.field(place) for place in places] or [pa.field(index, pa.int64())]
            own = pa.schema(fields, schema.metadata)
            leaves = tuple(leaf for place in places for leaf in range(starts[place], starts[place + 1]))
            try:
                stored.append(Stored(places, leaves, own, Conversion(own)))
            except TargetsError:
                self.notes.append(f"column {fields[0].name!r} holds values of type {fields[0].type}, and is left out")
        fields = [field for each in stored for field in each.schema]
        self.part = Conversion(pa.schema(fields, schema.metadata)).part
        origins = [(each, member) for each in stored for member in range(len(each.conversion.part.schema))]
        self.origins: dict[str, tuple[Stored, int]] = dict(zip(self.part.schema.names, origins, strict=True))


class Layouts:
    """Those of one table, with what a HATS catalog's properties and common schema add."""

    def __init__(self, hats: Hats | None, common: bytes | None) -> None:
        self.source, self._hats = (hats, common), hats
        self.common = described_schema(pq.read_schema(pa.BufferReader(common))) if common else pa.schema([])
        self._described = hats.describing(self.common) if hats else lambda schema: schema
        self._known = lru_cache(maxsize=64)(self._layout)

    def of(self, schema: pa.Schema, index: str | None = None) -> Layout:
        # What pandas notes differs from file to file.
        shared = schema.with_metadata({key: text for key, text in (schema.metadata or {}).items() if key != b"pandas"})
        return self._known(shared.serialize().to_pybytes(), index)

    def _layout(self, serialised: bytes, index: str | None) -> Layout:
        schema = pa.ipc.read_schema(pa.py_buffer(serialised))
        check_columns(len(schema))
        return Layout(self._described(described_schema(schema)), self._hats.left_out if self._hats else (), index)


def _masks(schema: pa.Schema) -> dict[int, int]:
    """The place of each column that has a mask, and that of the mask."""
    if HEADER_KEY not in (schema.metadata or {}):
        return {}
    names = schema.names
    kept = with_astropy_header(Part("", schema, None, lambda: iter(()))).schema.names
    return {
        names.index(field.name.removesuffix(".mask")): place
        for place, field in enumerate(schema)
        if field.name not in kept and element_type(field.type) == pa.bool_()
    }


def _leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaves(kind.field(place).type) for place in range(kind.num_fields)) or 1
