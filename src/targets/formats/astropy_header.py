"""The YAML in which astropy describes columns, in ECSV, Parquet, HDF5 and FITS files alike."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyarrow as pa
import yaml  # type: ignore[import-untyped, unused-ignore]

from targets.errors import TargetsError
from targets.formats.arrays import (
    COLUMN_META,
    declarations,
    described,
    element_type,
    elements,
    null_where,
    shaped,
    vector_size,
)
from targets.formats.ecsv_header import parse_header
from targets.formats.parts import Part

# Its place in a schema's metadata, as in the Parquet files that astropy writes.
HEADER_KEY = b"table_meta_yaml"


def with_astropy_header(part: Part) -> Part:
    """The part with the units, UCDs and descriptions of its header, if any, and columns `x.mask` as nulls in `x`."""
    text = (part.schema.metadata or {}).get(HEADER_KEY)
    if not text:
        return part
    try:
        entries = _entries(text)
    except (yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError, TargetsError):
        return replace(part, notes=(*part.notes, "astropy's description of the columns is damaged, and was ignored"))
    names = part.schema.names
    masks = {
        names.index(owner): index
        for index, field in enumerate(part.schema)
        if (owner := field.name.removesuffix(".mask")) != field.name
        and owner in names
        and element_type(field.type) == pa.bool_()
    }
    kept = {index: field for index, field in enumerate(part.schema) if index not in masks.values()}
    schema = pa.schema(
        described(field.name, field.type, **entries.get(field.name, {}) | declarations(field))
        for field in kept.values()
    )

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in part.batches():
            columns = [_masked(batch[index], batch[masks[index]]) if index in masks else batch[index] for index in kept]
            yield pa.record_batch(columns, schema=schema)

    return replace(part, schema=schema, batches=batches)


@lru_cache(maxsize=1)  # The files of one catalog tend to have the same header.
def _entries(text: bytes) -> dict[str, dict[str, Any]]:
    # BaseLoader builds only strings, lists and maps, whatever the tags.
    entries = {entry["name"]: _properties(entry) for entry in yaml.load(text, yaml.BaseLoader)["datatype"]}
    if b"astropy.coordinates" in text:
        # A SkyCoord is spread over columns such as `target.ra`. A plain `ra` beside them remains the position.
        skipped = {"ucd"} if "ra" in map(str.lower, entries) else set()
        for column in parse_header([f"# {line}" for line in text.decode().splitlines()]).columns:
            if "frame" in column.declarations:
                entries[column.name] |= {key: value for key, value in column.declarations.items() if key not in skipped}
    return entries


def _properties(entry: dict[str, Any]) -> dict[str, Any]:
    meta = entry.get("meta") or {}
    if isinstance(meta, list):  # An ordered map is a list of maps of one item.
        meta = {key: value for item in meta for key, value in dict(item).items()}
    known = {key: dict(meta).get(key) for key in COLUMN_META}
    return {"unit": entry.get("unit"), "description": entry.get("description"), **known}


def _masked(array: pa.Array, mask: pa.Array) -> pa.Array:
    if size := vector_size(array.type):
        return shaped(_masked(elements(array), elements(mask)), size)
    return null_where(array, mask)
