import subprocess
import sys

import pytest
from programs import environment, run

import targets
from targets import TargetsError
from targets.storage import trust

AUTHOR = """
    import numpy as np, targets
    store = targets.open("store")
    cat = store.ingest(__import__("pyarrow").table({"x": np.arange(10), "redshift": np.full(10, 0.1)}), name="cat")
    store.define("half", "x / 2")

    @store.calculator
    def theirs(x):
        open("ran.log", "a").close()
        return x * 2

    class Model:
        def __setstate__(self, state):
            open("ran.log", "a").close()

    model = Model()
    model.weight = 1
    store.calculator(lambda x, *, model: x, provides="modelled")
    store["modelled"] = cat.pull(["modelled"], parameters={"model": store.object(model)})
    cat.pull(["theirs"], where="x < 5").process()
"""


@pytest.fixture
def foreign(tmp_path, monkeypatch):
    """A store that another user made."""
    run(tmp_path, AUTHOR)
    (tmp_path / "ran.log").unlink()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "someone else"))
    monkeypatch.setattr(trust, "_own_code", set())
    with targets.open("store") as store:
        yield store


def command(*arguments, **variables):
    line = [sys.executable, "-m", "targets", "--store", "store", *arguments]
    return subprocess.run(line, env=environment() | variables, capture_output=True, text=True)


def test_another_users_code_does_not_run_until_it_is_trusted(foreign, tmp_path):
    cat = foreign["cat"]
    stored = cat.pull(["theirs", "half", "comoving_distance"], where="x = 4").to_arrow().to_pylist()
    assert (stored[0]["theirs"], stored[0]["half"], round(stored[0]["comoving_distance"])) == (8, 2, 433)
    with pytest.raises(TargetsError, match=r"have not trusted; read it with `targets --store .* (show \w+)`") as caught:
        cat.pull(["theirs"]).process()
    assert "return x * 2" in command(*str(caught.value).split("`")[1].split()[-2:]).stdout
    assert not foreign.trusted and not (tmp_path / "ran.log").exists()

    assert command("trust").returncode == 0
    assert cat.pull(["theirs"]).process().computed == {"theirs": 5}
    foreign.trust(False)
    with pytest.raises(TargetsError, match="have not trusted"):
        foreign["modelled"].process()


def test_ones_own_code_runs_there_but_not_with_their_objects(foreign, tmp_path):
    foreign.calculator(lambda x, *, model=None: x + 1, provides="mine")
    assert foreign["cat"].pull(["mine"]).process().computed == {"mine": 10}
    with pytest.raises(TargetsError, match="have not trusted"):
        foreign["modelled"].pull(["mine"]).process()
    assert not (tmp_path / "ran.log").exists()


def test_a_worker_does_not_start_on_a_store_that_it_does_not_trust(foreign):
    done = command("worker", TARGETS_BROKER="redis://127.0.0.1:1")
    assert (done.returncode, "does not trust it" in done.stderr) == (1, True)
