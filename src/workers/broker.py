"""The Celery app. A message is a task's id: SQL holds all the rest, so a lost or repeated one does no harm."""

from typing import Any

from targets.errors import TargetsError
from targets.extras import importing_extra
from targets.passwords import without_password

TASK = "targets.compute"
INTERACTIVE, BATCH = 0, 6  # on Redis, the lower comes first


class BrokerDownError(TargetsError):
    pass


class Broker:
    def __init__(self, url: str, store_id: str) -> None:
        with importing_extra("teams", "a broker"):
            import redis  # noqa: F401  Celery would miss it only when it connects
            from celery import Celery
        self._url, self.queue = url, f"targets-{store_id}"
        self.app: Any = Celery("targets", set_as_current=False, fixups=[])
        self.app.conf.update(
            # Unlike broker_url, these two are not overridden by CELERY_BROKER_URL
            broker_read_url=url,
            broker_write_url=url,
            broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 5, "socket_keepalive": True},
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            accept_content=["json"],
            task_default_queue=self.queue,
            task_ignore_result=True,
            # A process holds only the task that it runs, so an urgent one is the next to start. Late acknowledgement
            # would do that too, but one that fails while Redis restarts costs the worker that process for good.
            worker_disable_prefetch=True,
            worker_enable_prefetch_count_reduction=False,
            worker_enable_remote_control=False,
            worker_redirect_stdouts=False,
        )

    def send(self, task_id: str, priority: int, seconds: float) -> None:
        """`seconds` is how long the worker may go on with it."""
        self._connected(
            lambda producer: self.app.send_task(
                TASK, (task_id, seconds), priority=priority, producer=producer, retry=False
            )
        )

    def check(self) -> None:
        self._connected(lambda producer: producer.channel.client.ping())

    def close(self) -> None:
        self.app.close()

    def _connected(self, step: Any) -> None:
        for last_try in (False, True):  # a pooled connection may date from before a restart
            try:
                with self.app.producer_or_acquire() as producer:
                    try:
                        producer.connection.ensure_connection(max_retries=0)
                        step(producer)
                        return
                    except Exception:
                        producer.connection.collect()
                        raise
            except Exception as error:
                if last_try:
                    cause = without_password(str(error), of=self._url)
                    raise BrokerDownError(f"cannot reach the broker {without_password(self._url)}: {cause}") from None
