"""Running steps on all cores, in order and in bounded memory."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    step: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    threads: int | None = None,
    ahead: int = 1,
    cancel: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Each thread runs at most `ahead` steps before the consumer. `cancel` must make running steps end soon."""
    threads, items = threads or core_count(), iter(items)
    first = list(itertools.islice(items, 2 if threads > 1 else 0))
    if len(first) < 2:  # a small job pays for no thread
        yield from map(step, itertools.chain(first, items))
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="targets") as pool:
        try:
            while first:
                pending.append(pool.submit(step, first.pop(0)))
            for item in items:
                pending.append(pool.submit(step, item))
                if len(pending) > threads * ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            cancel()
            raise


def in_background(name: str, step: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread, so that neither Ctrl-C nor the program's end waits for it."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
