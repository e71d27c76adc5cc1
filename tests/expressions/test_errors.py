import re
import time

import pyarrow as pa
import pytest

from targets import TargetsError
from targets.expressions.parser import MOST_CHARACTERS, MOST_DEPTH, parse

MISTAKES = {
    "magg < 1": "no attribute 'magg'; did you mean 'mag'?",
    '"MAG" < 1': "no attribute 'MAG'; did you mean 'mag'?",
    'mag = "NGC 224"': "(text goes in single quotes)",
    "kmag < 1": "'kmag' could be 'Kmag' or 'kMAG'",
    "sqr(x) < 1": "no function 'sqr'; did you mean 'sqrt'?",
    "sqrt(x, 2) < 1": "takes 1 argument(s), not 2",
    "rand() < 0.5": "the same result every time",
    "CAST(x AS varchar) = 1": "cannot cast to 'varchar'",
    "np.log10(x) < 1": "functions take no prefix",
    "x < 300 Mpc": "a number takes no unit",
    "WHERE x < 1": "only what follows WHERE",
    "cone(12:30:00, 1, 1)": "decimal degrees",
    "isnan(x)": "x IS NULL",
    "x != nan": "x IS NOT NULL",
    "x <": "ends too early",
    "1 < x < 2": "BETWEEN",
    "2MASS < 1": "double quotes",
    "name = 'open": "check the quotes",
    "x > 1 && x < 2": "AND, OR and NOT",
    "(x > 1) & (x < 2)": "AND, OR and NOT",
    "x ^ 2 > 1": "a power is written **",
    "i": "compare it",
    "i AND flag": "a condition is needed",
    "name > 1": "text cannot be compared with a number",
    "i IN (1, 'a')": "text cannot be compared with a number",
    "name + 'a' = 'b'": "join text with ||",
    "i LIKE '7'": "LIKE takes text",
    "name LIKE name": "the pattern is text in single quotes",
    "coalesce(name, 1) IS NULL": "cannot mix int64 and text",
    "flux > 1": "a vector needs an element",
    "flux[3] > 1": "counted from 0 to 2",
    "flux[i] > 1": "picked by a whole number",
    "x[0] > 1": "only a vector has elements",
    "i = 18446744073709551616": "does not fit in 64 bits",
    "cone(1, 2, 3)": "this catalog has no positions",
    "POINT(x, x) = 1": "belongs inside CONTAINS",
    "CONTAINS(POINT(x, x), CIRCLE(0, 91, 1)) = 1": "is not a position",
    "CONTAINS(POINT(x, x), CIRCLE(0, 0, -1)) = 1": "a radius cannot be -1",
    "CONTAINS(POINT('GALACTIC', x, x), CIRCLE('ICRS', 0, 0, 1)) = 1": "one coordinate system",
    "CONTAINS(POINT(x, x), POLYGON(0, 0, 1, 1)) = 1": "three or more pairs",
    "CONTAINS(POINT(x, x), POLYGON(0, 0, 120, 0, 240, 0)) = 1": "within a hemisphere",
}
OVERFLOWS = ["big + 1", "big - 1", "big * 2", "-big", "abs(big)", "big << 1", "huge + 0", "CAST(mag AS BIGINT)"]
NOT_EXPRESSIONS = [
    "1 = 1; DROP TABLE targets",
    "name = '' OR 1 = 1 /* */",
    "i IN (SELECT 1)",
    "i = 1 UNION SELECT * FROM names",
    "__import__('os').getcwd() = 1",
    "x.__class__ = 1",
    "(lambda: 1)() = 1",
    "name = '\ud800'",
    "x\0 = 1",
]


def nested(template, times, core):
    for _ in range(times):
        core = template.replace("@", core)
    return core


