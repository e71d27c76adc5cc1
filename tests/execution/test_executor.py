import os
import signal
import subprocess
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from counting import PROBE, note
from programs import finish, run, start, wait_until

from targets import CalculatorError, TargetsError
from targets.execution import chunks
from targets.threads import core_count

several_cores = pytest.mark.skipif(core_count() < 2, reason="needs two cores")
SLOW = """
    import os, sys, time, targets
    from counting import note

    os.environ["PAUSE"] = sys.argv[1]  # not captured, so the same calculator can go on quickly
    store = targets.open("store")
    with open("starts.log", "a") as log:
        log.write("started\\n")

    @store.calculator
    def slow(id):
        note("rows.log", len(id))
        time.sleep(len(id) * float(os.environ["PAUSE"]))
        return id * 3

    print(store["survey"].pull(["slow"]).to_table()["slow"].sum())
"""


def is_running(process_id):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@several_cores
def test_long_work_goes_to_several_processes_without_a_main_guard(cat, counter, tmp_path):
    assert int(run(tmp_path, SLOW, 2e-4)) == 3 * sum(range(20_000))
    calls = counter.calls()
    assert len({process for _, process in calls}) > 1
    assert sum(rows for rows, _ in calls) <= 20_000 + PROBE
    assert (tmp_path / "starts.log").read_text() == "started\n"


def test_short_work_starts_no_process(store, cat, counter):
    log = counter.log
    store.calculator(lambda id: note(log, len(id)) or id * 3, provides="quick")
    cat.pull(["quick"]).process()
    assert {process for _, process in counter.calls()} == {os.getpid()}


@several_cores
@pytest.mark.parametrize(("fault", "message"), [("raise", "raised KeyError: 'lost'"), ("die", "ended its process")])
def test_a_fault_in_a_worker_reaches_the_caller(store, cat, fault, message):
    here = os.getpid()

    @store.calculator
    def faulty(id):
        if os.getpid() != here:
            if fault == "die":
                os._exit(7)
            raise KeyError("lost")
        time.sleep(len(id) * 1e-3)
        return id

    with pytest.raises(CalculatorError, match=f"'faulty', on .*{message}") as caught:
        cat.pull(["faulty"]).process()
    assert fault == "die" or "raise KeyError" in caught.value.__notes__[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_stops_the_work_and_keeps_what_finished(store, cat, counter, tmp_path, monkeypatch, how):
    process = start(tmp_path, SLOW, 0.01)
    wait_until(lambda: counter.path.exists() and len(counter.path.read_text().splitlines()) > 25)
    process.send_signal(how)
    _, errors = process.communicate(timeout=20)  # the whole job takes 100 s or more
    calls = counter.calls()
    assert how == signal.SIGKILL or errors.strip().endswith("KeyboardInterrupt")
    wait_until(lambda: not any(is_running(worker) for _, worker in calls), 10)

    monkeypatch.setenv("PAUSE", "0")
    monkeypatch.chdir(tmp_path)
    report = cat.pull(["slow"]).process()
    unfinished = (core_count() + 1) * (1 if how == signal.SIGINT else 3)
    assert report.reused["slow"] >= max(sum(sorted(rows for rows, _ in calls)[:-unfinished]) - PROBE, 1)
    assert sorted(cat.pull(["slow"]).to_arrow()["slow"].to_pylist()) == list(range(0, 60_000, 3))


def test_ctrl_c_does_not_wait_for_a_calculator_that_hangs(cat, counter, tmp_path):
    process = start(tmp_path, SLOW, 100)
    wait_until(counter.path.exists)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=20)[1].strip().endswith("KeyboardInterrupt")


def test_a_local_job_is_listed_and_can_be_cancelled_from_elsewhere(store, cat):
    store.calculator(lambda id: time.sleep(len(id) * 0.01) or id, provides="endless")
    jobs = store._storage.jobs
    with ThreadPoolExecutor(1) as pool:
        request = pool.submit(cat.pull(["endless"]).process)
        wait_until(lambda: any(job.rows_done for job in jobs.listing()))
        (job,) = jobs.listing()
        assert (job.title, job.state, job.rows_total) == ("endless", "running", 20_000)
        jobs.cancel(job.id[:8])
        with pytest.raises(TargetsError, match=f"the job {job.id[:12]} was cancelled"):
            request.result(10)
    assert [job.state for job in jobs.listing()] == ["cancelled"]


