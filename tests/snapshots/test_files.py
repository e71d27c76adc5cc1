import contextlib
import os
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

from targets.errors import TargetsError
from targets.snapshots import (
    capture_function,
    capture_value,
    declared_reads_only,
    names_data_file,
    restore,
    writes_parameter,
)
from targets.storage.blobs import BlobFolder

PRELUDE = """
import functools, os
from pathlib import Path
DATA, LOG, FOLDER = "data.txt", "rows.log", "."
PATHS = {"data": Path(DATA), "log": Path(LOG)}
def note(rows, path):
    with open(path, mode="a") as file:
        print(rows, file=file)
def read(path, scale=1):
    return float(Path(path).read_text()) * scale
def note_here(rows, path=LOG):
    note(rows, path)
note_there = functools.partial(note, path=LOG)
class Counter:
    def __init__(self, log, data):
        self.target, self.table = Path(log), data
    def add(self, rows):
        with self.target.open("a") as file:
            file.write(f"{rows}\\n")
    def value(self):
        return read(self.table)
COUNTER = Counter(LOG, DATA)
"""


@pytest.fixture
def blobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.txt").write_text("5")
    return BlobFolder(tmp_path / "blobs")


def define(*lines):
    namespace = {"np": np, "pd": pd, "Table": Table}
    exec(PRELUDE + "def f():\n    " + "\n    ".join(lines), namespace)
    return namespace["f"]


def run(snapshot, blobs, *arguments):
    function = restore(snapshot, blobs)
    with declared_reads_only("f"):
        return function(*arguments)


@pytest.mark.parametrize(
    "reading",
    [
        "np.loadtxt(DATA)",
        "np.loadtxt('data.txt')",
        "float(PATHS['data'].read_text())",
        "read(DATA, 1)",
        "sum(np.loadtxt(name) for name in ('data.txt', 'data.txt')) / 2",
        "COUNTER.value()",
    ],
)
def test_a_data_file_is_copied_and_its_content_is_in_the_identity(blobs, reading):
    f = define(f"value = {reading}", "note(value * 2, LOG)", "return value")
    old = capture_function(f, blobs)
    Path("data.txt").write_text("6")
    new = capture_function(f, blobs)
    Path("data.txt").unlink()
    assert old.document != new.document
    assert (run(old, blobs), run(new, blobs)) == (5, 6)


@pytest.mark.parametrize(
    "logging",
    [
        "with open(LOG, 'a') as file: file.write('3\\n')",
        "with open('rows.log', 'ab') as file: file.write(b'3\\n')",
        "with PATHS['log'].open('a') as file: file.write('3\\n')",
        "with Path(LOG).open(mode='a+') as file: file.write('3\\n')",
        "with open(os.path.join(FOLDER, LOG), 'a') as file: file.write('3\\n')",
        "with open(os.environ['ROWS_LOG'], 'a') as file: file.write('3\\n')",
        "with open(os.environ.get('NO_LOG', LOG), 'a') as file: file.write('3\\n')",
        "with open(os.environ.get('NO_LOG') or LOG, 'a') as file: file.write('3\\n')",
        "with open(LOG if FOLDER else os.devnull, 'a') as file: file.write('3\\n')",
        "file = os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT); os.write(file, b'3\\n'); os.close(file)",
        "flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT; n = os.open(LOG, flags); os.write(n, b'3\\n'); os.close(n)",
        "name = str(LOG); note(3, name)",
        "(lambda: note(path=LOG, rows=3))()",
        "for name in [LOG]: note(3, name)",
        "note_here(3)",
        "note_there(3)",
        "COUNTER.add(3)",
        "Counter(LOG, None).add(3)",
    ],
)
def test_a_log_stays_a_plain_path_outside_the_identity(blobs, monkeypatch, logging):
    monkeypatch.setenv("ROWS_LOG", "rows.log")
    f = define(logging, "return np.loadtxt(DATA)")
    snapshot = capture_function(f, blobs)
    assert (run(snapshot, blobs), run(snapshot, blobs)) == (5, 5)
    assert Path("rows.log").read_text() == "3\n3\n"
    assert capture_function(f, blobs) == snapshot


