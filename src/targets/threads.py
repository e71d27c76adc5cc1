"""Running steps on all cores, in order and in bounded memory."""

import itertools
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_IDLE = 4  # pools of a size
_idle: defaultdict[int, list[ThreadPoolExecutor]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle.clear)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    step: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    threads: int | None = None,
    ahead: int = 1,
    cancel: Callable[[], None] = lambda: None,
    helping: bool = False,
) -> Generator[Result, None, None]:
    """Each thread runs at most `ahead` steps before the consumer. `cancel` must make running steps end soon.

    With `helping`, the consumer's is one of the threads, which is a millisecond quicker. That suits short steps.
    """
    threads, items = threads or core_count(), iter(items)
    first = list(itertools.islice(items, 2 if threads > 1 else 0))
    if len(first) < 2:  # a small job pays for no thread
        yield from map(step, itertools.chain(first, items))
        return
    pending: deque[tuple[Future[Result], Item | None]] = deque()

    def submit(item: Item) -> None:
        pending.append((pool.submit(step, item), item if helping else None))

    def earliest() -> Result:
        for place in range(len(pending) if helping else 0):
            if pending[0][0].done():
                break
            if pending[place][0].cancel():  # no thread has begun it
                item, pending[place] = cast(Item, pending[place][1]), (own := Future[Result](), None)
                try:
                    own.set_result(step(item))
                except Exception as error:  # it waits for its turn, as another thread's would
                    own.set_exception(error)
                    break
        return pending.popleft()[0].result()

    with _borrowed(threads - helping, cancel) as pool:
        while first:
            submit(first.pop(0))
        for item in items:
            submit(item)
            if len(pending) > threads * ahead:
                yield earliest()
        while pending:
            yield earliest()


@contextmanager
def _borrowed(threads: int, cancel: Callable[[], None]) -> Iterator[ThreadPoolExecutor]:
    """A new thread starts late, and often on its parent's core, so pools are kept."""
    try:
        pool = _idle[threads].pop()
    except IndexError:
        pool = ThreadPoolExecutor(threads, thread_name_prefix="targets")
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        cancel()
        pool.shutdown()
        raise
    if threads <= core_count() and len(_idle[threads]) < _MOST_IDLE:
        _idle[threads].append(pool)
    else:
        pool.shutdown()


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
