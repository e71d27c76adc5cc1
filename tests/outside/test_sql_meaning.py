"""What PostgreSQL and SQLite make of expressions, against the local evaluator."""

import math
import os
import random
from collections import defaultdict
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pytest
from random_expressions import Writer, awkward_table
from sql_tables import bound, everything, execute, fetched, put

from targets import TargetsError
from targets.columns import Column, Rows
from targets.expressions import membership
from targets.expressions.evaluation import Evaluator
from targets.expressions.tree import Call, Literal, refs
from targets.model.longitudes import wrapped
from targets.outside.backends import backend_for
from targets.outside.protocol import Address, Grouping, Query
from targets.outside.translation import STANDARD, Dialect, Translator
from targets.sky import healpix
from targets.sky.coverage import Coverage

SEEDS = range(int(os.environ.get("TARGETS_TEST_SEEDS", 2)))
OVERFLOW = object()
WILD = [1.7976931348623157e308, -1e308, 9e307, 1e200, 1e-200, 5e-324, -1e-323, 710.0, -746.0, 1e10, 0.999, 1.0, 100.0]


class Source:
    def __init__(self, url, table, name="t"):
        put(url, name, table)
        self.url, self.backend = url, backend_for(Address(url, name))
        self.outline = self.backend.outline()
        rows = everything(self.backend, self.outline).sort_by("id")
        self._columns = {name: Column.from_arrow(rows[name].combine_chunks()) for name in rows.column_names}
        self.table, self.id = table, (("id", self.outline.column("id")),)

    def here(self, expr, start=0, stop=None):
        stop = len(self.table) if stop is None else stop
        evaluator = Evaluator(lambda ref, rows: self._columns[ref.name].take(rows.index))
        try:
            return evaluator.values(expr, Rows.between(start, stop)).to_arrow().to_pylist()
        except TargetsError:
            middle = (start + stop) // 2
            return [OVERFLOW] if middle == start else self.here(expr, start, middle) + self.here(expr, middle, stop)

    def check(self, criterion):
        """Gives the fetch, and how many rows came beyond those that pass."""
        criterion = bound(self.outline, criterion) if isinstance(criterion, str) else criterion
        fetch, truths = self.backend.plan(Query(self.id, criterion)), self.here(criterion)
        came = set(rows["id"].to_pylist() if (rows := fetched(fetch)) else ())
        passing = {row for row, truth in enumerate(truths) if truth is True}
        assert passing <= came, fetch.text
        extra = {row for row in came - passing if truths[row] is not OVERFLOW}
        assert not (fetch.is_exact and extra), fetch.text
        return fetch, len(extra)

    def written(self, writer, make):
        """One that this table has the columns for."""
        while True:
            with suppress(KeyError, TargetsError):
                if refs([expr := bound(self.outline, make(writer))]):
                    return expr

    def close(self):
        self.backend.close()


@pytest.fixture(scope="module", params=["postgresql", "sqlite"])
def url(request, tmp_path_factory):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path_factory.mktemp('sql')}/t.db"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture(scope="module", params=SEEDS)
def awkward(request, url):
    rng, table = random.Random(request.param), awkward_table(request.param, 70)
    floats = [rng.choice(WILD) if rng.random() < 0.3 else each for each in table["float64"].to_pylist()]
    table = table.set_column(table.column_names.index("float64"), "float64", pa.array(floats, pa.float64()))
    with closing(Source(url, table, f"t{request.param}")) as source:
        yield source, Writer(rng, table.slice(0, 1))


def inexact_test(writer):
    rng, x = writer.rng, writer.inexact(writer.rng.choice([1, 1, 2])).text
    for _ in range(rng.randrange(3)):
        y = rng.choice([writer.number(0), writer.inexact(1)]).text
        shapes = ["({x}) + ({y})", "({y}) - ({x})", "({x}) * ({y})", "({y}) / ({x})", "-2.5 * ({x})", "10 ** ({x})"]
        shapes += ["({x}) ** 2", "round({x}, 1)", "least({x}, {y})", "CASE WHEN flag THEN {x} ELSE {y} END"]
        shapes += [f"{name}({{x}})" for name in ("abs", "sqrt", "log", "acos", "sin", "exp", "floor", "round")]
        x = rng.choice(shapes).format(x=x, y=y)
    other = rng.choice(["0", "1", "2", "-1", "0.5", "float32", x])
    return f"{rng.choice(['', 'NOT '])}{x} {rng.choice(['<', '<=', '>', '>=', '=', '!='])} {other}"


def test_a_wider_criterion_loses_no_row_and_an_exact_one_adds_none(awkward):
    source, writer = awkward
    criteria = [source.written(writer, lambda w: w.condition(w.rng.randrange(4)).text) for _ in range(150)]
    assert sum(source.check(each)[0].is_exact for each in criteria) > 75


