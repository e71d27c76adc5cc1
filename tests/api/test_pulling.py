import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.cosmology import WMAP9, Planck18
from astropy.io import fits
from astropy.table import Table
from programs import run

import targets
from targets import TargetsError, TargetsWarning


@pytest.mark.both_executors
def test_flux_to_absolute_magnitude_equals_astropy_on_real_galaxies(store, real_file):
    path = real_file("catalogs/sdss_2mass_galex_galaxies.fits")
    cat = store.ingest(path, name="galaxies", roles={"redshift": "Z"})
    store.define("mag_r", "22.5 - 2.5 * log10(MODELFLUX[2])", unit="mag")
    table = cat.pull(["input_row", "ra", "abs_mag_r"], where="comoving_distance < 300").to_table()
    table.sort("input_row")

    data = fits.getdata(path)
    z, flux = data["Z"].astype(float), data["MODELFLUX"][:, 2].astype(float)
    near = np.flatnonzero(Planck18.comoving_distance(z).value < 300)
    expected = 22.5 - 2.5 * np.log10(np.where(flux > 0, flux, np.nan)[near]) - Planck18.distmod(z[near]).value
    assert len(near) > 2000
    assert table["input_row"].tolist() == near.tolist()
    np.testing.assert_array_equal(table["ra"], data["RA"][near])
    np.testing.assert_allclose(np.ma.filled(table["abs_mag_r"], np.nan), expected, rtol=1e-9)
    assert table["abs_mag_r"].unit == "mag"
    assert "no extinction or K-correction" in table["abs_mag_r"].description


def test_every_way_of_fetching_gives_the_same_rows(cat, survey, tmp_path):
    bright = cat.pull(["id", "mag - 1 AS m"], where="mag < 15", order_by="id")
    expected = survey[survey["mag"] < 15]
    bright.write(tmp_path / "bright.parquet")
    bright.write(tmp_path / "bright.fits")
    results = [bright.to_table(), bright.to_arrow(), bright.to_pandas(), bright.to_batches().read_all()]
    for result in [*results, pq.read_table(tmp_path / "bright.parquet"), Table.read(tmp_path / "bright.fits")]:
        np.testing.assert_array_equal(result["id"], expected["id"])
        np.testing.assert_array_equal(result["m"], expected["mag"].value - 1)
    assert bright.count() == bright.process().rows == len(expected)


@pytest.mark.both_executors
def test_an_empty_selection_keeps_its_attributes_and_units(cat):
    table = cat.pull(["id", "abs_mag"], where="mag > 99").to_table()
    assert (len(table), table.colnames, table["id"].dtype, table["abs_mag"].unit) == (0, ["id", "abs_mag"], int, "mag")


def test_a_later_pull_reaches_attributes_that_an_earlier_one_left_out(cat, survey):
    later = cat.pull(["id"], where="mag < 15").pull(["id", "redshift"], where="dec > 0", order_by="id").to_table()
    np.testing.assert_array_equal(later["redshift"], survey["redshift"][(survey["mag"] < 15) & (survey["dec"] > 0)])


def test_criterion_and_order_may_use_a_name_from_the_same_pull(store, cat, survey):
    store.define("twice", "0")
    table = cat.pull(["2 * mag AS twice"], where="twice < 28", order_by="twice DESC", limit=5).to_table()
    assert table["twice"].tolist() == sorted(2 * survey["mag"][survey["mag"] < 14].value, reverse=True)[:5]


def test_equal_requests_have_one_id_in_any_process_and_store(cat, survey, tmp_path):
    survey.write(tmp_path / "survey.fits")
    code = """
        import sys, targets
        cat = targets.open(sys.argv[1]).ingest("survey.fits", name=sys.argv[1])
        print(cat.pull(["id", "abs_mag"], where=sys.argv[2]).id)
    """
    ids = {run(tmp_path, code, "one", "mag<15"), run(tmp_path, code, "two", "(MAG < 15)")}
    assert ids == {cat.pull(["id", "abs_mag"], where="mag < 15").id}
    assert cat.pull(["id", "abs_mag"], where="mag < 16").id not in ids


def test_a_calculation_is_defined_on_the_whole_catalog_whatever_stands_above_it(store, cat):
    store.calculator(lambda m: m * 2, provides="twice", inputs={"m": "mag"})
    requests = [
        cat.pull(["twice"]),
        cat.pull(["twice AS other"], where="dec > 0"),
        cat.pull(["id", "mag + 1 AS unrelated"], where="ra < 10", limit=4).pull(["twice"]),
    ]
    (calculation,) = set.intersection(*(set(each.dependencies) for each in requests)) - {cat}
    assert calculation.attributes == ["twice"]
    assert calculation.dependencies == [cat]
    assert calculation.count() == 20_000


