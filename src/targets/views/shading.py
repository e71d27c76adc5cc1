"""From values to colours."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from scipy import ndimage

from targets.columns import Array
from targets.errors import TargetsError, suggestion

SHADES = ("eq_hist", "log", "linear")
# Okabe and Ito's, which people with any common colour blindness can tell apart
_DISTINCT = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_FURTHER = (
    "#9467BD",
    "#8C564B",
    "#BCBD22",
    "#393B79",
    "#98DF8A",
    "#FF9896",
    "#637939",
    "#7B4173",
    "#C5B0D5",
    "#17BECF",
)
_COLOURS, _GREY = (*_DISTINCT, *_FURTHER, "#C49C94"), "#999999"
_KNOTS, _FAINTEST = 512, 0.45


@dataclass(frozen=True)
class Style:
    shade: str = "eq_hist"
    cmap: Any = "viridis"
    limits: tuple[float, float] | None = None
    spread: float | None = None  # the radius of a lone point, in dots; None: by how sparse they are
    color: Any = None  # for count_by, a dict by category
    label: str | None = None  # for the legend

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Style":
        for name in given.keys() - (known := [each.name for each in fields(Style)]):
            raise TargetsError(f"a picture has no option {name!r}{suggestion(name, known)}")
        return Style(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        if self.shade not in SHADES:
            raise TargetsError(f"no shade {self.shade!r}{suggestion(str(self.shade), SHADES)}")
        if not isinstance(self.cmap, colors.Colormap) and str(self.cmap) not in colormaps:
            raise TargetsError(f"no colour map {self.cmap!r}{suggestion(str(self.cmap), colormaps)}")
        try:
            low, high = (1, 2) if self.limits is None else map(float, self.limits)
            is_sound = -math.inf < low < high < math.inf and (low > 0 or self.shade != "log")
        except (TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise TargetsError(
                f"limits are two finite numbers, the lower first and above 0 for log, not {self.limits!r}"
            )
        if not (self.spread is None or (isinstance(self.spread, int | float) and 0 <= self.spread <= 100)):
            raise TargetsError(f"spread is a radius of 0 to 100 dots, not {self.spread!r}")
        for colour in self.color.values() if isinstance(self.color, Mapping) else [self.color]:
            if colour is not None and not colors.is_color_like(colour):
                raise TargetsError(f"color is one of Matplotlib's, such as 'red' or '#1f4e8c', not {colour!r}")


def normalisation(values: Array, style: Style) -> colors.Normalize:
    """For the values of the filled pixels."""
    values = values[np.isfinite(values)].astype(float)
    low, high = style.limits or ((values.min(), values.max()) if len(values) else (1, 1))
    if not high - low > 1e-12 * abs(low):
        high = low + max(abs(low), 1)
    if style.shade == "log":
        if low > 0:
            return colors.LogNorm(low, high, clip=True)
        return colors.SymLogNorm(linear_within(values), vmin=low, vmax=high, clip=True)
    if style.shade == "linear":
        return colors.Normalize(low, high)
    return _equalised(np.sort(np.concatenate([[low, high], values[(values >= low) & (values <= high)]])))


def linear_within(values: Array) -> float:
    """For a log scale that has to hold 0 or less: how far from 0 it is linear."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.quantile(sizes, 0.1)) if len(sizes) else 1.0


def _equalised(values: Array) -> colors.Normalize:
    """Spreads the colours evenly over the pixels. A fifth goes by size, so that the rare extremes differ too."""
    ranks = np.concatenate([np.linspace(0, len(values) - 1, _KNOTS), len(values) - np.geomspace(1, len(values), 64)])
    levels = np.unique(values[ranks.clip(0).astype(int)])
    rank = np.searchsorted(values, levels, "right").astype(float)
    size = np.log(levels) if levels[0] > 0 else levels
    shade = 0.8 * (rank - rank[0]) / (rank[-1] - rank[0]) + 0.2 * (size - size[0]) / (size[-1] - size[0])

    def forward(value: Array) -> Array:
        return np.ma.MaskedArray(np.interp(value, levels, shade), np.ma.getmaskarray(value))

    return colors.FuncNorm((forward, lambda colour: np.interp(colour, shade, levels)), levels[0], levels[-1])


