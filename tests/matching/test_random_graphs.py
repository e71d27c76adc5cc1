"""Random graphs of matches, joins and concatenations give what the plain catalogs give, whatever is cached."""

import math
import os
import random

import numpy as np
import pyarrow.parquet as pq
import pytest
from plain_views import pixels, reduced
from random_combinations import EPOCHS, MOST_SOURCES, Combinations, Version, again, define_everything, sources, steps

import targets
from targets.execution import chunks, fetching, local, shelving
from targets.execution.matching import astrometry, searching, surroundings
from targets.storage import layout
from targets.views import refining

SEEDS = range(int(os.environ.get("TARGETS_TEST_SEEDS", 8)))
CLAIMS = {"equal": set.__eq__, "subset": set.__le__, "superset": set.__ge__, "disjoint": set.isdisjoint}


class History:
    """A store, and what has been asked of it so far."""

    def __init__(self, folder, seed):
        self.rng, self._numbers, self._positions = random.Random(seed), np.random.default_rng(seed), []
        self._centre = self.rng.choice([(0, 0), (45, 41.81), (200, 89.97), (90, -90)])
        self.combinations, self.store = Combinations(self.rng, self._centre), targets.open(folder)
        self.latest, self.versions, self.asked = {}, [], []
        define_everything(self.store)
        for name in EPOCHS:
            self._ingest(name, self.rng.randint(15, 45), [])

    def _ingest(self, name, count, earlier):
        table = sources(self._numbers, name, len(self._positions), count, self._centre, self._positions)
        options = {"append": True} if earlier else {"epoch": EPOCHS[name]}
        self.latest[name] = Version(name, self.store.ingest(table, name=name, **options), [*earlier, table])
        self.versions.append(self.latest[name])

    def append(self):
        """To any version, and then earlier requests on the new one."""
        earlier = self.rng.sample(self.asked, min(len(self.asked), 2))
        used = [step for request in earlier for step in steps(request) if not step.inputs]
        version = self.rng.choice(used or self.versions)
        self.store[version.name] = version.real
        self._ingest(version.name, self.rng.choice([1, 3, 12]), version.tables)
        for request in earlier:
            self._keep(again(request, self.latest))

    def reopen(self):
        everything = {step for request in (*self.versions, *self.asked) for step in steps(request)}
        for step in everything:
            self.store["kept"] = step.real
        self.store.close()
        self.store = targets.open(self.store.folder)
        for step in everything:
            step.real = self.store[step.real.id]

    def damage(self):
        for path in sorted((self.store.folder / "fragments").rglob("*.arrows")):
            if self.rng.random() < 0.5:
                path.unlink()
        self.reopen()

    def ask(self):
        rng, make, base = self.rng, self.combinations, self._any()
        if (form := rng.random()) < 0.3 or not self.asked:
            request = rng.choice([make.crossmatch] * 3 + [make.join])(base, self._side())
        elif form < 0.38:
            request = make.concatenate(base, *(self._side() for _ in range(rng.randint(1, 2))))
        elif form < 0.5:
            request = make.set_operation(base, self._any())
        else:
            request = rng.choice([make.pull] * 5 + [make.sample, make.take, make.rename, make.with_parameters])(base)
        if request and len(request.plain.population.sources) <= MOST_SOURCES and rng.random() < 0.6:
            self._check(make.pull(request))  # so that the cache is partly filled
        self._keep(request)

    def _any(self):
        small = [each for each in self.asked if len(steps(each)) < 12]
        return self.rng.choice(self.rng.choice([small[-2:], small, small, []]) or [self._side()])

    def _side(self):
        rng = self.rng
        side = rng.choice([*self.latest.values(), *self.latest.values(), *self.versions, *self.asked[:6]])
        return rng.choice([self.combinations.filter, self.combinations.pull])(side) if rng.random() < 0.4 else side

    def _keep(self, request):
        if request and len(request.plain.population.sources) <= MOST_SOURCES:
            self._check(request)
            self.asked += [request] * (len(request.plain.rows) > 3)

    def _check(self, request):
        try:
            checks = [None, None, self._check_count, self._check_work, self._check_view, self._check_groups]
            if check := self.rng.choice(checks):
                check(request.real, request.plain, request)
            self._check_table(request.real, request.plain)
            self._check_relations(request)
        except Exception as error:
            error.add_note(str(request))
            raise

    def _check_table(self, real, plain):
        table = real.to_arrow() if self.rng.random() < 0.7 else real.to_batches().read_all()
        assert table.column_names == plain.outputs
        for name, values in table.to_pydict().items():
            expected = plain.column(name)
            assert len(values) == len(expected) and all(map(_agree, values, expected)), f"{name}: {values} {expected}"

    def _check_count(self, real, plain, _):
        note = real.explain(passes=self.rng.random() < 0.2).graphs[-1].steps[-1].note
        if note:  # there is none until the sources are matched
            told = int(note.removeprefix("at most ").split()[0].replace(",", ""))
            assert len(plain.rows) <= told if note.startswith("at most") else len(plain.rows) == told
        assert real.count() == len(plain.rows)

    def _check_work(self, real, plain, _):
        assert real.process().rows == len(plain.rows)
        assert not real.process().computed

    def _check_view(self, real, plain, request):
        x, weight = self.combinations.name(request), self.combinations.name(request)
        view = real.histogram(x, 7, (-0.37, 61.3), f"sum({weight})", save=False)
        values, weights = (np.array(plain.column(each), float) for each in (x, weight))
        expected = reduced("sum", weights, pixels((values, view.edges)), 7)
        np.testing.assert_allclose(view.grid(), expected, 1e-6, 1e-6, err_msg=f"{weight} by {x}")

    def _check_groups(self, real, plain, request):
        name, tags = self.combinations.name(request), plain.column("tag")
        groups = real.aggregate({"known": f"count({name})"}, by="tag", save=False).to_arrow().to_pydict()
        known = [tag for tag, value in zip(tags, plain.column(name), strict=True) if value is not None]
        assert dict(zip(*groups.values(), strict=True)) == {tag: known.count(tag) for tag in tags}, name

    def _check_relations(self, request):
        for other in (*self.versions, *self.asked[-6:]):
            if (claim := request.real.relation(other.real)) != "unknown":
                assert CLAIMS[claim](set(request.plain.keys()), set(other.plain.keys())), f"{claim} of {other}"


