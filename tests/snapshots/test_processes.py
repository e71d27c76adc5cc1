import pickle
import subprocess
import sys

import pytest
from astropy.cosmology import Planck18
from programs import environment

from targets.snapshots import restore, source_text
from targets.storage.blobs import BlobFolder

SAVE = """
import pathlib, pickle
from targets.snapshots import capture_function
from targets.storage.blobs import BlobFolder
def save(f):
    snapshot = capture_function(f, BlobFolder(pathlib.Path("blobs")))
    pathlib.Path("snapshot").write_bytes(pickle.dumps(snapshot))
    return f

"""
CODE = """
import math, xml.dom.minidom
BANDS = {"u", "g", "r", "i", "z"}
class Scale:
    "Doubles."
    def apply(self, x):
        return 2 * x

@save
def f(x, band="g"):
    if band in {"g", "r", "y"} and band in BANDS:
        return Scale().apply(math.sqrt(x)) + len(xml.dom.minidom.Document().childNodes)

"""


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder of its own, and gives the snapshot that it saved."""

    def python(*arguments, seed=0, stdin=None):
        (tmp_path / "snapshot").unlink(missing_ok=True)
        variables = environment() | {"PYTHONHASHSEED": str(seed), "IPYTHONDIR": str(tmp_path / "ipython")}
        command = [sys.executable, "-B", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, input=stdin, text=True, capture_output=True)
        assert (tmp_path / "snapshot").exists(), done.stdout + done.stderr
        return pickle.loads((tmp_path / "snapshot").read_bytes())

    return python


@pytest.fixture
def blobs(tmp_path):
    return BlobFolder(tmp_path / "blobs")


def test_script_module_command_and_notebook_give_one_snapshot(python, blobs, tmp_path):
    (tmp_path / "script.py").write_text(SAVE + CODE)
    (tmp_path / "other.py").write_text(SAVE + "\n# moved\n" + CODE)
    notebook = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"for cell in {(SAVE, '%time 1' + CODE)!r}: InteractiveShell.instance().run_cell(cell, store_history=True)"
    )
    snapshot = python("script.py")
    assert snapshot == python("-c", "import other", seed=1)
    assert snapshot == python("-c", SAVE + CODE, seed=2)
    assert snapshot == python("-c", notebook, seed=3)
    assert restore(snapshot, blobs)(9) == 6
    assert "BANDS = {'g', 'i', 'r', 'u', 'z'}" in source_text(snapshot)
    assert "def apply(self, x):\n    return 2 * x" in source_text(snapshot)


@pytest.mark.parametrize("arguments", [["-i"], ["-"]])
def test_the_prompt_gives_a_stable_snapshot(python, blobs, arguments):
    snapshot = python(*arguments, stdin=SAVE + CODE)
    assert snapshot == python(*arguments, stdin=SAVE + "\n\n" + CODE, seed=1)
    assert restore(snapshot, blobs)(9) == 6


def test_a_fresh_process_imports_the_submodules_that_the_code_needs(python, tmp_path):
    snapshot = python("-c", SAVE + CODE)
    (tmp_path / "saved").write_bytes(pickle.dumps(snapshot))
    program = """
import pathlib, pickle, sys
from targets.snapshots import restore
result = restore(pickle.loads(pathlib.Path("saved").read_bytes()), None)(9)
pathlib.Path("snapshot").write_bytes(pickle.dumps((result, {"numpy", "importlib.metadata"} & set(sys.modules))))
"""
    assert python("-c", program) == (6, set())


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("import mine.tools", "return mine.tools.shift(x) + mine.tools.K"),
        ("from mine import tools", "return tools.shift(x) + tools.K"),
        ("", "import mine.tools; return mine.tools.shift(x) + mine.tools.K"),
        ("", "import mine.tools as t; return t.shift(x) + t.K"),
        ("", "from mine.tools import K, shift as s; return s(x) + K"),
        ("", "from mine import tools; return (lambda: tools.shift(x) + tools.K)()"),
        ("import mine.constants as c, mine.tools as t", "return t.shift(x) + getattr(c, 'STEP')"),
    ],
)
def test_the_users_modules_are_captured_as_far_as_they_are_used(python, blobs, tmp_path, top, body):
    (package := tmp_path / "mine").mkdir()
    (package / "__init__.py").touch()
    (package / "constants.py").write_text("STEP = 10")
    tools = (
        "import threading\nLOCK = threading.Lock()\nK = 10\nUNUSED = {}\n"
        "def shift(x):\n    from .constants import STEP\n    return x + STEP"
    )
    program = f"{SAVE}{top}\n@save\ndef f(x): {body}"
    (package / "tools.py").write_text(tools.format(1))
    snapshot = python("-c", program)
    (package / "tools.py").write_text(tools.format(2))
    assert python("-c", program) == snapshot
    (package / "constants.py").write_text("STEP = 20")
    assert python("-c", program) != snapshot
    assert (restore(snapshot, blobs)(1), snapshot.libraries) == (21, ())


def test_a_cosmology_and_a_model_are_the_same_in_every_process(python, blobs):
    program = """
import joblib, numpy as np
from astropy.cosmology import Planck18
from sklearn.ensemble import RandomForestRegressor
if pathlib.Path("model").exists():
    model = joblib.load("model")
    Planck18.age(1), model.predict([[1.0]])
else:
    model = RandomForestRegressor(3, random_state=0).fit(np.arange(20.0)[:, None], np.ones(20))
    joblib.dump(model, "model")
save(lambda z: Planck18.distmod(z).value + model.predict([[z]])[0])
"""
    snapshot = python("-c", SAVE + program)
    assert python("-c", SAVE + program, seed=1) == snapshot
    assert snapshot.libraries == ("astropy", "numpy", "scikit-learn")
    assert restore(snapshot, blobs)(0.1) == Planck18.distmod(0.1).value + 1
