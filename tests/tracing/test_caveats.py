import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from counting import PROBE, note

import targets
from targets import CalculatorError, TargetsError, raise_caveat

ROWS, LEFT_OUT = "(rows)", "(rows left out)"
FAR = "beyond the calibrated range"


def listed(target, **options):
    return {(name, message): rows for name, message, rows in target.caveats(**options)}


def flagged(catalog, name):
    """The ids of the rows."""
    return set(np.asarray(catalog.to_table()["id"])[catalog.caveat_flags()[name]].tolist())


def ids(table, rows):
    return set(np.asarray(table["id"])[rows].tolist())


@pytest.fixture
def far(cat):
    return cat.caveat("redshift", where="redshift > 0.4", message=FAR)


def test_a_caveat_marks_its_values_and_all_that_is_derived_from_them(far, survey):
    pulled, is_far = far.pull(["id", "mag", "abs_mag", "gal_b"], where="mag < 17"), survey["redshift"] > 0.4
    assert pulled.caveats().colnames == ["attribute", "message", "rows"]
    assert listed(pulled) == {("abs_mag", FAR): (is_far & (survey["mag"] < 17)).sum()}
    assert flagged(pulled, "abs_mag") == ids(survey, is_far & (survey["mag"] < 17))
    assert not flagged(pulled, "mag") | flagged(pulled, ROWS)
    assert len(far.pull(["id", "mag"]).caveats()) == 0


def test_a_caveat_changes_no_value_and_no_calculation(store, cat, far, counted):
    plain = cat.pull(["id", "doubled"], where="redshift > 0.3")
    plain.process()
    counted.take()
    marked = far.caveat("doubled", "comoving_distance > 9", "x").pull(["id", "doubled"], where="redshift > 0.3")
    assert marked.to_arrow().to_pydict() == plain.to_arrow().to_pydict()
    assert marked.parameters == plain.parameters
    assert listed(store[marked.id])["doubled", "x"] == plain.count()
    assert counted.take() == 0


def test_a_criterion_puts_rows_in_doubt_and_may_keep_others_out(far, survey):
    z, is_bright = survey["redshift"], survey["mag"] < 18
    pulled = far.pull(["id"], where="redshift < 0.45 AND mag < 18")
    assert listed(pulled) == {
        (ROWS, FAR): ((z > 0.4) & (z < 0.45) & is_bright).sum(),
        (LEFT_OUT, FAR): ((z >= 0.45) & is_bright).sum(),
    }
    either = far.pull(["id"], where="redshift > 0.45 OR mag < 18")
    assert flagged(either, ROWS) == ids(survey, (z > 0.45) & ~is_bright)


def test_a_branch_that_is_not_taken_marks_nothing(far, survey):
    pulled = far.pull(["id", "CASE WHEN mag < 17 THEN redshift ELSE 0 END AS z"])
    assert flagged(pulled, "z") == ids(survey, (survey["redshift"] > 0.4) & (survey["mag"] < 17))


def test_a_role_and_its_columns_are_one_attribute(store):
    table = Table({"id": [0, 1], "alpha": [0.1, 0.2] * u.rad, "delta": [5.0, 6.0], "Z": [0.1, 0.6]})
    cat = store.ingest(table, roles={"ra": "alpha", "dec": "delta", "redshift": "Z"})
    by_column = cat.caveat(["Z", "alpha"], "id = 1", "m").pull(["redshift", "comoving_distance", "ra", "gal_l", "dec"])
    assert [name for name, _ in listed(by_column)] == ["redshift", "comoving_distance", "ra", "gal_l"]
    assert listed(cat.caveat(["redshift", "ra"], "id = 1", "m")) == {("alpha", "m"): 1, ("Z", "m"): 1}


def test_a_caveat_on_a_derived_attribute_holds_under_other_parameters(cat, survey):
    marked = cat.caveat("distance_modulus", "id < 10", "no K-correction")
    pulled = marked.pull(["redshift", "abs_mag"], parameters={"cosmology": "WMAP9"})
    assert listed(pulled) == listed(pulled.with_parameters(cosmology="WMAP5")) == {("abs_mag", "no K-correction"): 10}


