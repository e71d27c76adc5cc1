"""The ways to ask for a picture."""

from collections.abc import Iterable, Mapping
from typing import Any

from targets.api import arguments
from targets.api.describing import Describable
from targets.api.views import View
from targets.model.views import SkyMap
from targets.planning.view_requests import AxisRequest, Bin, MapSky, Reduce

Reductions = str | Iterable[str] | Mapping[str, str]
Range = tuple[float, float] | None


class Viewable(Describable):
    """Axes are attributes or expressions. Only the rows within the ranges are processed.

    `reduce` is count, any, or count, any, sum, mean, std, min, max, median, quantile or count_by of an expression,
    such as "mean(g - r)". A list or dict of several makes them in one pass.
    """

    def density(
        self,
        x: str,
        y: str,
        width: int = 1024,
        height: int = 512,
        x_range: Range = None,
        y_range: Range = None,
        reduce: Reductions = "count",
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        save: bool = True,
        *,
        x_log: bool = False,
        y_log: bool = False,
        x_reversed: bool | None = None,
        y_reversed: bool | None = None,
    ) -> View:
        """A map of the sources in each pixel of x against y: their number, or `reduce`, such as "mean(g - r)"."""
        axes = _axis(x, width, x_range, x_log, x_reversed), _axis(y, height, y_range, y_log, y_reversed)
        return self._view(Bin(arguments.reductions(reduce), where, axes), parameters, save)

    def scatter(
        self,
        x: str,
        y: str,
        width: int = 800,
        height: int = 600,
        x_range: Range = None,
        y_range: Range = None,
        reduce: Reductions = "count",
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        save: bool = True,
        *,
        x_log: bool = False,
        y_log: bool = False,
        x_reversed: bool | None = None,
        y_reversed: bool | None = None,
    ) -> View:
        """A point for every source, however many; `reduce` colours them. Its table holds the points themselves."""
        axes = _axis(x, width, x_range, x_log, x_reversed), _axis(y, height, y_range, y_log, y_reversed)
        return self._view(Bin(arguments.reductions(reduce), where, axes, points=True), parameters, save)

    def histogram(
        self,
        x: str,
        bins: int = 100,
        range: Range = None,
        reduce: Reductions = "count",
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        save: bool = True,
        *,
        log: bool = False,
        reversed: bool | None = None,
    ) -> View:
        """The sources in each bin of x: their number, or `reduce`, such as "sum(1 / vmax)"."""
        axes = (_axis(x, bins, range, log, reversed),)
        return self._view(Bin(arguments.reductions(reduce), where, axes), parameters, save)

    def skymap(
        self,
        order: int | None = None,
        reduce: Reductions = "count",
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        save: bool = True,
        *,
        frame: str = "icrs",
        center: tuple[float, float] | None = None,
        radius_deg: float | None = None,
    ) -> View:
        """Equal-area HEALPix cells, in "icrs" or "galactic": the whole sky, or a disc around `center` in that frame."""
        frame = str(frame).lower()
        disc = arguments.disc(center, radius_deg, frame)
        order = SkyMap.order_for(disc) if order is None else arguments.whole(order)
        return self._view(MapSky(arguments.reductions(reduce), where, order, frame, disc), parameters, save)

    def _view(self, request: Reduce, parameters: Mapping[str, Any] | None, save: bool) -> View:
        raise NotImplementedError


def _axis(text: str, bins: int, ends: Range, log: bool, is_reversed: bool | None) -> AxisRequest:
    turned = None if is_reversed is None else bool(is_reversed)
    numbers, units = arguments.ends(ends)
    return AxisRequest(text, arguments.whole(bins), numbers, bool(log), turned, units)
