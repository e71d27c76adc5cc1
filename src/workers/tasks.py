"""What a worker does with a task: the same chunk function as the local executor's, for the task's rows."""

import json
import logging
import time
import traceback
from contextlib import suppress
from typing import Any

from targets.errors import TargetsError
from targets.execution.computation import OutOfTimeError
from targets.execution.executor import Executor, everything
from targets.execution.invocation import cache_key, versions
from targets.execution.shelving import unshelved
from targets.model.calculations import Calculate
from targets.planning import planner
from targets.storage import jobs

log = logging.getLogger("targets.worker")


def run_task(executor: Executor, worker: str, task_id: str, seconds: float) -> None:
    if (task := executor.storage.jobs.take(task_id, worker)) is None:
        return
    try:
        state, outcome = _compute(executor, task, seconds)
    except Exception as error:
        log.warning("task %s failed: %s", task_id[:12], error)
        message = str(error) if isinstance(error, TargetsError) else f"a worker failed: {error!r}"
        cause = "".join(traceback.format_exception(error.__cause__ or error))
        state, outcome = jobs.FAILED, {"kind": type(error).__name__, "error": message, "traceback": cause}
    executor.storage.jobs.end_attempt(task_id, task.attempt, state, json.dumps(outcome))


def _compute(executor: Executor, task: jobs.Assignment, seconds: float) -> tuple[str, dict[str, Any]]:
    calculation = executor.storage.registry.load(task.target_id)
    assert isinstance(calculation, Calculate)
    if cache_key(calculation) != task.key:
        found = versions(calculation.software)
        log.warning(
            "not computing %s: the request has other library versions than %s", calculation.definition.title, found
        )
        return jobs.REFUSED, found
    transient = planner.plan(everything(calculation), executor.context(keep_order=False))
    run = executor.run_plan(
        transient,
        lambda partial, job: executor.local_computation(
            partial, job, seconds if partial.stored.key == task.key else None
        ),
    )
    started = time.perf_counter()
    if calculation.reach == "catalog":
        sum(run.results(len))
    else:
        part, rows = unshelved(calculation.parent.parts, task.segment_id, task.shelf, task.sources)
        with suppress(OutOfTimeError):  # the client sends the rest again, now that it knows the cost
            run.evaluate(part, rows, transient.expressions)
    computed = run.report(0).computed[calculation.definition.provides[0].name]
    return jobs.DONE, {"seconds": time.perf_counter() - started, "rows": computed}
