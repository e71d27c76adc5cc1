"""HATS catalogs: a folder of Parquet files, one to a HEALPix cell, or a collection that holds such a folder."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from targets.errors import TargetsError
from targets.formats.arrays import declarations, with_declarations
from targets.formats.choosing import only_table
from targets.formats.parquet import described_schema, read_parquet
from targets.formats.parts import Part, blaming

PROPERTY_FILES = ("hats.properties", "properties", "collection.properties")
PARTITION_LIST = "partition_info.csv"
COMMON_SCHEMA = "dataset/_common_metadata"
INDEX = "_healpix_29"
# These only say where a row is filed.
FILING_COLUMNS = (INDEX, "Norder", "Dir", "Npix")
_CURE = "fetch or write the catalog again"


@dataclass(frozen=True)
class Hats:
    """What a catalog says of itself."""

    within: str  # its folder in a collection, with a slash; otherwise empty
    properties: dict[str, str]

    @staticmethod
    def find(content: Callable[[str], bytes | None]) -> "Hats | None":
        """`content` gives a file of the folder, if it is there."""
        within = ""
        if (collection := content("collection.properties")) is not None:
            # It may be given as the path or URL at which the collection was made.
            primary = Path(_properties(collection).get("hats_primary_table_url", "")).name
            within = f"{primary}/" if primary not in ("", "..") else ""
        text = next((each for name in PROPERTY_FILES[:2] if (each := content(within + name)) is not None), None)
        if text is None:
            if collection is None:
                return None
            raise TargetsError(f"the collection's main catalog is not in {within or 'it'}; {_CURE}")
        properties = _properties(text)
        if (kind := properties.get("dataproduct_type", "").lower()) in ("margin", "index"):
            raise TargetsError(
                f"this is the {kind} of a HATS catalog; give the folder of the catalog or of its collection"
            )
        return Hats(within, properties)

    @property
    def roles(self) -> dict[str, str]:
        """By column."""
        return {self.properties[key]: role for role in ("ra", "dec") if (key := f"hats_col_{role}") in self.properties}

    @property
    def left_out(self) -> tuple[str, ...]:
        return FILING_COLUMNS if self.roles else ()

    @property
    def suffix(self) -> str:
        return self.properties.get("hats_npix_suffix", ".parquet")

    @property
    def rows(self) -> int | None:
        declared = self.properties.get("hats_nrows", "")
        return int(declared) if declared.isdecimal() else None

    def check_rows(self, rows: int) -> None:
        if self.rows not in (None, rows):
            raise TargetsError(f"the catalog declares {self.rows} rows and its partitions hold {rows}; {_CURE}")

    def describing(self, common: pa.Schema) -> Callable[[pa.Schema], pa.Schema]:
        """Adds to a partition's schema what the properties and the common schema say."""
        known = {field.name: declarations(field) for field in common}
        for name, role in self.roles.items():
            known.setdefault(name, {})["role"] = role

        def described(schema: pa.Schema) -> pa.Schema:
            fields = [with_declarations(field, **known.get(field.name, {})) for field in schema]
            return pa.schema(fields, (common.metadata or {}) | (schema.metadata or {}))

        return described


def is_hats(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROPERTY_FILES)


def read_hats(path: Path, table: str | int | None) -> list[Part]:
    only_table(table)
    top = path if path.is_dir() else path.parent
    hats = Hats.find(lambda name: (top / name).read_bytes() if (top / name).is_file() else None)
    assert hats
    folder = top / hats.within
    common = folder / COMMON_SCHEMA
    schema = described_schema(pq.read_schema(common)) if common.is_file() else pa.schema([])
    parts = [_partition(file, folder, hats.left_out) for file in _files(folder, hats.suffix)]
    hats.check_rows(sum(part.rows or 0 for part in parts))
    parts = parts or [
        Part(str(folder), pa.schema(each for each in schema if each.name not in hats.left_out), 0, lambda: iter(()))
    ]
    described = hats.describing(schema)
    return [replace(part, schema=described(part.schema)) for part in parts]


def _properties(content: bytes) -> dict[str, str]:
    """As Java writes them: `key=value`, with escapes."""

    def unescaped(text: str) -> str:
        return re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", lambda found: found[2] or chr(int(found[1], 16)), text.strip())

    lines = re.split("\r\n?", content.decode("utf-8-sig", "replace"))
    pairs = re.findall(r"(?m)^[ \t]*(\w+)[ \t]*[=:](.*)$", "\n".join(lines))
    return {key: unescaped(value) for key, value in pairs}


def partition_path(order: int, cell: int, suffix: str = ".parquet") -> str:
    return f"Norder={order}/Dir={cell // 10_000 * 10_000}/Npix={cell}{suffix}"


def listed_cells(content: bytes) -> list[tuple[int, int]]:
    """The order and number of each partition in the list."""
    try:
        rows = csv.DictReader(content.decode("utf-8-sig").splitlines())
        cells = [(int(row["Norder"]), int(row["Npix"])) for row in rows]
    except (KeyError, TypeError, ValueError, csv.Error):
        cells = [(-1, -1)]
    if not all(0 <= order <= 29 and 0 <= cell < 12 << 2 * order for order, cell in cells):
        raise TargetsError(f"{PARTITION_LIST} is damaged; {_CURE}")
    return cells


def missing_partition(name: object) -> TargetsError:
    return TargetsError(f"the partition {name} is missing; {_CURE}")


def _files(folder: Path, suffix: str) -> list[Path]:
    listing = folder / PARTITION_LIST
    if listing.is_file():
        places = [folder / "dataset" / partition_path(*cell, suffix) for cell in listed_cells(listing.read_bytes())]
    else:
        places = sorted(folder.glob(f"dataset/Norder=*/Dir=*/Npix=*{suffix.strip('/')}"))
    files = []
    for place in places:
        own = sorted(place.glob("[!._]*")) if place.is_dir() else [place] * place.is_file()
        if not own:
            raise missing_partition(place.relative_to(folder))
        files += own
    return files


def _partition(file: Path, folder: Path, left_out: tuple[str, ...]) -> Part:
    with blaming(str(file.relative_to(folder))):
        return read_parquet(file, left_out)