def test_long_work_shows_progress(store, cat, capfd, monkeypatch):
    monkeypatch.setenv("TARGETS_PROGRESS", "1")
    store.calculator(lambda id: time.sleep(len(id) * 1e-3) or id, provides="patient")
    cat.pull(["id"]).process()
    assert capfd.readouterr().err == ""
    cat.pull(["patient"], limit=1500).process()
    assert "patient: " in capfd.readouterr().err


def test_a_calculator_need_not_be_thread_safe(store, cat, monkeypatch):
    monkeypatch.setattr(chunks, "MOST_ROWS", 500)
    scratch = np.zeros(20_000)

    @store.calculator
    def reusing(id):
        scratch[: len(id)] = id
        time.sleep(0.001)
        return scratch[: len(id)]

    table = cat.pull(["id", "reusing"]).to_table()
    np.testing.assert_array_equal(table["reusing"], table["id"])


def test_streaming_holds_a_few_chunks_and_not_the_result(store, monkeypatch):
    rows = 2_000_000
    cat = store.ingest(pa.table({"x": np.arange(rows, dtype=float)}))
    store.calculator(lambda x: x + 1, provides="y")
    cat.pull(["y"], limit=10).process()
    monkeypatch.setattr(chunks, "MOST_ROWS", 20_000 // core_count())
    tracemalloc.start()
    total = sum(batch["z"].sum().as_py() for batch in cat.pull(["2 * y AS z"]).to_batches())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == rows * (rows + 1)
    assert peak < rows * 8 / 2


def test_a_forked_child_can_use_a_calculator_that_was_running_and_handles_can_be_sent(cat, tmp_path):
    code = """
        import multiprocessing, os, threading, time, targets
        store, parent = targets.open("store"), os.getpid()

        @store.calculator
        def held(id):
            if os.getpid() == parent:
                open("running", "w").close()
                time.sleep(100)
            return id

        first = store["survey"].pull(["held"], where="id < 10", save=False)
        threading.Thread(target=store["survey"].pull(["held"], where="id = 99").process, daemon=True).start()
        while not os.path.exists("running"):
            time.sleep(0.01)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(targets.Catalog.to_arrow, [first]).get(30)["held"].to_numpy().sum())
    """
    assert run(tmp_path, code) == "45"


@pytest.mark.both_databases
def test_threads_share_a_store_and_compute_no_row_twice(store, cat, survey, counter):
    log = counter.log
    store.calculator(lambda mag: note(log, len(mag)) or mag * 2, provides="doubled")
    cat.pull(["doubled"], where="ra < 1").process()

    def work(step):
        store.define(f"shifted{step}", f"doubled + {step}")
        store[f"part{step}"] = cat.pull(
            [f"shifted{step} AS y"], where=f"ra BETWEEN {step} AND {step + 99}", order_by="id"
        )
        return store[f"part{step}"].to_arrow()["y"]

    with ThreadPoolExecutor(8) as pool:
        for step, found in enumerate(pool.map(work, range(32))):
            inside = (survey["ra"] >= step) & (survey["ra"] <= step + 99)
            np.testing.assert_array_equal(found, survey["mag"][inside] * 2 + step)
    assert counter.take() <= (survey["ra"] <= 130).sum() + PROBE


@pytest.mark.both_databases
def test_processes_create_and_share_a_store(survey, tmp_path, database):
    survey.write(tmp_path / "survey.fits")
    code = """
        import sys, targets
        store, me = targets.open("shared"), int(sys.argv[1])
        cat = store.ingest("survey.fits", name="survey")
        store.calculator(lambda id: id * 2, provides="doubled")
        for step in range(me, me + 20):
            store[f"{me}-{step}"] = part = cat.pull(["doubled"], where=f"id - {step * 500} BETWEEN 0 AND 999")
            assert sorted(part.to_arrow()["doubled"].to_pylist()) == list(range(step * 1000, step * 1000 + 2000, 2))
    """
    for process in [start(tmp_path, code, me, name=f"user{me}.py") for me in range(4)]:
        finish(process)
    assert run(tmp_path, "import targets; print(len(list(targets.open('shared'))))") == "81"


@pytest.mark.parametrize("where", ["n < 0", "n < 2"])
def test_a_built_in_keeps_its_type_in_a_file_where_it_has_no_value(store, tmp_path, where):
    @store.calculator
    def doubled(n):
        return 2 * n

    cat = store.ingest(pa.table({"n": [0, 1, 2], "redshift": [None, None, 0.1]}))
    cat.pull(["doubled", "comoving_distance"], where).write(tmp_path / "few.parquet")
    written = pq.read_table(tmp_path / "few.parquet")["comoving_distance"]
    assert (written.type, written.to_pylist()) == (pa.float64(), [None] * int(where[-1]))