def test_a_caveat_on_a_selection_concerns_only_its_sources(cat, survey):
    assert listed(cat.pull(["mag"], where="mag < 15").caveat("mag", message="m")) == dict.fromkeys(
        [("mag", "m"), (ROWS, "m")], (survey["mag"] < 15).sum()
    )
    assert listed(cat.pull(["mag"], order_by="mag", limit=5).caveat("mag", message="m"))["mag", "m"] == 5


def test_a_caveat_on_rows_flags_all_their_values(cat):
    pulled = cat.caveat(where="id < 7", message="near a bright star").pull(["id", "abs_mag"])
    assert listed(pulled) == {(ROWS, "near a bright star"): 7}
    assert flagged(pulled, "abs_mag") == flagged(pulled, ROWS) == set(range(7))


def test_a_row_beyond_a_limit_could_push_out_any(cat, survey):
    order = np.argsort(survey["mag"])
    inside = cat.caveat("mag", f"id = {order[2]}", "m").pull(["id"], order_by="mag", limit=10)
    assert flagged(inside, ROWS) == {order[2]}
    outside = cat.caveat("mag", f"id = {order[50]}", "m")
    assert listed(outside.pull(["id"], order_by="mag", limit=10))[ROWS, "m"] == 10
    assert listed(outside.pull(["id"], order_by="redshift", limit=10)) == {}
    assert listed(outside.pull(["id"], order_by="mag")) == {(ROWS, "m"): 1}


def test_calculators_that_read_other_rows_spread_a_caveat(store, cat, survey):
    @store.calculator(scope="catalog")
    def centred(mag):
        return mag - mag.mean()

    @store.calculator(scope="neighbours", radius_arcsec=7200)
    def local(mag, neighbours):
        return neighbours.mean(neighbours["mag"])

    marked = cat.caveat("mag", "id < 3", "a").caveat("mag", "id = 3", "b").caveat("mag", "id < 0", "none")
    pulled, sky = (
        marked.pull(["id", "centred", "local"], where="dec > -60"),
        SkyCoord(survey["ra"], survey["dec"], unit="deg"),
    )
    near = [(sky.separation(sky[row]) < 2 * u.deg) & (survey["dec"] > -60) for row in range(4)]
    everyone = (survey["dec"] > -60).sum()
    assert listed(pulled) == {
        ("centred", "a"): everyone,
        ("centred", "b"): everyone,
        ("local", "a"): np.any(near[:3], axis=0).sum(),
        ("local", "b"): near[3].sum(),
    }


@pytest.fixture
def other(store, survey):
    """Every second source, half an arcsecond to the north."""
    own = survey[::2]
    return store.ingest(Table({"id": own["id"], "ra": own["ra"], "dec": own["dec"] + 0.5 / 3600, "k": own["mag"]}))


def test_caveats_follow_both_sides_of_a_match(far, other, survey):
    match = far.crossmatch(other.caveat("k", "k < 15", "saturated"), prefix="o_")
    pulled, own = match.pull(["id", "abs_o_k", "o_k", "separation"]), survey[::2]
    is_far, is_bright = own["redshift"] > 0.4, own["mag"] < 15
    assert listed(pulled) == {
        ("abs_o_k", FAR): is_far.sum(),
        ("abs_o_k", "saturated"): is_bright.sum(),
        ("o_k", "saturated"): is_bright.sum(),
    }
    assert flagged(pulled, "abs_o_k") == ids(own, is_far | is_bright)


def test_a_caveat_on_a_match_reaches_what_is_derived_on_a_side(cat, other):
    match = cat.crossmatch(other, prefix="o_").caveat("o_dec", "id < 10", "m")
    assert listed(match.pull(["o_gal_b", "gal_b"], where="o_dec < 100"))["o_gal_b", "m"] == 5
    assert ("gal_b", "m") not in listed(match.pull(["gal_b"]))


def test_a_source_kept_out_of_the_right_side_marks_only_those_near_it(cat, other, survey):
    right = other.caveat("k", "k > 21", "faint").pull(where="k < 22")
    pulled = cat.crossmatch(right, how="left", prefix="o_").pull(["id", "o_id"])
    assert flagged(pulled, "o_id") == ids(survey[::2], survey[::2]["mag"] > 21)
    assert not flagged(pulled, ROWS)


def test_a_source_that_leaves_a_limited_right_side_lets_in_one_from_anywhere(cat, other, survey):
    brightest = survey[::2]["id"][np.argmin(survey[::2]["mag"])]
    right = other.caveat("k", f"id = {brightest}", "m").pull(order_by="k", limit=5)
    assert listed(cat.crossmatch(right, how="left", prefix="o_").pull(["o_id"])) == {("o_id", "m"): len(survey)}


