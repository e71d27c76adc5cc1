"""Random histories. Every Target, old and new, is held to the plain evaluator, and no row is computed in vain."""

import json
import os
import random
from functools import partial

import numpy as np
import plain_matching
import pyarrow as pa
import pytest
from plain_histories import PlainHistories

import targets
from targets.model.populations import population

SEEDS = int(os.environ.get("TARGETS_TEST_SEEDS", "3"))
NAMES = ("a", "b")
ATTRIBUTES = ["mag", "ra", "dec", "flux", "scaled", "shifted", "other", "centred"]
pytestmark = pytest.mark.filterwarnings("ignore:no source passes any longer")


def note(log, *facts):
    with open(log, "a") as file:
        file.write(json.dumps([facts[0], *(each.tolist() for each in facts[1:])]) + "\n")


class Machine:
    def __init__(self, seed, folder):
        self.rng, self.folder, self.log = random.Random(seed), folder, folder.with_name("rows.log")
        self.store, self.plain = targets.open(folder), PlainHistories({})
        self.made = []  # each Target's name, and the request in terms of names
        self.originals, self.computed, self.next_id, self.version = {}, set(), 0, 0
        self.store.ingest(self.rows(12), name="first use")
        for kind in ("scaled", "shifted", "other", "centred"):
            self.redefine(kind)
        for name in NAMES:
            self.ingest(name)

    def rows(self, count):
        rng, first = np.random.default_rng(self.rng.getrandbits(32)), self.next_id
        mag = pa.array(rng.normal(18, 2, count), mask=(rng.random(count) < 0.1) & (first > 0))
        table = plain_matching.field(count, 50, 10, seed=first, first=first, mag=mag, flux=rng.uniform(0, 9, count))
        self.next_id += count
        self.originals |= {row["id"]: row for row in table.to_pylist()}
        return table

    def ingest(self, name=None, **how):
        name, table = name or self.rng.choice(NAMES), self.rows(self.rng.randint(4, 12 if how else 40))
        self.plain.ingested(self.store.ingest(table, name=name, **(how or {"replace": True})), table)
        self.keep(lambda store: store[name])

    def append(self):
        self.ingest(append=True)

    def redefine(self, kind=None):
        kind, log = kind or self.rng.choice(["scaled", "shifted", "other", "centred"]), str(self.log)
        self.version = version = self.version + 1
        if kind == "shifted":
            self.store.define("shifted", f"scaled - {version}")
            return

        def scaled(id, mag):
            note(log, ["mag", version], id, mag)
            return mag + version / 8

        def other(id, flux):
            note(log, ["flux", version], id, flux)
            return flux * version

        def centred(mag):
            return mag - np.median(mag) + version

        function = {"scaled": scaled, "other": other, "centred": centred}[kind]
        self.store.calculator(function, scope="catalog" if kind == "centred" else "row")
        self.plain.functions[self.store.definitions[kind].id] = function
        self.store["first use"].pull([kind]).process()  # so that the probe's rows are not counted
        self.log.unlink(missing_ok=True)

    def where(self):
        rng = self.rng
        cuts = [f"id % {rng.randint(3, 7)} = 1", f"mag < {rng.uniform(15, 19)}", f"flux > {rng.uniform(5, 9)}"]
        return rng.choice([*cuts, f"scaled > {rng.uniform(19, 23)}", f"cone(50, 10, {rng.uniform(0.01, 0.02)})"])

    def edit(self, values=None):
        rng = self.rng
        moved = {"ra": 50 + rng.uniform(-0.02, 0.02), "dec": f"dec + {rng.uniform(-0.01, 0.01)}"}
        options = [{"mag": f"mag + {rng.random()}"}, {"flux": rng.random()}, {"mag": None}, {"mag": "shifted"}, moved]
        values = rng.choice(options) if values is None else values
        name, where, reason = rng.choice(NAMES), self.where(), f"reason {rng.random()}"
        if self.store[name].pull(where=where).count() not in (0, self.store[name].count()):
            self.account()
            change = partial(self.store[name].edit, values) if values else self.store[name].drop
            self.store[name] = change(where=where, reason=reason)
            self.account()
            self.keep(lambda store: store[name])

    def drop(self):
        self.edit({})

    def restore(self):
        self.store.restore(name := self.rng.choice(NAMES), self.rng.randint(1, len(self.store.history(name))))

    def selection(self, name):
        where, attributes = self.rng.choice([None, self.where()]), ["id", *self.rng.sample(ATTRIBUTES, 3)]
        return lambda store: store[name].pull(attributes, where=where, save=False)

    def pull(self):
        first, where = self.selection(self.rng.choice(NAMES)), self.where()
        order = self.rng.choice([{}, {"order_by": "other DESC", "limit": 7}])
        self.keep(lambda store: first(store).pull(where=where, **order))

    def match(self):
        left, right = map(self.selection, self.rng.sample(NAMES, 2))
        how = {"how": self.rng.choice(["inner", "left"]), "find": self.rng.choice(["nearest", "all", "mutual"])}
        attributes = ["id", "r_id", "separation", "r_scaled", self.rng.choice(["shifted - r_mag AS d", "other"])]
        self.keep(lambda store: left(store).crossmatch(right(store), 30, prefix="r_", **how).pull(attributes))

    def refresh(self):
        name, request = self.rng.choice(self.made)
        old = self.store[name]
        new = old.refresh()
        self.check(new)
        self.keep(request, new)
        assert new.state == "current" and (old.state == "stale") == (new != old)

    def gc(self):
        evicts = self.rng.random() < 0.3
        self.store.gc(budget=1 if evicts else None)
        self.store.gc(budget="default")
        self.computed = set() if evicts else self.computed

    def reopen(self):
        self.store.close()
        self.store = targets.open(self.folder)

    def revisit(self):
        self.check(self.store[self.rng.choice(self.made)[0]])

    def keep(self, request, refreshed=None):
        """Under a name of its own; as a pull, since a second name for a catalog would keep that version."""
        target = request(self.store).pull(where="id >= 0")
        assert refreshed is None or refreshed == target or self.a_catalog_is_stale()
        self.store[name := f"target {len(self.made)}"] = target
        self.made.append((name, request))
        self.check(target)

    def a_catalog_is_stale(self):
        """Then one of its edits used a definition that has moved, and refreshing made that edit again."""
        return any(self.store[name].state == "stale" for name in NAMES)

    def check(self, target):
        self.account()
        found = target.to_arrow().to_pydict()
        self.account(population(target._node).id)
        expected = self.plain.table(target._node)
        self.log.unlink(missing_ok=True)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(np.array(found[name], float), np.array(values, float), 1e-9, 1e-7, err_msg=name)

    def account(self, catalog=None):
        """A row is computed once for all versions of its catalog, unless the column that is read was edited there."""
        for (column, version), ids, values in map(
            json.loads, self.log.read_text().splitlines() if self.log.exists() else ()
        ):
            for id, value in zip(ids, values, strict=True):
                fact = (
                    (version, id) if value == self.originals[id][column] else (version, id, value, catalog or object())
                )
                assert fact not in self.computed
                self.computed.add(fact)
        self.log.unlink(missing_ok=True)


STEPS = {"ingest": 1, "append": 3, "edit": 6, "drop": 2, "redefine": 2, "restore": 1, "pull": 4, "match": 3}
STEPS |= {"refresh": 6, "gc": 1, "reopen": 1, "revisit": 3}


def run(seed, folder, steps):
    machine = Machine(seed, folder)
    try:
        for step in [*STEPS, *machine.rng.choices(list(STEPS), list(STEPS.values()), k=steps)]:
            getattr(machine, step)()
        for name, _ in machine.made:
            machine.check(machine.store[name])
        assert {each.name: each.state for each in machine.store.listing()} == {
            n: machine.store[n].state for n in machine.store
        }
        assert machine.store.verify().clean and len(machine.computed) > 10
    finally:
        machine.store.close()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_history(seed, tmp_path):
    run(seed, tmp_path / "store", 30)


@pytest.mark.team
def test_a_random_history_in_a_teams_store(database, tmp_path):
    run(-1, tmp_path / "store", 5)
