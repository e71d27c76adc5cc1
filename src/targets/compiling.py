"""What is compiled on first use is kept on disk, so that an installation pays for it once."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from targets.errors import warn


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's `njit`, free of the GIL. Its code goes to NUMBA_CACHE_DIR, else beside the source, else to the home."""
    from numba import njit

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # none of the three can be written
            _warn_of_recompiling()
            return njit(nogil=True, **options)(function)

    return compiled


def kept_file(name: str) -> str | None:
    """A place for something that is compiled: in the installation, else in the user's cache. None if neither works."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for folder in (Path(__file__).with_name("__pycache__"), Path(home, "targets")):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return str(folder / name)
    return None


@cache
def _warn_of_recompiling() -> None:
    warn("no folder can keep compiled code, so each process compiles it anew; set NUMBA_CACHE_DIR to one of yours")
