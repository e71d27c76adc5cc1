"""A view's values at one moment, as users get them."""

import os
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from targets.columns import FLOAT, Array, Column
from targets.errors import TargetsError, suggestion
from targets.execution.pieces import Report
from targets.memo import cached_property
from targets.model.reductions import Reduction
from targets.model.views import Reducing
from targets.views.cells import Pixels, SkyCells
from targets.views.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Frame:
    """Exact, or estimated from a uniform sample of the rows not yet processed.

    With several reductions, `grid` and `error` are dicts by their names.
    """

    def __init__(self, node: Reducing, summary: Summary, view: Any = None) -> None:
        self.node, self.summary, self._view = node, summary, view

    @cached_property
    def view(self) -> Any:
        """The view with this frame's pixels. Until the last frame, that has ranges in place of automatic bounds."""
        return self._view if self.exact else self._view._on(self.summary.cells)

    @property
    def exact(self) -> bool:
        return self.summary.exact

    @property
    def fraction(self) -> float:
        """Of the rows that have been processed, from 0 to 1."""
        return self.summary.fraction

    @cached_property
    def grid(self) -> Any:
        return self._each(self.values)

    @cached_property
    def error(self) -> Any:
        """Each pixel's standard error from sampling: 0 when exact, and NaN where a sample cannot tell."""
        return self._each(self.errors)

    @property
    def relative_error(self) -> float:
        """Of the count in a typical pixel."""
        return self.summary.count_error

    @cached_property
    def rows(self) -> int:
        """In the picture."""
        return round(float(self.summary.counts.sum()))

    @property
    def report(self) -> Report:
        """The rows that its loop has computed and reused so far."""
        return replace(self.summary.report or Report(0, Counter(), Counter()), rows=self.rows)

    @property
    def outside(self) -> int:
        """The rows beyond the bounds that were chosen for axes without a range."""
        return round(self.summary.outside)

    @property
    def edges(self) -> Any:
        """Of the pixels: along x and along y, or one array for a histogram."""
        if not isinstance(pixels := self.summary.cells, Pixels):
            raise TargetsError("a sky map has no edges; `cells` gives its HEALPix numbers")
        return tuple(each.copy() for each in pixels.edges) if len(pixels.edges) > 1 else pixels.edges[0].copy()

    @property
    def cells(self) -> Array:
        """A sky map's nested HEALPix numbers, one for each value of its grid."""
        if not isinstance(sky := self.summary.cells, SkyCells):
            raise TargetsError("only a sky map has HEALPix cells; `edges` gives the pixels of this view")
        return sky.numbers.copy()

    @property
    def categories(self) -> Any:
        """Along the last axis of count_by's grid, in order, with None last. With several, a dict of them."""
        found = {name: list(labels) for name, labels in self.summary.categories.items()}
        if not found:
            raise TargetsError("this view has no categories; ask for them with reduce='count_by(attribute)'")
        return found if len(found) > 1 else next(iter(found.values()))

    def reduction(self, name: str | None) -> Reduction:
        """By its name; the first for None."""
        known = {each.name: each for each in self.node.reductions}
        if name is not None and name not in list(known):
            raise TargetsError(f"this view has no reduction {name!r}{suggestion(str(name), known)}")
        return self.node.reductions[0] if name is None else known[name]

    def values(self, name: str | None = None) -> Array:
        """A new array of one reduction."""
        reduction = self.reduction(name)
        column = self.summary.values[reduction.name]
        if column.type.is_float or column.type.is_open or reduction.function in ("min", "max"):
            return self._shaped(Column.of(column.values, column.valid).cast(FLOAT).values.copy())
        return self._shaped(column.values.astype(bool if reduction.function == "any" else np.int64))

    def evened(self, name: str | None = None) -> Array:
        """One reduction for drawing: a crowded estimate is averaged over blocks, as far as its noise requires."""
        from targets.views.pooling import evened

        return evened(self, self.reduction(name), samples_too=True)[1]

    def errors(self, name: str | None = None) -> Array:
        reduction, variances = self.reduction(name), self.summary.variances
        if variances is not None and (variance := variances[reduction.name]) is not None:
            return self._shaped(np.sqrt(variance))
        return self._shaped(np.full(self.summary.values[reduction.name].values.shape, 0.0 if self.exact else np.nan))

    def sources(self, pixel: Any = None, *, at: Any = None, polygon: Any = None, save: bool = True) -> Any:
        """As the view's, but by this frame's edges, and with nothing more processed."""
        return self._view._sources(self.summary.cells, pixel, at, polygon, save)

    def project(self, *position: Any) -> tuple[Array, ...]:
        """As the view's."""
        from targets.views.picking import projected

        return projected(self.node, position)

    def figure(self, title: str | None = None, **style: Any) -> "Figure":
        """With a panel for each reduction. The style is `shade`, `cmap`, `limits`, `spread`, `color` and `label`."""
        from targets.views import figures, shading

        return figures.figure(self, shading.Style.of(style), title)

    def plot(
        self, ax: "Axes | None" = None, reduction: str | None = None, *, colorbar: bool = True, **style: Any
    ) -> "Axes":
        """Draw on Matplotlib's axes: the current ones, unless given."""
        from targets.views import figures, shading

        return figures.plot(self, self.reduction(reduction), ax, shading.Style.of(style), colorbar)

    def save(
        self, path: str | os.PathLike[str], title: str | None = None, *, overwrite: bool = False, **style: Any
    ) -> None:
        """As a picture, or as FITS with WCS. Only FITS needs `overwrite` to replace a file."""
        from targets.views import saving

        saving.saver(path, title, overwrite, style)(self)

    def __str__(self) -> str:
        about = "" if self.summary.count_variances is None else "about "
        parts = [f"{about}{self.rows:,} source{'s' * (self.rows != 1)}{' so far' * (not self.exact and not about)}"]
        parts += [f"{about}{self.outside:,} outside"] * bool(self.outside)
        if not self.exact:
            error = f", ±{_percent(self.relative_error)} a pixel" if self.relative_error > 0 else ""
            parts.append(f"{_percent(min(self.fraction, 0.99))} done{error}")
        return "; ".join(parts)

    def __repr__(self) -> str:
        return f"<Frame: {self}>"

    def _each(self, get: Any) -> Any:
        return get() if len(self.node.reductions) == 1 else {each.name: get(each.name) for each in self.node.reductions}

    def _shaped(self, flat: Array) -> Array:
        return flat.reshape(*self.summary.cells.shape, *flat.shape[1:])


def _percent(share: float) -> str:
    return np.format_float_positional(100 * share, precision=2, fractional=False, trim="-") + "%"
