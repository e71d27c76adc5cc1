import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.table import MaskedColumn, Table
from counting import note
from sklearn.linear_model import LinearRegression

from targets import CalculatorError, TargetsError


@pytest.fixture
def small(store):
    columns = {
        "x": [1.0, 2.0, np.nan, 4.0],
        "n": MaskedColumn([2**62 + 1, 2, 3, 4], mask=[False, True, False, False]),
        "name": ["a", "é", "ccc", "d"],
        "flux": [[1, 2], [np.nan, 4], [np.nan, np.nan], [7, 8]],
    }
    return store.ingest(Table(columns))


def column(catalog, name, **parameters):
    return catalog.pull([name], parameters=parameters).to_arrow()[name].to_pylist()


def test_a_calculator_stays_an_ordinary_callable(store, small):
    @store.calculator
    def shifted(x, *, by=10):
        """Moved along."""
        return x + by

    assert shifted(1, by=2) == 3
    assert column(small, "shifted") == [11, 12, None, 14]
    assert column(small, "shifted", by=1) == [2, 3, None, 5]
    assert small.pull(["shifted"]).schema["shifted"].description == "Moved along."


@pytest.mark.parametrize("form", ["tuple", "dict", "frame"])
def test_several_outputs_come_from_one_call(store, small, counter, form):
    log = counter.log

    @store.calculator(provides={"low": "m", "high": "km"}, inputs={"value": "2 * x"})
    def bounds(value):
        note(log, len(value))
        both = {"high": value + 1, "low": value - 1}
        return (value - 1, value + 1) if form == "tuple" else both if form == "dict" else pd.DataFrame(both)

    assert column(small, "low") == [1, 3, None, 7]
    counter.take()
    assert column(small, "high") == [3, 5, None, 9]
    assert counter.take() == 0
    assert small.pull(["high"]).to_table()["high"].unit == u.km


@pytest.mark.both_executors
def test_null_inputs_give_null_and_a_batch_is_never_empty(store, small):
    @store.calculator
    def following(n, x):
        assert len(n) and type(n) is np.ndarray and not np.isnan(x).any()
        return n + 1

    assert column(small.pull(where="x = 2"), "following") == [None]
    assert column(small.pull(where="x > 9"), "following") == []
    assert column(small, "following") == [2**62 + 2, None, None, 5]


def test_nulls_pass_gives_masked_arrays(store, small):
    store.calculator(lambda n, x: n.filled(0) % 10 + x.mask * 100, provides="filled", nulls="pass")
    assert column(small, "filled") == [5, 0, 103, 4]


@pytest.mark.both_executors
def test_vectors_go_in_and_out_and_a_partly_null_one_has_nan(store, small):
    store.calculator(lambda flux: np.column_stack([np.nansum(flux, axis=1), flux[:, 0]]), provides="pair")
    assert column(small, "pair") == [[3, 1], [4, None], [None, None], [15, 7]]
    assert small.pull(where="pair[0] > 3").count() == 2


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda name: np.char.upper(name), ["A", "É", "CCC", "D"]),
        (lambda name: [None if text == "a" else text for text in name], [None, "é", "ccc", "d"]),
        (lambda name: name == "a", [True, False, False, False]),
        (lambda x: np.ma.masked_less(x.astype("i2"), 2), [None, 2, None, 4]),
        (lambda x: [2**62 + 1 if value > 1 else None for value in x], [None, 2**62 + 1, None, 2**62 + 1]),
        (lambda x: pd.Series(x).astype("Int64").where(x > 1), [None, 2, None, 4]),
        (lambda x: x.astype(">f2"), [1, 2, None, 4]),
        (lambda x: np.squeeze(x[:, None]), [1, 2, None, 4]),
        (lambda x: [np.ma.masked if value == 1 else np.array(value) for value in x], [None, 2, None, 4]),
        (lambda x: [np.ma.log2([value, -1]) for value in x], [[0, None], [1, None], [None, None], [2, None]]),
        (lambda x: [None if value > 1 else [value, 0] for value in x], [[1, 0], *[[None, None]] * 3]),
        (lambda x: [None if value == 1 else value * u.m for value in x], [None, 2, None, 4]),
        (lambda x: [2**64 - int(value) for value in x], [2**64 - 1, 2**64 - 2, None, 2**64 - 4]),
        (lambda x: pd.DataFrame({"any": x}), [1, 2, None, 4]),
        (lambda name: pd.Series(name).where(name != "a"), [None, "é", "ccc", "d"]),
    ],
)
def test_results_of_every_kind_are_stored_as_they_are(store, small, function, expected):
    store.calculator(function, provides="result")
    assert column(small, "result") == expected
    assert column(small, "result") == expected