@pytest.mark.both_databases
def test_targets_are_found_by_name_and_id_after_reopening(store, cat):
    near = cat.pull(["id", "comoving_distance"], where="redshift < 0.02", parameters={"cosmology": "WMAP9"})
    store["near"] = near
    with targets.open(store.folder) as again:
        assert list(again) == ["near", "survey"]
        assert again["near"] == again[near.id] == again[near.id[:12]] == near
        assert again["near"].parameters == {"cosmology": "WMAP9"}
        assert again["near"].to_arrow() == near.to_arrow()
        with pytest.raises(TargetsError, match=r"no Target 'naer'.*did you mean 'near'"):
            again["naer"]


@pytest.mark.both_databases
def test_looking_around_saves_only_calculations(store, cat):
    glance = cat.pull(["comoving_distance"], where="mag < 15", save=False)
    other = glance.with_parameters(cosmology="WMAP9")
    with targets.open(store.folder) as again:
        saved = [each.id in again for each in (glance, other, *glance.dependencies)]
    assert saved == [False, False, False, True]


def test_a_long_chain_of_pulls_opens_again(store, cat):
    target = cat.pull(["id", "comoving_distance"])
    for step in range(400):
        target = target.pull(where=f"id >= {step}")
    with targets.open(store.folder) as again:
        assert again[target.id].count() == 20_000 - 399
        assert again[target.id].with_parameters(cosmology="WMAP9").pull(["mag"], limit=1).count() == 1


@pytest.mark.both_executors
def test_with_parameters_changes_the_criterion_too(cat, survey):
    request = {"attributes": ["id", "abs_mag"], "where": "comoving_distance < 300"}
    near = cat.pull(**request, parameters={"cosmology": "WMAP9"})
    changed = near.with_parameters(cosmology="Planck18")
    z = np.array(survey["redshift"][survey["redshift"] < 0.1])
    assert near.count() == (WMAP9.comoving_distance(z).value < 300).sum()
    assert changed.count() == (Planck18.comoving_distance(z).value < 300).sum() != near.count()
    assert changed == cat.pull(**request)
    assert changed.with_parameters(cosmology=WMAP9) == near


def test_parameters_pass_on_and_an_override_derives_attributes_again_for_the_same_sources(cat):
    near = cat.pull(["redshift", "comoving_distance"], where="comoving_distance < 300", parameters={"cosmology": WMAP9})
    later = near.pull(["redshift", "luminosity_distance"]).to_table()
    np.testing.assert_allclose(later["luminosity_distance"], WMAP9.luminosity_distance(later["redshift"].value).value)
    overridden = near.pull(parameters={"cosmology": "Planck18"}).to_table()
    assert overridden["redshift"].tolist() == later["redshift"].tolist()
    np.testing.assert_allclose(
        overridden["comoving_distance"], Planck18.comoving_distance(later["redshift"].value).value
    )


def test_a_chosen_value_passes_on_and_another_definitions_default_does_not(store, cat):
    store.define("one", "0 * mag + s", parameters={"s": 1})
    store.define("two", "0 * mag + s", parameters={"s": 2})
    assert cat.pull(["one"], parameters={"s": 5}).pull(["two"]).to_arrow()["two"][0].as_py() == 5
    with pytest.raises(TargetsError, match="defaults to 1 in 'one' and to 2 in 'two'"):
        cat.pull(["one"]).pull(["two"])


def test_expressions_take_parameters(store):
    cat = store.ingest(Table({"G": [12.0], "flux": [[1.0, 2.0]]}))
    store.define("M_G", "G - dm", parameters={"dm": 11.5})
    store.define("scaled", "flux * gains", parameters={"gains": [2, 3]})
    assert cat.pull(["M_G", "scaled"]).to_arrow().to_pylist() == [{"M_G": 0.5, "scaled": [2, 6]}]
    other = cat.pull(["M_G", "scaled"], parameters={"dm": np.float32(10), "gains": np.array([0.5, 1])})
    assert other.to_arrow().to_pylist() == [{"M_G": 2, "scaled": [0.5, 2]}]


@pytest.mark.both_databases
def test_defining_again_makes_a_new_version_and_saved_targets_keep_theirs(store):
    cat = store.ingest(Table({"x": [1, 2, 3]}))
    store.define("y", "x + k", parameters={"k": 0})
    first = cat.pull(["y"], where="y > 2")
    store.define("y", "2 * x")
    assert (store[first.id].count(), cat.pull(where="y > 2").count()) == (1, 2)
    assert first.with_parameters(k=5).to_arrow()["y"].to_pylist() == [6, 7, 8]


def test_a_column_hides_a_definition_and_says_so(store, cat, survey):
    store.define("mag", "0")
    with pytest.warns(TargetsWarning, match="the column 'mag' hides the definition"):
        assert cat.pull(["mag"], order_by="id", limit=1).to_table()["mag"][0] == survey["mag"][0]


def test_a_definition_comes_before_a_builtin(store, cat):
    store.define("comoving_distance", "7")
    assert cat.pull(["comoving_distance"], limit=1).to_arrow().to_pylist() == [{"comoving_distance": 7}]


