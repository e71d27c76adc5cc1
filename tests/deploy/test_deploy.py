"""The files in deploy/ pass their validators, and the commands in them work, outside Docker, systemd and Slurm."""

import json
import os
import re
import shlex
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pytest
import servers
import yaml
from programs import wait_until
from servers import program

import targets

ROOT = Path(__file__).parents[2]
DEPLOY, BIN = ROOT / "deploy", Path(sys.executable).parent
DOCKERFILE, SLURM = DEPLOY / "Dockerfile", DEPLOY / "slurm" / "worker.sbatch"
PATH = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
PASSWORDS = {"POSTGRES_PASSWORD": "4f1c9a7e0b", "REDIS_PASSWORD": "d83b62c5aa"}
REQUIRED = PASSWORDS | {"TARGETS_STORE": "/srv/targets", "TARGETS_GID": "1500"}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def assert_silent(*command, **options):
    done = run(*command, **options)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def assignments(path):
    return re.findall(r"^(\w+)=(.*)$", path.read_text(), re.MULTILINE)


def filled(example, values, folder):
    """A copy of an example file, with its blanks filled in."""
    text = (DEPLOY / example).read_text()
    for name, value in values.items():
        text = text.replace(f"\n{name}=\n", f"\n{name}={value}\n")
    (copy := folder / "settings.env").write_text(text)
    return copy


def compose_config(values, folder):
    settings = filled("compose.env.example", values, folder)
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "--env-file", settings, "config"]
    return run(*command, env={"PATH": os.environ["PATH"], "HOME": str(folder)})


def instructions(keyword):
    return re.findall(rf"^{keyword} (.*)$", DOCKERFILE.read_text(), re.MULTILINE)


def native_unit(name, folder):
    """A copy of a unit, with this environment's program, and its own folders under `folder`."""
    text = (DEPLOY / "systemd" / name).read_text().replace("/opt/targets/bin", str(BIN))
    (copy := folder / name).write_text(text.replace("=/var/", f"={folder}/var/"))
    return copy


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    done = compose_config(REQUIRED, tmp_path_factory.mktemp("compose"))
    assert (done.returncode, done.stderr) == (0, "")
    return yaml.safe_load(done.stdout.replace("$$", "$"))["services"]


@contextmanager
def running(command, folder, variables, umask=0o077):
    with (folder / "log").open("a") as log:
        options = {"cwd": folder, "env": PATH | variables, "umask": umask, "start_new_session": True}
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print((folder / "log").read_text())


@contextmanager
def compose_redis(services, folder):
    program("redis-server")
    redis, port = services["redis"], servers.free_port()
    command = [*redis["command"], "--bind", "127.0.0.1", "--port", str(port)]
    with running(command, folder, redis["environment"]) as process:
        wait_until(lambda: servers.listens(port), 20)
        wait_until(lambda: redis_cli(port, redis["environment"], "ping") == "PONG", 20)
        yield process, port


def redis_cli(port, variables, *words):
    return run(program("redis-cli"), "-p", str(port), *words, env=variables).stdout.strip()


def assert_serves_a_pull_and_stops(worker, address, survey):
    with targets.open(*address) as store:
        wait_until(lambda: worker.poll() is not None or store._storage.jobs.workers())
        assert worker.poll() is None
        cat = store.ingest(survey, name="survey")

        @store.calculator
        def process_group(mag):
            return np.full(len(mag), os.getpgrp())

        table = cat.pull(["process_group"], where="mag < 17").to_table()
    assert len(table) == np.sum(survey["mag"] < 17)
    assert set(table["process_group"]) == {worker.pid}
    written = list((address[0] / "fragments").rglob("*"))
    assert written
    assert [path for path in written if not path.stat().st_mode & stat.S_IRGRP] == []
    assert [path for path in written if path.is_dir() and not path.stat().st_mode & stat.S_IWGRP] == []
    worker.terminate()
    assert worker.wait(30) == 0


@pytest.fixture
def member():
    """The test is a team's member too."""
    before = os.umask(0o002)
    yield
    os.umask(before)


@pytest.fixture
def team(tmp_path, postgresql, redis, member):
    """The address of a store that this process made, and the settings file for it."""
    address = tmp_path / "store", postgresql.new_database(), redis.url
    targets.open(*address).close()
    values = dict(zip(("TARGETS_STORE", "TARGETS_DATABASE", "TARGETS_BROKER"), address, strict=True))
    return address, filled("targets.env.example", values, tmp_path)


@pytest.mark.parametrize("example", ["compose.env.example", "targets.env.example"])
def test_the_examples_hold_no_values(example):
    assert {value for _, value in assignments(DEPLOY / example)} == {""}


@pytest.mark.parametrize("name", REQUIRED)
def test_compose_refuses_to_start_without(name, tmp_path):
    done = compose_config(REQUIRED | {name: ""}, tmp_path)
    assert done.returncode != 0
    assert name in done.stderr


def test_compose_publishes_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port.split(":")[0] if isinstance(port, str) else port.get("host_ip") for port in ports] == ["127.0.0.1"] * 2
    assert not any("network_mode" in service or service.get("privileged") for service in services.values())


def test_compose_keeps_passwords_in_the_environment(services):
    rest = json.dumps([service | {"environment": None} for service in services.values()])
    assert not any(password in rest for password in PASSWORDS.values())


