from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from counting import RowCounter

import targets

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def store(tmp_path):
    with targets.open(tmp_path / "store") as opened:
        yield opened


@pytest.fixture
def real_file():
    """Finds a public catalog in ../shared/data, and skips the test without it."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"needs ../shared/data/{name}")
        return DATA / name

    return find


@pytest.fixture
def counter(tmp_path):
    return RowCounter(tmp_path / "rows.log")


@pytest.fixture
def survey():
    """20,000 galaxies all over the sky; `id` is the row's number."""
    rng, rows = np.random.default_rng(1), 20_000
    return Table(
        {
            "id": np.arange(rows),
            "ra": rng.uniform(0, 360, rows),
            "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, rows))),
            "redshift": rng.uniform(0.01, 0.5, rows),
            "mag": rng.normal(18, 1.5, rows),
        },
        units={"mag": "mag"},
    )


@pytest.fixture
def cat(store, survey):
    return store.ingest(survey, name="survey")
