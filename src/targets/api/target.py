"""What users hold: a Target together with its store."""

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from targets.api.session import Session
from targets.errors import StaleWarning, TargetsError, warn
from targets.execution.executor import Executor
from targets.model import graph
from targets.model.basis import Basis
from targets.model.parameters import Numbers, PlainPath
from targets.planning.requests import Answer, basis_under
from targets.planning.standing import Move, Standing, state_of
from targets.storage.history import Invalid, Present

if TYPE_CHECKING:
    import astropy.table
    import pandas as pd
    import pyarrow as pa

    from targets.api.differences import Difference
    from targets.tracing.findings import Finding

Node = TypeVar("Node", bound=graph.Target)
Made = TypeVar("Made")


class Target(Generic[Node]):
    """A science product and the way to make it. It never changes."""

    _basis: Basis | None = None  # None: it is known only by its id
    _naming: tuple[str, Basis] | None = None  # the name that this very handle was given
    _checked: Present | None = None  # when it was last found to be current
    _is_noted = False

    def __init__(self, session: Session, node: Node, basis: Basis | None = None) -> None:
        self._session, self._node, self._basis = session, node, basis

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
        answer = self._session.answer_again(self._node, parameters)
        values = {name: value for name, value in answer.target.parameter_values.items() if name in parameters}
        basis = Standing(self._session.storage.registry).settled(self._node, self._own_basis)
        return self._revised(answer, basis_under(self._node, basis, values))

    @property
    def state(self) -> str:
        """Either "current"; or "stale", if something has `moved`; or "invalid", if it rests on something `invalid`."""
        return state_of(self.moved, bool(self.invalid))

    @property
    def moved(self) -> list[Move]:
        """The names and definitions that it was built from, and that have other versions now."""
        return Standing(self._session.storage.registry).moves(self._node, self._own_basis)

    @property
    def invalid(self) -> list[Invalid]:
        """The marks on the catalogs and definitions that it rests on."""
        return Standing(self._session.storage.registry).invalid(self._node)

    def refresh(self) -> Any:
        """The same request on today's names and definitions. Values that the changes cannot reach stay of use."""
        from targets.api.handles import handle
        from targets.api.refreshing import refreshed

        if self.state == "current":
            return self
        node, basis = refreshed(self._session, self._node, self._own_basis)
        answer = Answer(node, {"Refresh": {"of": self.id}, "definitions": dict(basis.definitions)})
        is_saved = self._session.storage.registry.holds(self._node)
        return handle(self._session, self._session.keep(answer, is_saved, basis), basis)

    def diff(self, other: "Target[Any]") -> "Difference":
        """The steps, parameters and code in which the other differs from it."""
        from targets.api.differences import difference

        if not isinstance(other, Target):
            raise TargetsError(f"a Target is compared with a Target, not {other!r:.200}; store.diff takes names")
        return difference(self._node, other._node)

    @property
    def recipe(self) -> str:
        """Its steps, as in the headers of the files that it is written to."""
        from targets.api.recipes import recipe

        return recipe(self._node, self._session.storage.registry.names_of)

    def export_recipe(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """To one file with its steps, code and parameters, from which `store.load_recipe` makes it again."""
        from targets.api.reproducing import export

        export(self, path, overwrite)

    def to_arrow(self) -> "pa.Table":
        raise NotImplementedError

    def to_table(self) -> "astropy.table.Table":
        from targets import formats

        return formats.to_astropy(self.to_arrow())

    def to_pandas(self) -> "pd.DataFrame":
        from targets import formats

        return formats.to_pandas(self.to_arrow())

    def caveats(self, count: bool = True) -> "astropy.table.Table":
        """Those that touch this result: a table of attribute, message and rows.

        With `count=False` no row is read, and it lists all that could.
        """
        from targets.api.tracing import as_table

        return as_table(self._findings(count))

    def _findings(self, count: bool = True) -> "list[Finding]":
        from targets.tracing.findings import findings, reads_outside

        if not count or reads_outside(self._node):
            return findings(self._node, self._executor if count else None)
        if "_found" not in vars(self):
            vars(self)["_found"] = findings(self._node, self._executor)
        return list(vars(self)["_found"])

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
            name = next(iter(registry.names_of(self.id)), None)
        for sender in entry_points(group="targets.senders", name="samp"):
            return list(
                sender.load()(self, lambda id: handle(self._session, registry.find(id)), to, mark, name, max_rows)
            )
        raise TargetsError("the SAMP bridge is not installed; install astro-targets again")

    def explore(self, *, height: int = 760, port: int | None = None) -> Any:
        """The explorer on it, for a notebook to show. Its `selection` is the catalog that is selected there."""
        from importlib.metadata import entry_points

        from targets.api.store import Store

        self._session.storage.registry.save([self._node])  # the page asks for it by its name or id
        for explorer in entry_points(group="targets.explorers", name="browser"):
            return explorer.load()(Store(*self._session.address), self, height, port)
        raise TargetsError("the explorer is not installed; install astro-targets again")

    @property
    def _own_basis(self) -> Basis:
        if self._basis is not None:
            return self._basis
        basis = Standing(self._session.storage.registry).basis_of(self._node)
        self._basis = basis if basis.anchors else None  # without a name, it may yet be given one
        return basis

    @property
    def _start(self) -> Basis:
        """What a request on it is built from."""
        if self._naming and self._session.namings.get(self._naming[0]) == self.id:
            return self._naming[1]
        return self._own_basis

    def _was_named(self, name: str, basis: Basis) -> None:
        self._session.namings[name] = self.id
        if not any(each.step == self.id for each in self._start.anchors):
            self._naming = name, basis

    def _derived(self, kind: Callable[..., Made], answer: Answer, save: bool, basis: Basis | None = None) -> Made:
        request = answer.request
        basis = (basis or self._start).extended(request.get("definitions", {}).items(), request.get("parameters", ()))
        return kind(self._session, self._session.keep(answer, save, basis), basis)

    def _revised(self, answer: Answer, basis: Basis | None = None) -> Self:
        """It is saved if this one is."""
        return self._derived(type(self), answer, self._session.storage.registry.holds(self._node), basis)

    @property
    def _executor(self) -> Executor:
        """For its values."""
        self._note_state()
        return self._session.executor

    def _note_state(self) -> None:
        """The first time that it is used while out of date, it says so."""
        if not self._is_noted and (standing := self._session.standing()).present is not self._checked:
            self._checked = standing.present
            moves, marks = standing.moves(self._node, self._own_basis), standing.invalid(self._node)
            if moves or marks:
                self._is_noted = True
                causes, cure = "; ".join(map(str, [*marks, *moves])), "; refresh it for today's" * bool(moves)
                warn(f"this Target is {state_of(moves, bool(marks))}: {causes}{cure}", StaleWarning)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the store anew, and finds it there."""
        self._session.storage.registry.save([*(self._basis.held() if self._basis else ()), self._node])
        return _reopened, (self._session.address, self.id, self._basis and self._basis.encoded())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id[:12]}: {self._node.label}>"

    def _repr_html_(self) -> str:
        from targets.api.notebook import description

        doubts: dict[str, Any] = {"Invalid": self.invalid, "Stale": self.moved}
        return description(self._session.storage, self._node, type(self).__name__, doubts)


def _reopened(address: tuple[Any, ...], target_id: str, basis: dict[str, Any] | None = None) -> Any:
    from targets.api.store import Store

    target = Store(*address)[target_id]
    target._basis = None if basis is None else Basis.decoded(basis)
    return target
