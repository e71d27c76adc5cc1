"""Files that appear whole or not at all."""

import gzip
import importlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa

from targets.errors import TargetsError, suggestion, user_path
from targets.formats.compression import plain_suffix
from targets.formats.spooling import spooled

Batches = Iterable[pa.RecordBatch]

# Each format's extensions, the usual one first.
_EXTENSIONS = {
    "fits": ("fits", "fit", "fts"),
    "parquet": ("parquet", "pq"),
    "votable": ("vot", "votable", "xml"),
    "ecsv": ("ecsv",),
    "csv": ("csv",),
    "hdf5": ("h5", "hdf5"),
    "hats": ("hats",),
    "mrt": ("mrt",),
    "latex": ("tex", "latex"),
}
_NAMES = {extension: name for name, extensions in _EXTENSIONS.items() for extension in extensions}
# A format's module `NAME_writer` is loaded on use. It has `write_NAME`, and perhaps `check_NAME` for the schema.
_BY_PATH = ("parquet", "hdf5", "hats")  # The others write to a binary file.
_SPOOLED = ("fits", "votable", "mrt", "latex")  # They get a `Spool`, since their headers depend on all the rows.


def check_destination(path: str | os.PathLike[str], format: str | None = None, overwrite: bool = False) -> str:
    """Raise what `write` would for this path, before any work is spent on the rows. Gives the format's name."""
    file = _expanded(path)
    name = _format(file, format)
    if name != "hats" or not os.path.lexists(file):
        check_path(file, overwrite)
        return name
    from targets.formats.hats_writer import is_replaceable

    if os.path.islink(file) or not os.path.isdir(file) or file.name in ("", ".."):
        raise TargetsError(
            f"HATS makes a folder of its own, which cannot take the place of {file}; choose another name"
        )
    if any(file.iterdir()) and not is_replaceable(file):
        raise TargetsError(f"{file} holds other files than a HATS catalog from Targets; choose another name")
    if any(file.iterdir()) and not overwrite:
        raise TargetsError(f"{file} exists; choose another name, or ask to overwrite it")
    return name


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
    batches: Batches,
    *,
    format: str | None = None,
    overwrite: bool = False,
) -> None:
    """In the format that `format` or else the extension says; gzipped after ".gz".

    The schema's metadata may hold b"target" and b"recipe". Fields with a b"role" are the position, in ICRS degrees.
    """
    file, name = _expanded(path), check_destination(path, format, overwrite)
    if not len(schema):
        raise TargetsError("there are no columns to write; pull at least one attribute")
    module = importlib.import_module(f"targets.formats.{name}_writer")
    if check := getattr(module, f"check_{name}", None):
        check(schema)
    writer = getattr(module, f"write_{name}")
    with replacing(file) as temporary:
        if name == "hats":
            writer(temporary, schema, batches, file.name.removesuffix(".hats"))
        elif name in _BY_PATH:
            writer(temporary, schema, batches)
        else:
            with _stream(file, temporary) as stream, ExitStack() as stack:
                rows = stack.enter_context(spooled(file.parent, schema, batches)) if name in _SPOOLED else batches
                writer(stream, schema, rows)
        check_destination(path, format, overwrite)  # The file may have appeared while the rows were computed.


@contextmanager
def _stream(file: Path, temporary: Path) -> Iterator[Any]:
    is_packed = file.suffix.lower() == ".gz"
    with (
        temporary.open("xb") as plain,
        gzip.GzipFile(file.stem, "wb", 6, plain) if is_packed else nullcontext(plain) as stream,
    ):
        yield stream


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write a file or a folder to, which takes this one's place if all goes well."""
    temporary = file.absolute().with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield temporary
        if file.exists() and file.stat().st_mode != temporary.stat().st_mode:  # What was private stays so.
            shutil.copymode(file, temporary)
        if temporary.is_dir() and file.is_dir():
            _swap(temporary, file)
        else:
            temporary.replace(file)
    except OSError as error:
        raise TargetsError(f"cannot write {file} ({error}); check the name, the disk's room and your rights") from error
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary, ignore_errors=True)
        else:
            temporary.unlink(missing_ok=True)


def _swap(new: Path, old: Path) -> None:
    """A folder that holds something cannot be renamed over."""
    aside = old.rename(new.with_suffix(".old"))
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise
    aside.rename(new)


def _expanded(path: object) -> Path:
    return user_path(path, "a table is written to a file")


def format_of(file: Path) -> str | None:
    """The one that its extension names, if any."""
    return _NAMES.get(plain_suffix(file)[1:])


def _format(file: Path, format: str | None) -> str:
    given = plain_suffix(file)[1:] if format is None else str(format).lower()
    name = _NAMES.get(given)
    if name is None and format is not None:
        raise TargetsError(f"cannot write the format {format!r}{suggestion(given, _EXTENSIONS)}")
    if name is None:
        endings = ", ".join(f".{extensions[0]}" for extensions in _EXTENSIONS.values())
        raise TargetsError(f"cannot tell a format from {file.name!r}; end the name in one of {endings}")
    if (packing := file.suffix.lower()) != plain_suffix(file):
        if name in ("parquet", "hats"):
            raise TargetsError(f"Parquet is compressed already; leave {packing!r} off {file.name!r}")
        if name == "hdf5" or packing != ".gz":
            raise TargetsError(f"cannot write {name} as {packing!r}; leave that off {file.name!r}")
    return name
