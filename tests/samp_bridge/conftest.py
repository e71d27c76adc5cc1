import tempfile
from contextlib import ExitStack

import desktop
import numpy as np
import pytest
from astropy.table import MaskedColumn, Table


@pytest.fixture(scope="package")
def hub_home(tmp_path_factory):
    """Where pyvo's own hub runs, in another process."""
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in desktop.variables(home := tmp_path_factory.mktemp("home")).items():
                patch.setenv(name, value)
            stack.enter_context(desktop.pyvo_hub())
        yield home


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Of a desktop without a hub."""
    for name, value in (desktop.variables(tmp_path) | {"TMPDIR": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("samp_bridge.receiving._WITNESS_SECONDS", 0.1)  # a test that broadcasts allows longer
    return tmp_path


@pytest.fixture
def hub(home, hub_home, monkeypatch):
    monkeypatch.setenv("SAMP_HUB", desktop.variables(hub_home)["SAMP_HUB"])


@pytest.fixture
def join(hub):
    """Makes viewers."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(desktop.Viewer(*arguments, **options))


@pytest.fixture
def start(hub, store, cat):
    """Starts the bridge."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(desktop.running(store, *arguments, **options))


@pytest.fixture
def bridge(start):
    return start()


@pytest.fixture
def viewer(join):
    return join()


@pytest.fixture
def awkward():
    """Ids that no float holds, nulls of each type, units and UCDs. It has no positions, so it keeps its order."""
    hidden = [False, True, False]
    return Table(
        [
            MaskedColumn(np.array([2**63 - 1, 2**53 + 1, -(2**62) - 1]), name="objid", meta={"ucd": "meta.id"}),
            MaskedColumn([17.25, 0, 1e-30], name="flux", mask=hidden, unit="mJy", meta={"ucd": "phot.flux"}),
            MaskedColumn([3, 0, -7], name="visits", mask=hidden, dtype="i4"),
            MaskedColumn(["M 31", "<b>&", "NGC 1"], name="label"),
        ]
    )
