import re

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from plain_matching import at, field, rows

import targets
from targets import TargetsError


def estimate(request):
    with pytest.raises(TargetsError, match=r"about [\d,]+ pairs, [\d,]+ for each of [\d,]+ sources; ") as caught:
        request()
    return int(re.search(r"[\d,]+", str(caught.value))[0].replace(",", "")), str(caught.value)


def test_an_absurd_number_of_pairs_is_refused_with_an_estimate(cat):
    match = cat.crossmatch(cat, 90 * u.deg, find="all")  # half of 20,000 for each
    for request in (match.count, match.histogram("separation").grid, cat.crossmatch(match, prefix="m_").count):
        pairs, message = estimate(request)
        assert pairs == pytest.approx(2e8, rel=0.05)
        assert "smaller radius" in message
    few = match.pull(where="id < 3")
    assert few.count() == pytest.approx(30_000, rel=0.03)
    assert cat.crossmatch(cat, 90 * u.deg).pull(["separation"]).count() == 20_000


def test_an_absurd_join_is_refused_with_an_estimate(cat):
    pairs, message = estimate(cat.join(cat, "id & 1").count)
    assert pairs == 2e8
    assert "fewer sources share" in message


def test_an_absurd_radius_for_neighbours_is_refused_with_an_estimate(cat):
    request = cat.pull(["neighbour_count"], parameters={"neighbour_radius_arcsec": 648_000})
    assert estimate(request.process)[0] == 4e8
    assert rows(request.pull(limit=2)) == [(19_999,)] * 2


def test_a_source_may_have_65535_partners(store):
    star, crowd = store.ingest(at((0, 0))), store.ingest(field(65_536, first=1))
    most = star.crossmatch(crowd.pull(where="id > 1"), 200, find="all").pull(["match_rank"])
    assert np.array_equal(most.to_arrow()["match_rank"], np.arange(1, 65_536))
    with pytest.raises(TargetsError, match="65,536 partners, and may have 65,535; use a smaller radius"):
        star.crossmatch(crowd, 200, find="all").count()
    assert rows(star.crossmatch(crowd, 200), "n_matches") == [(65_536,)]


@pytest.mark.parametrize(("count", "most"), [(16_383, 3), (16_384, 2)])
def test_how_many_joins_can_be_chained(store, count, most):
    chain = store.ingest(pa.table({"id": np.arange(count)}))
    twice = store.ingest(pa.table({"id": [count - 1] * 2}))
    for _ in range(most):
        chain = chain.join(twice, "id")
    assert chain.count() == chain.sample(1).count() == 2**most
    with pytest.raises(TargetsError, match=r"too many joins .*write one out"):
        chain.join(twice, "id")


def test_mistakes_in_a_match_name_their_cause(store, tmp_path):
    stars, nowhere = store.ingest(at((1, 1)), name="stars"), store.ingest(pa.table({"x": [1]}))
    with targets.open(tmp_path / "other") as other:
        foreign = other.ingest(at((2, 2)))
        for options, message in (
            *(({"radius_arcsec": each}, "finite number, 0 or more") for each in (-1, np.nan, np.inf, "1", None, True)),
            *(({"radius_arcsec": each}, "or an angle") for each in (1 * u.m, [1, 2] * u.arcsec)),
            ({"how": "lefft"}, "how cannot be 'lefft'; did you mean 'left'"),
            ({"how": "right"}, "inner.*left.*anti.*outer"),
            ({"find": "best"}, "nearest.*all.*mutual"),
            ({"prefix": ""}, "both sides would give the attribute .*choose another prefix"),
            ({"prefix": 3}, "prefix is text"),
            ({"propagate": "yes"}, "True or False"),
            ({"other": "stars"}, r"store\[name\]"),
            ({"other": stars.histogram("ra")}, "a catalog is needed"),
            ({"other": nowhere}, "the right catalog has no positions.*roles="),
            ({"other": foreign}, "in another store"),
            ({"other": None}, None),
        ):
            with pytest.raises(TargetsError, match=message):
                stars.crossmatch(**{"other": stars} | options)
    with pytest.raises(TargetsError, match="the left catalog has no positions"):
        nowhere.crossmatch(stars)
