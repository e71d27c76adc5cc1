"""Changing a caveated input changes only marked outputs: each random graph is run on both inputs."""

import os
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import targets

ROWS, LEFT_OUT = "(rows)", "(rows left out)"
SIZE, RADIUS = 60, 400
SEEDS = int(os.environ.get("TARGETS_TEST_SEEDS", "1"))
GRAPHS = 12


def define(store):
    @store.calculator(inputs={"a": "u"})
    def squared(a):
        return a * a

    @store.calculator(scope="catalog")
    def centred(v):
        return v - np.sort(v).mean()

    @store.calculator(scope="neighbours", radius_arcsec=RADIUS)
    def around(u, neighbours):
        return np.round(neighbours.sum(neighbours["u"]), 9)

    store.define("mixed", "CASE WHEN u > 0 THEN squared ELSE v END")


def field(rng, first):
    return {
        "id": np.arange(first, first + SIZE),
        "ra": rng.uniform(10, 11, SIZE),
        "dec": rng.uniform(0, 1, SIZE),
        "u": np.where(rng.random(SIZE) < 0.1, np.nan, rng.normal(size=SIZE)),
        "v": rng.normal(size=SIZE),
        "w": rng.normal(size=SIZE),
        "kind": rng.integers(0, 4, SIZE),
        "link": rng.integers(0, SIZE, SIZE),
    }


class Graph:
    """The same seed gives the same steps. With `changed`, the inputs differ wherever they have a caveat."""

    def __init__(self, store, seed, changed):
        self.store, self.changed = store, changed
        self.choice, self.values = random.Random(seed), np.random.default_rng(seed)
        self.made = 0

    def source(self):
        self.made += 1
        columns, other = field(self.values, 100 * self.made), field(self.values, 0)
        held, kept, caveats = dict(columns), np.ones(SIZE, bool), []
        for _ in range(self.choice.choice([0, 1, 1, 2])):
            name = self.choice.choice(["u", "u", "v", "v", "kind", "link", "ra", None])
            where, rows = self.choice.choice(
                [("w > 1.2", columns["w"] > 1.2), ("mod(id, 17) = 3", columns["id"] % 17 == 3)]
            )
            caveats.append((name, where))
            if name:
                held[name] = np.where(rows, other[name], held[name])
            else:
                kept &= ~rows
        table = pa.table(held).filter(kept) if self.changed else pa.table(columns)
        catalog = self.store.ingest(table)
        for number, (name, where) in enumerate(() if self.changed else caveats):
            catalog = catalog.caveat(name, where, f"caveat {self.made}.{number}")
        for _ in range(self.choice.choice([0, 0, 1, 2])):
            catalog = self.corrected(catalog)
        return catalog

    def corrected(self, catalog):
        """A correction is a caveat too: the changed catalog may have another one."""
        name, where = self.choice.choice(["u", "v", "dec", None]), self.choice.choice(["mod(id, 19) = 2", "u < -1.3"])
        value, differs = self.choice.choice(["0.5", "abs(v) / 9", "abs(u) / 9"]), self.choice.random() < 0.5
        if not catalog.pull(
            where=(where := f"{where} OR mod(id, 23) = {self.choice.randrange(23)}"), save=False
        ).count():
            return catalog
        if name is None:
            return catalog if self.changed and differs else catalog.drop(where=where, reason="dropped")
        return catalog.edit(name, "0.25" if self.changed and differs else value, where=where, reason=f"edited {name}")

    def value(self, names):
        a, b, c = (self.choice.choice(names) for _ in range(3))
        forms = [a, f"{a} + {b}", f"coalesce({a}, {b})", f"CASE WHEN {self.criterion(names)} THEN {a} ELSE {c} END"]
        return self.choice.choice(forms)

    def criterion(self, names):
        a, b, c = (f"{self.choice.choice(names)} {self.choice.choice(['> -0.6', '< 0.7'])}" for _ in range(3))
        return self.choice.choice([a, a, f"{a} AND {b}", f"{a} OR {b}", f"NOT ({a} AND {b}) OR NOT {c}"])

    def selected(self, catalog, names):
        if self.choice.random() < 0.5:
            catalog = catalog.pull(where=self.criterion(names), save=False)
        if self.choice.random() < 0.15:
            catalog = catalog.pull(order_by=[f"{self.choice.choice(names)} DESC", "id"], limit=25, save=False)
        return catalog

    def catalog(self, depth):
        """With the attributes that tell its rows apart, and others to work with."""
        kind = self.choice.choice(["plain", "match", "match", "join", "stack"]) if depth else "plain"
        names = ["u", "v", "kind", "squared", "mixed", self.choice.choice(["centred", "around", "v"])]
        if kind == "plain":
            return self.selected(self.source(), names), ["id"], names
        if kind == "stack":
            return self.selected(targets.concatenate([self.catalog(0)[0] for _ in "ab"]), names), ["id"], names
        (left, keys, _), right, prefix = self.catalog(depth - 1), self.catalog(0)[0], f"r{depth}_"
        how = self.choice.choice(["inner", "inner", "left", "anti", "outer"])
        find = "all" if kind == "join" else self.choice.choice(["nearest", "nearest", "all", "mutual"])
        if kind == "join":
            match = left.join(right, "link", how, prefix)
        else:
            match = left.crossmatch(right, RADIUS, how, find, prefix)
        keys = [*keys, prefix + "id"] if how == "outer" or (find == "all" and how != "anti") else keys
        names = [*names[:5], prefix + "u", prefix + "mixed", "n_matches", *["separation"] * (kind == "match")]
        names = names[:5] if how == "anti" else names
        if self.choice.random() < 0.5:
            match = match.pull(where=self.criterion(names), save=False)
        return match, keys, names

    def result(self):
        catalog, keys, names = self.catalog(self.choice.choice([0, 1, 1, 2]))
        values = {f"out{number}": self.value(names) for number in range(4)}
        if self.choice.random() < 0.2:
            groups = catalog.aggregate({"n": "count(*)", "top": f"max({values['out0']})"}, by="mod(id, 9) + kind AS g")
            return groups.pull(where="n > 1") if self.choice.random() < 0.5 else groups, ["g"]
        return catalog.pull([*keys, *(f"{text} AS {name}" for name, text in values.items())], save=False), keys


