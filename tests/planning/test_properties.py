"""Every plan gives what the plain evaluator gives, and runs calculators on no more rows than it must."""

import json
import os
import random
import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from counting import PROBE
from plain_evaluator import PlainEvaluator
from plain_needs import needs
from plain_values import agree
from plain_views import floats
from random_requests import CATALOG_WIDE, Requests, define_everything, galaxies

import targets
from targets.execution import chunks, local, ordering
from targets.expressions import selection
from targets.storage import layout
from targets.views import refining

SEEDS = range(int(os.environ.get("TARGETS_TEST_SEEDS", 20)))


class History:
    """A store, and what has been asked of it so far."""

    def __init__(self, folder, seed, spare_rows):
        self.rng, self._seed, self._spare_rows = random.Random(seed), seed, spare_rows
        self.requests, self._log = Requests(self.rng), folder / "sources.log"
        self.store, self._tables = targets.open(folder / "store"), []
        self._functions = define_everything(self.store, str(self._log))
        self._computed = defaultdict(set)  # ids, by calculator and parameter
        self._damaged = False
        self.append(self.rng.randint(60, 200))

    def append(self, count):
        self._tables.append(galaxies(self._seed, sum(map(len, self._tables)), count))
        catalog = self.store.ingest(self._tables[-1], name="galaxies", append=len(self._tables) > 1)
        whole = pa.concat_tables(self._tables, promote_options="permissive")
        self.plain, self.catalogs = PlainEvaluator(catalog, whole, self._functions), [catalog]
        for key in [key for key in self._computed if key[0] in CATALOG_WIDE]:
            del self._computed[key]

    def reopen(self):
        for place, catalog in enumerate(self.catalogs):
            self.store[f"kept{place}"] = catalog
        self.store.close()
        self.store = targets.open(self.store.folder)
        self.catalogs = [self.store[f"kept{place}"] for place in range(len(self.catalogs))]

    def damage(self):
        """Files are replaced, not written into: this process may still have them mapped."""
        for path in sorted((self.store.folder / "fragments").rglob("*.arrows")):
            if self.rng.random() < 0.5:
                data, harm = bytearray(path.read_bytes()), self.rng.choice(["delete", "cut", "flip"])
                path.unlink()
                if harm != "delete" and len(data) > 20:
                    data[-20] ^= 0x40
                    path.write_bytes(data if harm == "flip" else data[: self.rng.randrange(len(data))])
        self._computed.clear()
        self._damaged = True
        self.reopen()  # a process checks each fragment once

    def ask(self):
        rng, requests = self.rng, self.requests
        base = rng.choice([self.catalogs[0], self.catalogs[-1], rng.choice(self.catalogs)])
        if (form := rng.random()) < 0.2:
            return self._check_view(requests.view(base))
        if form < 0.3:
            return self._check_aggregate(requests.aggregate(base))
        changed = requests.parameters(base.parameters) if form < 0.43 else {}
        catalog = base.with_parameters(**changed) if changed else requests.pull(base)
        if len(self.plain.sources(catalog._node)) > 3:
            self.catalogs.append(catalog)
        return self._check_catalog(catalog)

    def _check_catalog(self, catalog):
        node, rng = catalog._node, self.rng
        expected, rows = self.plain.table(node), len(self.plain.sources(node))
        needed, counted = needs(self.plain, node, node.outputs.values()), needs(self.plain, node, [])
        explanation = self._explain(catalog)
        at_most, told = _count(explanation.graphs[-1].steps[-1].note)
        assert rows <= told if at_most else rows == told, explanation
        if rng.random() < 0.4:
            assert catalog.count() == rows, explanation
            self._check_work(counted, explanation)
        elif rng.random() < 0.6:
            report = catalog.process()
            assert report.rows == rows, explanation
            self._check_work(needed, explanation)
            if not self._damaged:  # damage shows only when a fragment is read
                _check_missing(explanation, report)
        for repeat in range(2):
            table = catalog.to_arrow() if rng.random() < 0.6 else catalog.to_batches().read_all()
            assert table.column_names == list(expected)
            for name, values in table.to_pydict().items():
                assert agree(values, expected[name], 1e-7), f"{name}: {values} != {expected[name]}\n{explanation}"
            self._check_work({} if repeat else needed, explanation)

    def _check_view(self, view):
        node = view._node
        needed, explanation = needs(self.plain, node.parent, node.expressions), self._explain(view)
        for handle, allowed in ((view, needed), (self.store[view.id], {})):
            grids = [handle.grid(each.name).ravel() for each in node.reductions]
            self._check_work(allowed, explanation)
            expected = self.plain.grids(node, view.edges if len(node.axes) == 2 else [view.edges])
            np.testing.assert_allclose(grids, expected, 1e-6, 1e-6, err_msg=explanation)
            self._seen()

    def _check_aggregate(self, groups):
        node = groups._node
        (keys, expected), needed = self.plain.groups(node), needs(self.plain, node.grouped, node.expressions)
        explanation = self._explain(groups)
        for handle, allowed in ((groups, needed), (self.store[groups.id].pull(where="1 = 1"), {})):
            table = handle.to_arrow()
            assert [tuple(row.values())[: len(node.by)] for row in table.to_pylist()] == keys, explanation
            for each, values in zip(node.reductions, expected, strict=True):
                found = table[each.name].fill_null(0) if each.function == "sum" else table[each.name]
                np.testing.assert_allclose(floats(found), values, 1e-6, 1e-6, err_msg=explanation)
            self._check_work(allowed, explanation)

    def _explain(self, target):
        self._seen()  # the plain evaluator's own calls
        explanation = target.explain(passes=self.rng.random() < 0.2)
        assert not self._seen(), explanation
        return explanation

    def _check_work(self, needed, explanation):
        """No source twice, and none that the request cannot need."""
        allowed, ids = defaultdict(set), self.plain.columns["id"].rows
        for calculation, sources in needed.items():
            allowed[calculation.definition.name, dict(calculation.parameters).get("q")] |= {ids[s] for s in sources}
        calls = self._seen()
        for key, seen in calls.items():
            excess = seen - Counter(allowed[key] - self._computed[key])
            assert excess.total() <= (self._spare_rows if allowed[key] else 0), f"{key}: {excess}\n{explanation}"
            self._computed[key] |= set() if self._spare_rows and seen.total() <= PROBE else set(seen) & allowed[key]

    def _seen(self):
        seen = defaultdict(Counter)
        for line in self._log.read_text().splitlines() if self._log.exists() else []:
            name, q, ids = json.loads(line)
            seen[name, q].update(ids)
        self._log.unlink(missing_ok=True)
        return seen