@pytest.mark.both_executors
def test_batches_of_integers_and_of_floats_make_one_attribute(store, small):
    store.calculator(lambda x: np.array([0 if value < 3 else 0.5 for value in x]), provides="step")
    assert column(small.pull(where="x < 3"), "step") == [0, 0]
    assert column(small, "step") == [0, 0, None, 0.5]


@pytest.mark.both_executors
def test_a_quantity_is_converted_to_the_unit_or_keeps_its_own(store, small):
    store.calculator(lambda x: x * u.km, provides="metres", unit="m")
    store.calculator(lambda x: x * u.km, provides="own")
    store.calculator(lambda x: x * u.s, provides="wrong", unit="m")
    table = small.pull(["metres", "own"], limit=1).to_table()
    assert [(table[name][0], table[name].unit) for name in table.colnames] == [(1000, u.m), (1, u.km)]
    with pytest.raises(CalculatorError, match=r"'wrong'.*Quantity in s, which does not convert to m"):
        column(small, "wrong")


@pytest.mark.parametrize(
    ("function", "unit", "first"),
    [
        (lambda x: x * u.kpc / u.Mpc, u.one, 0.001),
        (lambda x: x * u.ABmag, "mag", 1),
        (lambda x: u.Dex(x * u.cm), "dex", 0),
    ],
)
def test_plain_and_logarithmic_units_convert(store, small, function, unit, first):
    store.calculator(function, provides="result", unit=unit)
    assert column(small, "result")[0] == pytest.approx(first)


def test_equal_inputs_of_a_whole_catalog_calculator_are_separate_arrays(store, small):
    options = {"inputs": {"a": "input_row * 2.0", "b": "input_row * 2.0"}, "scope": "catalog"}
    store.calculator(lambda a, b: np.subtract(a, a.mean(), out=a) - b, provides="shift", **options)
    assert column(small, "shift") == [-3] * 4


def test_a_folder_that_is_read_is_refused(store, small, tmp_path):
    folder = str(tmp_path)
    with pytest.raises(TargetsError, match=r"the folder .* is read"):
        store.calculator(lambda x: x * len(pd.read_parquet(folder)), provides="captured")
    store.calculator(lambda x, *, data: x * len(pd.read_parquet(data)), provides="passed")
    with pytest.raises(TargetsError, match=r"the folder .* is read"):
        small.pull(["passed"], parameters={"data": tmp_path})


def test_a_calculator_that_writes_into_its_inputs_harms_nothing(store, small):
    @store.calculator
    def spoiling(x):
        x *= 10
        return x

    rows = small.pull(["x", "spoiling"], where="x < 3").to_arrow().to_pydict()
    assert rows == {"x": [1, 2], "spoiling": [10, 20]}


def test_setup_runs_once_in_a_process(store, cat, counter):
    log = counter.log

    def build(*, slope=3):
        note(log, 1)
        return np.poly1d([slope, 0])

    store.calculator(lambda id, *, setup, offset=0: setup(id) + offset, provides="line", setup=build)
    first = cat.pull(where="id < 3", order_by="id")
    assert column(first, "line") == [0, 3, 6]
    assert column(first, "line", offset=1) == [1, 4, 7]
    assert sorted(column(cat, "line")) == list(range(0, 60_000, 3))
    assert counter.take() == 1
    assert column(first, "line", slope=2) == [0, 2, 4]


