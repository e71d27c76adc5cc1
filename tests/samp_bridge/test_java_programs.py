import subprocess
import sys
from pathlib import Path

import pytest
from desktop import ISOLATED
from servers import program


def test_jsamps_hub_and_topcat(tmp_path):
    """They listen on every interface, so `with_topcat.py` runs in a network of its own."""
    for name in ("topcat", "jsamp", "Xvfb", "unshare", "ip"):
        program(name)
    if (trial := subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"needs a private network: {trial.stderr.strip()}")
    cases = Path(__file__).with_name("with_topcat.py")
    options = [f"--basetemp={tmp_path / 'inner'}", "-p", "no:cacheprovider", "--tb=short"]
    command = [sys.executable, "-m", "pytest", str(cases), *options]
    done = subprocess.run([*ISOLATED, *command], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
