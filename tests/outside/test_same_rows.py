"""Random requests give the same rows in the local store, SQLite, PostgreSQL, Parquet and a TAP service."""

import math
import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from random_expressions import ATOM, Writer, Written, awkward_table
from sql_tables import put

import targets

SEEDS = range(int(os.environ.get("TARGETS_TEST_SEEDS", 2)))
ROWS, REQUESTS = 240, 12
# The types that all five have. The writer's other columns stand for the nearest of these.
NAMES = {"int16": "select", "int32": 'a"b', "int64": "x FROM t; --", "float32": "B-V", "float64": "Flux :v1"}
NAMES |= {"flag": "flag", "other": "other", "name": "name", "alias": "order by"}
NEAREST = {"int8": "int16", "uint8": "int16", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
HOSTILE = ["'; DROP TABLE t; --", '"', "%s :v1 ?", "<a>&amp;"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def the_table():
    rng, awkward = np.random.default_rng(3), awkward_table(3, ROWS)
    columns = {"id": 2**62 + 1 + 3 * rng.permutation(ROWS)} | {new: awkward[old] for old, new in NAMES.items()}
    columns[NAMES["alias"]] = pa.array(HOSTILE + awkward["alias"].to_pylist()[len(HOSTILE) :])
    ra, dec = rng.uniform(0, 360, ROWS), np.degrees(np.arcsin(rng.uniform(-1, 1, ROWS)))
    ra[:4], dec[:4] = [0, 359.9999999, 10, 200], [0, 0, 90, -90]

    def gappy(values):
        values[rng.choice(range(4, ROWS), 8)] = np.nan
        return pa.array(values, mask=(rng.random(ROWS) < 0.04) & (np.arange(ROWS) >= 4))

    columns |= {"ra": gappy(ra), "dec": gappy(dec), "plx": gappy(rng.normal(2, 2, ROWS).round(1))}
    columns |= {band: gappy(rng.normal(17, 1, ROWS).round(1).astype("f4")) for band in "gr"}
    return pa.table(columns | {"n": rng.integers(0, 5, ROWS, "i2")})


TABLE = the_table()


class Requests(Writer):
    def __init__(self, rng):
        super().__init__(rng, TABLE.select(list(NAMES.values())).rename_columns(list(NAMES)))

    def _column(self, *names):
        name = NEAREST.get(name := self.rng.choice(names), name)
        return Written(quoted(NAMES[name]), ATOM, self._columns[name])

    def vector(self, depth):
        return self._constant([None])

    def criterion(self, depth=1):
        rng = self.rng
        match rng.choice(["any"] * 3 + ["edge"] * 3 + ["region"] * 2 + ["text"] + ["logic"] * 4 * bool(depth)):
            case "any":
                while True:
                    self.forget()
                    text = self.condition(rng.randint(0, 2)).text
                    if not self.overflowing and "NULL[" not in text:
                        return text
            case "edge":
                return self._at_an_edge()
            case "region":
                return self._region()
            case "text":
                return f"{quoted(NAMES['alias'])} {rng.choice(['=', '!=', 'LIKE'])} {self._constant(HOSTILE).text}"
        a, b = self.criterion(depth - 1), self.criterion(depth - 1)
        return rng.choice([f"({a}) AND ({b})", f"({a}) OR ({b})", f"NOT ({a})", f"NOT (({a}) OR ({b}))"])

    def _at_an_edge(self):
        """With a threshold that some row has, or nearly."""
        row = TABLE.slice(self.rng.randrange(ROWS), 1).to_pylist()[0]
        g, r, plx = (row[name] if row[name] and math.isfinite(row[name]) else 1.0 for name in ("g", "r", "plx"))
        formulas = {"g": round(g, 1), "plx": plx, "id": row["id"], "n": row["n"], "g - r": g - r, "n / 2": row["n"] / 2}
        formulas |= {"g / plx": g / plx, "abs(plx - 2) * r": abs(plx - 2) * r, "hypot(g, plx)": math.hypot(g, plx)}
        formulas |= {"g + 5 * log10(plx / 100)": g + 5 * math.log10(abs(plx) / 100) + 1e-9, "plx / n": plx}
        formula, value = self.rng.choice(list(formulas.items()))
        return f"{formula} {self.rng.choice(['<', '<=', '>', '>=', '=', '!='])} {value!r}"

    def _region(self):
        rng = self.rng
        ra, dec = rng.choice([0, 359, rng.uniform(0, 360)]), rng.choice([0, 90, -90, *[rng.uniform(-60, 60)] * 3])
        radius, y = rng.choice([0, 1, 20.5, 50.5, 89.9, 120.5]), dec / 2
        return rng.choice(
            [
                f"cone({ra}, {dec}, {radius})",
                f"DISTANCE(ra, dec, {ra}, {dec}) {rng.choice('<>')} {radius + 0.1}",
                f"box({ra - 40}, {ra + 30}, {y - 30}, {y + 20})",
                f"CONTAINS(POINT(ra, dec), POLYGON({ra - 30}, {y - 20}, {ra + 35}, {y - 25}, {ra}, {y + 30})) = 1",
            ]
        )

    def request(self):
        rng, request = self.rng, {"where": self.criterion()}
        if rng.random() < 0.35:
            keys = rng.sample([*map(quoted, NAMES.values()), "g", "g", "plx", "n", "g - r"], rng.randint(1, 2))
            order = [key + rng.choice(["", " DESC"]) for key in keys]
            request |= {"order_by": [*order, "id"], "limit": rng.choice([1, 7, 60, ROWS - 10])}
        return request


def changed(kind, change):
    return pa.table([change(each) if each.type == kind else each for each in TABLE.columns], TABLE.column_names)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory, postgresql, dachs):
    """Each attached table, and a local catalog of what it holds."""
    folder, database = tmp_path_factory.mktemp("sources"), postgresql.new_database()
    pq.write_table(TABLE, folder / "t.parquet", row_group_size=16)
    for url in (database, lite := f"sqlite:///{folder}/t.sqlite"):
        put(url, "t", TABLE)
    dachs.publish("same", t=TABLE.replace_schema_metadata({"primary": "id", "nrows": str(ROWS)}))
    options = {"roles": {"ra": "ra", "dec": "dec"}, "units": {"ra": "deg", "dec": "deg"}}
    with targets.open(folder / "store") as store, pytest.warns(targets.TargetsWarning):
        local = store.ingest(TABLE, **options)
        doubles = store.ingest(changed(pa.float32(), lambda column: column.cast(pa.float64())), **options)
        # A VOTable does not tell empty text from null.
        votable = changed(pa.string(), lambda column: pc.if_else(pc.equal(column, ""), None, column))
        yield {
            "SQLite": (store.attach(lite, table="t", **options), doubles),
            "PostgreSQL": (store.attach(database, table="t", **options), local),
            "Parquet": (store.attach(folder / "t.parquet", key="id", **options), local),
            "TAP": (store.attach(dachs.url, table="same.t", **options), store.ingest(votable, **options)),
        }


def answer(catalog, attributes, request):
    pulled = catalog.pull(attributes, **request, save=False)
    rows = pulled.to_arrow().to_pylist()
    rows = [{name: None if value != value else value for name, value in row.items()} for row in rows]
    return rows if "limit" in request else (sorted(rows, key=lambda row: row["id"]), pulled.count())


@pytest.mark.parametrize("seed", SEEDS)
def test_every_source_gives_the_rows_of_the_local_store(pairs, seed):
    requests, partial = Requests(rng := random.Random(seed)), 0
    for _ in range(REQUESTS):
        request, attributes = requests.request(), ["id", *map(quoted, rng.sample(TABLE.column_names[1:], 2))]
        expected = {local: answer(local, attributes, request) for local in {local for _, local in pairs.values()}}
        for source, (attached, local) in pairs.items():
            assert answer(attached, attributes, request) == expected[local], (source, request)
        partial += "limit" in request or 0 < expected[local][1] < ROWS
    assert partial