@pytest.mark.both_executors
def test_catalog_scope_sees_the_whole_catalog_whatever_the_selection(store, cat, survey, counter):
    log = counter.log

    @store.calculator(scope="catalog")
    def centred(mag):
        note(log, len(mag))
        return mag - mag.mean()

    expected = (survey["mag"] - survey["mag"].mean()).value
    for criterion, keep in {"mag < 15": survey["mag"] < 15, "dec > 80": survey["dec"] > 80}.items():
        np.testing.assert_allclose(column(cat.pull(where=criterion, order_by="id"), "centred"), expected[keep])
    assert counter.take() == 20_000


@pytest.mark.both_executors
def test_a_fitted_model_is_a_parameter_identified_by_its_content(store, small, counter):
    log = counter.log

    @store.calculator
    def predicted(x, *, model):
        note(log, len(x))
        return model.predict(x[:, None])

    def fitted(slope):
        return store.object(LinearRegression().fit([[0], [1]], [0, slope]))

    assert column(small, "predicted", model=fitted(2)) == pytest.approx([2, 4, None, 8])
    assert column(small, "predicted", model=fitted(3)) == pytest.approx([3, 6, None, 12])
    counter.take()
    assert column(small, "predicted", model=fitted(2)) == pytest.approx([2, 4, None, 8])
    assert counter.take() == 0


@pytest.mark.parametrize("passing", ["stored", "path", "text"])
def test_a_data_file_is_a_parameter_identified_by_its_content(store, small, tmp_path, passing):
    store.calculator(lambda x, *, gain: x * np.loadtxt(gain), provides="calibrated")
    store.define("unrelated", "x * gain", parameters={"gain": 1})
    path, pulls = tmp_path / "gain.txt", []
    for text in ("2", "3"):
        path.write_text(text)
        value = {"stored": store.file(path), "path": path, "text": str(path)}[passing]
        pulls.append(small.pull(["calibrated"], where="x = 4", parameters={"gain": value}))
    path.unlink()
    assert [each.to_arrow()["calibrated"].to_pylist() for each in pulls] == [[8], [12]]


def test_a_path_that_is_written_to_stays_a_path(store, small, counter):
    @store.calculator
    def logged(x, *, log):
        with open(log, "a") as file:
            file.write("1 0\n")
        return x

    first = small.pull(["logged"], parameters={"log": counter.path})
    first.process()
    assert small.pull(["logged"], parameters={"log": counter.path}) == first
    assert counter.take() > 0


def test_an_output_that_a_new_version_drops_is_gone(store, small):
    def pair(x):
        return x, -x

    store.calculator(pair, provides=["a", "b"])

    def pair(x):
        return 2 * x

    store.calculator(pair, provides="a")
    assert column(small, "a") == [2, 4, None, 8]
    with pytest.raises(TargetsError, match="no attribute 'b'"):
        small.pull(["b"])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x, {}, "pass provides="),
        (lambda x, q=1: x, {"provides": "a"}, r"parameters come after a \*"),
        (lambda *columns: 1, {"provides": "a"}, "name each argument"),
        (lambda: 1, {"provides": "a"}, "reads no attribute"),
        (lambda x: x, {"provides": "a", "inputs": {"y": "x"}}, "inputs names 'y'"),
        (lambda x: x, {"provides": "a", "inputs": {"x": "1 +"}}, "ends too early"),
        (lambda x: x, {"provides": "a", "scope": "all"}, "scope is 'row', 'neighbours' or 'catalog'"),
        (lambda x: x, {"provides": "a", "nulls": "keep"}, "nulls is 'skip' or 'pass'"),
        ("name", {}, "a calculator is a function"),
    ],
)
def test_a_bad_calculator_is_refused_when_registered(store, function, options, message):
    with pytest.raises(TargetsError, match=message):
        store.calculator(function, **options)
    assert not store.definitions


def test_integers_are_not_rounded_when_other_batches_gave_floats(store, cat):
    """An input that is null throughout its batch has shown no type yet, and arrives as floats."""
    store.calculator(lambda long_id: long_id.filled(-1), provides="filled", nulls="pass")
    store.calculator(lambda x: x + 2**62, inputs={"x": "CASE WHEN id >= 10 THEN id END"}, provides="long_id")
    assert cat.pull(["filled"], where="id < 10").to_arrow()["filled"].to_pylist() == [-1] * 10
    with pytest.raises(TargetsError, match="a float would round"):
        cat.pull(["filled"], where="id = 11").to_arrow()