def test_a_limit_without_an_order_minds_only_the_rows_that_it_passed(cat):
    order = cat.to_table()["id"]
    marked = cat.caveat("id", f"id = {order[5]}", "m").pull(["mag"], where=f"id != {order[5]}")
    assert listed(marked.pull(limit=5)) == {}
    assert listed(marked.pull(limit=6))[ROWS, "m"] == 6


def test_a_caveat_holds_for_appended_rows_too(store, far, survey):
    store["survey"] = far
    more = store.ingest(survey[:100], name="survey", append=True)
    assert (more, more.state) == (store["survey"], "current")
    assert listed(more) == {
        ("redshift", FAR): (survey["redshift"] > 0.4).sum() + (survey["redshift"][:100] > 0.4).sum()
    }


def test_a_copy_keeps_them_on_its_rows(store, far, survey):
    original = far.drop("id < 4", reason="trail").caveat(where="id = 9", message="ghost")
    original = original.pull(["id", "ra", "dec", "redshift", "redshift * 2 AS twice"], order_by="id DESC")
    is_far = np.count_nonzero((survey["redshift"] > 0.4) & (survey["id"] >= 4))
    expected = {("redshift", FAR): is_far, ("twice", FAR): is_far, (ROWS, "ghost"): 1, (LEFT_OUT, "trail"): 4}
    copy = store.ingest(original, name="copy")
    assert listed(copy) == expected
    assert copy == store["copy"] == store.ingest(original, name="copy") == store.ingest(original)
    with pytest.warns(targets.TargetsWarning, match="twice"):
        both = store.ingest(original, name="copy", append=True)
    rows, flags = both.to_table(), both.caveat_flags()
    assert len(rows) == 2 * (len(survey) - 4)
    assert list(flags["twice"]) == list((rows["redshift"] > 0.4) | (rows["id"] == 9))
    assert listed(copy.aggregate({"n": "count(*)"})) == {("n", "ghost"): 1, ("n", "trail"): 1, (LEFT_OUT, "trail"): 4}
    assert listed((copy.pull(where="id = 5") | copy.pull(where="id = 6")).pull(["id"])) == {(LEFT_OUT, "trail"): 4}


def test_a_caveat_on_a_side_has_nothing_computed_again(store, cat, other):
    @store.calculator
    def wide(separation):
        return separation * 2

    @store.calculator(scope="catalog")
    def centred(separation):
        return separation - separation.mean()

    def computed(left, right):
        match = left.crossmatch(right.pull(limit=400), prefix="o_")
        return sum(match.pull(["wide", "centred"]).process().computed.values())

    assert computed(cat, other) > 0
    assert computed(cat.caveat("redshift", "id < 9", "m"), other.caveat(message="m")) == 0


def test_a_doubtful_position_on_the_right_could_be_anyones_partner(cat, other):
    left = cat.caveat("ra", "id < 10", "m").crossmatch(other, prefix="o_").pull(["id", "separation"])
    assert listed(left) == {("separation", "m"): 5, (ROWS, "m"): 5, (LEFT_OUT, "m"): 5}
    doubtful = other.caveat("ra", "id < 10", "m")
    assert listed(cat.crossmatch(doubtful, prefix="o_").pull(["separation"]))["separation", "m"] == 10_000
    assert listed(cat.crossmatch(doubtful, find="all", prefix="o_").pull(["separation"]))["separation", "m"] == 5


def test_each_member_of_a_concatenation_keeps_its_own_caveats(cat, far, survey):
    both = targets.concatenate([cat, far]).pull(["abs_mag"])
    assert listed(both) == {("abs_mag", FAR): (survey["redshift"] > 0.4).sum()}
    assert not both.caveat_flags()["abs_mag"][: len(survey)].any()


def test_set_operations_keep_the_caveats_of_both(cat, far, survey):
    z, bright = survey["redshift"], cat.pull(["id"], where="mag < 16")
    high = far.pull(["id", "redshift"], where="redshift > 0.45")
    assert flagged(bright & high, ROWS) == ids(survey, (z > 0.45) & (survey["mag"] < 16))
    assert flagged(bright - high, ROWS) == ids(survey, (z > 0.4) & (z <= 0.45) & (survey["mag"] < 16))
    assert flagged(high | bright, "redshift") == ids(survey, (z > 0.45) | ((z > 0.4) & (survey["mag"] < 16)))
    highest = far.pull(order_by="redshift DESC", limit=100)
    assert listed(cat.pull(["id"]) & highest) == {(ROWS, FAR): 100}


