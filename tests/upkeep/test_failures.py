"""Killed programs, full disks, and upkeep beside running work."""

import random
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from programs import finish, run, start

from targets.storage.segments import SegmentFolder

# Forks a child for each step, which then needs no imports. The child kills itself at its nth line of storage code.
KILLED_AT_A_LINE = """
    import os, random, signal, sys
    import numpy as np, pyarrow as pa, targets

    kind, rng = sys.argv[1], random.Random(7)

    def table(seed):
        values = np.random.default_rng(seed).uniform(0, 80, (3, 2000))
        return pa.table(dict(zip(("ra", "dec", "mag"), values)))

    def prepare(store, turn):
        if kind == "gc":
            store.gc(budget=0)
            store.gc(budget="default")
            for rest in range(4):
                store["base"].pull(["doubled"], where=f"mod(input_row, 4) = {rest}").process()
                store["base"].pull(["halved"], where=f"mod(input_row, 4) = {rest}").process()
            store._storage.cache.budget.save(store.status()["disk"]["cache"] - 1)
        if kind == "remove":
            store.ingest(table(turn), name=f"new{turn}").pull(["doubled"]).process()

    def act(store, turn):
        if kind == "ingest":
            store.ingest(table(turn), name=f"new{turn}")
        else:
            store.gc() if kind == "gc" else store.remove(f"new{turn}")

    def traced(store, turn, fatal):
        lines = 0
        watched = ("leases.py", "segments.py", "fragments.py", "merging.py", "collection.py", "statements.py")

        def trace(frame, event, _):
            nonlocal lines
            if frame.f_code.co_filename.endswith(watched) and frame.f_code.co_name not in ("_compiled", "_now"):
                lines += 1
                if lines == fatal:
                    os.kill(os.getpid(), signal.SIGKILL)
                return trace

        sys.settrace(trace)
        act(store, turn)
        sys.settrace(None)
        return lines

    with targets.open("store") as store:
        store.ingest(table(0), name="base")
        store.calculator(lambda mag: mag * 2, provides="doubled")
        store.calculator(lambda mag: mag / 2, provides="halved")
        prepare(store, 1)
        lines, killed, turns = traced(store, 1, None), 0, 20
        for turn in range(turns):
            prepare(store, turn + 2)
            fatal = int((turn + rng.random()) / turns * lines) + 1
            store.close()
            if not (child := os.fork()):
                traced(store, turn + 2, fatal)
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -signal.SIGKILL)
            killed += status != 0
            assert store.verify().clean
            store.gc()
            found = store.verify()
            assert found.clean
            assert len(os.listdir("store/segments")) == found.segments
            assert len(list(store.folder.glob("fragments/*/*"))) == found.fragments
            assert set(os.listdir("store/staging")) <= {"lock", "readers"}
            for name in {"base", f"new{turn + 2}"} & set(store):
                result = store[name].pull(["mag", "doubled"]).to_table()
                assert len(result) == 2000 and (result["doubled"] == result["mag"] * 2).all()
        print(killed)
"""


@pytest.mark.both_databases
@pytest.mark.parametrize("kind", ["ingest", "gc", "remove"])
def test_a_kill_at_any_moment_leaves_a_sound_store_that_gc_tidies(database, kind, tmp_path):
    assert int(run(tmp_path, KILLED_AT_A_LINE, kind)) >= 15


@pytest.mark.both_databases
def test_an_ingest_killed_between_its_files_and_its_row_is_cleared(store, tmp_path):
    code = """
        import os, signal, pyarrow as pa, targets
        from targets.storage.registry import Registry

        Registry.add_catalog = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        targets.open("store").ingest(pa.table({"x": [1, 2]}), name="a")
    """
    with start(tmp_path, code) as process:
        assert process.wait() == -signal.SIGKILL
    assert len(list(store.folder.glob("segments/*"))) == 1
    assert store.gc().leases == 1
    assert not list(store.folder.glob("segments/*"))


