"""Work under way, in SQL: jobs, the tasks with which they claim rows, and the workers that may run them."""

import os
import socket
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyroaring import BitMap
from sqlalchemy import Table, and_, bindparam, case, func, or_, select

from dbschema.statements import InsertNew, Link, Now
from dbschema.tables import jobs, tasks, workers
from targets.errors import TargetsError
from targets.storage.database import Database
from targets.storage.history import author

LEASE_SECONDS = 10.0
RUNNING, DONE, FAILED, CANCELLED, LOST = "running", "done", "failed", "cancelled", "lost"
QUEUED, REFUSED, HERE = "queued", "refused", "here"  # of tasks; the last runs in its job's own process
ABANDONED = "abandoned"  # still running, though its job has ended
_GRACE_SECONDS = 3.0  # for it to finish and file its rows, before its process is ended
_KEPT_SECONDS = 7 * 86400

_RENEWED = Now() + LEASE_SECONDS
_ALIVE = and_(jobs.c.state == RUNNING, jobs.c.lease_until > Now())


def _update(table: Table, *conditions: Any) -> Any:
    return table.update().where(table.c.id == bindparam("of"), *conditions)


_NEW_JOB = jobs.insert().values(started_at=Now(), lease_until=_RENEWED, state=RUNNING, rows_done=0, rows_total=0)
_RENEW_JOB = _update(jobs, jobs.c.state == RUNNING).values(lease_until=_RENEWED)
_DROP_OLD_JOBS = jobs.delete().where(jobs.c.lease_until < Now() - _KEPT_SECONDS)
_STATE = case((and_(jobs.c.state == RUNNING, jobs.c.lease_until <= Now()), LOST), else_=jobs.c.state)
_JOB_STATE = select(jobs.c.state).where(jobs.c.id == bindparam("id"))
_JOBS = select(
    *(jobs.c[name] for name in ("id", "title", "author", "rows_done", "rows_total", "started_at", "error")), _STATE
).order_by(jobs.c.started_at.desc())
_CLAIMS = (
    select(tasks.c.sources, jobs.c.process)
    .join(jobs)
    .where(tasks.c.key == bindparam("key"), tasks.c.segment_id == bindparam("segment"), _ALIVE)
    .where(tasks.c.shelf == bindparam("shelf"))
    .where(or_(*(tasks.c.state == state for state in (HERE, QUEUED, RUNNING))))
)
_DROP_TASK = tasks.delete().where(tasks.c.id == bindparam("of"))
_CHOSEN = or_(tasks.c.id == bindparam("of"), tasks.c.job_id == bindparam("of"))  # one task, or all of a job
_ABANDON = (
    tasks.update().where(_CHOSEN, tasks.c.state == RUNNING).values(state=ABANDONED, lease_until=Now() + _GRACE_SECONDS)
)
_DROP_IDLE = tasks.delete().where(_CHOSEN, tasks.c.state != ABANDONED)
_DROP_ABANDONED = _DROP_TASK.where(tasks.c.state == ABANDONED)
_OVERDUE = select(tasks.c.id, tasks.c.process_id).where(
    tasks.c.worker == bindparam("name"), tasks.c.state == ABANDONED, tasks.c.lease_until < Now()
)
_TASKS = select(
    tasks.c.id, tasks.c.state, tasks.c.attempts, tasks.c.lease_until < Now(), tasks.c.worker, tasks.c.outcome
).where(tasks.c.job_id == bindparam("job"))
_TAKE = _update(tasks, tasks.c.state == QUEUED, tasks.c.job_id.in_(select(jobs.c.id).where(_ALIVE))).values(
    state=RUNNING, attempts=tasks.c.attempts + 1, lease_until=_RENEWED
)
_TASK = select(
    tasks.c.key, tasks.c.target_id, tasks.c.segment_id, tasks.c.shelf, tasks.c.sources, tasks.c.attempts
).where(tasks.c.id == bindparam("id"), tasks.c.process_id == bindparam("process"), tasks.c.state == RUNNING)
_END_ATTEMPT = _update(tasks, tasks.c.state == RUNNING, tasks.c.attempts == bindparam("attempt"))
_REQUEUE = _update(tasks, tasks.c.state == bindparam("was"), tasks.c.attempts == bindparam("attempt")).values(
    state=QUEUED
)
_OF_WORKER = select(tasks.c.id, tasks.c.process_id).where(tasks.c.worker == bindparam("name"), tasks.c.state == RUNNING)
_LEASE_TASK = _update(tasks).values(lease_until=Now() + bindparam("seconds"))
_DROP_WORKER = workers.delete().where(or_(workers.c.name == bindparam("of"), workers.c.lease_until < Now() - 3600))
_NEW_WORKER = workers.insert().values(lease_until=_RENEWED)
_WORKERS = select(workers.c.name, workers.c.slots).where(workers.c.lease_until > Now()).order_by(workers.c.name)
_BUSY = select(func.count()).where(tasks.c.state == RUNNING, tasks.c.lease_until > Now())


@dataclass(frozen=True)
class JobRecord:
    id: str
    title: str
    author: str
    rows_done: int
    rows_total: int  # that it has found missing so far
    started_at: float
    error: str | None
    state: str  # running, done, failed, cancelled, or lost: its program stopped answering


class TaskState(NamedTuple):
    id: str
    state: str
    attempts: int
    expired: bool
    worker: str | None
    outcome: str | None


