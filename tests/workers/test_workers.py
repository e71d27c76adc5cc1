"""Real PostgreSQL, Redis and workers. Each test ends with the right answer and a store that verifies."""

import json
import os
import pickle
import signal
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
import redis as redis_client
import servers
from click.testing import CliRunner
from counting import PROBE, note
from programs import environment, finish, start, wait_until

import targets
from targets import CalculatorError, TargetsError
from targets.cli import main
from workers import flight
from workers.broker import Broker

pytestmark = pytest.mark.team
TRIPLED = list(range(0, 60_000, 3))
SHORTEN_LEASES = "UPDATE tasks SET lease_until = lease_until - 8 WHERE worker IS NOT NULL"


@pytest.fixture
def team(store, cat, redis, counter, monkeypatch):
    """A store that sends its work to the broker, with a calculator that takes 4 s for all rows."""
    log = counter.log

    @store.calculator
    def slow(id, *, pause=2e-4):
        note(log, len(id))
        time.sleep(len(id) * pause)
        return id * 3

    monkeypatch.setenv("TARGETS_BROKER", redis.url)
    with targets.open(store.folder) as opened:
        yield opened
    result = CliRunner().invoke(main, ["--store", str(store.folder), "verify"])
    assert result.exit_code == 0, result.output


@pytest.fixture
def hire(team):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(servers.Worker(team.folder, *arguments, **options))


@pytest.fixture
def background():
    with ThreadPoolExecutor(4) as pool:
        yield pool.submit


def values(store, **request):
    return sorted(store["survey"].pull(["slow"], **request).to_arrow()["slow"].to_pylist())


def in_mid_job(counter):
    wait_until(lambda: counter.path.exists() and len(counter.path.read_text().splitlines()) > 14)


def queued(redis, store):
    with redis_client.Redis.from_url(redis.url) as client:
        keys = [key for key in client.keys(f"targets-{store._storage.id}*") if client.type(key) == b"list"]
        return [json.loads(message) for key in keys for message in client.lrange(key, 0, -1)]


def test_a_worker_whose_processes_start_afresh_as_on_macos_computes(team, hire, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import billiard.context as c; c._default_context._default_context = c._default_context.get_context('spawn')"
    )
    worker = hire(1, PYTHONPATH=os.pathsep.join([str(tmp_path), environment()["PYTHONPATH"]]))
    assert values(team, where="id < 100") == TRIPLED[:100]
    assert any("spawn_main" in " ".join(child.cmdline()) for child in psutil.Process(worker.process.pid).children())


def test_rows_are_computed_on_workers_once_and_then_without_the_broker(team, hire, counter, monkeypatch):
    hire(1), hire(1)
    report = team["survey"].pull(["slow"]).process()
    calls = counter.calls()
    assert report.computed == {"slow": 20_000} and sum(rows for rows, _ in calls) <= 20_000 + PROBE
    assert len({process for _, process in calls} - {os.getpid()}) == 2
    with targets.open(team.folder, broker=f"redis://127.0.0.1:{servers.free_port()}") as colleague:
        assert values(colleague) == TRIPLED


def test_two_people_who_ask_at_once_cause_one_computation(team, hire, counter, background):
    hire(2)
    with targets.open(team.folder) as colleague, targets.open(team.folder, broker="") as on_a_laptop:
        team["survey"].pull(["slow"], limit=10).process()
        answers = [background(values, each) for each in (team, colleague, on_a_laptop)]
        assert [answer.result() for answer in answers] == [TRIPLED] * 3
    assert counter.take() <= 20_000 + PROBE


def test_an_interactive_request_overtakes_batch_ones(team, hire, counter, background):
    hire(1)
    batches = [background(values, team, parameters={"pause": pause}) for pause in (0.002, 0.0021, 0.0022)]
    jobs = team._storage.jobs
    wait_until(lambda: sum(len(jobs.tasks(job.id)) for job in jobs.listing()) >= 6)
    ahead = {task for job in jobs.listing() for task in jobs.tasks(job.id)}
    assert values(team, where="id < 5") == TRIPLED[:5]
    assert len(ahead & {task for job in jobs.listing() for task in jobs.tasks(job.id)}) >= 3
    for job in jobs.listing():
        if job.state == "running":
            assert CliRunner().invoke(main, ["--store", str(team.folder), "cancel", job.id[:8]]).exit_code == 0
    for batch in batches:
        with pytest.raises(TargetsError, match="was cancelled"):
            batch.result(10)
    time.sleep(2.5)  # the task that was running ends
    counter.take()
    time.sleep(1)
    assert counter.take() == 0


