"""What `relation` claims is true, and it knows the easy cases."""

import os
import random

import numpy as np
import pyarrow as pa
import pytest
from mocpy import MOC
from plain_matching import field, rows

SEEDS = range(int(os.environ.get("TARGETS_TEST_SEEDS", 4)))
CLAIMS = {"equal": set.__eq__, "subset": set.__le__, "superset": set.__ge__, "disjoint": set.isdisjoint}
MIRRORED = {"subset": "superset", "superset": "subset"}
_NEAR_17_3 = [17.3, *(float(np.nextafter(np.float32(17.3), np.float32(end))) for end in (0, 17.3, 99)), 17.3000001]
_FLOATS = [*_NEAR_17_3, 0.0, -0.0, 17, 1e-50, 2**24, 2**24 + 1, 2.0**53, 2**53 + 1, 3.5e38, -1e300]
_INTEGERS = [0, 1, 2, 127, 128, -128, -1, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]
_LITERALS = {
    **dict.fromkeys(["single", "double", "copied_single", "single + 0", "abs(double)"], _FLOATS),
    **dict.fromkeys(["small", "big", "unsigned", "copied_big"], (*_INTEGERS, 0.5, 1.0, 1.5, 2.0**53, 2.0**63, -1e30)),
    **dict.fromkeys(["name", "copied_name"], ("''", "'a'", "'A'", "'ab'", "'é'", "'z'")),
    **dict.fromkeys(["flag", "copied_flag"], ("TRUE", "FALSE")),
    "ra": [0, 10, 20, 180, 350, 360],
    "dec": [-90, -10, 0, 10, 20, 80, 90],
}


@pytest.fixture
def edges(store):
    """Values on and beside every literal, in all combinations that chance gives, and nulls."""
    rng, count = np.random.default_rng(0), 4000

    def drawn(values, dtype):
        return pa.array([*values, None], dtype).take(rng.integers(0, len(values) + 1, count))

    def integers(dtype):
        near = {each + step for each in _INTEGERS for step in (-1, 0, 1)}
        return drawn(sorted(each for each in near if np.iinfo(dtype).min <= each <= np.iinfo(dtype).max), dtype)

    floats = [*map(float, _FLOATS), np.inf, -np.inf, np.nan, 17.2, 18.0]
    columns = {
        "id": np.arange(count),
        "ra": drawn([*range(0, 360, 10), *range(-24, 25, 2), *rng.uniform(0, 360, 20)], "float64"),
        "dec": drawn([*range(-90, 91, 10), *range(-24, 25, 2), 88, 85, *rng.uniform(-30, 30, 20)], "float64"),
        "single": drawn(floats, "float64").cast("float32", safe=False),
        "double": drawn(floats, "float64"),
        **{"small": integers("int8"), "big": integers("int64"), "unsigned": integers("uint64")},
        "name": drawn(["", "a", "A", "ab", "b", "é", "z", "zz"], "string"),
        "flag": drawn([True, False], "bool"),
    }
    for name in ("single", "big", "name", "flag"):
        store.calculator(lambda value: value, provides=f"copied_{name}", inputs={"value": name})
    return store.ingest(pa.table(columns))


def region(rng):
    ra, dec = rng.choice([(0, 0), (0, 0), (10, 0), (350, 10), (10, 10), (0, 90), (180, 80), (180, 0)])
    size = rng.choice([0, 10, 10, 20, 30, 90, 100, 170, 180])
    corners = [(ra + x * 10, min(dec, 70) + y * 10) for x, y in [(-1, -1), (1, -1), (rng.choice([0, 2]), 1)]]
    west, east = (rng.choice(_LITERALS["ra"]) for _ in range(2))
    south, north = sorted(rng.sample(_LITERALS["dec"], 2))
    polygon = ", ".join(f"{x % 360}, {y}" for x, y in corners)
    cone, box = f"cone({ra}, {dec}, {size})", f"box({west}, {east}, {south}, {north})"
    others = [f"CONTAINS(POINT(ra, dec), POLYGON({polygon})) = 1", f"distance(ra, dec, {ra}, {dec}) < {size}"]
    return rng.choice([cone, cone, cone, box, box, *others])


