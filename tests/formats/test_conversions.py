import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.table import Column, MaskedColumn

from targets import formats


def test_astropy_gets_values_masks_and_properties(awkward):
    table = formats.to_astropy(pa.concat_tables([awkward[:1], awkward[1:]]))
    assert {name: table[name].tolist() for name in table.colnames} == awkward.to_pydict()
    assert [type(table[name]) for name in ("tiny", "id")] == [Column, MaskedColumn]
    assert [table[name].dtype for name in ("tiny", "B-V", "name")] == ["int8", "float32", "U11"]
    assert np.isnan(table["B-V"].data.data[1])
    ra = table["RA (ICRS)"]
    assert (ra.unit, ra.meta, ra.description[:15]) == ("deg", {"ucd": "pos.eq.ra;meta.main"}, "Right ascension")


def test_results_can_be_changed_without_touching_the_source(awkward):
    table, frame = formats.to_astropy(awkward), formats.to_pandas(awkward)
    for column in table.itercols():
        column[0] = column[2]
    frame.loc[0, "tiny"] = frame.loc[0, "id"] = 5
    assert awkward["tiny"][0].as_py() == -128


@pytest.mark.parametrize(
    "unit", ["Angle[deg]", "nanomaggies", "mas.yr-1", "km/s/Mpc", "log(cm.s**-2)", "'electron'.s**-1", "1/0", "0"]
)
def test_no_unit_fails_or_warns(unit):
    table = pa.table([[1.0]], schema=pa.schema([pa.field("x", pa.float64(), metadata={"unit": unit})]))
    assert formats.to_astropy(table)["x"].unit is not None


def test_pandas_keeps_integers_and_booleans_with_nulls_exact(awkward):
    frame = formats.to_pandas(awkward)
    assert [str(frame[name].dtype) for name in ("id", "good", "tiny", "B-V")] == ["Int64", "boolean", "int8", "float32"]
    assert frame["id"].tolist() == [2**62 + 1, pd.NA, -(2**63)]
    assert frame["hits"][0].tolist() == [2**62 + 1, None]
    assert frame["name"].isna().tolist() == [False, True, False]


def test_tables_without_rows_keep_their_columns(awkward):
    empty = pa.Table.from_batches([], awkward.schema)
    assert formats.to_astropy(empty)["flux"].shape == (0, 2)
    assert list(formats.to_pandas(empty)) == awkward.column_names


def test_ascii_text_keeps_its_values():
    columns = {"name": ["M 31 ", None, "", "NGC 188"], "n": [1, None, 3, 4], "x": [0.5] * 4}
    table = pa.table(columns | {"name": pa.array(columns["name"], pa.large_string())})
    found = formats.to_astropy(pa.concat_tables([table[:1], table[1:]]))
    assert {name: found[name].tolist() for name in columns} == columns
    assert formats.to_pandas(table)["n"].tolist() == [1, pd.NA, 3, 4]
