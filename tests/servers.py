"""Throwaway servers on loopback. Without their programs a test skips, except in CI."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psycopg
import pytest
from programs import environment, wait_until

import targets

PASSWORD = "s3cret-Tr0ub4dor"


def program(name):
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    if not (found := shutil.which(name, path=os.pathsep.join(folders))):
        pytest.skip(f"needs the program {name}")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class PostgreSQL(AbstractContextManager):
    def __init__(self):
        self._initdb, self._pg_ctl = program("initdb"), program("pg_ctl")
        self._folder, self.port, self._numbers = Path(tempfile.mkdtemp()), free_port(), itertools.count()
        self._user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, "postgres")
        self._run(self._initdb, "-D", "data", "-U", "team", "-A", "md5", "--pwfile=password", "--no-sync", "-E", "UTF8")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c max_connections=300"
        options += " -c fsync=off"  # it need not outlive a crash of the machine
        self._run(self._pg_ctl, "start", "-w", "-D", "data", "-l", "log", "-o", options)

    @property
    def process_id(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def stop(self, mode="fast"):
        self._run(self._pg_ctl, "stop", "-w", "-D", "data", "-m", mode)

    def new_database(self):
        server, name = f"postgresql://team:{PASSWORD}@127.0.0.1:{self.port}", f"store{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def _run(self, *command):
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user)


class Redis(AbstractContextManager):
    """Keeps nothing on disk, so a restart loses the queue."""

    def __init__(self):
        self._program, self.port = program("redis-server"), free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
        self._process = subprocess.Popen([self._program, *options], stdout=subprocess.DEVNULL)
        wait_until(lambda: listens(self.port))

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __exit__(self, *_):
        self.stop()


class Worker(AbstractContextManager):
    """`targets worker`, for the database and broker in the environment."""

    def __init__(self, folder, processes=2, **variables):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", "targets", "--store", str(folder), "worker", "--processes", str(processes)]
        with targets.open(folder) as store:
            before = len(store._storage.jobs.workers())
            options = {"env": environment() | variables, "cwd": folder.parent, "start_new_session": True}
            self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, **options)
            wait_until(lambda: self.process.poll() is not None or len(store._storage.jobs.workers()) > before)
        assert self.process.poll() is None, self.output()

    def output(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def kill(self):
        """With its processes."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __exit__(self, *_):
        self.kill()
        self._log.close()
