"""An example for each rule and each form of the language."""

import math

import pyarrow as pa
import pytest
from plain_values import agree

from targets.storage import layout

T, F, N = True, False, None
NULLS = {
    "i > 0": [T, F, N],
    "NOT i > 0": [F, T, N],
    "flag AND NULL": [N, F, N],
    "flag OR NULL": [T, N, N],
    "i = NULL": [N, N, N],
    "x != 1": [T, T, N],
    "x IS NULL": [F, F, T],
    "name IS NOT NULL": [T, T, F],
    "i IN (7, NULL)": [T, N, N],
    "i NOT IN (7, NULL)": [F, N, N],
    "i / 0": [N, N, N],
    "x / 0": [N, N, N],
    "i % 0": [N, N, N],
    "log10(x - 2.5)": [N, N, N],
    "sqrt(x + 1.5) + acos(x)": [N, 1 + math.acos(-0.5), N],
    "0 ** -1": [N, N, N],
    "(-1e999) ** x": [N, N, N],
    "x ** 0": [1.0, 1.0, N],
    "1e999 - 1e999": [N, N, N],
    "least(i, 0)": [0, -7, N],
    "name || '!'": ["NGC 1!", "it's\\!", N],
}
NUMBERS = {
    "i / 2": [3.5, -3.5, N],
    "i % 4": [3, -3, N],
    "big % -1": [0, 0, 0],
    "tiny * tiny": [16129, 16384, 0],
    "mag * 1 = 17.3": [F, F, F],
    "flag + flag": [2, 0, N],
    "big = 4611686018427387905": [T, F, F],
    "big = 4611686018427387904": [F, F, F],
    "big > 4611686018427387904.0": [T, T, F],
    "big < huge": [T, T, T],
    "huge = 18446744073709551615": [T, F, F],
    "huge > -1": [T, T, T],
    "tiny < 1000": [T, T, T],
    "mag <= 17.3": [T, F, F],
    "17.3 >= mag": [T, F, F],
    "mag IN (17.3, 17.4)": [T, T, F],
    "mag = 3.4028235e38": [F, F, T],
    "CASE WHEN big < 9223372036854775807 THEN big + 1 END": [2**62 + 2, N, 1 - 2**63],
    "round(x)": [3.0, -1.0, N],
    "round(1234.567, 2) + round(1250, -2)": [2534.57] * 3,
    "round(x * 0, 400) + round(x, -400)": [0.0, 0.0, N],
    "truncate(0.29, 2)": [0.29] * 3,
    "trunc(-0.299, 2)": [-0.29] * 3,
    "CAST(x AS INTEGER)": [2, 0, N],
    "CAST(i AS DOUBLE PRECISION)": [7.0, -7.0, N],
}
SYNTAX = {
    "1 + 2 * 3 - 4 - 5": [-2] * 3,
    "-2 ** 2": [-4.0] * 3,
    "2 ** 3 ** 2": [512.0] * 3,
    "2 ** -1 + pow(2, 1) + POWER(2, 2)": [6.5] * 3,
    "+.5 + 1. + 1E1 + 0x10": [27.5] * 3,
    "degrees(pi())": [180.0] * 3,
    "i == 7 AND i <> 8 and i != 9": [T, F, N],
    "TRUE OR TRUE AND FALSE": [T, T, T],
    "i BETWEEN -7 AND 0 AND TRUE": [F, T, N],
    "i NOT BETWEEN -7 AND 0": [T, F, N],
    "7 IN (i, 0)": [T, F, N],
    "name IN ('NGC 1', 'M 31')": [T, F, N],
    "name < 'a'": [T, F, N],
    "name LIKE 'N_C%'": [T, F, N],
    "name NOT LIKE 'ngc%'": [T, T, N],
    "name ILIKE 'ngc%'": [T, F, N],
    "name LIKE '%\\'": [F, T, N],
    "name = 'it''s\\'": [F, T, N],
    "upper(name) || lower('X')": ["NGC 1x", "IT'S\\x", N],
    "CASE i WHEN 7 THEN 'a' WHEN -7 THEN 'b' ELSE 'c' END": ["a", "b", "c"],
    "CASE WHEN flag THEN 1 WHEN i < 0 THEN 0.5 END": [1.0, 0.5, N],
    "coalesce(nullif(i, 7), 0)": [0, -7, 0],
    "i & 0x2 != 0": [T, F, N],
    "1 | 6 ^ 3 & 5 << 1 + 1": [7] * 3,
    "bit_or(bit_and(i, 1), bit_xor(6, 2)) + bit_not(0)": [4, 4, N],
    "huge >> 63": [1, 1, 0],
    "1 << 64": [N, N, N],
    "i\n\t+ 1": [8, -6, N],
}
NAMES = {
    "I": [7, -7, N],
    "Kmag + 10 * kMAG": [41, 52, 63],
    '"B-V"': [9, 9, 9],
    "B-V": [2, 2, 2],
    '"[4.5]" + "2MASS" + class + "RA (ICRS)" + "say ""x""" + "end" + index': [7, 14, 21],
}
VECTORS = {
    "flux[0]": [1.0, 0.0, N],
    "flux[1]": [2.0, N, N],
    "flux[-1]": [4.0, 8.0, N],
    "8 / flux": [[8.0, 4.0, 2.0], [N, N, 1.0], N],
    "flux * flux + i": [[8.0, 11.0, 23.0], [-7.0, N, 57.0], N],
    "log2(flux)[2]": [2.0, 3.0, N],
    "flux IS NULL": [F, F, T],
}
EXAMPLES = NULLS | NUMBERS | SYNTAX | NAMES | VECTORS


@pytest.mark.parametrize(("text", "expected"), EXAMPLES.items(), ids=list(EXAMPLES))
def test_an_expression_has_its_documented_value(sample, text, expected):
    got = sample.pull([f"{text} AS result"], save=False).to_arrow()["result"].to_pylist()
    assert agree(got, expected, 1e-15), got
    assert type(got[0]) is type(expected[0])


@pytest.mark.parametrize("text", [text for text, values in EXAMPLES.items() if type(values[0]) is bool])
def test_a_criterion_keeps_true_rows_and_its_negation_false_ones(sample, text):
    for where, wanted in ((text, True), (f"NOT ({text})", False)):
        kept = sample.pull(["input_row"], where=where, save=False).to_arrow()["input_row"].to_pylist()
        assert kept == [row for row, value in enumerate(EXAMPLES[text]) if value is wanted]


@pytest.mark.parametrize("where", ["coalesce(flag, TRUE)", "CASE WHEN flag THEN FALSE ELSE TRUE END"])
def test_a_block_of_nulls_is_read_when_a_null_can_pass(store, monkeypatch, where):
    monkeypatch.setattr(layout, "BLOCK_ROWS", 2)
    assert store.ingest(pa.table({"flag": [None, None, True, False]})).pull(where=where).count() == 3


def test_expressions_convert_no_units(store):
    catalog = store.ingest(pa.table({"a": [1.0], "b": [1.0]}), units={"a": "km", "b": "m"})
    total = catalog.pull(["a + b AS total"]).to_table()["total"]
    assert (total[0], total.unit) == (2.0, None)


def test_a_parameter_counts_as_a_literal_beside_a_float32_column(store):
    store.define("bright", "mag <= faintest", parameters={"faintest": 17.1})
    assert store.ingest(pa.table({"mag": pa.array([17.1], "float32")})).pull(where="bright").count() == 1