def by_key(catalog, keys):
    rows = catalog.to_arrow().to_pylist()
    found = {tuple(row[key] for key in keys): row for row in rows}
    assert len(found) == len(rows)
    return found


@pytest.mark.parametrize("seed", range(SEEDS))
def test_changing_a_caveated_input_changes_only_marked_outputs(store, seed):
    define(store)
    seen = Counter()
    for number in range(seed * GRAPHS, (seed + 1) * GRAPHS):
        (ours, keys), (theirs, _) = (Graph(store, number, changed).result() for changed in (False, True))
        before, after, flags, found = by_key(ours, keys), by_key(theirs, keys), ours.caveat_flags(), ours.caveats()
        context = f"graph {number}:\n{ours.explain()}"
        for (key, row), marked in zip(before.items(), flags, strict=True):
            assert key in after or marked[ROWS], f"row {key} is gone from {context}"
            for name in row.keys() - keys if key in after else ():
                is_same = row[name] == after[key][name]
                assert is_same or marked[name], f"{name} of {key} changed in {context}"
                seen[is_same, bool(marked[name])] += 1
        assert after.keys() <= before.keys() or LEFT_OUT in found["attribute"], f"rows came into {context}"
        # The counts agree with the flags, and the lineage alone foresees them
        for name in flags.colnames:
            own = found["rows"][found["attribute"] == name]
            assert max(own, default=0) <= flags[name].sum()
            assert flags[name].sum() <= own.sum() + found["rows"][found["attribute"] == ROWS].sum()
        foreseen = {(name, message) for name, message, _ in ours.caveats(count=False)}
        assert {(name, message) for name, message, _ in found} <= foreseen, context
    assert seen[False, True] > 10
    assert seen[True, False] > seen[True, True]
