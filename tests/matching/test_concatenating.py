"""Concatenating and renaming."""

import numpy as np
import pyarrow as pa
import pytest
from plain_matching import assert_matches, at, field, rows

import targets
from targets import TargetsError


def test_each_members_rows_come_in_turn_in_sky_order(cat):
    members = [cat.pull(where="dec > 60"), cat.pull(where="dec < -70"), cat.pull(where="dec > 80")]
    whole = targets.concatenate([members[0].pull(order_by="mag"), *members[1:]])
    assert rows(whole) == [row for member in members for row in rows(member)]
    assert (whole.schema, whole.roles) == (cat.schema, cat.roles)
    assert rows(whole.pull(where="cone(0, 90, 5)")) == 2 * rows(cat.pull(where="cone(0, 90, 5)"))


def test_attributes_are_paired_by_name_and_types_are_widened(store):
    first = store.ingest(pa.table({"n": pa.array([-1], "int8"), "mag": pa.array([17.3], "float32"), "name": ["a"]}))
    second = store.ingest(pa.table({"mag": [17.3], "n": [2**62 + 1]})).pull(["mag", "n", "NULL AS name"])
    whole = targets.concatenate([first, second])
    assert whole.attributes == ["n", "mag", "name"]
    assert rows(whole) == [(-1, float(np.float32(17.3)), "a"), (2**62 + 1, 17.3, None)]
    assert rows(whole.pull(where="mag = 17.3"), "n") == rows(whole.pull(where="name IS NULL"), "n") == [(2**62 + 1,)]
    assert rows(targets.concatenate([second, first]), "name") == [(None,), ("a",)]
    assert rows(whole.pull(where="name LIKE 'a%' AND n + 1000 > 0"), "n") == [(-1,)]


def test_the_roles_are_those_that_all_share(store):
    named = store.ingest(pa.table({"id": [5], "RAJ2000": [3.0], "DEJ2000": [4.0], "parallax": [2.0]})).pull(["id"])
    whole = targets.concatenate([named, store.ingest(at((1, 2))).pull(["id"])])
    assert set(whole.roles) == {"ra", "dec"}
    assert rows(whole.pull(where="cone(1, 2, 0.1)"), "id", "ra") == [(0, 1)]
    nowhere = targets.concatenate([whole, store.ingest(pa.table({"id": [9]}))])
    assert rows(nowhere) == [(5,), (0,), (9,)]
    for request in (lambda: nowhere.pull(where="cone(1, 2, 1)"), lambda: nowhere.crossmatch(whole)):
        with pytest.raises(TargetsError, match="no positions"):
            request()


def test_a_concatenation_can_be_either_side_of_a_match(store, small_blocks):
    first, second, third = (store.ingest(field(80, first=start)) for start in (0, 100, 200))
    whole = targets.concatenate([first.pull(where="id > 20"), second, first.pull(where="id < 40")])
    for sides in ((whole, third), (third, whole), (whole, first), (whole, whole)):
        assert assert_matches(*sides, 15, "outer", "mutual") > 20


def test_row_by_row_values_are_the_members_own(store, cat):
    store.calculator(lambda mag: mag * 2, provides="doubled")
    store.calculator(lambda mag: mag - mag.min(), provides="excess", scope="catalog")
    north, south = cat.pull(where="dec > 70"), cat.pull(where="dec < -70")
    north.pull(["doubled"]).process()
    report = (whole := targets.concatenate([north, south])).pull(["doubled"]).process()
    assert (report.reused["doubled"], report.computed["doubled"]) == (north.count(), south.count())
    assert not south.pull(["doubled"]).process().computed
    mag, excess = np.array(rows(whole, "mag", "excess")).T
    assert np.array_equal(excess, mag - mag.min())


@pytest.mark.parametrize(
    ("other", "units", "message"),
    [
        ({"x": [1]}, None, "catalog 2 lacks the attribute 'id'.*NULL AS id"),
        ({"id": [1], "x": [1], "y": [1]}, None, "catalog 1 lacks the attribute 'y'"),
        ({"id": [1], "x": [1]}, {"x": "km"}, "'x' is in km and in m; convert"),
        ({"id": [1.0], "x": [1]}, None, "'id' is float64 and int64, and no type holds both exactly"),
        ({"id": ["1"], "x": [1]}, None, "'id' is .*no type holds both"),
    ],
)
def test_members_that_differ_are_refused(store, other, units, message):
    first = store.ingest(pa.table({"id": [2**62 + 1], "x": [1]}), units={"x": "m"})
    with pytest.raises(TargetsError, match=message):
        targets.concatenate([first, store.ingest(pa.table(other), units=units)])


@pytest.mark.parametrize("name", ["id", "copied"])
@pytest.mark.parametrize("other", [2**64 - 1, 0.5])
def test_64_bit_integers_are_never_rounded_or_wrapped(store, name, other):
    store.calculator(lambda id: id, provides="copied")
    members = [store.ingest(pa.table({"id": np.array([each])})).pull([name]) for each in (-(2**62) - 1, other)]
    with pytest.raises(TargetsError):
        targets.concatenate(members).to_arrow()


def test_concatenate_takes_catalogs(cat):
    for wrong in ([], cat, "survey", [cat, "survey"], [cat, cat.histogram("mag")], [cat.histogram("mag")], [1]):
        with pytest.raises(TargetsError, match=r"list of catalogs|a catalog is needed"):
            targets.concatenate(wrong)


def test_renaming_keeps_values_units_roles_and_what_is_stored(store, cat):
    store.calculator(lambda mag: mag * 2, provides="doubled")
    before = cat.pull(["id", "ra", "mag", "doubled"], where="dec > 70")
    expected = rows(before)
    after = before.rename({"id": "mag", "mag": "G (mag)", "ra": "alpha", "doubled": "twice"})
    assert after.attributes == ["mag", "alpha", "G (mag)", "twice"]
    assert (rows(after), after.schema["G (mag)"].unit) == (expected, "mag")
    assert not after.process().computed
    assert rows(after.pull(where="cone(0, 90, 9)")) == rows(before.pull(where="cone(0, 90, 9)"))
    assert rows(cat.rename({"ra": "dec", "dec": "ra"}).pull(where="cone(0, 90, 9)"), "ra") == rows(
        cat.pull(where="cone(0, 90, 9)"), "dec"
    )


def test_mistakes_in_renaming(cat):
    for names, message in (
        ({"magg": "G"}, "no attribute 'magg' to rename; did you mean 'mag'"),
        ({"mag": "id"}, "two attributes would be called 'id'"),
        ({"mag": ""}, "old and new names"),
        (["mag"], "old and new names"),
    ):
        with pytest.raises(TargetsError, match=message):
            cat.rename(names)


def test_units_may_be_spelled_differently(store):
    members = [store.ingest(pa.table({"v": [1.0]}), units={"v": each}) for each in ("km/s", "km s-1", "km.s**-1")]
    assert targets.concatenate(members).to_table()["v"].unit == "km/s"


def test_an_expression_that_needs_its_calculator_in_only_one_member(store):
    store.calculator(lambda x: x / 2, provides="halved")
    whole = targets.concatenate([store.ingest(pa.table({"n": [1, n], "x": [3, 5]})) for n in (2, None)])
    assert rows(whole, "coalesce(n, halved) AS best") == [(1,), (2,), (1,), (2.5,)]
