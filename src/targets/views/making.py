"""A view's values: from the cache, or made and then kept if that pays."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import replace

from targets.errors import TargetsError
from targets.execution.cancellation import Cancellation
from targets.execution.executor import Executor
from targets.execution.pieces import Report
from targets.model.populations import population
from targets.model.views import Reducing
from targets.views.delegating import Delegation
from targets.views.keeping import Keeper
from targets.views.refining import Refinement
from targets.views.summary import Summary


def made(view: Reducing, executor: Executor) -> tuple[Summary, Report]:
    """The report leaves the number of rows to the caller."""
    keeper, started = Keeper(view, executor.storage), time.monotonic()
    if summary := keeper.load():
        return summary, Report(0, Counter(), Counter())
    if summary := Delegation(view, executor).summary():
        return summary, Report(0, Counter(), Counter())
    refinement = Refinement(view, executor)
    summary = refinement.exact()
    keeper.keep(summary, refinement.worth(time.monotonic() - started))
    return summary, refinement.report()


def progressively(view: Reducing, executor: Executor, stop: Future[None], first_seconds: float) -> Iterator[Summary]:
    """Raises CancelledError once `stop` is done."""
    try:
        yield from _frames(view, executor, stop, first_seconds)
    except TargetsError:
        if stop.done():
            raise CancelledError from None
        raise


def _frames(view: Reducing, executor: Executor, stop: Future[None], first_seconds: float) -> Iterator[Summary]:
    keeper, seconds, resumed = Keeper(view, executor.storage), 0.0, time.monotonic()
    if stored := keeper.load():
        yield stored
        return
    with Cancellation() as waiting:
        if population(view.sources).attached:
            stop.add_done_callback(lambda _: waiting.cancel())
        maker = Delegation(view, executor).summary() or Refinement(view, executor)
    if isinstance(maker, Summary):
        yield maker
        return
    stop.add_done_callback(lambda _: maker.cancel())
    for summary in maker.frames(first_seconds):
        seconds += time.monotonic() - resumed
        if summary.exact:
            keeper.keep(summary, maker.worth(seconds))
        yield replace(summary, report=maker.report())
        resumed = time.monotonic()
