"""One page's socket: requests come in, each cancels the one before it in its lane, and answers go out."""

import asyncio
import json
import logging
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, cast

from pydantic import ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

import targets
from explorer import messages
from explorer.desk import Desk, Visit
from explorer.turns import Task, Turns
from explorer.wire import Answer, packed

REQUESTS_PER_SECOND, BURST = 200, 200
_BAD_MESSAGE = 1008
_log = logging.getLogger(__name__)


class Conversation:
    def __init__(self, socket: WebSocket, desk: Desk) -> None:
        self._socket, self._visit, self._turns = socket, Visit(desk), Turns()
        self._lanes: dict[str, Task] = {}
        # Twice the lanes, since a cancelled step may take a moment to end
        self._threads = ThreadPoolExecutor(2 * messages.MOST_LANES, thread_name_prefix="explorer")
        self._loop, self._paid_until = asyncio.get_running_loop(), 0.0

    async def hold(self) -> None:
        """Until the page goes. Its work ends with it."""
        try:
            await self._socket.accept()
            while (event := await self._socket.receive())["type"] == "websocket.receive":
                if not await self._take(event.get("text") or ""):
                    await self._socket.close(_BAD_MESSAGE, "not a list of requests, or too many at once")
                    return
        finally:
            for task in self._lanes.values():
                self._turns.cancel(task)
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def _take(self, text: str) -> bool:
        try:
            batch = [(str(each["lane"]), int(each["id"]), json.dumps(each)) for each in json.loads(text)]
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return False
        if len({*self._lanes, *(lane for lane, _, _ in batch)}) > messages.MOST_LANES or len(batch) > BURST:
            return False
        await self._keep_rate(len(batch) or 1)
        for lane, _, _ in batch:  # all before any starts, to free the cores
            if earlier := self._lanes.get(lane):
                self._turns.cancel(earlier)
        for lane, id, document in batch:
            try:
                self._start(messages.Request.model_validate_json(document))
            except ValidationError as error:
                await self._send({"lane": lane, "id": id, "error": str(messages.refusal(error))})
        return True

    async def _keep_rate(self, requests: int) -> None:
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now - BURST / REQUESTS_PER_SECOND) + requests / REQUESTS_PER_SECOND
        if self._paid_until > now:
            await asyncio.sleep(self._paid_until - now)

    def _start(self, request: messages.Request) -> None:
        if earlier := self._lanes.get(request.lane):
            self._turns.cancel(earlier)
        self._lanes[request.lane] = task = Task(request.urgent)
        if request.ask:
            self._visit.note(request)
            self._turns.line_up(task)
            self._threads.submit(self._work, task, request)

    def _work(self, task: Task, request: messages.Request) -> None:
        def reply(answer: Answer) -> None:
            if not task.cancellation.is_cancelled:
                sending = self._send(answer | {"lane": request.lane, "id": request.id})
                with suppress(CancelledError):  # waiting for it keeps frames from piling up before a slow page
                    asyncio.run_coroutine_threadsafe(sending, self._loop).result()

        try:
            with task.cancellation, targets.quietly(), closing(cast(Any, self._visit.answers(request))) as answers:
                answer: Answer | None = {}
                while answer is not None and not answer.get("exact"):
                    with self._turns.step(task):
                        answer = None if task.cancellation.is_cancelled else next(answers, None)
                    if answer is not None:
                        reply(answer)
        except targets.TargetsError as error:
            reply({"error": str(error)})
        except Exception as error:
            if not task.cancellation.is_cancelled:
                _log.exception("a request of the explorer failed")
                reply({"error": f"{type(error).__name__}: {error}; the explorer's terminal has the details"})
        finally:
            self._turns.cancel(task)

    async def _send(self, answer: Answer) -> None:
        data = packed(answer)
        with suppress(WebSocketDisconnect, RuntimeError):  # the page has gone, which `hold` is about to learn
            await self._socket.send_bytes(data)
