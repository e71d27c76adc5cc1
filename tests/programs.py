"""Running users' programs in processes of their own."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path


def environment():
    return {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}


def start(folder, code, *arguments, name="program.py"):
    (folder / name).write_text(textwrap.dedent(code))
    command = [sys.executable, name, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=environment(), text=True, **pipes)


def finish(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return output.strip()


def run(folder, code, *arguments):
    return finish(start(folder, code, *arguments))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
