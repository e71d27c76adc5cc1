"""Copying a file that a peer names: from this machine only, and limited in size and time."""

import http.client
import os
import socket
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit
from xml.parsers import expat

from samp_bridge import limits
from samp_bridge.files import Files
from samp_bridge.hub import LOOPBACK
from targets import TargetsError

_Reader = Callable[[int], bytes]


@contextmanager
def fetched(url: str, files: Files, format: Literal["fits", "votable"]) -> Iterator[Path]:
    """A private copy. It is not compressed and refers to nothing else, or else the limits would mean nothing."""
    path = files.new_path(".received")
    try:
        _copy(url, path)
        (_check_fits if format == "fits" else _check_votable)(path)
        yield path
    finally:
        path.unlink(missing_ok=True)


def _copy(url: str, path: Path) -> None:
    deadline = time.monotonic() + limits.READ_SECONDS
    try:
        with ExitStack() as stack, path.open("xb") as copy:
            read, size = _opened(urlsplit(url), stack)
            while max(size or 0, copy.tell()) <= limits.MAX_BYTES and time.monotonic() < deadline:
                if not copy.write(read(1 << 20)):
                    break
            if max(size or 0, copy.tell()) > limits.MAX_BYTES:
                raise TargetsError(
                    f"{url} is larger than {limits.MAX_BYTES:,} bytes; save it, and use `targets ingest`"
                )
            if time.monotonic() >= deadline or copy.tell() < (size or 0):
                raise OSError("it ended early")
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = f"it took over {limits.READ_SECONDS:g} s" if time.monotonic() >= deadline else error
        raise TargetsError(f"cannot read {url}: {cause}") from None


def _opened(url: SplitResult, stack: ExitStack) -> tuple[_Reader, int | None]:
    host = url.hostname or "localhost"
    is_here = host in ("localhost", LOOPBACK, "::1", socket.gethostname().lower())
    if url.scheme not in ("file", "http") or not is_here:
        raise ValueError("only file: and http: URLs of this machine are read; save it, and use `targets ingest`")
    if url.scheme == "file":
        descriptor = os.open(unquote(url.path), os.O_RDONLY | os.O_NONBLOCK)  # a pipe would block
        stack.callback(os.close, descriptor)
        if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
            raise ValueError("it is not an ordinary file")
        return lambda size: os.read(descriptor, size), found.st_size
    # Not urllib, which would follow redirects and proxies away from this machine
    connection = http.client.HTTPConnection(host if host == "::1" else LOOPBACK, url.port or 80, limits.READ_SECONDS)
    stack.enter_context(closing(connection)).connect()
    alarm = threading.Timer(limits.READ_SECONDS, _hang_up, [connection.sock])  # a trickle never times out
    alarm.daemon = True
    alarm.start()
    stack.callback(alarm.cancel)
    connection.request("GET", url._replace(scheme="", netloc="", fragment="").geturl() or "/")
    response = stack.enter_context(connection.getresponse())
    if response.status != 200:
        raise ValueError(f"the server answered {response.status} {response.reason}")
    return response.read1, response.length


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _check_fits(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(9) != b"SIMPLE  =":
            raise TargetsError("what was sent is not an uncompressed FITS file")


def _check_votable(path: Path) -> None:
    size = path.stat().st_size

    def element(name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if name in ("STREAM", "PARQUET") and any(key.endswith("href") for key in attributes):
            raise TargetsError("the VOTable's rows are at another URL, which is not followed; send them inside it")
        if name == "TABLE" and (rows := attributes.get("nrows", "")).isdecimal() and int(rows) > size:
            raise TargetsError(f"the VOTable claims {rows} rows, in {size:,} bytes")

    def entity(*_: object) -> None:
        raise TargetsError("the VOTable declares XML entities, which are not read")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EntityDeclHandler = element, entity
    try:
        with path.open("rb") as file:
            parser.ParseFile(file)
    except expat.ExpatError as error:
        raise TargetsError(f"what was sent is not an uncompressed VOTable: {error}") from None
