"""Which files make up a table at this moment."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from targets.errors import TargetsError
from targets.formats.arrays import TEXT
from targets.formats.downloads import is_url
from targets.formats.hats_reader import PARTITION_LIST, PROPERTY_FILES, Hats, listed_cells, partition_path
from targets.formats.parts import blaming
from targets.memo import cached_property
from targets.outside.folders.cells import ORDER, Cover
from targets.outside.folders.places import Bucket, Disk, Place, Stop

# Hive and its heirs write files with no extension.
_PARQUET = re.compile(r"(?is).*\.(parquet|parq|pq)(\.(gz|gzip|snappy|zstd?|lz4|br))?|(part-?)?\d[^.]*")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_DEEPEST = 16


@dataclass(frozen=True, eq=False)
class Listing:
    names: list[str]  # of partitions, in the order of the rows; those of HATS may be folders
    hats: Hats | None = None
    cells: list[tuple[int, int]] = field(default_factory=list)
    source: bytes | None = None  # the catalog's own list of them
    rows: dict[str, int] = field(default_factory=dict)  # of each, when it was last seen

    @cached_property
    def cover(self) -> Cover:
        orders, cells = np.array(self.cells, np.int64).reshape(-1, 2).T
        return Cover(cells << 2 * (ORDER - orders), ((cells + 1) << 2 * (ORDER - orders)) - 1)

    @cached_property
    def keys(self) -> dict[str, pa.Array]:
        """Each partition's values of the columns that folders such as `year=2024` stand for."""
        found = [
            {unquote(key): value for key, value in re.findall(r"([^/=]+)=([^/]*)/", name)}
            for name in ([] if self.hats else self.names)
        ]
        columns = {}
        for key in dict.fromkeys(key for each in found for key in each):
            texts = [None if (text := each.get(key)) in (None, _NO_VALUE) else unquote(text or "") for each in found]
            columns[key] = pa.array(texts, TEXT)
            if all(re.fullmatch("0|-?[1-9][0-9]*", text) and abs(int(text)) < 2**63 for text in texts if text):
                columns[key] = pa.array([int(text) if text else None for text in texts], pa.int64())
        return columns


def place_at(url: str, credentials: Any = None) -> Place:
    url = re.sub(rf"/({'|'.join(map(re.escape, PROPERTY_FILES[::2]))})(?=$|\?)", "/", url)
    if not is_url(url):
        return Disk(url)
    if not re.match(r"(?i)\s*https?:", url):
        return Bucket(url)
    from targets.outside.folders.web import Web

    return Web(url, credentials)


def is_folder(url: str, credentials: Any = None) -> bool:
    """Whether an http(s) URL is that of Parquet or HATS. It may ask the server, and is an error if none answers."""
    path = re.split("[?#]", url.strip())[0].rstrip("/").partition("://")[2].partition("/")[2]
    if re.search(r"(?i)\.(parquet|parq|pq|properties)$", path):
        return True
    place, stop = place_at(url, credentials), Future[None]()

    def answer(ask: Callable[[str, Stop], Any], name: str) -> Any:
        try:
            return ask(name, stop)
        except TargetsError as error:
            if "answered with status" not in str(error):  # A service may say anything of a name that it lacks.
                raise
            return None

    try:
        with blaming(place.label("")):
            return (
                any(re.search(rb"(?m)^\s*hats_\w+\s*[=:]", answer(place.content, n) or b"") for n in PROPERTY_FILES)
                or any(re.search(r"\.(parquet|parq|pq)$|=.*/$", each) for each in answer(place.children, "") or ())
                or answer(place.stamp, "") is not None
                or (answer(place.content, "_metadata") or b"").startswith(b"PAR1")
            )
    finally:
        place.close()


def current_listing(place: Place, last: Listing | None, stop: Stop) -> Listing:
    """The last one, if that still holds."""
    if place.stamp("", stop):
        return Listing([""])
    if (hats := Hats.find(lambda name: place.content(name, stop))) is None:
        names = _parquet_files(place, stop)
        return last if last and not last.hats and last.names == names else Listing(names)
    source = place.content(hats.within + PARTITION_LIST, stop)
    if last and source is not None and (last.hats, last.source) == (hats, source):
        return last
    cells = _cells_found(place, hats, stop) if source is None else listed_cells(source)
    cells = sorted(set(cells), key=lambda cell: cell[1] << 2 * (ORDER - cell[0]))
    names = [f"{hats.within}dataset/{partition_path(*cell, hats.suffix)}" for cell in cells]
    return Listing(names, hats, cells, source)


def summarised_rows(place: Place, folder: str, stop: Stop) -> dict[str, int]:
    """The rows of each file, by the `_metadata` that gathers their footers. Empty without one."""
    rows: dict[str, int] = {}
    if content := place.content(f"{folder}_metadata", stop):
        with blaming(f"{folder}_metadata"):
            summary = pq.read_metadata(pa.BufferReader(content))
        for group in map(summary.row_group, range(summary.num_row_groups)):
            if (name := group.column(0).file_path) and ".." not in name.split("/"):
                rows[folder + name] = rows.get(folder + name, 0) + group.num_rows
    return rows


def _walk(place: Place, folder: str, stop: Stop) -> Iterator[str]:
    if folder.count("/") > _DEEPEST:
        raise TargetsError(f"its folders are more than {_DEEPEST} deep; remove any link that leads in a circle")
    if (children := place.children(folder, stop)) is None:
        raise TargetsError(f"the folder {folder} cannot be listed; check that it is there and that you may read it")
    if "_delta_log/" in children:
        raise TargetsError("this is a Delta table, whose files also hold deleted rows; export it as Parquet")
    if folder and {"hats.properties", "collection.properties"} & set(children):
        raise TargetsError(f"it holds the HATS catalog {folder}; attach that folder")
    for name in children:
        if name.endswith("/") and (name[0] not in "._" or "=" in name):
            yield from _walk(place, folder + name, stop)
        elif name[0] not in "._":
            yield folder + name


def _files(place: Place, folder: str, stop: Stop) -> list[str]:
    """A server that shows no index may still have a summary."""
    try:
        if place.children(folder, stop):
            return list(_walk(place, folder, stop))
    except TargetsError as error:
        if "status 403" not in str(error) or not (names := list(summarised_rows(place, folder, stop))):
            raise
        return names
    return list(summarised_rows(place, folder, stop))


def _parquet_files(place: Place, stop: Stop) -> list[str]:
    if names := sorted(name for name in _files(place, "", stop) if _PARQUET.fullmatch(name.rpartition("/")[2])):
        return names
    cure = "check the path" if place.is_near else "check the URL; a folder needs an index page or a _metadata file"
    raise TargetsError(f"there is no Parquet file or HATS catalog here; {cure}, or ingest files of other formats")


def _cells_found(place: Place, hats: Hats, stop: Stop) -> list[tuple[int, int]]:
    pattern = rf"Norder=(\d+)/Dir=\d+/Npix=(\d+){re.escape(hats.suffix.strip('/'))}(/|$)"
    found = [match for name in _files(place, f"{hats.within}dataset/", stop) if (match := re.search(pattern, name))]
    if not found and hats.rows != 0:
        raise TargetsError(f"the catalog has no {PARTITION_LIST} and no partitions; fetch or write it again")
    return listed_cells("\n".join(["Norder,Npix", *(f"{match[1]},{match[2]}" for match in found)]).encode())
