"""What makes starting quick, without a clock: what is imported, and what is compiled."""

import ast
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from programs import run

import targets

PACKAGE = Path(targets.__file__).parent
HEAVY = {"alembic", "astropy", "celery", "h5py", "matplotlib", "numba", "pandas", "pyvo", "requests", "scipy"}
LIBRARIES = HEAVY | {"lark", "numpy", "pyarrow", "sqlalchemy", "yaml", "pydantic", "starlette", "uvicorn"}
COMMANDS = """
    import json, shlex, sys
    from targets.cli import main
    for command in sys.argv[1:]:
        assert not main(["--store", "store", *shlex.split(command)], standalone_mode=False)
    print("\\n" + json.dumps(list(sys.modules)))
"""
KERNELS = """
    import numpy as np, targets, tempfile
    from numba.core import event
    from targets.columns import loading

    loading.ROWS_BEFORE_KERNELS = 0
    row = np.arange(500.0)
    with event.install_recorder("numba:compile") as recorder, tempfile.TemporaryDirectory() as folder:
        import pyarrow as pa
        cat = targets.open(folder).ingest(pa.table({"ra": row % 360, "dec": row / 9, "mag": row % 7}), name="a")
        assert cat.pull(where="mag < 1").count() == 72
        assert cat.crossmatch(cat, radius_arcsec=1, prefix="b_", include_self=True).count() == 500
        assert cat.density("ra", "dec").grid().sum() == cat.skymap(order=2).grid().sum() == 500
        assert cat.aggregate(["sum(mag)", "max(mag)"]).count() == 1
    print(sorted({each.data["dispatcher"].__name__ for _, each in recorder.buffer}))
"""


def imported(output):
    return {name.partition(".")[0] for name in json.loads(output.splitlines()[-1])}


def test_importing_the_package_and_asking_for_help_load_no_library(tmp_path):
    assert imported(run(tmp_path, COMMANDS, "--help", "pull --help")) & LIBRARIES == set()


def test_threads_may_need_their_first_kernels_at_once(tmp_path):
    program = """
        import numpy as np, time
        from concurrent.futures import ThreadPoolExecutor
        from targets.columns import Column, Rows, loading
        from targets.expressions.comparison import is_member

        loading.ROWS_BEFORE_KERNELS, n = 0, np.arange(50_000)
        def work(turn):
            time.sleep(turn / 20)
            if turn % 2:
                return len(Rows.between(0, len(n)).where(n < 20))
            return int(is_member(Column.of(n), tuple(range(20)), True).sum())
        print(list(ThreadPoolExecutor(4).map(work, range(4))))
    """
    assert run(tmp_path, program).strip() == "[20, 20, 20, 20]"


def test_small_commands_load_no_heavy_library(store, survey, tmp_path):
    survey["label"] = survey["id"].astype(str)
    survey["pair"] = np.ma.masked_less(np.stack([survey["id"], survey["id"] + 1], axis=1), 5)
    store.ingest(survey[:500], name="survey")

    @store.calculator(unit="mag")
    def evolved(abs_mag, redshift, *, q=1.6):
        return abs_mag + q * redshift

    pulls = [
        "--where \"mag < 18 AND (label LIKE '1%' OR label IN ('2', '3') OR label = '4')\"",
        "--where 'cone(10, 20, 170)' -o cone.fits",
        "-a comoving_distance,gal_b --set cosmology=WMAP9 -o distances.parquet",
        "-a evolved --order-by mag --limit 5 -o evolved.vot",
    ]
    others = ["list", "show survey", "explain survey -a evolved", "define half mag/2", "history half", "status", "gc"]
    output = run(tmp_path, COMMANDS, *(f"pull survey {each}" for each in pulls), *others)
    assert imported(output) & HEAVY == set()


def test_a_small_pull_in_python_loads_no_heavy_library_and_builds_no_grammar(cat, tmp_path):
    cat.pull(where="mag < 1")
    program = """
        import json, sys, lark, targets
        del lark.lark.load_grammar
        targets.open("store")["survey"].pull(["id", "abs_mag"], where="cone(1, 2, 3) AND mag < 18").to_arrow()
        print(json.dumps(list(sys.modules)))
    """
    assert imported(run(tmp_path, program)) & HEAVY == set()


def test_a_second_process_compiles_no_kernel(tmp_path):
    assert run(tmp_path, KERNELS) == "[]" or run(tmp_path, KERNELS) == "[]"


def test_every_kernel_that_python_calls_is_kept():
    """Plain `njit` is for helpers, which are compiled into the kernels that call them."""
    for path in PACKAGE.parent.glob("targets/**/*.py"):
        if "@njit" in (text := path.read_text()):
            nodes = [(node, ast.unparse(node)) for node in ast.parse(text).body]
            helpers = {node.name for node, source in nodes if source.startswith("@njit")}
            plain = [node for node, source in nodes if not source.startswith(("@njit", "@kernel"))]
            used = {each.id for node in plain for each in ast.walk(node) if isinstance(each, ast.Name)}
            assert [name for name in helpers if name in used or not name.startswith("_")] == [], path


@pytest.mark.parametrize("has_home", [True, False])
def test_an_installation_that_cannot_be_written(tmp_path, monkeypatch, has_home):
    """Files stand where the folders should be, which stops root too."""
    shutil.copytree(PACKAGE, tmp_path / "targets", ignore=shutil.ignore_patterns("__pycache__"))
    for folder, _, _ in list(os.walk(tmp_path / "targets")):
        Path(folder, "__pycache__").touch()
    (tmp_path / "home").mkdir() if has_home else (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    program = """
        import warnings, numpy as np
        with warnings.catch_warnings(record=True) as notes:
            from targets.expressions.parser import parse
            from targets.views.kernels import count_cells
        parse("a < 1")
        count_cells(np.array([1, 1]), counts := np.zeros(2, int))
        print(counts, ["NUMBA_CACHE_DIR" in str(note.message) for note in notes])
    """
    assert run(tmp_path, program) == ("[0 2] []" if has_home else "[0 2] [True]")
    assert {path.suffix for path in tmp_path.glob("home/**/*.*") if path.is_file()} == (
        {".nbi", ".nbc", ".pickle"} if has_home else set()
    )


def test_kernels_load_without_scipys_algebra_and_a_users_own_still_has_it(tmp_path):
    code = """
        import gc, sys, numpy as np
        from targets.sky import healpix

        healpix.cells(np.zeros(20_000), np.zeros(20_000))
        assert gc.isenabled() and "scipy.linalg" not in sys.modules
        import numba
        print(numba.njit(lambda a: np.dot(a, a))(np.arange(3.0)))
    """
    assert run(tmp_path, code) == "5.0"


def test_opening_a_store_again_and_again_leaves_garbage_to_be_collected(tmp_path):
    code = """
        import gc, weakref, targets

        class Ring:
            def __init__(self):
                self.own = self

        targets.open("store").close()
        gc.collect()
        gc.set_threshold(50_000)
        garbage = weakref.ref(Ring())
        targets.open("store").close()
        gc.collect(0)
        print(garbage())
    """
    assert run(tmp_path, code) == "None"
