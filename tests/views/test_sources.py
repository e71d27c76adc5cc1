import numpy as np
import pytest
from counting import PROBE, note
from matplotlib.path import Path
from plain_views import floats, mixed, pixels

import targets
from targets import TargetsError

ROWS = mixed(3000)
_TENTHS = (np.arange(3000) % 30 / 10).astype("float32")  # each a little above or below an edge
ROWS = ROWS.append_column("tenths", [_TENTHS]).append_column("big", [2**60 + np.arange(3000)])
VALUES = {name: floats(ROWS[name]) for name in ROWS.column_names if name != "kind"}
VALUES |= {"copied": VALUES["tenths"], "tenths + 0": VALUES["tenths"], "formula": VALUES["tenths"]}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    with targets.open(tmp_path_factory.mktemp("store")) as store:
        store.calculator(lambda tenths: tenths, provides="copied")
        store.define("formula", "tenths")
        store.define("shifted", "single + offset", parameters={"offset": 1.0})
        yield store.ingest(ROWS)


def ids(catalog):
    return sorted(catalog.to_arrow()["id"].to_pylist())


@pytest.mark.parametrize(
    ("x", "ends", "log"),
    [
        ("x", (0, 6), False),
        ("tenths", (0.1, 0.7), False),
        ("tenths", (0.7, 1.3), False),
        ("tenths", (-1e39, 1e39), False),
        ("tenths", (0.1, 6.4), True),
        ("tenths", None, False),
        ("tenths + 0", (0.1, 0.7), False),
        ("copied", (0.1, 0.7), False),
        ("formula", (0.1, 0.7), False),
        ("small", (-1.5, 7.5), False),
        ("rare", (-1, 2), False),
        ("flag", (0, 1), False),
        ("big", (2**60, 2**60 + 1536), False),
    ],
)
def test_each_bin_leads_back_to_the_sources_that_it_counted(rows, x, ends, log):
    view = rows.histogram(x, 6, ends, "sum(id + 1)", log=log)
    cells = pixels((VALUES[x], view.edges))
    expected = [np.flatnonzero(cells == place).tolist() for place in range(6)]
    assert [ids(view.sources(place)) for place in range(6)] == expected
    assert view.grid().tolist() == [sum(each) + len(each) for each in expected]
    assert ids(view.sources()) == np.flatnonzero(cells >= 0).tolist() != []


@pytest.mark.parametrize(
    ("pixel", "at"), [((0, 0), (0, 0)), ((1, 3), (3, 1.5)), ((-1, -1), (5, 3)), (np.array([2, 0]), (0.5, 2))]
)
def test_a_pixel_is_found_by_its_index_or_a_point_in_it(rows, pixel, at):
    view = rows.density("x", "y", 5, 3, (5, 0), (0, 3))
    cells = pixels((VALUES["x"], np.arange(6)), (VALUES["y"], np.arange(4)))
    expected = np.flatnonzero(cells == np.arange(15).reshape(3, 5)[tuple(pixel)]).tolist()
    assert ids(view.sources(pixel)) == ids(view.sources(at=at)) == expected
    assert len(expected) == view.grid()[tuple(pixel)] > 0


@pytest.mark.parametrize("log", [False, True])
def test_a_polygon_holds_what_is_drawn_inside_it_within_the_frame(rows, log):
    corners = np.array([(0.31, 0.11), (12.3, 0.21), (4.1, 1.1), (7.3, 5.1), (0.7, 2.1)])
    view = rows.density("x", "y", 5, 5, (0.1, 6), (0.01, 9), x_log=log, y_log=log)
    points = np.stack([VALUES["x"], VALUES["y"]], 1)
    drawn = np.flatnonzero(((points >= (0.1, 0.01)) & (points <= (6, 9))).all(axis=1))
    scale = np.log if log else np.positive
    expected = drawn[Path(scale(corners)).contains_points(scale(points[drawn]))].tolist()
    assert ids(view.sources(polygon=corners)) == ids(view.sources(polygon=corners[::-1].tolist())) == expected
    assert len(expected) > 500


def test_sources_are_an_ordinary_target_within_the_selection_and_its_limit(rows):
    first = np.argsort(VALUES["double"], kind="stable")[:500]
    view = rows.pull(["id"], order_by="double", limit=500).histogram("x", 2, (0, 4), where="small > 0")
    expected = first[(VALUES["small"][first] > 0) & (VALUES["x"][first] >= 0) & (VALUES["x"][first] < 2)]
    assert view.sources(at=1).to_arrow().to_pydict() == {"id": expected.tolist()}
    assert view.sources(0).pull(["tenths"]).to_arrow()["tenths"].to_pylist() == VALUES["tenths"][expected].tolist()


