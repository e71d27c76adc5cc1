"""Asking for a picture or an aggregate."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from targets.errors import TargetsError, suggestion
from targets.expressions.parser import parse, parse_entry
from targets.expressions.tree import Expr, Literal, Name
from targets.model.graph import Catalog, Target
from targets.model.populations import population
from targets.model.quantities import in_unit
from targets.model.reductions import FUNCTIONS, Reduction
from targets.model.views import Aggregate, Axis, Density, Histogram, SkyMap
from targets.planning.discovery import Discovery
from targets.planning.requests import filters

_SPELLINGS = {"avg": "mean", "count_cat": "count_by"}
_CALL = re.compile(r"\s*(\w+)\s*(?:\((.*)\)\s*)?", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


class AxisRequest(NamedTuple):
    text: str
    bins: int
    ends: tuple[float, float] | None
    log: bool
    reversed: bool | None
    units: tuple[str, ...] = ()  # of the ends, if they came with any


@dataclass(frozen=True)
class Reduce:
    reductions: tuple[tuple[str, str], ...]  # name, text
    where: str | None

    def build(self, catalog: Catalog, discovery: Discovery) -> list[Target]:
        steps = filters(catalog, self.where, discovery, {})
        reductions = tuple(_reduction(name, text, discovery) for name, text in self.reductions)
        return [*steps, self._view([catalog, *steps][-1], reductions, discovery)]

    def _view(self, sources: Catalog, reductions: tuple[Reduction, ...], discovery: Discovery) -> Target:
        raise NotImplementedError


@dataclass(frozen=True)
class Bin(Reduce):
    axes: tuple[AxisRequest, ...]
    points: bool = False

    def _view(self, sources: Catalog, reductions: tuple[Reduction, ...], discovery: Discovery) -> Target:
        x, *y = (_axis(each, discovery) for each in self.axes)
        return Density(sources, x, y[0], reductions, self.points) if y else Histogram(sources, x, reductions)


@dataclass(frozen=True)
class MapSky(Reduce):
    order: int
    frame: str
    disc: tuple[float, float, float] | None

    def _view(self, sources: Catalog, reductions: tuple[Reduction, ...], discovery: Discovery) -> Target:
        if "ra" not in population(sources).roles:
            raise TargetsError("a sky map needs positions; ingest with roles={'ra': 'COLUMN', 'dec': 'COLUMN'}")
        names, kind = (("gal_l", "gal_b"), "builtin") if self.frame == "galactic" else (("ra", "dec"), "role")
        longitude, latitude = (discovery.resolve(Name(name, kind)) for name in names)
        return SkyMap(sources, (longitude, latitude), self.order, self.frame, self.disc, reductions)


@dataclass(frozen=True)
class Group(Reduce):
    by: tuple[str, ...]

    def _view(self, sources: Catalog, reductions: tuple[Reduction, ...], discovery: Discovery) -> Target:
        return Aggregate(sources, reductions, tuple(_key(entry, discovery) for entry in self.by))


def _axis(request: AxisRequest, discovery: Discovery) -> Axis:
    axis = Axis(discovery.bind_text(request.text), request.bins, None, request.log, request.reversed)
    if not (request.ends and request.units):
        return axis.spanning(request.ends)
    from astropy.units import Quantity

    ends = [Quantity(end, unit) if unit else end for end, unit in zip(request.ends, request.units, strict=True)]
    low, high = map(float, in_unit(ends, axis.unit))
    return axis.spanning((low, high))


def _key(entry: str, discovery: Discovery) -> tuple[str, Expr]:
    if discovery.knows(Name(entry)):
        return entry, discovery.bind_text(entry)
    try:
        parsed, name = parse_entry(entry)
    except TargetsError:
        name = parsed.text if isinstance(parsed := parse(entry), Name) else entry.strip()
    return name, discovery.bind(parsed)


def _reduction(name: str, text: str, discovery: Discovery) -> Reduction:
    call = _CALL.fullmatch(text)
    if not call or not _is_balanced(inside := (call[2] or "").strip()):
        raise TargetsError(
            f"cannot read the reduction {text!r}; give one function of an expression, such as 'mean(g - r)'. "
            "To combine several, ask for each, and work on the results"
        )
    function = _SPELLINGS.get(call[1].lower(), call[1].lower())
    if function not in FUNCTIONS:
        is_attribute = call[2] is None and discovery.knows(Name(call[1]))
        hint = f"; say what to do with it, as in mean({call[1]})" if is_attribute else suggestion(function, FUNCTIONS)
        raise TargetsError(f"no reduction {call[1]!r}{hint}")
    fraction = 0.5
    if function == "quantile":
        inside, _, level = inside.rpartition(",")
        match inside and _is_balanced(inside) and discovery.bind(parse(level)):
            case Literal(int() | float() as number) if not isinstance(number, bool):
                fraction = float(number)
            case _:
                raise TargetsError(
                    f"cannot read {text!r}; write quantile(expression, fraction), as in quantile(z, 0.9)"
                )
    if inside in ("", "*"):
        return Reduction(name, function)
    return Reduction(name, function, discovery.bind_text(inside.strip()), fraction)


def _is_balanced(text: str) -> bool:
    depth = 0
    for bracket in re.findall(r"[()]", _QUOTED.sub("", text)):
        if (depth := depth + (1 if bracket == "(" else -1)) < 0:
            return False
    return depth == 0