def test_compose_workers_wait_for_healthy_servers_and_share_the_hosts_folder(services):
    worker = services["worker"]
    waits = {name: each["condition"] for name, each in worker["depends_on"].items()}
    assert waits == {"postgres": "service_healthy", "redis": "service_healthy"}
    [volume] = worker["volumes"]
    assert (volume["type"], volume["source"]) == ("bind", REQUIRED["TARGETS_STORE"])
    assert f"TARGETS_STORE={volume['target']}" in " ".join(instructions("ENV")).split()
    assert worker["group_add"] == [REQUIRED["TARGETS_GID"]]


def test_composes_redis_needs_its_password_hides_it_and_survives_a_restart(services, tmp_path):
    variables = services["redis"]["environment"]
    _, name, *check = services["redis"]["healthcheck"]["test"]
    with compose_redis(services, tmp_path) as (process, port):
        assert "NOAUTH" in redis_cli(port, {}, "ping")
        assert run(program(name), "-p", str(port), *check, env=variables).returncode == 0
        assert run(program(name), "-p", str(port), *check, env={}).returncode != 0
        assert PASSWORDS["REDIS_PASSWORD"] not in " ".join(process.args)
        assert redis_cli(port, variables, "rpush", "queue", "task") == "1"
    with compose_redis(services, tmp_path) as (_, port):  # after kill -9
        assert redis_cli(port, variables, "lpop", "queue") == "task"


def test_the_dockerfile_passes_its_linter():
    assert_silent(program("dockerfile-utils"), "lint", DOCKERFILE)


def test_the_image_does_not_run_as_root():
    assert int(instructions("USER")[-1]) > 0


def test_the_builder_gets_only_what_the_image_copies():
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    copied = {source for line in instructions("COPY") for source in line.split()[:-1]}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((ROOT / source).exists() for source in copied)


def test_the_containers_command_makes_a_store_and_serves_it(services, postgresql, tmp_path, survey, member):
    made, service, folder = services["postgres"]["environment"], services["worker"], tmp_path / "store"
    with psycopg.connect(postgresql.new_database(), autocommit=True) as connection:  # as PostgreSQL's image does
        connection.execute("CREATE USER {POSTGRES_USER} PASSWORD '{POSTGRES_PASSWORD}'".format(**made))
        connection.execute("CREATE DATABASE {POSTGRES_DB} OWNER {POSTGRES_USER}".format(**made))
    _, name, *check = services["postgres"]["healthcheck"]["test"]
    assert_silent(program(name), *check, f"--port={postgresql.port}")
    folder.mkdir()
    with compose_redis(services, tmp_path) as (_, port):
        variables = service["environment"] | {"TARGETS_STORE": str(folder), "HOME": str(tmp_path / "home")}
        for name, native in (("TARGETS_DATABASE", postgresql.port), ("TARGETS_BROKER", port)):
            url = urlsplit(variables[name])
            assert url.hostname in services
            variables[name] = variables[name].replace(f"@{url.hostname}:{url.port}/", f"@127.0.0.1:{native}/")
        database = variables["TARGETS_DATABASE"].replace("@", f":{made['POSTGRES_PASSWORD']}@")
        [entry] = instructions("ENTRYPOINT")
        with running(json.loads(entry) + service["command"], tmp_path, variables) as worker:
            wait_until(lambda: worker.poll() is not None or (folder / "targets.json").exists())
            health = run(*service["healthcheck"]["test"][1:], env=PATH | variables)
            assert health.returncode == 0, health.stderr
            assert_serves_a_pull_and_stops(worker, (folder, database, variables["TARGETS_BROKER"]), survey)


def test_the_units_pass_systemds_checks(tmp_path):
    units = [native_unit(path.name, tmp_path) for path in (DEPLOY / "systemd").iterdir()]
    done = run(program("systemd-analyze"), "verify", "--man=no", *units)
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stderr.splitlines() if "targets-" in line] == []  # a misspelt key is only a warning


def unit_commands(name, folder, settings):
    """What systemd would run, in order, then the environment and the umask."""
    lines = assignments(native_unit(name, folder))
    commands = [shlex.split(value) for key, value in lines if key in ("ExecStartPre", "ExecStart")]
    variables = dict(word.split("=", 1) for word in dict(lines)["Environment"].split()) | dict(assignments(settings))
    return commands, variables, int(dict(lines)["UMask"], 8)


def test_the_worker_units_commands_serve_someone_elses_store(team, tmp_path, survey):
    address, settings = team
    (before, command), variables, umask = unit_commands("targets-worker.service", tmp_path, settings)
    done = run(*before, env=variables)
    assert done.returncode == 0, done.stderr
    with running(command, tmp_path, variables, umask) as worker:
        assert_serves_a_pull_and_stops(worker, address, survey)


def test_the_gc_units_command_runs(team, tmp_path):
    [command], variables, umask = unit_commands("targets-gc.service", tmp_path, team[1])
    done = run(*command, env=variables, umask=umask)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("script", [SLURM, ROOT / ".ci" / "run"], ids=lambda path: path.name)
def test_the_scripts_pass_their_checks(script):
    assert_silent("bash", "-n", script)
    assert_silent(program("shellcheck"), script)


def test_the_slurm_script_serves_until_its_signal(team, tmp_path, survey):
    address, settings = team
    variables = {"SLURM_CPUS_PER_TASK": "1", "XDG_CONFIG_HOME": os.environ["XDG_CONFIG_HOME"]}
    with running(["bash", SLURM, settings], tmp_path, variables) as worker:
        assert_serves_a_pull_and_stops(worker, address, survey)