def test_cancelling_frees_a_worker_whose_calculator_hangs(team, hire, counter, background):
    hire(1)
    stuck = background(values, team, parameters={"pause": 100})
    wait_until(counter.path.exists)
    team.cancel(team.jobs()[0].id)
    with pytest.raises(TargetsError, match="was cancelled"):
        stuck.result(10)
    assert values(team, where="id < 5") == TRIPLED[:5]


def test_a_budget_too_small_for_a_whole_catalog_calculator_is_an_error_and_not_a_loop(team, hire, counter, survey):
    log = counter.log
    team.calculator(lambda mag: note(log, 1) or mag - mag.mean(), provides="centred", scope="catalog")
    team.gc(budget=0)
    hire(1)
    with pytest.raises(TargetsError, match="the cache's budget"):
        team.ingest(survey[:50], "survey", append=True).pull(["centred"]).process()
    assert counter.take() == 2


def test_any_text_in_an_exception_ends_its_job(team, hire):
    @team.calculator
    def garbled(id):
        raise ValueError("bad" + chr(0) + chr(0xDCFF))

    hire(1)
    with pytest.raises(CalculatorError, match="ValueError: bad"):
        team["survey"].pull(["garbled"]).process()
    assert [job.state for job in team._storage.jobs.listing()] == ["failed"]


