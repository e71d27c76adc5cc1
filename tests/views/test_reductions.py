import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table
from plain_views import floats, mixed, pixels, reduced, split_into_lanes
from scipy.stats import binned_statistic

import targets
from targets import TargetsError

ROWS = mixed(3000)
X_EDGES, Y_EDGES = np.arange(11.0), np.arange(9.0)
VALUES = {name: floats(ROWS[name]) for name in ("x", "y", "double", "single", "small", "rare", "flag")}
VALUES |= {"halved": VALUES["double"] / 2, "tripled": VALUES["small"] * 3, "odd": VALUES["small"] % 2}
VALUES |= {"single - double": VALUES["single"] - VALUES["double"], "7": np.full(len(ROWS), 7.0)}
VALUES |= {"nothing": np.full(len(ROWS), np.nan)}
FUNCTIONS = ["count", "sum", "mean", "std", "min", "max", "median", "quantile"]


def call(function, value):
    return f"{function}({value}{', 0.85' * (function == 'quantile')})"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with targets.open(tmp_path_factory.mktemp("store")) as store:
        store.calculator(lambda double: double / 2, provides="halved")
        store.calculator(lambda small: small.astype("int32") * 3, provides="tripled")
        store.calculator(lambda small: small % 2 == 1, provides="odd")
        store.calculator(lambda kind: np.strings.upper(kind), provides="loud")
        store.calculator(lambda double: np.stack([double, double], 1), provides="both")
        store.calculator(lambda kind: np.full(len(kind), np.nan), provides="nothing")
        yield store


@pytest.fixture(scope="module")
def rows(shared):
    """In three segments."""
    for start, count in ((0, 2000), (2000, 1), (2001, 999)):
        catalog = shared.ingest(ROWS.slice(start, count), name="rows", append=start > 0)
    return catalog


@pytest.fixture(params=["one lane", "three lanes"])
def lanes(request, monkeypatch):
    if request.param == "three lanes":
        split_into_lanes(monkeypatch)


@pytest.mark.parametrize("value", [name for name in VALUES if name not in "xy"])
def test_all_reductions_in_one_pass_equal_numpy(rows, lanes, value):
    asked = [call(function, value) for function in FUNCTIONS]
    x, y = (VALUES["x"], X_EDGES), (VALUES["y"], Y_EDGES)
    for view, cells, shape in (
        (rows.density("x", "y", 10, 8, (0, 10), (0, 8), asked), pixels(x, y), (8, 10)),
        (rows.histogram("x", 10, (0, 10), asked), pixels(x), (10,)),
    ):
        assert list(view.grid()) == asked
        for function, grid in zip(FUNCTIONS, view.grid().values(), strict=True):
            expected = reduced(function, VALUES[value], cells, np.prod(shape), 0.85).reshape(shape)
            np.testing.assert_allclose(grid, expected, 1e-12, 1e-12, err_msg=function)


@pytest.mark.parametrize("function", FUNCTIONS[:-1])
def test_each_reduction_alone_equals_scipy(rows, function):
    known = np.isfinite(VALUES["x"] + VALUES["double"])
    expected = binned_statistic(VALUES["x"][known], VALUES["double"][known], function, 40, (0, 20)).statistic
    np.testing.assert_allclose(rows.histogram("x", 40, (0, 20), f"{function}(double)").grid(), expected, 1e-12)


@pytest.mark.parametrize("value", ["id", "ra", "double", "small"])
def test_a_fine_grid_counts_its_rows_beside_a_mean_with_or_without_nulls(rows, lanes, value):
    grids = rows.density("x", "y", 200, 160, (0, 10), (0, 8), [f"mean({value})", f"sum({value})", "count"]).grid()
    cells = pixels((VALUES["x"], np.linspace(0, 10, 201)), (VALUES["y"], np.linspace(0, 8, 161)))
    values = floats(ROWS[value])
    expected = [reduced(f, own, cells, 32000) for f, own in (("mean", values), ("sum", values), ("count", VALUES["7"]))]
    np.testing.assert_allclose([grid.ravel() for grid in grids.values()], expected, 1e-12)


