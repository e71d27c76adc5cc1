import numpy as np
import pyarrow as pa
import pytest
from counting import PROBE, note
from plain_matching import at, field, partners, rows, separations

from targets import TargetsError
from targets.execution import chunks
from targets.execution.matching import surroundings


@pytest.fixture
def stars(store, small_blocks):
    """Around a pole, with two at one position and one with none."""
    rng = np.random.default_rng(2)
    table = pa.concat_tables([field(300, 0, 89.99), at((7, 89.99), (7, 89.99), (None, None), first=300)])
    mag = pa.array(rng.normal(18, 2, len(table)), mask=rng.random(len(table)) < 0.2)
    return store.ingest(table.append_column("mag", mag), name="stars")


def around(catalog, radius):
    """For each row: its values, and those of its neighbours with their `separation`."""
    table = catalog.to_arrow()
    apart, each_row = separations(table, table), table.to_pylist()
    np.fill_diagonal(apart, np.nan)
    return [
        (row, [each_row[at] | {"separation": distances[at]} for at in near])
        for row, distances, near in zip(each_row, apart, partners(apart, radius), strict=True)
    ]


@pytest.mark.parametrize(("radius", "rank"), [(0, 1), (12, 1), (12.5, 3), (700_000, 301)])
def test_the_built_in_count_and_distance(stars, radius, rank):
    parameters = {"neighbour_radius_arcsec": radius, "neighbour_rank": rank}
    found = stars.pull(["neighbour_count", "neighbour_distance"], parameters=parameters)
    expected = [
        (None if row["ra"] is None else len(near), near[rank - 1]["separation"] if len(near) >= rank else None)
        for row, near in around(stars, radius)
    ]
    np.testing.assert_allclose(np.array(rows(found), float), np.array(expected, float), atol=1e-8)
    assert found.schema["neighbour_distance"].unit == "arcsec"


def test_what_a_calculator_can_ask_of_its_neighbours(store, stars):
    names = ["number", "total", "mean", "least", "most", "second", "farthest", "brighter", "ids"]

    @store.calculator(scope="neighbours", radius_arcsec="reach", provides=names)
    def summary(id, mag, neighbours, *, reach=10.0):
        theirs, apart = neighbours["mag"], neighbours.separation
        return (
            neighbours.count,
            *(each(theirs) for each in (neighbours.sum, neighbours.mean, neighbours.min, neighbours.max)),
            neighbours.nth(neighbours["id"], 2),
            neighbours.max(apart),
            neighbours.sum(theirs < mag[neighbours.row]),
            np.array([" ".join(map(str, each)) for each in neighbours.split(neighbours["id"])]),
        )

    def expected(row, near):
        if row["mag"] is None or row["ra"] is None:
            return (None,) * len(names)
        known = [each["mag"] for each in near if each["mag"] is not None]
        return (
            len(near),
            sum(known),
            *(each(known) if known else None for each in (np.mean, min, max)),
            near[1]["id"] if len(near) > 1 else None,
            near[-1]["separation"] if near else None,
            sum(each < row["mag"] for each in known),
            " ".join(str(each["id"]) for each in near),
        )

    for reach in (10.0, 14):
        found = rows(stars.pull(names, parameters={"reach": reach}))
        assert found == [pytest.approx(expected(*each), abs=1e-8) for each in around(stars, reach)]


def test_neighbours_values_may_be_masked_text_or_vectors(store):
    columns = {"n": [2**62 + 1, None, 5], "name": ["a", "b", None], "flux": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]}
    stars = store.ingest(at((0, 0), (0, 0.001), (0, 0.0025), **columns))

    @store.calculator(scope="neighbours", radius_arcsec=6, nulls="pass", provides=["a", "b", "c"])
    def nearest(n, name, flux, neighbours):
        return tuple(neighbours.nth(neighbours[each]) for each in ("n", "name", "flux"))

    @store.calculator(scope="neighbours", radius_arcsec=6)
    def total(n, neighbours):
        return np.isnan(neighbours["n"].astype(float))[np.cumsum(neighbours.count) - 1]

    found = rows(stars.pull(order_by="id"), "a", "b", "c", "total")
    assert found == [(None, "b", [3, 4], True), (2**62 + 1, "a", [1, 2], None), (None, "b", [3, 4], True)]


