"""Tell installed libraries, which go by reference, from the user's code, which is captured."""

import functools
import importlib.util
import os
import re
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

UNVERSIONED = ""  # the standard library, and Targets itself
STANDARD_LIBRARY = Path(os.__file__).parent
SITE_FOLDERS = frozenset({"site-packages", "dist-packages"})


@functools.cache
def library_version(distribution: str) -> str:
    """The installed version, or "absent"."""
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "absent"


def distribution_of(module: str) -> str | None:
    """The distribution that installed a module, or None for the user's code. A missing module stands for itself."""
    parts = module.split(".")
    if parts[0] in ("", "__main__"):
        return None
    if parts[0] == "targets" or parts[0] in sys.builtin_module_names:
        return UNVERSIONED
    for depth in range(1, len(parts) + 1):  # a namespace package has no file: its children decide
        name = ".".join(parts[:depth])
        if name in sys.modules:
            file = getattr(sys.modules[name], "__file__", None)
        elif spec := importlib.util.find_spec(name):
            file = spec.origin
        else:
            return parts[0]
        if file:
            return UNVERSIONED if file == "frozen" else _distribution_of_file(file, depth)
    if (folders := getattr(sys.modules.get(module), "__path__", None)) and all(
        SITE_FOLDERS.intersection(Path(folder).parts) for folder in folders
    ):
        return UNVERSIONED
    return None


def is_library(module: object) -> bool:
    """Whether this is the name of a loaded module that is not the user's."""
    return isinstance(module, str) and module in sys.modules and distribution_of(module) is not None


def home_library(function: FunctionType) -> str | None:
    """The library module whose globals a function uses. `__module__` will not do: `functools.wraps` rewrites it."""
    name: str = function.__globals__.get("__name__", "")
    return name if is_library(name) and vars(sys.modules[name]) is function.__globals__ else None


@functools.cache
def _distribution_of_file(file: str, depth: int) -> str | None:
    # importlib.metadata.packages_distributions() parses every RECORD; the likeliest one is nearly always enough.
    path = Path(file).absolute()
    if path.is_relative_to(STANDARD_LIBRARY) and not SITE_FOLDERS.intersection(path.parts):
        return UNVERSIONED
    parts = path.parts[-(depth + path.name.startswith("__init__.")) :]
    root, top = Path(*path.parts[: -len(parts)]), parts[0].partition(".")[0]
    listed = ("\n" + "/".join(parts) + ",").encode()
    folders = [*root.glob("*.dist-info"), *root.glob("*.egg-info")]
    for folder in sorted(folders, key=lambda folder: (top[-5:].lower() not in folder.name.lower(), folder)):
        name = folder.stem.partition("-")[0]
        if record := _content(folder / "RECORD"):
            found = listed in b"\n" + record
        else:  # as Debian installs them
            found = root.name in SITE_FOLDERS and top in (name, *_content(folder / "top_level.txt").decode().split())
        if found:
            return re.sub(r"[-_.]+", "-", name).lower()
    return None


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


class LibraryNames:
    """Finds the module and name under which a library offers an object."""

    def __init__(self) -> None:
        self._members: dict[str, dict[int, str]] = {}

    def find(self, value: Any) -> tuple[str, str] | None:
        for stream in ("stdin", "stdout", "stderr"):
            if value is getattr(sys, stream) or value is getattr(sys, f"__{stream}__"):
                return "sys", stream
        if value is ... or value is NotImplemented:
            return "builtins", repr(value)
        if callable(value):
            module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
            if isinstance(module, str) and isinstance(name, str) and is_library(module):
                found: object = sys.modules[module]
                for part in name.split("."):
                    found = getattr(found, part, None)
                if found is value:
                    # Private modules move between versions: Path is in pathlib._local only in Python 3.13.
                    public = module.partition("._")[0]
                    return public if vars(sys.modules[public]).get(name) is value else module, name
        if isinstance(value, type):
            return self._find_in("types", value) or self._find_in(value.__module__, value)
        return self._find_in(type(value).__module__, value)

    def search(self, value: object) -> tuple[str, str] | None:
        """The slow way, for such as SciPy's ufuncs, which do not say where they live."""
        for module in ("numpy", "scipy.special", *sorted(sys.modules, key=lambda name: (name.count("."), name))):
            if found := self._find_in(module, value):
                return found
        return None

    def _find_in(self, module: str, value: object) -> tuple[str, str] | None:
        if module not in self._members:
            # builtins is left out since the prompt keeps its last result there.
            members = vars(sys.modules[module]) if module != "builtins" and is_library(module) else {}
            self._members[module] = {id(members[name]): name for name in sorted(members, reverse=True)}
        name = self._members[module].get(id(value))
        return (module, name) if name else None
