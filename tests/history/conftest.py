import os
import sys
from unittest.mock import patch

import numpy as np
import pytest
from astropy.table import Table
from click.testing import CliRunner

from targets.cli import main


@pytest.fixture
def rows():
    """Makes galaxies in a small field, so that matches find partners."""

    def make(count, seed, first=0):
        rng = np.random.default_rng(seed)
        columns = {"id": np.arange(first, first + count), "ra": rng.uniform(10, 11, count)}
        columns |= {"dec": rng.uniform(0, 1, count), "redshift": rng.uniform(0.01, 0.5, count)}
        return Table(columns | {"mag": rng.normal(18, 1.5, count)}, units={"mag": "mag"})

    return make


@pytest.fixture
def cat(store, rows):
    return store.ingest(rows(200, 1), name="survey")


@pytest.fixture
def command(store):
    def invoke(*arguments, status=0, folder=store.folder):
        with patch.dict(os.environ), patch("sys.path", sys.path[:]):  # `define --file` changes both
            done = CliRunner().invoke(main, ["--store", str(folder), *map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return invoke
