"""What users hold: a Target together with its store."""

import operator
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import pyarrow as pa

from targets.api.ingesting import IngestReport
from targets.api.session import Session
from targets.columns import Array, Attribute
from targets.errors import TargetsError, user_path
from targets.execution.executor import everything
from targets.execution.run import Report
from targets.expressions.text import render
from targets.memo import cached_property
from targets.model import graph
from targets.model.catalogs import population
from targets.model.parameters import Numbers, PlainPath
from targets.model.views import Density
from targets.planning import requests
from targets.planning.explanation import Explanation
from targets.views.density import Grid, density_grid, rows_in_view

if TYPE_CHECKING:
    import astropy.table
    import pandas as pd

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


class Catalog(Target[graph.Catalog]):
    """Sources with attributes."""

    @property
    def attributes(self) -> list[str]:
        return list(self._node.outputs)

    @property
    def schema(self) -> dict[str, Attribute]:
        """Each attribute's type, unit, UCD and description."""
        return {name: self._node.attribute(name) for name in self._node.outputs}

    @property
    def roles(self) -> dict[str, str]:
        """The column that has each role."""
        return dict(population(self._node).roles)

    @property
    def derivable(self) -> list[str]:
        """What else can be pulled: roles, ancestors' attributes, and definitions whose inputs are here."""
        return self._session.derivable(self._node)

    @property
    def report(self) -> IngestReport:
        """Of the ingest that its sources come from."""
        return IngestReport.of(population(self._node))

    def pull(
        self,
        attributes: str | Iterable[str] | None = None,
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        order_by: str | Iterable[str] | None = None,
        limit: int | None = None,
        save: bool = True,
    ) -> "Catalog":
        """These attributes of the sources that pass a criterion. Nothing is processed yet.

        An attribute is a name or `expression AS name`; an order is an expression, with DESC after it to reverse it.
        """
        names = None if attributes is None else _texts(attributes, "attributes")
        if names == ():
            raise TargetsError("attributes is empty; name some, or pass None for the catalog's own")
        keys = () if order_by is None else _texts(order_by, "order_by")
        request = requests.Pull(names, where, keys, _whole(limit))
        return Catalog(self._session, self._session.ask(request, self._node, parameters, save))

    def density(
        self,
        x: str,
        y: str,
        width: int = 1024,
        height: int = 512,
        x_range: tuple[float, float] | None = None,
        y_range: tuple[float, float] | None = None,
        reduce: str = "count",
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        save: bool = True,
    ) -> "View":
        """A map of how many sources fall in each pixel. The axes are attributes or expressions."""
        if str(reduce).replace(" ", "").lower() not in ("count", "count()", "count(*)"):
            raise TargetsError(f"reduce can only be 'count', not {reduce!r}")
        axes = (x, _whole(width), _span(x_range)), (y, _whole(height), _span(y_range))
        request = requests.DensityMap(axes, where)
        return View(self._session, self._session.ask(request, self._node, parameters, save))

    def explain(self, passes: bool = False) -> Explanation:
        """Both graphs, with what is stored and what is missing; with `passes`, the stages between too."""
        return self._session.explain(self._node, everything(self._node), passes, keep_order=True)

    def process(self) -> Report:
        """Compute and store all that it needs, without fetching it."""
        return self._session.executor.process(self._node)

    def count(self) -> int:
        return self._session.executor.count(self._node)

    def to_arrow(self) -> pa.Table:
        return self._session.executor.table(self._node)

    def to_batches(self) -> pa.RecordBatchReader:
        """For results too large to hold."""
        return pa.RecordBatchReader.from_batches(*self._session.executor.batches(self._node))

    def to_table(self) -> "astropy.table.Table":
        from targets import formats

        return formats.to_astropy(self.to_arrow())

    def to_pandas(self) -> "pd.DataFrame":
        from targets import formats

        return formats.to_pandas(self.to_arrow())

    def write(self, path: str | os.PathLike[str], format: str | None = None, overwrite: bool = False) -> None:
        """As FITS, Parquet, CSV, ECSV or VOTable, by the extension."""
        from targets import formats

        formats.check_destination(path, format, overwrite)
        formats.write(path, *self._session.executor.batches(self._node), format=format, overwrite=overwrite)


class View(Target[Density]):
    """A picture of sources."""

    def grid(self) -> Array:
        """Exact counts, [height, width], with row 0 at the lowest y."""
        return self._grid.counts.copy()

    @property
    def edges(self) -> tuple[Array, Array]:
        """Of the pixels, along x and along y."""
        return self._grid.x_edges.copy(), self._grid.y_edges.copy()

    def explain(self, passes: bool = False) -> Explanation:
        return self._session.explain(self._node, rows_in_view(self._node), passes, keep_order=False)

    def save(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """As a picture with axes, units and a colour bar."""
        from targets.views import figures

        figures.check_picture_path(file := user_path(path, "a picture goes to a file"))
        x, y = (graph.describe(render(axis).strip('"'), axis) for axis in self._node.expressions)
        try:
            figures.figure(self._grid, x, y, title).savefig(file, dpi="figure")
        except OSError as error:
            raise TargetsError(f"cannot write {file}: {error.strerror}") from None

    @cached_property
    def _grid(self) -> Grid:
        return density_grid(self._node, self._session.executor)


def handle(session: Session, node: graph.Target) -> Any:
    if isinstance(node, Density):
        return View(session, node)
    assert isinstance(node, graph.Catalog)
    return Catalog(session, node)


def _reopened(address: tuple[Any, ...], target_id: str) -> Any:
    from targets.api.store import Store

    return Store(*address)[target_id]


def _texts(given: Any, what: str) -> tuple[str, ...]:
    texts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(text, str) for text in texts):
        raise TargetsError(f"{what} is a list of names or expressions, as text, not {given!r}")
    return tuple(map(str, texts))


def _whole(number: Any) -> Any:
    """NumPy's integers as Python's. Anything else is left for the Target to refuse."""
    return operator.index(number) if hasattr(number, "dtype") and number.dtype.kind in "iu" else number


def _span(given: Any) -> tuple[float, float] | None:
    try:
        low, high = (None, None) if given is None else map(float, given)
    except (TypeError, ValueError):
        raise TargetsError(f"a range is two numbers, such as (0, 360), not {given!r}") from None
    return None if low is None or high is None else (low, high)