def _count(note):
    return note.startswith("at most"), int(re.search(r"[\d,]+", note)[0].replace(",", ""))


def _check_missing(explanation, report):
    told = defaultdict(list)
    for step in explanation.graphs[-1].steps:
        if step.label.startswith("partial"):
            told[step.label.split()[1].rstrip(",")].append(_count(step.note))
    for name, counts in told.items():
        total, exact = sum(rows for _, rows in counts), len(counts) == 1 and not counts[0][0]
        assert report.computed[name] == total if exact else report.computed[name] <= total, f"{report}\n{explanation}"


def run(history, monkeypatch):
    rng = history.rng
    try:
        for _ in range(14):
            monkeypatch.setattr(selection, "PIECE_ROWS", rng.choice([3, 50, 10**5]))
            monkeypatch.setattr("targets.columns.loading.ROWS_BEFORE_KERNELS", rng.choice([0, 10**18]))
            monkeypatch.setattr(ordering, "_MERGE_ROWS", rng.choice([0, 10, 10**5]))
            monkeypatch.setattr(refining, "UNIT_ROWS", rng.choice([13, 10**6]))
            if (event := rng.random()) < 0.08:
                history.append(rng.choice([1, 10, 80]))
            elif event < 0.13:
                history.damage()
            elif event < 0.18:
                history.reopen()
            yield history.ask()
    finally:
        history.store.close()


@pytest.mark.both_databases
@pytest.mark.parametrize("seed", SEEDS)
def test_plans_equal_the_plain_evaluator_and_waste_no_row(tmp_path, monkeypatch, database, seed):
    rng = random.Random(-seed)
    monkeypatch.setattr(layout, "BLOCK_ROWS", rng.choice([1, 4, 7, 32, 4096]))
    monkeypatch.setattr(local, "probe", lambda *_: True)  # so that every row can be accounted for
    for _ in run(History(tmp_path, seed, spare_rows=0), monkeypatch):
        monkeypatch.setattr(chunks, "MOST_ROWS", rng.choice([9, 33, 100, 10**6]))


@pytest.mark.both_databases
@pytest.mark.parametrize("seed", SEEDS[::4])
def test_the_probe_changes_no_value_and_reruns_few_rows(tmp_path, monkeypatch, database, seed):
    monkeypatch.setattr(layout, "BLOCK_ROWS", 16)
    list(run(History(tmp_path, seed + 10**6, spare_rows=PROBE), monkeypatch))
