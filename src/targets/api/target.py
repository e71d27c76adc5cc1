"""What users hold: a Target together with its store."""

from datetime import datetime
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from targets.api.session import Session
from targets.errors import TargetsError
from targets.model import graph
from targets.model.parameters import Numbers, PlainPath

Node = TypeVar("Node", bound=graph.Target)


class Target(Generic[Node]):
    """A science product and the way to make it. It never changes."""

    def __init__(self, session: Session, node: Node) -> None:
        self._session, self._node = session, node

    @property
    def id(self) -> str:
        """The same for the same request, in any process and any store."""
        return self._node.id

    @property
    def label(self) -> str:
        """Its last step, in one line."""
        return self._node.label

    @property
    def author(self) -> str | None:
        """Who first saved it; None if it is not saved."""
        return (origin := self._session.storage.registry.origin(self._node)) and origin[0]

    @property
    def created(self) -> datetime | None:
        return (origin := self._session.storage.registry.origin(self._node)) and origin[1]

    @property
    def dependencies(self) -> list["Target[Any]"]:
        from targets.api.handles import handle

        return [handle(self._session, node) for node in self._node.dependencies]

    @property
    def parameters(self) -> dict[str, Any]:
        """Those in force, given or default."""
        return {
            name: value.unpacked()
            if isinstance(value, Numbers)
            else Path(value.text)
            if isinstance(value, PlainPath)
            else value
            for name, value in self._node.parameter_values.items()
        }

    def with_parameters(self, **parameters: Any) -> Self:
        """The same request, criteria included, under other parameters."""
        return type(self)(self._session, self._session.with_parameters(self._node, parameters))

    def send(
        self, to: str | None = None, *, mark: str | None = None, name: str | None = None, max_rows: int | None = None
    ) -> list[str]:
        """Over SAMP, to the viewer of this name or to all: a catalog as a table, a view as an image with WCS.

        With `mark`, "selection" or "highlight", its sources are marked in the tables that the viewer has already.
        Gives the names of the viewers.
        """
        from importlib.metadata import entry_points

        from targets.api.handles import handle

        registry = self._session.storage.registry
        registry.save([self._node])  # the rows that come back are looked up by its id
        if name is None:
            name = next((own for own, named in registry.names().items() if named == self.id), None)
        for sender in entry_points(group="targets.senders", name="samp"):
            return list(
                sender.load()(self, lambda id: handle(self._session, registry.find(id)), to, mark, name, max_rows)
            )
        raise TargetsError("the SAMP bridge is not installed; install astro-targets again")

    def explore(self, *, height: int = 760, port: int | None = None) -> Any:
        """The explorer on it, for a notebook to show. Its `selection` is the catalog that is selected there."""
        from importlib.metadata import entry_points

        from targets.api.store import Store

        self._session.storage.registry.save([self._node])  # the page asks for it by its id
        for explorer in entry_points(group="targets.explorers", name="browser"):
            return explorer.load()(Store(*self._session.address), self, height, port)
        raise TargetsError("the explorer is not installed; install astro-targets again")

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the store anew, and finds it there."""
        self._session.storage.registry.save([self._node])
        return _reopened, (self._session.address, self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id[:12]}: {self._node.label}>"

    def _repr_html_(self) -> str:
        from targets.api.notebook import description

        return description(self._session.storage, self._node, type(self).__name__)


def _reopened(address: tuple[Any, ...], target_id: str) -> Any:
    from targets.api.store import Store

    return Store(*address)[target_id]
