"""Which reader a file needs, known by its content."""

import re
from collections.abc import Callable
from pathlib import Path

from targets.errors import TargetsError
from targets.formats.compression import open_bytes, plain_suffix
from targets.formats.fits_reader import read_fits
from targets.formats.parquet import read_parquet
from targets.formats.parts import Part
from targets.formats.text_detection import read_text

# A reader takes the file and the user's choice among its tables.
Reader = Callable[[Path, str | int | None], list[Part]]

_USE_ASTROPY = "read it with astropy (Table.read) and pass the table"


def _refusal(name: str, cure: str = _USE_ASTROPY) -> Reader:
    def refuse(path: Path, table: str | int | None) -> list[Part]:
        raise TargetsError(f"this is {name}, which cannot be read directly; {cure}")

    return refuse


def _one_table(reader: Callable[[Path], Part]) -> Reader:
    def read(path: Path, table: str | int | None) -> list[Part]:
        if table is not None:
            raise TargetsError("`table` picks among the tables of a FITS file; leave it out for this file")
        return [reader(path)]

    return read


# The first pattern that matches the start of a file decides. Text has no signature, so it is what remains.
_SIGNATURES: list[tuple[bytes, Reader]] = [
    (rb"SIMPLE  =", read_fits),
    (rb"PAR1.*\0", _one_table(read_parquet)),
    (rb"\x89HDF", _refusal("HDF5")),
    (rb"ARROW1\0", _refusal("an Arrow file", "read it with pyarrow.feather and pass the table")),
    (rb"\xd0\xcf\x11\xe0", _refusal("a workbook", "save it as CSV")),
    (rb"\s*<(\?xml|!|(?i:votable|html|table))", _refusal("a VOTable or other markup")),
    (rb'\s*(\[\s*)?\{\s*"', _refusal("JSON", "read it with pandas and pass the DataFrame")),
]
_BINARY_SUFFIXES = {".fits": "FITS", ".fit": "FITS", ".fts": "FITS", ".parquet": "Parquet", ".pq": "Parquet"}


def reader_for(path: Path) -> Reader:
    if path.is_dir():
        raise TargetsError(f"this is a folder; name the files in it, as in {str(path / '*.fits')!r}")
    if not path.is_file():
        raise TargetsError("this is a pipe or device; save its content to a file first")
    with open_bytes(path) as stream:
        start = stream.read(1 << 14).removeprefix(b"\xef\xbb\xbf")
    if not start:
        raise TargetsError("the file is empty; fetch or write it again")
    for pattern, reader in _SIGNATURES:
        if re.match(pattern, start, re.DOTALL):
            return reader
    if name := _BINARY_SUFFIXES.get(plain_suffix(path)):
        raise TargetsError(f"this is not a {name} file, despite its name; fetch it again, or correct its extension")
    return read_text
