"""The types that an ECSV header declares, and what it says of astropy's coordinates and times."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import yaml  # type: ignore[import-untyped, unused-ignore]

from targets.errors import TargetsError
from targets.formats.arrays import TEXT

DELIMITERS = (" ", ",", "\t", ";", "|")
# It builds only strings, lists and maps, whatever the tags.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TYPES = {
    **{f"{sign}int{bits}": pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("float16", "float32"), pa.float32()),
    **dict.fromkeys(("float64", "float128", "float", "double"), pa.float64()),
    "int": pa.int64(),
    "bool": pa.bool_(),
}
_UCDS = {
    "ra": "pos.eq.ra",
    "dec": "pos.eq.dec",
    "l": "pos.galactic.lon",
    "b": "pos.galactic.lat",
    "distance": "pos.distance",
}
_MOTION_UCDS = {"pm_ra_cosdec": "pos.pm;pos.eq.ra", "pm_dec": "pos.pm;pos.eq.dec"}
# The Julian date on which an epoch's years are counted from, that year, and the length of one in days.
_CALENDARS = {"J": (2451545.0, 2000, 365.25), "B": (2415020.31352, 1900, 365.242198781)}


@dataclass(frozen=True)
class EcsvColumn:
    name: str
    type: pa.DataType
    declared: str
    declarations: dict[str, str]


@dataclass(frozen=True)
class EcsvHeader:
    text: str
    delimiter: str
    columns: list[EcsvColumn]


def parse_header(comments: list[str]) -> EcsvHeader:
    # Lines that are no YAML stay as empty ones, so that messages count as the file does.
    lines = (re.sub(r"^\s*(##.*|#\s*%ECSV.*|# ?)", "", line.rstrip()) for line in comments)
    text = "\n".join(lines)
    try:
        header = yaml.load(text, _LOADER)
        mixins = _mixins(header.get("meta") or {})
        columns = [_column(entry, mixins) for entry in header["datatype"]]
        delimiter = header.get("delimiter") or " "
        if not columns or delimiter not in DELIMITERS:
            raise ValueError
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise TargetsError(
            f"the ECSV header does not describe the columns{f' (see line {mark.line + 1})' if mark else ''}; "
            "mend it, or remove it to have the rows read as a plain table"
        ) from None
    return EcsvHeader(text, delimiter, columns)


def _column(entry: dict[str, Any], mixins: dict[str, dict[str, str]]) -> EcsvColumn:
    """What a catalog has no type for, such as JSON objects, arrays of text and complex numbers, stays text."""
    name, declared = str(entry["name"]), str(entry["datatype"])
    kind = _TYPES.get(declared, TEXT)
    array = re.fullmatch(r"(\w+)\s*\[(.+)\]", entry.get("subtype", ""))
    if array and array[1] in _TYPES:
        kind, declared = _TYPES[array[1]], array[0]
        for size in reversed(array[2].split(",")):
            kind = pa.list_(kind, -1 if size.strip() == "null" else int(size))
    given = mixins.get(name, {})
    if "scale" in given:
        given = {"description": f"{entry.get('description', '')} ({given['scale'].upper()})"}
    return EcsvColumn(name, kind, declared, given)


def _mixins(meta: Any) -> dict[str, dict[str, str]]:
    """The declarations of the columns that astropy has spread its objects over."""
    items = meta if isinstance(meta, list) else [meta]  # An ordered map is a list of maps of one item.
    objects: dict[str, Any] = next(
        (item["__serialized_columns__"] for item in items if "__serialized_columns__" in item), {}
    )
    found: dict[str, dict[str, str]] = {}
    for mixin in objects.values():
        if mixin.get("__class__", "").endswith(".Time") and mixin.get("scale", "utc") != "utc":
            found |= {_source(part): {"scale": mixin["scale"]} for key in ("value", "jd1") if (part := mixin.get(key))}
        if isinstance(frame := mixin.get("frame"), str):
            given = {"frame": frame}
            if equinox := _year(mixin.get("equinox"), "B" if frame.startswith("fk4") else "J"):
                given["equinox"] = equinox
            if epoch := _year(mixin.get("obstime"), "J"):
                given["epoch"] = epoch
            ucds = _UCDS | (_MOTION_UCDS if frame in ("icrs", "fk5") else {})
            found |= {_source(mixin[part]): {"ucd": ucd, **given} for part, ucd in ucds.items() if part in mixin}
    return found


def _source(serialized: dict[str, Any]) -> str:
    """The name of the column that holds an object's values."""
    return str(serialized.get("name") or _source(serialized.get("value") or serialized["data"]))


def _year(time: Any, letter: str) -> str | None:
    """Of a single time. One that differs from row to row is a column."""
    if not isinstance(time, dict) or not isinstance(time.get("jd1"), str):
        return None
    origin, year, days = _CALENDARS[letter]
    return f"{letter}{round(year + (float(time['jd1']) + float(time['jd2']) - origin) / days, 5):.10g}"