class AttachedHistory(History):
    """Its catalogs are mostly files in place. Those that are not frozen are written anew in place of an append."""

    def _ingest(self, name, count, earlier):
        table = sources(self._numbers, name, len(self._positions), count, self._centre, self._positions)
        pq.write_table(table, path := self.store.folder.parent / f"{name}.parquet", row_group_size=8)
        if earlier:
            real = self.latest[name].real
        elif self.rng.random() < 0.25:
            real = self.store.ingest(table, name, epoch=EPOCHS[name])
        else:
            real = self.store.attach(path, name, epoch=EPOCHS[name], frozen=self.rng.random() < 0.4)
        self.latest[name] = Version(name, real, [table])
        self.versions = list(self.latest.values())

    def append(self):
        for version in [each for each in self.versions if each.real.row_keys() is not None]:
            self._ingest(version.name, self.rng.randint(15, 45), version.tables)
        earlier, self.asked = self.asked[-3:], []
        for request in earlier:
            self._keep(again(request, self.latest))

    def _check_work(self, real, plain, _):
        assert real.process().rows == len(plain.rows)


def _agree(got, expected):
    if isinstance(got, float) and expected is not None:
        return math.isclose(got, expected, rel_tol=1e-8, abs_tol=1e-7)
    return got == expected


def run(history, requests, before_each=lambda: None):
    try:
        for _ in range(requests):
            before_each()
            if (event := history.rng.random()) < 0.15:
                history.append()
            elif event < 0.18:
                history.damage()
            elif event < 0.21:
                history.reopen()
            elif event < 0.26:
                history.store.gc()
            history.ask()
    finally:
        history.store.close()


@pytest.mark.parametrize(
    ("database", "seed"), [("sqlite" if seed % 4 else "postgresql", seed) for seed in SEEDS], indirect=["database"]
)
def test_requests_on_several_catalogs_equal_the_plain_ones(tmp_path, monkeypatch, database, seed):
    rng = random.Random(-seed)
    monkeypatch.setattr(layout, "BLOCK_ROWS", rng.choice([1, 4, 7, 4096]))
    monkeypatch.setattr(shelving, "PAGE_BITS", rng.choice([20, 32, 32]))
    monkeypatch.setattr(astrometry, "_SMALL_SEGMENT", rng.choice([2, 10**6]))
    monkeypatch.setattr(local, "probe", lambda *_: True) if seed % 3 else None

    def resize():
        monkeypatch.setattr(chunks, "MOST_ROWS", rng.choice([17, 10**6, 10**6]))
        monkeypatch.setattr(refining, "UNIT_ROWS", rng.choice([13, 10**6]))
        monkeypatch.setattr(searching, "_BATCH_ROWS", rng.choice([19, 10**6]))
        monkeypatch.setattr(searching, "_SHORT_RUN", rng.choice([5, 10**6]))
        monkeypatch.setattr(surroundings, "_PORTION_PAIRS", rng.choice([30, 10**6]))

    run(History(tmp_path / "store", seed), 12, resize)


@pytest.mark.parametrize("seed", SEEDS[::8])
def test_attached_tables_give_the_same(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(fetching, "_SMALL_TABLE", 0)
    monkeypatch.setattr(local, "probe", lambda *_: True)
    run(AttachedHistory(tmp_path / "store", seed), 12)


@pytest.mark.team
@pytest.mark.parametrize("broker", ["celery"], indirect=True)
@pytest.mark.parametrize("seed", SEEDS[::12])
def test_workers_give_the_same(tmp_path, monkeypatch, broker, seed):
    monkeypatch.setattr(layout, "BLOCK_ROWS", 8)
    run(History(tmp_path / "store", seed + 10**6), 12)
