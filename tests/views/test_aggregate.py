import math
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.table import Table
from counting import PROBE, note
from plain_views import floats, mixed, split_into_lanes

import targets
from targets import TargetsError
from targets.columns import Column
from targets.views import cells, codes
from targets.views.accumulators import Total
from targets.views.kernels import SPARE

ROWS = mixed(3000)
FRAME = pd.DataFrame({name: floats(ROWS[name]) for name in ROWS.column_names if name != "kind"})
FRAME = FRAME.assign(kind=ROWS["kind"].to_pylist(), loud=lambda f: f.kind.str.upper(), step=np.floor(FRAME.x))
PANDAS = {
    "count(*)": lambda groups: groups.size(),
    "count(kind)": lambda groups: groups["kind"].count(),
    "sum(rare)": lambda groups: groups["rare"].sum(min_count=1),
    "sum(double)": lambda groups: groups["double"].sum(min_count=1),
    "mean(flag)": lambda groups: groups["flag"].mean(),
    "std(single)": lambda groups: groups["single"].std(ddof=0),
    "min(small)": lambda groups: groups["small"].min(),
    "max(single)": lambda groups: groups["single"].max(),
    "median(double)": lambda groups: groups["double"].median(),
    "quantile(small, 0.9)": lambda groups: groups["small"].quantile(0.9),
    "any(flag)": lambda groups: groups["flag"].max() == 1,
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with targets.open(tmp_path_factory.mktemp("store")) as store:
        store.define("step", "floor(x)")
        store.define("shifted", "single + offset", parameters={"offset": 1.0})
        store.calculator(lambda kind: np.strings.upper(kind), provides="loud")
        store.calculator(lambda double, *, factor=2.0: double * factor, provides="scaled")
        store.calculator(lambda n, *, power=2: n**power, provides="raised")
        store.calculator(lambda double: np.stack([double, double], 1), provides="both")
        yield store


@pytest.fixture(scope="module")
def rows(shared):
    """In two segments."""
    shared.ingest(ROWS.slice(0, 2000), name="rows")
    return shared.ingest(ROWS.slice(2000), name="rows", append=True)


def columns(catalog):
    return catalog.to_arrow().to_pydict()


@pytest.mark.parametrize("lanes", [False, True])
@pytest.mark.parametrize("by", ["", "kind", "step", "loud", "id", "rare flag", "kind small step"])
def test_groups_equal_pandas_in_order_with_null_keys_last(rows, monkeypatch, lanes, by):
    if lanes:
        split_into_lanes(monkeypatch)
    table = rows.aggregate(list(PANDAS), by=by.split()).to_arrow()
    groups = FRAME.groupby(by.split() or np.zeros(len(FRAME)), dropna=False)
    assert table.column_names == [*by.split(), *PANDAS]
    for name in by.split():
        expected = groups.size().index.get_level_values(name)
        assert table[name].to_pylist() == [None if pd.isna(each) else each for each in expected]
    for name, plain in PANDAS.items():
        np.testing.assert_allclose(floats(table[name]), plain(groups), 1e-11, 1e-12, err_msg=name)


def test_sums_stay_right_while_groups_grow_to_tens_of_thousands(store, monkeypatch):
    split_into_lanes(monkeypatch, 2500)
    rng = np.random.default_rng(5)
    key, value = rng.integers(0, np.arange(1, 60_001)), rng.normal(size=60_000)
    found = store.ingest(Table({"k": key / 4, "v": value})).aggregate(["count", "sum(v)"], by="k").to_arrow()
    distinct, counts = np.unique(key, return_counts=True)
    np.testing.assert_array_equal([found["k"], found["count"]], [distinct / 4, counts])
    np.testing.assert_allclose(found["sum(v)"], np.bincount(key, value)[distinct], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "late"),
    [
        (pa.array([3, -2, None, 700], "int16"), -900),
        (pa.array([2**63 + 1, 2**63, None], "uint64"), 0),
        (pa.array([-5.0, 0.0, -0.0, None, 8.0]), 1e-20),
        (pa.array([1.0, 2.0], "float32"), np.inf),
        (pa.array([True, False]), None),
        (pa.array(["a", "ab", "é" * 12, "é" * 12 + "x", "é" * 12 + "y", None]), "a\0b"),
    ],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_keys_that_go_through_a_table_equal_a_count_by_hand(options, late, monkeypatch):
    keys = options.take(np.random.default_rng(1).integers(0, len(options), 10_000))
    numbering, hashed, lookup = codes.Codes(100, "", 16), [], codes.Lookup
    monkeypatch.setattr(codes, "Lookup", lambda column: hashed.append(len(column)) or lookup(column))
    for part in (keys, pa.concat_arrays([keys, pa.array([late], keys.type)]), keys):
        column = Column.from_arrow(part.cast(pa.large_string()) if part.type == pa.string() else part)
        found = numbering.of(column) - 16
        assert numbering.values.take(found).to_arrow().to_pylist() == part.to_pylist()
        assert part is not keys or len(hashed) > 2 or (max(hashed) < len(keys)) == (keys.type != pa.uint64())
    assert len(numbering.values) == len({*options.to_pylist(), late})


def test_long_runs_of_one_group_are_summed_with_no_loss_and_quantiles_are_numpy_s(store, monkeypatch):
    split_into_lanes(monkeypatch, 9000)
    monkeypatch.setattr("targets.views.accumulators._FEWEST_TO_SHARE", 1000)
    rng = np.random.default_rng(6)
    key = np.repeat(np.arange(7), [20_000, 3, 700, 40, 9000, 1, 256])
    value = np.where(rng.random(len(key)) < 0.1, np.nan, rng.integers(0, 50, len(key)) / 7)
    value[[5, 15_000, 20_743]] = 1e15, -1e15, 1
    cat = store.ingest(Table({"k": key, "v": np.where(np.isin(key, [1, 5]), key, value)}))
    found = cat.aggregate({"n": "count", "s": "sum(v)", "m": "median(v)", "q": "quantile(v, 0.999)"}, "k").to_arrow()
    values = cat.to_pandas().dropna().groupby("k")["v"]
    assert found["n"].to_pylist() == np.bincount(key).tolist()
    np.testing.assert_allclose(found["s"], values.agg(math.fsum), 1e-15)
    np.testing.assert_allclose([found["m"], found["q"]], [values.median(), values.quantile(0.999)], 1e-15)


def test_types_and_units_follow_the_reduction(store):
    cat = store.ingest(Table({"m": np.float32([1, 2]), "k": np.int8([100, 100]), "b": [True] * 2}, units={"m": "mag"}))
    groups = cat.aggregate(["count(m)", "min(m)", "mean(m)", "sum(k)", "max(k)", "sum(b)", "min(b)"], by="k AS key")
    table = groups.to_table()
    assert [table[name].dtype for name in table.colnames] == ["i1", "i8", "f4", "f8", "i8", "i1", "i8", "?"]
    assert [table[name].unit for name in table.colnames[1:4]] == [None, "mag", "mag"]
    assert list(table[0]) == [100, 2, 1, 1.5, 200, 100, 2, True]
    assert groups.pull(where="key > 0").to_arrow().schema.types == groups.to_arrow().schema.types


def test_keys_and_sums_keep_all_64_bits(store):
    cat = store.ingest(pa.table({"k": [2**62 + 1, 2**62, None, 2**62 + 1], "v": [2**62, 1, None, 2**62 - 1]}))
    assert columns(cat.aggregate({"s": "sum(v)"}, by="k")) == {"k": [2**62, 2**62 + 1, None], "s": [1, 2**63 - 1, None]}
    with pytest.raises(TargetsError, match="integer overflow"):
        cat.aggregate("sum(v)").to_arrow()


@pytest.mark.parametrize("empty", ["selection", "catalog"])
def test_no_rows_give_one_row_without_keys_and_none_with_them(shared, rows, empty):
    cat = rows.pull(where="id < 0") if empty == "selection" else shared.ingest(ROWS.slice(0, 0))
    asked = {"n": "count(*)", "s": "sum(small)", "c": "sum(scaled)", "m": "median(x)", "top": "max(scaled)"}
    whole, grouped = cat.aggregate(asked), cat.aggregate(asked, by=["kind", "loud", "rare"])
    expected = {"n": [0], "s": [None], "c": [None], "m": [None], "top": [None]}
    assert columns(whole) == columns(whole.pull(where="n = 0")) == expected
    expected = {name: [] for name in ["kind", "loud", "rare", *asked]}
    assert columns(grouped) == columns(grouped.pull(where="n > 0")) == expected
    assert grouped.histogram("n", 2).grid().tolist() == [0, 0]


def test_a_key_is_named_by_its_text_or_by_as(rows):
    groups = rows.aggregate("count", by=["small > 0", "id % 2 AS parity", '"flag"', "RARE"], where="id < 1")
    assert groups.attributes == ["small > 0", "parity", "flag", "RARE", "count"]


def test_an_aggregate_can_be_pulled_viewed_and_aggregated(rows):
    groups = rows.aggregate({"n": "count(*)", "typical": "mean(double)"}, by="small")
    plain = FRAME.groupby("small", dropna=False)["double"].agg(["size", "mean"])
    top = groups.pull(["small", "n * typical AS total", "raised"], where="n < 20", order_by="typical DESC", limit=5)
    expected = plain[plain["size"] < 20].nlargest(5, "mean")
    assert (columns(top)["small"], columns(top)["raised"]) == (list(expected.index), list(expected["size"] ** 2))
    np.testing.assert_allclose(columns(top)["total"], expected["size"] * expected["mean"])
    view = groups.histogram("raised", 5, (0, 500))
    np.testing.assert_array_equal(view.grid(), np.histogram(plain["size"] ** 2, 5, (0, 500))[0])
    assert view.sources(1).count() == view.grid()[1] > 0
    again = groups.aggregate({"groups": "count(*)"}, by="n").pull(where="groups > 0")
    assert dict(zip(*columns(again).values(), strict=True)) == plain["size"].value_counts().to_dict()


@pytest.mark.parametrize("name", ["ra", "redshift", "input_row", "count(*)", "N", "a/b", " padded "])
def test_any_name_survives_a_pull(rows, name):
    groups = rows.aggregate({name: "max(id)", "dec": "min(dec)", "n": "count"}, by="kind")
    assert columns(groups.pull(where="n > 0")) == columns(groups)
    assert columns(groups.pull([f'"{name}" + 0 AS copy']))["copy"] == columns(groups)[name]


def test_empty_text_and_null_stay_different_groups_in_a_pull(store):
    cat = store.ingest(pa.table({"k": ["a", "b", "b", None, "c", "c", "c"]}))
    groups = cat.aggregate({"n": "count"}, by="CASE WHEN k = 'a' THEN '' WHEN k = 'b' THEN 'c ' ELSE k END AS key")
    assert columns(groups.pull(where="n > 0")) == columns(groups) == {"key": ["", "c", "c ", None], "n": [1, 3, 2, 1]}


def test_parameters_change_the_selection_the_reductions_and_what_is_built_on_them(rows):
    def ask(offset, factor, power):
        selection = rows.pull(where="shifted < 19", parameters={"offset": offset})
        groups = selection.aggregate({"n": "count", "s": "sum(scaled)"}, by="flag", parameters={"factor": factor})
        return groups.pull(["raised", "s"], parameters={"power": power})

    changed = ask(1.0, 2.0, 2).with_parameters(offset=3.0, factor=-1.0, power=3)
    plain = FRAME[FRAME.single + 3 < 19].groupby("flag", dropna=False)["double"]
    assert changed == ask(3.0, -1.0, 3)
    assert changed.parameters == {"offset": 3.0, "factor": -1.0, "power": 3}
    assert columns(changed)["raised"] == list(plain.size() ** 3)
    np.testing.assert_allclose(columns(changed)["s"], -plain.sum())


def test_parameters_reach_through_two_aggregates(rows):
    inner = rows.aggregate({"s": "sum(scaled)"}, by="kind")
    outer = inner.aggregate({"total": "sum(s)"}).with_parameters(factor=5.0)
    assert columns(outer)["total"] == [pytest.approx(5 * FRAME.double.sum())]
    assert inner.histogram("s", 1, reduce="sum(s)").with_parameters(factor=5.0).grid() == pytest.approx(
        columns(outer)["total"]
    )
    with pytest.raises(TargetsError, match="use with_parameters"):
        inner.pull(["s * 2 AS twice"], parameters={"factor": 5.0})
    with pytest.raises(TargetsError, match="did you mean 'factor'"):
        outer.with_parameters(facter=1.0)


def test_nothing_is_calculated_until_asked_and_then_once(store, cat, survey, counter):
    log, inside = counter.log, (survey["dec"] > 60).sum()
    store.calculator(lambda mag: note(log, len(mag)) or mag * 2, provides="doubled")
    groups = cat.aggregate({"top": "max(doubled)"}, by="id % 2 AS parity", where="dec > 60")
    pulled = groups.pull(["top"], where="parity = 1")
    assert f"{inside:,} rows missing" in groups.explain()
    assert f"{inside:,} rows missing" in pulled.explain()
    assert counter.take() == 0
    report = groups.process()
    assert (report.rows, report.computed["doubled"], pulled.count()) == (2, inside, 1)
    assert inside <= counter.take() <= inside + PROBE


def test_an_aggregate_and_its_pulls_are_found_again_with_their_calculations(store, cat, counter):
    log = counter.log
    store.calculator(lambda n: note(log, len(n)) or n + 1, provides="more")
    groups = cat.aggregate({"n": "count"}, by="id % 3 AS k")
    store["more"] = groups.pull(["k", "more"])
    expected = {"k": [0, 1, 2], "more": [6668, 6668, 6667]}
    assert (columns(store["more"]), counter.take() > 0) == (expected, True)
    with targets.open(store.folder) as other:
        assert columns(other[groups.id]) == columns(pickle.loads(pickle.dumps(groups))) == columns(groups)
        assert (columns(other["more"]), counter.take()) == (expected, 0)
        assert other[groups.id].dependencies[0] == cat
        assert sorted(other) == ["more", "survey"]


def test_an_aggregate_is_written_and_read_in_batches(rows, tmp_path):
    groups = rows.aggregate({"n": "count"}, by="kind", where="kind IS NOT NULL")
    groups.write(tmp_path / "groups.csv")
    expected = FRAME.groupby("kind").size().to_dict()
    assert dict(pd.read_csv(tmp_path / "groups.csv").to_numpy()) == dict(groups.to_pandas().to_numpy()) == expected
    assert groups.to_batches().read_all().num_rows == groups.count() == 4


def test_removal_takes_an_aggregate_with_all_that_was_made_from_it(store, cat):
    store.calculator(lambda n: n + 1, provides="more")
    for _ in range(2):  # the second time, it is made anew
        store["groups"] = groups = cat.aggregate({"n": "count"}, by="id % 3 AS k")
        assert columns(pulled := groups.pull(["more"])) == {"more": [6668, 6668, 6667]}
        with pytest.raises(TargetsError, match="'groups' depends on it"):
            store.remove("survey")
        assert len(store.remove("groups").segments) == 1
        assert groups.id not in store and pulled.id not in store
        assert not list((store.folder / "fragments").rglob("*.arrows"))
    assert len(store.remove("survey").segments) == 1
    assert not store.verify().damaged


def test_too_many_groups_are_refused(rows, monkeypatch):
    monkeypatch.setattr(cells, "MOST_GROUPS", 250)
    assert rows.aggregate("count", by="small").count() == 201
    with pytest.raises(TargetsError, match="over 250 groups"):
        rows.aggregate("count", by=["small", "kind"]).count()


@pytest.mark.parametrize(
    ("reductions", "by", "message"),
    [
        ({}, None, "at least one"),
        ({"kind": "count"}, "kind", "one name"),
        ("count", ["kind", "kind"], "one name"),
        ("count_by(kind)", None, "group with by="),
        ("count", "knid", "did you mean 'kind'"),
        ("count", 3, "as text"),
        ("count", "both", "vector"),
    ],
)
def test_a_bad_aggregate_is_refused(rows, reductions, by, message):
    with pytest.raises(TargetsError, match=message):
        rows.aggregate(reductions, by).to_arrow()


def test_a_lane_s_sums_do_not_depend_on_how_many_groups_other_lanes_have_found():
    values = Column.of(np.tile([1e16, 1.0, -1e16], 100))
    for size in (SPARE + 1, 100_000):
        (total := Total(False, in_order=False)).add(np.full(len(values), SPARE, np.int32), values, size)
        assert total._total(size)[SPARE] == 100