def criterion(rng, names, depth):
    if depth:
        forms = ["({} AND {})", "({} OR {})", "NOT ({} AND {})", "NOT ({} OR {})", "NOT {}", "coalesce({}, FALSE)"]
        forms += ["coalesce({}, TRUE)", "(({}) IS NULL)"]
        return rng.choice(forms).format(*(criterion(rng, names, rng.randrange(depth)) for _ in range(2)))
    name = rng.choice(names)
    if name in ("ra", "dec") and rng.random() < 0.7:
        return region(rng)
    a, b = (rng.choice([*_LITERALS[name][:6] * 4, *_LITERALS[name] * 2, "NULL"]) for _ in range(2))
    tests = [f"{name} {op} {a}" for op in ("=", "!=", "<", "<=", ">", ">=")] * 2 + [f"{a} < {name}"]
    tests += [f"{name} {no}{test}" for no in ("", "NOT ") for test in (f"IN ({a}, {b})", f"BETWEEN {a} AND {b}")]
    return rng.choice([*tests, f"{name} IS NULL", f"{name} IS NOT NULL", *[name] * 6 * ("flag" in name)])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_claim_is_true_of_the_rows(edges, seed):
    rng, claims = random.Random(seed), 0
    for names in (
        ["ra", "dec"],
        *([name, name, name, rng.choice(list(_LITERALS))] for name in rng.sample(list(_LITERALS), 4)),
    ):
        texts = [criterion(rng, names, rng.choice([0, 0, 0, 1, 1, 2])) for _ in range(22)]
        selections = [edges.pull(["id"], where=text, save=False) for text in texts]
        members = [set(each.to_arrow()["id"].to_pylist()) for each in selections]
        for first in range(len(texts)):
            for second in range(first):
                if (claim := selections[first].relation(selections[second])) != "unknown":
                    assert CLAIMS[claim](members[first], members[second]), f"{texts[first]}: {claim} of {texts[second]}"
                    claims += bool(members[first] and members[second])
    assert claims > 50


def assert_relation(first, second, claim):
    assert (first.relation(second), second.relation(first)) == (claim, MIRRORED.get(claim, claim))
    assert claim == "unknown" or CLAIMS[claim](set(rows(first, "id")), set(rows(second, "id")))


def test_the_easy_cases_are_known(store, edges):
    store.define("low", "double < 0.2")
    triangle = "CONTAINS(POINT(ra, dec), POLYGON(5, 5, 15, 5, 10, 15)) = 1"
    for first, claim, second in (
        ("double < 0.1", "subset", "double < 0.2"),
        ("double < 0.1", "subset", "low"),
        ("double < 0.1", "disjoint", "double >= 0.1"),
        ("double <= 0.1", "unknown", "double >= 0.1"),
        ("double < 0.1", "unknown", "single < 0.2"),
        ("double < 1 AND small > 0", "equal", "0 < small AND NOT (double >= 1)"),
        ("double < 1", "subset", "double < 1 OR small > 0"),
        ("double < 1 OR double >= 1", "subset", "TRUE"),
        ("double < 1 OR double >= 1", "equal", "double IS NOT NULL"),
        ("double > 3", "disjoint", "double IS NULL"),
        ("double BETWEEN 1 AND 20", "subset", "double > 0"),
        ("small > 1", "equal", "small >= 2"),
        ("single <= 17.3", "equal", "single <= 17.3000001"),
        (f"big > {2**53 + 1}", "subset", f"big > {2**53}"),
        ("small IN (1, 2)", "subset", "small IN (0, 1, 2)"),
        ("small IN (1, 2)", "disjoint", "small NOT IN (0, 1, 2)"),
        ("name = 'a'", "subset", "name IN ('a', 'b')"),
        ("name = 'a'", "disjoint", "name = 'b'"),
        ("flag", "disjoint", "NOT flag"),
        ("copied_single < 1", "subset", "copied_single < 18"),
        ("cone(0, 0, 5)", "subset", "cone(0, 0, 6)"),
        ("cone(359, 0, 5)", "subset", "cone(1, 1, 8)"),
        ("cone(0, 88, 3)", "subset", "cone(180, 88, 8)"),
        ("cone(0, 0, 5)", "disjoint", "cone(11, 0, 5)"),
        ("cone(0, 0, 5)", "unknown", "cone(9, 0, 5)"),
        ("cone(0, 0, 5)", "disjoint", "NOT cone(0, 0, 6)"),
        ("cone(10, 10, 5)", "subset", "dec > 0"),
        ("cone(10, 10, 5)", "subset", "box(0, 20, 0, 20)"),
        ("box(8, 12, 8, 12)", "subset", "cone(10, 10, 5)"),
        ("box(355, 5, 0, 10)", "subset", "box(350, 10, -10, 10)"),
        (triangle, "subset", "cone(10, 10, 9)"),
    ):
        found = edges.pull(where=first, save=False), edges.pull(where=second, save=False)
        assert (first, found[0].relation(found[1]), second) == (first, claim, second)
        assert_relation(*found, claim)