def test_sources_have_the_parameters_of_their_view(rows):
    view = rows.pull(["id", "shifted"]).histogram("shifted", 2, (20, 24), parameters={"offset": 5.0})
    shifted = floats(view.sources(0).to_arrow()["shifted"])
    assert len(shifted) == view.grid()[0] == ((VALUES["single"] >= 15) & (VALUES["single"] < 17)).sum()
    assert shifted.min() >= 20 and shifted.max() < 22
    assert view.sources(0).parameters == {"offset": 5.0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pixel": (3, 0)}, "shape is"),
        ({"pixel": 1}, "shape is"),
        ({"pixel": (0.5, 1)}, "shape is"),
        ({"pixel": (0, (1, 2))}, "shape is"),
        ({"at": (6, 1)}, "outside the picture"),
        ({"at": 1}, "a point"),
        ({"at": (np.nan, 1)}, "finite"),
        ({"at": (1, 1), "pixel": (0, 0)}, "one of"),
        ({"polygon": [(1, 1), (2, 2)]}, "3 to"),
        ({"polygon": []}, "corners"),
        ({"polygon": [1, 1, 2, 2, 1, 2]}, "list of corners"),
        ({"polygon": [(1, 0), (2, 2), (1, 2)]}, "above 0"),
    ],
)
def test_a_bad_part_of_a_picture_is_refused(rows, options, message):
    with pytest.raises(TargetsError, match=message):
        rows.density("x", "y", 5, 3, (0, 5), (1, 3), y_log=True).sources(**options)


def test_a_polygon_may_have_thousands_of_corners(rows):
    turn = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    corners = np.stack([4 + 3 * np.cos(turn), 18 + 3 * np.sin(turn)], 1)
    found = rows.density("x", "single", x_range=(0, 9), y_range=(0, 30)).sources(polygon=corners)
    assert ids(found) == np.flatnonzero(np.hypot(VALUES["x"] - 4, VALUES["single"] - 18) < 3).tolist()


def test_a_zoom_is_the_same_request_in_another_frame(rows):
    options = {"reduce": "mean(shifted)", "where": "flag", "parameters": {"offset": 2.0}, "y_log": True}
    view = rows.density("x", "y", 5, 3, (0, 5), (1, 3), **options)
    assert view.zoom((1, 2)) == rows.density("x", "y", 5, 3, (1, 2), (1, 3), **options)
    assert view.zoom(y_range=np.array([9, 2])) == rows.density("x", "y", 5, 3, (0, 5), (9, 2), **options)
    bins = rows.histogram("x", 5)
    assert bins.zoom((1, 2)) == bins.zoom(range=(1, 2)) == rows.histogram("x", 5, (1, 2))
    for attempt, message in [
        (lambda: view.zoom(y_range=(0, 1)), "above 0"),
        (lambda: view.zoom((1, 1)), "that differ"),
        (lambda: view.zoom(center=(1, 1)), "x_range and y_range"),
        (lambda: bins.zoom(y_range=(0, 1)), "zoomed with range"),
        (lambda: bins.sources(polygon=[(0, 0), (1, 1), (0, 1)]), "two axes"),
    ]:
        with pytest.raises(TargetsError, match=message):
            attempt()


@pytest.mark.both_executors
def test_a_zoom_calculates_only_its_frame_and_a_pan_only_the_new_strip(store, cat, survey, counter):
    log = counter.log
    store.calculator(lambda mag: note(log, len(mag)) or mag * 2, provides="doubled")

    def within(low, high):
        return survey[(survey["ra"] >= low) & (survey["ra"] <= high) & (np.abs(survey["dec"]) <= 30)]

    view = cat.density("ra", "dec", 8, 4, (0, 360), (-90, 90), "sum(doubled)").zoom((100, 140), (-30, 30))
    assert view.grid().sum() == pytest.approx(2 * within(100, 140)["mag"].sum())
    assert len(within(100, 140)) <= counter.take() <= len(within(100, 140)) + PROBE
    assert view.zoom((110, 150)).grid().sum() == pytest.approx(2 * within(110, 150)["mag"].sum())
    assert counter.take() == len(within(140, 150))
    assert view.zoom((105, 145)).sources((1, 1)).pull(["doubled"]).process().reused["doubled"] > 0
    assert view.zoom((105, 145)).process().rows == len(within(105, 145))
    assert counter.take() == 0


def test_a_range_on_one_calculated_axis_spares_the_calculators_of_the_reductions(store, cat, survey, counter):
    log = counter.log
    store.calculator(lambda mag: mag * 2, provides="doubled")
    store.calculator(lambda redshift: note(log, len(redshift)) or redshift + 1, provides="stretch")
    cat.histogram("doubled", 4, (30, 32), "mean(stretch)").grid()
    inside = ((survey["mag"] >= 15) & (survey["mag"] <= 16)).sum()
    assert inside <= counter.take() <= inside + PROBE
