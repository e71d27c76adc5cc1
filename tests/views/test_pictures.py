import io

import matplotlib.image
import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from astropy_healpix import lonlat_to_healpix
from matplotlib.figure import Figure
from scipy import ndimage

from targets import TargetsError


def rendered(figure):
    figure.savefig(stream := io.BytesIO(), format="png", dpi="figure")
    stream.seek(0)
    return matplotlib.image.imread(stream)[::-1, :, :3]


def colour_at(picture, axes, point):
    x, y = axes.transData.transform(point).astype(int)
    return picture[y, x]


@pytest.mark.parametrize("shade", ["eq_hist", "log", "linear"])
@pytest.mark.parametrize("log", [False, True])
def test_the_colour_bar_has_each_pixels_colour_at_its_value(store, shade, log):
    counts, places = [1, 3, 4, 30, 200], np.array([1.2, 2.5, 4.5, 7.5, 9.5])
    cat = store.ingest(Table({"x": np.repeat(places, counts)}))
    figure = cat.density("x", "1", 9, 1, (1, 10), (0, 2), x_log=log).figure(shade=shade, cmap="magma")
    picture, (axes, bar) = rendered(figure), figure.axes
    colours = [colour_at(picture, axes, (x, 1)) for x in places]
    for count, colour in list(zip(counts, colours, strict=True))[1:-1]:
        np.testing.assert_allclose(colour, colour_at(picture, bar, (0.5, count)), atol=0.03)
    share = {"linear": 29 / 199, "log": np.log(30) / np.log(200), "eq_hist": 0.7}[shade]
    np.testing.assert_allclose(
        colours[3], matplotlib.colormaps["magma"](share)[:3], atol=0.2 if shade == "eq_hist" else 0.01
    )
    assert bar.get_ylabel() == "sources per pixel"


@pytest.mark.parametrize(
    ("x", "y", "options", "inverted"),
    [
        ("ra", "abs_mag", {}, (True, True)),
        ("mag", "dec", {}, (False, False)),
        ("ra", "mag", {"x_reversed": False, "y_reversed": False}, (False, False)),
        ("redshift", "dec", {"x_range": (0.5, 0.01), "x_log": True, "y_reversed": True}, (True, True)),
    ],
)
def test_axes_run_as_astronomers_expect_unless_told(cat, x, y, options, inverted):
    axes = cat.density(x, y, 20, 20, **options).plot(Figure().add_subplot())
    assert (axes.xaxis_inverted(), axes.yaxis_inverted()) == inverted
    assert axes.get_ylabel() == f"{y} [{'deg' if y == 'dec' else 'mag'}]"
    assert axes.get_xscale() == ("log" if "x_log" in options else "linear")


@pytest.mark.parametrize("kind", ["density", "scatter"])
def test_lone_points_show_even_on_axes_with_fewer_dots_than_the_grid(store, kind):
    points = np.random.default_rng(4).uniform(0.05, 0.95, (30, 2))
    view = getattr(store.ingest(Table(points, names=["x", "y"])), kind)("x", "y", 2000, 2000, (0, 1), (0, 1))
    figure = Figure(figsize=(4, 4), dpi=100)
    axes = view.plot(figure.add_subplot(), colorbar=False)
    picture = rendered(figure)
    assert all(colour_at(picture, axes, point).max() < 0.7 for point in points)
    assert (picture.min(axis=2) == 1).mean() > 0.9


def test_categories_have_the_colours_of_their_legend(store):
    labels = ["$\\bad{", "_hidden", "star"]
    cat = store.ingest(Table({"x": [0.5, 1.5, 2.5], "kind": labels}))
    figure = cat.scatter("x", "1", 3, 1, (0, 3), (0, 2), "count_by(kind)").figure()
    picture, legend = rendered(figure), figure.axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == labels
    colours = [handle.get_facecolor()[:3] for handle in legend.legend_handles]
    assert len(set(colours)) == 3
    np.testing.assert_allclose(
        [colour_at(picture, figure.axes[0], (x, 1)) for x in (0.5, 1.5, 2.5)], colours, atol=0.01
    )


def test_the_title_says_what_is_outside_and_how_far_a_frame_is(store):
    cat = store.ingest(Table({"mag": [-9999, *np.linspace(15, 20, 50_000)]}))
    first, *_, last = cat.histogram("mag", reduce=["count", "mean(mag)"]).frames()
    assert last.figure("Mine").axes[0].get_title() == "Mine (50,000 sources; 1 outside)"
    assert "% done, ±" in first.figure().axes[0].get_title()
    np.testing.assert_array_equal(last.figure().axes[0].patches[0].get_data().values, last.grid["count"])


