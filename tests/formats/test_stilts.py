"""STILTS, the library under TOPCAT, reads what is written."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

from targets import formats
from targets.formats import parts

ROWS = 500


def stilts(*arguments):
    done = subprocess.run(["stilts", *map(str, arguments)], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.skipif(not shutil.which("stilts"), reason="needs stilts")
def test_votable_and_fits_give_the_same_values_nulls_units_and_ucds(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_ROWS", 101)
    rng = np.random.default_rng(0)
    columns = {
        ("id", None, "meta.id;meta.main"): rng.integers(-(2**63), 2**63 - 1, ROWS) | 1,
        ("ra", "deg", "pos.eq.ra;meta.main"): rng.uniform(0, 360, ROWS),
        ("mag", "mag", "phot.mag"): rng.normal(18, 2, ROWS).astype("f4"),
        ("visits", None, "meta.number"): rng.integers(-9, 9, ROWS, "i2"),
        ("good", None, None): rng.random(ROWS) < 0.5,
        ("name", None, None): np.array([f"J{row}" for row in range(ROWS)], object),
    }
    arrays = [pa.array(values, mask=rng.random(ROWS) < 0.1) for values in columns.values()]
    arrays[-1] = arrays[-1].cast(pa.large_string())
    fields = [
        pa.field(name, array.type, metadata={key: text for key, text in (("unit", unit), ("ucd", ucd)) if text})
        for (name, unit, ucd), array in zip(columns, arrays, strict=True)
    ]
    table = pa.table(arrays, schema=pa.schema(fields))
    readers = [int, float, lambda text: float(np.float32(text)), int, {"T": True, "F": False}.__getitem__, str]

    for name in ("out.vot", "out.fits"):
        formats.write(tmp_path / name, table.schema, table.to_batches())
        seen = ElementTree.fromstring(stilts("tpipe", tmp_path / name, "ofmt=votable-tabledata"))
        assert [(f.get("name"), f.get("unit"), f.get("ucd")) for f in seen.iterfind(".//{*}FIELD")] == list(columns)
        rows = [[cell.text for cell in row] for row in seen.iterfind(".//{*}TR")]
        for texts, read, array in zip(zip(*rows, strict=True), readers, arrays, strict=True):
            assert [None if text in (None, "NaN") else read(text) for text in texts] == array.to_pylist()
    assert stilts("votlint", tmp_path / "out.vot") == ""
