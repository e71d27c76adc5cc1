"""What is compiled on first use is kept on disk, so that an installation pays for it once."""

import gc
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

from targets.errors import warn

PLAIN_ROWS = 15_000
_loading = threading.RLock()


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's `njit`, free of the GIL. Its code goes to NUMBA_CACHE_DIR, else beside the source, else to the home."""
    njit = loaded_njit()

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # none of the three can be written
            _warn_of_recompiling()
            return njit(nogil=True, **options)(function)

    return compiled


def deferred_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A kernel that runs as plain Python for a process's first rows, which takes less time than loading Numba.

    They are counted in its first argument. Its helpers must be defined inside it.
    """

    def wrapped(function: Callable[..., Any]) -> Any:
        compiled, done = cache(lambda: kernel(**options)(function)), 0

        @wraps(function)
        def run(*arguments: Any) -> Any:
            nonlocal done
            done += len(arguments[0])
            return (compiled() if done > PLAIN_ROWS or "numba" in sys.modules else function)(*arguments)

        return run

    return wrapped


@contextmanager
def uncollected() -> Iterator[None]:
    """For large imports. They make little garbage, and looking for it takes up to a third of their time."""
    if was_enabled := gc.isenabled():
        gc.disable()
    modules = len(sys.modules)
    try:
        yield
    finally:
        if was_enabled:
            # This files all objects as old, without looking at them. Done on each call, it would keep all garbage.
            if len(sys.modules) > modules and not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.enable()


def loaded_njit() -> Any:
    """In turn, since threads that import parts of Numba at once leave it half made."""
    with _loading:
        return _loaded_njit()


@cache
def _loaded_njit() -> Any:
    with uncollected():
        from numba import njit

        # Numba imports scipy.linalg only to see that it is there, which takes as long as all else. We depend on it.
        with (
            suppress(ImportError, AttributeError),
            importlib.import_module("numba.core.compiler_lock").global_compiler_lock,
        ):
            linalg: Any = importlib.import_module("numba.np.linalg")
            probe, linalg.ensure_blas = linalg.ensure_blas, lambda: None
            try:
                importlib.import_module("numba.np.arraymath")
            finally:
                linalg.ensure_blas = probe
    return njit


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
