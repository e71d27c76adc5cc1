"""`make test-install`: the last commit, installed as a user would, with no pins and away from the checkout."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from websockets.sync.client import connect

ROOT = Path(__file__).parents[2]
PYTHONS = os.environ.get("TARGETS_TEST_PYTHONS", sys.executable).split()
MISSING_EXTRA = "import targets; targets.open('own')['galaxies'].write('out.h5')"


def execute(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_explorer_runs(url):
    page, opener = url.partition("#")[0], urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for name, words in (("", b"main.js"), ("main.js", b"import ")):
        with opener.open(page + name) as response:
            assert words in response.read()
    with connect(page.replace("http", "ws", 1) + "socket", proxy=None) as socket:
        ask = {"type": "count", "choice": {"catalog": "galaxies", "where": "Z < 0.0209"}}
        socket.send(json.dumps([{"lane": "test", "id": 1, "urgent": False, "ask": ask}]))
        while not re.search(rb'"exact": ?true', reply := socket.recv(120)):
            assert b'"error"' not in reply, reply
        assert re.search(rb'"rows": ?100\b', reply), reply


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    execute("git", "clone", "--quiet", ROOT, "clone", cwd=folder)
    execute(sys.executable, "-m", "hatchling", "build", cwd=folder / "clone")
    (wheel,), (sdist,) = folder.glob("clone/dist/*.whl"), folder.glob("clone/dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{(folder / 'clone').as_uri()}"}


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
@pytest.mark.parametrize("python", PYTHONS)
def test_the_demo_the_readme_and_the_explorer_run(python, source, sources, tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    execute(python, "-m", "venv", "env", cwd=tmp_path)
    programs = tmp_path / "env" / "bin"
    execute(programs / "pip", "install", "--no-compile", sources[source], cwd=tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    assert "reused" in execute(programs / "targets", "demo", cwd=tmp_path)
    assert (tmp_path / "targets-demo.png").read_bytes().startswith(b"\x89PNG")

    row = np.arange(1000)
    columns = {"RA": row * 0.36, "DEC": row * 0.05, "Z": 0.001 + row / 5000, "MODELFLUX": np.full((1000, 5), 100.0)}
    Table(columns).write(tmp_path / "galaxies.fits")
    example = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)[1]
    (tmp_path / "example.py").write_text(example)
    execute(programs / "python", "example.py", cwd=tmp_path)

    run = partial(execute, programs / "targets", "--store=own", cwd=tmp_path)
    run("ingest", "galaxies.fits", "--name=galaxies")
    for name in ("out.fits", "out.parquet", "out.csv", "out.vot"):
        run("pull", "galaxies", "-a", "22.5 - 2.5 * log10(MODELFLUX[2]) AS mag_r", "-o", name)
        run("ingest", name, "--name=back", "--replace")
        assert Table.read(tmp_path / name)["mag_r"].tolist() == [17.5] * 1000
    assert "pip install 'h5py" in execute(programs / "python", "-c", MISSING_EXTRA, cwd=tmp_path, status=1)

    command = [programs / "targets", "--store=own", "explore", "galaxies", "--port=0", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert_explorer_runs(server.stdout.readline().strip())
        finally:
            server.terminate()
