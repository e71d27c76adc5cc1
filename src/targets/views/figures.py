"""Grids as Matplotlib figures."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from targets.columns import Array, Attribute
from targets.errors import TargetsError
from targets.views.density import Grid

_DOTS_PER_INCH = 100
_MARGINS = np.array([95, 65, 130, 45])  # left, bottom, right, top; in pixels


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg"):
        raise TargetsError(f"cannot tell a picture format from {path.name!r}; end the name in .png, .pdf or .svg")
    if not path.parent.is_dir():
        raise TargetsError(f"there is no folder {str(path.parent)!r}; make it first, or write elsewhere")


def figure(grid: Grid, x: Attribute, y: Attribute, title: str | None) -> Figure:
    """Each pixel of the grid gets the same whole number of the picture's, so none is lost or doubled."""
    shape = np.array(grid.counts.shape[::-1])
    size = shape * np.maximum(np.maximum(1100 // shape.max(), 400 // shape), 1)
    whole = size + _MARGINS[:2] + _MARGINS[2:]
    result = Figure(figsize=tuple(whole / _DOTS_PER_INCH), dpi=_DOTS_PER_INCH)
    axes = result.add_axes(tuple(np.concatenate([_MARGINS[:2] / whole, size / whole])))
    image = draw(axes, grid, x, y)
    bar = result.add_axes(
        ((_MARGINS[0] + size[0] + 20) / whole[0], _MARGINS[1] / whole[1], 18 / whole[0], size[1] / whole[1])
    )
    levels = np.unique(np.rint(image.norm.inverse(np.linspace(0, 1, 7))))
    result.colorbar(image, bar, label="sources per pixel", ticks=levels, format=ticker.StrMethodFormatter("{x:,.0f}"))
    axes.set_title(title or f"{grid.counts.sum():,} sources", parse_math=False)
    return result


def draw(axes: Axes, grid: Grid, x: Attribute, y: Attribute) -> Any:
    image = axes.imshow(
        np.ma.masked_equal(grid.counts, 0),
        origin="lower",
        extent=(grid.x_edges[0], grid.x_edges[-1], grid.y_edges[0], grid.y_edges[-1]),
        aspect="auto",
        interpolation="nearest",
        cmap="viridis",
        norm=_equalised(grid.counts),
    )
    for axis, attribute in ((axes.xaxis, x), (axes.yaxis, y)):
        axis.set_label_text(attribute.name + (f" [{attribute.unit}]" if attribute.unit else ""), parse_math=False)
    axes.spines[:].set_position(("outward", 2))  # the frame would hide the outermost pixels
    if (x.ucd or "").lower().replace("_", ".").startswith(("pos.eq.ra", "pos.galactic.lon", "pos.gal.lon")):
        axes.invert_xaxis()  # as the sky is seen
    if y.unit == "mag":
        axes.invert_yaxis()  # bright at the top
    return image


def _equalised(counts: Array) -> colors.Normalize:
    """Spreads the colours evenly over the pixels, so that faint and crowded parts both show."""
    levels, pixels = np.unique(counts[counts > 0], return_counts=True)
    if len(levels) < 2:
        return colors.Normalize(levels.max(initial=1), levels.max(initial=1) + 1)
    rank = np.cumsum(pixels) - pixels[0]
    shade = 0.8 * rank / rank[-1] + 0.2 * np.log(levels / levels[0]) / np.log(levels[-1] / levels[0])

    def forward(count: Array) -> Array:
        return np.ma.MaskedArray(np.interp(count, levels, shade), np.ma.getmaskarray(count))

    return colors.FuncNorm((forward, lambda colour: np.interp(colour, shade, levels)), levels[0], levels[-1])
