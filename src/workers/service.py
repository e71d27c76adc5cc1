"""A worker: Celery's pool of processes, and a thread that keeps their leases in SQL."""

import os
import socket
import threading
import uuid
from contextlib import suppress

import psutil

from targets.cli.options import Address
from targets.errors import TargetsError
from workers.broker import Broker
from workers.tasks import log

_RENEWAL_SECONDS = 1.0


def serve(address: Address, store_id: str, processes: int) -> None:
    name = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
    broker = Broker(address.broker, store_id)
    broker.check()
    import billiard
    from celery import signals

    from workers import pool

    settings = {"store_folder": address.folder.absolute(), "store_database": address.database or None}
    broker.app.conf.update(settings, member_name=name, imports=[pool.__name__])
    if billiard.get_start_method() != "fork":
        os.environ["FORKED_BY_MULTIPROCESSING"] = "1"  # Celery's word for a process that inherits nothing

    # In the parent, so that a calculator that holds the GIL for minutes does not look dead
    def keep_leases() -> None:
        log.warning("%s is ready, with %d process(es)", name, processes)
        while True:
            ending = stopped.is_set()
            try:
                stuck = pool.own_executor(broker.app).storage.jobs.report_alive(name, 0 if ending else processes)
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

    stopped, keeper = threading.Event(), threading.Thread(target=keep_leases, daemon=True)
    signals.worker_ready.connect(start)
    quiet = dict.fromkeys(("quiet", "without_gossip", "without_mingle", "without_heartbeat"), True)
    try:
        broker.app.Worker(
            hostname=name, concurrency=processes, queues=[broker.queue], loglevel="WARNING", **quiet
        ).start()
    finally:
        stopped.set()
        if keeper.is_alive():
            keeper.join(5)
