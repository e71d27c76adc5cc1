"""Files that may be compressed."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from targets.errors import TargetsError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What these libraries raise on damaged data, besides OSError.
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)

PACKED = r"\.(gz|bz2|xz|zst|zip)$"  # the end of a compressed file's name


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:  # The member keeps the file open.
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            raise TargetsError("this is a workbook or document; save its table as CSV")
        if len(names) != 1:
            raise TargetsError(f"this zip archive holds {len(names)} files; unpack it, and name those that you want")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # A password, or an unknown method.
            raise TargetsError(f"this zip archive cannot be opened ({error}); unpack it first") from None


_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
    rb"PK(\x03\x04|\x05\x06)": _only_member,
}


def _opener(path: Path) -> Callable[[Path], Any] | None:
    with path.open("rb") as stream:
        start = stream.read(10)
    return next((opener for signature, opener in _OPENERS.items() if re.match(signature, start)), None)


def is_compressed(path: Path) -> bool:
    return _opener(path) is not None


def open_bytes(path: Path) -> BufferedIOBase:
    """The file's content, unpacked. The stream can seek, but backwards in a compressed file that is slow."""
    opener = _opener(path)
    return opener(path) if opener else path.open("rb")


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """For a reader that jumps about: the file itself, or a temporary copy if it is compressed."""
    if not is_compressed(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="targets-") as folder:
        copy = Path(folder, "unpacked")
        with open_bytes(path) as source, copy.open("wb") as sink:
            shutil.copyfileobj(source, sink, 1 << 20)
        yield copy


def plain_suffix(path: Path) -> str:
    """The extension in lower case, looking past that of the compression."""
    return Path(re.sub(PACKED, "", path.name.lower())).suffix
