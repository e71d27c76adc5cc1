"""A view's values: from the cache, or made and then kept if that pays."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace

from targets.execution.executor import Executor
from targets.execution.run import Report
from targets.model.views import Reducing
from targets.views.keeping import Keeper
from targets.views.refining import Refinement
from targets.views.summary import Summary


def made(view: Reducing, executor: Executor) -> tuple[Summary, Report]:
    """The report leaves the number of rows to the caller."""
    keeper, started = Keeper(view, executor.storage), time.monotonic()
    if summary := keeper.load():
        return summary, Report(0, Counter(), Counter())
    refinement = Refinement(view, executor)
    summary = refinement.exact()
    keeper.keep(summary, refinement.worth(time.monotonic() - started))
    return summary, refinement.report()


def progressively(view: Reducing, executor: Executor, stop: Future[None], first_seconds: float) -> Iterator[Summary]:
    """Raises CancelledError once `stop` is done."""
    keeper, seconds, resumed = Keeper(view, executor.storage), 0.0, time.monotonic()
    if stored := keeper.load():
        yield stored
        return
    refinement = Refinement(view, executor)
    stop.add_done_callback(lambda _: refinement.cancel())
    for summary in refinement.frames(first_seconds):
        seconds += time.monotonic() - resumed
        if summary.exact:
            keeper.keep(summary, refinement.worth(seconds))
        yield replace(summary, report=refinement.report())
        resumed = time.monotonic()
