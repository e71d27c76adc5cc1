"""Intersections, unions and differences, against Python's sets."""

import operator

import pyarrow as pa
import pytest
from counting import note
from plain_matching import field, rows

import targets
from targets import TargetsError


def ids(catalog, name="id"):
    return {id for (id,) in rows(catalog, name)}


@pytest.fixture
def stars(store):
    n = pa.array([None if each % 7 == 0 else each % 10 for each in range(200)])
    return store.ingest(field(200, n=n), name="stars")


@pytest.mark.parametrize("combine", [operator.and_, operator.or_, operator.sub])
def test_two_selections_of_a_catalog(stars, combine):
    selections = [
        *(stars.pull(where=where) for where in ("n > 4", "NOT (n > 6) AND cone(0, 0, 0.02)", "id < 0")),
        *(stars.pull(order_by="n DESC", limit=50), stars.sample(0.3), stars),
    ]
    members, order = list(map(ids, selections)), rows(stars, "id")
    for first, ours in zip(selections, members, strict=True):
        for second, theirs in zip(selections, members, strict=True):
            found = combine(first.pull(["id"], save=False), second)
            kept = order if combine is operator.or_ else rows(first, "id")
            assert rows(found) == [row for row in kept if row[0] in combine(ours, theirs)]


def test_criteria_are_combined_and_nothing_is_processed(store, stars, counter):
    log = counter.log

    @store.calculator
    def slow(id, *, step=2):
        note(log, len(id))
        return id % step

    odd, low = stars.pull(where="slow = 1"), stars.pull(["id", "slow"], where="id < 6")
    combined = low & odd, low | odd, low - odd
    assert counter.take() == 0
    assert all(each.attributes == ["id", "slow"] for each in combined)
    assert dict(rows(combined[1])) == {id: id % 2 for id in range(200) if id < 6 or id % 2}
    assert ids(combined[2].with_parameters(step=3)) == {0, 2, 3, 5}


def test_selections_under_different_parameters_keep_their_own(store, stars):
    store.define("moved", "id + shift", parameters={"shift": 0})
    first = stars.pull(["id", "moved"], where="moved < 10")
    second = first.with_parameters(shift=4)
    assert sorted(rows(first - second)) == [(id, id) for id in range(6, 10)]
    assert sorted(rows(second | first)) == [(id, id + 4) for id in range(10)]
    assert sorted(rows((first - second).pull(["id", "moved"]))) == [(id, id) for id in range(6, 10)]


def test_selections_of_two_versions(store, stars):
    grown = store.ingest(field(50, first=200, n=[9] * 50), name="stars", append=True)
    old, new = stars.pull(where="n > 4"), grown.pull(where="n > 7")
    assert ids(grown - stars) == set(range(200, 250))
    for combine in (operator.and_, operator.sub):
        assert (ids(combine(old, new)), ids(combine(new, old))) == (
            combine(ids(old), ids(new)),
            combine(ids(new), ids(old)),
        )
    assert ids(new | old) == ids(new) | ids(old)
    with pytest.raises(TargetsError, match="later version of the catalog; put that one first"):
        old | new


def test_a_match_and_its_sides(store, stars):
    others = store.ingest(field(200, first=1000), name="r")
    match = stars.crossmatch(others, 8, "outer", "all")
    pairs = set(rows(match, "id", "r_id"))
    for selection in (stars.pull(where="n > 4"), others.pull(where="id > 1100"), others.pull(limit=70)):
        members = ids(selection)
        inside = {pair for pair in pairs if members & set(pair)}
        assert set(rows(match & selection, "id", "r_id")) == inside
        assert set(rows(match - selection, "id", "r_id")) == pairs - inside
    inner = stars.crossmatch(others, 8, find="all")
    assert ids(stars & inner) == ids(inner)
    assert ids(stars - inner) == ids(stars.crossmatch(others, 8, "anti"))
    ranked = match.pull(order_by="separation DESC", limit=30)
    assert set(rows(match - ranked, "id", "r_id")) == pairs - set(rows(ranked, "id", "r_id"))


def test_a_concatenation_and_a_member(store, stars):
    whole = targets.concatenate([stars.pull(["id"]), store.ingest(field(20, first=1000)).pull(["id"])])
    assert ids(whole - stars.pull(where="id > 2")) == {0, 1, 2, *range(1000, 1020)}


def test_two_catalogs_are_not_sets_of_the_same_sources(store, stars):
    other = store.ingest(field(5, first=1000))
    for combine in (operator.and_, operator.or_, operator.sub):
        with pytest.raises(TargetsError, match="not selections of one ingested catalog; to compare two catalogs, use"):
            combine(stars, other)
    for combine in (operator.or_, operator.sub, targets.Catalog.relation):
        with pytest.raises(TargetsError, match="a catalog is needed"):
            combine(stars, 3)


def test_hundreds_of_unions_and_differences(stars):
    union, rest = stars.pull(where="id = 0"), stars
    for id in range(2, 500, 2):
        other = stars.pull(where=f"id = {id}", save=False)
        union, rest = union.union(other, save=False), rest.difference(other, save=False)
    assert (ids(union), ids(rest)) == (set(range(0, 200, 2)), {0, *range(1, 200, 2)})
