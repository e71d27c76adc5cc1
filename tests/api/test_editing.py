"""Corrections, against the same changes made to a table that is then ingested."""

import mocpy
import numpy as np
import pyarrow as pa
import pytest
from astropy import units as u
from astropy.table import Table
from counting import note

import targets
from targets import TargetsError
from targets.storage import layout


def rows(catalog, *by):
    return catalog.to_arrow().sort_by([(each, "ascending") for each in by or ["id"]]).to_pydict()


def test_an_edit_makes_a_new_catalog_with_the_rows_in_their_places(store, cat, survey):
    files = {path: path.read_bytes() for path in (store.folder / "segments").rglob("*") if path.is_file()}
    fixed = cat.edit("mag", "mag + redshift", where="id < 3", reason="a wrong zero point")
    old, new = cat.to_table(), fixed.to_table()
    assert list(new["id"]) == list(old["id"])
    assert list(new["mag"]) == list(np.where(old["id"] < 3, old["mag"] + old["redshift"], old["mag"]))
    assert rows(cat)["mag"] == list(survey["mag"])
    assert all(path.read_bytes() == data for path, data in files.items())
    assert fixed == cat.edit("mag", "mag + redshift", where="id < 3", reason="a wrong zero point")
    assert cat.pull(where="mag < 15").relation(fixed.pull(where="mag < 15")) == "unknown"


def test_criteria_and_views_see_new_values_that_the_statistics_did_not_allow(store, survey, monkeypatch):
    monkeypatch.setattr(layout, "GROUPED_FROM_ROWS", 0)
    monkeypatch.setattr("targets.columns.loading.ROWS_BEFORE_KERNELS", 0)
    survey["n"], survey["name"] = (survey["id"] % 5).astype("i2"), [f"s{each}" for each in survey["id"]]
    survey["flux"], survey["unset"] = np.ones((len(survey), 2), "f4"), np.full(len(survey), np.nan)
    fixed, table = store.ingest(survey), Table(survey, masked=True)
    changes = [("mag", 99.5, 1), ("mag", None, 2), ("n", -7, 3), ("n", None, 4), ("flux", [2, 3], 5), ("unset", 1, 6)]
    for name, value, row in [*changes, ("mag", -1, 1), ("name", "'new'", 7), ("name", None, 8), ("n", 9, 4)]:
        fixed = fixed.edit(name, value, where=f"id = {row}", reason="checked")
        table[name][row] = np.ma.masked if value is None else "new" if isinstance(value, str) else value
    copy = store.ingest(table)
    assert rows(fixed) == rows(copy)
    for where in ("mag < 0", "mag > 90", "mag IS NULL", "n < 0", "n > 8", "unset = 1", "name = 'new'", "name IS NULL"):
        assert rows(fixed.pull(where=where)) == rows(copy.pull(where=where)), where
    assert np.array_equal(*(each.histogram("mag", 50, (-2, 25)).grid() for each in (fixed, copy)))


@pytest.mark.parametrize("where", ["id < 3", "id % 3 = 0"])
def test_dropped_rows_are_in_no_view_and_fail_no_criterion(store, cat, survey, where):
    rest = survey[survey["id"] >= 3] if where == "id < 3" else survey[survey["id"] % 3 != 0]
    fewer, copy = cat.edit("id", -3 * 2**61, "id = 0", "garbled").drop(where, reason="ghosts"), store.ingest(rest)
    for criterion in (None, "mag < 18", "id * 2 < 100"):
        grids = [each.pull(where=criterion).density("ra", "dec", 9, 9, (0, 360), (-90, 90)) for each in (fewer, copy)]
        assert np.array_equal(grids[0].grid(), grids[1].grid())
        assert np.array_equal(list(grids[0].zoom((0, 99)).frames())[-1].grid, grids[1].zoom((0, 99)).grid())


