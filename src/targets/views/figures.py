"""Frames as Matplotlib figures."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import numpy as np
from matplotlib import cm, colors, patches, ticker
from matplotlib.axes import Axes
from matplotlib.colorbar import make_axes_gridspec
from matplotlib.figure import Figure

from targets.columns import Array
from targets.errors import TargetsError
from targets.model.reductions import COUNTING, Reduction
from targets.model.views import Density, SkyMap, first_ingested
from targets.views import peaks, pooling, shading
from targets.views.cells import Pixels, SkyCells
from targets.views.frame import Frame
from targets.views.labels import attribute_of, is_reversed, titled
from targets.views.magnitudes import is_magnitude
from targets.views.shading import Style

_DOTS_PER_INCH = 100
_MARGINS = np.array([100, 65, 140, 55])  # left, bottom, right, top; in dots
_LEGEND_DOTS, _MOST_DOTS, _MOST_PANELS = 170, 4096, 16
_RIM_DOTS = 45  # for the labels around a disc
_INK = "#1f4e8c"
_OURS = "targets"  # marks what a view drew

BarMaker = Callable[[], Axes] | None


def figure(frame: Frame, style: Style, title: str | None) -> Figure:
    reductions = frame.node.reductions
    if len(reductions) > _MOST_PANELS:
        raise TargetsError(f"a figure has {_MOST_PANELS} panels at most; draw each reduction with plot(ax, name)")
    size = _panel_size(frame)
    rim = _RIM_DOTS * _is_disc(frame)
    panel = size + _MARGINS[:2] + _MARGINS[2:] + [rim + _LEGEND_DOTS * bool(frame.summary.categories), 0]
    across = 1 if len(reductions) < 3 else 2
    whole = panel * [across, -(-len(reductions) // across)]
    result = Figure(figsize=tuple(whole / _DOTS_PER_INCH), dpi=_DOTS_PER_INCH)

    def axes_at(corner: Array, extent: Any) -> Axes:
        return result.add_axes(tuple(np.concatenate([corner / whole, extent / whole])))

    for place, reduction in enumerate(reductions):
        corner = _MARGINS[:2] + np.array([place % across * panel[0], whole[1] - (place // across + 1) * panel[1]])
        axes, beside = axes_at(corner, size), corner + np.array([size[0] + rim + 20, 0])
        bar = partial(axes_at, beside, [18, size[1]])
        _draw(axes, frame, reduction, style, bar, 1 + (rim + _MARGINS[2]) / size[0])
        if place == 0:
            needs_saying = frame.outside or not frame.exact
            text = f"{title} ({frame})" if title and needs_saying else title or str(frame)
            axes.set_title(text, parse_math=False, pad=20 if isinstance(frame.node, SkyMap) else 10)
    return result


def plot(frame: Frame, reduction: Reduction, axes: Axes | None, style: Style, colorbar: bool) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.gca()
    if not isinstance(axes, Axes) or axes.name != "rectilinear":
        raise TargetsError(f"plot needs Matplotlib's ordinary axes, and projects the sky itself; it got {axes!r}")

    def bar() -> Axes:
        box = axes.get_window_extent()
        rim = _RIM_DOTS * _is_disc(frame) * axes.figure.dpi / _DOTS_PER_INCH
        if axes.get_subplotspec() is None or _has_layout(axes):
            return axes.inset_axes((1.02 + rim / min(box.size), 0, 0.03, 1))
        return make_axes_gridspec(axes, pad=0.05 + min(rim / box.width, 0.3))[0]

    _draw(axes, frame, reduction, style, bar if colorbar else None, None)
    if (frame.outside or not frame.exact) and axes.get_title() in ("", axes.title.get_gid()):
        lines = [*axes.get_title().splitlines()[-2:], f"{style.label}: {frame}" if style.label else str(frame)]
        axes.set_title("\n".join(lines), fontsize="small", parse_math=False, gid="\n".join(lines))
    return axes


def _is_disc(frame: Frame) -> bool:
    return isinstance(frame.node, SkyMap) and frame.node.disc is not None


def _has_layout(axes: Axes) -> bool:
    return cast(Figure, axes.get_figure(root=True)).get_layout_engine() is not None


def _panel_size(frame: Frame) -> Array:
    """Each pixel of the grid gets the same whole number of dots, so none is lost or doubled."""
    if isinstance(frame.node, SkyMap):
        return np.array(_projection(frame).places.shape[::-1])
    shape = np.array(frame.summary.cells.shape[::-1])
    if len(shape) == 1:
        return np.array([900, 450])
    size: Array = np.minimum(shape * np.maximum(np.maximum(1100 // shape.max(), 400 // shape), 1), _MOST_DOTS)
    return size


def _projection(frame: Frame) -> Any:
    from targets.views.projection import projection

    return projection(cast(SkyCells, frame.summary.cells), cast(SkyMap, frame.node).frame)


def _draw(axes: Axes, frame: Frame, reduction: Reduction, style: Style, bar: BarMaker, legend_at: float | None) -> None:
    if style.color is not None and isinstance(style.color, Mapping) != (reduction.function == "count_by"):
        raise TargetsError("color is a dict by category for count_by, as in {'STAR': 'red'}, and else one colour")
    cells, earlier = frame.summary.cells, [axes.get_xlim(), axes.get_ylim()] if axes.has_data() else [(), ()]
    if is_histogram := isinstance(cells, Pixels) and len(cells.axes) == 1:
        values, counts = frame.values(reduction.name), frame.summary.counts
    else:
        frame, values, counts = pooling.evened(frame, reduction)
    colours, legend = None, dict[str, Any]()
    if reduction.function == "count_by" and reduction.expression:
        subject = first_ingested(frame.node).id, attribute_of(reduction.expression).name
        totals, labels = values.sum(axis=tuple(range(values.ndim - 1))), frame.summary.categories[reduction.name]
        colours, legend = shading.palette(subject, totals, labels, style.color or {})
    if is_histogram:
        _draw_histogram(axes, frame, reduction, values, colours, style)
    else:
        scale = _draw_image(axes, frame, reduction, values, counts, colours, style)
        if bar and scale:
            whole = reduction.function in COUNTING and frame.summary.count_variances is None
            marks = ticker.FuncFormatter(lambda value, _: f"{value:,.10g}".replace("-", "\N{MINUS SIGN}"))
            drawn = axes.figure.colorbar(
                scale, bar(), ticks=shading.ticks(cast(colors.Normalize, scale.norm), whole=whole), format=marks
            )
            drawn.set_label(_value_label(frame, reduction), parse_math=False)
            drawn.minorticks_off()
    if isinstance(cells, Pixels):
        _label_axes(axes, cells, earlier)
    if style.label is not None and not legend:
        axes.legend(loc="best" if is_histogram else "upper right")
    if legend:
        place: dict[str, Any] = (
            {"loc": "upper left", "bbox_to_anchor": (legend_at, 1)} if legend_at else {"loc": "upper right"}
        )
        handles = [patches.Patch(color=colour) for colour in legend.values()]
        box = axes.legend(handles, ["-"] * len(legend), title=style.label or subject[1][:24], **place)
        box.get_title().set_parse_math(False)
        for text, label in zip(box.get_texts(), legend, strict=True):  # given directly, some would be dropped
            text.set(text=label, parse_math=False)


def _value_label(frame: Frame, reduction: Reduction) -> str:
    if reduction.function == "count_by" or (reduction.function == "count" and not reduction.expression):
        cell = "bin" if len(frame.summary.cells.shape) == 1 else "pixel"
        if isinstance(frame.node, SkyMap):
            cell = f"cell of {4 * np.pi * np.degrees(1) ** 2 / (12 * 4**frame.node.order):.3g} deg²"
        return f"sources per {cell}"
    return titled(reduction.attribute)


def _draw_image(
    axes: Axes, frame: Frame, reduction: Reduction, values: Array, counts: Array, colours: Array | None, style: Style
) -> cm.ScalarMappable | None:
    """Gives the scale for a colour bar, if colours tell values."""
    cells, points = frame.summary.cells, isinstance(frame.node, Density) and frame.node.points
    amounts = values if colours is None else values.sum(axis=-1)
    filled = amounts > 0 if reduction.function in COUNTING else (counts > 0) & ~np.isnan(amounts)
    norm = shading.normalisation(amounts[filled], style)
    priority = peaks.priorities(reduction.function, amounts, counts, filled)
    on_sky = None
    if isinstance(cells, SkyCells):
        places = _projection(frame).places_showing(priority)
        priority = priority[places]
        values, filled, on_sky = values[places], filled[places] & (places >= 0), places >= 0
    box = axes.get_window_extent()
    dots = box.height / filled.shape[0], box.width / filled.shape[1]
    shown = shading.spreading(filled, dots if on_sky is None else (min(dots),) * 2, style.spread, points=points)
    values, filled = values[shown], filled[shown] & (True if on_sky is None else on_sky)
    is_plain = reduction.function == "any" or (points and reduction.function == "count" and not reduction.expression)
    ink = _next_colour(axes) if style.color is None else style.color
    cmap = style.cmap if style.color is None or colours is not None else shading.tints(ink)
    if colours is not None:
        image, options = shading.mixed(values * filled[..., None], colours, norm), dict[str, Any]()
        image[..., 3] = np.where(points, filled, image[..., 3])
    elif is_plain:
        image, options = np.ma.MaskedArray(filled, ~filled, float), {"cmap": colors.ListedColormap([ink])}
    else:
        image = np.ma.MaskedArray(np.clip(values, norm.vmin, norm.vmax), ~filled)
        options = {"cmap": cmap, "norm": norm}
    _show(axes, frame, image, priority[shown] * filled, options)
    if style.label is not None and colours is None:  # a legend takes no image
        colour = ink if is_plain else cm.ScalarMappable(None, cmap).get_cmap()(0.7)
        axes.plot([], [], "o" if is_plain else "s", color=colour, label=style.label)
    if is_plain or (points and colours is not None) or not filled.any():
        return None
    return cm.ScalarMappable(norm, cmap if colours is None else shading.opacities())


def _next_colour(axes: Axes) -> str:
    earlier = sum(each.get_gid() == _OURS for each in axes.get_children())
    return f"C{earlier}" if earlier else _INK


def _show(axes: Axes, frame: Frame, image: Array, priority: Array, options: dict[str, Any]) -> None:
    cells, exactly = frame.summary.cells, dict[str, Any](origin="lower", interpolation="nearest")
    if not isinstance(cells, Pixels):
        from targets.views.graticule import draw_graticule

        drawn: Any = axes.imshow(image, **options | exactly)
        corners = np.reshape(drawn.get_extent(), (2, 2)).T
        axes.autoscale(False)
        draw_graticule(axes, _projection(frame), cast(SkyMap, frame.node).frame)
    else:
        x, y = cells.edges
        if any(axis.log for axis in cells.axes):
            drawn = axes.pcolormesh(x, y, image, rasterized=True, **options)
        else:
            drawn = axes.imshow(image, extent=(x[0], x[-1], y[0], y[-1]), aspect="auto", **options | exactly)
        corners = np.array([(x[0], y[0]), (x[-1], y[-1])])
        axes.spines[:].set_position(("outward", 2))  # the frame would hide the outermost pixels
    drawn.set_gid(_OURS)
    axes.add_artist(peaks.PeakKeeper(drawn, image, priority, corners))


def _draw_histogram(
    axes: Axes, frame: Frame, reduction: Reduction, values: Array, colours: Array | None, style: Style
) -> None:
    edges, errors = frame.edges, frame.errors(reduction.name)
    is_amount = reduction.function in (*COUNTING, "sum")
    ink = _next_colour(axes) if style.color is None else style.color
    series: Any = [(values, errors, ink)] if colours is None else zip(values.T, errors.T, colours, strict=True)
    for heights, error, colour in series:
        heights = np.where(np.isfinite(heights), heights, np.nan)
        line = axes.stairs(heights, edges, baseline=0 if is_amount else None, color=colour, linewidth=1.4)
        line.set(gid=_OURS, label=style.label if colours is None else None)
        if frame.summary.count_variances is not None:
            low, high = (np.append(each, each[-1]) for each in (heights - error, heights + error))
            axes.fill_between(edges, low, high, step="post", color=line.get_edgecolor(), alpha=0.25, linewidth=0)
    filled = values[values > 0 if reduction.function in COUNTING else frame.summary.counts > 0]
    if style.shade == "log" and (filled <= 0).any():
        axes.set_yscale("symlog", linthresh=shading.linear_within(filled))
    elif style.shade == "log" and (filled > 0).any():
        axes.set_yscale("log")
    if style.limits:
        axes.set_ylim(*style.limits)
    if reduction.expression and not is_amount and reduction.function != "std" and is_magnitude(reduction.expression):
        axes.yaxis.set_inverted(True)
    axes.set_ylabel(_value_label(frame, reduction), parse_math=False)


def _label_axes(axes: Axes, pixels: Pixels, earlier: list[Any]) -> None:
    """`earlier` has the limits of what was drawn before, which stays in sight."""
    for name, axis, edges, limits in zip("xy", pixels.axes, pixels.edges, earlier, strict=False):
        both = np.sort([edges[0], edges[-1], *(end for end in limits if end > 0 or not axis.log)])
        ends = both[[-1, 0] if is_reversed(axis, vertical=name == "y") else [0, -1]]
        axes.set(**{f"{name}scale": "log"} if axis.log else {}, **{f"{name}lim": tuple(ends)})
        drawn = getattr(axes, f"{name}axis")
        if axis.log and 10 < edges[-1] / edges[0] < 1000:  # Matplotlib's own labels would collide, or be too few
            drawn.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            drawn.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
        drawn.set_label_text(titled(attribute_of(axis.expression)), parse_math=False)