def test_functions_that_round_differently_lose_no_row(awkward):
    source, writer = awkward
    assert sum(source.check(source.written(writer, inexact_test))[0].is_narrowed for _ in range(100)) > 30


def test_what_the_source_evaluates_has_our_bits(awkward):
    source, writer = awkward
    kinds, evaluated = [writer.condition, writer.number, writer.number, writer.integer, writer.text], 0
    texts = ["degrees(float64)", "radians(float64)", "sqrt(float64)", "float64 + float64", "-1e308 - float64"]
    exprs = [bound(source.outline, text) for text in [*texts, "float64 * 1e-200", "float64 / -0.3", "float64 / 7"]]
    exprs.append(wrapped(source.outline.column("float64"), -20.0))
    exprs.append(bound(source.outline, "CASE WHEN abs(float64) <= 2.5 THEN float64 * 1e308 + float64 END"))
    assert all(map(source.backend.evaluates, exprs))
    exprs += [source.written(writer, lambda w: w.rng.choice(kinds)(w.rng.randrange(1, 4)).text) for _ in range(100)]
    for expr in filter(source.backend.evaluates, exprs):
        fetch = source.backend.plan(Query((*source.id, ("value", expr))))
        values = fetched(fetch).sort_by("id")["value"]
        assert values.type == expr.type.to_arrow()
        pairs = zip(Column.from_arrow(values.combine_chunks()).to_arrow().to_pylist(), source.here(expr), strict=True)
        assert [pair for pair in pairs if pair[1] not in (pair[0], OVERFLOW)] == [], fetch.text
        evaluated += 1
    assert evaluated > 40


def test_order_and_groups_are_ours(awkward):
    source, _ = awkward
    ids, cut = source.id[0][1], 0
    for text in [
        "float32",
        "float64",
        "int64",
        "uint64",
        "flag",
        "name",
        "name || alias",
        "float32 / int8",
        "int8 > 0",
    ]:
        key = bound(source.outline, text)
        values = source.here(key)
        known = [row for row, value in enumerate(values) if value is not None]
        for down, limit in [(False, 9), (True, 9), (False, 68), (True, 68)]:
            fetch = source.backend.plan(Query(source.id, None, ((key, down), (ids, False)), limit))
            expected = sorted(known, key=values.__getitem__, reverse=down) + sorted(set(range(70)) - set(known))
            assert fetched(fetch)["id"].to_pylist() == expected[:limit], fetch.text
            cut += fetch.is_cut
        small, name, floats = (source.outline.column(each) for each in ("int16", "name", "float32"))
        reductions = (("count", None), ("count", floats), ("sum", small), ("min", name), ("max", floats))
        groups = defaultdict(list)
        for value, *row in zip(values, *map(source.here, (small, name, floats)), strict=True):
            groups[value].append(row)
        expected = {}
        for value, rows in groups.items():
            a, b, c = ([x for x in column if x is not None] for column in zip(*rows, strict=True))
            expected[value] = [len(rows), len(c), sum(a) if a else None, min(b, default=None), max(c, default=None)]
        rows = fetched(source.backend.plan_groups(Grouping(None, (key,), reductions))).to_pylist()
        assert {value: rest for value, *rest in map(dict.values, rows)} == expected
    assert cut == 36
    assert (
        source.backend.plan_groups(Grouping(bound(source.outline, "log(float32) > 0"), (), (("count", None),))) is None
    )


class Plain(Dialect):
    """As little as ADQL promises: no CASE, no NULLIF, no way to tell a NaN."""

    spellings = STANDARD | {"as double": "({0} * 1.0)", "log": "LN({0})"}
    checks_range = True
    longest = 1500  # which SQLite can parse

    def __init__(self, rounding):
        self.rounding = rounding

    def column(self, ref):
        return None if ref.type.dtype == "bool" else f'"{ref.name}"'


@pytest.mark.parametrize("rounding", [0.0, 1e-6])
def test_a_dialect_without_case_loses_no_row(awkward, rounding):
    source, writer = awkward
    makers, narrowed = [inexact_test, lambda w: w.condition(w.rng.randrange(3)).text], 0
    criteria = [source.written(writer, writer.rng.choice(makers)) for _ in range(80)]
    conditions = [Translator(Plain(rounding)).criterion(each) for each in criteria]
    selects = [f"SELECT {place}, id FROM {source.outline.table} WHERE {x.text}" for place, x in enumerate(conditions)]
    came = set(execute(source.url, " UNION ALL ".join(selects)))
    for place, (criterion, condition) in enumerate(zip(criteria, conditions, strict=True)):
        assert "CASE" not in condition.text
        lost = [row for row, truth in enumerate(source.here(criterion)) if truth is True and (place, row) not in came]
        assert not lost, condition.text
        narrowed += condition.is_narrowed
    assert narrowed > 15


