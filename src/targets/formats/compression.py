"""Files that may be gzipped."""

import gzip
from io import BufferedIOBase
from pathlib import Path


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> BufferedIOBase:
    return gzip.GzipFile(path) if is_gzipped(path) else path.open("rb")


def plain_suffix(path: Path) -> str:
    """The extension in lower case, looking past ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