def test_a_selection_of_a_side_brings_its_caveats_into_a_combined_catalog(cat, far, other, survey):
    high = far.pull(where="redshift > 0.45")
    assert listed(cat.crossmatch(other).pull(["id"]) & high)[ROWS, FAR] == (survey[::2]["redshift"] > 0.45).sum()
    stacked = targets.concatenate([cat.pull(["id"]), other.pull(["id"])]) & high
    assert listed(stacked)[ROWS, FAR] == stacked.count() == (survey["redshift"] > 0.45).sum()


def test_a_stale_result_says_so_and_a_refreshed_one_has_the_new_caveat(store, cat, far, survey):
    pulled = store["survey"].pull(["abs_mag"])
    store["survey"] = far
    with pytest.warns(targets.StaleWarning):
        assert listed(pulled) == {}
    assert listed(pulled.refresh()) == {("abs_mag", FAR): (survey["redshift"] > 0.4).sum()}


def test_an_aggregate_is_marked_group_by_group(cat):
    marked = cat.caveat("mag", "id IN (3, 13, 5)", "m")
    groups = marked.aggregate({"n": "count(*)", "typical": "mean(mag)"}, by="mod(id, 10) AS digit")
    assert listed(groups) == {("typical", "m"): 2}
    assert np.flatnonzero(groups.caveat_flags()["typical"]).tolist() == [3, 5]
    assert listed(groups.pull(["typical - 1 AS less"], where="digit > 4")) == {("less", "m"): 1}
    assert listed(marked.aggregate({"n": "count(*)"}, where="mag < 5"))["n", "m"] == 1


def test_a_view_counts_the_sources_in_it(far, survey):
    is_far, in_view = survey["redshift"] > 0.4, (survey["mag"] >= 15) & (survey["mag"] <= 17)
    view = far.histogram("mag", range=(15, 17), reduce="mean(abs_mag)")
    assert listed(view) == {("abs_mag", FAR): (is_far & in_view).sum()}
    assert listed(far.histogram("redshift", range=(0, 0.3))) == {(LEFT_OUT, FAR): is_far.sum()}
    assert listed(far.skymap(order=2)) == {}


@pytest.mark.both_executors
def test_a_calculator_raises_caveats_that_are_stored_with_its_values(store, cat, survey, counter):
    log = counter.log

    @store.calculator(provides=["flux", "same"])
    def model(mag, *, limit=20):
        note(log, len(mag))
        targets.raise_caveat(f"fainter than {limit}", mag > limit)
        targets.raise_caveat("extrapolated", mag > 19, attribute="flux")
        return 10 ** (-0.4 * mag), mag

    assert model(np.array([25.0]))[1] == 25
    counter.take()
    pulled, mag = cat.pull(["id", "2 * flux AS twice", "same"], where="dec > 0"), survey["mag"][survey["dec"] > 0]
    assert pulled.to_table().colnames == ["id", "twice", "same"]
    assert len(mag) <= counter.take() <= len(mag) + PROBE
    with targets.open(store.folder) as again:
        assert listed(again[pulled.id]) == {
            ("twice", "extrapolated"): (mag > 19).sum(),
            ("twice", "fainter than 20"): (mag > 20).sum(),
            ("same", "fainter than 20"): (mag > 20).sum(),
        }
    assert counter.take() == 0


def test_counting_runs_no_calculator_on_rows_that_a_guard_kept_from_it(store, cat, far, counter):
    log = counter.log

    @store.calculator
    def guarded(mag):
        note(log, len(mag))
        raise_caveat("bright", mag < 15)
        return mag

    for pulled in (
        far.pull(["id"], where="redshift < 0.1 AND guarded < 16"),
        far.pull(["id"], where="dec > 60 AND guarded < 16", limit=20),
        far.pull(["CASE WHEN redshift < 0.2 THEN guarded END AS g"], where="redshift > 0.3 OR guarded < 14"),
    ):
        pulled.process()
        counter.take()
        assert (ROWS, "bright") in listed(pulled)
        pulled.caveat_flags()
        pulled.why(0, pulled.attributes[0])
        assert counter.take() == 0


