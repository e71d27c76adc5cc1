import numpy as np
import pytest
from astropy.table import Table
from counting import PROBE, note
from scipy.stats import rankdata

from targets import CalculatorError


def clipped(x):
    return np.clip(x, *np.percentile(x, [0.01, 99.99]))


def imputed(x):
    return x.filled(x.mean() if x.count() else 0)


@pytest.fixture
def noisy(store):
    x = np.random.default_rng(2).normal(size=5000)
    x[4321] = np.nan
    return store.ingest(Table({"x": x}))


@pytest.mark.parametrize(
    ("function", "nulls"),
    [
        (lambda x: x - x.mean(), "skip"),
        (lambda x: x + 1e-5 * x.std(), "skip"),
        (lambda x: rankdata(x), "skip"),
        (lambda x: np.cumsum(x), "skip"),
        (lambda x: np.gradient(x), "skip"),
        (lambda x: x + np.random.default_rng().normal(size=len(x)), "skip"),
        (lambda x: np.where(x > np.median(x), "high", "low"), "skip"),
        (clipped, "skip"),
        (imputed, "pass"),
    ],
)
def test_a_function_that_is_not_row_by_row_is_refused_and_nothing_is_cached(store, noisy, function, nulls):
    store.calculator(function, provides="y", nulls=nulls)
    for _ in range(2):
        with pytest.raises(CalculatorError, match=r"scope='catalog'"):
            noisy.pull(["y"]).process()
    assert "0 of 5,000 rows stored" in noisy.pull(["y"]).explain()


@pytest.mark.parametrize(("function", "nulls", "rows"), [(lambda x: x - x.mean(), "skip", 1), (imputed, "pass", 100)])
@pytest.mark.both_executors
def test_a_first_selection_that_cannot_show_the_fault_does_not_hide_it(store, noisy, function, nulls, rows):
    store.calculator(function, provides="y", nulls=nulls)
    with pytest.raises(CalculatorError, match="does not work row by row"):
        noisy.pull(["y"], limit=rows).process()


def test_a_single_precision_input_does_not_excuse_a_double_precision_result(store):
    rng = np.random.default_rng(7)
    cat = store.ingest(Table({"x": rng.uniform(150, 151, 500), "z": rng.uniform(0.1, 0.15, 500).astype("f4")}))
    store.calculator(lambda x, z: x - 0.1 * np.median(z), provides="y")
    with pytest.raises(CalculatorError, match="does not work row by row"):
        cat.pull(["y"]).process()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_network_whose_rounding_depends_on_the_batch_passes(store, noisy, dtype):
    weights = np.random.default_rng(3).normal(size=(2, 64)).astype("f4")

    @store.calculator
    def network(x):
        result = np.tanh(x.astype("f4")[:, None] * weights[0]) @ weights[1]
        return (result + np.float32(1e-5) * (len(x) > 1)).astype(dtype)

    assert noisy.pull(["network"]).process().computed["network"] == 5000


def test_the_probe_reruns_at_most_64_rows_however_many_inputs(store, counter):
    log, rng = counter.log, np.random.default_rng(4)
    cat = store.ingest(Table({name: rng.normal(size=(3000, 30)) for name in "abcdefgh"}))
    store.calculator(lambda a, b, c, d, e, f, g, h: note(log, len(a)) or a + h, provides="y", nulls="pass")
    cat.pull(["y"]).process()
    assert 3000 < counter.take() <= 3000 + PROBE


def test_an_exception_names_the_calculator_and_the_rows_and_finished_rows_are_kept(store, noisy, counter, monkeypatch):
    import os

    log = counter.log

    @store.calculator
    def fragile(input_row):
        if "BROKEN" in os.environ and 4990 in input_row:
            raise ValueError("no such luck")
        note(log, len(input_row))
        return input_row * 2

    monkeypatch.setenv("BROKEN", "1")
    with pytest.raises(
        CalculatorError, match=r"'fragile', on .* rows \(input_row \d+, .*ValueError: no such luck"
    ) as caught:
        noisy.pull(["fragile"]).process()
    assert isinstance(caught.value.__cause__, ValueError)
    finished = counter.take()
    monkeypatch.delenv("BROKEN")
    report = noisy.pull(["fragile"]).process()
    assert 0 < finished - PROBE <= report.reused["fragile"] <= finished
    assert noisy.pull(["fragile"]).to_arrow()["fragile"].to_pylist() == list(range(0, 10_000, 2))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[1:], "returned 15 values for 16 rows"),
        (lambda x: x.mean(), "returned one value for 16 rows"),
        (lambda x: None, "returned None"),
        (lambda x: (x, x), "returned 2 values, and provides bad"),
        (lambda x: {"other": x}, "returned other, and not 'bad'"),
        (lambda x: x * 1j, "returned complex128"),
        (lambda x: x[:, None, None], r"returned shape \(16, 1, 1\)"),
        (lambda x: __import__("sys").exit(3), "raised SystemExit"),
    ],
)
def test_an_unusable_result_is_an_error_and_is_not_cached(store, noisy, function, message):
    store.calculator(function, provides="bad")
    with pytest.raises(CalculatorError, match=rf"'bad', on 16 rows \(input_row 0, 1, .*{message}"):
        noisy.pull(["bad"]).to_table()
    assert "0 of 5,000 rows stored" in noisy.pull(["bad"]).explain()


@pytest.mark.both_executors
def test_a_failure_leaves_no_half_written_file(store, noisy, tmp_path):
    store.calculator(lambda x: x[1:], provides="bad")
    (folder := tmp_path / "out").mkdir()
    with pytest.raises(CalculatorError):
        noisy.pull(["bad"]).write(folder / "result.csv")
    assert not list(folder.iterdir())