def ticks(norm: colors.Normalize, *, whole: bool) -> list[float]:
    """Round values, about evenly spaced along the bar."""
    levels = np.asarray(norm.inverse(np.linspace(0, 1, 7)), float)
    gaps = np.diff(levels)
    found = []
    for place, (level, gap) in enumerate(zip(levels, np.minimum([gaps[0], *gaps], [*gaps, gaps[-1]]), strict=True)):
        step = max(10.0 ** math.floor(math.log10(max(gap / 3, 1e-300))), float(whole))
        rounding = math.ceil if place == 0 else math.floor if place == len(gaps) else round
        found.append(float(f"{rounding(level / step) * step:.15g}"))
    return sorted({each for each in found if levels[0] <= each <= levels[-1]})


@lru_cache(maxsize=256)
def _given_colours(subject: Any) -> dict[Any, str]:
    return {}


def palette(subject: Any, totals: Array, labels: list[Any], chosen: Mapping[Any, Any]) -> tuple[Array, dict[str, Any]]:
    """Each category's colour, and a legend. Beyond the commonest, they share grey.

    A category keeps the colour that it first had in a picture of this subject, whichever others are in the frame.
    """
    named = [place for place in np.argsort(-totals, kind="stable") if labels[place] is not None][: len(_COLOURS)]
    given, own = _given_colours(subject), {place: chosen[each] for place, each in enumerate(labels) if each in chosen}
    for place in named:
        if place not in own and (colour := given.get(labels[place])) and colour not in own.values():
            own[place] = colour
    for place in sorted(set(named) - own.keys()):
        free = [colour for colour in _COLOURS if colour not in own.values()] or [_GREY]
        own[place] = given[labels[place]] = min(free, key=list(given.values()).count)
    own = dict(sorted(own.items()))
    legend = {str(labels[place])[:24] or "''": colour for place, colour in own.items()}
    if len(own) < len(labels):
        legend["null" if len(labels) - len(own) == 1 and labels[-1] is None else "others"] = _GREY
    return np.array([colors.to_rgb(own.get(place, _GREY)) for place in range(len(labels))]).reshape(-1, 3), legend


def mixed(counts: Array, colours: Array, norm: colors.Normalize) -> Array:
    """RGBA: the categories' colours by their shares, more opaque where there are more sources."""
    total = counts.sum(axis=-1)
    shade = np.ma.filled(norm(np.ma.masked_less_equal(total, 0)), 0).clip(0, 1)
    opacity = np.where(total > 0, _FAINTEST + (1 - _FAINTEST) * shade, 0)
    return np.dstack([(counts @ colours / np.where(total > 0, total, 1)[..., None]).clip(0, 1), opacity])


def tints(colour: Any) -> colors.Colormap:
    """From pale to full."""
    return colors.LinearSegmentedColormap.from_list("tints", [0.75 + 0.25 * np.array(colors.to_rgb(colour)), colour])


def opacities() -> colors.Colormap:
    """The colour bar of `mixed`."""
    return colors.LinearSegmentedColormap.from_list("opacity", [str(1 - _FAINTEST), "0"])


def spreading(filled: Array, dots: tuple[float, float], radius: float | None, *, points: bool) -> tuple[Any, Any]:
    """For each pixel, the pixel to show there: itself, or a filled one nearby. `dots` is a pixel's height and width."""
    if radius is None:
        count = np.count_nonzero(filled)
        lone = np.count_nonzero(
            filled & (ndimage.convolve(filled.view("u1"), np.ones((3, 3), "u1"), mode="constant") < 4)
        )
        is_sparse = points or (lone > 0.3 * count and count < 0.1 * filled.size)
        radius = 0 if not is_sparse else 3 if count < 300 else 2.3 if count < 3000 else 1.5 if count < 30_000 else 1
    own: Any = np.indices(filled.shape, sparse=True)
    if radius < min(dots) or not filled.any():
        return own[0], own[1]
    distance, nearest = ndimage.distance_transform_edt(~filled, dots, return_indices=True)
    return np.where(distance <= radius, nearest[0], own[0]), np.where(distance <= radius, nearest[1], own[1])
