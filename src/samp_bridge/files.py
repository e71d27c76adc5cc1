"""The folder through which tables reach viewers. Only this user can look into it."""

import os
import secrets
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from targets import TargetsError

_KEPT_SECONDS = {".fits": 600, ".vot": 600, ".reg": 600, ".tables": 7 * 86400}
_OTHERS_SECONDS = 86400  # files that are being written or ingested, unless their program was killed


def private_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"targets-samp-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise TargetsError(f"{folder} is not a folder that only you can use; remove it, or point TMPDIR elsewhere")
    return folder


def sweep() -> None:
    """Delete what has had time to be loaded, whichever program wrote it. A viewer that has a file open keeps it."""
    for path in private_folder().iterdir():
        with suppress(OSError):
            if time.time() - path.lstat().st_mtime > _KEPT_SECONDS.get(path.suffix, _OTHERS_SECONDS):
                path.unlink()


class Files:
    """Those of one program, which are deleted when it is done."""

    def __init__(self) -> None:
        self._prefix = secrets.token_hex(8)
        self._left: set[Path] = set()
        sweep()

    def new_path(self, suffix: str) -> Path:
        """Never one that was used before: TOPCAT goes on reading a file that it has loaded."""
        return private_folder() / f"{self._prefix}-{secrets.token_hex(8)}{suffix}"

    def leave(self, path: Path) -> None:
        """To a later sweep, since a viewer may yet read it."""
        self._left.add(path)

    def close(self) -> None:
        for path in set(private_folder().glob(f"{self._prefix}-*")) - self._left:
            path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
