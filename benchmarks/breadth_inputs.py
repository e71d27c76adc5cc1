"""The catalogs of the breadth benchmark: in a store, in Parquet files in sky order, and in the peers' memory."""

import os
import shutil
from functools import cache
from unittest import mock

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import targets
from benchmarks.survey import survey_parts

KINDS = ["star", "galaxy", "quasar", "white dwarf", "Seyfert 1", "Seyfert 2", "blazar", "unknown"]
APPENDS, FRAGMENTS = 100, 2000
# Each catalog has the rows of the survey, divided by this
SHARES = {"survey": 1, "mixed": 5, "crowded": 10, "appended": 10, "partners": 10, "wide": 50}


def _survey(rows):
    return pa.concat_tables(survey_parts(rows, seed=1))


def _changed(table, **columns):
    return pa.table({name: table[name] for name in table.column_names} | columns)


def _mixed(rows):
    """Text, and columns that are mostly null."""
    rng = np.random.default_rng(2)
    numbers = pa.array(rng.permutation(rows) * 7919 + 10**12).cast(pa.string())
    return _changed(
        _survey(rows),
        name=pc.binary_join_element_wise("SRC J", numbers, ""),
        kind=pa.array(KINDS).take(np.minimum(rng.geometric(0.45, rows), len(KINDS)) - 1),
        tile=rng.integers(0, 20_000, rows, np.int32),
        flags=pa.array(rng.integers(0, 256, rows, np.int16), mask=rng.random(rows) < 0.6),
        flux=pa.array(rng.lognormal(0, 1, rows), mask=rng.random(rows) < 0.9),
    )


def _crowded(rows):
    """One cluster, of half a degree."""
    ra, dec = np.random.default_rng(3).normal(0, 0.5, (2, rows))
    return _changed(_survey(rows), ra=ra + 80, dec=dec - 20)


def _wide(rows):
    rng = np.random.default_rng(4)
    return _changed(_survey(rows), **{f"c{place}": rng.random(rows, np.float32) for place in range(144)})


def _partners(rows):
    """For every tenth id of the survey, in no order."""
    rng = np.random.default_rng(5)
    return pa.table({"id": rng.permutation(rows) * SHARES["partners"], "period": rng.random(rows)})


_MAKERS = {"mixed": _mixed, "small": _mixed, "crowded": _crowded, "wide": _wide, "partners": _partners}


def luminosity(mag_r, redshift):
    return 10 ** (-0.4 * mag_r.astype(float)) * redshift


class Inputs:
    """Each is made when a case first needs it, and kept in the folder."""

    def __init__(self, folder, rows):
        self.folder, self.rows = folder, rows
        self.store, self.database = targets.open(folder / "store"), duckdb.connect()
        self.store.calculator(luminosity)
        self.database.execute("SET enable_progress_bar = false")
        self.frame, self.in_duckdb, self.catalog = cache(self._frame), cache(self._in_duckdb), cache(self._catalog)

    def size(self, name):
        return self.rows // SHARES[name] if name in SHARES else 1000

    def file(self, name):
        if not (path := self.folder / f"{name}.parquet").exists():
            table = self.catalog(name).to_arrow()
            pq.write_table(table, draft := path.with_suffix(".draft"), 1 << 17, use_dictionary=False, compression=None)
            draft.rename(path)
        return path

    def empty_cache(self):
        for budget in (0, "default"):
            self.store.gc(budget=budget)

    def chill(self):
        """The next reads come from the disk. Mapped pages would stay, so the store is opened anew."""
        self.store.close()
        self.catalog.cache_clear()
        for path in filter(os.path.isfile, [*self.folder.glob("*.parquet"), *self.store.folder.glob("segments/**/*")]):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.store = targets.open(self.store.folder)

    def fragmented(self):
        """A catalog whose luminosities were computed cone by cone, in a new copy of its store: a read merges them."""
        store, copy = targets.open(self.folder / "fragmented"), self.folder / "copy"
        if "done" not in store:
            store.calculator(luminosity)
            catalog, rng = store.ingest(self.file("appended"), replace=True), np.random.default_rng(6)
            for ra, sine in rng.uniform((0, -1), (360, 1), (FRAGMENTS, 2)):
                catalog.pull("luminosity", f"cone({ra}, {np.degrees(np.arcsin(sine))}, 1.5)", save=False).process()
            with mock.patch("targets.storage.merging.Merger.merge"):
                catalog.pull("luminosity").process()
            store["done"] = catalog
        store.close()
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(
            store.folder, copy, copy_function=lambda a, b: (shutil.copy if "sqlite" in a else os.link)(a, b)
        )
        (store := targets.open(copy)).trust()
        return store

    def _catalog(self, name):
        if name not in self.store:
            table = _MAKERS.get(name, _survey)(self.size(name))
            step = len(table) // 50 // APPENDS if name == "appended" else 0
            draft = self.store.ingest(table[APPENDS * step :], name="draft", replace=True)
            for turn in range(APPENDS if step else 0):
                draft = self.store.ingest(table[turn * step : (turn + 1) * step], name="draft", append=True)
            self.store[name] = draft
        return self.store[name]

    def _frame(self, name):
        return pl.read_parquet(self.file(name)).rechunk()

    def _in_duckdb(self, name):
        self.database.execute(f"CREATE TABLE {name} AS FROM read_parquet($1)", [str(self.file(name))])
        return self.database
