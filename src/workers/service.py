"""A worker: Celery's pool of processes, and a thread that keeps their leases in SQL."""

import os
import socket
import threading
import uuid
from contextlib import suppress
from functools import cache

import psutil

from targets.cli.options import Address
from targets.errors import TargetsError
from targets.execution.executor import Executor
from targets.storage.folder import Storage
from workers.broker import TASK, Broker
from workers.tasks import log, run_task

_RENEWAL_SECONDS = 1.0


def serve(address: Address, store_id: str, processes: int) -> None:
    name = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
    broker = Broker(address.broker, store_id)
    broker.check()
    from celery import signals

    @cache
    def executor(process_id: int) -> Executor:
        """Each process has its own, made after the fork."""
        return Executor(Storage(address.folder.absolute(), address.database or None), cores=1)

    def compute(task_id: str, seconds: float) -> None:
        run_task(executor(os.getpid()), name, task_id, seconds)

    # In the parent, so that a calculator that holds the GIL for minutes does not look dead
    def keep_leases() -> None:
        log.warning("%s is ready, with %d process(es)", name, processes)
        while True:
            ending = stopped.is_set()
            try:
                stuck = executor(os.getpid()).storage.jobs.report_alive(name, 0 if ending else processes)
                for child in (each for each in psutil.Process().children() if each.pid in stuck):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()  # Celery starts another
            except TargetsError as error:
                log.warning("%s", error)
            if ending:
                return
            stopped.wait(_RENEWAL_SECONDS)

    def start(**_: object) -> None:
        if not keeper.is_alive():
            keeper.start()

    def prepare(**_: object) -> None:
        executor(os.getpid())

    stopped, keeper = threading.Event(), threading.Thread(target=keep_leases, daemon=True)
    broker.app.task(compute, name=TASK, shared=False)
    signals.worker_ready.connect(start)
    signals.worker_process_init.connect(prepare)
    quiet = dict.fromkeys(("quiet", "without_gossip", "without_mingle", "without_heartbeat"), True)
    try:
        broker.app.Worker(
            hostname=name, concurrency=processes, queues=[broker.queue], loglevel="WARNING", **quiet
        ).start()
    finally:
        stopped.set()
        if keeper.is_alive():
            keeper.join(5)