def sky_table(count=3000):
    """Crowded at RA 0 and at a pole, with RAs beyond a turn, and rows without a position."""
    rng = np.random.default_rng(3)
    ra, dec = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    ra[:600], dec[:600] = rng.uniform(-3, 3, 600) + 360 * rng.integers(-1, 2, 600), rng.uniform(-3, 3, 600)
    dec[600:900] = rng.uniform(86, 90, 300)
    odd = [(math.nan, 0), (0, math.nan), (math.inf, 0), (5e-324, 5e-324), (-999, -999), (0, 90), (360, 2), (0, -2)]
    ra[-8:], dec[-8:] = np.transpose(odd)
    columns = {"id": np.arange(count), "ra": ra, "dec": dec, "g": rng.normal(18, 1, count).astype("f4")}
    return pa.table(columns | {"flux": 10 ** rng.uniform(0, 4, count), "name": [f"NGC {n}" for n in range(count)]})


@pytest.fixture(scope="module")
def sky(url):
    with closing(Source(url, sky_table(), "sky")) as source:
        yield source


REGIONS = ["cone(0, 0, 2)", "cone(359, 1, 1.5)", "cone(-358, 0, 0.5)", "cone(40, 89, 2)", "cone(0, 90, 0)"]
REGIONS += ["cone(81, 81, 7)", "cone(10, 10, 120)", "cone(0, 0, 180)", "distance(ra, dec, 1, 1) <= 1.5"]


@pytest.mark.parametrize("text", [*REGIONS, "NOT cone(0, 0, 100)", "NOT distance(1, 1, ra, dec) > 2"])
def test_a_cone_brings_hardly_more_than_it_holds(sky, text):
    fetch, extra = sky.check(text)
    assert extra <= 4 and not fetch.is_exact


def test_other_regions_go_as_cones(sky):
    position = [sky.outline.column(name) for name in ("ra", "dec")]
    cells = healpix.cells_within(6, 100.0, -30.0, 12.0) << 46
    regions = [
        "CONTAINS(POINT(ra, dec), POLYGON(100, 0, 130, 0, 130, 30, 115, 10, 100, 30)) = 1",
        "healpix_index(2, ra, dec) IN (17, 100)",
        "healpix_index(3, ra, dec) = 304",
        membership.in_moc(*position, Coverage.of(cells, cells + (1 << 46))),
        Call("healpix_within", (Literal(3), *position, Literal(200.0), Literal(40.0), Literal(9.0))),
    ]
    for region in regions:
        region = bound(sky.outline, region) if isinstance(region, str) else region
        assert True in sky.here(region) and sky.check(region)[1] < 600
        sky.check(Call("not", (region,)))


@pytest.mark.parametrize(
    ("text", "is_exact"),
    [
        ("g <= 17.3 AND flux - ra > 5 AND name LIKE 'NGC 1_%'", True),
        ("box(350, 10, -2, 2) AND NOT g * 2 > 36", True),
        ("g - 2.5 * log10(flux) + 5 * log10(1000 / g) < 20", False),
        ("flux / ra > 5 OR 10 ** (-0.4 * g) > 1e-7", False),
        ("name ILIKE 'ngc 2%' AND id * 2 + 1 > 100", False),
        ("sqrt(ra ** 2 + dec ** 2) < 50 AND hypot(ra, dec) > 2", False),
    ],
)
def test_common_criteria_run_at_the_source(sky, text, is_exact):
    fetch, extra = sky.check(text)
    assert fetch.is_exact == is_exact and extra <= 4


def test_long_and_deep_criteria(sky):
    assert sky.check(" OR ".join(f"cone({n * 1.1}, {n % 7 - 3}, 0.3)" for n in range(300)))[1] <= 4
    assert sky.check(" OR ".join(f"id = {2 * n}" for n in range(1500)))[0].is_exact
    assert sky.check(f"""name IN ({", ".join(f"'NGC {n}'" for n in range(0, 6000, 3))})""")[0].is_exact
    assert sky.check(f"id NOT IN ({', '.join(map(str, range(0, 9000, 3)))})")[0].is_exact
    for deep in ("1 + (" * 50 + "g" + ")" * 50, " + ".join(["flux"] * 150), "greatest(1, " * 30 + "g" + ")" * 30):
        assert sky.check(f"{deep} > 68 AND id < 10")[1] <= 10


def test_a_q3c_index_serves_cones(postgresql):
    url = postgresql.new_database()
    if not execute(url, "SELECT 1 FROM pg_available_extensions WHERE name = 'q3c'"):
        pytest.skip("needs the PostgreSQL extension q3c")
    with closing(Source(url, sky_table())) as source:
        execute(url, "CREATE EXTENSION q3c; CREATE INDEX by_place ON t (q3c_ang2ipix(ra, dec)); ANALYZE t")
        fetches = [source.check(text)[0] for text in REGIONS]
        assert all("q3c" in fetch.text for fetch in fetches[:6])
        assert "by_place" in str(execute(url, f"EXPLAIN {fetches[2].text}"))