def test_a_url_is_not_taken_for_a_folder(team, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = os.environ["TARGETS_DATABASE"]
    for arguments in (["--store", str(team.folder), "backup", url], ["--store", url, "status"]):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 1 and "not a URL" in result.output and servers.PASSWORD not in result.output


def test_without_a_worker_a_request_says_so_and_its_message_held_only_an_id(team, redis):
    started = time.monotonic()
    with pytest.raises(TargetsError, match="no worker is up"):
        values(team)
    assert time.monotonic() - started < 15
    message = queued(redis, team)[0]
    (task_id, _), keywords, _ = json.loads(b64decode(message["body"]))
    assert (message["content-type"], len(task_id), keywords) == ("application/json", 32, {})
    assert [job.state for job in team._storage.jobs.listing()] == ["failed"]


@pytest.mark.parametrize("login", [":{}", ":{}#x", ":{}/x", "{}"])
def test_with_the_broker_down_a_request_says_so_without_the_password(team, login):
    url = f"redis://{login.format(servers.PASSWORD)}@127.0.0.1:{servers.free_port()}/0"
    with (
        targets.open(team.folder, broker=url) as store,
        pytest.raises(TargetsError, match="cannot reach the broker") as caught,
    ):
        values(store)
    assert servers.PASSWORD not in str(caught.value)


def test_workers_on_another_broker_are_noticed(team, hire, redis, monkeypatch):
    monkeypatch.setattr(flight, "FIRST_PATIENCE", 0.3)
    hire(1, TARGETS_BROKER=redis.url[:-1] + "5")
    with pytest.raises(TargetsError, match="use the same broker"):
        values(team)


def test_an_exception_reaches_the_caller_with_its_traceback(team, hire):
    @team.calculator
    def fragile(id):
        raise ValueError("no such luck")

    hire(1)
    with pytest.raises(CalculatorError, match=r"'fragile', on 16 rows .*ValueError: no such luck") as caught:
        team["survey"].pull(["fragile"]).process()
    assert "in fragile\n    raise ValueError(" in caught.value.__notes__[0]


def test_a_task_that_keeps_killing_its_worker_fails_after_a_few_tries(team, hire, counter):
    log = counter.log
    team.calculator(lambda id: note(log, 1) or os._exit(1), provides="deadly")
    hire(1)
    with pytest.raises(CalculatorError, match="'deadly' ended its worker's process 3 times"):
        team["survey"].pull(["deadly"]).process()
    assert counter.take() == 3
    assert values(team, where="id < 5") == TRIPLED[:5]


def test_a_worker_with_other_libraries_says_so_and_files_nothing(team, hire, tmp_path, counter):
    (info := tmp_path / "other" / "numpy-0.1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: numpy\nVersion: 0.1\n")
    odd = hire(1, PYTHONPATH=str(info.parent))
    with pytest.raises(TargetsError, match=r"cannot compute 'slow': it has numpy 0\.1 \(here "):
        values(team)
    assert "other library versions" in odd.output()
    assert counter.take() == 0 and not list(team.folder.glob("fragments/*/*"))
    hire(1)
    assert values(team, where="id < 500") == TRIPLED[:500]


def test_a_task_delivered_twice_runs_once(team, hire, counter, monkeypatch):
    send = Broker.send
    monkeypatch.setattr(Broker, "send", lambda *arguments: [send(*arguments) for _ in range(2)])
    hire(2)
    assert values(team) == TRIPLED
    assert counter.take() <= 20_000 + PROBE


@pytest.mark.parametrize("fault", ["child", "worker", "redis", "postgresql"])
def test_a_job_survives_a_failure_in_its_midst(team, hire, counter, background, redis, postgresql, fault):
    first = hire(1)
    answer = background(values, team)
    in_mid_job(counter)
    if fault == "child":
        os.kill(counter.calls()[-1][1], signal.SIGKILL)
    elif fault == "worker":
        first.kill()
        # As if most of its lease had passed
        team._storage.database.write(lambda link: link.command(SHORTEN_LEASES))
        hire(1)
    else:
        server = redis if fault == "redis" else postgresql
        server.stop()
        time.sleep(1)
        server.start()
    assert not answer.done()
    assert answer.exception(40) is None, first.output()
    assert answer.result() == TRIPLED
    assert servers.PASSWORD not in first.output()


def test_a_killed_clients_rows_are_kept_and_the_rest_is_left_to_the_next(team, hire, counter, tmp_path):
    hire(1)
    client = start(tmp_path, "import targets; targets.open('store')['survey'].pull(['slow']).process()")
    in_mid_job(counter)
    client.kill()
    client.communicate()
    report = team["survey"].pull(["slow"]).process()
    assert 0 < report.reused["slow"] < 20_000
    assert values(team) == TRIPLED


def test_a_worker_stops_on_sigterm_and_signs_off(team, hire):
    worker = hire(1)
    worker.process.terminate()
    assert worker.process.wait(20) == 0
    assert team._storage.jobs.workers() == {}


def test_a_pickle_holds_no_password_from_the_environment(team, monkeypatch):
    pickled = pickle.dumps([team, team["survey"]])
    assert servers.PASSWORD.encode() not in pickled
    store, cat = pickle.loads(pickled)
    assert store.status()["broker"]["reachable"] and cat.count() == 20_000
    with monkeypatch.context() as elsewhere, pytest.raises(TargetsError, match="set TARGETS_DATABASE"):
        elsewhere.delenv("TARGETS_DATABASE")
        pickle.loads(pickled)


def test_no_password_reaches_the_store(team, hire, postgresql, tmp_path):
    hire(1)
    finish(start(tmp_path, "import targets; targets.open('store')['survey'].pull(['slow'], limit=9).process()"))
    dump = servers.subprocess.run(
        [servers.program("pg_dump"), os.environ["TARGETS_DATABASE"]], capture_output=True
    ).stdout
    files = b"".join(path.read_bytes() for path in team.folder.rglob("*") if path.is_file())
    assert b"slow" in dump and servers.PASSWORD.encode() not in dump + files


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://team:hunter2@127.0.0.1:{port}/none",
        "postgresql://team:hunter2@127.0.0.1:{closed}/none",
        "postgresql://team@127.0.0.1:{port}/none?password=hunter2",
        "postgresql://team:x@hunter2@127.0.0.1:{port}/none",
        "postgresql://team:hunter2@127.0.0.1:port/none",
        "postgresql://team:hunter2@127.0.0.1:{port}/none?port=x",
        "mysql://team:hunter2@127.0.0.1:{closed}/none",
    ],
)
def test_a_bad_database_is_a_clear_error_without_the_password(postgresql, tmp_path, url):
    with pytest.raises(TargetsError, match="database") as caught:
        targets.open(tmp_path / "new", database=url.format(port=postgresql.port, closed=servers.free_port()))
    assert "hunter2" not in str(caught.value) and caught.value.__cause__ is None
    assert not (tmp_path / "new").exists()
