"""STILTS, the library under TOPCAT, reads what is written."""

import subprocess
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from servers import program

from targets.formats import parts

ROWS = 500


def stilts(*arguments):
    done = subprocess.run([program("stilts"), *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=100)
    complaints = [line for line in done.stderr.splitlines() if not line.startswith("Picked up JAVA_TOOL_OPTIONS")]
    assert (done.returncode, complaints) == (0, [])
    return done.stdout


def value(text, kind):
    if pa.types.is_fixed_size_list(kind):
        return [value(each, kind.value_type) for each in text.split()]
    if text in (None, "NaN"):
        return None
    if kind == pa.bool_():
        return {"T": True, "F": False}[text]
    if pa.types.is_floating(kind):
        return float(kind.to_pandas_dtype()(text))
    return int(text) if pa.types.is_integer(kind) else text


def test_votable_and_fits_give_the_same_values_nulls_units_and_ucds(store, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_ROWS", 101)
    rng = np.random.default_rng(0)
    columns = {
        ("id", None, "meta.id;meta.main"): rng.integers(-(2**63), 2**63 - 1, ROWS) | 1,
        ("ra", "deg", "pos.eq.ra;meta.main"): rng.uniform(0, 360, ROWS),
        ("dec", "deg", "pos.eq.dec;meta.main"): rng.uniform(-90, 90, ROWS),
        ("pmra", "mas / yr", "pos.pm;pos.eq.ra"): rng.normal(size=ROWS),
        ("B-V", "mag", "phot.color"): rng.normal(18, 2, ROWS).astype("f4"),
        ("good", None, None): rng.random(ROWS) < 0.5,
        ("name", None, None): np.array([f"J{row} <&>" for row in range(ROWS)], object),
    }
    for kind in ("int8", "uint8", "int16", "uint16", "int32", "uint32"):
        columns[kind, None, None] = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, ROWS, kind, endpoint=True)
    arrays = [pa.array(values, mask=rng.random(ROWS) < 0.1) for values in columns.values()]
    columns |= {("flux", "Jy", None): None, ("huge", None, None): None}
    flux = pa.array(rng.normal(size=3 * ROWS), mask=np.arange(3 * ROWS) % 7 == 0)
    arrays += [pa.FixedSizeListArray.from_arrays(flux, 3), pa.array(rng.integers(2**63, 2**64 - 1, ROWS, "u8"))]
    fields = [
        pa.field(name, array.type, metadata={key: text for key, text in (("unit", unit), ("ucd", ucd)) if text})
        for (name, unit, ucd), array in zip(columns, arrays, strict=True)
    ]
    table = pa.table(arrays, schema=pa.schema(fields))
    pulled = store.ingest(table, epoch=2016).pull(where="input_row < 999 OR name = '<é>'", order_by="input_row")

    for name in ("out.vot", "out.fits"):
        pulled.write(tmp_path / name)
        seen = ElementTree.fromstring(stilts("tpipe", tmp_path / name, "ofmt=votable-tabledata"))
        declared = [[field.get(key) for key in ("name", "unit", "ucd")] for field in seen.iterfind(".//{*}FIELD")]
        assert str(declared).replace(" ", "") == str(list(map(list, columns))).replace(" ", "")
        rows = [[cell.text for cell in row] for row in seen.iterfind(".//{*}TR")]
        for texts, array, field in zip(zip(*rows, strict=True), arrays, fields, strict=True):
            assert [value(text, array.type) for text in texts] == array.to_pylist(), (name, field.name)
    assert stilts("votlint", tmp_path / "out.vot") == ""
