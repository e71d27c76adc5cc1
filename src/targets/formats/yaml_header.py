"""Writing the YAML in which astropy describes columns."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import yaml  # type: ignore[import-untyped, unused-ignore]

from targets.formats.arrays import COLUMN_META, TEXT, declarations, numpy_type, properties, target_id, vector_size
from targets.formats.headers import in_dialect, recipe_lines


class _Serialized(dict[str, str]):
    """Points astropy to the column that holds a masked column's values, or its mask."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc, unused-ignore]
    pass


_Dumper.add_representer(_Serialized, lambda own, data: own.represent_mapping("!astropy.table.SerializedColumn", data))


def yaml_header(schema: pa.Schema, masked: Iterable[str] = (), **extra: str) -> str:
    """The nulls of the `masked` columns are in columns `name.mask` of the schema."""
    masks = {
        name: {
            "__class__": "astropy.table.column.MaskedColumn",
            "data": _Serialized(name=name),
            "mask": _Serialized(name=f"{name}.mask"),
        }
        for name in masked
    }
    meta = {"target": target_id(schema), "recipe": recipe_lines(schema), "__serialized_columns__": masks}
    header = {**extra, "datatype": [_entry(in_dialect(field, "generic")) for field in schema]}
    columns = str(yaml.dump(header, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=1 << 20))
    kept = {key: value for key, value in meta.items() if value}
    return columns + (yaml.dump({"meta": kept}, Dumper=_Dumper, sort_keys=False, width=1 << 20) if kept else "")


def _entry(field: pa.Field) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": field.name, "datatype": "string", **properties(field)}
    if size := vector_size(field.type):
        entry["subtype"] = f"{numpy_type(field.type.value_type)}[{size}]"
    elif field.type != TEXT:
        entry["datatype"] = numpy_type(field.type).name
    entry.pop("ucd", None)
    if meta := {key: value for key, value in declarations(field).items() if key in COLUMN_META}:
        entry["meta"] = meta
    return entry