@pytest.mark.both_databases
def test_eight_processes_pull_overlapping_selections_while_gc_runs(store, doubled, tmp_path):
    code = """
        import os, random, numpy as np, targets
        from targets import Store

        def work(seed):
            rng = random.Random(seed)
            with targets.open("store") as store:
                for _ in range(12):
                    low = rng.randrange(18_000)
                    found = store["survey"].pull(["mag", "doubled"], where=f"id >= {low} AND id < {low} + 2000")
                    mag, doubled = (np.asarray(each.to_pylist()) for each in found.to_arrow().columns)
                    assert len(mag) == 2000 and (doubled == mag * 2).all()

        children = []
        for seed in range(8):
            if not (child := os.fork()):
                work(seed)
                os._exit(0)
            children.append(child)
        assert not any([os.waitpid(child, 0)[1] for child in children])
    """
    process, done = start(tmp_path, code), []

    def collect(rng):
        while process.poll() is None:
            done.append(store.gc(budget=rng.choice(["40kB", "1GB", "1GB"])))
            time.sleep(0.03)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(collect, map(random.Random, range(2))))
    finish(process)
    assert sum(each.merged for each in done) and sum(each.evicted for each in done)
    assert store.verify().clean
    doubled()


@pytest.mark.both_databases
def test_gc_during_an_ingest_takes_nothing_of_it(store, survey, monkeypatch):
    publish, collectors = SegmentFolder.publish, []

    def with_gc(self, segment, written, lease, commit):
        def late_commit():
            collectors.append(threading.Thread(target=store.gc))
            collectors[0].start()
            time.sleep(0.2)
            commit()

        assert store.gc().leases == 0
        publish(self, segment, written, lease, late_commit)

    monkeypatch.setattr(SegmentFolder, "publish", with_gc)
    assert len(store.ingest(survey).to_arrow()) == len(survey)
    collectors[0].join()
    assert store.verify().clean


ON_A_SMALL_DISK = """
    import os, numpy as np, pyarrow as pa, pytest, targets

    def table(rows):
        return pa.table({"mag": np.random.default_rng(1).normal(size=rows)})

    def check(gain):
        found = cat.pull(["mag", "scaled"], parameters={"gain": gain}).to_table()
        assert (found["scaled"] == found["mag"] * gain).all()

    def tidy():
        found = store.verify()
        assert found.clean and len(list(store.folder.glob("fragments/*/*"))) == found.fragments
        assert len(os.listdir("disk/store/segments")) == 1
        assert set(os.listdir("disk/store/staging")) <= {"lock", "readers"}

    store = targets.open("disk/store")
    cat = store.ingest(table(50_000), name="a")
    store.calculator(lambda mag, *, gain: mag * gain, provides="scaled")
    with pytest.raises(targets.TargetsError, match="No space left.*nothing was ingested"):
        store.ingest(table(2_000_000), name="b")
    tidy()
    for gain in range(12):  # the default budget holds
        check(gain)
    disk = store.status()["disk"]
    assert disk["cache"] <= disk["budget"]

    store.gc(budget="1GB")
    for gain in range(12, 50):  # a budget larger than the disk does not fill it
        check(gain)
    tidy()

    def fill():
        with open("disk/filler", "ab", buffering=0) as filler, pytest.raises(OSError):
            while True:
                filler.write(bytes(4096))

    fill()
    assert store.gc(budget=0).cache_bytes == 0
    store.gc(budget="default")
    fill()
    with pytest.raises(targets.TargetsError, match="No space left|disk is full"):
        check(99)
    os.remove("disk/filler")
    check(99)
    tidy()
"""


@pytest.mark.both_databases
def test_a_full_disk_gives_a_clear_error_or_evicts_and_leaves_no_partial_file(database, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "program.py").write_text(textwrap.dedent(ON_A_SMALL_DISK))

    def on_a_small_disk(*command):
        script = 'mount -t tmpfs -o size=12m tmpfs disk && exec "$@"'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    if not shutil.which("unshare") or on_a_small_disk("true").returncode:
        pytest.skip("needs to mount a tmpfs in a namespace")
    done = on_a_small_disk(sys.executable, "program.py")
    assert done.returncode == 0, done.stderr
