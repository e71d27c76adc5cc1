import matplotlib.image
import numpy as np
import pytest
from astropy.table import Table
from counting import PROBE, note

from targets import TargetsError
from targets.execution import chunks


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
@pytest.mark.parametrize("ranges", [((0.1, 36.1), (-9, 9.3)), ((7, 7.001), (-1e6, 1e6)), (None, None), ((0, 30), None)])
def test_a_grid_equals_numpy_with_nulls_infinities_and_values_on_edges(store, monkeypatch, dtype, ranges):
    monkeypatch.setattr(chunks, "MOST_ROWS", 1000)
    rng = np.random.default_rng(6)
    x = np.concatenate([rng.uniform(-5, 40, 9000), np.linspace(0.1, 36.1, 361), np.linspace(7, 7.001, 361)]).astype(
        dtype
    )
    y = rng.choice([*np.linspace(-9, 9.3, 62), np.nan, np.inf, -np.inf], len(x))
    view = store.ingest(Table({"x": x, "y": y})).density("x", "y", 360, 61, *ranges)
    drawn = np.isfinite(y)  # and with no value far from the rest, chosen bounds are NumPy's
    expected, x_edges, y_edges = np.histogram2d(x[drawn].astype(float), y[drawn], (360, 61), ranges)
    assert expected.sum() > 50
    np.testing.assert_array_equal(view.grid(), expected.T)
    np.testing.assert_array_equal(np.concatenate(view.edges), np.concatenate([x_edges, y_edges]))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
@pytest.mark.parametrize("logs", [(True, False), (False, True), (True, True)])
def test_log_axes_equal_numpy_with_values_on_edges_and_below_zero(store, dtype, logs):
    rng, edges = np.random.default_rng(7), [(np.geomspace if log else np.linspace)(0.1, 1000, 41) for log in logs]
    x, y = (
        rng.choice([*own, *np.nextafter(own, 0), *rng.uniform(-9, 1100, 40), 0], 5000).astype(dtype) for own in edges
    )
    ends = (0.1, 1000)
    view = store.ingest(Table({"x": x, "y": y})).density("x", "y", 40, 40, ends, ends, x_log=logs[0], y_log=logs[1])
    np.testing.assert_array_equal(view.grid(), np.histogram2d(x.astype(float), y.astype(float), edges)[0].T)
    np.testing.assert_array_equal(view.edges, edges)


def test_a_reversed_axis_changes_only_the_picture(cat, survey):
    view = cat.density("mag", "dec", 6, 4, (22, 14), (-90, 90), y_reversed=True)
    assert view == cat.density("mag", "dec", 6, 4, (14, 22), (90, -90), x_reversed=True)
    expected, *edges = np.histogram2d(survey["mag"], survey["dec"], (6, 4), ((14, 22), (-90, 90)))
    np.testing.assert_array_equal(view.grid(), expected.T)
    np.testing.assert_array_equal(view.edges[0], edges[0])


def test_numpy_numbers_ask_for_the_same_view_as_plain_ones(cat):
    view = cat.density("ra", "dec", np.int64(6), np.uint8(4), np.array([0, 360]), (np.float32(-90), 90))
    assert view == cat.density("ra", "dec", 6, 4, (-0.0, 360.0), [-90, 90])


def test_big_endian_fits_positions_give_the_counts_of_their_csv(store, survey, tmp_path):
    grids = []
    for name in ("survey.fits", "survey.csv"):
        survey.write(tmp_path / name)
        grids.append(store.ingest(tmp_path / name).density("ra", "dec", 36, 18, (0, 360), (-90, 90)).grid())
    expected = np.histogram2d(survey["ra"], survey["dec"], (36, 18), ((0, 360), (-90, 90)))[0].T
    np.testing.assert_array_equal(grids, [expected, expected])


@pytest.mark.both_executors
def test_only_rows_in_view_are_calculated(store, cat, survey, counter):
    log = counter.log
    store.calculator(lambda mag: note(log, len(mag)) or mag * 2, provides="doubled")
    view = cat.density("ra", "doubled - 1", x_range=(10, 20), y_range=(0, 100))
    inside = ((survey["ra"] >= 10) & (survey["ra"] <= 20)).sum()
    assert f"{inside} rows missing" in view.explain()
    assert store[view.id].grid().sum() == inside <= counter.take() <= inside + PROBE


@pytest.mark.parametrize(("where", "total"), [("mag > 99", 0), ("id = 3", 1), (None, 20_000)])
@pytest.mark.parametrize("y", ["dec", "7"])
def test_empty_single_and_constant_selections_can_be_drawn(cat, tmp_path, where, total, y):
    view = cat.pull(where=where).density("ra", y, 40, 20)
    view.save(tmp_path / "map.png", title="$\\broken{")
    assert view.grid().sum() == total
    assert matplotlib.image.imread(tmp_path / "map.png").shape[1] > 400


def test_the_picture_has_east_on_the_left_north_on_top_and_empty_pixels_blank(store, tmp_path):
    cat = store.ingest(Table({"ra": [350.0, 350.0, 10.0], "dec": [80.0, 80.0, 80.0]}))
    cat.density("ra", "dec", 2, 2, (0, 360), (-90, 90)).save(tmp_path / "map.png")
    picture = matplotlib.image.imread(tmp_path / "map.png")[:, :, :3]
    (top, bottom), (left, right) = (np.array([size // 4, size * 2 // 3]) for size in picture.shape[:2])
    np.testing.assert_allclose(picture[top, left], matplotlib.colormaps["viridis"](1.0)[:3], atol=0.01)
    np.testing.assert_allclose(picture[top, right], matplotlib.colormaps["viridis"](0.0)[:3], atol=0.01)
    assert (picture[bottom, [left, right]] == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 10**6, "height": 10**6}, "over the limit"),
        ({"width": 0}, "1 or more"),
        ({"x_range": (5, 5)}, "that differ"),
        ({"x_range": (0, np.inf)}, "finite"),
        ({"y_range": 3}, "a range is two numbers"),
        ({"y": "'text'"}, "one number for each source"),
        ({"width": 10**400}, "over the limit"),
        ({"width": 8000, "height": 8000, "reduce": [f"sum(id + {each})" for each in range(5)]}, "with 5 reductions"),
        ({"width": 2.5}, "whole numbers"),
        ({"height": True}, "whole numbers"),
        ({"x_range": (0, np.nan)}, "finite"),
        ({"x_range": (-1e308, 1e308)}, "finite"),
        ({"x_range": (0, 10**400)}, "a range is two"),
        ({"x_range": (0, 1, 2)}, "a range is two numbers"),
        ({"x_range": (0, 1), "x_log": True}, "above 0"),
        ({"x": "raa"}, "did you mean 'ra'"),
        ({"x": None}, "text"),
        ({"x": ["ra"]}, "text"),
        ({"parameters": {"q": 1}}, "nothing in this request takes"),
    ],
)
def test_a_bad_map_is_refused_at_once(cat, options, message):
    with pytest.raises(TargetsError, match=message):
        cat.density(**{"x": "ra", "y": "dec"} | options)
