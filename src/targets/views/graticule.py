"""Meridians and parallels over a sky map, with their values."""

import math
from typing import Any

import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes

from targets.columns import Array
from targets.sky.regions import separation
from targets.views.projection import Projection

_LINE: dict[str, Any] = {"color": "0.45", "linewidth": 0.5, "alpha": 0.7}
_POINTS = 721
_OF_LATITUDE = "#a03010"  # both kinds of label stand around a disc's rim


def draw_graticule(axes: Axes, projection: Projection, frame: str) -> None:
    if projection.cells.disc:
        _over_disc(axes, projection, *projection.cells.disc)
    else:
        _over_whole_sky(axes, projection)
    axes.set(xticks=[], yticks=[], frame_on=False)
    names = ("RA (ICRS)", "Dec") if frame == "icrs" else ("Galactic longitude", "Galactic latitude")
    axes.set_xlabel(f"{names[0]} [deg]", labelpad=18)
    axes.set_ylabel(f"{names[1]} [deg]", labelpad=42 if projection.cells.disc else 22, color=_OF_LATITUDE)


def _over_whole_sky(axes: Axes, projection: Projection) -> None:
    centre, place = projection.wcs.wcs.crval[0], projection.wcs.world_to_pixel_values
    along = np.linspace(-1, 1, _POINTS) * (1 - 1e-9)
    for offset in range(-180, 181, 60):
        is_rim = abs(offset) == 180
        line = place(np.full(_POINTS, centre + offset * (1 - 1e-9)), 90 * along)
        axes.plot(
            *line, **(_LINE | {"color": "black", "alpha": 1, "linewidth": 0.8} if is_rim else _LINE), clip_on=False
        )
        if not is_rim:
            _label(axes, (centre + offset) % 360, place(centre + offset, 0), (0, -1))
    for latitude in range(-60, 61, 30):
        x, y = place(centre + 180 * along, np.full(_POINTS, latitude))
        axes.plot(x, y, **_LINE)
        _label(axes, latitude, (x[-1], y[-1]), (-1, latitude / 60), _OF_LATITUDE)


def _over_disc(axes: Axes, projection: Projection, longitude: float, latitude: float, radius: float) -> None:
    middle = projection.wcs.wcs.crpix - 1
    rim = math.degrees(math.tan(math.radians(radius))) / projection.pixel_deg
    turn = np.linspace(0, 2 * np.pi, _POINTS)
    axes.plot(middle[0] + rim * np.cos(turn), middle[1] + rim * np.sin(turn), color="black", linewidth=0.8)
    has_pole = abs(latitude) + radius >= 90
    half = (
        180 if has_pole else math.degrees(math.asin(math.sin(math.radians(radius)) / math.cos(math.radians(latitude))))
    )
    longitudes = np.linspace(longitude + half, longitude - half, _POINTS)
    latitudes = np.linspace(max(latitude - radius, -90), min(latitude + radius, 90), _POINTS)

    def line(value: float, along: Array, across: Array, colour: str = "black") -> None:
        """Labelled where it first enters the disc."""
        inside = separation(along, across, np.array([longitude]), np.array([latitude])) <= radius * (1 + 1e-9)
        if inside.any():
            points = np.where(inside, projection.wcs.world_to_pixel_values(along, across), np.nan)
            axes.plot(*points, **_LINE)
            start = points[:, inside.argmax()]
            _label(axes, value, start, (start - middle) / max(float(np.hypot(*(start - middle))), 1e-9), colour)

    meridians = np.arange(0, 360, 30) if has_pole else _round_values(longitudes)
    for value in meridians:
        line(float(value % 360), np.full(_POINTS, value), latitudes[::-1] if has_pole and latitude < 0 else latitudes)
    for value in _round_values(latitudes):
        if abs(value) < 90:
            line(value, longitudes - 15 * has_pole, np.full(_POINTS, value), _OF_LATITUDE)


def _round_values(span: Array) -> Array:
    """Steps divide 360, so that they stay round across longitude 0."""
    values = np.asarray(ticker.MaxNLocator(6, steps=[1, 2, 3, 5, 10]).tick_values(span.min(), span.max()))
    if values[1] - values[0] > 30:
        values = np.arange(-360, 721, 30)
    margin = 0.04 * np.ptp(span)
    found: Array = values[(values > span.min() + margin) & (values < span.max() - margin)]
    return found


def _label(axes: Axes, value: float, at: Any, outward: Any, colour: str = "black") -> None:
    x, y = outward
    axes.annotate(
        f"{round(float(value), 9) + 0.0:.12g}°".replace("-", "\N{MINUS SIGN}"),
        tuple(map(float, at)),  # type: ignore[arg-type]
        xytext=(4 * x, 4 * y),
        textcoords="offset points",
        ha="left" if x > 0.4 else "right" if x < -0.4 else "center",
        va="bottom" if y > 0.4 else "top" if y < -0.4 else "center",
        fontsize=9,
        color=colour,
        annotation_clip=False,
        path_effects=[patheffects.withStroke(linewidth=2.5, foreground="white")],
    )
