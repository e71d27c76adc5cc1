"""Which reader a file needs, known by its content."""

import re
from collections.abc import Callable
from pathlib import Path

from targets.errors import TargetsError
from targets.extras import importing_extra
from targets.formats.choosing import only_table
from targets.formats.compression import open_bytes, plain_suffix
from targets.formats.fits_reader import read_fits
from targets.formats.hats_reader import PROPERTY_FILES, is_hats, read_hats
from targets.formats.parquet import read_parquet
from targets.formats.parts import Part
from targets.formats.text_detection import read_text
from targets.formats.votable_reader import read_utf16_votable, read_votable

# A reader takes the file and the user's choice among its tables.
Reader = Callable[[Path, str | int | None], list[Part]]


def _refusal(name: str, cure: str) -> Reader:
    def refuse(path: Path, table: str | int | None) -> list[Part]:
        raise TargetsError(f"this is {name}, which cannot be read directly; {cure}")

    return refuse


def _read_parquet(path: Path, table: str | int | None) -> list[Part]:
    only_table(table)
    return [read_parquet(path)]


def _read_hdf5(path: Path, table: str | int | None) -> list[Part]:
    with importing_extra("hdf5", "reading HDF5"):
        from targets.formats.hdf5_reader import read_hdf5

    return read_hdf5(path, table)


_HDF5 = rb"\x89HDF\r\n\x1a\n"
_WEB_PAGE = _refusal("a web page", "if it is a login or error page, fetch the table itself")
# The first pattern that matches the start of a file decides. Text has no signature, so it is what remains.
_SIGNATURES: list[tuple[bytes, Reader]] = [
    (rb"SIMPLE  =", read_fits),
    (rb"PAR1.*\0", _read_parquet),
    (rb"(.{512}|.{1024}|.{2048}|.{4096}|.{8192})?" + _HDF5, _read_hdf5),
    (rb"ARROW1\0", _refusal("an Arrow file", "read it with pyarrow.feather and pass the table")),
    (rb"\xd0\xcf\x11\xe0", _refusal("a workbook", "save it as CSV")),
    (rb"SQLite format 3\0", _refusal("an SQLite database", "attach it as sqlite:///PATH, and ingest that")),
    (rb"\s*(?=<).*?<([\w.-]+:)?VOTABLE[\s>]|\s*<([\w.-]+:)?VOTABLE", read_votable),
    (rb"(?i)\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|table|head|body)\b", _WEB_PAGE),
    (rb"\s*<(\?xml|!)", read_votable),
    (rb"(\xff\xfe|\xfe\xff\0)<\0(\?\0x|V\0O)", read_utf16_votable),
    (rb'\s*(\[\s*)?\{\s*"', _refusal("JSON", "read it with pandas and pass the DataFrame")),
]
_SUFFIXES = {"FITS": ".fits .fit .fts", "Parquet": ".parquet .pq", "HDF5": ".hdf5 .h5", "VOTable": ".vot .votable"}


def reader_for(path: Path) -> Reader:
    if is_hats(path) if path.is_dir() else path.name in PROPERTY_FILES:
        return read_hats
    if path.is_dir():
        raise TargetsError(
            f"this is a folder, and no HATS catalog; name the files in it, as in {str(path / '*.fits')!r}"
        )
    if not path.is_file():
        raise TargetsError("this is a pipe or device; save its content to a file first")
    with open_bytes(path) as stream:
        start = stream.read(1 << 14).removeprefix(b"\xef\xbb\xbf")
    if not start:
        raise TargetsError("the file is empty; fetch or write it again")
    for pattern, reader in _SIGNATURES:
        if re.match(pattern, start, re.DOTALL):
            return reader
    for name, suffixes in _SUFFIXES.items():
        if plain_suffix(path) in suffixes.split():
            raise TargetsError(
                f"this is not a {name} file, despite its name, or it is truncated; "
                "fetch it again, or correct its extension"
            )
    return read_text