@pytest.mark.parametrize("where", ["mag > 99", "id = 3", None])
def test_every_kind_can_be_drawn_and_written_whatever_is_selected(cat, tmp_path, where):
    reduce = ["any", "mean(mag)", "count_by(id % 30)"]
    views = [cat.density("ra", "mag", 20, 10, reduce=reduce, where=where), cat.histogram("mag", 5, None, reduce, where)]
    for number, view in enumerate([*views, cat.skymap(2, reduce, where, center=(0, 90), radius_deg=40)]):
        view.save(tmp_path / f"{number}.fits")
        assert fits.getheader(tmp_path / f"{number}.fits")["SOURCES"] == view.process().rows
        assert rendered(view.figure(shade="log")).shape[1] > 800


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [("ra", "dec", {"x_range": (20, 350), "y_range": (-70, 30)}), ("redshift", "mag", {"x_log": True})],
)
def test_the_wcs_of_a_fits_grid_puts_each_source_in_its_pixel(cat, survey, tmp_path, x, y, options):
    view = cat.density(x, y, 33, 17, **options, reduce={"n": "count", "typical é": "mean(mag)"})
    view.save(tmp_path / "grid.fits")
    with fits.open(tmp_path / "grid.fits") as hdus:
        wcs = WCS(hdus[0].header)
        columns, rows = wcs.world_to_pixel_values(survey[x], survey[y])
        edges = [np.linspace(-0.5 - 1e-9, size - 0.5 + 1e-9, size + 1) for size in (17, 33)]
        np.testing.assert_array_equal(hdus[0].data, np.histogram2d(rows, columns, edges)[0])
        np.testing.assert_array_equal(hdus[1].data, view.grid("typical é"))
        assert (wcs.has_celestial, hdus[1].header["BUNIT"], hdus[0].header["TARGET"]) == (x == "ra", "mag", view.id)


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
@pytest.mark.parametrize(("center", "order"), [(None, 4), (None, 10), ((0, 0), 9), ((30, 90), 9), ((200, -89), 14)])
def test_a_sky_picture_has_each_source_where_its_wcs_says(store, tmp_path, frame, center, order):
    middle = SkyCoord(*(center or (0, 0)), unit="deg", frame=frame)
    sources = middle.directional_offset_by(
        [10, 100, 250] * u.deg, np.array([0.3, 1, 1.8]) * (1 if center else 80) * u.deg
    )
    cat = store.ingest(Table({"ra": sources.icrs.ra.deg, "dec": sources.icrs.dec.deg}))
    view = cat.skymap(order, frame=frame, center=center, radius_deg=center and 2)
    view.save(tmp_path / "sky.fits")
    with fits.open(tmp_path / "sky.fits") as hdus:
        wcs, image, table = WCS(hdus[0].header), hdus[0].data, hdus["HEALPIX"]
        pixels = np.transpose(wcs.world_to_pixel(sources))
        assert all(np.nanmax(image[y - 1 : y + 2, x - 1 : x + 2]) == 1 for x, y in np.rint(pixels).astype(int))
        assert np.nanmean(image) < 0.02
        assert wcs.wcs.cdelt[0] < 0
        numbers = table.data["PIXEL"] if center else np.arange(len(table.data))
        expected = lonlat_to_healpix(
            sources.spherical.lon, sources.spherical.lat, table.header["NSIDE"], order="nested"
        )
        assert sorted(numbers[table.data["COUNT_1"] == 1]) == sorted(expected)
    figure = view.figure()
    picture = rendered(figure)
    assert all(colour_at(picture, figure.axes[0], pixel).max() < 0.6 for pixel in pixels)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("map.bmp", {}, "cannot tell a picture format"),
        ("no/map.png", {}, "there is no folder"),
        ("kept.fits", {}, "exists"),
        ("map.png", {"shade": "lgo"}, "did you mean 'log'"),
        ("map.png", {"cmap": "virdis"}, "did you mean 'viridis'"),
        ("map.png", {"limits": (0, 5), "shade": "log"}, "above 0 for log"),
        ("map.png", {"spread": -1}, "spread is a radius"),
        ("map.png", {"colour": "red"}, "no option 'colour'"),
    ],
)
def test_a_picture_that_cannot_be_saved_is_refused_before_any_work(store, cat, tmp_path, name, options, message):
    (tmp_path / "kept.fits").write_text("a catalog")
    store.calculator(lambda mag: 1 / 0, provides="broken")
    with pytest.raises(TargetsError, match=message):
        cat.histogram("broken").save(tmp_path / name, **options)
    assert (tmp_path / "kept.fits").read_text() == "a catalog"


