import threading
import time

import pytest

from targets.threads import ordered_map


@pytest.mark.parametrize("helping", [False, True])
def test_results_keep_their_order_and_only_a_helping_consumer_takes_steps(helping):
    def step(item):
        time.sleep(0.002 * (item % 3))
        return item, threading.get_ident()

    items, threads = zip(*ordered_map(step, range(20), threads=2, ahead=3, helping=helping), strict=True)
    assert items == tuple(range(20))
    assert len(set(threads)) == 2
    assert (threading.get_ident() in threads) == helping


@pytest.mark.parametrize("helping", [False, True])
def test_after_a_failure_no_step_is_left_running(helping):
    running, stop = set(), threading.Event()

    def step(item):
        if item == 0:
            time.sleep(0.02)
            raise ValueError("the first")
        running.add(item)
        stop.wait(0.1)
        running.remove(item)

    with pytest.raises(ValueError, match="the first"):
        list(ordered_map(step, range(4), threads=2, cancel=stop.set, helping=helping))
    assert stop.is_set()
    assert not running
