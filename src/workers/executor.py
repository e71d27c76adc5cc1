"""The executor that has missing rows computed by workers."""

import threading
from collections import defaultdict
from typing import Any

from targets.errors import TargetsError
from targets.execution.computation import Computation
from targets.execution.executor import Executor
from targets.execution.job import Job
from targets.passwords import without_password
from targets.planning.transient import Partial
from targets.storage.folder import Storage
from workers.broker import Broker
from workers.dispatch import Cost, RemoteComputation


class CeleryExecutor(Executor):
    def __init__(self, storage: Storage, url: str) -> None:
        super().__init__(storage)
        self._url, self._connecting = url, threading.Lock()
        self._broker: Broker | None = None
        self._costs: defaultdict[str, Cost] = defaultdict(Cost)

    def computation(self, partial: Partial, job: Job) -> Computation:
        return RemoteComputation(partial, self.storage, job, self._connect, self._costs[partial.stored.key])

    def broker_status(self) -> dict[str, Any]:
        status = {"url": without_password(self._url), "reachable": True}
        try:
            self._connect().check()
        except TargetsError:
            status["reachable"] = False
        return status

    def close(self) -> None:
        super().close()
        if self._broker:
            self._broker.close()

    def _connect(self) -> Broker:
        """Late, so that a request whose values are stored never touches it."""
        with self._connecting:
            self._broker = self._broker or Broker(self._url, self.storage.id)
            return self._broker
