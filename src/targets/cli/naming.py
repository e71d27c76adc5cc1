"""The names that commands give and move."""

from typing import TYPE_CHECKING

from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Store


def is_name(store: "Store", text: str) -> bool:
    """As opposed to an id or a version."""
    return store._storage.registry.history.naming(text) is not None


def require_free(store: "Store", name: str | None, target: object, overwrite: bool) -> None:
    if name is not None and not overwrite and name in store and store[name] != target:
        raise TargetsError(f"the name {name!r} is in use; choose another, or pass --overwrite")
