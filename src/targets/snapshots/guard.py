"""Refuse reads of files that are not in a calculator's identity, since its cached values would go stale."""

import contextlib
import functools
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from targets.errors import TargetsError
from targets.snapshots.libraries import SITE_FOLDERS, STANDARD_LIBRARY
from targets.snapshots.sources import FILENAME_PREFIX

_EVENTS = frozenset({"open", "sqlite3.connect", "tempfile.mkdtemp", "os.rename"})
_BLOB_NAME = re.compile(r"[0-9a-f]{64}(\..*)?")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/etc", "/usr/share/zoneinfo", "~/.astropy", "~/.cache", "~/Library/Caches")
_PREFIXES = (sys.prefix, sys.base_prefix)  # conda's Python keeps its time zones under the second


@dataclass
class _Call:
    name: str
    allowed: set[Path] = field(default_factory=set)  # files, and folders with all that is in them
    refusal: TargetsError | None = None


class _Thread(threading.local):
    call: _Call | None = None


_thread = _Thread()


@contextlib.contextmanager
def declared_reads_only(name: str, allowed: Iterable[Path] = ()) -> Iterator[None]:
    """Within this block and thread, restored code may read only blobs, `allowed`, and files that it wrote itself.

    `name` is the calculator's, for the message. The error is raised at the end even if the code has caught it.
    """
    _install()
    outer, call = _thread.call, _Call(name, {path.resolve() for path in allowed})
    _thread.call = call
    try:
        yield
    except Exception as error:
        if call.refusal in (None, error):
            raise
    finally:
        _thread.call = outer
    if call.refusal:
        raise call.refusal


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (call := _thread.call) is None:
        return
    target = arguments[1 if event == "os.rename" else 0]
    if not isinstance(target, str | bytes | os.PathLike):
        return
    path = Path(os.path.realpath(os.fsdecode(target)))
    flags = {"open": arguments[-1], "sqlite3.connect": os.O_RDONLY}.get(event, os.O_WRONLY)
    writes = flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL)
    if not os.path.isfile(path):
        if event == "tempfile.mkdtemp" or ((writes or flags & os.O_CREAT) and not os.path.isdir(path)):
            call.allowed.add(path)
    elif _BLOB_NAME.fullmatch(path.name):
        if writes and _named_by_user(path, sys._getframe(1)):
            call.refusal = TargetsError(
                f"{call.name} writes to a file that was stored as its data; to keep a log, "
                "open it with open(path, 'a') in the calculator, or take its path from an environment variable"
            )
            raise call.refusal
    elif writes:
        call.allowed.add(path)
    elif not _is_allowed(path, call) and _named_by_user(path, sys._getframe(1)):
        call.refusal = TargetsError(
            f"{call.name} reads the file {path}, which is not part of its definition, so its stored values would go "
            "stale when the file changes; pass store.file(path) as a keyword-only parameter and read that"
        )
        raise call.refusal


def _is_allowed(path: Path, call: _Call) -> bool:
    places = {path, *path.parents}
    if places & call.allowed or SITE_FOLDERS.intersection(path.parts):
        return True
    folders = [*_SYSTEM_FOLDERS, str(STANDARD_LIBRARY), *(os.path.join(p, "share") for p in _PREFIXES)]
    folders += filter(None, [os.environ.get("XDG_CACHE_HOME")])
    return any(Path(os.path.realpath(os.path.expanduser(folder))) in places for folder in folders)


def _named_by_user(path: Path, opener: FrameType) -> bool:
    """Whether restored code opens the file, or gave its path to the library that does.

    A library's own files may lie anywhere, but their paths do not come from the caller.
    """
    frame: FrameType | None = opener
    entry = None
    while frame and not frame.f_code.co_filename.startswith(FILENAME_PREFIX):
        if frame.f_code.co_filename.startswith("<frozen importlib") or frame.f_globals.get("__name__") == "linecache":
            return False
        entry, frame = frame, frame.f_back
    if frame is None or entry is None:
        return frame is not None
    code = entry.f_code
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 0x0C).bit_count()  # with * and **
    return any(_mentions(entry.f_locals.get(name), path, depth=2) for name in code.co_varnames[:count])


def _mentions(value: object, path: Path, depth: int) -> bool:
    if isinstance(value, str | bytes | os.PathLike):
        text = os.fsdecode(value).removeprefix("file://")
        if not text or "\0" in text or len(text) > 4096:
            return False
        named = Path(os.path.realpath(os.path.expanduser(text)))
        # NumPy also tries the name with ".gz"; a data set may be a folder.
        return named in (path, path.with_suffix("")) or (len(named.parts) > 1 and text != "." and named in path.parents)
    if not depth:
        return False
    members = value if isinstance(value, list | tuple | dict) else getattr(value, "__dict__", {})
    items = members if isinstance(members, list | tuple) else list(members.values())
    return any(_mentions(item, path, depth - 1) for item in items[:1000])