@pytest.mark.both_executors
def test_only_the_edited_rows_are_computed_again_and_only_where_they_are_read(store, cat, counted):
    @store.calculator
    def onward(doubled):
        return doubled + 1

    cat.pull(["onward"]).process()
    counted.take()
    fixed = cat
    for first in range(0, 24, 3):
        fixed = fixed.edit("mag", first, where=f"id >= {first} AND id < {first + 3}", reason="checked")
        assert "3 rows missing" in fixed.pull(["doubled"]).explain() or first
        report = fixed.pull(["onward"]).process()
        assert (counted.take(), report.computed["onward"], report.reused["onward"]) == (3, 3, 19_997)
    fixed = fixed.edit("redshift", 0.1, where="id < 50", reason="checked").drop("id = 30", reason="a ghost")
    found = rows(fixed.pull(["id", "mag", "onward"]))
    assert found["onward"] == [2 * mag + 1 for mag in found["mag"]]
    assert rows(cat.pull(["id", "doubled"]))["doubled"] == [2 * mag for mag in rows(cat)["mag"]]
    assert counted.take() == 0


def test_values_computed_on_an_edited_catalog_serve_its_parent(cat, counted):
    cat.edit("mag", 1, where="id < 3", reason="checked").pull(["doubled"]).process()
    counted.take()
    assert rows(cat.pull(["id", "doubled"]))["doubled"] == [2 * mag for mag in rows(cat)["mag"]]
    assert counted.take() == 3


def test_a_moved_source_is_in_its_new_regions_and_matches(store, cat, survey):
    others = store.ingest(Table({"ra": [350.0, survey["ra"][0]], "dec": [-89.0, survey["dec"][0]], "n": [1, 2]}))

    def pairs(own):
        ours, theirs = own.crossmatch(others, prefix="o_"), others.crossmatch(own, prefix="o_")
        assert rows(theirs, "n")["o_id"] == rows(ours)["id"]
        return list(zip(rows(ours)["id"], rows(ours)["o_n"], strict=True))

    assert pairs(cat) == [(0, 2)]
    moved = cat.edit({"ra": -10, "dec": -89 * u.deg}, where="id = 0", reason="confused")
    assert pairs(moved) == [(0, 1)]
    assert pairs(moved.drop("id = 0", reason="a ghost")) == []
    assert rows(moved.pull(where="cone(350, -89, 0.01)"))["id"] == [0]
    assert moved.pull(where=f"cone({survey['ra'][0]}, {survey['dec'][0]}, 0.01)").count() == 0
    disc = mocpy.MOC.from_cone(lon=350 * u.deg, lat=-89 * u.deg, radius=0.01 * u.deg, max_depth=14)
    assert rows(moved.within(disc))["id"] == [0]
    assert moved.crossmatch(cat, 1, prefix="o_").count() == 0  # a source does not match itself


@pytest.mark.parametrize("kind", ["nearest", "mutual", "join", "concatenation"])
def test_calculators_on_both_sides_compute_only_the_edited_pairs(store, cat, survey, counter, kind):
    log, other = counter.log, store.ingest(survey[:500])

    @store.calculator
    def colour(mag, o_mag):
        note(log, len(mag))
        return mag - o_mag

    def colours(left, right):
        if kind == "concatenation":
            right = targets.concatenate([right.pull(where="id < 2"), right.pull(where="id >= 2")])
        if kind == "join":
            return rows(left.join(right, "id", prefix="o_").pull(["id", "colour"]))["colour"]
        both = left.crossmatch(right, find="mutual" if kind == "mutual" else "nearest", prefix="o_")
        return rows(both.pull(["id", "colour"]))["colour"]

    assert colours(cat, other) == [0] * 500
    counter.take()
    left, right = cat.edit("mag", "mag + 1", "id = 1", "checked"), other.edit("mag", "mag + 2", "id = 2", "checked")
    assert colours(left, right) == pytest.approx([0, 1, -2] + [0] * 497)
    assert counter.take() == (500 if kind == "concatenation" else 2)


