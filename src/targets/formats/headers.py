"""What writers say above the rows: units in each format's spelling, the Target's recipe, and astropy's YAML."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa
import yaml  # type: ignore[import-untyped, unused-ignore]

from targets.formats.arrays import (
    COLUMN_META,
    TEXT,
    declarations,
    described,
    numpy_type,
    properties,
    target_id,
    vector_size,
)

_PLAIN_UNITS = ("deg", "rad", "arcmin", "arcsec", "mas", "mag", "pc", "kpc", "Mpc", "yr", "d", "s", "Jy", "K")


def recipe_lines(schema: pa.Schema) -> list[str]:
    return str((schema.metadata or {}).get(b"recipe", b"").decode()).splitlines()


def printable(text: str) -> str:
    """In printable ASCII, with anything else as its Python escape."""
    return re.sub("[^ -~]", lambda found: found[0].encode("unicode_escape").decode(), text)


def parsed_unit(text: str, dialects: Iterable[str] = ("generic", "cds")) -> Any:
    """None if astropy does not know it."""
    from astropy import units

    with warnings.catch_warnings(action="ignore"):
        for dialect in dialects:
            with suppress(ValueError, TypeError):
                return units.Unit(text, format=dialect)
    return None


@lru_cache(maxsize=1024)
def spelled_unit(text: str, dialect: str) -> str:
    """As one of astropy's unit formats has it. A unit that astropy or the format does not know stays as it is."""
    if text in _PLAIN_UNITS or (unit := parsed_unit(text)) is None:  # the first saves importing astropy
        return text
    for spelling in (text, text.replace(" / ", "/")):
        if parsed_unit(spelling, [dialect]) == unit:
            return spelling
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, TypeError):
        return str(unit.to_string(dialect)) or text
    return text


def in_dialect(field: pa.Field, dialect: str) -> pa.Field:
    known = declarations(field)
    unit = spelled_unit(known["unit"], dialect) if "unit" in known else None
    return described(field.name, field.type, **known | {"unit": unit})


class _Serialized(dict[str, str]):
    """Points astropy to the column that holds a masked column's values, or its mask."""


class _Dumper(yaml.SafeDumper):  # type: ignore[misc, unused-ignore]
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
    columns = str(yaml.safe_dump(header, sort_keys=False, default_flow_style=None, width=1 << 20))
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
