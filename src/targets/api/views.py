"""Views, as users hold them."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, cast

import pyarrow as pa

from targets.api import arguments
from targets.api.frames import Frames
from targets.api.target import Target
from targets.columns import Array
from targets.errors import TargetsError
from targets.execution.pieces import Report
from targets.model.catalogs import Select
from targets.model.populations import population
from targets.model.views import Binned, Density, Reducing, SkyMap
from targets.planning import requests
from targets.planning.explanation import Explanation
from targets.views.tempo import FRAME_SECONDS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from targets.api.handles import Catalog
    from targets.views.cells import Cells
    from targets.views.frame import Frame
    from targets.views.labels import ShownAxis, ShownReduction, ShownSky


class View(Target[Reducing]):
    """A picture of sources. Nothing is processed until its values are asked for."""

    _exact: "Frame | None" = None
    _shown: "Cells | None" = None  # of its latest values, exact or not

    def grid(self, reduction: str | None = None) -> Any:
        """The exact values: [height, width] with row 0 at the lowest y, or one for each bin or HEALPix cell.

        count_by adds an axis for the categories. Several reductions give a dict, unless one is named.
        """
        frame = self._fresh
        if reduction is None and len(self._shape.reductions) > 1:
            return {each.name: frame.values(each.name) for each in self._shape.reductions}
        return frame.values(reduction)

    def frames(self, first_seconds: float = FRAME_SECONDS) -> Frames:
        """Ever better estimates, a few each second, and last the exact one. An earlier first one is rougher."""
        if not (isinstance(first_seconds, Real) and 0 < first_seconds < math.inf):
            raise TargetsError(f"first_seconds is a number above 0, such as 0.03, not {first_seconds!r}")
        return Frames(self, first_seconds)

    @property
    def axes(self) -> "tuple[ShownAxis, ...]":
        """How x and y are labelled, and which way they run, for drawing them yourself. A sky map has none."""
        from targets.views.labels import shown_axes

        return shown_axes(self._shape)

    @property
    def sky(self) -> "ShownSky | None":
        """A sky map's order, frame and disc; None for other views."""
        from targets.views.labels import shown_sky

        return shown_sky(self._shape)

    @property
    def reductions(self) -> "tuple[ShownReduction, ...]":
        """What its values are."""
        from targets.views.labels import shown_reductions

        return shown_reductions(self._shape)

    @property
    def edges(self) -> Any:
        """Of the pixels: along x and along y, or one array for a histogram."""
        return self._layout.edges

    @property
    def cells(self) -> Array:
        """A sky map's nested HEALPix numbers, one for each value of its grid."""
        return self._layout.cells

    @property
    def categories(self) -> Any:
        """Along the last axis of count_by's grid."""
        return self._frame.categories

    @property
    def outside(self) -> int:
        """The rows beyond the bounds that were chosen for axes without a range."""
        return self._frame.outside

    def zoom(self, x_range: Any = None, y_range: Any = None, **frame: Any) -> Self:
        """The same view in another frame; what is not given stays, as do automatic bounds that have been found.

        A histogram takes `range`, and a sky map `center`, `radius_deg` and `order`.
        """
        given = {
            name: value
            for name, value in (frame | {"x_range": x_range, "y_range": y_range}).items()
            if value is not None
        }
        view: Any = self._bounded(self._shown)
        if isinstance(view, SkyMap):
            old = (view.disc[:2], view.disc[2]) if view.disc else (None, None)
            disc = arguments.disc(given.pop("center", old[0]), given.pop("radius_deg", old[1]), view.frame)
            is_panned = (disc and disc[2]) == old[1]
            order = arguments.whole(given.pop("order", view.order if is_panned else SkyMap.order_for(disc)))
            changes, known = {"disc": disc, "order": order}, "center, radius_deg and order"
        else:
            names = ["range" if "range" in given else "x_range"] if len(view.axes) == 1 else ["x_range", "y_range"]
            axes = zip(view.axis_names, view.axes, names, strict=True)
            changes = {
                own: axis.spanning(arguments.pair(given.pop(name), axis.unit))
                for own, axis, name in axes
                if name in given
            }
            known = "range" if len(view.axes) == 1 else "x_range and y_range"
        if given:
            raise TargetsError(f"this view is zoomed with {known}, not {next(iter(given))}")
        return self._reframed(replace(view, **changes))

    def sources(
        self,
        pixel: int | Sequence[int] | None = None,
        *,
        at: float | Sequence[float] | None = None,
        polygon: Sequence[Sequence[float]] | None = None,
        save: bool = True,
    ) -> "Catalog":
        """The sources in the picture, as an ordinary Target: all, or those of a part of it.

        `pixel` indexes the grid, `at` is a point in the pixel that is meant, and `polygon` lists corners as (x, y).
        """
        return self._sources(self._layout.summary.cells, pixel, at, polygon, save)

    def project(self, *position: Any) -> tuple[Array, ...]:
        """Where positions lie on the axes that `plot` draws on, as in ax.plot(*view.project(ra, dec), "r+").

        A sky map takes longitudes and latitudes in its frame, or a SkyCoord.
        """
        from targets.views.picking import projected

        return projected(self._shape, position)

    def process(self) -> Report:
        """Make it now, and say what was computed."""
        report = self._make()
        return replace(report, rows=self._frame.rows)

    def explain(self, passes: bool = False) -> Explanation:
        from targets.views.framing import rows_in_view

        return self._session.explain(self._node, rows_in_view(self._node), passes, keep_order=False)

    def to_arrow(self) -> pa.Table:
        """A row for each pixel, with its place and its values; for a scatter plot, a row for each point."""
        from targets.views.labels import attribute_of
        from targets.views.tables import table

        if not (isinstance(view := self._node, Density) and view.points):
            return table(self._fresh)
        columns = {attribute_of(expr).name: expr for expr in view.expressions}
        wrapped = {attribute_of(axis.expression): axis.along(axis.expression) for axis in view.axes if axis.wraps}
        columns |= {attribute.name: key for attribute, key in wrapped.items()}
        points = self._executor.table(Select(self.sources()._node, tuple(columns.items())))
        for attribute, key in wrapped.items():  # an expression has no unit of its own
            field = replace(attribute, type=key.type).to_field()
            points = points.set_column(list(columns).index(attribute.name), field, points[attribute.name])
        return points

    def write(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        overwrite: bool = False,
        *,
        table: str | None = None,
    ) -> None:
        """Its table, in any format that catalogs are written in."""
        from targets.api.writing import Destination, with_recipe

        destination = Destination(path, format, overwrite, table)
        destination.check()
        rows = self.to_arrow()
        destination.write(with_recipe(rows.schema, self), rows.to_batches())

    def save(
        self, path: str | os.PathLike[str], title: str | None = None, *, overwrite: bool = False, **style: Any
    ) -> None:
        """As a picture with axes, units and a colour bar, or as FITS with WCS, which alone needs `overwrite`.

        The style is `shade` ("eq_hist", "log" or "linear"), `cmap`, `limits`, `spread`, `color` and `label`.
        """
        from targets.api.writing import caveat_lines
        from targets.views.saving import saver

        saver(path, title, overwrite, style)(self._fresh, caveat_lines(self))

    def figure(self, title: str | None = None, **style: Any) -> "Figure":
        """The Matplotlib figure that `save` writes."""
        return self._fresh.figure(title, **style)

    def plot(self, ax: "Axes | None" = None, reduction: str | None = None, **style: Any) -> "Axes":
        """Draw one reduction on Matplotlib's axes, in the style of `save`; `colorbar=False` leaves the bar out."""
        return self._fresh.plot(ax, reduction, **style)

    def show(self, title: str | None = None, **style: Any) -> None:
        """In a notebook, a picture that sharpens in place. Interrupting keeps the last frame."""
        from targets.api.notebook import refine_in_place

        refine_in_place(self, title, style)

    def _ipython_display_(self) -> None:
        self.show()

    @property
    def _shape(self) -> Reducing:
        """The Target, as far as its axes and reductions go."""
        return self._node

    def _bounded(self, cells: "Cells | None") -> Reducing:
        """With the ranges of these pixels."""
        view: Any = self._shape
        if cells is None or not isinstance(view, Binned):
            return self._shape
        axes = zip(view.axis_names, view.axes, cast(Any, cells).axes, strict=True)
        found = {name: replace(own, range=shown.range) for name, own, shown in axes if not own.range}
        return replace(cast(Any, view), **found) if found else view

    def _on(self, cells: "Cells") -> Self:
        return self if (bounded := self._bounded(cells)) is self._shape else self._reframed(bounded)

    def _sources(self, cells: "Cells", pixel: Any, at: Any, polygon: Any, save: bool) -> "Catalog":
        from targets.api.handles import Catalog
        from targets.views.picking import criterion

        picked = criterion(self._node, cells, pixel, at, polygon)
        return self._derived(Catalog, requests.narrowed(self._node, picked), save)

    def _reframed(self, changed: Reducing) -> Self:
        return self._revised(requests.reframed(self._node, changed))

    @property
    def _frame(self) -> "Frame":
        if self._exact is None:
            self._make()
        assert self._exact
        return self._exact

    @property
    def _fresh(self) -> "Frame":
        self._note_state()
        self._forget_volatile()
        return self._frame

    def _forget_volatile(self) -> None:
        """Of a table that may change, each request for values fetches anew; edges and categories go with the last."""
        if self._exact and population(self._node).is_volatile:
            self._exact = None

    @property
    def _layout(self) -> "Frame":
        """Has the view's cells. Only where they depend on the rows is anything processed."""
        from targets.views.frame import Frame
        from targets.views.summary import Summary

        if self._exact or (isinstance(view := self._shape, Binned) and not all(axis.range for axis in view.axes)):
            return self._frame
        return Frame(view, Summary.blank(view))

    def _make(self) -> Report:
        from targets.views.frame import Frame
        from targets.views.making import made

        summary, report = made(self._node, self._executor)
        self._exact, self._shown = Frame(self._node, summary), summary.cells
        return report

    def _frames(self, stop: Future[None], first_seconds: float) -> Iterator["Frame"]:
        from targets.views.frame import Frame
        from targets.views.making import progressively

        self._forget_volatile()
        making = progressively(self._node, self._executor, stop, first_seconds)
        for summary in [replace(self._exact.summary, report=None)] if self._exact else making:
            self._exact = Frame(self._node, summary) if summary.exact else None
            yield Frame(self._node, summary, self)