def test_odd_column_names_are_all_usable(store):
    names = ["[4.5]", "B-V", "B", "V", "2MASS", "class", "RA (ICRS)", "a as b", "x/y", "end"]
    cat = store.ingest(Table({name: [float(place)] for place, name in enumerate(names)}))
    assert cat.pull(names).to_arrow().to_pylist() == [{name: place for place, name in enumerate(names)}]
    assert cat.pull(['"B-V" AS a', "B-V AS b"], order_by="B-V").to_arrow().to_pylist() == [{"a": 1, "b": -1}]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"attributes": ["magg"]}, "no attribute 'magg'; did you mean 'mag'"),
        ({"attributes": ["abs_magg"]}, "did you mean 'abs_mag'"),
        ({"attributes": ["mag - 1"]}, "needs a name, as in 'mag - 1 AS name'"),
        ({"attributes": "id, mag"}, r"give several as a list, as in \['id', 'mag'\]"),
        ({"attributes": ["id", "id"]}, "'id' is asked for twice"),
        ({"attributes": []}, "attributes is empty"),
        ({"attributes": [3]}, "as text"),
        ({"attributes": ["a"]}, "cycle: a -> b -> a"),
        ({"attributes": ["orphan"]}, r"no attribute 'nothing' \(needed by 'orphan'\)"),
        ({"attributes": ["distance"]}, "needs the role parallax"),
        ({"attributes": ["abs_ra"]}, "needs a magnitude, and 'ra' is in deg"),
        ({"attributes": ["needy"]}, "'needy' needs the parameter 'k'"),
        ({"attributes": ["one", "two"]}, "'s' is shared, but defaults to 1 in 'one' and to 2 in 'two'"),
        ({"attributes": ["one"], "parameters": {"s": "text"}}, "cannot derive 'one', s='text'"),
        ({"attributes": ["one"], "parameters": {"ss": 1}}, "takes the parameter 'ss'; did you mean 's'"),
        ({"attributes": ["abs_mag"], "parameters": {"cosmology": "Plank18"}}, "did you mean 'Planck18'"),
        ({"attributes": ["abs_mag"], "parameters": {"cosmology": 70}}, "astropy cosmology"),
        ({"attributes": ["abs_mag"], "parameters": {"distance_from": "parallax"}}, "can be 'redshift'"),
        ({"parameters": [1]}, "parameters is a dict"),
        ({"where": "mag"}, "compare it"),
        ({"where": 5}, "an expression is text"),
        ({"limit": -1}, "limit is a number of rows"),
        ({"limit": 1.5}, "limit is a number of rows"),
        ({"order_by": "nope"}, "no attribute 'nope'"),
    ],
)
def test_a_bad_request_is_refused_by_pull_itself(store, cat, request_, message):
    for name, text in {"a": "b + 1", "b": "a + 1", "orphan": "nothing * 2"}.items():
        store.define(name, text)
    store.define("one", "mag * s", parameters={"s": 1})
    store.define("two", "mag * s", parameters={"s": 2})
    store.calculator(lambda mag, *, k: mag * k, provides="needy")
    with pytest.raises(TargetsError, match=message):
        cat.pull(**request_)


def test_with_parameters_refuses_one_that_nothing_takes(cat):
    with pytest.raises(TargetsError, match="takes the parameter 'q'"):
        cat.pull(["abs_mag"]).with_parameters(q=1)


def test_a_deep_chain_of_definitions_works_or_is_refused(store):
    cat = store.ingest(Table({"d0": [1.0]}))
    for step in range(1, 150):
        store.define(f"d{step}", f"d{step - 1} + d{step - 1}")
    assert cat.pull(["d60"], where="d60 > 0").to_arrow().to_pylist() == [{"d60": 2.0**60}]
    assert "1 row" in cat.pull(where="d60 > 0").explain()
    with pytest.raises(TargetsError, match="'d149' rests on a chain"):
        cat.pull(["d149"])


def test_a_target_from_another_store_cannot_be_named_here(cat, tmp_path):
    with targets.open(tmp_path / "other") as other, pytest.raises(TargetsError, match="another store"):
        other["survey"] = cat


def test_a_catalog_answers_as_a_table_does(cat, survey, counted):
    bright, rows = cat.pull(where="mag < 15", order_by="id"), survey[survey["mag"] < 15]
    assert len(bright) == len(rows) and len(cat.aggregate("count(*)", by="dec > 0")) == 2
    assert ("mag" in bright, "nothing" in bright) == (True, False)
    assert bright["mag"].unit == "mag" and bright["mag"].tolist() == rows["mag"].tolist()
    assert cat.pull(where="doubled > 99") and bright[["id", "doubled"]] == bright.pull(["id", "doubled"])
    assert counted.take() == 0
    assert bright["doubled"].tolist() == (2 * rows["mag"]).tolist()
    for wrong in (lambda: cat[:5], lambda: cat[[1, 2]], lambda: cat[survey["mag"] < 15], lambda: list(cat)):
        with pytest.raises(TargetsError, match=r"for rows, use pull\(where"):
            wrong()
    with pytest.raises(TargetsError, match="did you mean 'mag'"):
        cat["magg"]