def test_samples_picks_mocs_and_limits(cat):
    north, ordered = cat.pull(where="dec > 0"), cat.pull(order_by="mag")
    wide, narrow = (cat.within(MOC.from_string(each)) for each in ("1/0-7", "2/3 9"))
    for first, claim, second in (
        (cat.pull(["mag"], order_by="id").rename({"mag": "G"}), "equal", cat),
        (north.sample(0.1), "subset", cat.sample(0.2)),
        (cat.sample(0.1, seed=1), "unknown", cat.sample(0.2)),
        (cat.sample(0.5).sample(0.1), "unknown", cat.sample(0.2)),
        (cat.take([1, 2]), "subset", cat.take([1, 2, 3])),
        (narrow, "subset", wide),
        (north.pull(limit=5), "subset", north),
        (north.pull(limit=5), "unknown", cat.pull(limit=9)),
        (ordered.pull(limit=5), "subset", ordered.pull(limit=9)),
        (ordered.pull(limit=5), "unknown", cat.pull(order_by="mag DESC", limit=9)),
        (north - wide, "disjoint", narrow),
        (north & wide, "subset", north | narrow),
    ):
        assert_relation(first, second, claim)


def test_versions_matches_and_other_catalogs(store):
    store.calculator(lambda id: id.max() - id, provides="behind", scope="catalog")
    old = store.ingest(field(50, mag=np.full(50, 17.3, "float32")), name="stars")
    new = store.ingest(field(9, first=50, mag=np.full(9, 17.3, "float32")), name="stars", append=True)
    store["stars"] = old
    wider = store.ingest(field(9, first=60, mag=np.full(9, 17.3)), name="stars", append=True)
    match = new.crossmatch(old, 30, prefix="r_")
    for first, claim, second in (
        (old, "subset", new),
        (old.pull(where="id > 40"), "subset", new.pull(where="id > 30")),
        (old, "unknown", new.pull(where="id > 30")),
        (old.pull(where="id < 10"), "disjoint", new.pull(where="id > 30")),
        (old.pull(where="behind < 5"), "unknown", new.pull(where="behind < 5")),
        (old.pull(order_by="id DESC", limit=5), "unknown", new.pull(order_by="id DESC", limit=5)),
        (old.pull(where="mag = 17.3"), "unknown", wider.pull(where="mag = 17.3")),
        (new, "unknown", wider),
        (old, "unknown", store.ingest(field(5, first=100))),
        (match.pull(where="separation < 9 AND r_id < 20"), "subset", match.pull(where="separation < 15")),
    ):
        assert_relation(first, second, claim)
