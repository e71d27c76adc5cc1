"""How the bridge made each Target, so that it can be made again on today's names and definitions."""

import threading
from collections.abc import Callable
from functools import reduce
from typing import Any

from targets import Store, Target, TargetsError

Step = Callable[[Any], Any]
Recipe = tuple[str, tuple[Step, ...]]  # a name in the store, and the steps from its Target
_MOST = 10_000


class Recipes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Recipe] = {}  # by the id that each gave
        self._lock = threading.Lock()

    def pulled(self, name_or_id: str, start: Target[Any], step: Step) -> Any:
        """A name will be looked up anew, and an id is traced back to one."""
        return self._made(start, step, self._of(start) if start.id.startswith(name_or_id) else (name_or_id, ()))

    def changed(self, start: Target[Any], step: Step) -> Any:
        return self._made(start, step, self._of(start))

    def refreshed(self, target: Target[Any]) -> Target[Any]:
        if (recipe := self._of(target)) is None:
            raise TargetsError(
                f"cannot refresh {target.id[:12]}: only what this running bridge made from a named catalog can be; "
                "send catalog.derive with the catalog's name"
            )
        name, steps = recipe
        fresh: Target[Any] = reduce(lambda made, step: step(made), steps, self._store[name])
        self._remember(fresh, recipe)
        return fresh

    def _made(self, start: Target[Any], step: Step, recipe: Recipe | None) -> Any:
        target = step(start)
        if recipe and not (target == start and target.dependencies):
            self._remember(target, (recipe[0], (*recipe[1], step)))
        return target

    def _of(self, target: Target[Any]) -> Recipe | None:
        if (known := self._known.get(target.id)) or target.dependencies:
            return known
        return next(((name, ()) for name in self._store if self._store[name] == target), None)  # an ingested catalog

    def _remember(self, target: Target[Any], recipe: Recipe) -> None:
        with self._lock:
            self._known[target.id] = recipe
            if len(self._known) > _MOST:
                del self._known[next(iter(self._known))]
