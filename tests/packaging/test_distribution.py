"""The wheel and the extras. `make test-install` installs for real."""

import re
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from programs import run

import targets
from targets.extras import EXTRAS
from workers.broker import Broker

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_a_wheel_built_from_the_sdist_holds_all_sources_and_its_entry_points_load(tmp_path):
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(tmp_path))
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "sdist", **{"filter": "data"} if sys.version_info >= (3, 11, 4) else {})
    (wheel,) = WheelBuilder(str(next((tmp_path / "sdist").iterdir()))).build(directory=str(tmp_path))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = [path.relative_to(ROOT / "src") for path in ROOT.glob("src/*/**/[!.]*") if path.is_file()]
    assert held == {path.as_posix() for path in files if "__pycache__" not in path.parts}
    assert {"targets/expressions/grammar.lark", "dbschema/migrations/env.py"} <= held
    program = """
        import importlib.metadata, os, sys
        entries = next(importlib.metadata.distributions(path=["."])).entry_points
        files = [sys.modules[each.module].__file__ for each in entries if each.load()]
        print(len(files), all(file.startswith(os.getcwd()) for file in files))
    """
    assert run(tmp_path, program) == f"{sum(map(len, [PROJECT['scripts'], *PROJECT['entry-points'].values()]))} True"


def test_the_cures_name_what_the_extras_install():
    assert {name: PROJECT["optional-dependencies"][name] for name in EXTRAS} == EXTRAS


def test_every_dependency_is_pinned_within_its_range():
    pins = dict(re.findall(r"^(\S+)==(\S+)$", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
    pins = {canonicalize_name(name): version for name, version in pins.items()}
    extras = [each for name in (*EXTRAS, "dev") for each in PROJECT["optional-dependencies"][name]]
    for needed in map(Requirement, PROJECT["dependencies"] + extras):
        assert needed.name == PROJECT["name"] or pins[canonicalize_name(needed.name)] in needed.specifier


@pytest.mark.parametrize(
    ("module", "use", "cure"),
    [
        ("h5py", lambda cat, folder: cat.write(folder / "out.h5"), "'h5py>=3.12'"),
        ("h5py", lambda cat, folder: targets.open(folder / "a").ingest(folder / "in.h5", name="a"), "'h5py>=3.12'"),
        ("psycopg", lambda cat, folder: targets.open(folder / "a", database="postgresql://127.0.0.1:1/a"), "psycopg"),
        ("celery", lambda cat, folder: Broker("redis://127.0.0.1:1", "a"), "celery"),
    ],
)
def test_a_missing_extra_is_named_with_its_command(cat, tmp_path, monkeypatch, module, use, cure):
    (tmp_path / "in.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "targets.formats.hdf5_reader", raising=False)
    with pytest.raises(targets.TargetsError, match=f"needs the extra .* run: pip install .*{cure}"):
        use(cat, tmp_path)
    assert not list(tmp_path.glob("out*"))
