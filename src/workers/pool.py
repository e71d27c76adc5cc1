"""What each process of a worker's pool does. macOS starts them afresh, so they take all from the app's settings."""

import os
from functools import cache
from typing import Any

from celery import current_app, shared_task, signals

from targets.execution.executor import Executor
from targets.storage.folder import Storage
from workers.broker import TASK
from workers.tasks import run_task


def own_executor(app: Any) -> Executor:
    return _executor(app, os.getpid())


@cache
def _executor(app: Any, process_id: int) -> Executor:
    """Each process has its own, made after the fork."""
    return Executor(Storage(app.conf.store_folder, app.conf.store_database), cores=1)


@shared_task(name=TASK, bind=True)  # type: ignore[untyped-decorator]
def compute(task: Any, task_id: str, seconds: float) -> None:
    run_task(own_executor(task.app), task.app.conf.member_name, task_id, seconds)


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def prepare(**_: object) -> None:
    own_executor(current_app._get_current_object())