def test_a_caveat_that_depends_on_other_rows_is_refused(store, cat):
    @store.calculator
    def relative(mag):
        raise_caveat("above average", mag > mag.mean())
        return mag

    with pytest.raises(CalculatorError, match=r"row by row.*caveats on relative"):
        cat.pull(["relative"]).process()


@pytest.mark.parametrize(
    ("where", "attribute", "complaint"),
    [([True], None, "one boolean for each"), (1.5, None, "float64 values"), (True, "f", "'f', which it does not")],
)
def test_a_calculator_is_told_what_is_wrong_with_its_caveat(store, cat, where, attribute, complaint):
    @store.calculator
    def wrong(mag):
        raise_caveat("m", where, attribute)
        return mag

    with pytest.raises(CalculatorError, match=complaint):
        cat.pull(["wrong"]).process()


def test_a_caveat_from_code_that_the_snapshot_does_not_show_must_be_declared(store, cat):
    def indirect(mag, *, check):
        check("m", mag > 100)
        return mag

    store.calculator(indirect)
    assert "raises" not in store.definitions["indirect"].document  # so its id is what it always was
    with pytest.raises(CalculatorError, match="caveats=True"):
        cat.pull(["indirect"], parameters={"check": store.object(raise_caveat)}).process()
    store.calculator(indirect, caveats=True)
    assert listed(cat.pull(["indirect"], parameters={"check": store.object(raise_caveat)})) == {}


def test_a_noisy_parallax_marks_the_distance_and_what_follows_from_it(store):
    parallax, error = [10.0, 5.0, 4.9, -1.0, np.nan, 3.0], [1.0, 1.0, 1.0, 1.0, 1.0, np.nan]
    table = Table({"id": range(6), "parallax": parallax, "parallax_error": error, "G": [9.0] * 6})
    pulled = store.ingest(table).pull(["id", "parallax", "distance", "abs_G"])
    assert flagged(pulled, "distance") == flagged(pulled, "abs_G") == {2, 3}
    assert not flagged(pulled, "parallax")
    assert "signal-to-noise below 5" in pulled.caveats()["message"][0]
    assert flagged(pulled.with_parameters(parallax_zero_point_mas=-0.2), "distance") == {3}
    assert listed(store.ingest(table["id", "parallax"]).pull(["distance"])) == {}


def test_exports_mention_the_caveats_that_touch_them(far, survey, tmp_path, counted):
    line = f"Caveat: {FAR} [redshift, abs_mag: {(survey['redshift'] > 0.4).sum():,} rows]"
    far.pull(["redshift", "abs_mag", "doubled"]).write(tmp_path / "a.parquet")
    assert counted.take() <= len(survey) + PROBE
    assert Table.read(tmp_path / "a.parquet").meta["recipe"][-1] == line
    far.pull(["redshift", "abs_mag"]).write(tmp_path / "a.fits")
    assert line in "".join(fits.getheader(tmp_path / "a.fits", 1)["HISTORY"])
    far.histogram("redshift").save(tmp_path / "view.fits")
    assert f"Caveat: {FAR}" in "".join(fits.getheader(tmp_path / "view.fits")["HISTORY"])
    far.pull(["mag"], limit=1).write(tmp_path / "b.ecsv")
    assert "Caveat:" not in (tmp_path / "b.ecsv").read_text()


def test_the_notebook_lists_them_as_text_and_reads_no_row(cat, counted):
    pulled = cat.caveat("doubled", "doubled > 1", "<script>x</script>").pull(["doubled"])
    assert "&lt;script&gt;x&lt;/script&gt; [doubled" in pulled._repr_html_()
    assert "<script>" not in pulled._repr_html_()
    assert pulled.caveats(count=False)["rows"].mask.all()
    assert counted.take() == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("magg", None, "m"), "did you mean 'mag'"),
        (("mag", "mag", "m"), "compare it"),
        (("mag", "mag > 1"), "message is text"),
        (("mag", None, " "), "message is text"),
        (("mag", None, "m" * 1001), "1,000 characters"),
        (([], None, "m"), "None for whole rows"),
    ],
)
def test_a_mistake_is_named(cat, arguments, complaint):
    with pytest.raises(TargetsError, match=complaint):
        cat.caveat(*arguments)