def test_grids_equal_datashader(rows):
    import datashader as ds

    frame = ROWS.select(["x", "y", "double", "kind"]).to_pandas().astype({"y": float, "kind": "category"})
    asked = {"n": "count", "mean": "mean(double)", "max": "max(double)", "kinds": "count_by(kind)"}
    theirs = ds.summary(n=ds.count(), mean=ds.mean("double"), max=ds.max("double"), kinds=ds.count_cat("kind"))
    expected = ds.Canvas(16, 8, (0, 8), (0, 8)).points(frame.dropna(subset="kind"), "x", "y", theirs)
    view = rows.density("x", "y", 16, 8, (0, 8), (0, 8), asked, where="kind IS NOT NULL")
    assert view.categories == list(expected["kind"].values)
    for name in asked:
        np.testing.assert_allclose(view.grid(name), expected[name], 1e-12, err_msg=name)


def test_any_asks_for_a_row_a_value_or_a_true_condition(rows, lanes):
    asked = [
        "any",
        "any(rare)",
        "any(flag)",
        "any(odd AND flag)",
        "any(kind)",
        "count(loud)",
        "count(both)",
        "count(*)",
    ]
    grids = rows.histogram("x", 200, (0, 20), asked).grid()
    assert list(grids) == asked
    cells, has_kind = pixels((VALUES["x"], np.linspace(0, 20, 201))), ROWS["kind"].is_valid().to_numpy()
    counted = [True, ~np.isnan(VALUES["rare"]), VALUES["flag"] == 1, VALUES["flag"] * VALUES["odd"] == 1, has_kind]
    for (name, grid), chosen in zip(
        grids.items(), [*counted, has_kind, ~np.isnan(VALUES["double"]), True], strict=True
    ):
        counts = np.bincount(cells[chosen & (cells >= 0)], minlength=200)
        np.testing.assert_array_equal(grid, counts > 0 if name.startswith("any") else counts, name, strict=True)