TOO_LARGE = {
    "long": "x" + " " * MOST_CHARACTERS + "> 0",
    "sum": " + ".join(["x"] * 5000) + " > 0",
    "signs": "-" * 5000 + "x > 0",
    "longest sum": "x+" * (MOST_CHARACTERS // 2 - 2) + "x>0",
    "longest signs": "-" * (MOST_CHARACTERS - 3) + "x>0",
    "longest brackets": "(" * (MOST_CHARACTERS // 2 - 2) + "x>0" + ")" * (MOST_CHARACTERS // 2 - 2),
    "longest sum in a list": "i IN (1, " + "x+" * (MOST_CHARACTERS // 2 - 6) + "x)",
    "calls": nested("abs(@)", 2000, "x") + " > 0",
    "points": f"CONTAINS({nested('POINT(@, 1)', 2000, 'x')}, CIRCLE(1, 1, 1)) = 1",
    "betweens": nested("(@ BETWEEN 0 AND 1)", 18, "x"),
    "nullifs": nested("nullif(@, 1)", 18, "x") + " > 0",
    "cases": nested("CASE @ WHEN 1 THEN 1 WHEN 0 THEN 0 END", 18, "x") + " > 0",
    "lists": nested("(@ IN (x, i))", 40, "x"),
    "short lists": nested("(@ IN (x))", MOST_DEPTH - 2, "x"),
    "digits": "1" * 50_000 + "x > 0",
    "hexadecimal": "i = 0x" + "f" * 10_000,
    "pattern": "name LIKE '" + "_%" * 50_000 + "'",
}


@pytest.mark.parametrize(("where", "message"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_named_before_anything_is_processed(sample, where, message):
    with pytest.raises(TargetsError, match=re.escape(message)):
        sample.pull(where=where)


@pytest.mark.parametrize("text", OVERFLOWS)
def test_an_integer_overflow_is_an_error(sample, text):
    with pytest.raises(TargetsError, match="integer overflow"):
        sample.pull([f"{text} AS result"]).to_arrow()


@pytest.mark.parametrize("where", NOT_EXPRESSIONS, ids=ascii)
def test_sql_and_python_are_refused(sample, where):
    with pytest.raises(TargetsError, match=r"cannot read|not valid Unicode|no function"):
        sample.pull(where=where)


def test_sql_inside_quotes_is_only_text(sample):
    assert sample.pull(where="name != '''; DROP TABLE targets; --'").count() == 2


@pytest.mark.parametrize("name", TOO_LARGE)
def test_an_oversized_expression_is_refused_quickly(sample, name):
    start = time.process_time()
    with pytest.raises(TargetsError) as refusal:
        sample.pull(where=TOO_LARGE[name]).count()
    assert time.process_time() - start < 2
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize("template", ["(@ = flag)", "NOT NOT @", "CASE WHEN @ THEN flag END", "coalesce(@, flag)"])
def test_an_expression_at_the_depth_limit_is_saved_explained_and_computed(store, template):
    where = nested(template, (MOST_DEPTH - 1) // max(template.count("NOT"), 1), "flag")
    pulled = store[store.ingest(pa.table({"flag": [True, None]})).pull(where=where).id]
    assert pulled.count() == 1
    assert "[1 row]" in pulled.explain()


@pytest.mark.parametrize("template", ["((@ = flag) = flag)", "(1 = (@) + 0)", "(TRUE = (@ AND flag))"])
def test_definitions_nested_to_their_limit_are_computed(store, template):
    store.define("inner", nested(template, 49, "flag"))
    store.define("outer", nested(template, 49, "inner"))
    assert store.ingest(pa.table({"flag": [True, None]})).pull(where="outer").count() == 1


def test_definitions_that_double_each_other_stay_quick(store):
    for level in range(1, 41):
        store.define(f"x{level}", f"x{level - 1} + x{level - 1}")
    assert store.ingest(pa.table({"x0": [1, 2]})).pull(where=f"x40 = {2**40}").count() == 1


def test_long_flat_expressions_are_accepted(sample):
    assert sample.pull(where=f"i IN ({', '.join(map(str, range(20_000)))})").count() == 1
    assert sample.pull(where=" OR ".join(f"i = {each}" for each in range(1000))).count() == 1
    assert sample.pull(where=nested("(@)", 2000, "flag")).count() == 1


def test_long_chains_of_conditions_and_branches_are_saved_explained_and_computed(store):
    cat, many = store.ingest(pa.table({"x": [1, 2]})), range(2, 1200)
    for where in (
        " AND ".join(f"x != {each}" for each in many),
        f"x IN ({', '.join(f'{each} - x' for each in many if each != 4)})",
        f"CASE {' '.join(f'WHEN x = {each} THEN 0' for each in many)} ELSE 1 END = 1",
    ):
        pulled = store[cat.pull(where=where).id]
        assert pulled.to_arrow()["x"].to_pylist() == [1]
        assert "filter" in pulled.explain()


def test_a_chain_of_definitions_is_computed_or_refused_by_name(store):
    for level in range(1, 121):
        store.define(f"x{level}", f"x{level - 1} + 1")
    cat = store.ingest(pa.table({"x0": [0]}))
    assert cat.pull("x95").to_arrow()[0].to_pylist() == [95]
    with pytest.raises(TargetsError, match="'x120' rests on a chain of over 100 definitions"):
        cat.pull("x120")


def test_a_calculators_type_is_checked_once_it_shows(store):
    store.calculator(lambda x: x.astype(str), provides="spelled")
    with pytest.raises(TargetsError, match="text cannot be compared with a number"):
        store.ingest(pa.table({"x": [1, 2]})).pull(where="spelled > 1").count()


def test_habits_from_elsewhere_get_their_cure(store):
    cat = store.ingest(pa.table({"B-Mag": [1.0, 2.0]}))
    with pytest.raises(TargetsError, match='such as "B-Mag" needs its double quotes'):
        cat.pull(where="B-Mag < 10")
    store.calculator(lambda b: 1 if b > 1 else 0, provides="one_at_a_time", inputs={"b": '"B-Mag"'})
    with pytest.raises(TargetsError, match="its arguments are arrays"):
        cat.pull(["one_at_a_time"]).process()


@pytest.mark.parametrize("items", ["1", " -3,4.5 ,\n-0.25", "'a''s', '-1,2)', ''", "7, -9223372036854775808"])
def test_a_list_of_literals_is_read_as_any_other_list(items):
    assert parse(f"x IN ({items})").args == parse(f"x IN ({items}, y)").args[:-1]


@pytest.mark.parametrize("items", ["", "1,", "1 2", ",1", "1,,2", "'a' 'b'", "1, 99999999999999999999"])
def test_a_faulty_list_of_literals_is_refused(items):
    with pytest.raises(TargetsError):
        parse(f"x IN ({items})")
