"""HATS catalogs: a folder of Parquet files, one to a HEALPix cell, or a collection that holds such a folder."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from targets.errors import TargetsError
from targets.formats.arrays import declarations, with_declarations
from targets.formats.choosing import only_table
from targets.formats.parquet import described_schema, read_parquet
from targets.formats.parts import Part, blaming

PROPERTY_FILES = ("hats.properties", "properties", "collection.properties")
# These only say where a row is filed.
FILING_COLUMNS = ("_healpix_29", "Norder", "Dir", "Npix")
_CURE = "fetch or write the catalog again"


def is_hats(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROPERTY_FILES)


def read_hats(path: Path, table: str | int | None) -> list[Part]:
    only_table(table)
    folder = path if path.is_dir() else path.parent
    if (folder / "collection.properties").is_file():
        primary = _properties(folder / "collection.properties").get("hats_primary_table_url", "")
        # It may be given as the path or URL at which the collection was made.
        folder /= Path(primary).name
    found = [folder / name for name in PROPERTY_FILES[:2] if (folder / name).is_file()]
    if not found:
        raise TargetsError(f"the collection's main catalog is not in {folder}; {_CURE}")
    properties = _properties(found[0])
    if (kind := properties.get("dataproduct_type", "").lower()) in ("margin", "index"):
        raise TargetsError(f"this is the {kind} of a HATS catalog; give the folder of the catalog or of its collection")
    common = folder / "dataset" / "_common_metadata"
    schema = described_schema(pq.read_schema(common)) if common.is_file() else pa.schema([])
    known = {field.name: declarations(field) for field in schema}
    roles = {properties[key]: role for role in ("ra", "dec") if (key := f"hats_col_{role}") in properties}
    for name, role in roles.items():
        known.setdefault(name, {})["role"] = role
    left_out = FILING_COLUMNS if roles else ()
    files = _files(folder, properties.get("hats_npix_suffix", ".parquet"))
    parts = [_partition(file, folder, left_out) for file in files]
    rows, declared = sum(part.rows or 0 for part in parts), properties.get("hats_nrows", "")
    if declared.isdecimal() and int(declared) != rows:
        raise TargetsError(f"the catalog declares {declared} rows and its partitions hold {rows}; {_CURE}")
    parts = parts or [
        Part(str(folder), pa.schema(each for each in schema if each.name not in left_out), 0, lambda: iter(()))
    ]
    return [_described(part, known, schema) for part in parts]


def _properties(file: Path) -> dict[str, str]:
    """As Java writes them: `key=value`, with escapes."""

    def unescaped(text: str) -> str:
        return re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", lambda found: found[2] or chr(int(found[1], 16)), text.strip())

    pairs = re.findall(r"(?m)^[ \t]*(\w+)[ \t]*[=:](.*)$", file.read_text("utf-8-sig", "replace"))
    return {key: unescaped(value) for key, value in pairs}


def partition_path(order: int, cell: int, suffix: str = ".parquet") -> str:
    return f"Norder={order}/Dir={cell // 10_000 * 10_000}/Npix={cell}{suffix}"


def _files(folder: Path, suffix: str) -> list[Path]:
    listing = folder / "partition_info.csv"
    if listing.is_file():
        try:
            rows = csv.DictReader(listing.read_text("utf-8-sig").splitlines())
            cells = [(int(row["Norder"]), int(row["Npix"])) for row in rows]
        except (KeyError, TypeError, ValueError, csv.Error):
            raise TargetsError(f"{listing.name} is damaged; {_CURE}") from None
        places = [folder / "dataset" / partition_path(order, cell, suffix) for order, cell in cells]
    else:
        places = sorted(folder.glob(f"dataset/Norder=*/Dir=*/Npix=*{suffix.strip('/')}"))
    files = []
    for place in places:
        own = sorted(place.glob("[!._]*")) if place.is_dir() else [place] * place.is_file()
        if not own:
            raise TargetsError(f"the partition {place.relative_to(folder)} is missing; {_CURE}")
        files += own
    return files


def _partition(file: Path, folder: Path, left_out: tuple[str, ...]) -> Part:
    with blaming(str(file.relative_to(folder))):
        return read_parquet(file, left_out)


def _described(part: Part, known: dict[str, dict[str, str]], common: pa.Schema) -> Part:
    fields = [with_declarations(field, **known.get(field.name, {})) for field in part.schema]
    return replace(part, schema=pa.schema(fields, (common.metadata or {}) | (part.schema.metadata or {})))