@pytest.mark.parametrize(
    ("value", "labels"),
    [
        ("kind", ROWS["kind"].to_pylist()),
        ("flag", ROWS["flag"].to_pylist()),
        ("rare", ROWS["rare"].to_pylist()),
        ("loud", [kind and kind.upper() for kind in ROWS["kind"].to_pylist()]),
        ("0.0 * double", [value and 0.0 for value in ROWS["double"].to_pylist()]),
        ("nothing", [None] * len(ROWS)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_count_by_counts_each_category_in_order_with_null_last(rows, lanes, value, labels):
    view = rows.density("x", "y", 10, 8, (0, 10), (0, 8), f"count_by({value})")
    assert view.categories == [*sorted(set(labels) - {None}), None]
    cells = pixels((VALUES["x"], X_EDGES), (VALUES["y"], Y_EDGES))
    expected = [
        np.bincount(cells[np.array([label == each for label in labels]) & (cells >= 0)], minlength=80)
        for each in view.categories
    ]
    np.testing.assert_array_equal(view.grid(), np.transpose(expected).reshape(8, 10, -1))


def test_only_categories_in_the_picture_count_toward_the_limit(rows):
    assert rows.histogram("id", 1, (0, 2), "count_by(id)").categories == [0, 1, 2]
    with pytest.raises(TargetsError, match="over 256 categories"):
        rows.histogram("id", 1, (0, 256), "count_by(id)").grid()


@pytest.mark.parametrize("bins", [1, 700])  # values are partitioned cell by cell, or sorted together
def test_many_quantiles_of_one_attribute_equal_numpy(rows, lanes, bins):
    fractions = [0.9, 0, 0.5, 1, 0.001, 0.25]
    grids = rows.histogram("id", bins, (0, 3000), [f"quantile(single, {each})" for each in fractions]).grid()
    cells = pixels((np.arange(3000), np.linspace(0, 3000, bins + 1)))
    for fraction, grid in zip(fractions, grids.values(), strict=True):
        np.testing.assert_allclose(grid, reduced("quantile", VALUES["single"], cells, bins, fraction), 1e-14)


def test_infinite_values_reduce_as_in_arithmetic(store, lanes):
    inf, nan = np.inf, np.nan
    groups = np.array([[1, 2, inf], [-inf, 1, 2], [-inf, 0, inf], [inf, inf, inf], [1, inf, nan]])
    cat = store.ingest(Table({"x": np.tile(np.arange(5).repeat(3), 40), "v": np.tile(groups.ravel(), 40)}))
    expected = {
        "sum(v)": [inf, -inf, nan, inf, inf],
        "mean(v)": [inf, -inf, nan, inf, inf],
        "std(v)": [nan] * 5,
        "min(v)": [1, -inf, -inf, inf, 1],
        "max(v)": [inf, 2, inf, inf, inf],
        "median(v)": [2, 1, 0, inf, inf],
    }
    np.testing.assert_equal(cat.histogram("x", 5, (0, 5), list(expected)).grid(), expected)


def test_a_large_mean_costs_the_spread_and_the_sum_no_digits(store, lanes):
    noise = np.random.default_rng(3).integers(-1000, 1000, 3000) / 1024
    cat = store.ingest(Table({"v": 2.0**40 + noise, "w": np.tile([1e16, 1.0, -1e16], 1000)}))
    grids = cat.histogram("1", 1, (0, 2), ["std(v)", "sum(w)"]).grid()
    np.testing.assert_allclose(grids["std(v)"], [noise.std()], 1e-13)
    assert grids["sum(w)"].tolist() == [1000]


def test_integer_sums_and_extremes_keep_all_64_bits(store, lanes):
    big = [2**62 + 1, -(2**62) + 2, 2**62 - 5, -(2**62), None] * 100 + [2**61 + 1]
    unsigned = pa.array([2**64 - 1 - each for each in range(501)], pa.uint64())
    view = store.ingest(pa.table({"v": big, "u": unsigned})).histogram(
        "1", 2, (0, 2), {"sum": "sum(v)", "least": "min(v)", "most": "max(v)", "top": "max(u)"}
    )
    assert view.grid("sum").tolist() == [0, 2**61 + 1 - 200]
    assert view.to_arrow().select(["least", "most", "top"]).to_pylist() == [
        {"least": None, "most": None, "top": None},
        {"least": -(2**62), "most": 2**62 + 1, "top": 2**64 - 1},
    ]


def test_an_integer_sum_that_overflows_is_an_error_unless_it_lies_outside(store, lanes):
    cat = store.ingest(Table({"x": [0] * 512 + [5], "v": [2**62] * 512 + [3]}))
    with pytest.raises(TargetsError, match="integer overflow in sum"):
        cat.histogram("x", 2, (0, 6), "sum(v)").grid()
    assert cat.histogram("x", 1, (1, 6), "sum(v)").grid().tolist() == [3]
    assert cat.histogram("x", 2, (0, 6), "mean(v)").grid().tolist() == [2.0**62, 3]


@pytest.mark.parametrize("ends", [(0, 1), None])
@pytest.mark.parametrize("value", ["double", "small", "flag", "halved"])
@pytest.mark.parametrize("empty", ["selection", "catalog"])
def test_without_rows_counts_and_sums_are_zero_and_the_rest_null(shared, rows, empty, value, ends):
    cat = rows.pull(where="id < 0") if empty == "selection" else shared.ingest(ROWS.slice(0, 0))
    asked = [call(function, value) for function in FUNCTIONS]
    view = cat.density("x", "y", 3, 2, ends, ends, [*asked, f"any({value})", f"count_by({value})"])
    *grids, some, by_category = view.grid().values()
    np.testing.assert_array_equal(grids, [np.full((2, 3), each) for each in [0, 0] + [np.nan] * 6])
    assert (some.any(), by_category.shape, view.categories, len(view.to_table())) == (False, (2, 3, 0), [], 6)


@pytest.mark.parametrize("limit", [None, 0, 700])
def test_an_ordered_parent_gives_its_first_rows(rows, lanes, limit):
    first = np.argsort(-VALUES["halved"], kind="stable")[:limit]
    view = rows.pull(order_by="halved DESC", limit=limit).histogram("x", 10, (0, 10), "sum(single)")
    cells = pixels((VALUES["x"][first], X_EDGES))
    np.testing.assert_allclose(view.grid(), reduced("sum", VALUES["single"][first], cells, 10), 1e-12)


def test_a_calculator_that_turns_from_integers_to_floats_is_reduced_in_floats(store, monkeypatch):
    split_into_lanes(monkeypatch)
    store.ingest(Table({"v": np.arange(300.0)}), name="rows")
    cat = store.ingest(Table({"v": np.arange(300) + 0.5}), name="rows", append=True)
    store.calculator(lambda v: v.astype(int) if (v % 1 == 0).all() else v, provides="same")
    grids = cat.histogram("1", 1, (0, 2), ["sum(same)", "max(same)"]).grid()
    assert [grid.tolist() for grid in grids.values()] == [[299 * 300 + 150], [299.5]]


def test_a_table_has_a_row_for_each_pixel_with_its_edges_and_units(cat, survey):
    asked = {"n": "count", "typical": "mean(mag)", "near": "count_by(redshift < 0.1)"}
    view = cat.density("mag", "redshift", 4, 2, (14, 22), (0.01, 1), asked, y_log=True)
    table = view.to_table()
    axes = ["mag", "mag_low", "mag_high", "redshift", "redshift_low", "redshift_high"]
    assert table.colnames == [*axes, "n", "typical", "near=False", "near=True"]
    assert [table[name].unit for name in ("mag", "mag_low", "typical", "n")] == ["mag", "mag", "mag", None]
    np.testing.assert_allclose(list(table[axes][5]), [17, 16, 18, 0.1**0.5, 0.1, 1])
    for row in table:
        own = survey[(survey["mag"] >= row["mag_low"]) & (survey["mag"] < row["mag_high"])]
        own = own[(own["redshift"] >= row["redshift_low"]) & (own["redshift"] < row["redshift_high"])]
        assert (row["n"], row["near=True"]) == (len(own), (own["redshift"] < 0.1).sum())
        assert row["typical"] == pytest.approx(own["mag"].mean())


def test_a_table_keeps_every_column_when_names_collide(rows):
    table = rows.density("x", "x", 2, 2, (0, 1), (0, 1), {"x": "count"}).to_arrow()
    assert len(set(table.column_names)) == 7


def test_a_scatter_table_has_the_points_in_view(rows):
    table = rows.scatter("x", "halved", x_range=(0, 1), y_range=(-3, 3), reduce="mean(single + 1)").to_arrow()
    inside = (np.abs(VALUES["x"] - 0.5) <= 0.5) & (np.abs(VALUES["halved"]) <= 3)
    assert table.column_names == ["x", "halved", "single + 1"]
    np.testing.assert_array_equal(np.sort(floats(table["halved"])), np.sort(VALUES["halved"][inside]))


def test_changing_a_grid_leaves_the_view_alone(rows):
    view = rows.histogram("x", 3, (0, 3), ["count", "any", "mean(double)", "sum(small)"])
    before = {name: grid.tolist() for name, grid in view.grid().items()}
    for grid in (*view.grid().values(), view.edges):
        grid[:] = 0
    assert ({name: grid.tolist() for name, grid in view.grid().items()}, view.edges[-1]) == (before, 3)


@pytest.mark.parametrize(
    ("reduce", "message"),
    [
        ("meen(double)", "did you mean 'mean'"),
        ("double", r"as in mean\(double\)"),
        ("mean", "needs an attribute"),
        ("sum(*)", "needs an attribute"),
        ("mean(doubel)", "did you mean 'double'"),
        ("mean(kind)", "text is not a number"),
        ("sum(x) / sum(y)", "cannot read"),
        ("", "cannot read"),
        ("quantile(x)", "write quantile"),
        ("quantile(x, y)", "write quantile"),
        ("quantile(x, TRUE)", "write quantile"),
        ("quantile(x, 50)", "between 0 and 1"),
        ("quantile(x, -0.5)", "between 0 and 1"),
        ([], "at least one"),
        (["count", "count"], "twice"),
        (None, "as text"),
        (np.mean, "as text"),
        ({"": "count"}, "named by text"),
    ],
)
def test_a_bad_reduction_is_refused_at_once(rows, reduce, message):
    with pytest.raises(TargetsError, match=message):
        rows.histogram("x", reduce=reduce)


@pytest.mark.parametrize(
    ("x", "reduce", "message"),
    [
        ("x", "max(loud)", "text is not a number"),
        ("x", "mean(both)", "a vector needs an element"),
        ("x", "count_by(both)", "a vector needs an element"),
        ("loud", "count", "one number for each source"),
        ("both", "count", "one number for each source"),
    ],
)
@pytest.mark.parametrize("ends", [None, (0, 9)])
def test_a_calculator_of_the_wrong_type_is_refused_when_that_shows(rows, x, reduce, message, ends):
    with pytest.raises(TargetsError, match=message):
        rows.histogram(x, 3, ends, reduce).grid()


def test_an_unknown_reduction_of_a_view_is_named(rows):
    view = rows.histogram("x", 3, (0, 3), {"typical": "mean(y)"})
    with pytest.raises(TargetsError, match="did you mean 'typical'"):
        view.grid("typicl")
    with pytest.raises(TargetsError, match="no reduction"):
        view.grid(["typical"])
    with pytest.raises(TargetsError, match="no categories"):
        _ = view.categories
