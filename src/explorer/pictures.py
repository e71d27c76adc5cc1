"""A panel's view, and its frames as a page draws them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from explorer.catalogs import size_of
from explorer.messages import Figure
from explorer.selections import Selection
from explorer.wire import Answer
from targets import Catalog, Frame, TargetsError, View

FIRST_SECONDS = 0.01
MOST_DOTS = 20_000  # with no more sources in view, each is drawn
_MOST_CELLS = 1 << 20
_EVERYWHERE: dict[str, Any] = {"x": "0", "bins": 1, "range": (-1, 1)}  # a histogram whose one bin holds every source


def view_of(selection: Selection, figure: Figure) -> View:
    start, asked = selection.viewed([*(axis.of for axis in figure.axes), *filter(None, [figure.colour])])
    if figure.colour:
        asked["reduce"] = {"count": "count", "colour": f"{figure.statistic}({selection.describe(figure.colour).term})"}
    match figure.axes:
        case [x, y]:
            return start.density(x.of, y.of, x.bins, y.bins, x.range, y.range, x_log=x.log, y_log=y.log, **asked)
        case [x] if _has_bars(selection, figure):
            asked["reduce"] = f"count_by({selection.describe(x.of).term})"
            return start.histogram(**_EVERYWHERE, **asked)
        case [x]:
            return start.histogram(x.of, x.bins, x.range, log=x.log, **asked)
    *centre, radius = figure.disc or (0, 0, 180)
    if 12 * 4**figure.order * math.sin(math.radians(min(radius, 180)) / 2) ** 2 > _MOST_CELLS:
        raise TargetsError(f"a panel may have {_MOST_CELLS:,} cells; lower the order, or zoom in")
    disc: dict[str, Any] = {"center": centre, "radius_deg": radius} if figure.disc else {}
    return start.skymap(figure.order, **disc, **asked)


def frames(selection: Selection, figure: Figure, list_sources: Callable[[Catalog], None]) -> Iterator[Answer]:
    """`list_sources` is given those that are drawn singly, in the order of the dots."""
    view, has_bars = view_of(selection, figure), _has_bars(selection, figure)
    unit = selection.describe(figure.colour).unit if figure.colour else None
    with view.frames(FIRST_SECONDS) as running:
        for frame in running:
            answer = _progress(frame) | (_bars(frame, figure) if has_bars else _cells(frame, figure))
            if figure.colour and not has_bars:
                values, name = frame.evened("colour").astype(np.float64), f"{figure.statistic} {figure.colour}"
                answer |= {"means": values, "colour": name, "unit": unit}
            if frame.exact and len(figure.axes) != 1 and 0 < frame.rows <= MOST_DOTS:
                list_sources(sources := frame.sources(save=False))
                answer |= _dots(selection, sources, figure)
            yield answer


def counts(selection: Selection) -> Iterator[Answer]:
    """Estimates first, where rows must be read."""
    if selection.where and size_of(selection.catalog):
        start, asked = selection.viewed([])
        with start.histogram(**_EVERYWHERE, **asked).frames(FIRST_SECONDS) as running:
            yield from map(_progress, running)
    else:
        yield {"rows": selection.pull().count(), "exact": True, "fraction": 1, "computed": {}, "reused": {}}


def _has_bars(selection: Selection, figure: Figure) -> bool:
    return len(figure.axes) == 1 and selection.describe(figure.axes[0].of).type.is_text


def _progress(frame: Frame) -> Answer:
    report = frame.report
    return {
        "exact": frame.exact,
        "fraction": frame.fraction,
        "rows": frame.rows,
        "outside": frame.outside,
        "computed": report.computed,
        "reused": report.reused,
    }


def _cells(frame: Frame, figure: Figure) -> Answer:
    values = frame.evened() if len(figure.axes) != 1 else frame.values()
    answer: Answer = {"counts": values.astype(np.float32 if values.max(initial=0) < 2**24 else np.float64)}
    if figure.axes:
        edges = frame.edges if len(figure.axes) == 2 else [frame.edges]
        axes = (
            shown._asdict() | {"name": asked.of, "range": own[[0, -1]].tolist(), "bins": asked.bins}
            for shown, asked, own in zip(frame.view.axes, figure.axes, edges, strict=True)
        )
        return answer | {"axes": list(axes)}
    # Neighbouring cells mostly have consecutive numbers, so only the first of each run is sent, with its place
    cells = frame.cells
    places = np.flatnonzero(np.diff(cells, prepend=-2) != 1)
    return answer | {"order": figure.order, "firsts": cells[places].astype(float), "places": places.astype(float)}


def _bars(frame: Frame, figure: Figure) -> Answer:
    labels, values = [each if each is None else str(each) for each in frame.categories], frame.values()[0]
    bins = max(len(labels), 1)
    axis = {"name": figure.axes[0].of, "range": [0, bins], "bins": bins, "labels": labels}
    return {"counts": values.astype(float) if labels else np.zeros(1), "axes": [axis]}


def _dots(selection: Selection, sources: Catalog, figure: Figure) -> Answer:
    texts = [axis.of for axis in figure.axes] or ["ra", "dec"]
    entries = [f'{selection.describe(text).term} AS "dot {name}"' for text, name in zip(texts, "xy", strict=True)]
    table = sources.pull(entries, save=False).to_arrow()
    return {name: np.asarray(column, float) for name, column in zip("xy", table.columns, strict=True)}
