import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from targets import formats
from targets.errors import TargetsError


@pytest.fixture
def load():
    """Read a source whole."""

    def load(source, table=None):
        reading = formats.read(source, table)
        result = pa.Table.from_batches(reading.batches, reading.schema)
        result.validate(full=True)
        assert reading.rows in (None, len(result))
        return result

    return load


@pytest.fixture
def equals_astropy():
    """Asserts that a table has the columns and values of astropy's. NaN, empty text and null are alike."""

    def plain(value):
        if isinstance(value, np.ndarray | list):
            return [plain(each) for each in (value.tolist() if isinstance(value, np.ndarray) else value)]
        if isinstance(value, str | bytes):
            return (value.decode() if isinstance(value, bytes) else value).strip() or None
        return None if value != value else value

    def equals_astropy(table, expected):
        assert table.column_names == expected.colnames
        for name in expected.colnames:
            assert plain(table[name].to_pylist()) == plain(np.ma.asarray(expected[name]).tolist()), name

    return equals_astropy


@pytest.fixture
def cuts_are_errors(load, text_file):
    """Asserts that a file is refused, by name, when it is cut to any of these lengths."""

    def cuts_are_errors(content, name, lengths=None):
        for length in lengths or [*range(1, len(content), len(content) // 25 + 1), len(content) - 2]:
            with pytest.raises(TargetsError, match=rf"{re.escape(name)}: .*truncated"):
                load(text_file(content[:length], name))

    return cuts_are_errors


@pytest.fixture
def save(tmp_path):
    """Write a table, two rows to a batch, and give the path."""

    def save(table, name, **options):
        formats.write(tmp_path / name, table.schema, table.to_batches(max_chunksize=2), **options)
        return tmp_path / name

    return save


@pytest.fixture
def text_file(tmp_path):
    def text_file(content, name="stars.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return text_file


@pytest.fixture
def samples():
    folder = Path(__file__).resolve().parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data/")
    return folder


@pytest.fixture
def awkward():
    """Values that other tools change."""
    columns = {
        "id": pa.array([2**62 + 1, None, -(2**63)]),
        "count": pa.array([None, 1, 999999], pa.int32()),
        "tiny": pa.array([-128, 0, 127], pa.int8()),
        "huge": pa.array([2**64 - 1, 0, 12345678901234567890], pa.uint64()),
        "good": [True, None, False],
        "B-V": pa.array([0.1, None, 17.3], pa.float32()),
        "RA (ICRS)": [1.0, 359.99999999999994, 1e-300],
        "name": pa.array(['Boötes, "I"', None, "-00:30:00"], pa.large_string()),
        "flux": pa.array([[1.5, None], [3, 4], [None, float("inf")]], pa.list_(pa.float64(), 2)),
        "hits": pa.array([[2**62 + 1, None], [3, 4], [5, 6]], pa.list_(pa.int64(), 2)),
        "flags": pa.array([[True, None], [False, True], [True, True]], pa.list_(pa.bool_(), 2)),
    }
    table = pa.table(columns, metadata={"target": "ab12" * 16})
    known = {
        "unit": "deg",
        "ucd": "pos.eq.ra;meta.main",
        "description": "Right ascension <ICRS>: " + "long, " * 20 + ".",
    }
    return table.cast(table.schema.set(6, table.field(6).with_metadata(known)))
