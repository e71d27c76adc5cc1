"""Frames of rows that are still coming in."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from typing import Protocol

import numpy as np

from targets.columns import Column, Rows, concatenate
from targets.errors import TargetsError
from targets.expressions.evaluation import Evaluator
from targets.expressions.tree import Ref
from targets.model.calculations import expand
from targets.model.catalogs import Select
from targets.model.graph import ancestry
from targets.model.views import Binned, Reducing, SkyMap
from targets.views import bounds
from targets.views.cells import Pixels, SkyCells
from targets.views.framing import rows_in_view
from targets.views.summary import Summary
from targets.views.tally import Tally
from targets.views.tempo import FRAME_SECONDS

_POLL_SECONDS = 0.02
_KEPT_OF_A_PART = 2048  # rows, to choose ranges from
_MOST_OUTSIDE = 0.1  # of the rows; then the ranges are chosen anew

Part = tuple[int, Callable[[Ref], Column]]  # some rows: their number, and their attributes


class Incoming(Protocol):
    total: int | None

    def parts(self) -> Iterator[Part | None]:
        """From the first row on; None while the next is not there. It ends when the ingest does."""


class UnwatchableError(TargetsError):
    """The view can be made once the ingest has ended."""


def require_own_columns(view: Reducing) -> None:
    if any(expand(expr).costly for step in ancestry(view) for expr in step.expressions):
        raise UnwatchableError(
            "during an ingest, a view reads only the file's columns and expressions; wait for result()"
        )


def watched(view: Reducing, incoming: Incoming, stop: Future[None]) -> Iterator[Summary]:
    """Not scaled: a file's first rows are no sample of the rest."""
    request, axes = rows_in_view(view), view.axes if isinstance(view, Binned) else ()
    kept: list[list[Column]] = []
    shown_at, shown_rows, retry_from = -math.inf, 0, 0
    while True:
        tally, rows = None, 0
        for number, part in enumerate(each for each in incoming.parts() if each or _waited(stop)):
            if stop.done():
                raise CancelledError
            assert part
            count, columns = _passing(request, part)
            rows += part[0]
            if number == len(kept):
                thinned = np.arange(0, count, count // _KEPT_OF_A_PART + 1)
                kept.append([column.take(thinned) for column in columns[: len(axes)]])
            if tally is None and isinstance(view, SkyMap):
                tally = Tally(view, SkyCells(view.order, view.disc, in_order=False))
            elif tally is None:
                keys = list(map(concatenate, zip(*kept, strict=True)))
                tally = Tally(view, Pixels(bounds.bounded(axes, keys, [None] * len(axes))))
            tally.add(columns, count)
            if rows > shown_rows and time.monotonic() - shown_at >= FRAME_SECONDS:
                summary = tally.summary()
                if rows >= retry_from and summary.outside > _MOST_OUTSIDE * (summary.outside + summary.counts.sum()):
                    retry_from = rows + rows // 4 + 1
                    break
                fraction = min(rows / (incoming.total or math.inf), math.nextafter(1, 0))
                yield replace(summary, fraction=fraction, variances=dict.fromkeys(summary.values), count_error=math.nan)
                shown_at, shown_rows = time.monotonic(), rows
        else:
            return


def _waited(stop: Future[None]) -> bool:
    """Whether it was told to stop."""
    time.sleep(_POLL_SECONDS)
    return stop.done()


def _passing(request: Select, part: Part) -> tuple[int, list[Column]]:
    count, read = part
    evaluator, rows = Evaluator(lambda ref, rows: read(ref).take(rows.index)), Rows.between(0, count)
    for criterion in (expr for step in ancestry(request.parent) for expr in step.expressions):
        rows = rows.where(evaluator.where(expand(criterion), rows))
    return len(rows), [evaluator.values(expand(expr), rows) for expr in request.expressions]
