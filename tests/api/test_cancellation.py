import threading
import time

import pytest

import targets


def test_another_thread_stops_a_request_and_its_finished_rows_are_kept(store, cat):
    @store.calculator
    def slow(mag):
        time.sleep(len(mag) * 1e-3)
        return mag

    cancellation = targets.Cancellation()

    def cancel_once_rows_are_stored():
        while not any(job.rows_done for job in store.jobs()):
            time.sleep(0.05)
        cancellation.cancel()

    threading.Thread(target=cancel_once_rows_are_stored, daemon=True).start()
    with cancellation, pytest.raises(targets.TargetsError, match="was cancelled"):
        cat.pull(["slow"]).process()
    assert [job.state for job in store.jobs(ended=True)] == ["cancelled"]
    assert cat.pull(["slow"], limit=1).process().reused == {"slow": 1}


@pytest.mark.parametrize("work", [lambda cat: cat.count(), lambda cat: cat.histogram("mag").grid()])
def test_it_holds_for_later_requests_in_its_block_alone(cat, work):
    with targets.Cancellation() as cancellation:
        cancellation.cancel()
        with pytest.raises(targets.TargetsError, match="the request was cancelled"):
            work(cat)
    assert cat.count() == 20_000
