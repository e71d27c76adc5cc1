"""Kernels take over from NumPy and Arrow once a process has scanned enough, and must change no result."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.units import deg

from targets.columns import Column, Rows, row_kernels
from targets.columns import kernels as text_kernels
from targets.columns.lookup import Lookup, matches
from targets.execution.ordering import contenders, sorted_places
from targets.expressions import formulas
from targets.expressions.comparison import compare_with_literal
from targets.expressions.region_kernels import UNDECIDED, verdicts
from targets.sky.regions import Cone, Polygon, angles

TEXTS = ["", "a", "é", "a\0", "ab", "aba", "abab", "abcdefgh", "abcdefghi", "abcdefgh" * 2, "abcdefgh" * 5, None]
TEXTS += ["abcdefgh" * 2 + each + "abcdefgh" * 2 for each in ("x", "y", "xé")]


@pytest.fixture
def with_kernels(monkeypatch):
    monkeypatch.setattr("targets.columns.loading.ROWS_BEFORE_KERNELS", 0)


def column(values, kind):
    return Column.from_arrow(pa.array(values, kind))


def test_formulas_equal_numpy_to_the_bit(store, with_kernels, monkeypatch):
    runs, run = [], formulas.run_formula
    monkeypatch.setattr(formulas, "run_formula", lambda *arguments: runs.append(1) or run(*arguments))
    rng = np.random.default_rng(1)
    single, y, n = rng.normal(size=1111).astype("f4"), rng.normal(size=1111), rng.integers(-3, 3, 1111)
    single[::7], y[::11], y[5] = np.nan, 0, np.inf
    cat, x = store.ingest(pa.table({"x": single, "y": y, "n": n})), single.astype(float)
    with np.errstate(all="ignore"):
        cases = {
            "x * y + 0.1": x * y + 0.1,
            "(x - 3) / y": np.where(y == 0, np.nan, (x - 3) / y),
            "sqrt(x) - abs(-y) * n": np.sqrt(x) - abs(y) * n,
            "floor(x * 10) + (x - y) ** 2": np.floor(x * 10) + (x - y) * (x - y),
            "exp(x) - y": np.exp(x) - y,
        }
    for text, expected in cases.items():
        runs.clear()
        np.testing.assert_array_equal(cat.pull(f"{text} AS f").to_arrow()["f"], expected, text)
        kept = cat.pull("input_row", f"({text} > 0.3 OR n = 1) AND x IS NOT NULL").to_arrow()["input_row"]
        np.testing.assert_array_equal(kept, np.flatnonzero(((expected > 0.3) | (n == 1)) & (x == x)), text)
        assert len(runs) >= 2, text


def test_stored_text_is_read_whole_and_in_part(store, with_kernels):
    texts = [each or None for each in TEXTS] * 400
    cat = store.ingest(pa.table({"t": texts, "n": np.arange(len(texts)) % 7}))
    assert cat.to_arrow()["t"].to_pylist() == texts
    assert cat.pull(where="n = 3").to_arrow()["t"].to_pylist() == texts[3::7]


def test_stored_text_outgrows_the_room_that_a_sample_suggests(store, with_kernels):
    texts = ["x" * 5000 * (place % 1000 == 501) + str(place) for place in range(3000)]
    assert store.ingest(pa.table({"t": texts})).to_arrow()["t"].to_pylist() == texts


def test_stored_text_is_tested_without_being_copied_out(store, with_kernels, monkeypatch):
    rng = np.random.default_rng(4)
    texts = ["".join(rng.choice(list("ab7é"), size)) or None for size in rng.integers(0, 90, 1500)]
    cat = store.ingest(pa.table({"t": texts, "n": np.arange(len(texts)) % 3}))
    monkeypatch.setattr(row_kernels, "gather_texts", None)
    for pattern in ["%7777%", "a%", "%é7", "b%a7a7%b", "%" + max(filter(None, texts), key=len)[1:41] + "%", texts[9]]:
        fits = np.array([bool(each and re.fullmatch(pattern.replace("%", ".*"), each)) for each in texts])
        for where, expected in [("LIKE", fits), ("NOT LIKE", ~fits & np.not_equal(texts, None))]:
            found = cat.pull(
                "input_row", f"n > 0 AND t {where} '{pattern}'" if pattern[0] == "a" else f"t {where} '{pattern}'"
            )
            expected = expected & (np.arange(len(texts)) % 3 > 0) if pattern[0] == "a" else expected
            assert found.to_arrow()["input_row"].to_pylist() == np.flatnonzero(expected).tolist() != [], pattern


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "u8", "f4", "f8"])
def test_cuts_and_gathering_agree_with_numpy_in_every_type(store, with_kernels, dtype):
    values = np.random.default_rng(5).integers(0, 256, 4099 * 8, np.uint8).view(f"u{dtype[1]}")[:4099].astype(dtype)
    low, high = (each.item() for each in np.sort(values)[[500, 3000]])
    found = store.ingest(pa.table({"x": values})).pull(where=f"x >= {low} AND x < {high}").to_arrow()["x"]
    np.testing.assert_array_equal(found, values[(values >= low) & (values < high)])


@pytest.mark.parametrize("size", [1e-4, 0.3, 20, 80])
@pytest.mark.parametrize("centre", [(0, 0), (359.99, -50), (120, 89)])
def test_polynomials_decide_most_positions_and_none_wrongly(centre, size):
    rng, middle = np.random.default_rng(6), SkyCoord(*centre, unit="deg")
    corners = middle.directional_offset_by(np.arange(0, 360, 45) * deg, size * np.tile([1, 0.3], 4) * deg)
    first, second = (np.roll(corners.cartesian.xyz.value, turn, axis=1).repeat(100, axis=1) for turn in (0, 1))
    on_sides = angles(first + rng.random(800) * (second - first) + rng.normal(size=(3, 800)) * 1e-12)
    distances = size * np.append(rng.uniform(0, 2.2, 3000), 1 + rng.normal(size=800) * 1e-9)
    around = middle.directional_offset_by(rng.uniform(0, 360, 3800) * deg, distances * deg)
    ra, dec = np.append(around.ra.deg, on_sides[0]), np.append(around.dec.deg, on_sides[1])
    for region in (Cone(*centre, size), Polygon(tuple(np.ravel([corners.ra.deg, corners.dec.deg], "F")))):
        found = verdicts(region, Column.of(ra), Column.of(dec))
        decided = found != UNDECIDED
        np.testing.assert_array_equal(found[decided], region.contains(ra, dec)[decided])
        assert decided[:3000].mean() > 0.95 or (size < 0.01 and isinstance(region, Polygon))


@pytest.mark.parametrize("share", [0, 0.01, 0.7, 1])
def test_the_rows_of_many_flags_are_listed(with_kernels, share):
    flags = np.random.default_rng(7).random(20_037) < share
    for rows in (Rows.between(5, 5 + len(flags)), Rows(3 * np.arange(len(flags)))):
        np.testing.assert_array_equal(rows.where(flags).positions(), rows.positions()[flags])


def test_patterns_match_as_regular_expressions_do():
    texts, pieces = (
        column(["x", *TEXTS], pa.large_string()).take(slice(1, None)),
        ["", "a", "ab", "é", "hxa", *TEXTS[7:10]],
    )
    for parts in (each for count in (1, 2, 3) for each in itertools.product(pieces, repeat=count)):
        expected = [None if each is None else bool(re.fullmatch(".*".join(parts), each)) for each in TEXTS]
        assert matches(texts, list(parts)).to_arrow().to_pylist() == expected, parts


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (pa.large_string(), TEXTS),
        (pa.float32(), [0.0, -0.0, 1.5, -np.inf, None]),
        (pa.int8(), [-1, 0, 127, None]),
        (pa.bool_(), [True, False, None]),
        (pa.uint64(), [None, 2**64 - 1, *range(0, 2**60, 2**44)]),
    ],
)
@pytest.mark.parametrize("collide", [False, True])
def test_a_lookup_agrees_with_a_dict(kind, options, collide, monkeypatch):
    if collide:
        monkeypatch.setattr(text_kernels, "hash_texts", lambda _, words: words.fill(0))
    values = [options[place] for place in np.random.default_rng(2).integers(1, len(options), 2 * len(options))]
    lookup, places = Lookup(column(values, kind)), {each: place for place, each in enumerate(dict.fromkeys(values))}
    assert lookup.distinct.to_arrow().to_pylist() == list(places)
    assert lookup.places.tolist() == [places[each] for each in values]
    grown = Lookup(column(values[:3], kind))
    assert grown.add(column(values[1:], kind)).tolist() == lookup.places[1:].tolist()
    places.pop(None, None)
    assert lookup.find(column(options, kind)).tolist() == [places.get(each, -1) for each in options]


@pytest.mark.parametrize(
    "options", [[0.0, -0.0, -2.5, -0.1, np.inf, None], [2**63 - 1, 2**63 - 2, -5, None], [True, False]]
)
def test_sorting_is_stable_with_nulls_last(options, with_kernels):
    values = [options[place] for place in np.random.default_rng(3).integers(0, len(options), 4000)]
    for sign in (1, -1):
        expected = sorted(range(4000), key=lambda at, sign=sign: (values[at] is None, sign * (values[at] or 0)))
        assert sorted_places([column(values, None)], [sign < 0]).tolist() == expected


def test_sorting_tells_apart_numbers_that_differ_only_in_their_last_bits(with_kernels):
    rng = np.random.default_rng(4)
    values = rng.choice([-1e300, 1.0, 3.0], 5000) * (1 + rng.integers(0, 2000, 5000) * 2.0**-52)
    assert sorted_places([Column.of(values)], [False]).tolist() == np.argsort(values, kind="stable").tolist()


@pytest.mark.parametrize("kinds", [3, 10**6])
def test_the_contenders_for_a_limit_hold_the_first_rows(kinds):
    values = np.random.default_rng(5).integers(0, kinds, 100_000)
    found = contenders([Column.of(values)], [True], 100)
    assert set(np.argsort(-values, kind="stable")[:100]) <= set(found) and len(found) <= 400


def test_texts_sort_and_compare_by_their_bytes(with_kernels):
    options = [stem + end for stem in ("", "J1234", "J12345é", "J123456" * 3) for end in ("", "\0", "a", "ab", "é")]
    rng = np.random.default_rng(6)
    texts, numbers = [[*options, None][at] for at in rng.integers(0, 21, 3000)], rng.integers(0, 3, 3000)
    own = column(texts, pa.large_string())
    for down in (False, True):
        expected = sorted(range(3000), key=numbers.__getitem__)
        expected.sort(key=lambda at, down=down: ((texts[at] is None) != down, (texts[at] or "").encode()), reverse=down)
        assert sorted_places([own, Column.of(numbers)], [down, False]).tolist() == expected
    for bound in options:
        assert compare_with_literal("<", own, bound).tolist() == [each is not None and each < bound for each in texts]
        assert compare_with_literal(">", own, bound).tolist() == [each is not None and each > bound for each in texts]
