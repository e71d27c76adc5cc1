import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table
from plain_views import split_into_lanes

from targets import TargetsError
from targets.views import refining


@pytest.fixture(params=["all rows", "a sample"])
def count(request, monkeypatch):
    """Rows enough for the bounds to come from one or the other."""
    monkeypatch.setattr(refining, "BOUNDS_ROWS", 1000)
    return 300 if request.param == "all rows" else 100_000


def normal(count):
    return np.random.default_rng(4).normal(18, 1, count)


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
@pytest.mark.parametrize("x", ["mag", "mag + 0"])
def test_stand_ins_do_not_flatten_a_picture_and_are_counted_outside(store, count, share, x):
    mag, bad = normal(count), max(int(share * count), 1)
    mag[:bad], mag[-3:] = -9999, [99.99, np.inf, np.nan]
    view = store.ingest(Table({"mag": mag})).histogram(x, 20)
    assert 12 < view.edges[0] < 16.5 and 19.5 < view.edges[-1] < 24
    np.testing.assert_array_equal(view.grid(), np.histogram(mag[np.isfinite(mag)], view.edges)[0])
    assert bad + 2 <= view.outside == count - 1 - view.grid().sum() <= bad + 2 + count // 200


def test_values_without_outliers_are_all_shown_from_end_to_end(store, count):
    x, y = np.random.default_rng(4).uniform([[0], [-90]], [[360], [90]], (2, count))
    view = store.ingest(Table({"x": x, "y": y.astype("float32")})).density("x", "y", 9, 4)
    expected, *edges = np.histogram2d(x, y.astype("float32").astype(float), (9, 4))
    np.testing.assert_array_equal(view.grid(), expected.T)
    np.testing.assert_array_equal(np.concatenate(view.edges), np.concatenate(edges))
    assert view.outside == 0


def test_bounds_come_from_the_rows_within_the_other_range(store, count):
    x = np.linspace(0, 100, count)
    view = store.ingest(Table({"x": x, "y": 2 * x})).density("x", "y", 5, 5, x_range=(10, 90))
    np.testing.assert_allclose(view.edges[1][[0, -1]], [20, 180], atol=4)
    assert (view.outside, view.grid().sum()) == (0, ((x >= 10) & (x <= 90)).sum())


def test_a_log_axis_leaves_out_what_is_not_positive(store, count):
    flux = 10 ** np.linspace(-3, 5, count)
    view = store.ingest(Table({"flux": [*flux, 0, -9999, np.nan]})).histogram("flux", 8, log=True)
    np.testing.assert_allclose(np.log10(view.edges), np.linspace(-3, 5, 9), atol=0.2)
    assert (view.outside, view.grid().sum(), view.sources().count()) == (2, count, count)


def test_bounds_do_not_depend_on_how_rows_are_cut_up(store, count, monkeypatch):
    cat = store.ingest(Table({"mag": normal(count)}))
    edges = cat.histogram("mag + 0").edges
    split_into_lanes(monkeypatch, count // 7)
    np.testing.assert_array_equal(cat.histogram("mag + 0").edges, edges)


def test_a_rare_value_of_a_flag_is_shown(store, count):
    flag = np.arange(count) == 77
    view = store.ingest(Table({"flag": flag, "level": flag.astype("int16")})).density("flag", "level", 2, 2)
    assert view.grid().tolist() == [[count - 1, 0], [0, 1]]


@pytest.mark.parametrize(
    "values", [[5.0], [0, 0], [1e300] * 3, [2**62] * 2, [1e-300, 2e-300], [1, 2, 20], [0, 1, 2, 3, 30], [False, True]]
)
@pytest.mark.parametrize("log", [False, True])
def test_a_few_values_are_all_shown(store, values, log):
    view = store.ingest(Table({"v": values})).histogram("v", 4, log=log)
    hidden = values.count(0) if log else 0
    assert (view.grid().sum(), view.outside) == (len(values) - hidden, hidden)
    assert (np.diff(view.edges) > 0).all()


@pytest.mark.parametrize("values", [[17.5, 18.0, 19.2, -9999], [0, 1, 2, -9999] * 50, [0, 1, -9999] * 50])
def test_a_stand_in_among_few_distinct_values_is_outside(store, values):
    view = store.ingest(Table({"v": values})).histogram("v", 4)
    assert view.outside == values.count(-9999)
    assert values[0] - 0.5 <= view.edges[0] < values[0]


def test_a_column_of_nulls_gives_an_empty_picture(store):
    view = store.ingest(pa.table({"v": pa.nulls(3, pa.float64()), "w": [1, 2, 3]})).density("v", "w", 2, 2)
    assert (view.grid().sum(), view.outside) == (0, 0)


def test_values_that_no_range_can_span_are_refused(store):
    with pytest.raises(TargetsError, match="give the range"):
        store.ingest(Table({"v": [-1.7e308, 1.7e308]})).histogram("v").grid()


def test_rows_beyond_a_given_range_are_not_called_outside(cat):
    assert cat.histogram("mag", 4, (17, 18)).outside == 0


@pytest.mark.parametrize(("share", "stand_in"), [(0.015, -9999), (0.6, 9999), (0.05, 99)])
def test_a_stand_in_inside_an_expression_is_outside(store, count, share, stand_in):
    r, bad = normal(count), int(share * count)
    g = r + np.random.default_rng(5).normal(0.7, 0.3, count)
    g[:bad] = stand_in
    view = store.ingest(Table({"g": g, "r": r})).histogram("g - r")
    assert -1.5 < view.edges[0] < 0.3 and 1.1 < view.edges[-1] < 3
    assert bad <= view.outside <= bad + count // 200


def test_two_stand_ins_among_whole_numbers_are_outside(store):
    view = store.ingest(Table({"n": [-9999, -999, 5000, *np.arange(20_000) % 50]})).histogram("n", 50)
    assert (view.edges[[0, -1]].tolist(), view.outside, set(view.grid())) == ([0, 49], 3, {400})


def test_two_real_groups_are_both_shown(store):
    near, far = np.linspace(-300, 300, 700), np.linspace(9000, 30_000, 300)
    assert store.ingest(Table({"cz": [*near, *far]})).histogram("cz").outside == 0
    assert (
        store.ingest(Table({"z": [*np.linspace(0, 0.001, 950), *np.linspace(0.05, 0.5, 50)]})).histogram("z").outside
        < 10
    )
    fields = Table({"ra": [*np.linspace(10, 11, 950), *np.linspace(200, 201, 50)], "dec": np.zeros(1000)})
    assert store.ingest(fields).histogram("ra").outside == 0


@pytest.mark.parametrize("classes", [(3, 6), (0.5, 1000)])
def test_a_few_classes_lie_clear_of_the_frame(store, count, classes):
    filled = np.flatnonzero(store.ingest(Table({"v": np.resize(classes, count)})).histogram("v").grid())
    assert 3 < filled[0] < filled[1] < 96


def test_a_zoom_keeps_the_automatic_range_that_was_shown(cat):
    view = cat.density("mag", "mag + redshift", 9, 9)
    shown = view.edges[1]
    np.testing.assert_array_equal(view.zoom(x_range=(17, 18)).edges[1], shown)