class Assignment(NamedTuple):
    key: str
    target_id: str
    segment_id: str
    shelf: str
    sources: BitMap
    attempt: int


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def start(self, title: str) -> str:
        job = {"id": uuid.uuid4().hex, "title": title, "author": author(), "process": f"{_HOST} {os.getpid()}"}
        self._database.write(lambda link: link.value(_JOB_STATE, id=job["id"]) or link.change(_NEW_JOB, job))
        return job["id"]

    def renew(self, job: str, rows_done: int, rows_total: int) -> bool:
        """False once it has been cancelled."""
        return bool(self._change(_RENEW_JOB, of=job, rows_done=rows_done, rows_total=rows_total))

    def end(self, job: str, state: str, error: str | None = None, **rows: int) -> bool:
        """Its claims go with it, and workers pass over its queued tasks."""

        error = error and error.replace("\0", " ").encode(errors="backslashreplace").decode()  # as PostgreSQL needs

        def steps(link: Link) -> bool:
            _withdraw(link, [job])
            return bool(link.change(_RENEW_JOB, {"of": job, "state": state, "error": error, **rows}))

        return self._database.write(steps)

    def cancel(self, start_of_id: str) -> JobRecord:
        found = [job for job in self.listing() if start_of_id and job.id.startswith(start_of_id)]
        if len(found) != 1:
            raise TargetsError(
                f"{'several jobs have' if found else 'no job has'} the id {start_of_id!r}; see `targets jobs`"
            )
        if not self.end(found[0].id, CANCELLED, f"cancelled by {author()}"):
            raise TargetsError(f"the job {start_of_id} is not running")
        return found[0]

    def listing(self) -> list[JobRecord]:
        """The latest first."""
        return [JobRecord(*row) for row in self._database.rows(_JOBS)]

    def drop_old(self) -> None:
        self._change(_DROP_OLD_JOBS)

    def claim(
        self, job: str, task: dict[str, str], wanted: BitMap, most: int | None, stored: Callable[[Link], BitMap]
    ) -> tuple[str, BitMap] | None:
        """A new task for the wanted sources that are neither stored nor in another task, if there are any."""
        task_id = uuid.uuid4().hex

        def steps(link: Link) -> BitMap:
            link.change(_DROP_TASK, {"of": task_id})  # from before an outage
            claims = link.rows(_CLAIMS, key=task["key"], segment=task["segment_id"], shelf=task["shelf"])
            # Claims are read first: a task is stored before it ends, so none can slip between the two.
            free = wanted.difference(
                *(BitMap.deserialize(s) for s, process in claims if _may_live(process)), stored(link)
            )
            free = free if most is None or len(free) <= most else free[:most]
            if free:
                free.run_optimize()
                row = {**task, "id": task_id, "job_id": job, "attempts": 0, "sources": free.serialize()}
                link.change(InsertNew(tasks), row)
            return free

        return (task_id, free) if (free := self._database.write(steps, lock=task["key"])) else None

    def release(self, task_ids: Sequence[str]) -> None:
        if task_ids:
            self._database.write(lambda link: _withdraw(link, task_ids))

    def tasks(self, job: str) -> dict[str, TaskState]:
        return {row[0]: TaskState(*row) for row in self._database.rows(_TASKS, job=job) if row[1] != ABANDONED}

    def take(self, task_id: str, worker: str) -> Assignment | None:
        """None if it is no longer wanted, or if another has it: a message may be delivered twice."""

        def steps(link: Link) -> Sequence[Any]:
            taken = link.change(_TAKE, {"of": task_id, "worker": worker, "process_id": os.getpid()})
            return link.rows(_TASK, id=task_id, process=os.getpid()) if taken else []

        for key, target_id, segment_id, shelf, sources, attempt in self._database.write(steps):
            return Assignment(key, target_id, segment_id, shelf, BitMap.deserialize(sources), attempt)
        return None

    def end_attempt(self, task_id: str, attempt: int, state: str, outcome: str | None = None) -> None:
        if not self._change(_END_ATTEMPT, of=task_id, attempt=attempt, state=state, outcome=outcome):
            self._change(_DROP_ABANDONED, of=task_id)

    def queue_again(self, task: TaskState) -> None:
        """Unless it has moved on since it was seen. A refusal is not an attempt."""
        attempts = task.attempts - (task.state == REFUSED)
        self._change(_REQUEUE, of=task.id, was=task.state, attempt=task.attempts, attempts=attempts)

    def report_alive(self, worker: str, slots: int) -> list[int]:
        """Renews the leases of a worker and of its processes' tasks, and ends those of processes that have died.

        Gives the processes that are stuck in tasks which no one wants any more.
        """

        def steps(link: Link) -> list[int]:
            link.change(_DROP_WORKER, {"of": worker})
            link.change(_NEW_WORKER, *[{"name": worker, "slots": slots}] * bool(slots))
            for task_id, process_id in link.rows(_OF_WORKER, name=worker):
                link.change(
                    _LEASE_TASK, {"of": task_id, "seconds": LEASE_SECONDS if slots and _exists(process_id) else -1.0}
                )
            overdue = link.rows(_OVERDUE, name=worker)
            link.change(_DROP_TASK, *({"of": task_id} for task_id, _ in overdue))
            return [process_id for _, process_id in overdue]

        return self._database.write(steps)

    def workers(self) -> dict[str, int]:
        """Those that are up, with how many tasks each runs at once."""
        return dict(self._database.rows(_WORKERS))

    def busy_workers(self) -> int:
        return int(self._database.value(_BUSY))

    def _change(self, statement: Any, **values: Any) -> int:
        return self._database.write(lambda link: link.change(statement, values))


_HOST = socket.gethostname()


def _withdraw(link: Link, tasks_or_jobs: Sequence[str]) -> None:
    for statement in (_ABANDON, _DROP_IDLE):
        link.change(statement, *({"of": each} for each in tasks_or_jobs))


def _may_live(process: str) -> bool:
    """A killed program on this machine need not be waited for until its lease ends."""
    host, _, process_id = process.rpartition(" ")
    return host != _HOST or _exists(int(process_id))


def _exists(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
