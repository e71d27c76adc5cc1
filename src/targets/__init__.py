"""Targets: ask for attributes of the sources that pass a criterion, and only the rows needed are computed, once."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from targets.errors import CalculatorError, DamagedStoreError, StaleWarning, TargetsError, TargetsWarning

if TYPE_CHECKING:
    from targets.api.describing import Description
    from targets.api.frames import Frames
    from targets.api.handles import Catalog, concatenate
    from targets.api.store import Store
    from targets.api.target import Target
    from targets.api.values import COSMOLOGIES
    from targets.api.views import View
    from targets.api.watching import Ingestion
    from targets.execution.cancellation import Cancellation
    from targets.execution.neighbours import Neighbours
    from targets.execution.raising import raise_caveat
    from targets.progress import quietly
    from targets.tracing.accounts import Account
    from targets.views.frame import Frame

__all__ = [
    "COSMOLOGIES",
    "Account",
    "CalculatorError",
    "Cancellation",
    "Catalog",
    "DamagedStoreError",
    "Description",
    "Frame",
    "Frames",
    "Ingestion",
    "Neighbours",
    "StaleWarning",
    "Store",
    "Target",
    "TargetsError",
    "TargetsWarning",
    "View",
    "concatenate",
    "open",
    "quietly",
    "raise_caveat",
]
# Imported on first use, so that `import targets` and `targets --help` are quick
_MODULES = {
    "COSMOLOGIES": "api.values",
    "Cancellation": "execution.cancellation",
    "Catalog": "api.handles",
    "Description": "api.describing",
    "Frame": "views.frame",
    "Frames": "api.frames",
    "Ingestion": "api.watching",
    "Store": "api.store",
    "Target": "api.target",
    "View": "api.views",
    "Neighbours": "execution.neighbours",
    "concatenate": "api.handles",
    "raise_caveat": "execution.raising",
    "Account": "tracing.accounts",
    "quietly": "progress",
}


def open(
    folder: str | os.PathLike[str] | None = None, database: str | None = None, broker: str | None = None
) -> "Store":
    """Open the store in this folder. It is made if it is absent.

    A team's store has its metadata in a PostgreSQL `database`; with a Redis `broker`, calculators run on workers. Each
    that is not given comes from TARGETS_STORE, TARGETS_DATABASE or TARGETS_BROKER, and "" means none.
    """
    from targets.compiling import uncollected
    from targets.passwords import url_from_environment

    with uncollected():
        from targets.api.store import Store

    if folder is None and not (folder := os.environ.get("TARGETS_STORE")):
        raise TargetsError("say which store: give its folder, or set TARGETS_STORE")
    database = url_from_environment("TARGETS_DATABASE") if database is None else database
    broker = url_from_environment("TARGETS_BROKER") if broker is None else broker
    return Store(folder, database or None, broker or None)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("astro-targets")
    if name not in _MODULES:
        raise AttributeError(f"module 'targets' has no attribute {name!r}")
    return getattr(importlib.import_module(f"targets.{_MODULES[name]}"), name)
