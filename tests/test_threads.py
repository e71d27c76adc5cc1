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


@pytest.mark.parametrize("helping", [False, True])
def test_the_earliest_failure_is_raised_after_the_results_before_it(helping):
    begun = threading.Event()

    def items():
        yield from (0, 1)
        begun.wait()  # so that the first is another thread's
        yield from (2, 3)

    def step(item):
        begun.set()
        time.sleep({0: 0.03, 1: 0.01}.get(item, 0))
        if item:
            raise ValueError(item)
        return "sound"

    results = ordered_map(step, items(), threads=2, ahead=2, helping=helping)
    assert next(results) == "sound"
    with pytest.raises(ValueError, match="1"):
        next(results)


def test_few_pools_are_kept_after_many_were_in_use(monkeypatch):
    monkeypatch.setattr("targets.threads.core_count", lambda: 2)
    before, maps = threading.active_count(), [ordered_map(abs, range(9)) for _ in range(20)]
    assert [next(each) for each in maps] == [0] * 20
    assert [sum(each) for each in maps] == [36] * 20
    assert threading.active_count() <= before + 8