def test_calculators_that_read_other_rows_follow_as_far_as_a_change_reaches(store, cat, survey):
    @store.calculator(scope="catalog")
    def centred(mag):
        return mag - mag.max()

    @store.calculator(scope="neighbours", radius_arcsec=7200)
    def brightest(mag, neighbours):
        return neighbours.min(neighbours["mag"])

    @store.calculator
    def lead(mag, brightest):
        return mag - brightest

    names = ["id", "centred", "brightest", "lead"]
    cat.pull(names).process()
    assert not cat.edit("redshift", 0, "id < 9", "checked").pull(names).process().computed
    fixed = cat
    for step in range(4):
        if step == 2:
            fixed, survey = fixed.drop("mag = 1", reason="a ghost"), survey[survey["mag"] != 1]
        elif step == 3:
            fixed, survey["dec"][0] = fixed.edit("dec", 0, f"id = {survey['id'][0]}", "confused"), 0
        else:
            fixed, survey["mag"][step] = fixed.edit("mag", [1, 40][step], f"id = {step}", "checked"), [1, 40][step]
        assert step == 3 or 0 < fixed.pull(["brightest"]).process().computed["brightest"] < 40
        assert rows(fixed.pull(names)) == rows(store.ingest(survey).pull(names))


def test_a_selection_is_edited_within_itself_and_appends_keep_edits(store, cat, survey):
    bright = cat.pull(["id", "mag AS m"], order_by="mag", limit=3).edit("m", "m - 1", where="TRUE", reason="checked")
    assert list(bright.to_table()["m"]) == list(np.sort(survey["mag"])[:3] - 1)
    store["survey"] = cat.edit("mag", 1, where="id = 0", reason="checked").drop("id = 1", reason="a ghost")
    store.ingest(survey[:2], name="survey", append=True)
    with targets.open(store.folder) as again:
        first = again["survey"].edit("mag", 2, where="id = 1", reason="checked").pull(where="id < 2")
        assert sorted(first.to_table()["mag"]) == [1, 2, survey["mag"][0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mag", 1, "id = -1", "why"), "no source passes id = -1"),
        (("mag", 1, "id = 1"), "say why"),
        (("mag", 1, None, "why"), "say which rows"),
        (("mgg", 1, "id = 1", "why"), "did you mean 'mag'"),
        (("abs_mag", 1, "id = 1", "why"), "is derived"),
        (("input_row", 1, "id = 1", "why"), "cannot be edited"),
        (("id", 1.5, "id = 1", "why"), "do not fit"),
        (("id", "'one'", "id = 1", "why"), "holds int64, and the new values are text"),
        (("dec", 91, "id = 1", "why"), "outside -90 to 90"),
        (("mag", 1 * u.m, "id = 1", "why"), "is in mag"),
        (("mag", [1, 2], "id = 1", "why"), r"are int64\[2\]"),
    ],
)
def test_a_bad_edit_is_refused(cat, arguments, message):
    with pytest.raises(TargetsError, match=message):
        cat.edit(*arguments)


def test_a_converted_role_is_edited_itself(store):
    stars = store.ingest(Table({"RAJ": ["01:00:00"], "DEJ": ["+10:00:00"]}), roles={"ra": "RAJ", "dec": "DEJ"})
    with pytest.raises(TargetsError, match="edit 'ra', in deg"):
        stars.edit("RAJ", "'02:00:00'", "TRUE", "checked")
    assert stars.edit("ra", 30, "TRUE", "checked").pull(where="cone(30, 10, 1)").count() == 1


def test_corrections_keep_the_ids_that_earlier_versions_gave_them(store):
    columns = {"n": np.arange(10), "redshift": np.r_[[np.nan] * 5, np.linspace(0.1, 0.5, 5)], "t": list("abcdefghij")}
    cat = store.ingest(pa.table(columns))
    corrected = [cat.edit("n", "7", "n=3", "r"), cat.edit("t", "'q'", "n=3", "r"), cat.drop("n=3", "r")]
    assert [each.id[:10] for each in corrected] == ["841fcd9a4e", "12f1f0552d", "59c833fa60"]