@pytest.mark.parametrize(
    "reading",
    [
        "np.loadtxt(os.path.join(FOLDER, DATA))",
        "(Path(FOLDER) / 'data.txt').read_text()",
        "open(f'{FOLDER}/data.txt')",
        "pd.read_csv(FOLDER + '/data.txt')",
        "Table.read(FOLDER + '/data.txt', format='ascii.no_header')",
    ],
)
def test_reading_a_path_built_at_run_time_is_refused(blobs, reading):
    snapshot = capture_function(define(f"return {reading}"), blobs)
    with pytest.raises(TargetsError, match=r"f reads the file .*data\.txt.*store\.file"):
        run(snapshot, blobs)


def test_settings_in_the_home_are_data_too(blobs, tmp_path, monkeypatch):
    (tmp_path / ".config").mkdir()
    Path(".config/zero.txt").write_text("22.5")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    snapshot = capture_function(define("return np.loadtxt(Path.home() / '.config' / 'zero.txt')"), blobs)
    with pytest.raises(TargetsError, match=r"f reads the file .*zero\.txt"):
        run(snapshot, blobs)


def test_catching_the_refusal_does_not_hide_it(blobs):
    def f(name):
        with contextlib.suppress(Exception):
            return np.loadtxt(name)

    with pytest.raises(TargetsError, match=r"store\.file"):
        run(capture_function(f, blobs), blobs, "data.txt")


def test_a_path_used_only_as_text_is_left_alone(blobs):
    snapshot = capture_function(define("return Path(DATA).stem"), blobs)
    assert (run(snapshot, blobs), snapshot.blobs) == ("data", ())


def test_a_file_that_is_read_and_whose_name_is_used_is_refused(blobs):
    with pytest.raises(TargetsError, match=r"'DATA' that f uses.*store\.file"):
        capture_function(define("return np.loadtxt(DATA), DATA.startswith('d')"), blobs)


def test_a_stored_copy_is_never_written(blobs):
    f = define("mode = chr(97)", "Path(DATA).open(mode)")
    with pytest.raises(TargetsError, match="writes to a file that was stored as its data"):
        run(capture_function(f, blobs), blobs)


def test_imports_library_files_and_own_temporary_files_may_be_read(blobs):
    def f(stored):
        import zoneinfo

        import astropy.cosmology

        zoneinfo.ZoneInfo.no_cache("UTC")
        Path(np.__file__).read_bytes()
        if os.path.exists("/proc/self/status"):
            Path("/proc/self/status").read_text()
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file:
            np.save(folder + "/a.npy", 2)
            np.savetxt(file.name, [3])
            return np.load(folder + "/a.npy"), np.loadtxt(file.name), np.loadtxt(stored), astropy.cosmology.WMAP1.name

    stored = blobs.path(blobs.put_file(Path("data.txt")))
    assert run(capture_function(f, blobs), blobs, stored) == (2, 3, 5, "WMAP1")


def test_the_guard_holds_only_in_its_block_and_thread(blobs):
    read = restore(capture_function(lambda name: Path(name).read_text(), blobs), blobs)
    seen = []
    with declared_reads_only("f"):
        thread = threading.Thread(target=lambda: seen.append(read("data.txt")))
        thread.start()
        thread.join()
    with declared_reads_only("f", allowed=[Path("data.txt")]):
        seen.append(read("data.txt"))
    assert [*seen, read("data.txt")] == ["5", "5", "5"]


def test_a_path_inside_a_parameter_is_copied(blobs):
    snapshot = capture_value({"table": Path("data.txt")}, blobs, "p")
    Path("data.txt").write_text("6")
    assert restore(snapshot, blobs)["table"].read_text() == "5"


def test_a_parameter_that_is_written_is_recognised():
    def f(x, *, table, log):
        with open(log, "a") as file:
            print(np.loadtxt(table), file=file)

    assert (writes_parameter(f, "log"), writes_parameter(f, "table")) == (True, False)


def test_what_names_a_data_file(blobs):
    Path("plain").touch()
    assert all(map(names_data_file, ["data.txt", "./plain", Path("plain")]))
    assert not any(map(names_data_file, ["plain", "absent.txt", "..", "a\0.txt", "/proc/self/status", b"data.txt", 1]))
    with tempfile.NamedTemporaryFile(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as in_memory:
        assert names_data_file(in_memory.name)