@pytest.mark.parametrize("kind", ["linear", "log", "sky"])
def test_peaks_show_on_axes_with_fewer_dots_than_the_grid(store, kind):
    rng = np.random.default_rng(5)
    field, peaks = rng.uniform([[1], [-30]], [[60], [30]], (2, 40_000)), np.mgrid[5:60:12.3, -25:30:11.7].reshape(2, -1)
    cat = store.ingest(Table(list(np.hstack([field, peaks.repeat(300, axis=1)])), names=["ra", "dec"]))
    view = cat.density("ra", "dec", 400, 400, (1, 60), (-30, 30), x_log=kind == "log")
    view, figure = cat.skymap(10, center=(30, 0), radius_deg=40) if kind == "sky" else view, Figure(dpi=100)
    view.plot(figure.add_subplot(), shade="linear", colorbar=False)
    figure.set_size_inches(2.4, 2.4)
    figure.axes[0].set_axis_off()
    for each in [*figure.axes[0].lines, *figure.axes[0].texts]:
        each.remove()
    picture = rendered(figure)
    assert ndimage.label((picture[..., 0] > 0.8) & (picture[..., 2] < 0.4))[1] == 25


@pytest.mark.parametrize("values", [[-300, -3, 0, 2, 50], [-25, -22, -20, -19, -16]])
def test_log_shading_shows_values_that_are_not_positive(store, values):
    cat = store.ingest(Table({"x": np.arange(5), "v": values}))
    figure = cat.density("x", "1", 5, 1, (-0.5, 4.5), (0, 2), "mean(v)").figure(shade="log")
    picture, (axes, bar) = rendered(figure), figure.axes
    colours = np.array([colour_at(picture, axes, (x, 1)) for x in range(5)])
    assert (np.diff(colours[:, 1]) > 0).all() and colours[:, 2].max() < 0.9
    np.testing.assert_allclose(colours[1:-1], [colour_at(picture, bar, (0.5, v)) for v in values[1:-1]], atol=0.03)
    low, high = cat.histogram("x", 5, reduce="mean(v)").plot(Figure().add_subplot(), shade="log").get_ylim()
    assert low <= values[0] < values[-1] <= high


def test_a_category_keeps_its_colour_on_a_zoom_or_takes_the_one_given(store):
    view = store.ingest(Table({"x": np.arange(9), "k": list("abcdefghi")})).histogram("x", 9, reduce="count_by(k)")

    def legend(view, **style):
        box = view.plot(Figure().add_subplot(), **style).get_legend()
        return {t.get_text(): p.get_facecolor() for t, p in zip(box.get_texts(), box.get_patches(), strict=True)}

    zoomed, whole = legend(view.zoom((6, 8))), legend(view)
    assert len(set(whole.values())) == 9
    assert zoomed == legend(view.zoom((6, 8))) == {name: whole[name] for name in "ghi"}
    assert legend(view, color={"b": "red"}) == whole | {"b": (1, 0, 0, 1)}
    with pytest.raises(TargetsError, match="dict by category"):
        legend(view, color="red")


@pytest.mark.parametrize("kind", ["histogram", "scatter"])
def test_views_drawn_over_each_other_all_show_in_their_own_colours(cat, kind):
    axes = Figure().add_subplot()
    for ends, style in (((10, 20), {}), ((15, 25), {}), ((17, 18), {"color": "red"})):
        view = cat.histogram("mag", 5, ends) if kind == "histogram" else cat.scatter("mag", "dec", 9, 9, ends)
        view.plot(axes, label=str(ends), **style)
    assert axes.get_xlim() == (10, 25)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["(10, 20)", "(15, 25)", "(17, 18)"]
    colours = [each.get_edgecolor() for each in axes.patches] or [each.cmap(0) for each in axes.images]
    assert len(set(map(tuple, colours))) == 3 and tuple(colours[2]) == (1, 0, 0, 1)


def test_positions_are_projected_onto_their_sources_and_labels_stay_clear_of_the_bar(store):
    stars, disc = (
        SkyCoord([10, 200], [60, 75], unit="deg", frame="galactic").icrs,
        {"center": (0, 90), "radius_deg": 40},
    )
    view = store.ingest(Table({"ra": stars.ra, "dec": stars.dec})).skymap(5, frame="galactic", **disc)
    figure = view.figure()
    picture, (axes, bar) = rendered(figure), figure.axes
    np.testing.assert_allclose(view.project(stars), view.project(stars.galactic.l, stars.galactic.b.deg))
    assert all(colour_at(picture, axes, point).max() < 0.6 for point in np.transpose(view.project(stars)))
    assert max(text.get_window_extent().x1 for text in axes.texts) < bar.get_window_extent().x0
