"""Files that appear whole or not at all."""

import gzip
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from targets.errors import TargetsError, suggestion, user_path
from targets.formats.compression import plain_suffix
from targets.formats.fits_writer import check_fits, write_fits
from targets.formats.parquet_writer import write_parquet
from targets.formats.spooling import spooled
from targets.formats.text_writers import write_csv, write_ecsv
from targets.formats.votable_writer import write_votable

_WRITERS: dict[str, Callable[[BinaryIO, pa.Schema, Any], None]] = {
    "fits": write_fits,
    "parquet": write_parquet,
    "csv": write_csv,
    "ecsv": write_ecsv,
    "votable": write_votable,
}
# These take a spool in place of the batches.
_TWO_PASS = ("fits", "votable")
_ALIASES = {"fit": "fits", "fts": "fits", "pq": "parquet", "vot": "votable", "xml": "votable"}


def check_destination(path: str | os.PathLike[str], format: str | None = None, overwrite: bool = False) -> None:
    """Raise what `write` would for this path, before any work is spent on the rows."""
    file = _expanded(path)
    _format(file, format)
    check_path(file, overwrite)


def check_path(file: Path, overwrite: bool) -> None:
    if os.path.isdir(file):
        raise TargetsError(f"{file} is a folder; name a file in it")
    if not os.path.isdir(file.parent):
        raise TargetsError(f"there is no folder {str(file.parent)!r}; make it first, or write elsewhere")
    if os.path.lexists(file) and not overwrite:
        raise TargetsError(f"{file} exists; choose another name, or ask to overwrite it")
    if os.path.exists(file) and not os.path.isfile(file):
        raise TargetsError(f"{file} is a pipe or device; name an ordinary file")
    if not os.access(file.parent, os.W_OK):
        raise TargetsError(f"you may not write in {str(file.parent)!r}; choose another folder")


def write(
    path: str | os.PathLike[str],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    format: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write FITS, Parquet, CSV, ECSV or VOTable, as `format` or else the extension says; gzipped after ".gz"."""
    check_destination(path, format, overwrite)
    file = _expanded(path)
    name = _format(file, format)
    if not len(schema):
        raise TargetsError("there are no columns to write; pull at least one attribute")
    if name == "fits":
        check_fits(schema)
    with replacing(file) as temporary:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(temporary.open("xb"))
            if _is_gzip_name(file):
                stream = stack.enter_context(gzip.GzipFile(file.stem, "wb", 6, stream))
            rows = stack.enter_context(spooled(file.parent, schema, batches)) if name in _TWO_PASS else batches
            _WRITERS[name](stream, schema, rows)
        check_destination(path, format, overwrite)  # The file may have appeared while the rows were computed.


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place if all goes well."""
    temporary = file.with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield temporary
        temporary.replace(file)
    except OSError as error:
        raise TargetsError(f"cannot write {file} ({error}); check the name, the disk's room and your rights") from error
    finally:
        temporary.unlink(missing_ok=True)


def _expanded(path: object) -> Path:
    return user_path(path, "a table is written to a file")


def _is_gzip_name(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def _format(file: Path, format: str | None) -> str:
    given = plain_suffix(file)[1:] if format is None else str(format).lower()
    name = _ALIASES.get(given, given)
    if name not in _WRITERS and format is not None:
        raise TargetsError(f"cannot write the format {format!r}{suggestion(given, _WRITERS)}")
    if name not in _WRITERS:
        raise TargetsError(
            f"cannot tell a format from {file.name!r}; end the name in .fits, .parquet, .csv, .ecsv or .vot"
        )
    if name == "parquet" and _is_gzip_name(file):
        raise TargetsError(f"Parquet is compressed already; leave '.gz' off {file.name!r}")
    return name
