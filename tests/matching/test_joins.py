import numpy as np
import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, Table
from plain_matching import HOWS, matched, rows

from targets import TargetsError
from targets.execution.matching import joining

BIG = 2**62


def keyed(store, keys, dtype=None):
    return store.ingest(pa.table({"id": np.arange(len(keys)), "key": pa.array(keys, dtype)}))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (([BIG + 1, BIG, None, 3, 3, -1], "int64"), ([BIG + 1, BIG + 2, 3, None, 3, 7, -1], "int64")),
        (([-1, 5, 2**63 - 1, -(2**63), None], "int64"), ([2**64 - 1, 5, 2**63 - 1, 2**63, 0], "uint64")),
        (([-128, 44, 0, None], "int8"), ([128, 300, 0, 44, 2**32 - 128], "uint32")),
        ((["a", "", None, "é", "A", "a"], "string"), (["é", "a", None, "", "ab", "a"], "string")),
        (([1, 2], "int64"), ([None, None], "int64")),
        ((["a", None], "string"), ([], "string")),
        (([7, 99, None], "int64"), (list(range(50)) * 2, "int16")),
        ((["7", "x"], "string"), (list(map(str, range(50))), "string")),
    ],
    ids=["64 bits", "signs", "widths", "text", "nulls", "no rows", "few against many", "few texts against many"],
)
def test_there_is_a_row_for_each_pair_of_equal_keys(store, ours, theirs):
    sides = [(keyed(store, *each), each[0]) for each in (ours, theirs)]
    for (left, first), (right, second) in (sides, sides[::-1]):
        differ = np.array([[a is None or a != b for b in second] for a in first], float).reshape(
            len(first), len(second)
        )
        for how in HOWS:
            found = rows(left.join(right, "key", how, "r_"), "id", "r_id", "n_matches", "match_rank")
            assert found == [(a, b, *rest) for a, b, _, *rest in matched(differ, 0, how, "all")]


def test_ids_from_a_paper_against_a_catalog(cat, survey):
    paper = Table({"number": MaskedColumn([19_999, 4, 10**6, 5], mask=[0, 0, 0, 1]), "period": [1.7, 23.4, 5, 6]})
    known = cat.join(paper, on=("id", "number"), prefix="paper_")
    assert known.attributes == [*cat.attributes, "paper_number", "paper_period", "n_matches"]
    assert sorted(rows(known, "mag", "paper_period")) == sorted([(survey["mag"][-1], 1.7), (survey["mag"][4], 23.4)])
    assert rows(known.pull(where=f"cone({survey['ra'][4]}, {survey['dec'][4]}, 0.1)"), "id") == [(4,)]
    assert cat.join(paper, on=("id", "number"), how="anti").count() == len(survey) - 2


def test_many_keys_in_any_order(store):
    rng = np.random.default_rng(1)
    ours, theirs = rng.integers(0, 90_000, 70_000), rng.permutation(100_000)[:80_000]
    table = keyed(store, ours).join(keyed(store, theirs), "key", prefix="r_").to_arrow()
    assert np.array_equal(table["id"], np.flatnonzero(np.isin(ours, theirs)))
    assert np.array_equal(theirs[table["r_id"]], ours[table["id"]])


def test_keys_beyond_the_left_s_range_are_left_out_unless_an_edit_brings_them_in(store, monkeypatch):
    held, lookup = [], joining.Lookup
    monkeypatch.setattr(joining, "Lookup", lambda column: held.append(len(column)) or lookup(column))
    left, right = keyed(store, [4, 5, None, 6]), keyed(store, [-3, 4, 6, 6, 7, 90])
    assert rows(left.join(right, "key", prefix="r_"), "id", "r_id") == [(0, 1), (3, 2), (3, 3)]
    assert held == [3]
    edited = left.edit("key", 90, where="id = 2", reason="found")
    assert rows(edited.join(right, "key", prefix="r_"), "id", "r_id") == [(0, 1), (2, 5), (3, 2), (3, 3)]


def test_running_numbers_need_no_hashing(store, monkeypatch):
    monkeypatch.setattr(joining, "Lookup", None)
    left, right = keyed(store, [-(2**63), 0, None, 2, 2, 1, 2**63 - 1]), keyed(store, [2, None, -70, 0])
    assert rows(left.join(right, "key", prefix="r_"), "id", "r_id") == [(1, 3), (3, 0), (4, 0)]


@pytest.mark.parametrize(("below", "held"), [(3, [3, 3]), (90, [100])])
def test_a_cut_that_leaves_few_keys_spares_holding_the_others(store, monkeypatch, below, held):
    sizes, lookup = [], joining.Lookup
    monkeypatch.setattr(joining, "Lookup", lambda column: sizes.append(len(column)) or lookup(column))
    monkeypatch.setattr(joining, "_MANY", 10)
    both = keyed(store, np.arange(100) * 999).join(keyed(store, np.arange(100)[::-1] * 999), "key", prefix="r_")
    assert rows(both.pull(where=f"id < {below}"), "id", "r_id") == [(at, 99 - at) for at in range(below)]
    assert sizes == held


def test_a_key_may_be_an_expression_or_a_calculators_value(store):
    store.calculator(lambda key, *, letter="J": np.array([f"{letter}{each}" for each in key]), provides="designation")
    numbers, names = keyed(store, [1, 2, 3]), keyed(store, ["j3", "j1", "k2"])
    join = numbers.join(names, on=("designation", "upper(key)"), prefix="r_")
    assert rows(join, "key", "r_key") == [(1, "j1"), (3, "j3")]
    assert rows(join.with_parameters(letter="K"), "key", "r_key") == [(2, "k2")]
    assert rows(numbers.join(numbers, on=("key + 1", "key"), prefix="next_"), "key", "next_key") == [(1, 2), (2, 3)]


def test_keys_that_cannot_be_compared_exactly_are_refused(store):
    store.calculator(lambda key: key / 2, provides="halved")
    store.calculator(lambda key: key.astype(str), provides="spelled")
    numbers, names, floats = keyed(store, [1, 2]), keyed(store, ["1"]), keyed(store, [1.0])
    for other, on, message in (
        (names, "key", "cannot join text with integers"),
        (floats, "key", r"key is float64; CAST\(... AS BIGINT\)"),
        (numbers, "key > 1", "a key is an integer or text"),
        (numbers, ("key", "kye"), "in the right catalog: no attribute 'kye'; did you mean 'key'"),
        (numbers, ("key",), "on is a key's name"),
        (numbers, None, "on is a key's name"),
        (numbers, ("halved", "key"), "a key is an integer or text"),
        (numbers, ("key", "halved"), "a key is an integer or text"),
        (numbers, ("spelled", "key"), "cannot join text with integers"),
        (numbers, ("key", "spelled"), "cannot join text with integers"),
    ):
        with pytest.raises(TargetsError, match=message):
            numbers.join(other, on).count()
    assert numbers.join(floats, ("key", "CAST(key AS BIGINT)")).count() == 1