def test_values_do_not_depend_on_the_request_and_only_the_margin_is_read(store, stars, counter, monkeypatch):
    log = counter.log

    @store.calculator
    def weight(id):
        note(log, len(id))
        return id + 1

    store.calculator(
        lambda weight, neighbours: neighbours.sum(neighbours["weight"]),
        provides="crowd",
        scope="neighbours",
        radius_arcsec=15,
    )
    everyone = {row["id"]: [each["id"] for each in near] for row, near in around(stars, 15)}
    expected = {id: sum(near) + len(near) for id, near in everyone.items()} | {302: None}
    cone = stars.pull(where="cone(0, 89.99, 0.008) AND mag < 19")
    wanted = {id for (id,) in rows(cone, "id")}
    margin = wanted.union(*(everyone[id] for id in wanted))
    report = cone.pull(["crowd"]).process()
    assert (report.computed["crowd"], report.computed["weight"]) == (len(wanted), len(margin))
    assert counter.take() <= len(margin) + PROBE < len(everyone)
    monkeypatch.setattr(chunks, "MOST_ROWS", 50)
    monkeypatch.setattr(surroundings, "_PORTION_PAIRS", 40)
    for request in (cone, stars.pull(limit=9), stars.sample(0.2), stars.pull(where="crowd > 900"), stars):
        assert dict(rows(request, "id", "crowd")).items() <= expected.items()


def test_the_neighbours_in_a_match_are_its_other_rows(stars):
    match = stars.crossmatch(field(200, 0, 89.99, first=1000), 6)
    parameters = {"neighbour_radius_arcsec": 20}
    found = rows(match.pull(["id", "neighbour_count"], where="id < 150", parameters=parameters))
    assert found == [(row["id"], len(near)) for row, near in around(match, 20) if row["id"] < 150]
    held = stars.pull(["id", "neighbour_count"], parameters=parameters)
    assert set(rows(held.crossmatch(match, 6, prefix="r_"), "id", "neighbour_count")) < set(rows(held))


def test_mistakes_with_neighbours(store, stars):
    def counted(neighbours):
        return neighbours.count

    for options, message in (
        ({"scope": "neighbours"}, "radius_arcsec"),
        ({"radius_arcsec": 5}, "scope='neighbours'"),
        ({"scope": "neighbours", "radius_arcsec": -1}, "radius"),
        ({"scope": "neighbours", "radius_arcsec": "reach"}, "names a parameter of 'counted'"),
    ):
        with pytest.raises(TargetsError, match=message):
            store.calculator(counted, **options)
    with pytest.raises(TargetsError, match="needs an argument called 'neighbours'"):
        store.calculator(lambda mag: mag, provides="alone", scope="neighbours", radius_arcsec=5)
    for function, message in (
        (lambda mag, neighbours: neighbours.sum(neighbours["magg"]), "no 'magg'; did you mean 'mag'"),
        (lambda mag, neighbours: neighbours.sum(mag), "one number for each of the"),
        (lambda mag, neighbours: neighbours.nth(neighbours["mag"], 0), "whole number from 1"),
    ):
        store.calculator(function, provides="wrong", scope="neighbours", radius_arcsec=20)
        with pytest.raises(TargetsError, match=message):
            stars.pull(["wrong"]).process()
    for parameters, message in (
        ({}, "needs the parameter 'neighbour_radius_arcsec'"),
        ({"neighbour_radius_arcsec": "wide"}, "0 or more"),
        ({"neighbour_radius_arcsec": float("nan")}, "0 or more"),
        ({"neighbour_radius_arcsec": 5, "neighbour_rank": 1.5}, "whole number from 1"),
    ):
        with pytest.raises(TargetsError, match=message):
            stars.pull(["neighbour_distance"], parameters=parameters).process()
    store.calculator(counted, scope="neighbours", radius_arcsec=5)
    with pytest.raises(TargetsError, match="position"):
        store.ingest(pa.table({"x": [1]})).pull(["counted"])
